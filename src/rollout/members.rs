//! Joins each node's record to its Node and its mirror pod, and says what can be told from them.

use super::{
    Mirror, Node, Observation,
    room::MAX_NODES,
    scene::Scene,
    target::{Files, Target},
};
use crate::api::{
    Cause, Claim, Deployed, Job, Manifest, NodeStatus, OnFailure, Reason, Removal, Seen, Settings, Spec, Time, Tryout,
    UnavailableNodes, Wait, names, seconds,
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

pub(super) struct Member<'a> {
    pub node: &'a Node,
    pub mirror: Option<&'a Mirror>,
    pub role: Role,
    pub record: NodeStatus,
    /// Another node's mirror pod has the name of this one's.
    pub collision: Option<Cause>,
    /// The latest revision, if there is one and it can be rendered for this node.
    pub latest: Option<Target<'a>>,
    /// Why it cannot.
    pub unrenderable: Option<Cause>,
    /// The live content that is new to the manifest in place.
    pub new_live: Option<Files<'a>>,
    /// A canary leaves this node on the stable revision.
    pub withheld: bool,
    /// What it waits for, as the gate and the machine have said in this plan.
    pub waits: Vec<Wait>,
}

/// With no usable selector the set keeps the nodes that it has, and this says why.
pub(super) fn gather<'a>(seen: &Observation<'a>, records: Vec<NodeStatus>) -> (Vec<Member<'a>>, Option<Cause>) {
    let (spec, cluster, deleting) = (&seen.set.spec, seen.cluster, seen.set.metadata.deletion_timestamp.is_some());
    let mut records: BTreeMap<_, _> = records.into_iter().map(|record| (record.uid.clone(), record)).collect();
    let selected = select(seen);
    let skipped: BTreeSet<_> = spec.strategy.skip_nodes.iter().collect();
    let removal = if deleting { spec.removal_policy.when_deleted } else { spec.removal_policy.when_deselected };

    let mut members = Vec::with_capacity(records.len());
    for node in &cluster.nodes {
        let name = &node.facts.name;
        let record = records.remove(&node.uid);
        let wanted = !deleting && selected.as_ref().map_or(record.is_some(), |selected| selected.contains(&node.uid));
        let fresh = || NodeStatus { name: name.clone(), uid: node.uid.clone(), ..NodeStatus::default() };
        let Some(record) = record.or_else(|| wanted.then(fresh)) else { continue };
        let claimed = record.state.claim().is_some();
        let away = node.not_ready.is_some() || node.cordoned;
        let role = match (skipped.contains(name), wanted) {
            (true, false) if !claimed => continue,
            (true, _) => Role::Skipped,
            (false, false) if removal == Removal::Retain || deleting => Role::Leaving(removal),
            _ if away && !claimed && spec.strategy.unavailable_nodes == UnavailableNodes::Defer => Role::Deferred,
            (false, false) => Role::Leaving(removal),
            (false, true) => Role::Selected,
        };
        let named = cluster.mirrors.get(name).map(AsRef::as_ref);
        // The mirror pod of a replaced node outlives it for a while.
        let mirror =
            named.filter(|mirror| mirror.node == *name && mirror.node_uid.as_ref().is_none_or(|uid| *uid == node.uid));
        let collision = named.filter(|mirror| mirror.node != *name).map(|other| {
            let message = format!(
                "the name {} belongs to a mirror pod on node {}; rename the set, or give it another namespace",
                names::mirror_pod(seen.set.name(), name),
                other.node
            );
            Cause::new(Reason::NameCollision, message)
        });
        let (latest, unrenderable, new_live, waits) = Default::default();
        members.push(Member {
            node,
            mirror,
            role,
            record,
            collision,
            latest,
            unrenderable,
            new_live,
            withheld: false,
            waits,
        });
    }
    (members, selected.err())
}

