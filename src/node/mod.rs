//! What runs on a node. It is given no credentials for the Kubernetes API, and does not depend on that.
//!
//! ```text
//! /var/lib/static-pod-operator/SET/
//!   lock, state.json      the fence, which manifest is ours, and what it replaced
//!   contents/DIGEST/      pod.json and volumes/
//!   current               a link to the volumes of the installed manifest
//!   live/VOLUME/          the live volumes
//!   previous.yaml         the manifest before the last change
//!   fallback              our program, while the local fallback runs in another image
//!   hold                  made by an administrator, to stop all changes
//!   saved/                manifests that we adopted or overwrote, and the log of an undone pod
//!   renewal.json          the last renewal of certificates, and those that it replaced
//!   snapshots/            of etcd
//! ```

mod beside;
mod certificates;
mod contents;
mod disk;
mod duplicates;
mod etcd;
mod fallback;
mod format_1;
mod host;
mod https;
mod install;
mod ledger;
mod live;
mod nudge;
mod pod_logs;
mod process_table;
mod processes;
mod saved;
mod watchdog;

#[cfg(test)]
pub use {
    disk::{Access, Disk, Entry},
    host::Host,
    install::{Supplies, carry_out},
    nudge::rewrite,
    pod_logs::Restarted,
    watchdog::{LastRun, Watchdog},
};

pub use beside::{NODE_ADDRESS_VARIABLE, NOTES, Whose, preflight, prove, steer};
pub use certificates::{Rescue, attend_to_certificates, rescue};
pub use etcd::{AUTHORITY_MOUNT, IDENTITY_MOUNTS, ask};
pub use ledger::FORMAT as LEDGER_FORMAT;
pub use pod_logs::POD_LOGS;
pub use process_table::NODE_PROCESSES;
pub use processes::{FALLBACK_VARIABLE, LIVE_MOUNT, ORDER_VARIABLE, REVISION_MOUNT, fallback, install, print};

#[cfg(test)]
mod tests;
