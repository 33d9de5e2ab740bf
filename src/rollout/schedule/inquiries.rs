//! Launches the pod that asks etcd.

use super::Scheduler;
use crate::{
    api::{Health, Inquiry, Question, Wait, names::INQUIRY},
    programs::quorum::FEWEST_WITH_A_SPARE,
    rollout::{Action, desired::Proposal, effects::Finding, inquiries, jobs, members::Member},
};

/// The last answer stands.
fn ask_nothing(member: &mut Member) {
    member.record.inquiry.iter_mut().for_each(|inquiry| inquiry.job = None);
}

impl Scheduler<'_, '_> {
    /// `waiting` is the proposal whose turn it is, or which a guard holds.
    pub(super) fn ask_etcd(&mut self, member: &mut Member, waiting: Option<(Proposal, Wait)>) {
        let (scene, node) = (self.scene, member.name());
        let (Some((proposal, wait)), Some(Ok(door))) = (waiting, inquiries::door(member)) else {
            // A member that votes must be remembered for that, or it would be taken for one that is down.
            let is_next = member.waits.iter().any(Wait::is_for_its_turn) && inquiries::looks_down(scene, member);
            member.record.inquiry.take_if(|_| !is_next);
            return ask_nothing(member);
        };
        let failed = inquiries::snapshot_failure(scene, member, &proposal).is_some();
        let due = match wait {
            Wait::Inquiry => Some(scene.now),
            _ if failed || inquiries::objection(scene, member).is_some() => inquiries::next_question(member),
            _ => None,
        };
        self.effects.alarms.extend(due);
        if due.is_none_or(|time| time > scene.now) {
            return ask_nothing(member);
        }
        let snapshot = inquiries::snapshot_due(scene, member, &proposal).filter(|_| wait == Wait::Inquiry || failed);
        let inquiry =
            member.record.inquiry.get_or_insert_with(|| Box::new(Inquiry { since: scene.now, ..Inquiry::default() }));
        let job = inquiry.job.get_or_insert_with(|| self.tickets.job());
        let next_try = jobs::progress(scene, INQUIRY, member.node, job).next_try;
        if next_try.is_some_and(|time| time <= scene.now) {
            let question = Question { set: scene.seen.set.name().into(), door: door.clone(), snapshot };
            let pod = self.next_try(INQUIRY, node, job);
            self.effects.actions.push(Action::Ask { pod, node: node.into(), question });
        }
        self.effects.alarms.extend(next_try.into_iter().chain(inquiries::mending_goes_at(scene, member)));
    }

    /// For a change that begins: says what it goes without, and ends the inquiry.
    pub(super) fn note_what_etcd_has_said(&mut self, member: &mut Member, proposal: &Proposal) {
        if inquiries::stops_a_member(self.scene, proposal) && !inquiries::looks_down(self.scene, member) {
            let unasked = |why| {
                format!(
                    "{}: etcd cannot be asked, because {why}; so only its pods' readiness guards the quorum, and no snapshot is taken there",
                    member.name()
                )
            };
            let health = inquiries::last_answer(member).map(|(_, it)| &it.health);
            let caveat = match (inquiries::why_it_cannot_be_asked(member), health) {
                (Some(why), _) => Some(unasked(why)),
                (_, Some(Health::Known(it))) if it.voters() < FEWEST_WITH_A_SPARE => Some(
                    "etcd has fewer than three voting members, so it has no spare, and stops while one is changed"
                        .into(),
                ),
                _ => None,
            };
            self.effects.findings.extend(caveat.map(Finding::Caveat));
        }
        member.record.inquiry = None;
        member.record.leads &= !proposal.task.stops_the_pod();
    }
}
