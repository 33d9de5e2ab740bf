//! Mounts that lie inside one of our volumes. That is read-only, so the runtime cannot make their
//! mount points. The kubelet does so for its own volumes, and the installer for ours.

use super::{Inputs, containers, entries, volumes::Volume};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MountPoint {
    pub volume: String,
    /// Inside that volume.
    pub path: String,
    pub is_file: bool,
}

fn parts(path: &Value) -> Vec<&str> {
    path.as_str().unwrap_or_default().split('/').filter(|part| !matches!(*part, "" | ".")).collect()
}

pub(super) fn mount_points(spec: &Value, ours: &[Volume], inputs: &Inputs) -> BTreeSet<MountPoint> {
    let mut points = BTreeSet::new();
    for container in containers(spec) {
        let mounts = entries(&container["volumeMounts"]).iter().map(|mount| (parts(&mount["mountPath"]), mount));
        let mut around = Vec::<(Vec<&str>, &Value)>::new();
        // In this order, what lies inside a mount follows it.
        for (path, mount) in mounts.collect::<BTreeMap<_, _>>() {
            while around.pop_if(|(outer, _)| !path.starts_with(outer)).is_some() {}
            if let Some((outer_path, outer)) = around.last()
                && let Some(volume) = ours.iter().find(|volume| outer["name"] == volume.name)
            {
                let inside = [&parts(&outer["subPath"]), &path[outer_path.len()..]].concat().join("/");
                let is_file = is_a_file(mount, spec, ours, inputs);
                points.insert(MountPoint { volume: volume.name.clone(), path: inside, is_file });
            }
            around.push((path, mount));
        }
    }
    points
}

/// As far as the template tells.
fn is_a_file(mount: &Value, spec: &Value, ours: &[Volume], inputs: &Inputs) -> bool {
    let inside = parts(&mount["subPath"]).join("/");
    if let Some(volume) = ours.iter().find(|volume| mount["name"] == volume.name) {
        return volume.projections.iter().any(|projection| match &projection.items[..] {
            [] => inputs.get(&projection.source).is_some_and(|keys| keys.contains_key(&inside)),
            items => items.iter().any(|item| item.path == inside),
        });
    }
    entries(&spec["volumes"]).iter().filter(|volume| volume["name"] == mount["name"]).any(|volume| {
        let kind = volume["hostPath"]["type"].as_str();
        kind.is_some_and(|kind| !kind.is_empty() && !kind.starts_with("Directory"))
            || entries(&volume["downwardAPI"]["items"]).iter().any(|item| item["path"] == inside)
    })
}
