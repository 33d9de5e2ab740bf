//! The gates that hold a rollout: a pause, a refused spec, a failure and a canary.

use super::{Fleet, Verdict, trials, unless};
use crate::{
    api::{Manifest, Task, Wait},
    rollout::{certificates, desired::Proposal, members::Member},
};

/// Whether this node may get the latest revision. What has begun may finish under a pause or a refused spec.
pub fn latest_may_go(member: &Member, fleet: &Fleet, has_begun: bool) -> Verdict {
    let (scene, record) = (fleet.scene, &member.record);
    let is_new_here = record.current_revision != scene.status.latest_revision || record.current_revision.is_none();
    unless(scene.spec.paused && !has_begun, Wait::Paused)?;
    unless(scene.status.refusal.is_some() && is_new_here && !has_begun, Wait::SpecRefused)?;
    match &record.failure {
        Some(failure) if failure.retry_at > scene.now => return Err(Wait::Retry { until: failure.retry_at }),
        // Such a retry passes its trial, so nothing else would keep it from every node that has failed.
        Some(failure) if failure.late => {
            let own = usize::from(trials::is_retrying_a_late_failure(member));
            unless(fleet.late_retries > own, Wait::OtherTrial)?;
        }
        Some(_) => {}
        None => unless(fleet.halted, Wait::Halted)?,
    }
    unless(member.withheld, Wait::Canary)
}

pub(super) fn is_not_held(proposal: &Proposal, member: &Member, fleet: &Fleet) -> Verdict {
    let scene = fleet.scene;
    let is_paused = scene.spec.paused && !proposal.has_begun;
    match proposal.task {
        // A rollout may be held for longer than a certificate lasts.
        _ if certificates::is_of_a_renewal(member, proposal) => Ok(()),
        _ if proposal.advances => latest_may_go(member, fleet, proposal.has_begun),
        // A node that joins must not be left empty.
        Task::Create if member.record.manifest == Manifest::Absent => Ok(()),
        Task::Create | Task::Replace => unless(is_paused, Wait::Paused),
        Task::Restart => unless(is_paused, Wait::Paused).and(unless(fleet.halted, Wait::Halted)),
        Task::Remove if !scene.is_deleting() && !proposal.has_begun => {
            unless(is_paused, Wait::Paused).and(unless(scene.status.refusal.is_some(), Wait::SpecRefused))
        }
        _ => Ok(()),
    }
}

/// A repair that fails gives the edit back, and must not then begin again at once.
pub(super) fn has_not_failed_here(proposal: &Proposal, member: &Member, fleet: &Fleet) -> Verdict {
    let Some(target) = proposal.target.as_ref().filter(|_| proposal.task == Task::Replace && !proposal.advances) else {
        return Ok(());
    };
    let record = &member.record;
    let failed = record.failure.iter().map(|failure| (&failure.digest, failure.retry_at));
    let mut bans = failed.chain(record.rejected.iter().map(|rejected| (&rejected.digest, rejected.until)));
    let ban = bans.find(|(digest, until)| *digest == target.digest() && *until > fleet.scene.now);
    ban.map_or(Ok(()), |(_, until)| Err(Wait::Retry { until }))
}
