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
}

impl Task {
    pub fn disrupts(self) -> bool {
        !matches!(self, Self::Inspect | Self::Create)
    }
}

/// Orders attempts on a node. The ID is also the marker of the manifest that the attempt writes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fence {
    pub number: i64,
    pub id: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Goal {
    Inspect,
    /// The mounted revision, with these values.
    Install {
        digest: String,
        values: Values,
        restart: bool,
    },
    /// Content that is on the node already, so that no Secret is needed.
    Restore {
        digest: String,
    },
    Remove,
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
    Done {
        found: Found,
        /// The path of a file that stands in the manifest's way.
        duplicate: Option<String>,
    },
    /// The node has seen this later attempt.
    Fenced(i64),
    Failed(String),
}
