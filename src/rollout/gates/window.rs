//! The gate that keeps changes to `strategy.windows`.

use super::{Fleet, Verdict, unless};
use crate::{
    api::{Outcome, RevisionEntry, Schedule, Task, Wait},
    rollout::{certificates, desired::Proposal, members::Member, scene::Scene},
};

pub(super) fn is_open(proposal: &Proposal, member: &Member, Fleet { scene, .. }: &Fleet) -> Verdict {
    let opens = match scene.schedule {
        Schedule::Open => return Ok(()),
        Schedule::Closed { opens } => Some(opens),
        Schedule::Unreadable(_) => None,
    };
    let (task, record) = (proposal.task, &member.record);
    let has_begun =
        proposal.has_begun || (record.renewal().is_some() && certificates::is_of_a_renewal(member, proposal));
    let mends = task != Task::Renew && (member.is_known_down(scene) || record.state.has_failed());
    if !task.disrupts() || has_begun || mends || scene.is_deleting() || goes_back(proposal, member, scene) {
        return Ok(());
    }
    let until = opens.unwrap_or(scene.now);
    let cannot_wait = match task {
        Task::Renew => certificates::is_asked_for(member) || certificates::cannot_wait_until(scene, member, until),
        _ => certificates::replaces_one_that_cannot_wait(scene, member, proposal, until),
    };
    unless(!cannot_wait, opens.map_or(Wait::SpecRefused, |opens| Wait::Window { opens }))
}

/// By itself, by a pin, or by a spec that is taken back while its revision could still fail.
fn goes_back(proposal: &Proposal, member: &Member, scene: &Scene) -> bool {
    let (record, status) = (&member.record, &scene.status);
    let Some(latest) = scene.latest_entry().filter(|_| proposal.task == Task::Replace && member.has_our_manifest())
    else {
        return proposal.task.undoes();
    };
    let is_the_way_back = |entry: &RevisionEntry| {
        let ran_before = entry.outcome == Some(Outcome::Complete) && record.state.probation().is_some();
        entry.name == latest.name && (Some(entry.number) == status.stable_revision || ran_before)
    };
    let is_on_another = scene.name_of(record.target_revision.or(record.current_revision)) != Some(&latest.name);
    let mut earlier = status.revisions.iter().filter(|entry| entry.number != latest.number);
    is_on_another && (scene.spec.pinned_revision.is_some() || earlier.any(is_the_way_back))
}
