//! What a mirror pod has that its manifest lacks.

use serde_json::{Map, Value};
use std::collections::BTreeSet;

/// The labels and annotations of network plugins and of the API's admission.
const OTHERS: [&str; 9] = [
    "cni.projectcalico.org/containerID",
    "cni.projectcalico.org/podIP",
    "k8s.v1.cni.cncf.io/network-status",
    "k8s.v1.cni.cncf.io/networks-status",
    "k8s.ovn.org/",
    "openshift.io/scc",
    "security.openshift.io/validated-",
    "topology.kubernetes.io/",
    LIMIT_RANGER,
];
const LIMIT_RANGER: &str = "kubernetes.io/limit-ranger";
/// Admission fills these in from the class, and the kubelet needs the number.
const KEPT: [&str; 2] = ["priority", "preemptionPolicy"];

/// Takes out what is known to be someone else's, and says what a person should know of that.
pub fn remove(pod: &mut Value) -> BTreeSet<String> {
    let (mut notes, mut removed) = (BTreeSet::new(), Vec::new());
    if pod["metadata"]["annotations"][LIMIT_RANGER].is_string() {
        notes.insert("warning: a LimitRange has added requests or limits to the mirror pod, which the real one does not have. Compare each container's resources with the manifest, or import that.".into());
    }
    let of_the_kubelet = |entry: &&Value| entry["manager"] == "kubelet" && entry["subresource"].is_null();
    let sent = pod["metadata"]["managedFields"].as_array().into_iter().flatten().find(of_the_kubelet).cloned();
    if let Some(sent) = sent.filter(|sent| sent["fieldsV1"]["f:spec"].is_object()) {
        keep_only(&mut pod["spec"], &sent["fieldsV1"]["f:spec"], "spec", &mut removed);
        for map in ["labels", "annotations"] {
            let owned = &sent["fieldsV1"]["f:metadata"][format!("f:{map}")];
            take_out(pod, map, |key| owned.get(format!("f:{key}")).is_none(), &mut removed);
        }
    }
    for map in ["labels", "annotations"] {
        take_out(pod, map, |key| OTHERS.iter().any(|start| key.starts_with(start)), &mut removed);
    }
    notes.extend(
        removed.iter().map(|path| format!("note: {path} is left out, because it was added to the mirror pod.")),
    );
    notes
}

fn take_out(pod: &mut Value, map: &str, is_added: impl Fn(&str) -> bool, removed: &mut Vec<String>) {
    if let Some(Value::Object(entries)) = pod["metadata"].get_mut(map) {
        // Whoever follows takes the kubelet's and our own out, and needs them first.
        let is_expected = |key: &str| key.starts_with("kubernetes.io/config.") || key.starts_with("staticpod.dev/");
        retain(entries, &format!("metadata.{map}"), |key| is_expected(key) || !is_added(key), removed);
    }
}

fn retain(fields: &mut Map<String, Value>, path: &str, keeps: impl Fn(&str) -> bool, removed: &mut Vec<String>) {
    removed.extend(fields.keys().filter(|key| !keeps(key)).map(|key| format!("{path}.{key}")));
    fields.retain(|key, _| keeps(key));
}

/// `sent` is in the form of `managedFields`, in which a value that is one whole has nothing below it.
fn keep_only(value: &mut Value, sent: &Value, path: &str, removed: &mut Vec<String>) {
    let Some(sent) = sent.as_object().filter(|sent| !sent.is_empty()) else { return };
    if let Some(fields) = value.as_object_mut() {
        retain(fields, path, |key| KEPT.contains(&key) || sent.contains_key(&format!("f:{key}")), removed);
        for (key, field) in fields {
            keep_only(field, sent.get(&format!("f:{key}")).unwrap_or_default(), &format!("{path}.{key}"), removed);
        }
    } else if let Some(items) = value.as_array_mut() {
        let keyed = |(key, below): (&String, _)| Some((serde_json::from_str(key.strip_prefix("k:")?).ok()?, below));
        let keys: Vec<(Map<String, Value>, &Value)> = sent.iter().filter_map(keyed).collect();
        items.retain_mut(|item| {
            let found = keys.iter().find(|(key, _)| key.iter().all(|(name, value)| item[name] == *value));
            let path = format!("{path}[{}]", item["name"].as_str().unwrap_or_default());
            match found {
                Some((_, below)) => keep_only(item, below, &path, removed),
                None if keys.is_empty() => {}
                None => removed.push(path),
            }
            found.is_some() || keys.is_empty()
        });
    }
}
