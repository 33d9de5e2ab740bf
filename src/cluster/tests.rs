//! Statuses and events in the forms that the kubelet, containerd and CRI-O give them.

use super::{
    kubelet_words::{remark, without_durations},
    views::{self, PodView},
};
use crate::rollout::{Mirror, Obstacle, WorkerState};
use serde_json::{Value, json};

const SECRET: &str = "hunter2";
const NO_COMMAND: &str = "container create failed: executable file `/this-pod-only-pulls-the-image` not found";

fn view(metadata: Value, spec: Value, mut container: Value) -> PodView {
    (container["name"], container["ready"], container["restartCount"]) = (json!("web"), json!(false), json!(0));
    let pod = json!({"metadata": metadata, "spec": spec, "status": {"containerStatuses": [container]}});
    PodView::of(serde_json::from_str(&pod.to_string()).unwrap()).unwrap()
}

fn mirror_of(mut declared: Value, container: Value) -> Mirror {
    declared["name"] = json!("web");
    let metadata = json!({"annotations": {"kubernetes.io/config.mirror": "1", "kubernetes.io/config.hash": "1"}});
    let PodView::Mirror(mirror) = view(metadata, json!({"nodeName": "a", "containers": [declared]}), container) else {
        unreachable!()
    };
    (*mirror).clone()
}

fn puller(volumes: Value, container: Value) -> WorkerState {
    let labels =
        json!({"app.kubernetes.io/component": "puller", "staticpod.dev/set": "a", "staticpod.dev/set-uid": "1"});
    let spec = json!({"containers": [], "volumes": volumes});
    let PodView::Worker { worker, .. } = view(json!({"labels": labels}), spec, container) else { unreachable!() };
    worker.state.clone()
}

fn waiting(reason: &str, message: &str) -> Value {
    json!({"state": {"waiting": {"reason": reason, "message": message}}})
}

fn ended(reason: &str, message: &str) -> Value {
    json!({"state": {"terminated": {"exitCode": 3, "reason": reason, "message": message}}})
}

#[test]
fn elapsed_times_are_left_out() {
    assert_eq!(without_durations("last seen active 3m5.12s ago; 3 pods"), "last seen active a while ago; 3 pods");
}

#[test]
fn only_a_message_that_is_known_to_be_the_kubelets_is_passed_on() {
    let from_a_file =
        json!({"env": [{"name": "A", "valueFrom": {"fileKeyRef": {"key": "A", "path": "a", "volumeName": "v"}}}]});
    let ends_in_a_secret =
        json!({"terminationMessagePath": "/key", "volumeMounts": [{"name": "v", "mountPath": "/key"}]});
    for (declared, status, complaint) in [
        (json!({}), waiting("PostStartHookError", SECRET), "is waiting: PostStartHookError"),
        (json!({}), waiting("ReasonOfTomorrow", SECRET), "is waiting: ReasonOfTomorrow"),
        (json!({}), ended("Error", SECRET), "exited with code 3 (Error)"),
        (json!({}), ended("StartError", "no such file"), "could not start: no such file"),
        (json!({}), waiting("ErrImagePull", "not found"), "is waiting: ErrImagePull: not found"),
        (from_a_file, waiting("RunContainerError", SECRET), "could not start: RunContainerError"),
        (ends_in_a_secret, ended("StartError", SECRET), "exited with code 3 (StartError)"),
    ] {
        assert_eq!(mirror_of(declared, status).complaint.unwrap(), format!("container web {complaint}"));
    }
}

#[test]
fn a_probe_is_explained_in_our_own_words() {
    for (detail, words) in [
        ("HTTP probe failed with statuscode: 404", ": HTTP probe failed with statuscode: 404"),
        ("Get \"http://[::1]:80/\": dial tcp [::1]:80: connect: connection refused", ": [::1]:80: connection refused"),
        ("command timed out: \"cat\" timed out after 1s", ": it timed out"),
        ("Get \"http://a/\": malformed HTTP response \"hunter2\"", ": the server does not speak HTTP"),
        ("Get \"http://a/hunter2\": EOF", ""),
        ("HTTP probe failed with statuscode: 404 hunter2", ""),
        ("dial tcp hunter2: connection refused", ": connection refused"),
        (SECRET, ""),
    ] {
        let said = remark("Unhealthy", &format!("Readiness probe failed: {detail}"));
        assert_eq!(said.unwrap(), format!("Readiness probe failed{words}"));
    }
    for reason in ["ProbeWarning", "FailedSync", "Failed", "ReasonOfTomorrow"] {
        assert_eq!(remark(reason, SECRET), None);
    }
    assert_eq!(remark("FailedPostStartHook", SECRET).unwrap(), "FailedPostStartHook");
}

