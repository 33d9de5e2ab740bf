//! The kubelet's admission, as far as it can be told from the Node alone.

use super::{Facts, entries, values::substitute};
use crate::api::{Cause, Reason, Values};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

pub(super) struct Needs {
    requests: BTreeMap<String, f64>,
    labels: Vec<(String, String)>,
}

impl Needs {
    pub fn of(spec: &Value) -> Self {
        let holders = super::containers(spec).chain([spec]);
        let lists = holders.flat_map(|holder| [&holder["resources"]["requests"], &holder["resources"]["limits"]]);
        let resources: BTreeSet<_> = lists.filter_map(Value::as_object).flat_map(|list| list.keys()).collect();
        let text = |(key, value): (&String, &Value)| Some((key.clone(), value.as_str()?.to_owned()));
        let mut labels: Vec<_> = spec["nodeSelector"].as_object().into_iter().flatten().filter_map(text).collect();
        labels.extend(spec["os"]["name"].as_str().map(|os| ("kubernetes.io/os".into(), os.into())));
        Self {
            requests: resources.into_iter().map(|resource| (resource.clone(), pod_request(spec, resource))).collect(),
            labels,
        }
    }

    pub fn met_by(&self, node: &Facts, values: &Values) -> Result<(), Cause> {
        for (resource, &wanted) in &self.requests {
            let offered = match node.allocatable.get(resource) {
                Some(offered) => offered.as_str(),
                None if resource.starts_with("hugepages-") => "0",
                // The kubelet ignores a resource that its node does not list.
                None => continue,
            };
            // The margin is for rounding: three times 0.1 must fit into 0.3.
            if quantity(offered).is_some_and(|offered| wanted > offered * (1.0 + 1e-12)) {
                let message = format!(
                    "the pod requests {} of {resource}, and the node has {offered} in all; lower the request, or deselect the node",
                    amount(wanted)
                );
                return Err(Cause::new(Reason::DoesNotFit, message));
            }
        }
        for (key, value) in &self.labels {
            let value = substitute(value, values);
            if node.labels.get(key) != Some(&value) {
                let message = format!(
                    "the template needs the label {key}={value}, which the node lacks; move it to the set's spec.nodeSelector"
                );
                return Err(Cause::new(Reason::DoesNotFit, message));
            }
        }
        Ok(())
    }
}

pub fn qos_class(spec: &Value) -> &'static str {
    let amounts = |holder: &Value| {
        ["cpu", "memory"].map(|resource| {
            let [request, limit] = ["requests", "limits"].map(|kind| quantity_in(&holder["resources"][kind][resource]));
            (request.or(limit).unwrap_or(0.0), limit.unwrap_or(0.0))
        })
    };
    let is_unset = |amount: &(f64, f64)| *amount == (0.0, 0.0);
    let of_the_pod = Some(amounts(spec).to_vec()).filter(|amounts| !amounts.iter().all(is_unset));
    let amounts = of_the_pod.unwrap_or_else(|| super::containers(spec).flat_map(amounts).collect());
    if amounts.iter().all(is_unset) {
        "BestEffort"
    } else if amounts.iter().all(|(request, limit)| *limit > 0.0 && (request - limit).abs() <= limit * 1e-12) {
        "Guaranteed"
    } else {
        "Burstable"
    }
}

pub fn quantity_in(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| quantity(value.as_str()?))
}

fn pod_request(spec: &Value, resource: &str) -> f64 {
    let request = |holder: &Value| quantity_in(&holder["resources"]["requests"][resource]);
    let of_container = |container: &Value| {
        request(container).or_else(|| quantity_in(&container["resources"]["limits"][resource])).unwrap_or(0.0)
    };
    let (mut sidecars, mut peak) = (0.0, 0.0_f64);
    for container in entries(&spec["initContainers"]) {
        peak = peak.max(sidecars + of_container(container));
        if container["restartPolicy"] == "Always" {
            sidecars += of_container(container);
        }
    }
    let running = sidecars + entries(&spec["containers"]).iter().map(of_container).sum::<f64>();
    request(spec).unwrap_or(peak.max(running)) + quantity_in(&spec["overhead"][resource]).unwrap_or(0.0)
}

const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

fn quantity(text: &str) -> Option<f64> {
    let binary = BINARY.into_iter().zip(1..).map(|(suffix, power)| (suffix, 1024_f64.powi(power)));
    let decimal = ["n", "u", "m", "k", "M", "G", "T", "P", "E"].into_iter().zip([-3, -2, -1, 1, 2, 3, 4, 5, 6]);
    let mut units = binary.chain(decimal.map(|(suffix, power)| (suffix, 1000_f64.powi(power)))).chain([("", 1.0)]);
    units.find_map(|(suffix, factor)| Some(text.strip_suffix(suffix)?.parse::<f64>().ok()? * factor))
}

fn amount(value: f64) -> String {
    let whole = |(index, suffix): (usize, &&str)| {
        let count = value / 1024_f64.powi(index as i32 + 1);
        (count.fract() == 0.0).then(|| format!("{count}{suffix}"))
    };
    BINARY.iter().enumerate().rev().find_map(whole).unwrap_or_else(|| ((value * 1000.0).round() / 1000.0).to_string())
}
