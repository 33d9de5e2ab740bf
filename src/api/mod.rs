//! The vocabulary that every other module shares: resources, names, and what the controller and
//! an installer say to each other. Nothing here does I/O.

mod attempt;
mod cluster_operator;
mod crds;
pub mod names;
mod order;
mod reason;
mod spec;
mod status;
mod time;

pub use attempt::*;
pub use cluster_operator::*;
pub use crds::crd_files;
pub use order::*;
pub use reason::*;
pub use spec::*;
pub use status::*;
pub use time::*;
