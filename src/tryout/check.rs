//! A check's pod: one of the new pod's containers, with the user's command in place of its own.

use super::{Draft, copy};
use crate::{
    api::Check,
    revision::{PROBES, containers, entries, list_in},
};
use serde_json::{Value, json};

/// `check` has this node's values in it.
pub fn check(pod: &Value, check: &Check) -> Result<Draft, String> {
    let mut spec = copy::of(pod);
    let chosen = match &check.container {
        Some(name) => containers(&spec).find(|container| container["name"] == *name),
        None => entries(&spec["containers"]).first(),
    };
    let mut container = chosen.ok_or("the revision has no such container")?.clone();
    copy::remove(&mut container, &PROBES);
    copy::remove(&mut container, &["args", "lifecycle", "restartPolicy", "resizePolicy", "stdin", "tty"]);
    container["command"] = json!(check.command);
    if let Some(image) = &check.image {
        container["image"] = json!(image);
        copy::remove(&mut container, &["imagePullPolicy"]);
    }
    // It asks for nothing, so it fits on any node, and is held to the pod's limits.
    let resources = container["resources"].take();
    for name in ["cpu", "memory"].into_iter().filter(|name| !resources["limits"][name].is_null()) {
        container["resources"]["limits"][name] = resources["limits"][name].clone();
        container["resources"]["requests"][name] = json!("0");
    }
    let mounted = entries(&container["volumeMounts"]);
    let is_mounted = |volume: &&mut Value| mounted.iter().any(|mount| mount["name"] == volume["name"]);
    spec["volumes"] = list_in(&mut spec, "volumes").filter(is_mounted).map(Value::take).collect();
    spec["containers"] = json!([container]);
    copy::remove(&mut spec, &["initContainers", "resources"]);
    // As any static pod is. A node that is short of disk admits no other.
    spec["priorityClassName"] = json!("system-node-critical");
    spec["terminationGracePeriodSeconds"] = json!(1);
    Ok(Draft { spec, needs: None })
}
