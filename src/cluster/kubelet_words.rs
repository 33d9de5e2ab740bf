//! What a kubelet says, made fit for status: with nothing that changes by itself, and nothing that
//! a user's program printed, which could be a Secret.

use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStateWaiting, ContainerStatus, PodStatus};

/// Replaces Go durations, such as the one in "pleg was last seen active 3m5.1s ago".
pub(super) fn without_durations(text: &str) -> String {
    let is_duration = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_digit())
            && word.ends_with('s')
            && word.chars().all(|c| c.is_ascii_digit() || ".hms".contains(c))
    };
    text.split(' ').map(|word| if is_duration(word) { "a while" } else { word }).collect::<Vec<_>>().join(" ")
}

pub(super) fn waiting(state: &ContainerStateWaiting) -> String {
    let parts: Vec<_> =
        [&state.reason, &state.message].into_iter().flatten().map(|part| without_durations(part)).collect();
    parts.join(": ")
}

pub(super) fn exit(state: &ContainerStateTerminated) -> String {
    let reason = state.reason.as_deref().unwrap_or("no reason given");
    match &state.message {
        // Only then are these the runtime's words, and not the program's.
        Some(message) if matches!(reason, "StartError" | "ContainerCannotRun") => format!("could not start: {message}"),
        _ => format!("exited with code {} ({reason})", state.exit_code),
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
    let what = match (&state.waiting, last_exit(container)) {
        (Some(state), Some(ended)) if state.reason.as_deref() == Some("CrashLoopBackOff") => {
            format!("{} and is in CrashLoopBackOff", exit(ended))
        }
        (Some(state), _) => format!("is waiting: {}", waiting(state)),
        (None, Some(ended)) => exit(ended),
        (None, None) => "is running, but is not ready".into(),
    };
    Some(format!("container {} {what}", container.name))
}

/// A warning event about a pod, if it adds to what the pod's status says.
pub(super) fn remark(reason: &str, message: &str) -> Option<String> {
    const FROM_THE_KUBELET: [&str; 4] = ["HTTP probe failed", "Get \"", "dial tcp", "command timed out"];
    match reason {
        "Unhealthy" => {
            let (probe, detail) = message.split_once(": ").unwrap_or((message.trim_end_matches(':'), ""));
            let detail =
                detail.lines().next().filter(|detail| FROM_THE_KUBELET.iter().any(|start| detail.starts_with(start)));
            Some(detail.map_or(probe.into(), |detail| format!("{probe}: {detail}")))
        }
        "BackOff" | "Failed" | "MissingClusterDNS" | "DNSConfigForming" | "NodeNotReady" => None,
        hook if hook.ends_with("Hook") => Some(hook.into()),
        _ => Some(format!("{reason}: {}", without_durations(message))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn elapsed_times_are_left_out() {
        assert_eq!(
            without_durations("pleg was last seen active 3m5.12s ago; 3 pods"),
            "pleg was last seen active a while ago; 3 pods"
        );
    }

    #[test]
    fn a_probe_is_named_but_what_a_command_printed_is_not() {
        let http = "Readiness probe failed: HTTP probe failed with statuscode: 404";
        assert_eq!(remark("Unhealthy", http).unwrap(), http);
        assert_eq!(remark("Unhealthy", "Readiness probe failed: password=hunter2").unwrap(), "Readiness probe failed");
    }

    #[test]
    fn a_termination_message_of_the_users_program_is_left_out() {
        let state = ContainerStateTerminated {
            exit_code: 3,
            reason: Some("Error".into()),
            message: Some("hunter2".into()),
            ..Default::default()
        };
        assert_eq!(exit(&state), "exited with code 3 (Error)");
    }
}
