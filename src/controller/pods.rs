//! The specs of the pods that run our own program on nodes.

use super::workers::Image;
use crate::{
    api::{CertificateOrder, CertificateTask, Listing, Order, Place, Preconditions, Question, names},
    cluster::pod_specs::{confined, mount, no_pull_secret, on_node},
    node::{
        AUTHORITY_MOUNT, FALLBACK_VARIABLE, IDENTITY_MOUNTS, LEDGER_FORMAT, LIVE_MOUNT, NODE_ADDRESS_VARIABLE,
        NODE_PROCESSES, NOTES, ORDER_VARIABLE, POD_LOGS, REVISION_MOUNT,
    },
    revision::{entries, push},
    rollout::Loan,
    tryout::Draft,
};
use serde_json::{Value, json};
use std::path::Path;

/// The kubelet would expand $(...) in a node's values.
fn variable(name: &str, value: &Value) -> Value {
    json!({"name": name, "value": value.to_string().replace('$', "\\u0024")})
}

/// A container of our own program that may see the node's files.
fn as_root(name: &str, image: &Image, arguments: Value, capabilities: &[&str]) -> Value {
    let mut security = confined(0, capabilities);
    (security["runAsNonRoot"], security["seLinuxOptions"]) = (json!(false), json!({"type": "spc_t"}));
    // A rollback must not wait for a registry.
    json!({"name": name, "image": image.name, "imagePullPolicy": "IfNotPresent", "args": arguments, "securityContext": security})
}

/// A pod of our own program, which mounts the two folders that it writes.
fn writer(node: &str, place: &Place, order: &Value, image: &Image, arguments: Value) -> Value {
    // CHOWN applies fsGroup. DAC_OVERRIDE reads manifests and folders that belong to another user.
    let mut container = as_root("installer", image, arguments, &["CHOWN", "DAC_OVERRIDE"]);
    container["env"] = json!([variable(ORDER_VARIABLE, order)]);
    container["terminationMessagePolicy"] = json!("FallbackToLogsOnError");
    let mut spec = on_node(node, json!([container]));
    let manifests = Path::new(&place.manifest_path).parent().unwrap_or(Path::new("/"));
    for (name, path) in [("files", &*names::home(&place.set)), ("manifests", manifests)] {
        mount(&mut spec, json!({"name": name, "hostPath": {"path": path, "type": "DirectoryOrCreate"}}), path, false);
    }
    spec
}

/// `secrets` are those of the revision and of the live volumes.
pub(super) fn installer(
    node: &str,
    order: &Order,
    secrets: [Option<String>; 2],
    loan: Option<&Loan>,
    image: &Image,
    namespace: &str,
) -> Value {
    let mut spec = writer(node, &order.place, &json!(order), image, json!(["install"]));
    for (secret, (name, path)) in secrets.into_iter().zip([("revision", REVISION_MOUNT), ("live", LIVE_MOUNT)]) {
        if let Some(secret) = secret {
            mount(
                &mut spec,
                json!({"name": name, "secret": {"secretName": secret, "defaultMode": 0o400}}),
                Path::new(path),
                true,
            );
        }
    }
    if order.fallback.is_some() {
        let manifests = fallbacks(fallback(node, &order.place, image, namespace), &order.place, image, loan);
        push(&mut spec["containers"][0]["env"], variable(FALLBACK_VARIABLE, &manifests));
    }
    if order.nudge.is_some() || order.failed_on.is_some() {
        mount_the_logs(&mut spec);
    }
    spec["imagePullSecrets"] = json!(image.pull_secrets);
    spec
}

fn mount_the_logs(spec: &mut Value) {
    mount(spec, json!({"name": "logs", "hostPath": {"path": POD_LOGS}}), Path::new(POD_LOGS), true);
}

fn processes() -> Value {
    json!({"name": "staticpod-processes", "hostPath": {"path": "/proc"}})
}

