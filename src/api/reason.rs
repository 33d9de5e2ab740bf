//! Every reason that a condition can give. The manual has a section for each.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;

macro_rules! reasons {
    ($($name:ident),+ $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Reason { $($name),+ }

        #[cfg(test)]
        const ALL: &[Reason] = &[$(Reason::$name),+];
    };
}

reasons! {
    AsExpected, RollingOut, NodesPending, TooFewAvailable, NoNodesSelected,
    // Why a rollout is held.
    Paused, Halted, Canary, NodesSkipped, Invalid, OutsideWindow,
    // Why a guard holds it.
    VersionSkew, QuorumAtRisk, SnapshotFailed,
    // Why there is no new revision.
    InvalidSpec, InputMissing, TooLarge, PodRefused, RevisionNotFound, WriteRefused,
    // Why a change failed.
    RevisionFailed, ManifestNotPickedUp, FellBack, LiveUpdateFailed, CheckFailed, RehearsalFailed,
    // Certificates.
    CertificateExpiring, RenewalFailed,
    // Faults of one node, which may pass.
    ImagePullFailed, InstallerDenied, InstallerFailed, InstallerDisappearing, InstallerStuck,
    NodeNotReady, NodeCordoned, PodNotReady, MirrorPodMissing, NodeValueInvalid, DoesNotFit,
    ForeignManifest, AwaitingManifest, DuplicateManifest, ManifestDrifted, NameCollision, RemovalBlocked,
    NodeHeld, GroupBlocked,
}

impl Reason {
    pub fn is_of_a_guard(self) -> bool {
        matches!(self, Self::VersionSkew | Self::QuorumAtRisk | Self::SnapshotFailed)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// What is wrong, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
pub struct Cause {
    /// One word, which the troubleshooting page explains.
    // A string in the schema, so that an older CRD accepts a newer reason.
    #[schemars(with = "String")]
    pub reason: Reason,
    /// The details, and the next step.
    pub message: String,
}

impl Cause {
    const MAX_BYTES: usize = 600;

    /// Messages carry words from nodes and users, so they are bounded and kept to one plain line.
    pub fn new(reason: Reason, message: impl AsRef<str>) -> Self {
        Self { reason, message: one_line(message.as_ref(), Self::MAX_BYTES) }
    }
}

pub fn one_line(text: &str, max_bytes: usize) -> String {
    let end = text.floor_char_boundary(max_bytes);
    let line = text[..end].trim().replace(char::is_control, " ");
    if end < text.len() { line + "..." } else { line }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_explains_every_reason_and_no_other() {
        let page = include_str!("../../docs/troubleshooting.md");
        let mut explained: Vec<_> = page.lines().filter_map(|line| line.strip_prefix("### ")).collect();
        let mut all: Vec<_> = ALL.iter().map(Reason::to_string).collect();
        explained.sort_unstable();
        all.sort_unstable();
        assert_eq!(explained, all);
    }

    #[test]
    fn a_message_is_one_bounded_line_with_no_terminal_codes() {
        assert_eq!(one_line("a\n\x1b[2Jb\n", 20), "a  [2Jb");
        assert_eq!(one_line("ééé", 3), "é...");
    }
}
