//! Judges a renewal, step by step. Its restart is a change like any other, which the rest of the machine judges.

use super::{Machine, trial::BOOTING};
use crate::{
    api::{
        Cause, CertificateReport, Change, Job, Reason, Renewal, RenewalFailure, RenewalStep as Step, Time, Use,
        names::RENEWER, seconds,
    },
    conditions::some_of,
    rollout::{certificates, jobs},
};

const FIRST_RETRY_SECONDS: u32 = 600;
const LAST_RETRY_SECONDS: u32 = 7200;

enum Next {
    Stay,
    Go(Step),
    /// With the reason.
    PutBack(String),
    Fail(String),
    End,
}

fn failure(why: &str) -> Cause {
    Cause::new(Reason::RenewalFailed, format!("the renewal of its certificates failed: {why}"))
}

fn put_back(renewal: &mut Renewal, why: &str, now: Time) {
    renewal.fault = Some(failure(&format!("the old ones are put back, because {why}")));
    renewal.go_to(Step::PutBack(None), now);
}

impl Machine<'_, '_> {
    pub(super) fn follow_the_renewal(&mut self) {
        let Some(mut renewal) = self.member.record.renewal().cloned() else { return self.forget_what_is_settled() };
        let next = match renewal.step.clone() {
            _ if !self.member.node_is_ready() => Next::Stay,
            Step::Write(job) => self.judge_the_writing(&mut renewal, job),
            Step::Watch => self.judge_the_pod(&renewal),
            Step::Restart(_) => self.judge_the_restart(&renewal, Next::Go(Step::Prove)),
            Step::Prove => self.judge_the_proof(&renewal),
            Step::PutBack(job) => self.judge_the_way_back(&mut renewal, job),
            Step::Recover(_) => self.judge_the_restart(&renewal, Next::End),
        };
        match next {
            Next::Stay => {}
            Next::Go(step) => renewal.go_to(step, self.scene.now),
            Next::PutBack(why) => {
                self.effects.needs_a_fresh_read = true;
                put_back(&mut renewal, &why, self.scene.now);
            }
            Next::Fail(why) => return self.end_the_renewal(renewal.fault.or(Some(failure(&why)))),
            Next::End => return self.end_the_renewal(renewal.fault.clone().or(self.leftover(&renewal))),
        }
        self.effects.alarms.push(self.deadline_of(&renewal));
        let has_moved_on = self.member.record.renewal().is_some_and(|it| it.since != renewal.since);
        self.member.record.certificates.get_or_insert_default().renewal = Some(renewal);
        if has_moved_on && self.member.record.renewal().is_some_and(|it| it.step == Step::Watch) {
            self.follow_the_renewal();
        }
    }

    /// A failure stands only while there is something to try again.
    fn forget_what_is_settled(&mut self) {
        let is_wanted = certificates::is_wanted(self.scene, &self.member);
        self.member.record.certificates.iter_mut().for_each(|state| _ = state.failure.take_if(|_| !is_wanted));
    }

    fn deadline_of(&self, renewal: &Renewal) -> Time {
        // A renewer may wait over a minute for the program.
        self.scene.deadline(renewal.since.max(self.member.node.since)) + seconds(90)
    }

    /// For a renewer that has not reported. It would hold up its whole group, and writing late does no harm.
    fn await_the_renewer(&mut self, renewal: &mut Renewal) -> Next {
        let is_late = self.deadline_of(renewal) <= self.scene.now;
        let (Step::Write(Some(job)) | Step::PutBack(Some(job))) = &mut renewal.step else {
            return if is_late { Next::Fail("the kubelet shows no pod".into()) } else { Next::Stay };
        };
        job.setback = jobs::progress(self.scene, RENEWER, self.member.node, job).setback;
        let why = job.setback.as_ref().map_or("the renewer did not end in time", |it| &it.message);
        if is_late { Next::Fail(why.into()) } else { Next::Stay }
    }

    fn judge_the_writing(&mut self, renewal: &mut Renewal, job: Option<Job>) -> Next {
        let (files, refusal, inventory) = match job.and_then(|job| self.report_of(RENEWER, &job)) {
            Some(CertificateReport::Renewed { files, refusal, inventory }) => (files, refusal, inventory),
            Some(CertificateReport::Failed(why)) => return Next::Fail(why.clone()),
            _ => return self.await_the_renewer(renewal),
        };
        let usage = certificates::usage(&self.member).unwrap_or_default();
        self.take_in_the_inventory(inventory, usage.started);
        renewal.fault = refusal.as_deref().map(failure);
        self.announce(files);
        if certificates::call_for_a_restart(&inventory.certificates, self.scene.now) {
            Next::Go(Step::Restart(self.member.record.manifest.clone()))
        } else if renewal.served && files.iter().any(|file| usage.use_of(file) != Some(Use::Companion)) {
            Next::Go(Step::Watch)
        } else {
            Next::End
        }
    }

    fn announce(&mut self, files: &[String]) {
        let names = Vec::from_iter(files.iter().filter_map(|file| file.rsplit('/').next()));
        let copies = names.iter().any(|name| name.ends_with("admin.conf"));
        let copies = if copies { "; copies of admin.conf elsewhere have to be fetched again" } else { "" };
        if !names.is_empty() {
            let message = format!("{} has new certificates in {}{copies}", self.member.name(), some_of(&names));
            self.effects.tell("CertificatesRenewed", message);
        }
    }

