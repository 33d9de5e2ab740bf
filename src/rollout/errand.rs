//! Keeps one disposable pod going until its work is done, whatever becomes of each try.

use super::{Node, Worker, WorkerState, pass::Pass};
use crate::api::{Cause, Errand, Reason, Report, names, seconds};

pub(super) const INSTALLER: &str = "installer";
pub(super) const PULLER: &str = "puller";

const LONGEST_PAUSE_SECONDS: u32 = 30;
/// One or two lost pods are a drain or a clean-up, and nothing to report.
const DISAPPEARING_FROM_TRY: u32 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    Running,
    /// No pod has started, or none that still runs.
    Waiting,
    /// The same, and it is time for the next try.
    Due,
}

pub(super) fn new(pass: &mut Pass) -> Errand {
    Errand { id: pass.new_id(), tries: 0, launched: pass.now, setback: None }
}

pub(super) fn doubled(first: u32, times: u32, last: u32) -> u32 {
    first.saturating_mul(2u32.saturating_pow(times)).min(last)
}

pub(super) fn pod_name(pass: &Pass, role: &str, node: &str, errand: &Errand) -> String {
    names::worker_pod(role, pass.seen.set.name(), node, &errand.id, errand.tries)
}

pub(super) fn worker<'a>(pass: &Pass<'a>, pod: &str) -> Option<&'a Worker> {
    pass.seen.cluster.workers.get(pod).map(AsRef::as_ref).filter(|worker| worker.set_uid == pass.seen.set.id())
}

/// The operator before us may have died between recording the try and creating its pod. If each
/// one only recorded a new try, a run of short lives would never get a pod created.
fn may_be_uncreated(pass: &Pass, role: &str, node: &str, errand: &Errand) -> bool {
    let since = pass.seen.watching_since;
    errand.launched < since && !pass.reached(since + seconds(1)) && {
        let pod = pod_name(pass, role, node, errand);
        !pass.seen.cluster.workers.contains_key(&pod) && !pass.seen.denied.contains_key(&pod)
    }
}

/// Records what has become of the last try.
pub(super) fn assess(pass: &Pass, role: &str, node: &Node, errand: &mut Errand) -> Standing {
    if errand.tries == 0 || may_be_uncreated(pass, role, &node.facts.name, errand) {
        return Standing::Due;
    }
    let pod = pod_name(pass, role, &node.facts.name, errand);
    // A lost installer may have done its work, and the kubelet takes a second to show that.
    let pause = seconds(doubled(1, errand.tries.saturating_sub(2), LONGEST_PAUSE_SECONDS));
    let after_pause = || if pass.reached(errand.launched + pause) { Standing::Due } else { Standing::Waiting };
    let overdue = || pass.reached(pass.deadline(errand.launched.max(node.since)));
    let stuck = |state: &str| {
        Cause::new(
            Reason::InstallerStuck,
            format!(
                "the {role} is still {state} after nodeTimeoutSeconds; check the node's kubelet and container runtime"
            ),
        )
    };

    let (standing, setback) = match worker(pass, &pod).filter(|worker| !worker.deleting).map(|worker| &worker.state) {
        None => match pass.seen.denied.get(&pod) {
            Some(why) => {
                let message = format!("the API refuses to create the {role}: {}", why.replace(&pod, role));
                (after_pause(), Some(Cause::new(Reason::InstallerDenied, message)))
            }
            None => {
                let standing = after_pause();
                let message =
                    || format!("{role}s keep disappearing; stop whatever deletes the operator's pods on this node");
                let often = standing == Standing::Due && errand.tries >= DISAPPEARING_FROM_TRY;
                (standing, often.then(|| Cause::new(Reason::InstallerDisappearing, message())))
            }
        },
        Some(WorkerState::Reported(Report::Failed(error))) => {
            (after_pause(), Some(Cause::new(Reason::InstallerFailed, format!("the {role} failed: {error}"))))
        }
        // The kubelet tries a pull again by itself, and its words alternate as it does.
        Some(WorkerState::CannotPull(error)) => {
            let known = errand.setback.as_ref().is_some_and(|setback| setback.reason == Reason::ImagePullFailed);
            // A new installer may have another image: the operator's own, as it is by then.
            let standing = if role == INSTALLER && overdue() { Standing::Due } else { Standing::Waiting };
            (
                standing,
                (!known)
                    .then(|| Cause::new(Reason::ImagePullFailed, format!("the {role} cannot get its image: {error}"))),
            )
        }
        Some(WorkerState::Pending(state)) if overdue() => (Standing::Due, Some(stuck(state))),
        Some(WorkerState::Running) if overdue() => (Standing::Due, Some(stuck("running"))),
        Some(WorkerState::Pending(_)) => (Standing::Waiting, None),
        Some(WorkerState::Running | WorkerState::Reported(_) | WorkerState::Pulled) => (Standing::Running, None),
    };
    errand.setback = setback.or(errand.setback.take());
    standing
}

/// Begins the next try, and returns its pod's name.
pub(super) fn launch(pass: &mut Pass, role: &str, node: &str, errand: &mut Errand) -> String {
    if errand.tries > 0 {
        // A lagging watch must not be taken for a lost pod.
        pass.needs_live_view = true;
        if may_be_uncreated(pass, role, node, errand) {
            return pod_name(pass, role, node, errand);
        }
        if role == INSTALLER && errand.setback.is_none() {
            pass.tell("InstallerRecreated", format!("{node}: the installer is gone, so it is created again"));
        }
    }
    errand.tries = errand.tries.saturating_add(1);
    errand.launched = pass.now;
    pod_name(pass, role, node, errand)
}
