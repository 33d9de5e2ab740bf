//! What all our pods on nodes have in common, and the one that needs no program of ours: the puller.

use crate::{
    api::names,
    revision::{Images, push},
};
use serde_json::{Value, json};
use std::path::Path;

/// It must start on a node that is full, tainted, or without a working network plugin.
pub fn on_node(node: &str, containers: Value) -> Value {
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

pub fn confined(user: u32, capabilities: &[&str]) -> Value {
    json!({
        "runAsUser": user,
        "allowPrivilegeEscalation": false,
        "readOnlyRootFilesystem": true,
        "capabilities": {"drop": ["ALL"], "add": capabilities},
        "seccompProfile": {"type": "RuntimeDefault"},
    })
}

pub fn mount(spec: &mut Value, volume: Value, path: &Path, read_only: bool) {
    push(
        &mut spec["containers"][0]["volumeMounts"],
        json!({"name": volume["name"], "mountPath": path, "readOnly": read_only}),
    );
    push(&mut spec["volumes"], volume);
}

/// The command does not exist, so the image needs no shell and none of it runs.
pub fn puller(node: &str, images: &Images) -> Value {
    let policy = |always: &bool| if *always { "Always" } else { "IfNotPresent" };
    let container = |(index, (image, always))| {
        json!({
            "name": format!("image-{index}"),
            "image": image,
            "imagePullPolicy": policy(always),
            "command": [names::NO_COMMAND],
            "securityContext": confined(65534, &[]),
        })
    };
    let mut spec = on_node(node, images.of_containers.iter().enumerate().map(container).collect());
    for (index, (image, always)) in images.of_volumes.iter().enumerate() {
        let name = format!("volume-{index}");
        let volume = json!({"name": name, "image": {"reference": image, "pullPolicy": policy(always)}});
        mount(&mut spec, volume, &Path::new("/").join(&name), true);
    }
    spec["imagePullSecrets"] = no_pull_secret();
    spec
}

/// A static pod has none. A pod that names none is given its service account's, and the kubelet skips an entry with no name.
pub fn no_pull_secret() -> Value {
    json!([{}])
}