    /// A pod that was not restarted is Ready until its probe has had time to say otherwise.
    fn judge_the_pod(&mut self, renewal: &Renewal) -> Next {
        // Whatever else has changed the pod has its own trial.
        let Some(pod) = self.member.resting_pod() else { return Next::End };
        let in_sight_since = self.member.in_sight_since(self.scene);
        let proof = seconds(self.scene.settings.min_ready_seconds.saturating_add(pod.probing));
        let has_rebooted = pod.since < self.member.node.since + BOOTING;
        let has_crashed = pod.crashed.is_some_and(|time| time >= renewal.began.whole_seconds()) && !has_rebooted;
        if has_crashed || (!pod.ready && (!has_rebooted || self.deadline_of(renewal) <= self.scene.now)) {
            Next::PutBack("the pod did not stay Ready with the new ones".into())
        } else if pod.ready && self.wait_until(renewal.since.max(in_sight_since) + proof) {
            self.effects.needs_a_fresh_read = true;
            Next::End
        } else {
            Next::Stay
        }
    }

    fn judge_the_restart(&mut self, renewal: &Renewal, then: Next) -> Next {
        let record = &self.member.record;
        let is_getting_ready = (record.tryouts.is_some() || record.is_preparing()) && record.problem.is_none();
        if record.is_busy() {
            Next::Stay
        } else if !self.member.has_our_manifest() || record.blocked.is_some() {
            Next::Fail(
                "the pod still holds the old ones, and cannot be restarted until its manifest is ours to write".into(),
            )
        } else if !certificates::awaits_a_restart(&self.member) {
            then
        } else if self.deadline_of(renewal) <= self.scene.now && !is_getting_ready {
            let why = record.problem.as_ref().map_or("too many other nodes are out of service", |it| &it.cause.message);
            Next::Fail(format!("the pod has yet to be restarted, because {why}"))
        } else {
            Next::Stay
        }
    }

    fn judge_the_proof(&mut self, renewal: &Renewal) -> Next {
        let state = self.member.record.certificates.as_deref();
        let has_looked = state.and_then(|it| it.looked).is_some_and(|(time, _)| time >= renewal.since);
        let could_not = state.is_some_and(|it| !it.inventory.faults.is_empty());
        match certificates::known(&self.member).iter().find(|it| it.needs_a_restart()) {
            _ if !has_looked && self.scene.now < self.deadline_of(renewal) => Next::Stay,
            Some(old) if has_looked && !could_not && renewal.served => {
                Next::PutBack(format!("the pod does not serve what is in {} even after a restart", old.path))
            }
            _ => Next::End,
        }
    }

    fn judge_the_way_back(&mut self, renewal: &mut Renewal, job: Option<Job>) -> Next {
        let why = match job.and_then(|job| self.report_of(RENEWER, &job)) {
            Some(CertificateReport::Read(inventory)) => {
                self.take_in_the_inventory(inventory, certificates::usage(&self.member).and_then(|it| it.started));
                let record = &self.member.record;
                return if record.is_left_failed() {
                    Next::Go(Step::Recover(record.manifest.clone()))
                } else {
                    Next::End
                };
            }
            Some(CertificateReport::Failed(why)) => why.clone(),
            _ => match self.await_the_renewer(renewal) {
                Next::Fail(why) => why,
                other => return other,
            },
        };
        renewal.fault = None;
        Next::Fail(format!("the new ones did not work, and the old ones could not be put back: {why}"))
    }

    /// It would otherwise begin again at once, and for ever.
    fn leftover(&self, renewal: &Renewal) -> Option<Cause> {
        let (_, left) = certificates::ours(self.scene, &self.member).find(|(due, _)| *due <= renewal.began)?;
        Some(failure(&format!("{} is not seen to be renewed and in use; read the pod's log", left.path)))
    }

    fn end_the_renewal(&mut self, fault: Option<Cause>) {
        let (now, name) = (self.scene.now, self.member.name());
        let state = self.member.record.certificates.get_or_insert_default();
        let count = state.failure.as_ref().map_or(0, |failure| failure.count);
        let retry_at = now + seconds(jobs::doubled(FIRST_RETRY_SECONDS, count, LAST_RETRY_SECONDS));
        fault.iter().for_each(|cause| self.effects.warn(cause.reason, format!("{name}: {cause}")));
        state.failure = fault.map(|cause| RenewalFailure { cause, count: count.saturating_add(1), retry_at });
        // What was put back has been written since the request, and must not pass for renewed.
        state.asked = state.asked.and(state.failure.as_ref()).map(|failure| failure.retry_at);
        state.renewal = None;
    }

    /// Whether a failed restart, or a failed tryout before it, is the renewal's doing and not the revision's.
    pub(super) fn blames_the_renewal(&mut self, cause: &Cause) -> bool {
        let record = &mut self.member.record;
        let is_another_change = record.state.change().is_some_and(Change::replaces_a_manifest);
        let renewal = record.certificates.as_mut().and_then(|it| it.renewal.as_mut());
        let Some(renewal) = renewal.filter(|it| it.served && matches!(it.step, Step::Restart(_)) && !is_another_change)
        else {
            return false;
        };
        put_back(renewal, &format!("the pod failed with the new ones: {cause}"), self.scene.now);
        self.effects.needs_a_fresh_read = true;
        true
    }
}
