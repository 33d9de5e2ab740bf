//! Puts each node's proposals to the gate, begins what it admits, and withdraws what it no longer does.

mod begin;
mod certificates;
mod inquiries;
mod nudges;
mod orders;
mod pulls;
mod tickets;
mod tryouts;

use super::{
    WorkerState,
    desired::{self, Proposal},
    effects::Effects,
    gates::{self, Fleet},
    jobs::{self, INSTALLER},
    live,
    members::{Member, Role},
    scene::Scene,
};
use crate::api::{Installer, Report, Task, Wait};
use certificates::Looks;
use std::time::Duration;
use tickets::Tickets;

/// No watch tells a set of a server that is no pod, or of a set outside its group.
const LOOK_AGAIN: Duration = Duration::from_secs(15);

struct Scheduler<'s, 'a> {
    scene: &'s Scene<'a>,
    fleet: Fleet<'s, 'a>,
    tickets: Tickets,
    looks: Looks,
    effects: &'s mut Effects,
}

pub(super) fn schedule<'a>(scene: &mut Scene<'a>, members: &mut [Member<'a>], effects: &mut Effects) {
    members.iter_mut().for_each(|member| member.new_live = live::news(scene, member));
    let mut scheduler = Scheduler {
        scene,
        fleet: Fleet::of(scene, members),
        tickets: Tickets::of(scene),
        looks: Looks::of(members),
        effects,
    };
    // Nodes that cost nothing go first, then those that are disturbed already. A leader that goes last hands over once.
    let mut queue: Vec<_> = members.iter_mut().collect();
    queue.sort_by_cached_key(|it| {
        (it.is_serving(), !it.is_known_down(scene), it.record.failure.is_none(), !it.node.cordoned, it.record.leads)
    });
    for member in queue {
        if member.counts() && !member.is_released(scene) {
            scheduler.attend_to(member);
        } else {
            let record = &mut member.record;
            (record.images, record.tryouts, record.surge, record.output, record.inquiry) = Default::default();
            if let Some(state) = &mut record.certificates {
                (state.look, state.renewal) = (None, None);
                state.asked.take_if(|_| member.role != Role::Skipped);
            }
        }
    }
    let Scheduler { fleet, tickets, .. } = scheduler;
    (scene.status.size_before_removal, scene.status.last_attempt) = (fleet.size_before_removal(), tickets.last_number);

    let wants_a_turn = |member: &Member| {
        let is_pulling =
            member.record.images.is_some() && member.record.puller().is_none_or(|job| job.setback.is_none());
        let is_trying =
            member.record.tryouts.is_some() && member.record.tryout().is_none_or(|it| it.job.setback.is_none());
        member.counts()
            && (member.record.is_being_changed()
                || member.record.renewal().is_some()
                || is_pulling
                || is_trying
                || member.waits.contains(&Wait::Inquiry)
                || member.waits.iter().any(Wait::is_for_the_budget))
    };
    let wants_a_turn = scene.settings.group.is_some() && members.iter().any(wants_a_turn);
    scene.status.turn = wants_a_turn.then(|| scene.status.turn.unwrap_or(scene.now));
}

