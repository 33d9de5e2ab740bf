//! Our own containers in the pod of a rehearsal or a surge. They write nothing to the node.

mod listeners;
mod preflight;
mod proof;
mod steering;

pub use preflight::preflight;
pub use proof::{Whose, prove};
pub use steering::steer;

pub const NODE_ADDRESS_VARIABLE: &str = "STATIC_POD_NODE_ADDRESS";
/// A folder that they share, which says who has been seen listening.
pub const NOTES: &str = "/run/notes";
