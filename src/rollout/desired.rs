//! What each node should have now, and the task that would give it that. Whether it may is for `gates` to say.

use super::{
    certificates, jobs,
    members::{Member, Role},
    scene::Scene,
    target::{Files, Target},
};
use crate::{
    api::{Deployed, Manifest, Step, Task, Time, Wait, names, seconds},
    revision::Images,
};

const LONGEST_PAUSE_BETWEEN_LOOKS: u32 = 60;

/// One write to one node.
#[derive(Clone)]
pub(super) struct Proposal<'a> {
    pub task: Task,
    /// What the node would then have, unless the task names that by itself.
    pub target: Option<Target<'a>>,
    /// The target is the latest revision, and not what the node keeps while that is held back.
    pub advances: bool,
    /// It was admitted before, and its installer has yet to start.
    pub has_begun: bool,
}

impl Proposal<'_> {
    pub fn of(task: Task) -> Self {
        Self { task, target: None, advances: false, has_begun: false }
    }

    /// What has to be pulled first, to show that the pod could start.
    pub fn images_to_pull(&self, scene: &Scene, member: &Member) -> Images {
        let stops_a_pod = matches!(self.task, Task::Replace | Task::Restart) && !self.has_begun;
        let stored = self.target.as_ref().filter(|_| stops_a_pod).and_then(|target| target.manifest.stored());
        let images = stored.map(|(revision, content)| revision.images(content)).unwrap_or_default();
        // That a pod runs from an image is no proof where the kubelet asks again at each start, and
        // too little for a pod that its node cannot do without.
        let needs_proof = member.node.checks_pull_rights || scene.settings.local_fallback;
        let known = member.mirror.filter(|mirror| !(mirror.ready && needs_proof)).map(|mirror| &mirror.images);
        let is_there = |(image, always): (&String, &bool)| !always && known.is_some_and(|it| it.contains(image));
        if images.of_volumes.is_empty() && images.of_containers.iter().all(is_there) {
            Images::default()
        } else {
            images
        }
    }

    /// It writes a manifest of ours, other than by going back.
    pub fn installs(&self) -> bool {
        matches!(self.task, Task::Create | Task::Replace | Task::Restart)
    }
}

/// In order of preference. `held` is what keeps the latest revision from this node.
pub(super) fn proposals<'a>(scene: &Scene<'a>, member: &Member<'a>, held: Option<&Wait>) -> Vec<Proposal<'a>> {
    let (record, change) = (&member.record, member.record.state.change());
    if change.is_some_and(|change| change.step == Step::Verified) {
        return vec![Proposal::of(Task::Confirm)];
    }
    let undo = member
        .goes_back(scene.spec)
        .then(|| Proposal::of(if record.is_on_live_trial() { Task::Revert } else { Task::RollBack }));
    if record.is_on_live_trial() && record.blocked.is_none() && undo.is_some() {
        return Vec::from_iter(undo);
    }
    if next_look(scene, member).is_some_and(|time| time <= scene.now) {
        // With no mirror pod the node may be empty, and then one installer does both jobs.
        let may_be_empty = member.mirror.is_none() && change.is_none() && record.looks.is_none();
        let creations = targets(scene, member, held, |_| may_be_empty.then_some(Task::Create));
        return creations.into_iter().chain([Proposal::of(Task::Inspect)]).collect();
    }
    let installs = targets(scene, member, held, |target| task_for(member, target, held));
    [renewal(scene, member), restart_for_a_renewal(scene, member), refresh(member), removal(scene, member)]
        .into_iter()
        .flatten()
        .chain(installs)
        .chain(undo)
        .collect()
}

/// The ways in which the task that has begun may still be wanted. With none, it is withdrawn.
pub(super) fn resumed<'a>(
    scene: &Scene<'a>,
    member: &Member<'a>,
    held: Option<&Wait>,
    task: Task,
) -> Vec<Proposal<'a>> {
    let to = member.deployed();
    let proposals = match task {
        Task::Restart if certificates::awaits_a_restart(member) => Vec::from_iter(restart_for_a_renewal(scene, member)),
        Task::Create | Task::Replace | Task::Restart => targets(scene, member, held, |_| Some(task)),
        Task::Refresh => Vec::from_iter(refresh(member)),
        Task::Remove if !matches!(member.role, Role::Leaving(_)) => Vec::new(),
        _ => vec![Proposal::of(task)],
    };
    let is_the_same = |proposal: &Proposal| proposal.target.as_ref().is_none_or(|target| Some(target.deployed()) == to);
    proposals.into_iter().filter(is_the_same).map(|proposal| Proposal { has_begun: true, ..proposal }).collect()
}

