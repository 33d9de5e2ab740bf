//! Joins each node's record to its Node and its mirror pod, and says what can be told from them.

use super::{MAX_NODES, Mirror, Node, live::Files, pass::Pass};
use crate::{
    api::{
        Attempt, Cause, Content, Errand, Manifest, NodeStatus, OnFailure, Phase, Reason, Removal, Spec, Task, Time,
        UnavailableNodes, names,
    },
    revision::Revision,
};
use kube::core::SelectorExt;
use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

/// A pod that has been unready for this long is down, and not just between two probes.
const KNOWN_DOWN_AFTER: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Selected,
    /// No longer wanted here. Its pod is to be removed, or else it stays only to end its claim.
    Leaving(Removal),
    Deferred,
    Skipped,
}

/// One revision, as one node would get it.
#[derive(Clone)]
pub(super) struct Target<'a> {
    pub number: u32,
    pub revision: &'a Revision,
    pub content: Content,
}

pub(super) struct Member<'a> {
    pub node: &'a Node,
    pub mirror: Option<&'a Mirror>,
    pub role: Role,
    pub state: NodeStatus,
    /// The latest revision, if there is one and it can be rendered for this node.
    pub latest: Option<Target<'a>>,
    /// What its live volumes should hold.
    pub live: Option<Files<'a>>,
    /// A canary leaves this node on the stable revision.
    pub withheld: bool,
    /// Why this node cannot have what it should, as found in this pass.
    pub obstacle: Option<Cause>,
}

pub(super) fn gather<'a>(pass: &mut Pass<'a>) -> Vec<Member<'a>> {
    let (spec, cluster) = (pass.spec, pass.seen.cluster);
    let mut records: BTreeMap<_, _> =
        std::mem::take(&mut pass.status.nodes).into_iter().map(|record| (record.uid.clone(), record)).collect();
    // With no usable selector the set keeps the nodes that it has.
    let selected = select(pass).map_err(|cause| pass.refusal = Some(cause)).ok();
    let skipped: BTreeSet<_> = spec.strategy.skip_nodes.iter().collect();

    let mut members = Vec::new();
    for node in &cluster.nodes {
        let name = &node.facts.name;
        let record = records.remove(&node.uid);
        let wanted =
            !pass.is_deleting() && selected.as_ref().map_or(record.is_some(), |selected| selected.contains(&node.uid));
        let fresh = || NodeStatus { name: name.clone(), uid: node.uid.clone(), ..NodeStatus::default() };
        let Some(state) = record.or_else(|| wanted.then(fresh)) else { continue };
        let claimed = state.attempt.as_ref().is_some_and(|attempt| attempt.claimed);
        let away = node.not_ready.is_some() || node.cordoned;
        let removal =
            if pass.is_deleting() { spec.removal_policy.when_deleted } else { spec.removal_policy.when_deselected };
        let role = match (skipped.contains(name), wanted) {
            (true, false) if !claimed => continue,
            (true, _) => Role::Skipped,
            (false, false) if removal == Removal::Retain || pass.is_deleting() => Role::Leaving(removal),
            _ if away && !claimed && spec.strategy.unavailable_nodes == UnavailableNodes::Defer => Role::Deferred,
            (false, false) => Role::Leaving(removal),
            (false, true) => Role::Selected,
        };
        let named = cluster.mirrors.get(name).map(AsRef::as_ref);
        // The mirror pod of a replaced node outlives it for a while.
        let mirror =
            named.filter(|mirror| mirror.node == *name && mirror.node_uid.as_ref().is_none_or(|uid| *uid == node.uid));
        let obstacle = named.filter(|mirror| mirror.node != *name).map(|other| {
            let message = format!(
                "the name {} belongs to a mirror pod on node {}; rename the set, or give it another namespace",
                names::mirror_pod(pass.seen.set.name(), name),
                other.node
            );
            Cause::new(Reason::NameCollision, message)
        });
        members.push(Member { node, mirror, role, state, latest: None, live: None, withheld: false, obstacle });
    }
    members
}

fn select<'a>(pass: &Pass<'a>) -> Result<BTreeSet<&'a String>, Cause> {
    let selector = pass.spec.selector()?;
    let nodes = pass.seen.cluster.nodes.iter();
    let selected: BTreeSet<_> =
        nodes.filter(|node| selector.matches(&node.facts.labels)).map(|node| &node.uid).collect();
    if selected.len() > MAX_NODES {
        let message = format!("spec.nodeSelector: selects more than {MAX_NODES} nodes; split the set");
        return Err(Cause::new(Reason::TooLarge, message));
    }
    Ok(selected)
}

