//! Begins an attempt on a node.

use super::Scheduler;
use crate::{
    api::{Attempt, Manifest, Phase, Task, seconds},
    rollout::{
        errand,
        members::{Member, Target},
    },
};

impl Scheduler<'_, '_> {
    /// Writes the attempt into the node's record. If it replaces one, it inherits the claim.
    pub(super) fn issue(&mut self, member: &mut Member, task: Task, target: Option<&Target>) {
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
}
