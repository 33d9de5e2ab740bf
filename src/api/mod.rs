//! The vocabulary that every other module shares: resources, names, and what the controller and
//! an installer say to each other. Nothing here does I/O.

mod attempt;
mod cluster_operator;
mod crds;
pub mod names;
mod order;
mod reason;
mod spec;
mod standing;
mod status;
mod time;

pub use attempt::*;
pub use cluster_operator::*;
pub use crds::{RULES, crd_files, set_schema};
pub use order::*;
pub use reason::*;
pub use spec::*;
pub use standing::NodeState;
pub use status::*;
pub use time::*;
