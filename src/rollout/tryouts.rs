//! Which checks, rehearsal and surge a change is due, before it and after it.

use super::{certificates, desired::Proposal, members::Member, scene::Scene};
use crate::{
    api::{Deployed, NodeStatus, Reason, Spec, Task, Tryout, Tryouts, When},
    revision::Revision,
    tryout,
};
use serde_json::json;
use sha2::{Digest, Sha256};

pub(super) struct Due<'a> {
    /// How far the node has got.
    pub progress: Tryouts,
    pub next: Tryout,
    /// It is the next, or comes later.
    has_a_surge: bool,
    /// That of the pod which is tried out, unless only the nodes have it.
    pub revision: Option<&'a Revision>,
}

/// `None` once nothing is left to pass.
pub(super) fn before<'a>(scene: &Scene<'a>, member: &Member, proposal: &Proposal) -> Option<Due<'a>> {
    let (live, strategy) = (proposal.task == Task::Refresh, &scene.spec.strategy);
    let is_new_work =
        (live || proposal.advances || certificates::is_of_a_renewal(member, proposal)) && !proposal.has_begun;
    let target = proposal.target.as_ref().filter(|_| is_new_work)?;
    let revision = scene.name_of(target.number).and_then(|name| scene.stored(name));

    let ran_well = member.record.digest.as_ref().is_some_and(|it| it.digest() == Some(target.digest()));
    let returns = ran_well && proposal.task != Task::Restart;
    let goes_back = returns || scene.spec.pinned_revision.is_some();
    // The user's own tryouts may need the pod that is to be mended. One that another set has taken down needs no mending.
    let suffers = member.record.problem.as_ref().is_some_and(|it| it.is_caused_by_other_than(scene.seen.set.name()));
    let is_down = member.is_known_down(scene);
    let is_mended = is_down && !suffers;
    let mut all = if (live || !goes_back) && !is_mended { checks(scene.spec, When::Before) } else { Vec::new() };
    if let Some(revision) = revision.filter(|_| proposal.task.stops_the_pod() && member.mirror.is_some()) {
        let pod = &revision.snapshot().template["spec"];
        // A known program's rehearsal does not, and its pod is often down only until etcd or the API is back.
        let may_rehearse = !is_mended || tryout::is_rehearsed(pod, None);
        all.extend(
            (may_rehearse && tryout::is_rehearsed(pod, strategy.rehearsal.as_ref())).then_some(Tryout::Rehearsal),
        );
        // What ran well has nothing to prove, so the second pod of the change that it takes back will do.
        let needs_a_second = !(is_down || (returns && member.is_replaced_in_a_surge()));
        all.extend((needs_a_second && tryout::surges(pod, strategy.surge)).then_some(Tryout::Surge));
    }
    due(&member.record, all, (target.deployed(), When::Before, live), revision)
}

/// With three on the port there is no steering, and the second pod is needed until the trial is over.
pub(super) fn would_be_a_third_pod(scene: &Scene, member: &Member, proposal: &Proposal) -> bool {
    member.is_replaced_in_a_surge() && before(scene, member, proposal).is_some_and(|due| due.has_a_surge)
}

/// The same for the change that is on trial. Going back is never checked.
pub(super) fn after<'a>(scene: &Scene<'a>, member: &Member) -> Option<Due<'a>> {
    let (record, status) = (&member.record, &scene.status);
    let change = record.state.change().filter(|_| record.state.trial().is_some())?;
    let to = change.to.as_ref().filter(|to| to.manifest.digest().is_some())?;
    let is_a_restart = change.stopped_a_serving_pod() && member.is_getting_the_latest();
    let is_new = is_a_restart || change.from.as_ref().is_none_or(|from| from.manifest != to.manifest);
    let is_the_stable = record.target_revision == status.stable_revision && status.stable_revision.is_some();
    let goes_back = scene.spec.pinned_revision.is_some() || (is_the_stable && !member.is_getting_the_latest());
    let live = record.is_on_live_trial();
    let all = if live || (is_new && !goes_back) { checks(scene.spec, When::After) } else { Vec::new() };
    let revision = scene.name_of(record.target_revision).and_then(|name| scene.stored(name));
    due(record, all, (to.clone(), When::After, live), revision)
}

fn checks(spec: &Spec, when: When) -> Vec<Tryout> {
    spec.checks
        .iter()
        .enumerate()
        .filter(|(_, check)| check.when == when)
        .map(|(index, _)| Tryout::Check(index))
        .collect()
}

fn due<'a>(
    record: &NodeStatus,
    all: Vec<Tryout>,
    (of, when, live): (Deployed, When, bool),
    revision: Option<&'a Revision>,
) -> Option<Due<'a>> {
    let begun = record.tryouts.as_deref().filter(|it| (&it.of, it.when, it.live) == (&of, when, live));
    let progress = begun.cloned().unwrap_or(Tryouts { of, when, live, past: None, run: None });
    let next = *all.iter().find(|tryout| Some(**tryout) > progress.past)?;
    Some(Due { progress, next, has_a_surge: all.contains(&Tryout::Surge), revision })
}

fn is_of_a_tryout(reason: Reason) -> bool {
    matches!(reason, Reason::CheckFailed | Reason::RehearsalFailed)
}

/// These settings are in no revision. So it takes no new one to have a corrected check tried at once.
pub(super) fn follow_the_settings(scene: &mut Scene, members: &mut [Member]) {
    let Spec { checks, strategy, .. } = scene.spec;
    let are_set = !checks.is_empty() || strategy.rehearsal.is_some() || strategy.surge.is_some();
    let hash = || Sha256::digest(json!([checks, strategy.rehearsal, strategy.surge]).to_string());
    let settings = are_set.then(|| hex::encode(&hash()[..4]));
    if settings == scene.status.tried_with {
        return;
    }
    (scene.status.tried_with, scene.status.left_out) = (settings, Vec::new());
    scene.status.live.iter_mut().for_each(|live| _ = live.failure.take_if(|cause| is_of_a_tryout(cause.reason)));
    for Member { record, .. } in members {
        record.tryouts = None;
        if let Some(failure) = record.failure.as_mut().filter(|failure| is_of_a_tryout(failure.cause.reason)) {
            failure.retry_at = scene.now;
        }
    }
}

/// A repair that was turned down is no failure once someone has made it by hand.
pub(super) fn forget_a_needless_failure(member: &mut Member) {
    let has_it_all = member.has_our_manifest() && member.has_latest() && member.is_serving() && !member.record.restart;
    member.record.failure.take_if(|failure| has_it_all && !failure.late && is_of_a_tryout(failure.cause.reason));
}
