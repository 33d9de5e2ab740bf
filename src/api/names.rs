//! Labels, annotations, paths and object names. Other programs depend on all of these.

use std::path::{Path, PathBuf};

pub const OPERATOR: &str = "static-pod-operator";

pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const COMPONENT: &str = "app.kubernetes.io/component";
/// Five of the values of [`COMPONENT`], with which those pods' names begin.
pub const INSTALLER: &str = "installer";
pub const PULLER: &str = "puller";
pub const INQUIRY: &str = "inquiry";
pub const EXAMINER: &str = "examiner";
pub const RENEWER: &str = "renewer";
/// Our own containers in the pod of a rehearsal or a surge.
pub const PREFLIGHT: &str = "staticpod-preflight";
pub const PROVER: &str = "staticpod-prover";
pub const OUR_CONTAINERS: [&str; 2] = [PREFLIGHT, PROVER];
/// On installers, pullers, guards and revision Secrets.
pub const SET: &str = "staticpod.dev/set";
pub const SET_UID: &str = "staticpod.dev/set-uid";
/// On installers: the [`Task`](super::Task).
pub const ACTION: &str = "staticpod.dev/action";
/// On drain guards: "true" while the node's static pod is known to be serving.
pub const SERVING: &str = "staticpod.dev/serving";
/// On static pods. It differs from [`SET`], so that no clean-up of installers selects them.
pub const STATIC_POD: &str = "staticpod.dev/static-pod";

pub const DIGEST: &str = "staticpod.dev/digest";
pub const MARKER: &str = "staticpod.dev/marker";
pub const NUDGE: &str = "staticpod.dev/nudge";
/// On the local fallback: the format of the ledger that it reads.
pub const LEDGER_FORMAT: &str = "staticpod.dev/ledger-format";
pub const FINALIZER: &str = "staticpod.dev/remove-pods";

/// The kubelet's own annotations on a mirror pod.
pub const MIRROR: &str = "kubernetes.io/config.mirror";
pub const CONFIG_HASH: &str = "kubernetes.io/config.hash";

pub const REQUESTS: [&str; 4] = ["restart", "retry", "overwrite", "renew"];
/// The request that names a revision which may pass a guard.
pub const ALLOW: &str = "allow";
/// On a set: the image that its last `upgrade` replaced.
pub const UPGRADED_FROM: &str = "staticpod.dev/upgraded-from";
pub const MAX_REQUEST_BYTES: usize = 4096;

/// The annotation that carries a request.
pub fn request(kind: &str) -> String {
    format!("staticpod.dev/{kind}")
}

pub const USUAL_FOLDER: &str = "/etc/kubernetes/manifests";

pub fn usual_manifest_path(set: &str) -> String {
    format!("{USUAL_FOLDER}/{set}.yaml")
}

pub const FOLDER: &str = "/var/lib/static-pod-operator/";

/// The folder that holds a set's files on a node.
pub fn home(set: &str) -> PathBuf {
    Path::new(FOLDER).join(set)
}

/// The folder that holds one content's volumes, relative to [`home`].
pub fn volumes(digest: &str) -> PathBuf {
    Path::new("contents").join(digest).join("volumes")
}

/// The folder that holds the live volumes, relative to [`home`].
pub const LIVE: &str = "live";

/// The folder that holds etcd's snapshots.
pub fn snapshots(set: &str) -> PathBuf {
    home(set).join("snapshots")
}

/// While this file exists, nothing is written to the node.
pub fn hold(set: &str) -> PathBuf {
    home(set).join("hold")
}

/// As a pod's `activeDeadlineSeconds`, this has the kubelet end it and keep its logs.
pub const STOPPED: i64 = 1;

/// A puller's command, which no image has.
pub const NO_COMMAND: &str = "/this-pod-only-pulls-the-image";

/// The manifest that the last change replaced, relative to [`home`].
pub const PREVIOUS: &str = "previous.yaml";

/// The end of the log of the last pod that went back, in `saved` under [`home`].
pub const UNDONE_LOG: &str = "undone.log";

/// A copy of our program, for a local fallback that cannot have our image.
pub fn fallback_program(set: &str) -> PathBuf {
    home(set).join("fallback")
}

/// No set's name has a dot, so no set's pod has this name.
pub fn fallback_pod(set: &str) -> String {
    format!("{set}.fallback")
}

const LOCAL: &str = "local-";

/// The ID of an order that the local fallback gives, which becomes the marker of what it restores.
pub fn local_attempt(number: i64) -> String {
    format!("{LOCAL}{number:x}")
}

pub fn number_of_a_local_attempt(id: &str) -> Option<i64> {
    i64::from_str_radix(id.strip_prefix(LOCAL)?, 16).ok()
}

/// The name that the kubelet gives the static pod and its mirror.
pub fn mirror_pod(set: &str, node: &str) -> String {
    format!("{set}-{node}")
}

/// The UID keeps a re-created set clear of Secrets that are about to be garbage-collected.
pub fn revision_secret(revision: &str, set_uid: &str) -> String {
    format!("{revision}-{}", set_uid.get(..8).unwrap_or(set_uid))
}

/// The Secret that holds one node's share of a revision, for as long as one attempt lasts.
pub fn share_secret(revision: &str, attempt: &str) -> String {
    format!("{revision}-for-{attempt}")
}

/// A DNS label for a worker pod. The ID and the try make it unique; the rest is for the reader.
pub fn worker_pod(role: &str, set: &str, node: &str, id: &str, tries: u32) -> String {
    let suffix = format!("-{id}-{tries}");
    let readable: String = format!("{role}-{set}-{node}")
        .chars()
        .map(|c| if c.is_ascii_alphanumeric() { c } else { '-' })
        .take(63usize.saturating_sub(suffix.len()))
        .collect();
    readable + &suffix
}

pub fn is_dns_label(name: &str) -> bool {
    (1..=63).contains(&name.len())
        && name.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-')
        && !name.starts_with('-')
        && !name.ends_with('-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_on_a_long_dotted_node_has_a_valid_name_that_keeps_its_id() {
        let name = worker_pod("installer", &"s".repeat(40), &"a.b".repeat(40), "0123abcd", 12);
        assert!(is_dns_label(&name), "{name}");
        assert!(name.ends_with("-0123abcd-12"));
    }
}
