//! What follows when a change has passed or failed.

use super::Machine;
use crate::{
    api::{Cause, Change, Deployed, Failure, Output, Reason, Rejected, Second, State, seconds},
    rollout::{effects::Finding, jobs},
};

const FIRST_RETRY_SECONDS: u32 = 600;
const LAST_RETRY_SECONDS: u32 = 7200;
const TAKEN_BACK: &str = "is taken back, and goes no further";

impl Machine<'_, '_> {
    pub(super) fn end_of_a_new_probation(&self) -> Second {
        (self.scene.now + seconds(self.scene.spec.probation_seconds)).into()
    }

    pub(super) fn succeed(&mut self) {
        let (name, until) = (self.member.name(), self.end_of_a_new_probation());
        let record = &mut self.member.record;
        let Some(change) = record.state.change().cloned() else { return };
        let is_live = record.is_on_live_trial();
        let (digest, live) = change.to.clone().map(|to| (to.manifest, to.live)).unzip();
        (record.digest, record.live) = (digest, live.flatten());
        let (number, content) = (record.target_revision.take(), record.digest.as_ref().and_then(|it| it.digest()));
        // The manual's "revision that the node last ran well" outlasts an edit.
        record.current_revision = if content.is_some() { number } else { record.current_revision };
        record.overwrite &= content.is_none();
        record.failure.take_if(|failure| content == Some(&failure.digest) && !failure.late);
        let failure_stands = record.failure.is_some();
        record.output.take_if(|output| outdates(&change, output, failure_stands));
        let is_a_late_retry = record.failure.as_ref().is_some_and(|failure| content == Some(&failure.digest));
        let begins_probation = change.replaces_a_manifest() || (is_a_late_retry && change.probation.is_none());
        record.state = State::at_rest(if begins_probation { Some(until) } else { change.probation });

        let what = number.map_or("its earlier manifest".into(), |number| format!("revision {number}"));
        let (reason, what) = match record.failure.is_some() && !is_a_late_retry {
            _ if is_live => ("LiveVolumesUpdated", "the new content of its live volumes".into()),
            true => ("NodeRolledBack", what),
            false => ("NodeUpdated", what),
        };
        self.effects.tell(reason, format!("{name} is available with {what}"));
        self.effects.findings.extend(self.member.has_latest().then_some(Finding::LatestWorks));
        self.end_a_probation_that_is_over();
    }

    pub(super) fn fail_the_trial(&mut self, complaint: Option<&str>) {
        let Some(change) = self.member.record.state.change() else { return };
        self.fail_the_trial_with(match self.member.record.is_on_live_trial() {
            true => Cause::new(Reason::LiveUpdateFailed, complaint.unwrap_or("the kubelet shows no pod")),
            false => self.cause(Reason::RevisionFailed, complaint, change),
        });
    }

    pub(super) fn fail_the_trial_with(&mut self, cause: Cause) {
        let Some(change) = self.member.record.state.change().cloned() else { return };
        if self.member.record.is_on_live_trial() {
            self.fail_the_live_content(cause.reason, TAKEN_BACK, &cause.message);
        } else if self.blames_the_renewal(&cause) {
            self.member.record.output = Some(Box::new(Output::StaticPod));
        } else if let Some(until) = change.probation.filter(|_| !change.replaces_a_manifest()) {
            // A restart on probation is no way to be rid of it.
            return self.fail_on_probation(until, cause);
        } else {
            self.record_failure(cause, false);
        }
        self.member.record.state = State::Failed(Box::new(change));
    }

    /// The local fallback has undone a change. That is news only to the change that awaited a confirmation.
    pub(super) fn fell_back(&mut self, undone: &Deployed, account: &str) {
        let words = format!("no confirmation had reached the node, and it undid the change by itself; {account}");
        let record = &mut self.member.record;
        let is_the_change = |change: &Change| {
            change.fallback().is_some() && change.to.as_ref().is_some_and(|to| to.manifest == undone.manifest)
        };
        match record.state.clone() {
            State::Changing(change) if change.is_live() && change.to.as_ref() == Some(undone) => {
                self.fail_the_live_content(Reason::LiveUpdateFailed, TAKEN_BACK, &words);
            }
            State::Changing(change) if !change.is_live() && is_the_change(&change) => {
                self.record_failure(self.cause(Reason::FellBack, Some(&words), &change), false);
            }
            _ => {
                let is_unexplained = |failure: &&mut Failure| {
                    undone.manifest.digest() == Some(&failure.digest)
                        && failure.cause.reason == Reason::ManifestNotPickedUp
                };
                if let Some(failure) = record.failure.as_mut().filter(is_unexplained) {
                    failure.cause = Cause::new(Reason::FellBack, words);
                }
            }
        }
    }

