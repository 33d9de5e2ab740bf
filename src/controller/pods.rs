//! The specs of the pods that we run on nodes.

use super::workers::Image;
use crate::{
    api::{Order, Place, names},
    node::{FALLBACK_VARIABLE, LEDGER_FORMAT, LIVE_MOUNT, ORDER_VARIABLE, POD_LOGS, REVISION_MOUNT},
};
use serde_json::{Value, json};
use std::path::Path;

/// It must start on a node that is full, tainted, or without a working network plugin.
fn on_node(node: &str, containers: Value) -> Value {
    json!({
        "nodeName": node,
        "hostNetwork": true,
        "dnsPolicy": "Default",
        "tolerations": [{"operator": "Exists"}],
        "priorityClassName": "system-node-critical",
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 5,
        "containers": containers,
    })
}

fn confined(user: u32, capabilities: &[&str]) -> Value {
    json!({
        "runAsUser": user,
        "allowPrivilegeEscalation": false,
        "readOnlyRootFilesystem": true,
        "capabilities": {"drop": ["ALL"], "add": capabilities},
        "seccompProfile": {"type": "RuntimeDefault"},
    })
}

/// The kubelet would expand $(...) in a node's values.
fn variable(name: &str, value: &Value) -> Value {
    json!({"name": name, "value": value.to_string().replace('$', "\\u0024")})
}

/// A pod of our own program, which mounts the two folders that it writes.
fn writer(node: &str, place: &Place, order: &Value, image: &Image, arguments: Value) -> Value {
    // CHOWN applies fsGroup. DAC_OVERRIDE reads manifests and folders that belong to another user.
    let mut security = confined(0, &["CHOWN", "DAC_OVERRIDE"]);
    security["seLinuxOptions"] = json!({"type": "spc_t"});
    let container = json!({
        "name": "installer",
        "image": image.name,
        // A rollback must not wait for a registry.
        "imagePullPolicy": "IfNotPresent",
        "args": arguments,
        "env": [variable(ORDER_VARIABLE, order)],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": security,
    });
    let mut spec = on_node(node, json!([container]));
    let manifests = Path::new(&place.manifest_path).parent().unwrap_or(Path::new("/"));
    for (name, path) in [("files", &*names::home(&place.set)), ("manifests", manifests)] {
        mount(&mut spec, json!({"name": name, "hostPath": {"path": path, "type": "DirectoryOrCreate"}}), path, false);
    }
    spec
}

fn push(list: &mut Value, item: Value) {
    match list.as_array_mut() {
        Some(items) => items.push(item),
        None => *list = json!([item]),
    }
}

fn mount(spec: &mut Value, volume: Value, path: &Path, read_only: bool) {
    push(
        &mut spec["containers"][0]["volumeMounts"],
        json!({"name": volume["name"], "mountPath": path, "readOnly": read_only}),
    );
    push(&mut spec["volumes"], volume);
}

/// `secrets` are those of the revision and of the live volumes.
pub(super) fn installer(
    node: &str,
    order: &Order,
    secrets: [Option<String>; 2],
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
        push(
            &mut spec["containers"][0]["env"],
            variable(FALLBACK_VARIABLE, &fallback(node, &order.place, image, namespace)),
        );
    }
    spec["imagePullSecrets"] = json!(image.pull_secrets);
    spec
}

/// A whole static pod. It is the same for every attempt, so that one which runs is left running.
fn fallback(node: &str, place: &Place, image: &Image, namespace: &str) -> Value {
    let mut spec = writer(node, place, &json!(place), image, json!(["fallback", "--node", node]));
    mount(&mut spec, json!({"name": "logs", "hostPath": {"path": POD_LOGS}}), Path::new(POD_LOGS), true);
    spec["containers"][0]["name"] = json!("fallback");
    (spec["restartPolicy"], spec["terminationGracePeriodSeconds"]) = (json!("Always"), json!(1));
    let labels = json!({names::MANAGED_BY: names::OPERATOR, names::COMPONENT: "fallback"});
    // So an upgrade replaces a fallback that cannot read the new ledger, even under the same image's name.
    let annotations = json!({"staticpod.dev/ledger-format": LEDGER_FORMAT.to_string()});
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

/// The command does not exist, so the image needs no shell and none of it runs. There are no pull
/// secrets, because the static pod will have none.
pub(super) fn puller(node: &str, images: &[(String, bool)]) -> Value {
    let container = |(index, (image, always)): (usize, &(String, bool))| {
        json!({
            "name": format!("image-{index}"),
            "image": image,
            "imagePullPolicy": if *always { "Always" } else { "IfNotPresent" },
            "command": ["/this-pod-only-pulls-the-image"],
            "securityContext": confined(65534, &[]),
        })
    };
    on_node(node, images.iter().enumerate().map(container).collect())
}