#[test]
fn what_cri_o_reports_with_no_restart_is_an_obstacle_unless_it_is_only_slow() {
    let wrong_command = "container create failed: executable file `serf` not found in $PATH";
    let mirror = mirror_of(json!({}), waiting("CreateContainerError", wrong_command));
    assert_eq!(mirror.obstacle, Some(Obstacle::NoContainer));
    assert_eq!(
        mirror.complaint.unwrap(),
        format!("container web could not start: CreateContainerError: {wrong_command}")
    );
    for (reason, message, obstacle) in [
        ("SignatureValidationFailed", "", Some(Obstacle::NoImage)),
        ("CreateContainerConfigError", "container has runAsNonRoot", Some(Obstacle::NoContainer)),
        ("CreateContainerError", "context deadline exceeded", None),
        ("CreateContainerError", "error reserving ctr name a for id b: name is reserved", None),
        ("CreateContainerError", "failed to reserve container name \"a\": name \"a\" is reserved for \"b\"", None),
        ("ContainerCreating", "", None),
    ] {
        assert_eq!(mirror_of(json!({}), waiting(reason, message)).obstacle, obstacle, "{reason}: {message}");
    }
}

#[test]
fn a_puller_has_pulled_only_once_its_own_command_is_what_fails() {
    let volumes = || json!([{"name": "a", "image": {"reference": "a:1"}}]);
    let mut started = ended("StartError", "");
    started["imageID"] = json!("sha256:1");
    for (volumes, status) in [
        (json!([]), started),
        (json!([]), waiting("CreateContainerError", NO_COMMAND)),
        (volumes(), waiting("CreateContainerError", NO_COMMAND)),
    ] {
        assert_eq!(puller(volumes, status), WorkerState::Pulled);
    }
    for (volumes, reason, message) in [
        (json!([]), "SignatureValidationFailed", "Source image rejected"),
        (json!([]), "CreateContainerError", "SignatureValidationFailed: Source image rejected"),
        (json!([]), "RegistryUnavailable", "image pull failed"),
        (volumes(), "CreateContainerError", "failed to mkdir \"\""),
    ] {
        assert_eq!(puller(volumes, waiting(reason, message)), WorkerState::CannotPull(format!("{reason}: {message}")));
    }
}

fn tryout(role: &str, status: Value) -> WorkerState {
    let labels = json!({"app.kubernetes.io/component": role, "staticpod.dev/set": "a", "staticpod.dev/set-uid": "1"});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web"}]}, "status": status});
    let view = PodView::of(serde_json::from_str(&pod.to_string()).unwrap());
    let Some(PodView::Worker { worker, .. }) = view else { unreachable!() };
    worker.state.clone()
}

#[test]
fn a_tryout_fails_only_by_its_own_fault_and_never_in_its_own_words() {
    let of = |mut container: Value| {
        (container["name"], container["ready"], container["restartCount"]) = (json!("web"), json!(false), json!(0));
        json!({"containerStatuses": [container]})
    };
    for role in ["check", "rehearsal", "surge"] {
        for status in [ended("Error", SECRET), ended("ReasonOfTomorrow", SECRET)] {
            let state = tryout(role, of(status));
            assert!(matches!(&state, WorkerState::Failed(how) if !how.contains(SECRET)), "{state:?}");
        }
        let turned_away = ["OutOfmemory", "Evicted", "Terminated"].map(|it| json!({"phase": "Failed", "reason": it}));
        for status in turned_away.into_iter().chain([of(ended("Unknown", "")), of(ended("ContainerStatusUnknown", ""))])
        {
            let state = tryout(role, status);
            assert!(matches!(state, WorkerState::Unsafe(_) | WorkerState::Reported(_)), "{state:?}");
        }
    }
}

#[test]
fn a_kubelet_checks_who_may_use_an_image_from_1_35() {
    let checks = |version| {
        let node = json!({"status": {"nodeInfo": {"kubeletVersion": version}}});
        views::node(serde_json::from_value(node).unwrap()).checks_pull_rights
    };
    assert_eq!(["v1.34.3", "v1.35.0+rke2r1", "v1.36.1-eks-1", ""].map(checks), [false, true, true, false]);
}
