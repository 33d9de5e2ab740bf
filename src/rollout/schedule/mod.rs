//! Starts, continues and withdraws attempts, within the budget.

mod gates;
mod issue;
mod pulls;

use super::{
    MAX_ATTEMPTS,
    aim::{Rollout, needs_a_look},
    budget::Budget,
    errand::{self, INSTALLER, Standing},
    group::{self, Group},
    members::{Member, Role, Target},
    orders,
    pass::Pass,
};
use crate::api::{Attempt, Phase, Pull, Reason, Task};
use gates::is_scout;

struct Scheduler<'p, 'a> {
    pass: &'p mut Pass<'a>,
    rollout: &'p Rollout,
    budget: Budget,
    group: Group<'a>,
    attempts: usize,
    pulls: usize,
    /// The nodes that have, or are about to have, the latest revision on trial.
    scouts: usize,
    /// A serving node has new live content on trial.
    refreshing: bool,
    budget_is_spent: bool,
}

/// Returns whether a node is waiting for the budget.
pub(super) fn schedule<'a>(pass: &mut Pass<'a>, rollout: &Rollout, members: &mut [Member<'a>]) -> bool {
    let group = group::survey(pass);
    let mut scheduler = Scheduler {
        budget: Budget::new(pass, members, &group),
        group,
        refreshing: members.iter().any(|member| member.counts() && member.is_on_live_trial()),
        attempts: members.iter().filter(|member| member.counts() && member.takes_room()).count(),
        pulls: 0,
        scouts: members.iter().filter(|member| member.counts() && is_scout(pass, member)).count(),
        budget_is_spent: false,
        pass,
        rollout,
    };
    // Nodes that cost nothing go first, then those that are disturbed already.
    let mut queue: Vec<_> = members.iter_mut().collect();
    queue.sort_by_cached_key(|member| {
        (
            member.is_serving(),
            !member.is_known_down(scheduler.pass),
            member.state.failure.is_none(),
            !member.node.cordoned,
        )
    });
    for member in queue {
        let pull = member.state.pull.take();
        if !member.counts() || !member.node_is_ready() || member.is_released(scheduler.pass.spec) {
            continue;
        }
        if member.installing().is_none() {
            scheduler.start(member, pull);
        }
        scheduler.tend(member);
    }
    let budget_is_spent = scheduler.budget_is_spent;
    let at_work = |member: &Member| {
        let pulling = member
            .state
            .pull
            .as_ref()
            .is_some_and(|pull| pull.errand.as_ref().is_none_or(|errand| errand.setback.is_none()));
        member.counts() && (member.state.is_being_changed() || pulling)
    };
    let wants_turn = pass.spec.strategy.group.is_some() && (budget_is_spent || members.iter().any(at_work));
    pass.status.turn = wants_turn.then(|| pass.status.turn.unwrap_or(pass.now));
    budget_is_spent
}

impl<'a> Scheduler<'_, 'a> {
    fn start(&mut self, member: &mut Member<'a>, pull: Option<Pull>) {
        if !member.takes_room() && self.attempts >= MAX_ATTEMPTS {
            return;
        }
        let target = self.target(member);
        if needs_a_look(self.pass, member) {
            // With no mirror pod the node may be empty, and then one installer does both jobs.
            let first = member.mirror.is_none() && member.state.attempt.is_none() && !self.rollout.suspended;
            return match target.filter(|target| first && self.fits(member, target)) {
                Some(target) => self.issue(member, Task::Create, Some(&target)),
                None => self.issue(member, Task::Inspect, None),
            };
        }
        if member.state.blocker.is_some() || member.is_on_live_trial() {
            return;
        }
        if self.may_refresh(member) {
            self.issue(member, Task::Refresh, None);
        } else if self.rollout.removes(self.pass, member) && self.may_remove(member) {
            self.issue(member, Task::Remove, None);
        } else if let Some(target) = target
            && let Some(task) = self.rollout.write(self.pass, member, &target)
            && self.fits(member, &target)
            && (!task.disrupts() || self.may_replace(member, &target, pull))
        {
            self.issue(member, task, Some(&target));
        } else if member.can_roll_back(self.pass.spec) {
            self.issue(member, Task::RollBack, None);
        }
    }

    fn target(&self, member: &Member<'a>) -> Option<Target<'a>> {
        let collides = member.obstacle.as_ref().is_some_and(|obstacle| obstacle.reason == Reason::NameCollision);
        let has_files = self.pass.status.live.is_none() || member.live.is_some();
        self.rollout.target(self.pass, member).filter(|_| member.role == Role::Selected && !collides && has_files)
    }

    /// Keeps an installer going for the node's attempt.
    fn tend(&mut self, member: &mut Member<'a>) {
        let Some(Attempt { phase: Phase::Installing { task, number, errand }, .. }) = &mut member.state.attempt else {
            return;
        };
        // In a group, the claim is stored before the look at the other sets that decides.
        let is_stored = self.pass.seen.set.status.as_ref().is_some_and(|status| status.last_attempt >= Some(*number));
        if self.pass.spec.strategy.group.is_some() && task.disrupts() && !is_stored {
            return;
        }
        let (task, standing) = (*task, errand::assess(self.pass, INSTALLER, member.node, errand));
        if standing == Standing::Running {
            return;
        }
        let target = self.attempted(member);
        let still_right = match task {
            Task::Inspect | Task::RollBack | Task::Confirm | Task::Revert => true,
            Task::Refresh if member.is_on_live_trial() => self.wants_refresh(member) && self.within_budget(member),
            Task::Refresh => self.wants_refresh(member) && member.is_known_down(self.pass),
            Task::Create => target.is_some(),
            Task::Replace | Task::Restart => {
                let served = member.state.attempt.as_ref().is_some_and(|attempt| attempt.served);
                target
                    .as_ref()
                    .is_some_and(|target| self.within_budget(member) && self.may_still_try(member, target, served))
            }
            Task::Remove => matches!(member.role, Role::Leaving(_)) && self.may_remove(member),
        };
        if !still_right {
            // Its installer may run yet, so the claim ends only with a later attempt's fence.
            self.pass.tell(
                "InstallerWithdrawn",
                format!("{}: the installer is no longer wanted, or no longer within the budget", member.name()),
            );
            self.issue(member, Task::Inspect, None);
            return self.tend(member);
        }
        if standing == Standing::Due {
            orders::launch(self.pass, member, target.as_ref());
        }
    }

    /// The attempt's content, if the node should still get it. A pause lets it finish.
    fn attempted(&self, member: &Member<'a>) -> Option<Target<'a>> {
        let unpaused = Rollout { suspended: false, ..*self.rollout }
            .target(self.pass, member)
            .filter(|_| member.role == Role::Selected);
        [self.target(member), unpaused]
            .into_iter()
            .flatten()
            .find(|target| member.digest() == Some(&target.content.digest))
    }
}
