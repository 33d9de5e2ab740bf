//! What has become of the disposable pod that does a job.

use super::{Node, Worker, WorkerState, scene::Scene};
use crate::api::{Cause, Job, Reason, Report, Time, names, seconds};

pub(super) use names::{INSTALLER, PULLER};

const LONGEST_PAUSE_SECONDS: u32 = 30;
/// One or two lost pods are a drain or a clean-up, and nothing to report.
const DISAPPEARING_FROM_TRY: u32 = 3;

pub(super) struct Progress {
    /// Its pod has started, so it is too late to withdraw it.
    pub is_running: bool,
    /// When the next try is due, unless something happens first.
    pub next_try: Option<Time>,
    pub setback: Option<Cause>,
}

pub(super) fn doubled(first: u32, times: u32, last: u32) -> u32 {
    first.saturating_mul(2u32.saturating_pow(times)).min(last)
}

pub(super) fn pod_name(scene: &Scene, role: &str, node: &str, job: &Job) -> String {
    names::worker_pod(role, scene.seen.set.name(), node, &job.id, job.tries)
}

pub(super) fn worker<'a>(scene: &Scene<'a>, role: &str, node: &str, job: &Job) -> Option<&'a Worker> {
    let worker = scene.seen.cluster.workers.get(&pod_name(scene, role, node, job));
    worker.map(AsRef::as_ref).filter(|worker| worker.set_uid == scene.seen.set.id())
}

/// The operator before us may have died between recording the try and creating its pod. If each
/// one only recorded a new try, a run of short lives would never get a pod created.
pub(super) fn may_be_uncreated(scene: &Scene, role: &str, node: &str, job: &Job) -> bool {
    let since = scene.seen.watching_since;
    job.launched.is_some_and(|launched| launched < since) && scene.now < since + seconds(1) && {
        let pod = pod_name(scene, role, node, job);
        !scene.seen.cluster.workers.contains_key(&pod) && !scene.seen.denied.contains_key(&pod)
    }
}

pub(super) fn progress(scene: &Scene, role: &str, node: &Node, job: &Job) -> Progress {
    let name = &node.facts.name;
    let waiting = |next_try, setback: Option<Cause>| Progress {
        is_running: false,
        next_try,
        setback: setback.or(job.setback.clone()),
    };
    let Some(launched) = job.launched.filter(|_| !may_be_uncreated(scene, role, name, job)) else {
        return waiting(Some(scene.now), None);
    };
    // A lost installer may have done its work, and the kubelet takes a second to show that.
    let after_a_pause = launched + seconds(doubled(1, job.tries.saturating_sub(2), LONGEST_PAUSE_SECONDS));
    let deadline = scene.deadline(launched.max(node.since));
    let stuck = |state: &str| {
        let message = format!(
            "the {role} is still {state} after nodeTimeoutSeconds; check the node's kubelet and container runtime"
        );
        (deadline <= scene.now).then(|| Cause::new(Reason::InstallerStuck, message))
    };
    let pod = pod_name(scene, role, name, job);

    match worker(scene, role, name, job).filter(|worker| !worker.deleting).map(|worker| &worker.state) {
        None if let Some(why) = scene.seen.denied.get(&pod) => {
            let message = format!("the API refuses to create the {role}: {}", why.replace(&pod, role));
            waiting(Some(after_a_pause), Some(Cause::new(Reason::InstallerDenied, message)))
        }
        None => {
            let message = format!("{role}s keep disappearing; stop whatever deletes the operator's pods on this node");
            let often = after_a_pause <= scene.now && job.tries >= DISAPPEARING_FROM_TRY;
            waiting(Some(after_a_pause), often.then(|| Cause::new(Reason::InstallerDisappearing, message)))
        }
        Some(WorkerState::Reported(Report::Failed(error))) => waiting(
            Some(after_a_pause),
            Some(Cause::new(Reason::InstallerFailed, format!("the {role} failed: {error}"))),
        ),
        // The kubelet tries a pull again by itself, and its words alternate as it does.
        Some(WorkerState::CannotPull(error)) => {
            let known = job.setback.as_ref().is_some_and(|setback| setback.reason == Reason::ImagePullFailed);
            let cause = Cause::new(Reason::ImagePullFailed, format!("the {role} cannot get its image: {error}"));
            // A new installer may have another image: the operator's own, as it is by then.
            waiting((role == INSTALLER).then_some(deadline), (!known).then_some(cause))
        }
        Some(WorkerState::Pending(state)) => waiting(Some(deadline), stuck(state)),
        // The machine times a tryout.
        Some(WorkerState::Running) if [INSTALLER, PULLER].contains(&role) => {
            Progress { is_running: scene.now < deadline, ..waiting(Some(deadline), stuck("running")) }
        }
        Some(_) => Progress { is_running: true, ..waiting(None, None) },
    }
}
