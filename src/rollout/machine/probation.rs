//! Watches a pod after its trial: for a failure while it is on probation, and for crashes at any time.

use super::{
    Machine,
    blame::{Blame, ROUNDING, Witnesses},
    trial::BOOTING,
};
use crate::{
    api::{Cause, Change, Claim, Crashes, NodeStatus, Reason, Second, Seen, State, Step, Time, Trial, Wait, seconds},
    rollout::{Mirror, effects::Finding, members::Role},
};
use std::time::Duration;

/// Long enough for the probes of other pods to show whether they share the fault.
const STAYS_UNREADY: Duration = Duration::from_secs(30);
/// The kubelet keeps a pod down for 10 s after its second crash.
const CRASHED_AGAIN: Duration = Duration::from_secs(5);
/// No watch tells of a dependency's pod.
const LOOK_AGAIN: Duration = Duration::from_secs(15);
/// Three times the kubelet's longest back-off.
const CRASHES_ARE_REMEMBERED: Duration = Duration::from_secs(900);
const KEEPS_CRASHING_FROM: u32 = 3;
const RECOVERED_AFTER: Duration = Duration::from_secs(300);

/// Until when a pod that is Ready between its crashes still counts as crashing.
pub fn keeps_crashing_until(record: &NodeStatus, mirror: &Mirror) -> Option<Time> {
    record.crashes.filter(|crashes| crashes.count >= KEEPS_CRASHING_FROM).map(|_| mirror.since + RECOVERED_AFTER)
}

impl Machine<'_, '_> {
    fn passed_its_trial_at(&self, until: Second) -> Time {
        Time::from(until) - seconds(self.scene.spec.probation_seconds)
    }

    pub(super) fn judge_probation(&mut self, until: Second, witnesses: &Witnesses) {
        let until = until.min(self.end_of_a_new_probation());
        self.member.record.state = State::OnProbation(until);
        let is_suspect = |pod: &&Mirror| {
            !self.member.may_be_ready(pod) && pod.since < until.into() && self.member.role != Role::Skipped
        };
        let Some(pod) = self.member.resting_pod().filter(is_suspect) else {
            return self.end_a_probation_that_is_over();
        };

        let in_sight_since = self.member.in_sight_since(self.scene);
        let is_of_this_spell = |time: Time| time + ROUNDING >= pod.since;
        let crash = pod.crashed.filter(|time| is_of_this_spell(*time));
        let earlier = self.member.record.crashes.filter(|crashes| crash.is_some_and(|time| time > crashes.last));
        let (due, what) = match (crash, earlier) {
            // Whatever took the node or the API away may have taken the pod too.
            _ if pod.since < in_sight_since + BOOTING => (self.scene.deadline(in_sight_since), "stays unready"),
            (Some(_), Some(_)) => (pod.since + CRASHED_AGAIN, "keeps crashing"),
            (Some(_), None) if pod.crash_looping => (pod.since + STAYS_UNREADY, "keeps crashing"),
            _ if pod.obstacle.is_some() => (pod.since + STAYS_UNREADY, "stays unready"),
            // After one restart, or a reboot, it has as long to start as it had at first.
            _ if crash.is_some() || is_of_this_spell(pod.started) => (self.scene.deadline(pod.since), "stays unready"),
            _ => (pod.since + STAYS_UNREADY, "stays unready"),
        };
        if !self.wait_until(due) {
            return self.member.waits.push(Wait::Verdict { until: due });
        }
        let due = match witnesses.blame(self.scene, &self.member, pod, earlier.map_or(0, |crashes| crashes.count)) {
            (Blame::Own, _) => due,
            (Blame::SharedUntil(recovery), _) => self.scene.deadline(recovery),
            (Blame::Shared, with) => {
                self.member.waits.push(Wait::SharedFault(with));
                self.effects.alarms.push(self.scene.now + LOOK_AGAIN);
                return self.end_a_probation_that_is_over();
            }
        };
        if !self.wait_until(due) {
            self.member.waits.push(Wait::Verdict { until: due });
        } else if self.room.changes > 0 || self.member.record.looks.is_some() {
            let words: Vec<_> = pod.complaint.as_deref().into_iter().chain(self.remark()).collect();
            let message = format!("the pod passed its trial, but {what}: {}", words.join("; "));
            self.fail_on_probation(until, Cause::new(Reason::RevisionFailed, message));
        }
    }

    pub(super) fn end_a_probation_that_is_over(&mut self) {
        let record = &mut self.member.record;
        if matches!(record.state, State::OnProbation(until) if Time::from(until) <= self.scene.now) {
            record.state = State::Settled;
            let content = record.content().map(str::to_owned);
            record.failure.take_if(|failure| content.as_ref() == Some(&failure.digest));
        }
    }

    /// The node is looked at first, because only it knows what its manifest replaced.
    pub(super) fn fail_on_probation(&mut self, until: Second, cause: Cause) {
        self.record_failure(cause, true);
        let (passed, grace) = (self.passed_its_trial_at(until), self.member.mirror.map_or(0, |mirror| mirror.grace));
        let (deployed, record) = (self.member.deployed(), &mut self.member.record);
        self.effects.findings.push(Finding::FailedLate { revision: record.current_revision, passed });
        record.state = State::Failed(Box::new(Change {
            from: deployed.clone(),
            to: deployed,
            claim: Some(Claim::Restart { grace, served: false }),
            confirmation: None,
            probation: Some(until),
            step: Step::Verify(Trial { since: self.scene.now, steady: None }),
        }));
        (record.target_revision, record.seen) = (record.current_revision, Seen::Outdated);
    }

    /// However often the kubelet restarts it before it is Ready again, that is one crash.
    pub(super) fn count_crashes(&mut self) {
        let (now, before) = (self.scene.now, self.member.record.crashes);
        let Some(pod) = self.member.current_mirror().filter(|pod| before.is_some() || pod.crashed.is_some()) else {
            return;
        };
        let is_remembered = |time: Time| time >= pod.created && now < time + CRASHES_ARE_REMEMBERED;
        let mut crashes = before.filter(|crashes| is_remembered(crashes.last));
        let passed = self.member.record.state.probation().map(|until| self.passed_its_trial_at(until));
        let counts_from = passed.unwrap_or_default().max(self.member.in_sight_since(self.scene) + BOOTING);
        let is_news =
            |time: &Time| is_remembered(*time) && *time > counts_from && crashes.is_none_or(|it| *time > it.last);
        if let Some(last) = pod.crashed.filter(is_news)
            && self.member.is_serving()
            && (before.is_some() || self.room.crash_records > 0)
        {
            crashes = Some(Crashes { count: crashes.map_or(0, |crashes| crashes.count).saturating_add(1), last });
        }
        self.effects.alarms.extend(crashes.map(|crashes| crashes.last + CRASHES_ARE_REMEMBERED));
        self.member.record.crashes = crashes;
    }
}
