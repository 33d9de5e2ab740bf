//! What a kubelet says, made fit for status: with nothing that changes by itself, and nothing that
//! a user's program printed, which could be a Secret. Only what is known to be safe is passed on.

use k8s_openapi::api::core::v1::{
    Container, ContainerStateTerminated, ContainerStateWaiting, ContainerStatus, PodSpec, PodStatus,
};
use std::net::SocketAddr;

/// The reasons for which a container waits for its image. CRI-O alone gives the last two.
pub(super) const IMAGE_REASONS: [&str; 7] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "ImageInspectError",
    "RegistryUnavailable",
    "SignatureValidationFailed",
];
/// The reasons for which a container with an image has not run.
pub(super) const START_REASONS: [&str; 3] = ["CreateContainerConfigError", "CreateContainerError", "RunContainerError"];
/// The events whose text comes from the kubelet, the runtime or a plugin.
const PLAIN_EVENTS: [&str; 8] = [
    "FailedMount",
    "FailedMapVolume",
    "FailedCreatePodSandBox",
    "FailedCreatePodContainer",
    "FailedPodSandBoxStatus",
    "FailedValidation",
    "NetworkNotReady",
    "Preempting",
];

/// Replaces Go durations, such as the one in "pleg was last seen active 3m5.1s ago".
pub(super) fn without_durations(text: &str) -> String {
    let is_duration = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_digit())
            && word.ends_with('s')
            && word.chars().all(|c| c.is_ascii_digit() || ".hms".contains(c))
    };
    text.split(' ').map(|word| if is_duration(word) { "a while" } else { word }).collect::<Vec<_>>().join(" ")
}

/// The status of a user's pod, with no message that its programs or its files may have had a part in.
pub(super) fn scrubbed(spec: &PodSpec, mut status: PodStatus) -> PodStatus {
    for container in status.init_container_statuses.iter_mut().chain(&mut status.container_statuses).flatten() {
        let mut declared = spec.init_containers.iter().flatten().chain(&spec.containers);
        let start_is_plain = declared.any(|it| it.name == container.name && !reads_a_file_to_start(it));
        for state in container.state.iter_mut().chain(&mut container.last_state) {
            if let Some(ContainerStateWaiting { reason, message }) = &mut state.waiting {
                let reason = reason.as_deref().unwrap_or_default();
                let is_plain = IMAGE_REASONS.contains(&reason) || (start_is_plain && START_REASONS.contains(&reason));
                message.take_if(|_| !is_plain);
            }
            if let Some(ContainerStateTerminated { reason, message, .. }) = &mut state.terminated {
                message.take_if(|_| !start_is_plain || reason.as_deref() != Some("StartError"));
            }
        }
    }
    status
}

/// The kubelet adds the termination file to any error of the runtime's, and the runtime quotes a
/// command, into which a variable may have been read from a file.
fn reads_a_file_to_start(container: &Container) -> bool {
    let ends_in_a_volume = |path: &String| container.termination_message_path.as_ref() == Some(path);
    container.volume_mounts.iter().flatten().any(|mount| ends_in_a_volume(&mount.mount_path))
        || container.env.iter().flatten().any(|it| it.value_from.as_ref().is_some_and(|it| it.file_key_ref.is_some()))
}

pub(super) fn waiting(state: &ContainerStateWaiting) -> String {
    let parts: Vec<_> =
        [&state.reason, &state.message].into_iter().flatten().map(|part| without_durations(part)).collect();
    parts.join(": ")
}

pub(super) fn exit(state: &ContainerStateTerminated) -> String {
    match (state.reason.as_deref(), &state.message) {
        (Some("StartError"), Some(message)) => format!("could not start: {message}"),
        (reason, _) => format!("exited with code {} ({})", state.exit_code, reason.unwrap_or("no reason given")),
    }
}

/// How the container last ended, unless that was its node going down.
pub(super) fn last_exit(container: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    let exit =
        [&container.state, &container.last_state].into_iter().find_map(|state| state.as_ref()?.terminated.as_ref());
    exit.filter(|exit| !exit.reason.as_ref().is_some_and(|reason| reason.ends_with("Unknown")))
}

/// Why the kubelet's admission turned the pod away.
pub(super) fn refusal(status: &PodStatus) -> Option<String> {
    let reason = status.reason.as_deref().filter(|_| status.phase.as_deref() == Some("Failed"))?;
    let says_nothing_of_the_pod = matches!(reason, "Terminated" | "NodeShutdown");
    (!says_nothing_of_the_pod).then(|| format!("{reason}: {}", status.message.as_deref().unwrap_or_default()))
}

pub(super) fn complaint(container: &ContainerStatus) -> Option<String> {
    let state = container.state.as_ref().filter(|_| !container.ready)?;
    let waiting_for = state.waiting.as_ref().map(|state| (state.reason.as_deref().unwrap_or_default(), state));
    let what = match (waiting_for, last_exit(container)) {
        (Some(("CrashLoopBackOff", _)), Some(ended)) => format!("{} and is in CrashLoopBackOff", exit(ended)),
        (Some((reason, state)), _) if START_REASONS.contains(&reason) => format!("could not start: {}", waiting(state)),
        (Some((_, state)), _) => format!("is waiting: {}", waiting(state)),
        (None, Some(ended)) => exit(ended),
        (None, None) => "is running, but is not ready".into(),
    };
    Some(format!("container {} {what}", container.name))
}

/// A warning event about a pod, if it adds to what the pod's status says.
pub(super) fn remark(reason: &str, message: &str) -> Option<String> {
    match reason {
        "Unhealthy" => of_a_probe(message),
        "FailedPostStartHook" => Some(reason.into()),
        _ => PLAIN_EVENTS.contains(&reason).then(|| format!("{reason}: {}", without_durations(message))),
    }
}

/// The detail may be a command's output, or may quote a server. So it only chooses among our own words.
fn of_a_probe(message: &str) -> Option<String> {
    const FAULTS: [(&str, &str); 8] = [
        ("connection refused", "connection refused"),
        ("connection reset", "connection reset"),
        ("no route to host", "no route to host"),
        ("HTTP response to HTTPS client", "the server does not speak HTTPS"),
        ("malformed HTTP", "the server does not speak HTTP"),
        ("deadline exceeded", "it timed out"),
        ("timed out", "it timed out"),
        ("timeout", "it timed out"),
    ];
    let probe = ["Readiness", "Liveness", "Startup"].into_iter().find(|probe| message.starts_with(probe))?;
    let detail = message.split_once(": ").map_or("", |(_, detail)| detail);
    let code = detail.strip_prefix("HTTP probe failed with statuscode: ").and_then(|code| code.parse::<u16>().ok());
    let code = code.filter(|code| (100..600).contains(code));
    let address =
        detail.split_once("dial tcp ").and_then(|(_, rest)| rest.split_once(": ")?.0.parse::<SocketAddr>().ok());
    let fault = FAULTS.into_iter().find(|(theirs, _)| detail.contains(theirs));
    let parts = [
        Some(format!("{probe} probe failed")),
        code.map(|code| format!("HTTP probe failed with statuscode: {code}")),
        address.map(|address| address.to_string()),
        fault.map(|(_, ours)| ours.into()),
    ];
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join(": "))
}
