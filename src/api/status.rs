//! What the operator knows. Every decision is kept here, never only in memory.

use super::{Attempt, Blocker, Cause, Errand, Manifest, Phase, Pull, Reason, Spec, Time, seconds};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// What each node has, is getting and has failed on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The generation of the spec that this status describes; -1 until the operator has seen the set.
    #[serde(default = "unobserved")]
    pub observed_generation: i64,
    /// The revision that every node should have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latest_revision: Option<u32>,
    /// The last revision that reached every node. A node that joins a held rollout gets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stable_revision: Option<u32>,
    /// `spec.version`, or else the revision's number. It changes only when no older pod is left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The stored revisions, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub revisions: Vec<RevisionEntry>,
    /// The content of the live volumes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub live: Option<LiveStatus>,
    /// The ConfigMaps and Secrets that the latest revision and the live volumes are up to date with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<Input>,
    /// The nodes, by name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<NodeStatus>,
    /// The `restart`, `retry` and `overwrite` requests last seen.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub requests: BTreeMap<String, Request>,
    /// Things worth knowing that hold nothing up.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Available, Progressing, Degraded, Upgradeable, Ready, Reconciling and Stalled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// Internal: the highest attempt number known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_attempt: Option<i64>,
    /// Internal: the number of nodes when deselection began, which a percentage in `minAvailable` refers to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_before_removal: Option<u32>,
    /// Internal: since when the set has wanted its turn in its group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct LiveStatus {
    /// Names the content that every node should have.
    pub latest: String,
    /// The last content that reached every node. A node that joins after a failure gets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stable: Option<String>,
    /// The latest content made a pod unready, so it goes no further.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Cause>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RevisionEntry {
    /// Counts up. Going back to earlier content gives that content a new number.
    pub number: u32,
    /// Derived from the content. This is what `pinnedRevision` takes.
    pub name: String,
    /// The `spec.version` that it was made with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// When it became the latest revision.
    pub created: Time,
    /// It has become available on at least one node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub proven: bool,
    /// Complete once it has reached every node, or Failed. One that was overtaken first has neither.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub outcome: Option<Outcome>,
    /// Internal: how many changes of inputs in a row came during a rollout.
    #[serde(default, skip_serializing_if = "is_default")]
    pub churn: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Outcome {
    Complete,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Input {
    /// ConfigMap or Secret.
    pub kind: String,
    /// Its name, in the template's namespace.
    pub name: String,
    /// Absent if the object is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_version: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeStatus {
    /// The Node's name.
    pub name: String,
    /// The Node's UID. A new Node of the same name starts afresh.
    pub uid: String,
    /// The revision that the node last ran well.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_revision: Option<u32>,
    /// Names the files that the node last ran well, which a rollback returns to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// Names the files in the node's live volumes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub live: Option<String>,
    /// The revision that the node is getting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_revision: Option<u32>,
    /// The marker of our manifest on the node, or else Absent, Foreign, Edited or Deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub manifest: Manifest,
    /// Internal: the mirror pod's config hash when the manifest was last known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seen: Option<String>,
    /// Internal: the work in progress.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "internal")]
    pub attempt: Option<Attempt>,
    /// Internal: the pull of new images.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "internal")]
    pub pull: Option<Pull>,
    /// Internal: a file that forbids writing to the node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "internal")]
    pub blocker: Option<Blocker>,
    /// A requested restart is still to come.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restart: bool,
    /// A requested overwrite is still to come.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overwrite: bool,
    /// The latest revision failed here, which stops the rollout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// A fault that may pass. Degraded shows it after `degradedAfterSeconds`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<Problem>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    /// The revision that failed.
    pub revision: u32,
    /// Names the files that failed.
    pub digest: String,
    #[serde(flatten)]
    pub cause: Cause,
    /// How many times it has failed here.
    pub count: u32,
    /// When it will be tried again.
    pub retry_at: Time,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    #[serde(flatten)]
    pub cause: Cause,
    /// When the operator first saw it.
    pub since: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Request {
    /// The annotation's value when it was last read.
    pub accepted: String,
    /// The last value that has been carried out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub done: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ConditionType {
    Available,
    Progressing,
    Degraded,
    Upgradeable,
    Ready,
    Reconciling,
    Stalled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Truth {
    True,
    False,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// What the condition is about.
    #[serde(rename = "type")]
    #[schemars(with = "String")]
    pub kind: ConditionType,
    /// True or False.
    #[schemars(with = "String")]
    pub status: Truth,
    /// One word, which the troubleshooting page explains.
    #[schemars(with = "String")]
    pub reason: Reason,
    /// The details.
    pub message: String,
    /// When `status` last changed.
    pub last_transition_time: Time,
}

impl Status {
    pub fn unobserved() -> Self {
        Self { observed_generation: unobserved(), ..Self::default() }
    }

    pub fn condition(&self, kind: ConditionType) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    pub fn is(&self, kind: ConditionType) -> bool {
        self.condition(kind).is_some_and(|condition| condition.status == Truth::True)
    }

    /// The spec gives no revision, and `Degraded` says why.
    pub fn refuses_the_spec(&self) -> bool {
        self.condition(ConditionType::Progressing).is_some_and(|condition| condition.reason == Reason::Invalid)
    }

    /// The revisions that a node has, is getting, or would get.
    pub fn revisions_in_use(&self) -> BTreeSet<u32> {
        let of_nodes = self.nodes.iter().flat_map(|node| [node.current_revision, node.target_revision]);
        of_nodes.chain([self.latest_revision, self.stable_revision]).flatten().collect()
    }

    /// The names of all that has a Secret: revisions, and the content of the live volumes.
    pub fn stored(&self) -> impl Iterator<Item = &String> {
        self.revisions.iter().map(|entry| &entry.name).chain(self.live_in_use())
    }

    /// Those of them that the planner reads.
    pub fn stored_in_use(&self) -> impl Iterator<Item = &String> {
        let in_use = self.revisions_in_use();
        let revisions = self.revisions.iter().filter(move |entry| in_use.contains(&entry.number));
        revisions.map(|entry| &entry.name).chain(self.live_in_use())
    }

    fn live_in_use(&self) -> impl Iterator<Item = &String> {
        self.live.iter().flat_map(|live| live.stable.iter().chain([&live.latest]))
    }

    pub fn revision(&self, number: u32) -> Option<&RevisionEntry> {
        self.revisions.iter().find(|entry| entry.number == number)
    }
}

impl Problem {
    pub fn degrades_at(&self, spec: &Spec) -> Time {
        // A reboot takes longer than most faults should.
        let patience = if self.cause.reason == Reason::NodeNotReady { 5 } else { 1 };
        self.since + seconds(spec.degraded_after_seconds) * patience
    }
}

impl NodeStatus {
    pub fn trial_failed(&self) -> bool {
        matches!(self.attempt, Some(Attempt { phase: Phase::Verifying { failed: true, .. }, .. }))
    }

    /// It is claimed, and the verdict is not yet in.
    pub fn is_being_changed(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.claimed) && !self.trial_failed()
    }

    /// A node that is left on a failed revision is at that one.
    pub fn revision_in_place(&self) -> Option<u32> {
        if self.trial_failed() { self.target_revision } else { self.current_revision }
    }

    /// The work that an installer or a puller should be doing on this node.
    pub fn errands(&self) -> impl Iterator<Item = &Errand> {
        let installing = self.attempt.as_ref().and_then(|attempt| match &attempt.phase {
            Phase::Installing { errand, .. } => Some(errand),
            Phase::Verifying { .. } => None,
        });
        installing.into_iter().chain(self.pull.as_ref().and_then(|pull| pull.errand.as_ref()))
    }
}

fn unobserved() -> i64 {
    -1
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn internal(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}
