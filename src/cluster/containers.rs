//! What a pod's container statuses mean, under containerd and under CRI-O.

use super::kubelet_words::{self as words, IMAGE_REASONS};
use crate::{
    api::{Report, names},
    rollout::{Obstacle, WorkerState},
};
use k8s_openapi::api::core::v1::{ContainerStateWaiting, ContainerStatus, Pod, PodStatus};
use serde::de::DeserializeOwned;

/// What either runtime says of a creation that is only slow.
const PASSING: [&str; 4] = ["deadline exceeded", "is reserved", "system load", "context canceled"];

pub(super) fn all(status: &PodStatus) -> impl Iterator<Item = &ContainerStatus> {
    status.init_container_statuses.iter().chain(&status.container_statuses).flatten()
}

pub(super) fn waiting(container: &ContainerStatus) -> Option<&ContainerStateWaiting> {
    container.state.as_ref()?.waiting.as_ref()
}

/// What keeps a container from running with no restart to show for it. CRI-O finds a wrong command as
/// it creates the container, and may check a signature only then.
pub(super) fn obstacle(container: &ContainerStatus) -> Option<Obstacle> {
    let state = waiting(container)?;
    let says = |words: &&str| state.message.as_ref().is_some_and(|message| message.contains(words));
    match state.reason.as_deref()? {
        reason if IMAGE_REASONS.contains(&reason) => Some(Obstacle::NoImage),
        "CreateContainerError" if ["SignatureValidationFailed", "ImageVolumeMountFailed"].iter().any(says) => {
            Some(Obstacle::NoImage)
        }
        "CreateContainerError" | "CreateContainerConfigError" if !PASSING.iter().any(says) => {
            Some(Obstacle::NoContainer)
        }
        _ => None,
    }
}

pub(super) fn installer(status: &PodStatus, deleting: bool) -> WorkerState {
    reporter(status, deleting, WorkerState::Reported)
}

pub(super) fn inquiry(status: &PodStatus, deleting: bool) -> WorkerState {
    reporter(status, deleting, WorkerState::Answered)
}

pub(super) fn examiner(status: &PodStatus, deleting: bool) -> WorkerState {
    reporter(status, deleting, WorkerState::Examined)
}

/// A pod of our own program, whose termination message is its result.
fn reporter<T: DeserializeOwned>(status: &PodStatus, deleting: bool, ended: fn(T) -> WorkerState) -> WorkerState {
    let state = all(status).next().and_then(|container| container.state.as_ref());
    match state.map(|state| (&state.terminated, &state.running)) {
        Some((Some(exit), _)) => {
            let report = exit.message.as_ref().and_then(|message| serde_json::from_str(message).ok());
            match report {
                Some(report) => ended(report),
                None if deleting => WorkerState::Running,
                None => WorkerState::Reported(Report::Failed(format!("it {}", words::exit(exit)))),
            }
        }
        Some((None, Some(_))) => WorkerState::Running,
        _ => not_started(status),
    }
}

/// A puller's containers cannot start, by design. Getting that far shows that the images are there.
pub fn puller(pod: &Pod, status: &PodStatus) -> WorkerState {
    let has_image_volumes = pod.spec.as_ref().is_some_and(|spec| spec.volumes.iter().flatten().next().is_some());
    let has_images = |container: &ContainerStatus| match waiting(container) {
        // A runtime that cannot mount an image fails here too.
        Some(state) if obstacle(container) == Some(Obstacle::NoContainer) => {
            !has_image_volumes || state.message.as_ref().is_some_and(|it| it.contains(names::NO_COMMAND))
        }
        Some(state) => state.reason.as_deref() == Some("RunContainerError"),
        None => !container.image_id.is_empty(),
    };
    let unmountable = all(status).find(|it| obstacle(it) == Some(Obstacle::NoContainer) && !has_images(it));
    match unmountable.and_then(waiting) {
        Some(state) => WorkerState::CannotPull(words::waiting(state)),
        None if all(status).next().is_some() && all(status).all(has_images) => WorkerState::Pulled,
        None => not_started(status),
    }
}

pub(super) fn not_started(status: &PodStatus) -> WorkerState {
    if status.phase.as_deref() == Some("Failed") {
        return WorkerState::Reported(Report::Failed(
            words::refusal(status).unwrap_or_else(|| "the node stopped it".into()),
        ));
    }
    match all(status).filter(|container| obstacle(container) == Some(Obstacle::NoImage)).find_map(waiting) {
        Some(state) => WorkerState::CannotPull(words::waiting(state)),
        None => WorkerState::Pending(
            all(status)
                .find_map(waiting)
                .map_or("Pending".into(), |state| format!("Pending ({})", words::waiting(state))),
        ),
    }
}
