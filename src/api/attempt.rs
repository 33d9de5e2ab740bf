//! A node's work in progress. It is stored in status, so later releases must still read it, but it
//! is no interface for other programs.

use super::{Cause, Task, Time, status::is_default};
use serde::{Deserialize, Serialize};

/// What an installer last found at the manifest's path.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Manifest {
    #[default]
    Unknown,
    Absent,
    Foreign,
    Edited,
    Deleted,
    /// Ours, with this marker.
    #[serde(untagged)]
    Ours(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Attempt {
    /// The content that is being installed or tried. `targetRevision` is its number, if known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// The node may have been taken out of service, by this attempt or by one that it replaced.
    #[serde(default, skip_serializing_if = "is_default")]
    pub claimed: bool,
    /// The outgoing pod was serving, so any bad news on its mirror pod is of this attempt's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub served: bool,
    /// We lost sight of the node before its new pod showed, so that pod may be of a hand edit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unwitnessed: bool,
    /// The outgoing pod's grace period, in seconds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub grace: u32,
    /// The content of the live volumes that is on trial under a serving pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub live: Option<String>,
    /// The node awaits a confirmation, and from about this time may have undone the change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback: Option<Time>,
    #[serde(flatten)]
    pub phase: Phase,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "phase")]
pub enum Phase {
    /// An installer may write at any moment. Only word from the node ends this phase.
    Installing {
        task: Task,
        number: i64,
        #[serde(flatten)]
        errand: Errand,
    },
    /// The node is fenced, and the kubelet has yet to show the result.
    Verifying {
        since: Time,
        #[serde(skip_serializing_if = "Option::is_none")]
        steady: Option<Steady>,
        /// The verdict is in. The pod is still watched, and may yet recover.
        #[serde(default, skip_serializing_if = "is_default")]
        failed: bool,
    },
}

/// Work for a disposable pod, which is created as often as it takes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Errand {
    pub id: String,
    pub tries: u32,
    /// When the last try began.
    pub launched: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setback: Option<Cause>,
}

/// One unbroken stretch of readiness, timed by our clock and not by the node's.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Steady {
    pub since: Time,
    /// Changes if the pod restarted or lost readiness, even while we were not looking.
    pub stretch: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Pull {
    pub digest: String,
    /// Absent once the images are on the node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub errand: Option<Errand>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Blocker {
    pub file: String,
    pub looks: u32,
    pub looked: Time,
}
