//! Judges a change by what the kubelet shows of the pod.

use super::Machine;
use crate::{
    api::{Manifest, Seen, State, Steady, Step, Trial, seconds},
    rollout::Obstacle,
};
use std::time::Duration;

/// A pod that turns unready so soon after its node came back is starting, and has lost nothing.
pub(super) const BOOTING: Duration = Duration::from_secs(10);
/// About as long as three restarts take, for a container that the runtime does not even make.
const CANNOT_START_FOR: Duration = Duration::from_secs(30);
const UNSTEADY: &str = "the pod did not stay Ready for minReadySeconds";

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
        let steady = mirror.filter(|mirror| mirror.ready && member.node_is_ready()).map(|mirror| {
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
        let proof = scene.spec.min_ready_seconds.saturating_add(probing);
        if steady.is_some_and(|steady| self.wait_until(steady.since.max(scene.seen.watching_since) + seconds(proof))) {
            // A lagging watch would hide a crash during those seconds.
            self.effects.needs_a_fresh_read |= proof > 0;
            return if change.confirmation.is_some() { self.go_to(Step::Verified) } else { self.succeed() };
        }
        // A pod that was Ready by the deadline may serve out its minReadySeconds.
        let is_in_time = steady.is_some_and(|steady| steady.since <= deadline);
        if has_failed || is_in_time || is_replaced || !self.member.node_is_ready() {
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
        let is_hopeless = lost_readiness || is_stuck || witness.is_some_and(|it| it.refused || it.crash_looping);
        if is_hopeless || self.wait_until(deadline) {
            self.fail_the_trial(witness.map(|mirror| mirror.complaint.as_deref().unwrap_or(UNSTEADY)));
        }
    }

    fn go_to(&mut self, step: Step) {
        if let Some(change) = self.member.record.state.change_mut() {
            change.step = step;
        }
    }
}
