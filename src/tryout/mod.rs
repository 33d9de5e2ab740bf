//! The new pod -> the pod of a check, a rehearsal or a surge. Nothing here does I/O.

mod check;
mod copy;
mod files;
mod rehearsal;
mod surge;

pub use check::check;
pub use copy::hide_ports;
pub use files::mount_from_a_secret;
pub use rehearsal::{is_rehearsed, rehearsal};
pub use surge::{surge, surges};

use crate::api::Preconditions;
use serde_json::Value;

/// A pod's spec, with only the user's containers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Draft {
    pub spec: Value,
    /// What the node is to be asked before they start.
    pub needs: Option<Preconditions>,
}

/// The pod that serves meanwhile.
pub struct Serving<'a> {
    /// How its UID begins.
    pub hash: &'a str,
    /// As an API server's flags tell.
    pub shared_port: Option<u16>,
}

#[cfg(test)]
mod tests;
