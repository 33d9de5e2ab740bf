//! The gates of a renewal: one node at a time in the whole group, and none after a failure.

use super::{Fleet, Verdict, unless};
use crate::{
    api::{Task, Wait},
    rollout::{certificates, desired::Proposal, members::Member},
};
use std::collections::BTreeSet;

#[derive(Default)]
pub(super) struct Renewals {
    /// The Ready nodes that have one under way, and those that have any other change.
    renewing: BTreeSet<String>,
    changing: BTreeSet<String>,
    one_has_failed: bool,
}

impl Renewals {
    pub fn of(members: &[Member]) -> Self {
        let mut all = Self::default();
        for member in members.iter().filter(|member| member.counts() && member.node_is_ready()) {
            let record = &member.record;
            all.renewing.extend(record.renewal().map(|_| record.name.clone()));
            all.changing.extend(record.is_being_changed().then(|| record.name.clone()));
            all.one_has_failed |= record.certificates.as_ref().is_some_and(|it| it.failure.is_some());
        }
        all
    }

    pub fn count(&mut self, task: Task, member: &Member) {
        if task == Task::Renew { &mut self.renewing } else { &mut self.changing }.insert(member.name().into());
    }
}

/// Once it is urgent, only a pause and its own last failure hold it: the end of a certificate is a certain outage.
pub(super) fn is_not_held(proposal: &Proposal, member: &Member, Fleet { scene, renewals, .. }: &Fleet) -> Verdict {
    if proposal.task != Task::Renew || proposal.has_begun {
        return Ok(());
    }
    unless(scene.spec.paused, Wait::Paused)?;
    match member.record.certificates.as_ref().and_then(|it| it.failure.as_ref()) {
        Some(failure) => unless(failure.retry_at > scene.now, Wait::Retry { until: failure.retry_at }),
        None => {
            unless(renewals.one_has_failed && !certificates::is_urgent(scene, member, proposal), Wait::RenewalHalted)
        }
    }
}

pub(super) fn goes_alone(
    proposal: &Proposal,
    member: &Member,
    Fleet { scene, renewals, group, .. }: &Fleet,
) -> Verdict {
    if proposal.task != Task::Renew {
        let interrupts = member.record.renewal().is_some() && !certificates::is_of_a_renewal(member, proposal);
        let can_wait = proposal.task.disrupts() && !proposal.task.undoes() && !member.is_known_down(scene);
        return unless(interrupts && can_wait && !proposal.has_begun, Wait::OwnTrial);
    }
    let has_another = |nodes: &BTreeSet<String>| nodes.iter().any(|node| node != member.name());
    unless(has_another(&renewals.renewing), Wait::OtherTrial)?;
    unless(has_another(&renewals.changing) && !certificates::is_urgent(scene, member, proposal), Wait::OtherTrial)?;
    unless(
        group.is_renewing || group.claimed.contains(member.name()),
        group.obstacle.clone().map_or(Wait::Budget, Wait::Group),
    )
}
