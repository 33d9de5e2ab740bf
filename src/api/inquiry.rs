//! An inquiry asks an etcd member about its cluster before it is stopped, and may take a snapshot.
//! A pod on the member's node does the asking, so no key leaves that node.

use super::{Job, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Snapshots {
    /// True unless it is set to false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// How many a node keeps; by default 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    pub keep: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SavedSnapshot {
    /// The node that has it.
    pub node: String,
    /// Its file there, which only root can read.
    pub path: String,
    /// When it was taken.
    pub time: Time,
    /// It was taken before this revision reached a member.
    pub before_revision: u32,
}

/// How a member is reached from its node. The files are named by their paths on that node.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Door {
    /// The first that answers is used.
    pub urls: Vec<String>,
    pub authority: Option<String>,
    /// A certificate and its key.
    pub identity: Option<[String; 2]>,
}

/// What the pod is told.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Question {
    pub set: String,
    pub door: Door,
    pub snapshot: Option<SnapshotOrder>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SnapshotOrder {
    pub before_revision: u32,
    pub keep: u32,
    /// It may be the last that the present minor version can read, so later fixes must not push it out.
    pub precedes_an_upgrade: bool,
}

/// The pod's termination message. It holds nothing that etcd printed but the names of members and alarms.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Answer {
    pub health: Health,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<SnapshotResult>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum SnapshotResult {
    Saved { path: String, before_revision: u32 },
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Health {
    /// Nothing listens there, or nothing answers in time.
    Silent,
    /// It runs, but does not take the question, for this reason.
    Unaskable(String),
    Known(Membership),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Membership {
    pub own: EtcdMember,
    pub leads: bool,
    pub others: Vec<EtcdMember>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EtcdMember {
    pub name: String,
    pub is_a_learner: bool,
    /// It has made a linearizable read, so it is in its quorum and has caught up.
    pub is_healthy: bool,
    pub alarm: Option<Alarm>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Alarm {
    NoSpace,
    Corrupt,
    Other,
}

/// How far one node has got.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Inquiry {
    /// The question that is under way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<Job>,
    /// The last answer, and when we heard it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last: Option<(Time, Answer)>,
    /// When the first question was due.
    pub since: Time,
}
