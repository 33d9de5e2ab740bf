//! Says what is wrong with each node and what to do, and since when.

use super::suspects;
use crate::{
    api::{Blocker, Cause, MAX_CAUSES, Manifest, Objection, Problem, Reason, Sharer, Time, Wait, names},
    conditions,
    rollout::{
        effects::Effects,
        gates, machine,
        members::{Member, Role},
        scene::Scene,
    },
};
use std::time::Duration;

/// Nothing tells a set that another one's change has ended.
const LOOK_AGAIN: Duration = Duration::from_secs(15);

/// Sets that are applied together arrive one by one, and a member may be unready for a probe or two.
const A_GUARD_HOLDS_AFTER: Duration = Duration::from_secs(5);

/// From when the set's conditions say that a guard holds it.
pub(super) fn holds_from(problem: &Problem) -> Option<Time> {
    problem.cause.reason.is_of_a_guard().then(|| problem.since + A_GUARD_HOLDS_AFTER)
}

pub(super) fn record(scene: &Scene, members: &mut [Member], budget_is_spent: bool, effects: &mut Effects) {
    // The nodes that have a problem keep their places, so that the oldest ones reach Degraded.
    let mut queue: Vec<_> = members.iter_mut().collect();
    queue.sort_by_key(|member| member.record.problem.is_none());
    let (mut problems, mut failures, mut group_is_named) = (0, 0, false);
    for member in queue {
        let earlier = member.record.problem.take();
        effects.alarms.extend(member.resting_pod().and_then(|pod| machine::keeps_crashing_until(&member.record, pod)));
        if problems < MAX_CAUSES
            && let Some(cause) = diagnose(scene, member, budget_is_spent, group_is_named)
        {
            problems += 1;
            let named = earlier.as_ref().and_then(|earlier| earlier.caused_by.as_deref());
            let problem = with_its_suspect(scene, member, cause, named);
            let cause = &problem.cause;
            group_is_named |= cause.reason == Reason::GroupBlocked;
            if earlier.as_ref().is_none_or(|earlier| earlier.cause.reason != cause.reason) {
                effects.warn(cause.reason, format!("{}: {cause}", member.name()));
            }
            let is_anothers = problem.is_caused_by_other_than(scene.seen.set.name());
            effects
                .alarms
                .extend((is_anothers && cause.reason == Reason::PodNotReady).then_some(scene.now + LOOK_AGAIN));
            let problem = carry_on(scene, earlier, problem);
            effects.alarms.extend([problem.degrades_at(scene.spec)].into_iter().chain(holds_from(&problem)));
            member.record.problem = Some(problem);
        }
        if let Some(failure) = &mut member.record.failure {
            failures += 1;
            if failures > MAX_CAUSES {
                failure.cause.message.clear();
            }
        }
    }
    // Each takes a pod, and room in status.
    let mut with_output: Vec<_> =
        members.iter_mut().map(|it| &mut it.record).filter(|it| it.output.is_some()).collect();
    with_output.sort_by_key(|record| record.failure.is_none());
    with_output.into_iter().skip(MAX_CAUSES).for_each(|record| record.output = None);
}

fn with_its_suspect(scene: &Scene, member: &Member, cause: Cause, named: Option<&str>) -> Problem {
    let in_the_way = |wait: &Wait| if let Wait::Group(wait) = wait { Some(wait.set.clone()) } else { None };
    let (suspect, what) = match cause.reason {
        Reason::NodeNotReady => (suspects::of_the_node(scene, member, named), "the node is not Ready"),
        Reason::PodNotReady => (suspects::of_the_pod(scene, member, named), "the pod is not Ready"),
        Reason::GroupBlocked => {
            return Problem { cause, since: scene.now, caused_by: member.waits.iter().find_map(in_the_way) };
        }
        _ => (None, ""),
    };
    let why =
        |set| if set == scene.seen.set.name() { suspects::outlook(scene, member) } else { suspects::blame_on(set) };
    let cause = suspect.map(|set| Cause::new(cause.reason, format!("{what}: {}", why(set)))).unwrap_or(cause);
    Problem { cause, since: scene.now, caused_by: suspect.map(String::from) }
}

