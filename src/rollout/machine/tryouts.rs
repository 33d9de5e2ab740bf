//! Judges a check, a rehearsal or a surge's second pod by what the kubelet shows of it.

use super::Machine;
use crate::{
    api::{Cause, Output, Reason, Run, Surge, Tryout, Tryouts, When, seconds},
    rollout::{Mirror, Worker, WorkerState, effects::Finding, jobs, live, tryouts},
};
use std::time::Duration;

/// A program may answer its probe and then find something wrong.
const STAYS_READY: Duration = Duration::from_secs(2);
/// A pod that has not started by then is asked about, because only an event tells of a missing hostPath.
const SLOW_TO_START: Duration = Duration::from_secs(4);
const MISSING_PATH: &str = "hostPath type check failed";
/// Trouble of our own that comes back this often will not pass.
const MOST_TRIES: u32 = 3;
/// A pod of other content than the second one's may never pass that one's probe.
const PROOF_IS_WAIVED_AFTER: Duration = Duration::from_secs(30);

enum Verdict {
    Passed,
    Failed(String),
    LeftOut(String),
}

impl<'a> Machine<'_, 'a> {
    fn worker(&self, tryout: Tryout, job: &crate::api::Job) -> Option<&'a Worker> {
        jobs::worker(self.scene, tryout.role(), self.member.name(), job).filter(|worker| !worker.deleting)
    }

    pub(super) fn follow_the_tryout(&mut self) {
        let Some(mut progress) = self.member.record.tryouts.take() else { return };
        let verdict = progress.run.as_mut().and_then(|run| self.judge(run));
        if let Some(verdict) = verdict
            && let Some(Run { tryout, job, .. }) = progress.run.take()
        {
            progress.past = Some(tryout);
            match (verdict, progress.of.manifest.digest()) {
                (Verdict::Passed, Some(digest)) if tryout == Tryout::Surge => {
                    self.member.record.surge = Some(Box::new(Surge { digest: digest.into(), job }));
                }
                (Verdict::Passed, _) => {}
                (Verdict::LeftOut(why), _) => {
                    self.effects.findings.push(Finding::LeftOut { node: self.member.name().into(), tryout, why });
                }
                (Verdict::Failed(how), _) => return self.fail(&progress, tryout, &how, Output::Tryout { tryout, job }),
            }
        }
        self.member.record.tryouts = Some(progress);
    }

    fn judge(&mut self, run: &mut Run) -> Option<Verdict> {
        let (scene, role, in_sight_since) = (self.scene, run.tryout.role(), self.member.in_sight_since(self.scene));
        let launched = run.job.launched.filter(|_| self.member.node_is_ready())?;
        let since = run.since.take();
        let check = if let Tryout::Check(index) = run.tryout { scene.spec.checks.get(index) } else { None };
        match (self.worker(run.tryout, &run.job).map(|worker| &worker.state), check) {
            (Some(WorkerState::Failed(how)), _) => return Some(Verdict::Failed(how.clone())),
            (Some(WorkerState::Unsafe(why)), None) => return Some(Verdict::LeftOut(why.clone())),
            (Some(WorkerState::Passed), _) if run.tryout == Tryout::Rehearsal => {
                let since = *run.since.insert(since.unwrap_or(scene.now));
                return self.wait_until(since + STAYS_READY).then_some(Verdict::Passed);
            }
            (Some(WorkerState::Passed | WorkerState::Relieved), _) => return Some(Verdict::Passed),
            (Some(WorkerState::Running), Some(check)) => {
                let since = in_sight_since.max(*run.since.insert(since.unwrap_or(scene.now)));
                let words = || format!("did not end within {} s; see its timeoutSeconds", check.timeout_seconds);
                return self.wait_until(since + seconds(check.timeout_seconds)).then(|| Verdict::Failed(words()));
            }
            (Some(WorkerState::Running), None) => {
                let is_late = self.wait_until(scene.deadline(launched.max(in_sight_since)));
                return is_late.then(|| Verdict::Failed("was not Ready within nodeTimeoutSeconds".into()));
            }
            (Some(WorkerState::Pending(_)), _) if self.wait_until(launched + SLOW_TO_START) => {
                self.effects.needs_a_fresh_read = true;
                self.effects.alarms.push(scene.now + SLOW_TO_START.max(scene.now.since(launched) / 2));
                let remark = scene.seen.cluster.remarks.get(&jobs::pod_name(scene, role, self.member.name(), &run.job));
                if let Some(remark) = remark.filter(|remark| remark.words.contains(MISSING_PATH)) {
                    return Some(Verdict::Failed(format!("could not start: {}", remark.words)));
                }
            }
            _ => {}
        }
        run.job.setback = jobs::progress(scene, role, self.member.node, &run.job).setback;
        // Without its image nothing could be installed either, and whoever deletes it will stop.
        let lasts =
            |setback: &&Cause| !matches!(setback.reason, Reason::ImagePullFailed | Reason::InstallerDisappearing);
        let setback = run.job.setback.as_ref().filter(lasts).filter(|_| check.is_none() && run.job.tries >= MOST_TRIES);
        let is_starting =
            matches!(self.worker(run.tryout, &run.job), Some(Worker { state: WorkerState::Pending(_), .. }));
        let has_failed_again = !is_starting || setback.is_some_and(|it| it.reason == Reason::InstallerStuck);
        setback.filter(|_| has_failed_again).map(|setback| Verdict::LeftOut(setback.message.clone()))
    }

    /// A verdict on anything but what the node is to get now, or has on trial, is no news.
    fn fail(&mut self, Tryouts { of, when, live, .. }: &Tryouts, tryout: Tryout, how: &str, output: Output) {
        let what = format!("{} {how}", tryout.in_words(&self.scene.spec.checks));
        let untouched = || Cause::new(tryout.reason(), format!("nothing was changed, because {what}"));
        let is_the_latest = self.member.latest.as_ref().is_some_and(|latest| latest.deployed() == *of);
        let news = live::news(self.scene, &self.member);
        match (when, of.manifest.digest()) {
            (When::After, _) if tryouts::after(self.scene, &self.member).is_some_and(|due| due.progress.of == *of) => {
                self.fail_the_trial_with(Cause::new(tryout.reason(), format!("the pod was Ready, but {what}")));
            }
            (When::Before, _) if *live && news.is_some_and(|files| of.live.as_deref() == Some(files.digest())) => {
                self.fail_the_live_content(tryout.reason(), "goes no further", &untouched().message);
            }
            (When::Before, _) if !live && self.blames_the_renewal(&Cause::new(tryout.reason(), &what)) => {}
            (When::Before, Some(digest)) if !live && is_the_latest => {
                self.record_failure_of_the_latest(digest, untouched(), false)
            }
            _ => return,
        }
        self.member.record.output = Some(Box::new(output));
    }

    /// A second pod that is gone is not made again: the kubelet's own probe then speaks for the first.
    pub(super) fn follow_the_surge(&mut self) {
        let Some(surge) = &self.member.record.surge else { return };
        let state = self.worker(Tryout::Surge, &surge.job).map(|worker| &worker.state);
        if !matches!(state, Some(WorkerState::Running | WorkerState::Passed | WorkerState::Relieved)) {
            // A lagging watch must not be taken for a lost pod.
            (self.member.record.surge, self.effects.needs_a_fresh_read) = (None, true);
            if let Some(progress) = self.member.record.tryouts.as_mut().filter(|it| it.past == Some(Tryout::Surge)) {
                progress.past = Some(Tryout::Rehearsal);
            }
        }
    }

    /// On a shared port, the kubelet's probe may have been answered by the second pod.
    pub(super) fn answers_for_itself(&mut self, pod: &Mirror) -> bool {
        let Some(surge) = &self.member.record.surge else { return true };
        let is_proven = self.worker(Tryout::Surge, &surge.job).is_some_and(|it| it.state == WorkerState::Relieved);
        is_proven
            || (self.member.record.content() != Some(&surge.digest)
                && self.wait_until(pod.since + PROOF_IS_WAIVED_AFTER))
    }

    /// Whether the trial has no `After` check left to pass. If it has, that is begun.
    pub(super) fn has_passed_its_checks(&mut self) -> bool {
        let Some(due) = tryouts::after(self.scene, &self.member) else { return true };
        // A failed trial may have failed one of them, so only a retry ends it.
        if !self.member.record.state.has_failed() {
            self.member.record.tryouts = Some(Box::new(due.progress));
        }
        false
    }
}
