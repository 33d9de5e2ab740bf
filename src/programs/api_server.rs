//! What we know of kube-apiserver.

use super::{
    Ports,
    command_line::{self as flags, is_true},
    components,
    hardening::is_only_local,
    release, words,
};
use crate::{
    api::Minor,
    revision::{containers, mount_around},
};
use serde_json::Value;

pub(super) const PORT: u16 = 6443;
/// Each takes a Lease, or cannot do without the server's own.
const NEED_A_LEASE: [&str; 2] = ["StorageVersionAPI", "CoordinatedLeaderElection"];
/// So does the proxy to its peers, which is on by default from 1.36. Its flags are refused once it is off.
const NO_PEER_PROXY: &str = "--feature-gates=UnknownVersionInteroperabilityProxy=false";
const PEER_PROXY_SINCE: Minor = Minor(1, 28);
const PEER_FLAGS: [&str; 3] = ["peer-ca-file", "peer-advertise-ip", "peer-advertise-port"];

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
    let has_a_peer_proxy = release(pod, None).is_none_or(|it| it.acts_as() >= PEER_PROXY_SINCE);
    let container = &mut pod["containers"][0];
    let ports = components::move_to_another_port(container, PORT, port)?;
    flags::add(container, ["--endpoint-reconciler-type=none", "--feature-gates=APIServerIdentity=false"]);
    components::turn_off_where_named(container, &NEED_A_LEASE);
    flags::add(container, has_a_peer_proxy.then_some(NO_PEER_PROXY));
    PEER_FLAGS.iter().for_each(|flag| flags::remove(container, flag));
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

/// Makes it a second server beside one that has the same flags.
pub fn join_a_server(container: &mut Value) {
    // The delay is for a load balancer to turn away from this node, which has a server throughout.
    flags::add(container, ["--shutdown-delay-duration=0s"]);
    // A server that has rotated its log writes at its own offset, over another's lines. A file that
    // is mounted by itself cannot be rotated, and has no folder for a second one.
    let is_in_a_folder =
        |file: &&str| mount_around(container, file).is_some_and(|(_, rest)| rest.file_name().is_some());
    let own = flags::value(container, "audit-log-path").filter(is_in_a_folder).map(|file| {
        let (stem, ending) = file.strip_suffix(".log").map_or((file, ""), |stem| (stem, ".log"));
        format!("--audit-log-path={stem}.surge{ending}")
    });
    flags::add(container, own);
}

/// Whether the first container could write this file through a mount.
fn is_on_the_node(pod: &Value, file: &str) -> bool {
    file.contains("$(") || mount_around(&pod["containers"][0], file).is_some_and(|(mount, _)| mount["readOnly"] != true)
}