fn carry_on(scene: &Scene, earlier: Option<Problem>, problem: Problem) -> Problem {
    let cause = &problem.cause;
    match earlier {
        // A crashing pod is described anew at each turn, which would be a write each time.
        Some(earlier)
            if cause.reason == Reason::PodNotReady
                && (earlier.cause.reason, &earlier.caused_by) == (cause.reason, &problem.caused_by)
                && has_lasted(scene, &earlier) =>
        {
            earlier
        }
        // A node that is back from a reboot gets the usual time to start its pod.
        Some(earlier) if earlier.cause.reason != Reason::NodeNotReady || cause.reason == Reason::NodeNotReady => {
            Problem { since: earlier.since, ..problem }
        }
        _ => problem,
    }
}

pub(super) fn has_lasted(scene: &Scene, problem: &Problem) -> bool {
    problem.degrades_at(scene.spec) <= scene.now
}

fn diagnose(scene: &Scene, member: &Member, budget_is_spent: bool, group_is_named: bool) -> Option<Cause> {
    if !member.counts() {
        return None;
    }
    if let Some(why) = &member.node.not_ready {
        return Some(Cause::new(Reason::NodeNotReady, format!("the node is not Ready: {why}")));
    }
    let record = &member.record;
    // A look at certificates holds nothing up, and has a warning of its own.
    let setback = record.work().filter(|(role, _)| *role != names::EXAMINER).find_map(|(_, job)| job.setback.as_ref());
    let unrenderable =
        member.unrenderable.as_ref().filter(|it| it.reason != Reason::RevisionNotFound || !record.is_busy());
    // What is in the node's folder is told whether or not anything is waiting to be written there.
    let blocked = record.blocked.clone().map(Wait::Blocked);
    let of_files =
        blocked.or(gates::manifest_is_ours_to_write(scene, member).err().filter(|_| member.role == Role::Selected));
    let mut waits = member.waits.iter().chain(&of_files).filter(|wait| !(group_is_named && wait.is_for_the_budget()));
    (setback.or(member.collision.as_ref()).or(unrenderable).cloned())
        .or_else(|| waits.find_map(|wait| of_wait(scene, member, wait)))
        .or_else(|| of_pod(scene, member, budget_is_spent))
        .or_else(|| of_live_volumes(scene, member))
}

fn excuse(member: &Member) -> String {
    let shared =
        member.waits.iter().find_map(|wait| if let Wait::SharedFault(with) = wait { Some(with) } else { None });
    let others = |with: &Sharer| match with {
        Sharer::OtherNodes => "the set's other pods".into(),
        Sharer::Pod(name) => format!("the pod {name}"),
        Sharer::Set(name) => format!("the set {name}"),
    };
    shared.map(|with| format!(", and does not go back, because {} went down too", others(with))).unwrap_or_default()
}

fn of_live_volumes(scene: &Scene, member: &Member) -> Option<Cause> {
    let entry = scene.status.revision(member.record.current_revision?)?;
    let is_unknown = entry.only_on_nodes && entry.live.is_none() && member.record.live.is_some() && member.is_serving();
    is_unknown.then(|| {
        let message = format!(
            "its live volumes cannot be updated, because {} is not stored and the template may lay them out differently; remove spec.pinnedRevision",
            entry.name
        );
        Cause::new(Reason::RevisionNotFound, message)
    })
}

