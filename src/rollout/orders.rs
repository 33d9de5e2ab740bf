//! The actions that reach a node: its installer, and the nudge that spares it the kubelet's back-off.

use super::{
    Action, WorkerState,
    errand::{self, INSTALLER},
    members::{Member, Target},
    pass::Pass,
};
use crate::api::{Attempt, ExistingManifest, Fence, Goal, Manifest, Order, Permit, Phase, Task, Time, seconds};
use std::time::Duration;

/// The kubelet has seldom seen the old pod stop sooner than this after the installer's creation.
const FIRST_NUDGE: Duration = Duration::from_millis(1200);
const QUICK_NUDGES: Duration = Duration::from_millis(250);
/// Past the old pod's grace period and this, the kubelet's own retry has come.
const LAST_NUDGE_SECONDS: u32 = 15;

pub(super) fn launch(pass: &mut Pass, member: &mut Member, target: Option<&Target>) {
    let drift = member.may_overwrite(pass.spec);
    let (node, keep) = (member.name(), member.state.digest.clone());
    let foreign = member.state.manifest == Manifest::Foreign && pass.spec.adopts();
    let Some(Attempt { phase: Phase::Installing { task, number, errand }, grace, fallback, .. }) =
        &mut member.state.attempt
    else {
        return;
    };
    let absent = pass.spec.existing_manifest != ExistingManifest::Require;
    let ours = Permit { ours: true, edited: drift, deleted: drift, ..Permit::default() };
    let install = |target: &Target| Goal::Install { content: target.content.clone(), restart: *task == Task::Restart };
    let (goal, over) = match task {
        Task::Inspect => (None, Permit::default()),
        Task::Create => (target.map(install), Permit { absent, deleted: drift, ..Permit::default() }),
        Task::Replace | Task::Restart => (target.map(install), Permit { absent, foreign, ..ours }),
        Task::RollBack => (keep.clone().map(|digest| Goal::Restore { digest }), ours),
        Task::Remove => (Some(Goal::Remove), Permit { deleted: true, ..ours }),
        Task::Confirm => (Some(Goal::Confirm), Permit::default()),
        Task::Refresh => (Some(Goal::Refresh), Permit { ours: true, ..Permit::default() }),
        Task::Revert => {
            (member.state.live.clone().map(|digest| Goal::Revert { digest }), Permit { edited: true, ..ours })
        }
    };
    let revision =
        target.filter(|_| matches!(goal, Some(Goal::Install { .. }))).map(|target| target.revision.name.clone());
    let writes = matches!(goal, Some(Goal::Install { .. } | Goal::Refresh));
    let live = member.live.as_ref().filter(|_| writes);
    let patience = pass.fallback_seconds(*grace);
    let arms = fallback.as_mut().filter(|_| writes).map(|time| *time = pass.now + seconds(patience)).is_some();
    let set = pass.seen.set;
    let order = Order {
        set: set.name().into(),
        namespace: set.pod_namespace().into(),
        manifest_path: set.manifest_path(),
        fence: Fence { number: *number, id: errand.id.clone() },
        goal: goal.unwrap_or(Goal::Inspect),
        over,
        keep,
        live: live.map(|files| files.content.clone()),
        fallback: arms.then_some(patience),
    };
    pass.needs_live_view |= task.disrupts();
    let pod = errand::launch(pass, INSTALLER, node, errand);
    let live = live.map(|files| files.name.into());
    pass.actions.push(Action::Install { pod, node: node.into(), task: *task, order: Box::new(order), revision, live });
}

/// The kubelet starts a replacement only once it has seen the old pod stop, and looks again only
/// after 10 s or more, unless an update for the pod arrives. A changed mirror pod is such an update.
pub(super) fn nudge(pass: &mut Pass, member: &Member) {
    let (Some(attempt), Some(mirror)) = (&member.state.attempt, member.mirror) else { return };
    let has_yet_to_run = |errand| {
        let installer = errand::worker(pass, &errand::pod_name(pass, INSTALLER, member.name(), errand));
        installer.is_some_and(|installer| matches!(installer.state, WorkerState::Pending(_)))
    };
    let start = match &attempt.phase {
        Phase::Installing { task, errand, .. }
            if task.stops_the_pod() && errand.tries > 0 && errand.setback.is_none() && !has_yet_to_run(errand) =>
        {
            errand.launched + FIRST_NUDGE
        }
        Phase::Verifying { since, .. } if member.current_mirror().is_none() => *since,
        _ => return,
    };
    let elapsed = pass.now.since(start);
    let removing = member.state.manifest == Manifest::Absent;
    if removing
        || !member.node_is_ready()
        || !pass.reached(start)
        || elapsed > seconds(attempt.grace.saturating_add(LAST_NUDGE_SECONDS))
    {
        return;
    }
    let period = if elapsed < seconds(3) { QUICK_NUDGES } else { seconds(1) };
    // Each nudge is its own time. One in the future is of another leader's clock.
    let last = mirror.nudge.as_ref().and_then(|value| value.parse().ok()).map(Time).filter(|last| *last <= pass.now);
    if last.is_none_or(|last| pass.reached(last + period)) {
        pass.reached(pass.now + period);
        pass.actions.push(Action::Nudge { node: member.name().into(), value: pass.now.0.to_string() });
    }
}
