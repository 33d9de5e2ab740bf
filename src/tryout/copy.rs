//! What lets a copy of a pod run beside it.

use crate::revision::{PROBES, each_container, entries, list_in, quantity_in};
use serde_json::{Value, json};

/// Enough not to starve on a busy node, and little enough to fit on a full one.
const MOST_CPU: f64 = 0.05;

/// The copy gets none of the pod's labels, so no Service finds it.
pub(super) fn of(pod: &Value) -> Value {
    let mut spec = pod["spec"].clone();
    for container in each_container(&mut spec) {
        hide_ports(container);
        // What a program prints must not get into the status of a pod of ours.
        container["terminationMessagePolicy"] = json!("File");
        remove(container, &["restartPolicyRules"]);
        for variable in list_in(container, "env") {
            if variable["valueFrom"]["fieldRef"]["fieldPath"] == "metadata.namespace" {
                *variable = json!({"name": variable["name"], "value": pod["metadata"]["namespace"]});
            }
        }
    }
    list_in(&mut spec, "containers").for_each(|container| remove(container, &["restartPolicy"]));
    remove(&mut spec, &["priority", "priorityClassName", "preemptionPolicy", "readinessGates", "overhead"]);
    spec
}

pub(super) fn remove(object: &mut Value, fields: &[&str]) {
    object.as_object_mut().into_iter().for_each(|object| object.retain(|field, _| !fields.contains(&field.as_str())));
}

/// Each port that a container's probes and hooks ask.
pub(super) fn asked_ports(container: &mut Value) -> impl Iterator<Item = &mut Value> {
    let fields = container.as_object_mut().into_iter().flatten();
    let holders = fields.flat_map(|(name, field)| match name.as_str() {
        "lifecycle" => field.as_object_mut().into_iter().flat_map(|hooks| hooks.values_mut()).collect(),
        name if PROBES.contains(&name) => vec![field],
        _ => Vec::new(),
    });
    let handlers = holders.filter_map(Value::as_object_mut).flat_map(|holder| holder.values_mut());
    handlers.filter_map(|handler| handler.get_mut("port"))
}

/// The kubelet would refuse a second pod that declares them, but a probe may refer to one by its name.
pub fn hide_ports(container: &mut Value) {
    let ports = container.as_object_mut().and_then(|container| container.remove("ports")).unwrap_or_default();
    for port in asked_ports(container) {
        if let Some(named) = entries(&ports).iter().find(|declared| declared["name"] == *port) {
            *port = named["containerPort"].clone();
        }
    }
}

/// It keeps its memory request, so that the kubelet turns it away if there is no room. It has no
/// priority, so nothing is evicted for it.
pub(super) fn ask_for_little_cpu(spec: &mut Value) {
    let lower = |holder: &mut Value| {
        let asked = ["requests", "limits"].into_iter().find_map(|kind| quantity_in(&holder["resources"][kind]["cpu"]));
        if asked.is_some_and(|cpu| cpu > MOST_CPU) {
            let mut requests = holder["resources"]["requests"].as_object().cloned().unwrap_or_default();
            requests.insert("cpu".into(), json!(MOST_CPU.to_string()));
            holder["resources"]["requests"] = requests.into();
        }
    };
    each_container(spec).for_each(lower);
    lower(spec);
}

/// It is probed each second from its start, and only we decide when it has had long enough.
pub(super) fn hasten_the_probes(container: &mut Value) {
    if let Some(probe) = PROBES.iter().map(|name| &container[name]).find(|probe| probe.is_object()) {
        container["readinessProbe"] = probe.clone();
    }
    for name in ["readinessProbe", "startupProbe"] {
        if let Some(probe) = container.get_mut(name).filter(|probe| probe.is_object()) {
            remove(probe, &["initialDelaySeconds", "successThreshold", "terminationGracePeriodSeconds"]);
            probe["periodSeconds"] = json!(1);
            probe["failureThreshold"] = json!(if name == "startupProbe" { 86_400 } else { 1 });
        }
    }
}

pub(super) fn has_one_container(spec: &Value) -> bool {
    crate::revision::containers(spec).count() == 1
}
