//! Judges a change by what the kubelet shows of the pod.

use super::Machine;
use crate::{
    api::{Change, Manifest, OnFailure, Seen, State, Steady, Step, Time, Trial, seconds},
    rollout::{Mirror, Obstacle},
};
use std::time::Duration;

/// A pod that turns unready so soon after its node came back is starting, and has lost nothing.
pub(super) const BOOTING: Duration = Duration::from_secs(10);
/// About as long as three restarts take, for a container that the runtime does not even make.
const CANNOT_START_FOR: Duration = Duration::from_secs(30);
const UNSTEADY: &str = "the pod did not stay Ready for minReadySeconds";
const NOT_ITS_OWN_ANSWER: &str = "the pod's probe was answered only by the surge's second pod";

impl Machine<'_, '_> {
    pub(super) fn judge_trial(&mut self, Trial { since, steady }: Trial) {
        let (scene, member) = (self.scene, &mut self.member);
        let Some(change) = member.record.state.change().cloned() else { return };
        let deadline = scene.deadline(since.max(member.in_sight_since(scene))) + seconds(change.grace());
        if member.record.manifest == Manifest::Absent {
            if member.mirror.is_none() || self.wait_until(deadline) {
                // The next look deletes the removed pod's files.
                (self.member.record.state, self.member.record.manifest) = (State::Settled, Manifest::Unknown);
                self.effects.tell("PodRemoved", format!("{}: the static pod is removed", self.member.name()));
            }
            return;
        }
        // A pod that was replaced behind our back is looked at, not judged.
        let is_replaced = member.mirror_changed();
        let mirror = member.current_mirror().filter(|_| !is_replaced);
        if let Some(mirror) = mirror {
            member.record.seen = Seen::Pod(mirror.hash.clone());
        }
        let ready = mirror.filter(|mirror| mirror.ready && member.node_is_ready());
        let is_in_doubt = ready.is_some_and(|mirror| !self.answers_for_itself(mirror));
        let member = &self.member;
        let steady = ready.filter(|_| !is_in_doubt).map(|mirror| {
            let stretch = mirror.since.0.wrapping_add(mirror.restarts.into());
            steady.filter(|steady| steady.stretch == stretch).unwrap_or(Steady { since: scene.now, stretch })
        });
        let (is_live, has_failed) = (member.record.is_on_live_trial(), member.record.state.has_failed());
        self.go_to(Step::Verify(Trial { since, steady }));
        if is_live && has_failed {
            return;
        }

        // A pod that was not restarted is Ready until its probe has had time to say otherwise.
        let probing = mirror.filter(|_| is_live).map_or(0, |mirror| mirror.probing);
        let proof = scene.settings.min_ready_seconds.saturating_add(probing);
        if steady.is_some_and(|steady| self.wait_until(steady.since.max(scene.seen.watching_since) + seconds(proof))) {
            if !self.has_passed_its_checks() {
                return;
            }
            // A lagging watch would hide a crash during those seconds.
            self.effects.needs_a_fresh_read |= proof > 0;
            return if change.confirmation.is_some() { self.go_to(Step::Verified) } else { self.succeed() };
        }
        // A pod that was Ready by the deadline may serve out its minReadySeconds.
        let is_in_time = steady.is_some_and(|steady| steady.since <= deadline);
        let awaits_a_look = is_replaced || self.member.may_have_fallen_back_at().is_some_and(|at| at <= scene.now);
        if has_failed || is_in_time || awaits_a_look || !self.member.node_is_ready() {
            return;
        }
        let refused = self.member.mirror.filter(|outgoing| change.stopped_a_serving_pod() && outgoing.refused);
        let witness = mirror.or(refused);
        let lost_readiness =
            is_live && mirror.is_some_and(|it| !it.ready && it.since > self.member.node.since + BOOTING);
        // On an empty node, a registry's outage costs nothing by being waited out.
        let obstacle = mirror.and_then(|it| it.obstacle);
        let is_stuck = obstacle.is_some_and(|it| it == Obstacle::NoContainer || change.stopped_a_serving_pod())
            && self.wait_until(since.max(self.member.in_sight_since(scene)) + CANNOT_START_FOR);
        let prolongs_an_outage = mirror.is_some_and(|it| self.has_crashed_too_often(it, &change, since));
        let is_hopeless = witness.is_some_and(|it| it.refused || it.crash_looping);
        if lost_readiness || is_stuck || prolongs_an_outage || is_hopeless || self.wait_until(deadline) {
            let otherwise = if is_in_doubt { NOT_ITS_OWN_ANSWER } else { UNSTEADY };
            self.fail_the_trial(witness.map(|mirror| mirror.complaint.as_deref().unwrap_or(otherwise)));
        }
    }

    /// The kubelet keeps a pod down for 10 s after its second crash, and going back is quicker than that.
    /// Each retry allows one crash more, so a pod that needs a few starts gets through in the end.
    fn has_crashed_too_often(&self, pod: &Mirror, change: &Change, since: Time) -> bool {
        let record = &self.member.record;
        let failure = record.failure.as_ref().filter(|failure| record.content() == Some(&failure.digest));
        let would_go_back = change.way_back().is_some() && self.scene.spec.strategy.on_failure == OnFailure::Rollback;
        // A reboot adds to the kubelet's count.
        let has_stayed_up = self.member.node.since <= since;
        let allowed = failure.map_or(0, |failure| failure.count).saturating_add(1);
        change.stopped_a_serving_pod() && would_go_back && has_stayed_up && pod.crashes > allowed
    }

    fn go_to(&mut self, step: Step) {
        if let Some(change) = self.member.record.state.change_mut() {
            change.step = step;
        }
    }
}
