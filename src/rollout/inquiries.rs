//! When etcd is asked before a member is stopped, and what its answer means.

use super::{desired::Proposal, members::Member, scene::Scene, versions};
use crate::api::{Answer, Cause, Door, Health, Reason, SnapshotOrder, SnapshotResult, Task, Time};
use std::time::Duration;

/// An older answer is no ground for stopping a member.
const FRESH_FOR: Duration = Duration::from_secs(10);
const ASK_AGAIN: Duration = Duration::from_secs(20);
/// The mending of a member that is down waits no longer than this for an answer.
const MENDING_WAITS: Duration = Duration::from_secs(15);

/// Whether the proposal stops a member, and so concerns the quorum.
pub(super) fn stops_a_member(scene: &Scene, proposal: &Proposal) -> bool {
    let has_a_quorum = scene.settings.program.is_some_and(|program| program.has_a_quorum());
    has_a_quorum && proposal.task.stops_the_pod() && !scene.is_deleting()
}

/// By the kubelet's word. etcd may know better: a wrong probe fails on a member that votes.
pub(super) fn looks_down(scene: &Scene, member: &Member) -> bool {
    let has_failed = member.record.state.has_failed() && !member.current_mirror().is_some_and(|pod| pod.ready);
    has_failed || member.is_known_down(scene)
}

/// `None` if nothing runs there that could be asked.
pub(super) fn door<'a>(member: &Member<'a>) -> Option<&'a Result<Door, String>> {
    member.mirror.filter(|pod| pod.crashes == 0 && pod.obstacle.is_none())?.door.as_deref()
}

pub(super) fn last_answer<'m>(member: &'m Member) -> Option<&'m (Time, Answer)> {
    member.record.inquiry.as_ref()?.last.as_ref()
}

/// Stopping it costs the quorum nothing.
pub(super) fn is_down(scene: &Scene, member: &Member) -> bool {
    let still_votes = |(_, answer): &(Time, Answer)| matches!(&answer.health, Health::Known(it) if !it.is_without_it());
    looks_down(scene, member) && !last_answer(member).is_some_and(still_votes)
}

/// Why the last answer forbids stopping the member.
pub(super) fn objection(scene: &Scene, member: &Member) -> Option<Cause> {
    let why = match &last_answer(member).filter(|_| !is_down(scene, member))?.1.health {
        Health::Known(membership) => membership.objection()?,
        Health::Silent => "its pod is Ready, but the member does not answer, so there is no telling whether etcd can spare it; read its log".into(),
        Health::Unaskable(_) => return None,
    };
    Some(Cause::new(Reason::QuorumAtRisk, why))
}

/// One for each revision, before the first member gets it.
fn snapshot_wanted(scene: &Scene, member: &Member, proposal: &Proposal) -> Option<SnapshotOrder> {
    let (keep, before_revision) = (scene.settings.snapshots_kept?, scene.status.latest_revision?);
    let is_taken = scene.status.snapshot.as_ref().is_some_and(|saved| saved.before_revision == before_revision);
    let is_a_change = proposal.task == Task::Replace && proposal.advances && !proposal.has_begun;
    (is_a_change && !is_taken).then(|| {
        let step = versions::step(scene, member, proposal);
        let precedes_an_upgrade = step.is_some_and(|it| it.from.is_some_and(|from| from.acts_as() < it.to.acts_as()));
        SnapshotOrder { before_revision, keep, precedes_an_upgrade }
    })
}

/// It is taken from a member that is healthy.
pub(super) fn snapshot_due(scene: &Scene, member: &Member, proposal: &Proposal) -> Option<SnapshotOrder> {
    let is_fit = matches!(&last_answer(member)?.1.health, Health::Known(it) if !it.is_without_it());
    if is_fit { snapshot_wanted(scene, member, proposal) } else { None }
}

pub(super) fn why_it_cannot_be_asked<'m>(member: &'m Member) -> Option<&'m String> {
    match (door(member), last_answer(member).map(|(_, it)| &it.health)) {
        (Some(Err(why)), _) | (_, Some(Health::Unaskable(why))) => Some(why),
        _ => None,
    }
}

pub(super) fn snapshot_failure(scene: &Scene, member: &Member, proposal: &Proposal) -> Option<Cause> {
    let message = match why_it_cannot_be_asked(member) {
        // Any other change can be rolled back, and may be the one that makes the member answer.
        Some(why) => snapshot_wanted(scene, member, proposal).filter(|it| it.precedes_an_upgrade).map(|_| {
            format!("a new minor version cannot be undone without a snapshot, and none can be taken, because {why}; take one yourself, and set spec.snapshots.enabled to false")
        }),
        None => {
            let SnapshotResult::Failed(why) = last_answer(member)?.1.snapshot.as_ref()? else { return None };
            let message = format!("no snapshot could be taken: {why}; mend that, or set spec.snapshots.enabled to false");
            snapshot_due(scene, member, proposal).map(|_| message)
        }
    };
    Some(Cause::new(Reason::SnapshotFailed, message?))
}

/// Whether the proposal waits for an answer.
pub(super) fn is_due(scene: &Scene, member: &Member, proposal: &Proposal) -> bool {
    if !stops_a_member(scene, proposal) || proposal.has_begun || !door(member).is_some_and(Result::is_ok) {
        return false;
    }
    let is_fresh = last_answer(member).is_some_and(|(time, _)| scene.now < *time + FRESH_FOR);
    let has_waited_enough = mending_goes_at(scene, member).is_some_and(|time| time <= scene.now);
    !has_waited_enough && (!is_fresh || snapshot_due(scene, member, proposal).is_some())
}

pub(super) fn mending_goes_at(scene: &Scene, member: &Member) -> Option<Time> {
    member.record.inquiry.as_ref().filter(|_| is_down(scene, member)).map(|inquiry| inquiry.since + MENDING_WAITS)
}

/// While an answer stands in the way.
pub(super) fn next_question(member: &Member) -> Option<Time> {
    last_answer(member).map(|(time, _)| *time + ASK_AGAIN)
}
