//! Takes out of a mirror pod what its manifest would not have.

use crate::{
    api::names,
    revision::{PROBES, each_container, entries, list_in},
};
use serde_json::{Value, json};

/// The pod of a set that was deleted is taken over again, unless it has files that only that set knew the source of.
pub(super) fn as_kubeadms(mut pod: Value) -> Result<Value, String> {
    let ours = names::home("");
    let is_ours = |volume: &Value| {
        volume["hostPath"]["path"].as_str().is_some_and(|it| std::path::Path::new(it).starts_with(&ours))
    };
    if entries(&pod["spec"]["volumes"]).iter().any(is_ours) {
        return Err("runs the pod of a deleted set, which mounts a ConfigMap or a Secret; apply that set again".into());
    }
    for (map, key) in [("labels", names::STATIC_POD), ("annotations", names::DIGEST), ("annotations", names::MARKER)] {
        pod["metadata"].get_mut(map).and_then(Value::as_object_mut).map(|map| map.remove(key));
    }
    Ok(pod)
}

/// The kubelet fills them in again.
pub(super) fn drop_the_defaults(spec: &mut Value) {
    let of_a_pod = json!({"dnsPolicy": "ClusterFirst", "enableServiceLinks": true, "restartPolicy": "Always",
        "schedulerName": "default-scheduler", "preemptionPolicy": "PreemptLowerPriority", "terminationGracePeriodSeconds": 30,
        "tolerations": [{"effect": "NoExecute", "operator": "Exists"}]});
    let of_a_container = json!({"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"});
    without(spec, &of_a_pod);
    for container in each_container(spec) {
        without(container, &of_a_container);
        list_in(container, "ports").for_each(|port| without(port, &json!({"protocol": "TCP"})));
        for name in PROBES {
            let Some(probe) = container.get_mut(name) else { continue };
            without(probe, &json!({"successThreshold": 1, "failureThreshold": 3}));
        }
    }
}

pub(super) fn without(object: &mut Value, defaults: &Value) {
    object.as_object_mut().into_iter().for_each(|fields| fields.retain(|key, value| defaults.get(key) != Some(value)));
}
