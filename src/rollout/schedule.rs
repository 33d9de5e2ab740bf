//! Starts, continues and withdraws attempts, within the budget.

use super::{
    Action, MAX_ATTEMPTS, MAX_PULLS, WorkerState,
    aim::{Rollout, needs_a_look},
    budget::Budget,
    errand::{self, INSTALLER, PULLER, Standing},
    group::{self, Group},
    live,
    members::{Member, Role, Target},
    orders,
    pass::Pass,
};
use crate::api::{Attempt, Cause, Manifest, Phase, Pull, Reason, Task, seconds};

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

#[derive(PartialEq)]
enum Images {
    Present,
    Coming,
    Held,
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

fn is_scout(pass: &Pass, member: &Member) -> bool {
    member.state.target_revision == pass.status.latest_revision && member.digest() != member.state.digest.as_deref()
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

    fn wants_refresh(&self, member: &Member) -> bool {
        member.role == Role::Selected
            && matches!(member.state.manifest, Manifest::Ours(_))
            && member.live_is_behind()
            && !live::is_halted(self.pass)
    }

    /// A pod that is down has no readiness to lose, and may be down for want of these files.
    fn may_refresh(&mut self, member: &mut Member) -> bool {
        self.wants_refresh(member)
            && (member.is_known_down(self.pass)
                || (member.is_serving() && !self.refreshing && self.within_budget(member)))
    }

    fn fits(&self, member: &mut Member, target: &Target) -> bool {
        target.revision.fits(&member.node.facts, &target.content).map_err(|cause| member.obstacle = Some(cause)).is_ok()
    }

    fn within_budget(&mut self, member: &mut Member) -> bool {
        // Two changes to one node would fit the budget, but either could fail for the other's fault.
        let shared = self.group.claimed.contains(member.name()) && !member.is_known_down(self.pass);
        let allowed =
            self.budget.allows(self.pass, member) && !shared && !(self.group.is_behind && member.is_serving());
        if !allowed && let Some(wait) = self.group.obstacle.take() {
            if wait.troubled {
                let message = format!("{}; see that set's conditions, or take one of them out of the group", wait.why);
                member.obstacle = Some(Cause::new(Reason::GroupBlocked, message));
            } else {
                self.pass.waits_for = Some(wait.why);
            }
        }
        self.budget_is_spent |= !allowed;
        allowed
    }

    fn may_remove(&mut self, member: &mut Member) -> bool {
        if self.pass.is_deleting() {
            return true;
        }
        if !self.within_budget(member) {
            return false;
        }
        let enough = self.budget.leaves_enough_without(self.pass, member);
        if !enough {
            let message = "it is deselected, but removing its pod would leave fewer than minAvailable; correct spec.nodeSelector, or lower spec.minAvailable";
            member.obstacle = Some(Cause::new(Reason::RemovalBlocked, message));
        }
        enough
    }

    fn may_replace(&mut self, member: &mut Member<'a>, target: &Target<'a>, pull: Option<Pull>) -> bool {
        let images = self.pull(member, target, pull);
        // A pod that we found running first serves out its trial, to become what the node goes back to.
        let proving = member.state.digest.is_none()
            && matches!(member.phase(), Some(Phase::Verifying { steady: Some(_), failed: false, .. }));
        if proving || images == Images::Held || !self.within_budget(member) {
            return false;
        }
        // What `tend` would withdraw must not be issued, or the two would take turns for ever.
        if !self.may_still_try(member, target, member.is_serving()) {
            return false;
        }
        // A scout whose own values have changed must not wait for itself.
        if self.is_untried(target) && member.digest() != Some(&target.content.digest) && !is_scout(self.pass, member) {
            if self.scouts > 0 && !member.is_known_down(self.pass) {
                return false;
            }
            self.scouts += 1;
        }
        if images == Images::Coming {
            // It keeps its place, so that the order does not depend on whose pull is quickest.
            self.budget.spend(member);
        }
        images == Images::Present
    }

    fn is_untried(&self, target: &Target) -> bool {
        self.pass.latest_entry().is_some_and(|latest| latest.number == target.number && !latest.proven)
    }

    /// A node that was claimed for being down may have recovered since, and then waits for the scout.
    fn may_still_try(&self, member: &Member, target: &Target, served: bool) -> bool {
        let recovered = !served && member.current_mirror().is_some_and(|mirror| mirror.ready);
        !(recovered && self.is_untried(target) && self.scouts > 1)
    }

    /// The kubelet pulls only after the old pod has stopped, so a slow or failed pull is downtime.
    fn pull(&mut self, member: &mut Member, target: &Target, pull: Option<Pull>) -> Images {
        let on_node = |image: &String| member.mirror.is_some_and(|mirror| mirror.images.contains(image));
        let images: Vec<_> = target
            .revision
            .images(&target.content)
            .into_iter()
            .filter(|(image, always)| *always || !on_node(image))
            .collect();
        if images.is_empty() {
            return Images::Present;
        }
        if self.pulls >= MAX_PULLS {
            return Images::Held;
        }
        self.pulls += 1;
        let digest = target.content.digest.clone();
        let mut pull = pull
            .filter(|pull| pull.digest == digest)
            .unwrap_or_else(|| Pull { digest, errand: Some(errand::new(self.pass)) });
        pull.errand.take_if(|errand| {
            let pod = errand::pod_name(self.pass, PULLER, member.name(), errand);
            errand::worker(self.pass, &pod).is_some_and(|worker| worker.state == WorkerState::Pulled)
        });
        let progress = pull.errand.as_mut().map_or(Images::Present, |errand| {
            if errand::assess(self.pass, PULLER, member.node, errand) == Standing::Due {
                let pod = errand::launch(self.pass, PULLER, member.name(), errand);
                self.pass.actions.push(Action::Pull { pod, node: member.name().into(), images });
            }
            if errand.setback.is_some() { Images::Held } else { Images::Coming }
        });
        member.state.pull = Some(pull);
        progress
    }

    /// Writes the attempt into the node's record. If it replaces one, it inherits the claim.
    fn issue(&mut self, member: &mut Member, task: Task, target: Option<&Target>) {
        if task.disrupts() {
            self.budget.spend(member);
        }
        self.attempts += usize::from(!member.takes_room());
        let served = member.is_serving();
        let refreshes = task == Task::Refresh && served;
        self.refreshing |= refreshes;
        let state = &mut member.state;
        let earlier = state.attempt.take();
        let claimed = task.stops_the_pod() || refreshes || earlier.as_ref().is_some_and(|earlier| earlier.claimed);
        let grace =
            member.mirror.map_or(0, |mirror| mirror.grace).max(earlier.as_ref().map_or(0, |earlier| earlier.grace));
        let (mut live, mut fallback) =
            earlier.as_ref().map(|earlier| (earlier.live.clone(), earlier.fallback)).unwrap_or_default();
        if refreshes {
            live = member.live.as_ref().map(|files| files.content.digest.clone());
        }
        // A restart of what ran well has nothing to go back to.
        let is_new = |target: &Target| {
            state.digest.as_ref().is_some_and(|ran| *ran != target.content.digest) || state.manifest == Manifest::Edited
        };
        let later = self.pass.now + seconds(self.pass.fallback_seconds(grace));
        if refreshes || task.stops_the_pod() {
            let arms = self.pass.spec.strategy.local_fallback && (refreshes || target.is_some_and(is_new));
            fallback = arms.then_some(later);
        } else if fallback.is_some_and(|time| time <= self.pass.now) {
            fallback = Some(later);
        }
        let digest;
        (digest, state.target_revision) = match (task, target) {
            (Task::RollBack, _) => (state.digest.clone(), state.current_revision),
            (_, Some(target)) => (Some(target.content.digest.clone()), Some(target.number)),
            (_, None) => (earlier.and_then(|earlier| earlier.digest), state.target_revision),
        };
        let phase = Phase::Installing { task, number: self.pass.new_number(0), errand: errand::new(self.pass) };
        state.attempt = Some(Attempt { digest, claimed, served, unwitnessed: false, grace, live, fallback, phase });
        state.seen = member.mirror.map(|mirror| mirror.hash.clone());
        state.pull = None;

        let (name, what) = (
            &state.name,
            state.target_revision.map_or("its earlier manifest".into(), |number| format!("revision {number}")),
        );
        match task {
            Task::Inspect | Task::Confirm | Task::Revert => {}
            Task::Refresh => {
                self.pass.tell("UpdatingLiveVolumes", format!("{name} is getting new content in its live volumes"))
            }
            Task::Create if matches!(state.manifest, Manifest::Ours(_) | Manifest::Foreign | Manifest::Edited) => {}
            Task::Create | Task::Replace => self.pass.tell("Installing", format!("{name} is getting {what}")),
            Task::Restart => self.pass.tell("Restarting", format!("{name} is restarting {what}")),
            Task::RollBack => self.pass.warn("RollingBack", format!("{name} is going back to {what}")),
            Task::Remove => self.pass.tell("Removing", format!("{name} is losing its static pod")),
        }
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
