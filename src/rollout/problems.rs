//! Says what is wrong with each node and what to do, and since when.

use super::{
    MAX_CAUSES,
    members::{Member, Role},
    pass::Pass,
};
use crate::api::{Blocker, Cause, ExistingManifest, Manifest, Problem, Reason, names};

pub(super) fn record(pass: &mut Pass, members: &mut [Member], budget_is_spent: bool) {
    // The nodes that have a problem keep their places, so that the oldest ones reach Degraded.
    let mut queue: Vec<_> = members.iter_mut().collect();
    queue.sort_by_key(|member| member.state.problem.is_none());
    let (mut problems, mut failures) = (0, 0);
    for member in queue {
        let earlier = member.state.problem.take();
        if problems < MAX_CAUSES
            && let Some(cause) = diagnose(pass, member, budget_is_spent)
        {
            problems += 1;
            if earlier.as_ref().is_none_or(|earlier| earlier.cause.reason != cause.reason) {
                pass.warn(cause.reason, format!("{}: {cause}", member.name()));
            }
            member.state.problem = Some(carry_on(pass, earlier, cause));
        }
        if let Some(failure) = &mut member.state.failure {
            failures += 1;
            if failures > MAX_CAUSES {
                failure.cause.message.clear();
            }
        }
    }
}

fn carry_on(pass: &Pass, earlier: Option<Problem>, cause: Cause) -> Problem {
    match earlier {
        // A crashing pod is described anew at each turn, which would be a write each time.
        Some(earlier)
            if cause.reason == Reason::PodNotReady
                && earlier.cause.reason == cause.reason
                && has_lasted(pass, &earlier) =>
        {
            earlier
        }
        // A node that is back from a reboot gets the usual time to start its pod.
        Some(earlier) if earlier.cause.reason != Reason::NodeNotReady || cause.reason == Reason::NodeNotReady => {
            Problem { cause, since: earlier.since }
        }
        _ => Problem { cause, since: pass.now },
    }
}

pub(super) fn has_lasted(pass: &Pass, problem: &Problem) -> bool {
    pass.reached(problem.degrades_at(pass.spec))
}

fn diagnose(pass: &Pass, member: &Member, budget_is_spent: bool) -> Option<Cause> {
    if !member.counts() {
        return None;
    }
    if let Some(why) = &member.node.not_ready {
        return Some(Cause::new(Reason::NodeNotReady, format!("the node is not Ready: {why}")));
    }
    let setback = member.state.errands().find_map(|errand| errand.setback.as_ref());
    setback
        .or(member.obstacle.as_ref())
        .cloned()
        .or_else(|| of_files(pass, member))
        .or_else(|| of_pod(pass, member, budget_is_spent))
}

fn of_files(pass: &Pass, member: &Member) -> Option<Cause> {
    let (spec, path) = (pass.spec, || pass.seen.set.manifest_path());
    if let Some(Blocker { file, .. }) = &member.state.blocker {
        if names::hold(pass.seen.set.name()) == **file {
            return Some(Cause::new(
                Reason::NodeHeld,
                format!("{file} holds the node; delete that file to let changes go on"),
            ));
        }
        let message = if *file == path() {
            format!("{file} declares another pod; give the set that pod's name and namespace, or another manifestPath")
        } else {
            format!("{file} declares the same pod, and would undo an install; move it out of that folder")
        };
        return Some(Cause::new(Reason::DuplicateManifest, message));
    }
    let reported = member.role == Role::Selected && !member.may_overwrite(spec);
    let drift = |what: &str| {
        let message = format!(
            "{} was {what}, so the node is left alone; take the change into the template if it should stay, then run: kubectl annotate --overwrite sps {} staticpod.dev/overwrite=$RANDOM@{}",
            path(),
            pass.seen.set.name(),
            member.name(),
        );
        Cause::new(Reason::ManifestDrifted, message)
    };
    match member.state.manifest {
        Manifest::Foreign if !spec.adopts() => {
            let message = format!(
                "{} was written by someone else; set spec.existingManifest to Adopt, or remove the file",
                path()
            );
            Some(Cause::new(Reason::ForeignManifest, message))
        }
        Manifest::Absent if spec.existing_manifest == ExistingManifest::Require && member.role == Role::Selected => {
            let message = format!(
                "{} does not exist yet; let kubeadm join write it, or set spec.existingManifest to Adopt",
                path()
            );
            Some(Cause::new(Reason::AwaitingManifest, message))
        }
        Manifest::Edited if reported => Some(drift("edited")),
        Manifest::Deleted if reported => Some(drift("deleted")),
        _ => None,
    }
}

fn of_pod(pass: &Pass, member: &Member, budget_is_spent: bool) -> Option<Cause> {
    let failure_says_it = member.state.failure.as_ref().is_some_and(|failure| member.digest() == Some(&failure.digest));
    let nothing_to_run = member.state.manifest == Manifest::Absent && pass.status.stable_revision.is_none();
    if member.is_busy() || failure_says_it || nothing_to_run || member.state.manifest == Manifest::Unknown {
        return None;
    }
    match member.current_mirror() {
        None if pass.spec.paused && matches!(member.state.manifest, Manifest::Deleted) => Some(Cause::new(
            Reason::MirrorPodMissing,
            "the manifest was deleted; unset spec.paused to have it put back",
        )),
        None => Some(Cause::new(
            Reason::MirrorPodMissing,
            "the kubelet shows no mirror pod, so the pod may be down; look in the kubelet's log, then send a retry request",
        )),
        Some(mirror) if !member.is_serving() => Some(Cause::new(
            Reason::PodNotReady,
            format!("the pod is not Ready: {}", mirror.complaint.as_deref().unwrap_or("it does not stay up")),
        )),
        Some(_) if member.node.cordoned && budget_is_spent => {
            Some(Cause::new(Reason::NodeCordoned, "the node is cordoned, and so uses up the budget; uncordon it"))
        }
        Some(_) => None,
    }
}