/// From when we can no longer be sure what is in the node's manifest folder.
pub(super) fn next_look(scene: &Scene, member: &Member) -> Option<Time> {
    let record = &member.record;
    // The pod on trial may never have been shown. Our look is a later attempt, so there is only one.
    let restored = member.mirror.and_then(|pod| names::number_of_a_local_attempt(pod.marker.as_ref()?));
    let has_fallen_back =
        record.state.trial().is_some() && member.current_mirror().is_none() && restored > scene.status.last_attempt;
    let is_unsure = record.manifest == Manifest::Unknown || member.mirror_changed() || has_fallen_back;
    let pause = |looks| seconds(jobs::doubled(1, looks, LONGEST_PAUSE_BETWEEN_LOOKS));
    let again = record.looks.map(|looks| looks.last + pause(looks.count));
    [is_unsure.then_some(scene.now), member.may_have_fallen_back_at(), again].into_iter().flatten().min()
}

/// The latest revision, and then what the node keeps while it cannot have that.
fn targets<'a>(
    scene: &Scene<'a>,
    member: &Member<'a>,
    held: Option<&Wait>,
    task: impl Fn(&Target) -> Option<Task>,
) -> Vec<Proposal<'a>> {
    if member.role != Role::Selected {
        return Vec::new();
    }
    let propose = |target: &Target<'a>, advances| {
        Some(Proposal { task: task(target)?, target: Some(target.clone()), advances, has_begun: false })
    };
    let latest = member.latest.as_ref().and_then(|latest| propose(latest, true));
    let is_held_back = held.is_some() || (member.latest.is_none() && member.is_drifted());
    let kept = is_held_back.then(|| kept(scene, member, held)).flatten().and_then(|target| propose(&target, false));
    latest.into_iter().chain(kept).collect()
}

/// What the node last ran well, from its own disk if nothing else gives that. An empty node, and one
/// that a canary leaves out, gets the stable revision.
fn kept<'a>(scene: &Scene<'a>, member: &Member<'a>, held: Option<&Wait>) -> Option<Target<'a>> {
    let (record, stable) = (&member.record, scene.status.stable_revision);
    let rendered = |number: Option<u32>| Target::of(scene, member, number?)?.ok();
    if held == Some(&Wait::Canary) && stable.is_some() {
        return rendered(stable);
    }
    let proven = record.proven().and_then(|proven| Target::on_the_node(record.current_revision, proven));
    let is_the_proven = |target: &Target| proven.as_ref().is_none_or(|proven| proven.digest() == target.digest());
    rendered(record.current_revision).filter(is_the_proven).or(proven).or_else(|| rendered(stable))
}

fn task_for(member: &Member, target: &Target, held: Option<&Wait>) -> Option<Task> {
    let record = &member.record;
    match record.manifest {
        Manifest::Unknown => None,
        Manifest::Absent | Manifest::Deleted => Some(Task::Create),
        Manifest::Edited | Manifest::Foreign => Some(Task::Replace),
        Manifest::Ours(_) if record.content() == Some(target.digest()) => {
            let is_a_retry =
                record.is_left_failed() && record.failure.as_ref().is_some_and(|it| it.digest == target.digest());
            (record.restart || is_a_retry).then_some(Task::Restart)
        }
        // Only a canary moves a node to anything but the latest revision.
        Manifest::Ours(_) => {
            let is_the_latest = member.latest.as_ref().is_some_and(|latest| latest.digest() == target.digest());
            (is_the_latest || held == Some(&Wait::Canary)).then_some(Task::Replace)
        }
    }
}

fn renewal<'a>(scene: &Scene, member: &Member) -> Option<Proposal<'a>> {
    let record = &member.record;
    let is_at_work =
        record.is_busy() || record.renewal().is_some() || (record.is_preparing() && record.problem.is_none());
    let has_a_pod = member.role == Role::Selected && member.has_our_manifest() && member.current_mirror().is_some();
    (has_a_pod && !is_at_work && !member.goes_back(scene.spec) && certificates::is_wanted(scene, member))
        .then(|| Proposal::of(Task::Renew))
}

/// It changes nothing else, whatever revision is waiting.
fn restart_for_a_renewal<'a>(scene: &Scene<'a>, member: &Member<'a>) -> Option<Proposal<'a>> {
    let has = certificates::awaits_a_restart(member).then(|| member.in_place()).flatten()?;
    let number = member.record.target_revision.or(member.record.current_revision);
    let stored = number.and_then(|number| Target::of(scene, member, number)?.ok()).filter(|it| it.deployed() == has);
    Some(Proposal { target: Some(stored.or_else(|| Target::on_the_node(number, has))?), ..Proposal::of(Task::Restart) })
}

fn refresh<'a>(member: &Member<'a>) -> Option<Proposal<'a>> {
    let live = member.new_live.clone().filter(|_| member.role == Role::Selected)?;
    let Deployed { manifest, .. } = member.in_place()?;
    let number = member.record.target_revision.or(member.record.current_revision);
    let target = Target { number, manifest: Files::OnNode(manifest.digest()?.into()), live: Some(live) };
    Some(Proposal { target: Some(target), ..Proposal::of(Task::Refresh) })
}

fn removal<'a>(scene: &Scene, member: &Member) -> Option<Proposal<'a>> {
    let is_known = member.record.manifest != Manifest::Unknown;
    (is_known && member.has_a_pod_to_remove(&scene.settings)).then(|| Proposal::of(Task::Remove))
}