fn select<'a>(seen: &Observation<'a>) -> Result<BTreeSet<&'a String>, Cause> {
    let selector = seen.set.spec.selector()?;
    let nodes = seen.cluster.nodes.iter();
    let selected: BTreeSet<_> =
        nodes.filter(|node| selector.matches(&node.facts.labels)).map(|node| &node.uid).collect();
    if selected.len() > MAX_NODES {
        let message = format!("spec.nodeSelector: selects more than {MAX_NODES} nodes; split the set");
        return Err(Cause::new(Reason::TooLarge, message));
    }
    Ok(selected)
}

/// The latest revision has failed on a node.
pub(super) fn is_halted(members: &[Member]) -> bool {
    members.iter().any(|member| member.role != Role::Skipped && member.record.failure.is_some())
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

    /// What the node has or is getting.
    pub fn deployed(&self) -> Option<Deployed> {
        self.record.state.change().and_then(|change| change.to.clone()).or_else(|| self.record.proven())
    }

    /// The same, unless someone has replaced or deleted that.
    pub fn in_place(&self) -> Option<Deployed> {
        self.deployed().filter(|_| self.has_our_manifest())
    }

    pub fn has_our_manifest(&self) -> bool {
        matches!(self.record.manifest, Manifest::Ours(_))
    }

    pub fn is_drifted(&self) -> bool {
        matches!(self.record.manifest, Manifest::Edited | Manifest::Deleted)
    }

    pub fn is_getting_the_latest(&self) -> bool {
        self.latest.as_ref().is_some_and(|latest| self.record.content() == Some(latest.digest()))
    }

    /// It ran the latest revision well, and is not being moved off it.
    pub fn has_latest(&self) -> bool {
        self.is_getting_the_latest() && self.record.origin() == self.record.digest.as_ref()
    }

    /// The mirror pod, if it is of the manifest that is on disk. An outgoing one stays Ready.
    pub fn current_mirror(&self) -> Option<&'a Mirror> {
        self.mirror.filter(|mirror| match (&self.record.manifest, &self.record.seen) {
            (Manifest::Ours(marker), _) => mirror.marker.as_ref() == Some(marker),
            (Manifest::Foreign | Manifest::Edited, Seen::After(marker)) => mirror.marker.as_ref() != Some(marker),
            (Manifest::Foreign | Manifest::Edited, Seen::Pod(hash)) => *hash == mirror.hash,
            _ => false,
        })
    }

    /// Whether the pod with this hash may be of the manifest that is on disk.
    pub fn may_be_current(&self, hash: &str) -> bool {
        self.mirror.is_none_or(|shown| (shown.hash == hash) == self.current_mirror().is_some())
    }

    pub fn shown(&self) -> Seen {
        self.mirror.map_or(Seen::NoPod, |mirror| Seen::Pod(mirror.hash.clone()))
    }

    /// The kubelet shows something else than when the manifest was last known.
    pub fn mirror_changed(&self) -> bool {
        match (&self.record.seen, self.mirror) {
            (Seen::Awaited | Seen::After(_), _) | (Seen::NoPod, None) => false,
            (Seen::Pod(hash), Some(mirror)) => *hash != mirror.hash,
            _ => true,
        }
    }

    /// From then on its local fallback may have undone the change. The kubelet may show nothing of that,
    /// or the pod that the fallback stopped, as if it had crashed.
    pub fn may_have_fallen_back_at(&self) -> Option<Time> {
        let shows_a_ready_pod = self.current_mirror().is_some_and(|mirror| mirror.ready);
        self.record.state.change()?.fallback().filter(|_| !shows_a_ready_pod)
    }

    /// The pod of a node on which nothing is under way, and that holds no surprise.
    pub fn resting_pod(&self) -> Option<&'a Mirror> {
        let is_at_rest = self.node_is_ready() && self.record.state.change().is_none() && !self.mirror_changed();
        self.current_mirror().filter(|_| is_at_rest)
    }

    pub fn is_serving(&self) -> bool {
        self.resting_pod().is_some_and(|mirror| mirror.ready)
    }

    /// It takes nothing from the budget.
    pub fn is_in_service(&self) -> bool {
        self.is_serving() && self.record.renewal().is_none()
    }

    /// Its pod has been Ready for a whole trial, and only an `After` check stands against it.
    pub fn is_failed_though_steady(&self, scene: &Scene) -> bool {
        let steady = self.record.state.trial().and_then(|trial| trial.steady);
        let proven_at = |since: Time| since.max(scene.seen.watching_since) + seconds(scene.settings.min_ready_seconds);
        let stays_so = self.record.is_left_failed() && !self.goes_back(scene.spec);
        stays_so && steady.is_some_and(|steady| proven_at(steady.since) <= scene.now)
    }

    /// A surge's second pod gets some of the first one's probes, and fails them until it is ready itself.
    /// The node then uses up the budget, but its pod is neither free to replace nor to blame.
    pub fn may_be_ready(&self, pod: &Mirror) -> bool {
        let NodeStatus { surge, state, .. } = &self.record;
        let starting = self.record.tryout().filter(|run| run.tryout == Tryout::Surge);
        let second = starting.map(|run| &run.job).or(surge.as_ref().map(|surge| &surge.job));
        // The API keeps whole seconds.
        let came_first = |job: &Job| job.tries > 1 || job.launched.is_some_and(|time| time < pod.since + seconds(1));
        let has_company = second.is_some_and(came_first) && state.change().is_none();
        pod.ready || (has_company && pod.crashes == 0 && !pod.is_unreported)
    }

    /// A second pod serves for the node's own, until that has passed its trial.
    pub fn is_replaced_in_a_surge(&self) -> bool {
        self.record.surge.is_some() && matches!(self.record.state.claim(), Some(Claim::Restart { .. }))
    }

    /// From then on, updating it costs nothing. Only the kubelet's own word is such knowledge.
    pub fn known_down_at(&self, scene: &Scene) -> Option<Time> {
        let is_down = |pod: &&Mirror| self.node_is_ready() && !self.may_be_ready(pod) && !pod.is_unreported;
        let unready = self.current_mirror().filter(is_down)?;
        Some(unready.since.max(self.in_sight_since(scene)) + KNOWN_DOWN_AFTER)
    }

    pub fn is_known_down(&self, scene: &Scene) -> bool {
        self.known_down_at(scene).is_some_and(|time| time <= scene.now)
    }

    /// Since when we have had the API, and the API has had the node. Earlier time is held against nobody.
    pub fn in_sight_since(&self, scene: &Scene) -> Time {
        self.node.since.max(scene.seen.watching_since)
    }

    /// Its change has failed, and is to be undone. Live volumes go back under any policy.
    pub fn goes_back(&self, spec: &Spec) -> bool {
        let Some(change) = self.record.state.change().filter(|_| self.record.is_left_failed()) else { return false };
        change.way_back().is_some() && (change.is_live() || spec.strategy.on_failure == OnFailure::Rollback)
    }

    pub fn may_overwrite(&self, settings: &Settings) -> bool {
        settings.repairs_drift() || self.record.overwrite
    }

    /// It is leaving, and has a manifest that is ours to remove, or may have.
    pub fn has_a_pod_to_remove(&self, settings: &Settings) -> bool {
        let is_ours = match self.record.manifest {
            Manifest::Absent | Manifest::Foreign => false,
            Manifest::Edited => self.may_overwrite(settings),
            Manifest::Unknown | Manifest::Deleted | Manifest::Ours(_) => true,
        };
        self.role == Role::Leaving(Removal::Remove) && is_ours
    }

    /// The set has nothing more to do with this node.
    pub fn is_released(&self, Scene { spec, settings, .. }: &Scene) -> bool {
        let (Role::Leaving(removal), state) = (self.role, &self.record.state) else { return false };
        // A failure on probation learns of its way back only at the next look.
        let has_ended = self.record.is_left_failed() && !self.goes_back(spec) && self.record.seen != Seen::Outdated;
        let claims_nothing = removal == Removal::Retain && state.claim().is_none() && !self.goes_back(spec);
        !self.has_a_pod_to_remove(settings) && (state.change().is_none() || has_ended || claims_nothing)
    }
}
