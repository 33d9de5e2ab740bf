//! What the gates know of the other nodes.

use super::{Verdict, budget::Budget, group::Group, quorum::Quorum, renewal::Renewals, trials, unless};
use crate::{
    api::{Task, Wait},
    rollout::{
        desired::Proposal,
        members::{self, Member},
        room::Room,
        scene::Scene,
        versions::Versions,
    },
};

pub struct Fleet<'s, 'a> {
    pub scene: &'s Scene<'a>,
    pub(super) halted: bool,
    pub(super) budget: Budget,
    pub(super) group: Group<'a>,
    pub(super) quorum: Option<Quorum>,
    pub(super) versions: Option<Versions>,
    pub(super) renewals: Renewals,
    pub(super) room: usize,
    pub(super) pulls: usize,
    /// The nodes that have, or are about to have, the latest revision on trial.
    pub(super) first_trials: usize,
    pub(super) live_trials: usize,
    /// The nodes that have a revision again which failed on their probation.
    pub(super) late_retries: usize,
}

impl<'s, 'a> Fleet<'s, 'a> {
    pub fn of(scene: &'s Scene<'a>, members: &[Member]) -> Self {
        let group = Group::of(scene);
        let count = |holds: &dyn Fn(&Member) -> bool| members.iter().filter(|it| it.counts() && holds(it)).count();
        Self {
            scene,
            halted: members::is_halted(members),
            budget: Budget::of(scene, members, &group),
            group,
            quorum: Quorum::of(scene, members),
            versions: Versions::of(scene, members),
            renewals: Renewals::of(members),
            room: Room::beside(members).changes,
            pulls: count(&|member| member.record.images.is_some()),
            first_trials: count(&|member| trials::is_trying_the_latest(scene, member)),
            live_trials: count(&|member| member.record.is_on_live_trial()),
            late_retries: count(&trials::is_retrying_a_late_failure),
        }
    }

    /// The number of nodes when deselection began, while it goes on.
    pub fn size_before_removal(&self) -> Option<u32> {
        self.budget.size_before_removal
    }

    /// Gives the proposal its place, before the node's record shows it.
    pub fn count(&mut self, proposal: &Proposal, member: &Member) {
        if proposal.task.disrupts() {
            self.budget.spend(member);
            self.renewals.count(proposal.task, member);
            self.quorum.iter_mut().for_each(|quorum| quorum.count(member));
        }
        self.room = self.room.saturating_sub(1 - Room::taken_by(member).changes);
        self.live_trials += usize::from(proposal.task == Task::Refresh && member.is_serving());
        if proposal.advances {
            self.first_trials +=
                usize::from(proposal.task.disrupts() && trials::would_try_the_latest(self.scene, member));
            self.late_retries += usize::from(member.record.failure.as_ref().is_some_and(|failure| failure.late));
        }
    }

    pub fn count_a_pull(&mut self) {
        self.pulls += 1;
    }
}

pub(super) fn has_room(_: &Proposal, member: &Member, fleet: &Fleet) -> Verdict {
    unless(fleet.room == 0 && Room::taken_by(member).changes == 0, Wait::Room)
}
