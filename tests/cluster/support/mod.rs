//! The words that the tests are written in.

pub mod api;
mod disk;
mod lab;
mod operator;
mod proxy;
mod set;
mod status;
mod wait;
mod witness;

pub use serde_json::{Value, json};

pub use api::{Watch, name_of, text};
pub use lab::{Lab, NODES, lab, lab_alone};
pub use operator::{INSTALLED, LocalOperator, operator_requests};
pub use proxy::{Fault, Proxy};
pub use set::{CRASHES, CRASHES_LATER, NEVER_READY, Set};
pub use status::condition_of;
pub use wait::{SLOWNESS, eventually, pause, slowed, throughout, within};
pub use witness::{Witness, address, most_nodes_down};
