//! The vocabulary that every other module shares: resources, names, and what the controller and
//! an installer say to each other. Nothing here does I/O.

mod certificate;
mod certificate_order;
mod change;
mod cluster_operator;
mod crds;
mod deployed;
mod format_1;
mod inquiry;
pub mod names;
mod node_state;
mod node_status;
mod order;
mod reason;
mod release;
mod renewal;
mod settings;
mod spec;
mod status;
mod time;
mod tryout;
mod wait;
mod window;

pub use certificate::*;
pub use certificate_order::*;
pub use change::*;
pub use cluster_operator::*;
pub use crds::{RULES, crd_files, set_schema};
pub use deployed::*;
pub use inquiry::*;
pub use node_state::NodeState;
pub use node_status::*;
pub use order::*;
pub use reason::*;
pub use release::*;
pub use renewal::*;
pub use settings::*;
pub use spec::*;
pub use status::*;
pub use time::*;
pub use tryout::*;
pub use wait::*;
pub use window::*;