/// `None` for a wait that passes by itself, or that the set's own conditions tell of.
fn of_wait(scene: &Scene, member: &Member, wait: &Wait) -> Option<Cause> {
    let (set, path) = (scene.seen.set.name(), || scene.seen.set.manifest_path());
    let (reason, message) = match wait {
        Wait::Unfit(cause) => return Some(cause.clone()),
        Wait::Guard(Objection { cause, allow: None }) => return Some(cause.clone()),
        Wait::Guard(Objection { cause, allow: Some(value) }) => (
            cause.reason,
            format!("{cause}. To go on at your own risk: kubectl annotate --overwrite sps {set} {}={value}", names::request(names::ALLOW)),
        ),
        Wait::Blocked(Blocker::Hold) => (
            Reason::NodeHeld,
            format!("{} holds the node; delete that file to let changes go on", names::hold(set).display()),
        ),
        Wait::Blocked(Blocker::Duplicate(file)) => (
            Reason::DuplicateManifest,
            format!("{file} declares the same pod, and would undo an install; move it out of that folder"),
        ),
        Wait::Blocked(Blocker::OtherPod) => (
            Reason::DuplicateManifest,
            format!("{} declares another pod; give the set that pod's name and namespace, or another manifestPath", path()),
        ),
        Wait::Blocked(Blocker::Unreadable) => (
            Reason::ForeignManifest,
            format!("{} is not a file that can be read, so there would be no way back to it; mend or remove it", path()),
        ),
        Wait::ForeignManifest => (
            Reason::ForeignManifest,
            format!("{} was written by someone else; to take its pod over, set spec.existingManifest to Adopt", path()),
        ),
        Wait::AwaitingManifest => (
            Reason::AwaitingManifest,
            format!("{} does not exist yet; let kubeadm join write it, or whatever else makes the node a member; to have the set start the pod, set spec.existingManifest to Adopt", path()),
        ),
        Wait::Drifted => (
            Reason::ManifestDrifted,
            format!(
                "{} was {}, so the node is left alone; take the change into the template if it should stay, then run: kubectl annotate --overwrite sps {set} staticpod.dev/overwrite=$RANDOM@{}",
                path(),
                match &member.record.theirs {
                    Some(theirs) if member.record.digest.as_ref() == Some(&theirs.manifest) => "edited, and has that edit back after an overwrite that failed",
                    Some(_) => "edited",
                    None => "deleted",
                },
                member.name(),
            ),
        ),
        Wait::Retry { until } if member.record.rejected.as_ref().is_some_and(|rejected| rejected.until == *until) => (
            Reason::RevisionFailed,
            "the revision that it should keep failed here, so the node went back; mend the node, then send a retry request".into(),
        ),
        Wait::Group(wait) if wait.troubled => (
            Reason::GroupBlocked,
            format!("{}; that set's status says why", conditions::group_wait(wait)),
        ),
        Wait::MinAvailable => (
            Reason::RemovalBlocked,
            "it is deselected, but removing its pod would leave fewer than minAvailable; correct spec.nodeSelector, or, if so few pods are really enough, lower spec.minAvailable".into(),
        ),
        _ => return None,
    };
    Some(Cause::new(reason, message))
}

fn of_pod(scene: &Scene, member: &Member, budget_is_spent: bool) -> Option<Cause> {
    let record = &member.record;
    if record.theirs.is_some() && record.looks.is_some() && member.mirror.is_none() && record.state.claim().is_none() {
        let message = format!(
            "someone else's file or link is at {}, and the kubelet shows no pod for it, so there is no telling whether one runs; if none does, remove it",
            scene.seen.set.manifest_path()
        );
        return Some(Cause::new(Reason::MirrorPodMissing, message));
    }
    let failure_says_it = record.failure.as_ref().is_some_and(|failure| record.content() == Some(&failure.digest));
    let nothing_to_run = record.manifest == Manifest::Absent && scene.status.stable_revision.is_none();
    if record.is_busy() || failure_says_it || nothing_to_run || record.manifest == Manifest::Unknown {
        return None;
    }
    let (reason, message) = match member.current_mirror() {
        None if scene.spec.paused && record.manifest == Manifest::Deleted => {
            (Reason::MirrorPodMissing, "the manifest was deleted; unset spec.paused to have it put back".into())
        }
        None if member.withheld && member.waits.contains(&Wait::NotTheLatest) => (
            Reason::MirrorPodMissing,
            "only the latest revision may take its manifest's place, and spec.strategy.maxUpdatedNodes holds that back; raise it".into(),
        ),
        None => (
            Reason::MirrorPodMissing,
            "the kubelet shows no mirror pod, so the pod may be down; look in the kubelet's log, then send a retry request".into(),
        ),
        Some(pod) if !member.is_serving() => {
            (Reason::PodNotReady, format!("the pod is not Ready{}: {}", excuse(member), pod.complaint.as_deref().unwrap_or("it does not stay up")))
        }
        Some(pod) if machine::keeps_crashing_until(record, pod).is_some_and(|until| scene.now < until) => {
            (Reason::PodNotReady, "the pod keeps crashing, and is Ready only in between; read its log".into())
        }
        Some(_) if member.node.cordoned && budget_is_spent => {
            (Reason::NodeCordoned, "the node is cordoned, and so uses up the budget; uncordon it".into())
        }
        Some(_) => return None,
    };
    Some(Cause::new(reason, message))
}
