//! What the controller tells an installer, and what it hears back.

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
    RollBack,
    Remove,
    /// Check that the manifest is still ours, and call any local fallback off.
    Confirm,
    /// Update the live volumes.
    Refresh,
    /// Put their earlier content back.
    Revert,
}

impl Task {
    pub fn disrupts(self) -> bool {
        self.stops_the_pod() || matches!(self, Self::Refresh | Self::Revert)
    }

    pub fn stops_the_pod(self) -> bool {
        matches!(self, Self::Replace | Self::Restart | Self::RollBack | Self::Remove)
    }
}

/// Orders attempts on a node. The ID is also the marker of the manifest that the attempt writes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fence {
    pub number: i64,
    pub id: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    pub set: String,
    pub namespace: String,
    pub manifest_path: String,
    pub fence: Fence,
    pub goal: Goal,
    /// What the installer may write over. It reports anything else, and leaves it.
    pub over: Permit,
    /// The content that a rollback would need.
    pub keep: Option<String>,
    /// The mounted content of the live volumes. An install writes only those that the node lacks.
    pub live: Option<Content>,
    /// The node undoes the change unless it is confirmed within so many seconds.
    pub fallback: Option<u32>,
}

/// What one node should have.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Content {
    pub digest: String,
    pub values: Values,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Goal {
    #[default]
    Inspect,
    /// The mounted revision.
    Install {
        content: Content,
        restart: bool,
    },
    /// Content that is on the node already, so that no Secret is needed.
    Restore {
        digest: String,
    },
    Remove,
    Confirm,
    Refresh,
    /// Live content that is on the node already.
    Revert {
        digest: String,
    },
    /// The local fallback's own order: undo the change that is on trial.
    Undo {
        account: String,
    },
    /// Its next, for a kubelet that will not replace pods. The UID is the failed pod's.
    StandIn {
        uid: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Permit {
    pub absent: bool,
    pub ours: bool,
    pub foreign: bool,
    pub edited: bool,
    pub deleted: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Found {
    Absent,
    Ours { digest: String, marker: String },
    Foreign,
    Edited,
    Deleted,
}

impl Permit {
    pub fn covers(self, found: &Found) -> bool {
        match found {
            Found::Absent => self.absent,
            Found::Ours { .. } => self.ours,
            Found::Foreign => self.foreign,
            Found::Edited => self.edited,
            Found::Deleted => self.deleted,
        }
    }
}

/// The installer's termination message.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Report {
    /// The node is fenced at this attempt, and this is what it has now.
    Done(Survey),
    /// The node has seen this later attempt.
    Fenced(i64),
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Survey {
    pub found: Found,
    /// The path of a file that forbids writing: a hold, or one that would fight with the manifest.
    pub blocker: Option<String>,
    /// The digest of the live volumes.
    pub live: Option<String>,
    pub fallback: Fallback,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Fallback {
    #[default]
    Idle,
    Armed,
    /// It has undone this content, and nothing has been changed since.
    Undone {
        digest: String,
        account: String,
    },
}

impl From<Found> for Survey {
    fn from(found: Found) -> Self {
        Self { found, blocker: None, live: None, fallback: Fallback::Idle }
    }
}