impl<'a> Member<'a> {
    pub fn name(&self) -> &'a str {
        &self.node.facts.name
    }

    pub fn node_is_ready(&self) -> bool {
        self.node.not_ready.is_none()
    }

    /// Whether it takes part in the budget and the conditions.
    pub fn counts(&self) -> bool {
        matches!(self.role, Role::Selected | Role::Leaving(_))
    }

    pub fn target(&self, pass: &Pass<'a>, number: u32) -> Option<Result<Target<'a>, Cause>> {
        let revision = pass.revision(number)?;
        Some(revision.content_for(&self.node.facts).map(|content| Target { number, revision, content }))
    }

    pub fn phase(&self) -> Option<&Phase> {
        self.state.attempt.as_ref().map(|attempt| &attempt.phase)
    }

    pub fn installing(&self) -> Option<(Task, &Errand)> {
        match self.phase()? {
            Phase::Installing { task, errand, .. } => Some((*task, errand)),
            Phase::Verifying { .. } => None,
        }
    }

    pub fn is_on_live_trial(&self) -> bool {
        self.state.attempt.as_ref().is_some_and(|attempt| attempt.live.is_some())
    }

    /// A node with no live files gets them with the revision that mounts them.
    pub fn live_is_behind(&self) -> bool {
        self.state.live.as_ref().zip(self.live.as_ref()).is_some_and(|(has, wanted)| *has != wanted.content.digest)
    }

    /// When the local fallback may undo the change, if it awaits a confirmation.
    pub fn fallback(&self) -> Option<Time> {
        self.state.attempt.as_ref()?.fallback
    }

    /// A Ready pod is not enough: an installer must first disarm the fallback, or check the file.
    pub fn needs_confirming(&self) -> bool {
        self.state.attempt.as_ref().is_some_and(|attempt| attempt.unwitnessed || attempt.fallback.is_some())
    }

    /// Something is under way here that has not yet run out of time.
    pub fn is_busy(&self) -> bool {
        self.state.attempt.is_some() && !self.state.trial_failed()
    }

    /// Its record is several times the size of a settled node's.
    pub fn takes_room(&self) -> bool {
        self.state.attempt.is_some() || self.state.blocker.is_some()
    }

    /// The content that the node has or is getting.
    pub fn digest(&self) -> Option<&str> {
        self.state.attempt.as_ref().and_then(|attempt| attempt.digest.as_deref()).or(self.state.digest.as_deref())
    }

    /// It ran the latest revision well, and is not being moved off it.
    pub fn has_latest(&self) -> bool {
        let wanted = self.latest.as_ref().map(|latest| latest.content.digest.as_str());
        wanted.is_some() && self.state.digest.as_deref() == wanted && self.digest() == wanted
    }

    /// The mirror pod, if it is of the manifest that is on disk. An outgoing one stays Ready.
    pub fn current_mirror(&self) -> Option<&'a Mirror> {
        self.mirror.filter(|mirror| match &self.state.manifest {
            Manifest::Ours(marker) => mirror.marker.as_ref() == Some(marker),
            Manifest::Foreign if matches!(self.phase(), Some(Phase::Verifying { .. })) => mirror.marker.is_none(),
            Manifest::Foreign | Manifest::Edited => self.state.seen.as_ref() == Some(&mirror.hash),
            Manifest::Unknown | Manifest::Absent | Manifest::Deleted => false,
        })
    }

    /// Whether the pod with this hash may be of the manifest that is on disk.
    pub fn may_be_current(&self, hash: &str) -> bool {
        self.mirror.is_none_or(|shown| (shown.hash == hash) == self.current_mirror().is_some())
    }

    /// The kubelet shows something else than when the manifest was last known.
    pub fn mirror_changed(&self) -> bool {
        self.state.seen.as_ref() != self.mirror.map(|mirror| &mirror.hash)
    }

    pub fn is_serving(&self) -> bool {
        self.node_is_ready()
            && self.state.attempt.is_none()
            && !self.mirror_changed()
            && self.current_mirror().is_some_and(|mirror| mirror.ready)
    }

    /// Updating it costs nothing. A missing mirror pod is no such knowledge.
    pub fn is_known_down(&self, pass: &Pass) -> bool {
        let unready = self.current_mirror().filter(|mirror| self.node_is_ready() && !mirror.ready);
        unready.is_some_and(|mirror| pass.reached(mirror.since.max(self.in_sight_since(pass)) + KNOWN_DOWN_AFTER))
    }

    /// Since when we have had the API, and the API has had the node. Earlier time is held against nobody.
    pub fn in_sight_since(&self, pass: &Pass) -> Time {
        self.node.since.max(pass.seen.watching_since)
    }

    pub fn can_roll_back(&self, spec: &Spec) -> bool {
        self.state.trial_failed()
            && spec.strategy.on_failure == OnFailure::Rollback
            && self.state.digest.is_some()
            && self.digest() != self.state.digest.as_deref()
    }

    pub fn may_overwrite(&self, spec: &Spec) -> bool {
        spec.repairs_drift() || self.state.overwrite
    }

    pub fn is_drifted(&self) -> bool {
        matches!(self.state.manifest, Manifest::Edited | Manifest::Deleted)
    }

    /// The set has nothing more to do with this node.
    pub fn is_released(&self, spec: &Spec) -> bool {
        match (self.role, &self.state.attempt) {
            (Role::Selected | Role::Deferred | Role::Skipped, _) => false,
            (Role::Leaving(Removal::Retain), None | Some(Attempt { claimed: false, .. })) => true,
            (Role::Leaving(removal), Some(_)) => {
                let stays = removal == Removal::Retain || self.state.manifest == Manifest::Foreign;
                stays && self.state.trial_failed() && !self.can_roll_back(spec)
            }
            (Role::Leaving(Removal::Remove), None) => match self.state.manifest {
                Manifest::Absent | Manifest::Foreign => true,
                Manifest::Edited => !self.may_overwrite(spec),
                Manifest::Unknown | Manifest::Deleted | Manifest::Ours(_) => false,
            },
        }
    }
}
