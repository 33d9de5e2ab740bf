//! A rehearsal's pod: the new one on another port, where it can change nothing.

use super::{Draft, Serving, copy};
use crate::{
    api::{Preconditions, Rehearsal},
    programs::{Program, command_line},
    revision::{containers, each_container, entries, list_in},
};
use serde_json::{Value, json};
use std::collections::BTreeSet;

fn known(spec: &Value) -> Option<Program> {
    Program::of(spec).filter(|program| program.has_a_rehearsal())
}

pub fn is_rehearsed(spec: &Value, settings: Option<&Rehearsal>) -> bool {
    settings.map_or_else(|| known(spec).is_some(), |settings| settings.enabled != Some(false))
}

/// Or why it cannot be done safely. `settings` has this node's values in it.
pub fn rehearsal(pod: &Value, settings: Option<&Rehearsal>, serving: &Serving) -> Result<Draft, String> {
    let (mut spec, program) = (copy::of(pod), known(&pod["spec"]));
    if settings.is_none() && !copy::has_one_container(&spec) {
        return Err("the pod has other containers, which may not be safe to run twice; if they are, set spec.strategy.rehearsal.enabled".into());
    }
    let Rehearsal { args, port, .. } = settings.cloned().unwrap_or_default();
    let moved = program.map(|program| program.rehearse(&mut spec, port)).transpose()?;
    keep_off_the_nodes_disk(&mut spec, program.is_some());
    copy::ask_for_little_cpu(&mut spec);
    spec["terminationGracePeriodSeconds"] = json!(1);

    let first = &mut spec["containers"][0];
    command_line::add(first, args);
    for asked in copy::asked_ports(first) {
        let own = asked.as_u64().and_then(|port| port.try_into().ok());
        let ours = moved.as_ref().map_or(port, |moved| own.map(|own| moved.in_place_of(own)));
        ours.into_iter().for_each(|port| *asked = json!(port));
    }
    let mut free = BTreeSet::from_iter(moved.iter().flat_map(|moved| moved.0.iter().map(|(_, to)| *to)).chain(port));
    for container in list_in(&mut spec, "containers") {
        copy::hasten_the_probes(container);
        // Such a hook may well speak to the serving pod.
        container.get_mut("lifecycle").into_iter().for_each(|hooks| copy::remove(hooks, &["preStop"]));
        // Whatever listens there already would answer the probe.
        free.extend(copy::asked_ports(container).filter_map(|port| u16::try_from(port.as_u64()?).ok()));
    }
    Ok(Draft {
        spec,
        needs: Some(Preconditions { beside: serving.hash.into(), free: free.into_iter().collect(), shared: None }),
    })
}

/// A program that we know has been told to write nowhere. Any other gets an empty folder to write to.
fn keep_off_the_nodes_disk(spec: &mut Value, is_known: bool) {
    let of_the_node = entries(&spec["volumes"]).iter().filter(|volume| volume["emptyDir"].is_null());
    let (folders, others): (Vec<_>, Vec<_>) = of_the_node.partition(|volume| {
        let mounts =
            || containers(spec).flat_map(|it| entries(&it["volumeMounts"])).filter(|it| it["name"] == volume["name"]);
        let is_a_folder =
            volume["hostPath"]["type"].as_str().is_none_or(|it| it.is_empty() || it.starts_with("Directory"));
        !is_known && is_a_folder && volume["hostPath"].is_object() && mounts().any(|mount| mount["readOnly"] != true)
    });
    let [folders, others] = [folders, others].map(|list| Vec::from_iter(list.iter().map(|it| it["name"].clone())));
    let mut scratch = BTreeSet::new();
    for mount in each_container(spec).flat_map(|container| list_in(container, "volumeMounts")) {
        if let Some(index) = folders.iter().position(|name| *name == mount["name"] && mount["readOnly"] != true) {
            mount["name"] = json!(format!("staticpod-empty-{index}"));
            scratch.insert(format!("staticpod-empty-{index}"));
        } else if others.contains(&mount["name"]) {
            mount["readOnly"] = json!(true);
        }
    }
    for name in scratch {
        crate::revision::push(&mut spec["volumes"], json!({"name": name, "emptyDir": {}}));
    }
}
