//! One node's state machine: its record and the evidence in, its next record and the effects out.
//! It judges what has happened. It starts nothing, because every write has to pass the gate.

mod blame;
mod inquiry;
mod looks;
mod probation;
mod renewal;
mod survey;
mod trial;
mod tryouts;
mod verdict;

pub(super) use probation::keeps_crashing_until;

use super::{
    Mirror, WorkerState,
    effects::Effects,
    jobs::{self, INSTALLER, PULLER},
    members::Member,
    room::Room,
    scene::Scene,
    target,
};
use crate::api::{Confirmation, Fallback, Found, Installer, Report, Seen, State, Step, Survey, Time};
use blame::Witnesses;

/// One step of one node.
struct Machine<'s, 'a> {
    scene: &'s Scene<'a>,
    member: Member<'a>,
    /// What status has left for this node.
    room: Room,
    effects: Effects,
}

pub(super) fn step_all<'a>(scene: &Scene<'a>, members: Vec<Member<'a>>, effects: &mut Effects) -> Vec<Member<'a>> {
    let (witnesses, mut room) = (Witnesses::among(&members), Room::beside(&members));
    let next = |member| {
        let before = Room::taken_by(&member);
        let (member, of_this_node) = step(scene, &witnesses, room, member);
        room = room.less(Room::taken_by(&member).less(before));
        effects.absorb(of_this_node);
        member
    };
    let members: Vec<_> = members.into_iter().map(next).collect();
    // One alarm, and so one write, ends the probation of a whole rollout.
    effects.alarms.extend(members.iter().filter_map(|member| member.record.state.probation()).max().map(Time::from));
    members
}

fn step<'a>(scene: &Scene<'a>, witnesses: &Witnesses, room: Room, member: Member<'a>) -> (Member<'a>, Effects) {
    let mut machine = Machine { scene, member, room, effects: Effects::default() };
    machine.follow_the_pull();
    machine.follow_the_inquiry();
    machine.follow_the_surge();
    machine.follow_the_tryout();
    machine.note_lost_sight();
    if let Some(installer) = machine.member.record.state.installer().cloned()
        && let Some(survey) = machine.word_from_the_node(&installer)
    {
        machine.take_in(&installer, survey);
        // What it renders to can depend on what the node has.
        target::render(scene, &mut machine.member);
    }
    match &machine.member.record.state {
        State::Settled => {}
        State::OnProbation(until) => machine.judge_probation(*until, witnesses),
        State::Changing(change) | State::Failed(change) => match change.step {
            Step::Install(_) | Step::Verified => {}
            Step::Verify(trial) => machine.judge_trial(trial),
        },
    }
    machine.follow_the_look();
    machine.follow_the_renewal();
    machine.count_crashes();
    let now = scene.now;
    machine.member.record.rejected.take_if(|rejected| rejected.until <= now);
    machine.effects.alarms.extend(machine.member.record.rejected.as_ref().map(|rejected| rejected.until));
    (machine.member, machine.effects)
}

impl Machine<'_, '_> {
    /// Whether the time has come. If not, the plan is made again then.
    fn wait_until(&mut self, time: Time) -> bool {
        self.effects.alarms.push(time);
        time <= self.scene.now
    }

    fn follow_the_pull(&mut self) {
        let (scene, node) = (self.scene, self.member.node);
        let Some(pull) = &mut self.member.record.images else { return };
        let worker = pull.job.as_ref().and_then(|job| jobs::worker(scene, PULLER, &node.facts.name, job));
        pull.job.take_if(|_| worker.is_some_and(|worker| worker.state == WorkerState::Pulled));
        if let Some(job) = &mut pull.job {
            job.setback = jobs::progress(scene, PULLER, node, job).setback;
        }
    }

    /// An edit keeps our marker, so only a pod that we saw arrive is known to be of our manifest.
    fn note_lost_sight(&mut self) {
        let in_sight_since = self.member.in_sight_since(self.scene);
        let record = &mut self.member.record;
        let Some(change) = record.state.change_mut() else { return };
        let start = match &change.step {
            Step::Install(installer) => installer.job.launched,
            Step::Verify(trial) if record.seen == Seen::Awaited => Some(trial.since),
            Step::Verify(_) | Step::Verified => None,
        };
        if start.is_some_and(|start| start < in_sight_since) {
            change.confirmation.get_or_insert(Confirmation::Unwitnessed);
        }
    }

    fn word_from_the_node(&self, installer: &Installer) -> Option<Survey> {
        let change = self.member.record.state.change()?;
        // The mirror pod is often the quicker, and it outlives a deleted installer.
        if let Some(Mirror { marker: Some(marker), digest: Some(digest), .. }) = self.member.mirror
            && *marker == installer.job.id
        {
            let written = if installer.task.undoes() { &change.from } else { &change.to };
            return Some(Survey {
                live: written.as_ref().and_then(|written| written.live.clone()),
                fallback: change.fallback().map_or(Fallback::Idle, |_| Fallback::Armed),
                ..Found::Ours { digest: digest.clone(), marker: marker.clone() }.into()
            });
        }
        match &jobs::worker(self.scene, INSTALLER, self.member.name(), &installer.job)?.state {
            WorkerState::Reported(Report::Done(survey)) => Some((**survey).clone()),
            _ => None,
        }
    }
}
