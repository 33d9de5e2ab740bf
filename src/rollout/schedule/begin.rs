//! Writes an admitted proposal into the node's record.

use super::Scheduler;
use crate::{
    api::{Change, Claim, Confirmation, Deployed, Manifest, State, Step, Task, seconds},
    rollout::{desired::Proposal, gates, members::Member, target::Target, versions},
};

impl Scheduler<'_, '_> {
    /// A change that is under way is carried on: it keeps its way back and its claim.
    pub(super) fn begin(&mut self, member: &mut Member, proposal: &Proposal) {
        self.fleet.count(proposal, member);
        if proposal.task == Task::Renew {
            return self.begin_a_renewal(member, proposal);
        }
        let (task, target, earlier) = (proposal.task, proposal.target.as_ref(), member.record.state.change());
        let mut change = Change {
            from: replaced(member, task),
            to: target.map(Target::deployed).or(earlier.and_then(|earlier| earlier.to.clone())),
            claim: claim(member, task),
            confirmation: None,
            probation: member.record.state.probation(),
            step: Step::Install(self.tickets.installer(task, 0)),
        };
        let later = self.scene.now + seconds(self.scene.fallback_seconds(change.grace()));
        let fallback = if task.stops_the_pod() || (task == Task::Refresh && member.is_serving()) {
            // The fallback passes no gate when it acts, so it is armed only for a way back that would.
            let is_risky = target.is_some()
                && change.way_back().is_some()
                && gates::could_be_undone(proposal, member, &self.fleet);
            (self.scene.settings.local_fallback && is_risky).then_some(later)
        } else {
            earlier.and_then(Change::fallback).map(|time| if time <= self.scene.now { later } else { time })
        };
        let first = gates::is_a_first_trial(self.scene, proposal) && change.stopped_a_serving_pod();
        // With no time to wait, the pod's readiness is itself the node's last word.
        let first = (first && self.scene.settings.min_ready_seconds > 0).then_some(Confirmation::FirstTrial);
        change.confirmation = fallback.map(Confirmation::Fallback).or(first);

        self.note_what_etcd_has_said(member, proposal);
        if task == Task::Replace {
            member.record.ran = versions::step(self.scene, member, proposal).and_then(|step| step.from);
        }
        let (shown, record) = (member.shown(), &mut member.record);
        record.target_revision = match target {
            Some(target) => target.number,
            None if task == Task::RollBack => {
                change.from.as_ref().and_then(|from| from.manifest.digest()).and(record.current_revision)
            }
            None => record.target_revision,
        };
        // A failure stands until something has been written.
        record.state = if record.state.has_failed() { State::Failed } else { State::Changing }(Box::new(change));
        record.seen = shown;
        record.images.take_if(|_| task != Task::Inspect);
        record.tryouts = None;
        self.announce(member, task);
    }

    fn announce(&mut self, Member { record, .. }: &Member, task: Task) {
        let (name, effects) = (&record.name, &mut *self.effects);
        let what = record.target_revision.map_or("its earlier manifest".into(), |number| format!("revision {number}"));
        match task {
            Task::Inspect | Task::Confirm | Task::Revert | Task::Renew => {}
            Task::Refresh => {
                effects.tell("UpdatingLiveVolumes", format!("{name} is getting new content in its live volumes"))
            }
            Task::Create if matches!(record.manifest, Manifest::Ours(_) | Manifest::Foreign | Manifest::Edited) => {}
            Task::Create | Task::Replace => effects.tell("Installing", format!("{name} is getting {what}")),
            Task::Restart => effects.tell("Restarting", format!("{name} is restarting {what}")),
            Task::RollBack => effects.warn("RollingBack", format!("{name} is going back to {what}")),
            Task::Remove => effects.tell("Removing", format!("{name} is losing its static pod")),
        }
    }
}

/// What the change really replaces. The installer's permit covers nothing else of anyone's.
fn replaced(member: &Member, task: Task) -> Option<Deployed> {
    let record = &member.record;
    match (record.theirs.clone(), record.state.change()) {
        (Some(theirs), _) if task == Task::Replace => Some(theirs),
        (_, Some(earlier)) => earlier.from.clone(),
        (Some(_), None) => None,
        (None, None) => record.proven(),
    }
}

fn claim(member: &Member, task: Task) -> Option<Claim> {
    let (earlier, served) = (member.record.state.change(), member.is_serving());
    if task.stops_the_pod() {
        let grace = member.mirror.map_or(0, |mirror| mirror.grace).max(earlier.map_or(0, Change::grace));
        Some(Claim::Restart { grace, served })
    } else if task == Task::Refresh && served {
        Some(Claim::Live {})
    } else {
        earlier?.claim
    }
}
