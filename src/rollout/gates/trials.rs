//! The gates that wait for a trial's result.

use super::{Fleet, Verdict, unless};
use crate::{
    api::{State, Task, Wait},
    rollout::{desired::Proposal, members::Member, scene::Scene, tryouts},
};

pub(super) fn is_trying_the_latest(scene: &Scene, member: &Member) -> bool {
    let record = &member.record;
    record.target_revision == scene.status.latest_revision && record.origin() != record.digest.as_ref()
}

/// It would be one more, unlike a node whose own values have changed in its trial.
pub(super) fn would_try_the_latest(scene: &Scene, member: &Member) -> bool {
    !member.is_getting_the_latest() && !is_trying_the_latest(scene, member)
}

pub(super) fn is_retrying_a_late_failure(Member { record, .. }: &Member) -> bool {
    let has_it_again = record.failure.as_ref().is_some_and(|it| it.late && record.content() == Some(&it.digest));
    let is_restarting = record.state.installer().is_some_and(|installer| installer.task == Task::Restart);
    has_it_again && (!matches!(record.state, State::Failed(_)) || is_restarting)
}

/// One serving node at a time. A pod that is down has no readiness to lose, and may be down for want of these files.
pub(super) fn live_content_may_go(proposal: &Proposal, member: &Member, fleet: &Fleet) -> Verdict {
    if proposal.task != Task::Refresh {
        return Ok(());
    }
    unless(fleet.scene.status.live.as_ref().is_some_and(|live| live.failure.is_some()), Wait::LiveHalted)?;
    if member.record.is_on_live_trial() {
        return unless(!proposal.has_begun, Wait::OwnTrial);
    }
    if member.is_known_down(fleet.scene) {
        return Ok(());
    }
    unless(!member.is_serving(), Wait::OwnTrial).and(unless(fleet.live_trials > 0, Wait::OtherTrial))
}

pub(super) fn own_trial_is_over(proposal: &Proposal, member: &Member, fleet: &Fleet) -> Verdict {
    let record = &member.record;
    let is_steady =
        matches!(record.state, State::Changing(_)) && record.state.trial().is_some_and(|it| it.steady.is_some());
    // A pod that we did not replace another with first serves out its trial, to become what the node goes back to.
    let is_proving = is_steady && record.state.claim().is_none() && record.origin() != record.digest.as_ref();
    match proposal.task {
        Task::Replace | Task::Restart => {
            let would_be_a_third = tryouts::would_be_a_third_pod(fleet.scene, member, proposal);
            unless(is_proving || record.is_on_live_trial() || would_be_a_third, Wait::OwnTrial)
        }
        Task::Remove => unless(record.is_on_live_trial(), Wait::OwnTrial),
        _ => Ok(()),
    }
}

pub fn is_a_first_trial(scene: &Scene, proposal: &Proposal) -> bool {
    proposal.task == Task::Replace && proposal.advances && scene.latest_entry().is_some_and(|latest| !latest.proven)
}

/// A revision that has not yet run anywhere goes to one serving node before any batch.
pub(super) fn one_node_goes_first(proposal: &Proposal, member: &Member, fleet: &Fleet) -> Verdict {
    let scene = fleet.scene;
    let others = fleet.first_trials - usize::from(is_trying_the_latest(scene, member)).min(fleet.first_trials);
    unless(is_a_first_trial(scene, proposal) && others > 0 && !member.is_known_down(scene), Wait::OtherTrial)
}

/// It comes late, so that what a check or a rehearsal has shown is still true when the pod is stopped.
pub(super) fn is_tried_out(proposal: &Proposal, member: &Member, fleet: &Fleet) -> Verdict {
    unless(tryouts::before(fleet.scene, member, proposal).is_some(), Wait::Tryout)
}