impl<'a> Scheduler<'_, 'a> {
    fn attend_to(&mut self, member: &mut Member<'a>) {
        self.effects.alarms.extend(member.known_down_at(self.scene));
        let mut admitted = None;
        if member.record.state.installer().is_none() {
            admitted = self.begin_the_first_that_may(member);
        }
        if member.node_is_ready() {
            self.keep_the_installer_going(member, admitted);
        }
        self.attend_to_the_certificates(member);
        nudges::nudge(self.scene, member, self.effects);
        self.end_a_surge_that_is_over(member);
        self.keep_the_output(member);
    }

    fn begin_the_first_that_may(&mut self, member: &mut Member<'a>) -> Option<Proposal<'a>> {
        self.effects.alarms.extend(desired::next_look(self.scene, member));
        let held = gates::latest_may_go(member, &self.fleet, false).err();
        let (mut to_pull_for, mut to_try_out, mut to_ask_for, mut whose_turn_it_is) = (None, None, None, None);
        for proposal in desired::proposals(self.scene, member, held.as_ref()) {
            let Err(wait) = gates::admit(&proposal, member, &self.fleet) else {
                self.begin(member, &proposal);
                return Some(proposal);
            };
            self.effects.alarms.extend(wait.deadline());
            if wait == Wait::Tryout && to_try_out.is_none() {
                to_try_out = super::tryouts::before(self.scene, member, &proposal).zip(proposal.target.clone());
            }
            if wait.keeps_its_place() || matches!(wait, Wait::Guard(_)) {
                to_ask_for.get_or_insert_with(|| (proposal.clone(), wait.clone()));
            }
            if matches!(wait, Wait::Guard(_) | Wait::Upgrade(_)) {
                self.effects.alarms.push(self.scene.now + LOOK_AGAIN);
            }
            if wait.keeps_its_place() {
                whose_turn_it_is.get_or_insert_with(|| proposal.clone());
            }
            if wait.is_for_its_turn()
                && to_pull_for.is_none()
                && !proposal.images_to_pull(self.scene, member).is_empty()
            {
                to_pull_for = Some(proposal);
            }
            member.waits.push(wait);
        }
        // It keeps its place, so that the order does not depend on whose pull or check is quickest.
        whose_turn_it_is.iter().for_each(|proposal| self.fleet.count(proposal, member));
        match to_pull_for {
            None => member.record.images = None,
            Some(proposal) => self.pull(member, &proposal),
        }
        // What it has passed stands while etcd is asked.
        if !member.waits.contains(&Wait::Inquiry) {
            self.run_the_tryouts(member, to_try_out);
        }
        self.ask_etcd(member, to_ask_for);
        None
    }

    /// `admitted` is what has begun in this very plan.
    fn keep_the_installer_going(&mut self, member: &mut Member<'a>, admitted: Option<Proposal<'a>>) {
        let (scene, node) = (self.scene, member.node);
        let Some(installer) = member.record.state.installer_mut() else { return };
        let worker = jobs::worker(scene, INSTALLER, &node.facts.name, &installer.job);
        if let Some(WorkerState::Reported(Report::Fenced(on_disk))) = worker.map(|worker| &worker.state) {
            *installer = self.tickets.installer(installer.task, *on_disk);
        }
        let Installer { task, number, job } = installer;
        // In a group, the claim is stored before the look at the other sets that decides.
        if scene.settings.group.is_some() && task.disrupts() && scene.seen.set.known().last_attempt < Some(*number) {
            return;
        }
        let (task, progress) = (*task, jobs::progress(scene, INSTALLER, node, job));
        job.setback = progress.setback;
        self.effects.alarms.extend(progress.next_try);
        if progress.is_running {
            return;
        }
        match admitted.or_else(|| self.still_admitted(member, task)) {
            Some(proposal) if progress.next_try.is_some_and(|time| time <= scene.now) => self.launch(member, &proposal),
            Some(_) => {}
            None => self.withdraw(member),
        }
    }

    fn still_admitted(&self, member: &mut Member<'a>, task: Task) -> Option<Proposal<'a>> {
        let held = gates::latest_may_go(member, &self.fleet, false).err();
        let is_admitted = |proposal: &Proposal| gates::admit(proposal, member, &self.fleet).is_ok();
        desired::resumed(self.scene, member, held.as_ref(), task).into_iter().find(is_admitted)
    }

    /// Its installer may run yet, so the claim ends only with a later attempt's fence.
    fn withdraw(&mut self, member: &mut Member<'a>) {
        let message = format!("{}: the installer is no longer wanted, or no longer within the budget", member.name());
        self.effects.tell("InstallerWithdrawn", message);
        let look = Proposal::of(Task::Inspect);
        self.begin(member, &look);
        self.launch(member, &look);
    }
}
