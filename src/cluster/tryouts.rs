//! What the status of a check's, a rehearsal's or a surge's pod means. Its programs are the user's, so
//! nothing that they printed is passed on.

use super::{containers, kubelet_words as words};
use crate::{
    api::{Report, names, one_line},
    rollout::{Obstacle, WorkerState},
};
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, PodSpec, PodStatus};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Goal {
    End,
    Serve,
}

fn exit_of(container: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    container.state.as_ref()?.terminated.as_ref()
}

fn interrupted(why: impl Into<String>) -> WorkerState {
    WorkerState::Reported(Report::Failed(why.into()))
}

pub(super) fn state(spec: &PodSpec, status: &PodStatus, goal: Goal) -> WorkerState {
    if spec.active_deadline_seconds == Some(names::STOPPED) {
        return WorkerState::Stopped;
    }
    let is_lost = |container: &ContainerStatus| exit_of(container).is_some() && words::last_exit(container).is_none();
    match status.reason.as_deref().filter(|_| status.phase.as_deref() == Some("Failed")) {
        Some(reason) if goal == Goal::Serve && (reason.starts_with("OutOf") || reason == "Evicted") => {
            return WorkerState::Unsafe(format!("the node has no room for a second pod ({reason})"));
        }
        Some(reason) => return interrupted(format!("the node stopped it ({reason})")),
        None if containers::all(status).any(is_lost) => return interrupted("its node went down"),
        None => {}
    }
    let ours = |name: &str| containers::all(status).find(|container| container.name == name);
    if let Some(exit) = ours(names::PREFLIGHT).and_then(exit_of).filter(|exit| exit.exit_code != 0) {
        return match exit.message.as_ref().filter(|_| exit.reason.as_deref() == Some("Error")) {
            Some(why) => WorkerState::Unsafe(one_line(why, 400)),
            None => interrupted(format!("its first container {}", words::exit(exit))),
        };
    }
    let prover = ours(names::PROVER);
    if let Some(exit) = prover.and_then(exit_of) {
        return interrupted(format!("its prover {}", words::exit(exit)));
    }

    let status = &words::scrubbed(spec, status.clone());
    let is_the_users = |container: &&ContainerStatus| !names::OUR_CONTAINERS.contains(&container.name.as_str());
    let main = || status.container_statuses.iter().flatten().filter(is_the_users);
    let is_main = |container: &ContainerStatus| main().any(|it| it.name == container.name);
    for container in containers::all(status).filter(is_the_users) {
        let subject = if goal == Goal::End { String::new() } else { format!("ended: container {} ", container.name) };
        match (exit_of(container), containers::waiting(container)) {
            (Some(exit), _) if exit.exit_code == 0 && goal == Goal::End => return WorkerState::Passed,
            (Some(exit), _) if exit.exit_code == 0 && !is_main(container) => {}
            (Some(exit), _)
                if exit.reason.as_deref() == Some("OOMKilled") && goal == Goal::Serve && !has_a_memory_limit(spec) =>
            {
                return WorkerState::Unsafe("the node ran out of memory".into());
            }
            (Some(exit), _) => return WorkerState::Failed(format!("{subject}{}", words::exit(exit))),
            (None, Some(waiting)) if containers::obstacle(container) == Some(Obstacle::NoContainer) => {
                return WorkerState::Failed(format!("{subject}could not start: {}", words::waiting(waiting)));
            }
            (None, _) => {}
        }
    }
    let runs = |container: &ContainerStatus| container.state.as_ref().is_some_and(|state| state.running.is_some());
    let is_ready = goal == Goal::Serve && main().next().is_some() && main().all(|container| container.ready);
    match prover {
        Some(prover) if prover.ready => WorkerState::Relieved,
        _ if is_ready && prover.is_none_or(|prover| prover.started == Some(true)) => WorkerState::Passed,
        _ if containers::all(status).filter(is_the_users).any(runs) => WorkerState::Running,
        _ => containers::not_started(status),
    }
}

fn has_a_memory_limit(spec: &PodSpec) -> bool {
    let resources = spec.containers.iter().map(|container| &container.resources).chain([&spec.resources]);
    resources.flatten().filter_map(|resources| resources.limits.as_ref()).any(|limits| limits.contains_key("memory"))
}
