//! What the operator knows. Every decision is kept here, never only in memory.

use super::{
    Cause, CertificateStatus, GroupWait, NodeStatus, Reason, Release, SavedSnapshot, Settings, Spec, Time, Wait,
    Waiting, format_1, seconds,
};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

pub const STATUS_FORMAT: u32 = 2;
/// How many problems, and how many failures, keep their message.
pub const MAX_CAUSES: usize = 20;
/// How the ClusterOperator of a set begins to say that the set cannot speak for itself.
pub const STATUS_IS_REFUSED: &str = "the API refuses the set's status";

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
    /// The last revision that reached every node, and did not fail on probation. A node that joins a held rollout gets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stable_revision: Option<u32>,
    /// `spec.version`, or else the revision's number. It changes only when no older pod is left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The settings in force: the spec's own, and else the defaults for the program that it runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<Settings>,
    /// The last snapshot of etcd.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<SavedSnapshot>,
    /// The certificates that the pods use, soonest end first; at most 64.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub certificates: Vec<CertificateStatus>,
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
    /// The `restart`, `retry`, `overwrite`, `renew` and `allow` requests last seen.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub requests: BTreeMap<String, Request>,
    /// Things worth knowing that hold nothing up.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Available, Progressing, Degraded, Upgradeable, Ready, Reconciling and Stalled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// Why the spec gives no new revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Cause>,
    /// Internal: each reason why a node may not be changed now.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "internal_list")]
    pub waits: Vec<Waiting>,
    /// Internal: absent in format 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<u32>,
    /// Internal: the highest attempt number known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_attempt: Option<i64>,
    /// Internal: the number of nodes when deselection began, which a percentage in `minAvailable` refers to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_before_removal: Option<u32>,
    /// Internal: since when the set has wanted its turn in its group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<Time>,
    /// Internal: the warnings about checks, rehearsals and surges that the latest revision went without.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<String>,
    /// Internal: a hash of the settings for those, unless they are the defaults.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tried_with: Option<String>,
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
    /// The version of etcd or of the Kubernetes component that it runs, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runs: Option<Release>,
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
    /// Internal: the content of its live volumes. Revisions may lay those out differently.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub live: Option<String>,
    /// Internal: when it reached every node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completed: Option<Time>,
    /// It has no Secret: the set was created with a pin to it, and only the nodes have its files.
    #[serde(default, skip_serializing_if = "is_default")]
    pub only_on_nodes: bool,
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

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Problem {
    #[serde(flatten)]
    pub cause: Cause,
    /// When the operator first saw it.
    pub since: Time,
    /// The set whose change is the likely cause: this one, or another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caused_by: Option<String>,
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
    /// Reads a stored status of any format.
    pub fn open(stored: &Value) -> serde_json::Result<Self> {
        let mut status = Self::deserialize(stored)?;
        if status.format.is_none() {
            format_1::migrate(&mut status, stored)?;
        }
        Ok(status)
    }

    pub fn unobserved() -> Self {
        Self { observed_generation: unobserved(), ..Self::default() }
    }

    pub fn condition(&self, kind: ConditionType) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    pub fn is(&self, kind: ConditionType) -> bool {
        self.condition(kind).is_some_and(|condition| condition.status == Truth::True)
    }

    /// The revisions that a node has, is getting, or would get.
    pub fn revisions_in_use(&self) -> BTreeSet<u32> {
        let of_nodes = self.nodes.iter().flat_map(|node| [node.current_revision, node.target_revision]);
        of_nodes.chain([self.latest_revision, self.stable_revision]).flatten().collect()
    }

    pub fn entries_in_use(&self) -> impl Iterator<Item = &RevisionEntry> {
        let in_use = self.revisions_in_use();
        self.revisions.iter().filter(move |entry| in_use.contains(&entry.number))
    }

    /// The names of all that has a Secret: revisions, and the content of the live volumes.
    pub fn stored(&self) -> impl Iterator<Item = &String> {
        self.revisions.iter().filter_map(RevisionEntry::stored).chain(self.live_in_use())
    }

    /// Those of them that the planner reads.
    pub fn stored_in_use(&self) -> impl Iterator<Item = &String> {
        self.entries_in_use().filter_map(RevisionEntry::stored).chain(self.live_in_use())
    }

    fn live_in_use(&self) -> impl Iterator<Item = &String> {
        let of_the_set = self.live.iter().flat_map(|live| live.stable.iter().chain([&live.latest]));
        of_the_set.chain(self.entries_in_use().filter_map(|entry| entry.live.as_ref()))
    }

    /// The other set of its group that it waits for, if that one is simply at work.
    pub fn waits_for_its_group(&self) -> Option<&GroupWait> {
        self.waits.iter().find_map(|waiting| match &waiting.wait {
            Wait::Group(wait) if !wait.troubled => Some(wait),
            _ => None,
        })
    }

    /// The set whose new version has to go first, and is on its way.
    pub fn waits_for_an_upgrade(&self) -> Option<&str> {
        self.waits.iter().find_map(|it| if let Wait::Upgrade(set) = &it.wait { Some(set.as_str()) } else { None })
    }

    /// The next opening, if a change waits for one.
    pub fn waits_for_a_window(&self) -> Option<Time> {
        self.waits.iter().find_map(|it| if let Wait::Window { opens } = it.wait { Some(opens) } else { None })
    }

    /// What `undo` goes back to.
    pub fn last_that_worked(&self, but: Option<&RevisionEntry>) -> Option<&RevisionEntry> {
        let complete = self.revisions.iter().filter(|entry| entry.outcome == Some(Outcome::Complete));
        complete.rev().find(|entry| but.is_none_or(|undone| undone.name != entry.name))
    }

    pub fn node(&self, name: &str) -> Option<&NodeStatus> {
        self.nodes.get(self.nodes.binary_search_by(|node| node.name.as_str().cmp(name)).ok()?)
    }

    /// Its newest entry, since a revision that comes back gets another.
    pub fn revision_named(&self, name: &str) -> Option<&RevisionEntry> {
        self.revisions.iter().rfind(|entry| entry.name == name)
    }

    pub fn revision(&self, number: u32) -> Option<&RevisionEntry> {
        self.revisions.iter().find(|entry| entry.number == number)
    }
}

impl RevisionEntry {
    pub fn reported_version(&self) -> String {
        self.version.clone().unwrap_or_else(|| self.number.to_string())
    }

    /// Its name, if it has a Secret.
    pub fn stored(&self) -> Option<&String> {
        (!self.only_on_nodes).then_some(&self.name)
    }
}

impl Problem {
    pub fn is_caused_by_other_than(&self, set: &str) -> bool {
        self.caused_by.as_ref().is_some_and(|cause| cause != set)
    }

    pub fn degrades_at(&self, spec: &Spec) -> Time {
        // A reboot takes longer than most faults should.
        let patience = if self.cause.reason == Reason::NodeNotReady { 5 } else { 1 };
        self.since + seconds(spec.degraded_after_seconds) * patience
    }
}

fn unobserved() -> i64 {
    -1
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn internal_list(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "items": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}})
}
