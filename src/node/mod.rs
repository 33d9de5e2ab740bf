//! What runs on a node. It has no credentials and calls no API.
//!
//! ```text
//! /var/lib/static-pod-operator/SET/
//!   lock, state.json      the fence, and which manifest is ours
//!   contents/DIGEST/      pod.json and volumes/
//!   current               a link to the volumes of the installed manifest
//!   saved/                manifests that we adopted or overwrote
//! ```

mod contents;
mod disk;
mod duplicates;
mod host;
mod install;
mod ledger;

#[cfg(test)]
pub use disk::{Access, Disk};
pub use host::{ORDER_VARIABLE, REVISION_MOUNT, run};
#[cfg(test)]
pub use install::carry_out;

#[cfg(test)]
mod tests;