    pub(super) fn fail_the_live_content(&mut self, reason: Reason, fate: &str, words: &str) {
        let message = format!(
            "{}: the new content of the live volumes {fate}; correct it, or, if the node was at fault, mend that and send a retry request: {words}",
            self.member.name()
        );
        let cause = Cause::new(reason, message);
        self.member.record.output = Some(Box::new(Output::StaticPod));
        self.effects.needs_a_fresh_read = true;
        self.effects.warn(cause.reason, cause.message.clone());
        self.effects.findings.push(Finding::LiveFailed(cause));
    }

    /// The kubelet's last warning about the pod, which tells of a failing probe.
    pub(super) fn remark(&self) -> Option<&str> {
        let remark = self.scene.seen.cluster.remarks.get(self.member.name());
        remark.filter(|remark| self.member.may_be_current(&remark.hash)).map(|remark| remark.words.as_str())
    }

    fn cause(&self, reason: Reason, complaint: Option<&str>, change: &Change) -> Cause {
        let refused = complaint.is_some() && self.member.mirror.is_some_and(|mirror| mirror.refused);
        let words: Vec<_> = complaint.into_iter().chain(self.remark().filter(|_| !refused)).collect();
        match words[..] {
            [_, ..] => Cause::new(reason, words.join("; ")),
            // The fallback's own manifest was picked up from that folder.
            [] if change.fallback().is_some() => Cause::new(
                Reason::ManifestNotPickedUp,
                "the kubelet shows no new pod, so the change may have cut it off from the API; if so, the node's local fallback undoes it",
            ),
            [] => {
                let path = self.scene.seen.set.manifest_path();
                let message = format!(
                    "the kubelet shows no pod for {path}; check that its staticPodPath is that folder, and look in its log for a refused manifest or mirror pod"
                );
                Cause::new(Reason::ManifestNotPickedUp, message)
            }
        }
    }

    /// Only the latest revision halts the rollout. An overtaken one is no failure, though its node may still go back.
    pub(super) fn record_failure(&mut self, cause: Cause, late: bool) {
        let (now, name, is_the_latest) = (self.scene.now, self.member.name(), self.member.is_getting_the_latest());
        self.effects.needs_a_fresh_read = true;
        let record = &mut self.member.record;
        let Some(digest) = record.content().map(str::to_owned) else { return };
        record.output = Some(Box::new(Output::StaticPod));
        if !is_the_latest {
            if late || cause.reason == Reason::FellBack {
                self.effects.warn(cause.reason, format!("{name} is failing on an earlier revision: {cause}"));
            }
            // An undo comes before this news, and must not hide it from the history.
            let undone = Finding::FailedLate { revision: record.target_revision, passed: now };
            self.effects.findings.extend((cause.reason == Reason::FellBack).then_some(undone));
            let is_worth_keeping =
                if late { self.room.late_failures > 0 } else { record.origin() != record.digest.as_ref() };
            record.rejected = is_worth_keeping.then(|| Rejected { digest, until: now + seconds(FIRST_RETRY_SECONDS) });
            return;
        }
        self.record_failure_of_the_latest(&digest, cause, late);
    }

    pub(super) fn record_failure_of_the_latest(&mut self, digest: &str, cause: Cause, late: bool) {
        let (now, name, record) = (self.scene.now, self.member.name(), &mut self.member.record);
        let Some(revision) = self.scene.status.latest_revision else { return };
        self.effects.needs_a_fresh_read = true;
        self.effects.warn(cause.reason, format!("{name} is failing on revision {revision}: {cause}"));
        let earlier = record.failure.as_ref().filter(|failure| failure.digest == digest);
        if late && earlier.is_none() && self.room.late_failures == 0 {
            return;
        }
        let (count, late) = earlier.map_or((0, late), |earlier| (earlier.count, late || earlier.late));
        let retry_at = now + seconds(jobs::doubled(FIRST_RETRY_SECONDS, count, LAST_RETRY_SECONDS));
        let (digest, count) = (digest.into(), count.saturating_add(1));
        record.failure = Some(Failure { revision, digest, cause, count, retry_at, late });
    }
}

/// What failed can be read about until something new has worked in its place.
fn outdates(change: &Change, output: &Output, failure_stands: bool) -> bool {
    let [from, to] = [&change.from, &change.to].map(|side| side.as_ref().map(|it| &it.manifest));
    // A change that the local fallback undid ends as a restart does, but leaves a saved log.
    let is_a_restart = change.stopped_a_serving_pod() && !matches!(output, Output::Saved(_));
    from != to || (!failure_stands && (change.from != change.to || is_a_restart))
}
