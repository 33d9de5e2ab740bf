//! Begins a renewal, and launches the pods that examine and renew certificates.

use super::Scheduler;
use crate::{
    api::{
        CertificateOrder, CertificateTask, Job, Look, Renewal, RenewalOrder, RenewalStep, Task, Wait,
        names::{EXAMINER, RENEWER},
    },
    rollout::{Action, certificates, desired::Proposal, gates, jobs, members::Member},
};

const MOST_LOOKS: usize = 20;

/// What a look has to know of the other nodes.
pub(super) struct Looks {
    under_way: usize,
    is_rolling_out: bool,
}

impl Looks {
    pub fn of(members: &[Member]) -> Self {
        let records = || members.iter().filter(|member| member.counts()).map(|member| &member.record);
        Self {
            under_way: records().filter(|it| it.certificates.as_ref().is_some_and(|it| it.look.is_some())).count(),
            is_rolling_out: records().any(|it| (it.is_busy() || it.is_preparing()) && it.problem.is_none()),
        }
    }
}

impl Scheduler<'_, '_> {
    pub(super) fn begin_a_renewal(&mut self, member: &mut Member, proposal: &Proposal) {
        let (now, is_urgent) = (self.scene.now, certificates::is_urgent(self.scene, member, proposal));
        let (step, served) = (RenewalStep::Write(None), member.is_serving());
        let state = member.record.certificates.get_or_insert_default();
        state.renewal = Some(Renewal { began: now, since: now, step, served, is_urgent, fault: None });
        state.look = None;
    }

    pub(super) fn attend_to_the_certificates(&mut self, member: &mut Member) {
        let times = certificates::ours(self.scene, member).flat_map(|(due, it)| [due, it.warns_at()]);
        self.effects.alarms.extend(times);
        if member.node_is_ready() {
            self.keep_the_renewer_going(member);
        }
        self.keep_the_look_going(member);
    }

    fn keep_the_renewer_going(&mut self, member: &mut Member) {
        let (scene, Some(mut renewal)) = (self.scene, member.record.renewal().cloned()) else { return };
        if renewal.is_only_claimed() {
            // The claim is stored before the look at the other sets that decides.
            if scene.seen.set.known().node(member.name()).and_then(|it| it.renewal()) != Some(&renewal) {
                return;
            }
            self.effects.needs_a_fresh_read = true;
            if gates::admit(&Proposal { has_begun: true, ..Proposal::of(Task::Renew) }, member, &self.fleet).is_err() {
                // It keeps its turn.
                member.waits.push(Wait::Budget);
                return member.record.certificates.get_or_insert_default().renewal = None;
            }
        }
        let (began, asked) = (renewal.began, member.record.certificates.as_ref().and_then(|it| it.asked));
        let terms = RenewalOrder { began, now: scene.now, patience: scene.spec.node_timeout_seconds, asked };
        match &mut renewal.step {
            RenewalStep::Write(job) => self.examine(member, RENEWER, job, CertificateTask::Renew(terms)),
            RenewalStep::PutBack(job) => self.examine(member, RENEWER, job, CertificateTask::PutBack(began)),
            _ => {}
        }
        member.record.certificates.get_or_insert_default().renewal = Some(renewal);
    }

    fn keep_the_look_going(&mut self, member: &mut Member) {
        let (scene, is_rolling_out) = (self.scene, self.looks.is_rolling_out || member.record.is_busy());
        let earlier = member.record.certificates.as_mut().and_then(|it| it.look.take());
        let next = certificates::next_look(scene, member, is_rolling_out && earlier.is_none());
        self.effects.alarms.extend(next);
        let is_due = next.is_some_and(|time| time <= scene.now);
        let mut look = match earlier {
            Some(earlier) if next.is_some() => earlier,
            None if is_due && self.looks.under_way < MOST_LOOKS => {
                self.looks.under_way += 1;
                let pod_started = certificates::usage(member).and_then(|usage| usage.started);
                Look { since: scene.now, pod_started, listing: None, job: None }
            }
            _ => return,
        };
        let task = look.listing.clone().map_or(CertificateTask::List, CertificateTask::Read);
        self.examine(member, EXAMINER, &mut look.job, task);
        member.record.certificates.get_or_insert_default().look = Some(look);
    }

    fn examine(&mut self, member: &Member, role: &'static str, job: &mut Option<Job>, task: CertificateTask) {
        let Some(usage) = certificates::usage(member) else { return };
        let (scene, job) = (self.scene, job.get_or_insert_with(|| self.tickets.job()));
        let next_try = jobs::progress(scene, role, member.node, job).next_try;
        self.effects.alarms.extend(next_try);
        if next_try.is_some_and(|time| time <= scene.now) {
            let (set, address) = (scene.seen.set.name().into(), member.node.facts.ip.clone());
            let order = Box::new(CertificateOrder {
                set,
                node: member.name().into(),
                usage,
                known: certificates::known(member).into(),
                address,
                task,
            });
            let pod = self.next_try(role, member.name(), job);
            self.effects.actions.push(Action::Examine { pod, node: member.name().into(), role, order });
        }
    }
}
