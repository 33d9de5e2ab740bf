//! The kubelet starts a replacement only once it has seen the old pod stop, and looks again only
//! after 10 s or more, unless an update for the pod arrives. A changed mirror pod is such an update.

use crate::{
    api::{Change, Installer, Manifest, Minor, Step, Time, seconds},
    rollout::{
        Action, Node, WorkerState,
        effects::Effects,
        jobs::{self, INSTALLER},
        members::Member,
        scene::Scene,
    },
};
use std::time::Duration;

/// The kubelet has seldom seen the old pod stop sooner than this after the installer's creation.
const FIRST_NUDGE: Duration = Duration::from_millis(1200);
/// The kubelet's own pace, at which it asks whether the old pod's volumes are unmounted. The first nudge comes just
/// after it first asks, so each later one does too. Quicker ones would come just before, and waste a whole turn.
const QUICK_NUDGES: Duration = Duration::from_millis(300);
/// Past the old pod's grace period and this, the kubelet's own retry has come.
const LAST_NUDGE_SECONDS: u32 = 15;

/// From this version a kubelet drops an update of a mirror pod before it looks for the static pod.
const DEAF_FROM: Minor = Minor(1, 37);

/// A kubelet that loses the API with the pod hears nothing from us either, so there the installer nudges.
/// Never both: its nudge replaces the waiting pod, which ours may just have started.
pub(super) fn are_local(scene: &Scene, node: &Node, change: &Change) -> bool {
    let is_deaf = scene.settings.local_fallback || node.kubelet.is_some_and(|version| version.minor >= DEAF_FROM);
    let is_ours = change.to.as_ref().is_some_and(|to| to.manifest.digest().is_some());
    is_deaf && change.stopped_a_serving_pod() && is_ours
}

pub(super) fn nudge(scene: &Scene, member: &Member, effects: &mut Effects) {
    let (Some(change), Some(mirror), now) = (member.record.state.change(), member.mirror, scene.now) else { return };
    let has_yet_to_run = |job| {
        jobs::worker(scene, INSTALLER, member.name(), job).is_some_and(|it| matches!(it.state, WorkerState::Pending(_)))
    };
    let start = match &change.step {
        Step::Install(_) if are_local(scene, member.node, change) => None,
        Step::Install(Installer { task, job, .. })
            if task.stops_the_pod() && job.setback.is_none() && !has_yet_to_run(job) =>
        {
            job.launched.map(|launched| launched + FIRST_NUDGE)
        }
        Step::Verify(trial) if member.current_mirror().is_none() => Some(trial.since),
        _ => None,
    };
    let is_replacing = member.record.manifest != Manifest::Absent && member.node_is_ready();
    let Some(start) = start.filter(|_| is_replacing) else { return };
    let elapsed = now.since(start);
    if elapsed > seconds(change.grace().saturating_add(LAST_NUDGE_SECONDS)) {
        return;
    }
    let period = if elapsed < seconds(3) { QUICK_NUDGES } else { seconds(1) };
    // Each nudge is its own time. One in the future is of another leader's clock.
    let last = mirror.nudge.as_ref().and_then(|value| value.parse().ok()).map(Time).filter(|last| *last <= now);
    let due = last.map_or(start, |last| start.max(last + period));
    if due <= now {
        effects.actions.push(Action::Nudge { node: member.name().into(), value: now.0.to_string() });
    }
    effects.alarms.push(if due <= now { now + period } else { due });
}