/// A static pod has no pull secret, so a kubelet may refuse it an image that came with one. Our program
/// then runs in the image of the pod that is replaced, which the way back needs anyway.
fn fallbacks(own: Value, place: &Place, image: &Image, loan: Option<&Loan>) -> Value {
    let mut manifests = vec![own.to_string()];
    if let Some(loan) = loan.filter(|_| image.pull_secrets.iter().flatten().next().is_some()) {
        let mut borrowed = own;
        let container = &mut borrowed["spec"]["containers"][0];
        (container["image"], container["command"]) = (json!(loan.image), json!([names::fallback_program(&place.set)]));
        manifests.insert(usize::from(!loan.is_likely_needed), borrowed.to_string());
    }
    json!(manifests)
}

/// A whole static pod.
fn fallback(node: &str, place: &Place, image: &Image, namespace: &str) -> Value {
    let mut spec = writer(node, place, &json!(place), image, json!(["fallback", "--node", node]));
    mount_the_logs(&mut spec);
    mount(&mut spec, processes(), Path::new(NODE_PROCESSES), true);
    spec["containers"][0]["name"] = json!("fallback");
    (spec["restartPolicy"], spec["terminationGracePeriodSeconds"]) = (json!("Always"), json!(1));
    let labels = json!({names::MANAGED_BY: names::OPERATOR, names::COMPONENT: "fallback"});
    // So an upgrade replaces a fallback that cannot read the new ledger, even under the same image's name.
    let annotations = json!({names::LEDGER_FORMAT: LEDGER_FORMAT.to_string()});
    let name = names::fallback_pod(&place.set);
    let metadata = json!({"name": name, "namespace": namespace, "labels": labels, "annotations": annotations});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

pub(super) fn guard(node: &str, image: &Image) -> Value {
    let container = json!({
        "name": "guard",
        "image": image.name,
        "imagePullPolicy": "IfNotPresent",
        "args": ["guard"],
        "securityContext": confined(65534, &[]),
    });
    let mut spec = on_node(node, json!([container]));
    (spec["restartPolicy"], spec["terminationGracePeriodSeconds"]) = (json!("Always"), json!(1));
    spec["imagePullSecrets"] = json!(image.pull_secrets);
    spec
}

/// It sees the member's three files and the snapshots, and nothing else of the node.
pub(super) fn inquiry(node: &str, question: &Question, image: &Image) -> Value {
    // The key may belong to etcd's own user.
    let mut container = as_root(names::INQUIRY, image, json!(["ask"]), &["DAC_OVERRIDE"]);
    container["env"] = json!([variable(ORDER_VARIABLE, &json!(question))]);
    let mut spec = on_node(node, json!([container]));
    let identity = question.door.identity.iter().flatten().zip(IDENTITY_MOUNTS);
    for (index, (file, at)) in question.door.authority.iter().zip([AUTHORITY_MOUNT]).chain(identity).enumerate() {
        let volume = json!({"name": format!("file-{index}"), "hostPath": {"path": file, "type": "File"}});
        mount(&mut spec, volume, Path::new(at), true);
    }
    // Its own waits are bounded, but a disk can hang.
    spec["activeDeadlineSeconds"] = json!(1800);
    if question.snapshot.is_some() {
        let folder = names::snapshots(&question.set);
        let volume = json!({"name": "snapshots", "hostPath": {"path": folder, "type": "DirectoryOrCreate"}});
        mount(&mut spec, volume, &folder, false);
    }
    spec["imagePullSecrets"] = json!(image.pull_secrets);
    spec
}

/// A CA's key lies in the same folder as the certificates. So a pod that only looks is either not root, or mounts no folder.
pub(super) fn examiner(node: &str, role: &str, order: &CertificateOrder, image: &Image) -> Value {
    let (home, usage) = (names::home(&order.set), &order.usage);
    let folders = usage.folders().into_iter().map(|folder| (folder, "Directory"));
    let (paths, capabilities): (Vec<_>, &[_]) = match &order.task {
        CertificateTask::List => (folders.collect(), &[]),
        CertificateTask::Read(Listing::Files(listed)) => {
            (listed.iter().map(|file| (Path::new(&file.path), "File")).collect(), &["DAC_OVERRIDE"])
        }
        CertificateTask::Read(Listing::Closed) => (folders.collect(), &["DAC_OVERRIDE"]),
        CertificateTask::Renew(_) | CertificateTask::PutBack(_) => (
            folders.filter(|(folder, _)| *folder != home).chain([(&*home, "Directory")]).collect(),
            &["CHOWN", "DAC_OVERRIDE"],
        ),
    };
    let mut container = as_root(role, image, json!(["certificates"]), capabilities);
    container["env"] = json!([variable(ORDER_VARIABLE, &json!(order))]);
    if order.task == CertificateTask::List {
        let security = &mut container["securityContext"];
        (security["runAsUser"], security["runAsGroup"], security["runAsNonRoot"]) =
            (json!(65534), json!(65534), json!(true));
    }
    let mut spec = on_node(node, json!([container]));
    for (index, (path, kind)) in paths.into_iter().enumerate() {
        let volume = json!({"name": format!("path-{index}"), "hostPath": {"path": path, "type": kind}});
        mount(&mut spec, volume, path, role == names::EXAMINER);
    }
    (spec["activeDeadlineSeconds"], spec["imagePullSecrets"]) = (json!(1800), json!(image.pull_secrets));
    spec
}

pub(super) fn printer(node: &str, set: &str, image: &Image) -> Value {
    let mut spec = on_node(node, json!([as_root("output", image, json!(["print", set]), &[])]));
    mount(&mut spec, json!({"name": "files", "hostPath": {"path": names::home(set)}}), &names::home(set), true);
    spec["imagePullSecrets"] = json!(image.pull_secrets);
    spec
}

/// The user's containers keep their own rights and their own network, and get nothing from the API.
pub(super) fn tryout(node: &str, Draft { spec, needs }: &Draft, lifetime: u32, image: &Image) -> Value {
    let (mut spec, usual) = (spec.clone(), on_node(node, Value::Null));
    for field in ["nodeName", "tolerations", "automountServiceAccountToken", "enableServiceLinks", "restartPolicy"] {
        spec[field] = usual[field].clone();
    }
    (spec["activeDeadlineSeconds"], spec["imagePullSecrets"]) = (json!(lifetime), no_pull_secret());
    if let Some(needs) = needs {
        add_our_containers(&mut spec, needs, image);
    }
    spec
}

fn add_our_containers(spec: &mut Value, needs: &Preconditions, image: &Image) {
    let (notes, address) = ("staticpod-notes", json!({"fieldRef": {"fieldPath": "status.hostIP"}}));
    let ours = |name, verb| {
        // Only a socket of the listener's own user may share its port, so one is handed to that user.
        let mut container = as_root(name, image, json!([verb]), &["CHOWN", "NET_BIND_SERVICE"]);
        container["env"] =
            json!([variable(ORDER_VARIABLE, &json!(needs)), {"name": NODE_ADDRESS_VARIABLE, "valueFrom": address}]);
        container["volumeMounts"] = json!([{"name": notes, "mountPath": NOTES}]);
        container
    };
    let mut preflight = ours(names::PREFLIGHT, "preflight");
    push(
        &mut preflight["volumeMounts"],
        json!({"name": processes()["name"], "mountPath": NODE_PROCESSES, "readOnly": true}),
    );
    spec["initContainers"] = [preflight].iter().chain(entries(&spec["initContainers"])).cloned().collect();
    push(&mut spec["volumes"], processes());
    push(&mut spec["volumes"], json!({"name": notes, "emptyDir": {}}));
    if needs.shared.is_some() {
        let probe = |whose: &str, failures: u32| {
            let command = ["/static-pod-operator", "prove", whose];
            json!({"exec": {"command": command}, "periodSeconds": 1, "timeoutSeconds": 30, "failureThreshold": failures})
        };
        let mut prover = ours(names::PROVER, "steer");
        (prover["startupProbe"], prover["readinessProbe"]) = (probe("second", 86_400), probe("successor", 3));
        push(&mut spec["containers"], prover);
    }
    if let Some(secrets) = &image.pull_secrets {
        spec["imagePullSecrets"] = json!(secrets);
    }
}
