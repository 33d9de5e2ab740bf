//! What we know of kube-apiserver.

use super::{
    Ports,
    command_line::{self as flags, is_true},
    components,
    hardening::is_only_local,
    words,
};
use crate::revision::{containers, mount_around};
use serde_json::Value;

pub(super) const PORT: u16 = 6443;
/// Each takes a Lease, or cannot do without the server's own.
const NEED_A_LEASE: [&str; 3] =
    ["StorageVersionAPI", "UnknownVersionInteroperabilityProxy", "CoordinatedLeaderElection"];

/// An API server that is without storage whenever its own node's member restarts.
pub fn has_only_a_local_etcd(pod: &Value) -> bool {
    let mut flags = containers(pod).flat_map(words).flat_map(str::split_whitespace);
    flags.any(|flag| flag.strip_prefix("--etcd-servers=").is_some_and(is_only_local))
}

/// The port of an API server that lets another listen on it too.
pub fn shared_port(container: &Value) -> Option<u16> {
    let shares = flags::value(container, "permit-port-sharing").is_some_and(is_true);
    components::secure_port(container, PORT).ok().filter(|_| shares)
}

/// It reads the real etcd, because only that shows a wrong key or address.
pub(super) fn rehearse(pod: &mut Value, port: Option<u16>) -> Result<Ports, String> {
    let audits_to_the_node =
        flags::value(&pod["containers"][0], "audit-log-path").is_some_and(|it| is_on_the_node(pod, it));
    let container = &mut pod["containers"][0];
    let ports = components::move_to_another_port(container, PORT, port)?;
    flags::add(container, ["--endpoint-reconciler-type=none", "--feature-gates=APIServerIdentity=false"]);
    components::turn_off_where_named(container, &NEED_A_LEASE);
    // Any other path is left, so that it fails as it would in earnest.
    flags::add(container, audits_to_the_node.then_some("--audit-log-path=/dev/null"));
    if flags::value(container, "audit-webhook-config-file").is_some() {
        // The file is read, and the first batch is never due: not even at the end, which is a kill.
        flags::add(
            container,
            [
                "--audit-webhook-mode=batch",
                "--audit-webhook-batch-max-wait=48h",
                "--audit-webhook-batch-max-size=1000000",
                "--shutdown-delay-duration=1h",
            ],
        );
    }
    Ok(ports)
}

/// Whether the first container could write this file through a mount.
fn is_on_the_node(pod: &Value, file: &str) -> bool {
    file.contains("$(") || mount_around(&pod["containers"][0], file).is_some_and(|(mount, _)| mount["readOnly"] != true)
}
