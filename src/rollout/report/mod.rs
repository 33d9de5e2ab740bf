//! Sums the nodes up into the set's status, and tidies away what is no longer needed.

mod certificates;
mod guards;
mod problems;
mod summary;
mod suspects;

use super::{
    Action, Plan, Stage, Worker, WorkerState, allowance,
    effects::Effects,
    jobs, live,
    members::{self, Member, Role},
    requests, revisions,
    scene::Scene,
};
use crate::{
    api::{NodeStatus, Removal, STATUS_FORMAT, Time, Wait, Waiting},
    conditions,
};
use std::{collections::BTreeSet, mem::discriminant, sync::Arc};

pub(super) fn conclude(mut scene: Scene, mut members: Vec<Member>, mut effects: Effects) -> Plan {
    let halted = members::is_halted(&members);
    scene.status.waits = waits(&members);
    let budget_is_spent = scene.status.waits.iter().any(|waiting| waiting.wait.is_for_the_budget());
    problems::record(&scene, &mut members, budget_is_spent, &mut effects);
    effects.actions.extend(idle_workers(&scene, &members));
    if !halted {
        mark_completion(&mut scene, &members, &mut effects);
    }
    revisions::record_outcome(&mut scene.status, halted);
    live::mark_completion(&mut scene, &members);
    requests::echo(&mut scene.status, &members);
    allowance::end_once_it_is_used(&mut scene, &members);
    scene.status.warnings.extend(scene.status.left_out.clone());
    let of_certificates = certificates::record(&mut scene, &members, &mut effects);
    announce_news(&scene, &mut effects);
    let released = scene.is_deleting() && end_the_removal(&scene, &members, &mut effects);
    effects.alarms.extend(scene.seen.refused_writes.iter().map(|refused| refused.degrades_at(scene.spec)));

    let guards = guards::guards(&scene, &members);
    let summary = summary::of(&scene, &members, halted, budget_is_spent, &of_certificates);
    let conditions = conditions::conditions(&summary, &scene.status.conditions, scene.now);
    let Scene { mut status, seen, spec, now, .. } = scene;
    (status.conditions, status.format) = (conditions, Some(STATUS_FORMAT));
    status.observed_generation = seen.set.metadata.generation.unwrap_or(0);
    status.nodes = members.into_iter().map(|member| member.record).collect();
    revisions::prune(&mut status, spec);
    let Effects { actions, events, alarms, needs_a_fresh_read, .. } = effects;
    let wake = alarms.into_iter().filter(|time| *time > now).min();
    Plan { status, actions, events, guards, wake, needs_a_fresh_read, released }
}

/// One of each kind, because a whole fleet may wait for the same thing.
fn waits(members: &[Member]) -> Vec<Waiting> {
    let mut waits = Vec::<Waiting>::new();
    for (member, wait) in members.iter().flat_map(|member| member.waits.iter().map(move |wait| (member, wait))) {
        let is_told = |told: &Waiting| discriminant(&told.wait) == discriminant(wait);
        if !waits.iter().any(is_told) && *wait != Wait::NodeNotReady {
            waits.push(Waiting { node: member.name().into(), wait: wait.clone() });
        }
    }
    waits
}

fn idle_workers(scene: &Scene, members: &[Member]) -> Vec<Action> {
    let mut needed = BTreeSet::new();
    for member in members.iter().filter(|member| member.counts()) {
        let jobs = member.record.work().chain(member.record.output.as_ref().and_then(|output| output.worker()));
        needed.extend(jobs.map(|(role, job)| jobs::pod_name(scene, role, member.name(), job)));
    }
    let outlived = installers_that_the_mirror_pods_vouch_for(scene);
    let delete = |(pod, worker): (&String, &Arc<Worker>)| {
        let stage = match worker.state {
            WorkerState::Reported(_) if outlived.contains(pod) => Stage::Outlived,
            WorkerState::Reported(_) | WorkerState::Answered(_) | WorkerState::Examined(_) => Stage::Ended,
            _ => Stage::MayRun,
        };
        Action::DeleteWorker { pod: pod.clone(), stage }
    };
    let idle = scene.seen.cluster.workers.iter().filter(|(pod, worker)| !worker.deleting && !needed.contains(*pod));
    idle.map(delete).collect()
}

/// Of those that the stored status still waits for.
fn installers_that_the_mirror_pods_vouch_for(scene: &Scene) -> BTreeSet<String> {
    let vouched_for = |record: &NodeStatus| {
        let (job, mirror) = (&record.state.installer()?.job, scene.seen.cluster.mirrors.get(&record.name)?);
        (mirror.marker.as_ref() == Some(&job.id)).then(|| jobs::pod_name(scene, jobs::INSTALLER, &record.name, job))
    };
    scene.seen.set.known().nodes.iter().filter_map(vouched_for).collect()
}

fn is_behind(member: &Member) -> bool {
    matches!(member.role, Role::Selected | Role::Skipped) && !member.has_latest()
}

fn mark_completion(scene: &mut Scene, members: &[Member], effects: &mut Effects) {
    let status = &mut scene.status;
    let Some(latest) = status.revisions.last_mut() else { return };
    // A node that is taken back in its trial has run this content before, but does not run it yet.
    let is_on_its_way = |member: &Member| member.counts() && member.record.is_being_restarted();
    if !members.iter().any(Member::has_latest) || members.iter().any(|it| is_behind(it) || is_on_its_way(it)) {
        return;
    }
    if status.stable_revision.replace(latest.number) != Some(latest.number) {
        latest.completed = Some(scene.now);
        effects.tell("RolloutComplete", format!("revision {} has reached every node", latest.number));
    }
    let has_no_pod = |member: &Member| member.record.origin().is_none() && member.mirror.is_none();
    if members.iter().all(|member| member.has_latest() || has_no_pod(member)) {
        status.version = Some(latest.reported_version());
    }
}

/// Each warning and each refusal is one event, when it first appears.
fn announce_news(scene: &Scene, effects: &mut Effects) {
    let before = scene.seen.set.known();
    for warning in scene.status.warnings.iter().filter(|warning| !before.warnings.contains(warning)) {
        effects.warn("Warning", warning.clone());
    }
    if let Some(refusal) = scene.status.refusal.as_ref().filter(|_| scene.status.refusal != before.refusal) {
        effects.warn(refusal.reason, refusal.message.clone());
    }
}

/// Returns whether the set that is being deleted may go.
fn end_the_removal(scene: &Scene, members: &[Member], effects: &mut Effects) -> bool {
    let is_someone_elses =
        |member: &Member| member.record.theirs.is_some() && !member.has_a_pod_to_remove(&scene.settings);
    // An installer may yet write. A trial of someone else's restored pod is nothing to wait for.
    let is_awaited = |member: &&Member| {
        member.role == Role::Leaving(Removal::Remove)
            && (!is_someone_elses(member) || member.record.state.installer().is_some())
    };
    let left: Vec<_> = members.iter().filter(is_awaited).collect();
    let ours: Vec<_> = left.iter().filter(|member| !is_someone_elses(member)).map(|member| member.name()).collect();
    let deadline = scene.deadline(scene.seen.set.metadata.deletion_timestamp.as_ref().map_or(scene.now, Time::from));
    effects.alarms.push(deadline);
    if !ours.is_empty() && deadline <= scene.now {
        let (nodes, path) = (conditions::some_of(&ours), scene.seen.set.manifest_path());
        effects.warn("RemovalAbandoned", format!("gave up on {nodes}; delete {path} there by hand"));
    }
    left.is_empty() || deadline <= scene.now
}
