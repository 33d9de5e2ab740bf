//! What the controller tells an installer, and what it hears back.

use super::{Deployed, Origin, Time};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Per-node values, by the expression that asks for them, such as `labels['zone']`.
pub type Values = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Task {
    /// Raise the fence and report; write no manifest.
    Inspect,
    /// Write the manifest only if there is none, which can take nothing down.
    Create,
    Replace,
    /// Replace the manifest even if its content is the wanted one.
    Restart,
    /// Restore what a failed change replaced.
    RollBack,
    Remove,
    /// Check that the manifest is still ours, and call any local fallback off.
    Confirm,
    /// Update the live volumes.
    Refresh,
    /// Restore what a failed update of the live volumes replaced.
    Revert,
    /// Renew certificates. It passes the same gate, but its pod is no installer, and touches no manifest.
    Renew,
}

impl Task {
    pub fn disrupts(self) -> bool {
        self.stops_the_pod() || matches!(self, Self::Refresh | Self::Revert | Self::Renew)
    }

    pub fn stops_the_pod(self) -> bool {
        matches!(self, Self::Replace | Self::Restart | Self::RollBack | Self::Remove)
    }

    pub fn undoes(self) -> bool {
        matches!(self, Self::RollBack | Self::Revert)
    }
}

/// Orders attempts on a node. The ID is also the marker of the manifest that the attempt writes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fence {
    pub number: i64,
    pub id: String,
}

/// Where a set's pod lives on a node.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Place {
    pub set: String,
    pub namespace: String,
    pub manifest_path: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Order {
    #[serde(flatten)]
    pub place: Place,
    pub fence: Fence,
    pub contact: Contact,
    pub goal: Goal,
    /// What the installer may write over. It reports anything else, and leaves it.
    pub over: Permit,
    /// The way back, which the node is to record and keep whole.
    pub replaces: Option<Replaced>,
    /// The mounted content of the live volumes.
    pub live: Option<Content>,
    /// The node undoes the change unless it is confirmed within so many seconds.
    pub fallback: Option<u32>,
    pub nudge: Option<LocalNudge>,
    /// The node's name, if the outgoing pod has failed. Its log is saved before the kubelet deletes it.
    pub failed_on: Option<String>,
}

/// The installer itself ends the kubelet's back-off, because the kubelet may lose the API with the outgoing pod.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LocalNudge {
    pub node: String,
    /// How many seconds it waits for the outgoing pod to end.
    pub patience: u32,
}

/// A file that differs from the one which an earlier set wrote is no drift of this set's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Contact {
    /// The set has heard from this node before.
    Known,
    First {
        adopts: bool,
    },
}

/// What one node should have.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Content {
    pub digest: String,
    pub values: Values,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Goal {
    Inspect,
    /// The mounted revision, which has this name.
    Install {
        revision: String,
        content: Content,
        /// The digest of the live volumes: the mounted content, or one that the node has.
        live: Option<String>,
        restart: bool,
    },
    /// What is on the node already, so that no Secret is needed.
    Restore {
        to: Deployed,
        restart: bool,
    },
    Remove,
    Confirm,
    Refresh,
    /// Live content that is on the node already. It goes back under any manifest.
    Revert {
        live: String,
    },
    /// The local fallback's own order: restore what the change on trial replaced.
    FallBack {
        account: String,
    },
    /// Its next, for a kubelet that will not replace pods. The UID is the failed pod's.
    StandIn {
        uid: Option<String>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Permit {
    pub absent: bool,
    pub ours: bool,
    pub deleted: bool,
    /// The one file of someone else's, by its checksum. So the planner knows what a change replaces.
    pub theirs: Option<String>,
}

/// What is at the manifest's path. Whatever is not plainly absent is present.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Found {
    Absent,
    Ours { digest: String, marker: String },
    Foreign { sum: String },
    Edited { sum: String },
    Deleted,
}

impl Found {
    pub fn origin(&self) -> Option<Origin> {
        match self {
            Self::Ours { digest, .. } => Some(Origin::Ours(digest.clone())),
            Self::Foreign { sum } | Self::Edited { sum } => Some(Origin::Saved(sum.clone())),
            Self::Absent | Self::Deleted => None,
        }
    }
}

impl Permit {
    pub fn covers(&self, found: &Found) -> bool {
        match found {
            Found::Absent => self.absent,
            Found::Ours { .. } => self.ours,
            Found::Foreign { sum } | Found::Edited { sum } => self.theirs.as_ref() == Some(sum),
            Found::Deleted => self.deleted,
        }
    }
}

/// The installer's termination message.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Report {
    /// The node is fenced at this attempt, and this is what it has now.
    Done(Box<Survey>),
    /// The node has seen this later attempt.
    Fenced(i64),
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Survey {
    pub found: Found,
    pub blocker: Option<Blocker>,
    /// The digest of the live volumes.
    pub live: Option<String>,
    pub fallback: Fallback,
    /// What the manifest replaced.
    pub replaced: Option<Replaced>,
    /// What the live volumes replaced since then.
    pub refreshed: Option<Replaced>,
    /// For each digest that the node keeps, the name of the revision that it came with.
    #[serde(default)]
    pub revisions: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Replaced {
    pub from: Deployed,
    /// By the operator's clock. Format 1 did not record it.
    pub at: Option<Time>,
}

/// What forbids writing to a node.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Blocker {
    /// An administrator's file.
    Hold,
    /// This file declares the same pod.
    Duplicate(String),
    /// The file at the manifest's path declares another pod.
    OtherPod,
    /// What is at the manifest's path cannot be saved, so there would be no way back.
    Unreadable,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Fallback {
    Idle,
    Armed,
    /// It has undone the change to this, and nothing has been changed since.
    Undone {
        change: Deployed,
        account: String,
        /// The restored pod runs under another name, and the manifest only stops the failed one.
        stand_in: bool,
    },
}

impl Survey {
    pub fn deployed(&self) -> Option<Deployed> {
        Some(Deployed { manifest: self.found.origin()?, live: self.live.clone() })
    }
}

impl From<Found> for Survey {
    fn from(found: Found) -> Self {
        let (fallback, revisions) = (Fallback::Idle, BTreeMap::new());
        Self { found, blocker: None, live: None, fallback, replaced: None, refreshed: None, revisions }
    }
}

impl From<Survey> for Report {
    fn from(survey: Survey) -> Self {
        Self::Done(Box::new(survey))
    }
}
