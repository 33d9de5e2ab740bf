//! Gives a tryout the files that the node does not have yet, from a Secret. So it writes nothing there.

use crate::{
    api::{Cause, Values},
    revision::{Blueprint, File, each_container, entries, list_in},
};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// Returns the keys that the Secret must have, which are those of the volumes that the pod uses.
pub fn mount_from_a_secret(
    spec: &mut Value,
    blueprint: &Blueprint,
    values: &Values,
    secret: &str,
) -> Result<BTreeMap<String, Vec<u8>>, Cause> {
    let (files, mut keys) = (blueprint.files(values)?, BTreeMap::new());
    let points = blueprint.mount_points(values, &files);
    for name in blueprint.volume_names() {
        let Some(volume) = list_in(spec, "volumes").find(|volume| volume["name"] == name) else { continue };
        let own: Vec<_> =
            files.iter().filter_map(|file| Some((file.path.strip_prefix(name)?.strip_prefix('/')?, file))).collect();
        let item = |(path, File { content, mode, .. }): &(&str, &File)| {
            let next = format!("file-{}", keys.len());
            json!({"key": keys.entry(content.to_vec()).or_insert(next), "path": path, "mode": mode})
        };
        *volume = match own.iter().map(item).collect::<Vec<_>>() {
            // No items would mean every key.
            items if items.is_empty() => json!({"name": name, "emptyDir": {}}),
            items => json!({"name": name, "secret": {"secretName": secret, "items": items}}),
        };
        if points.iter().any(|point| point.volume == name && point.is_file) {
            let paths = Vec::from_iter(own.iter().map(|(path, _)| *path));
            each_container(spec).for_each(|container| mount_one_by_one(container, name, &paths));
        }
    }
    Ok(keys.into_iter().map(|(content, key)| (key, content)).collect())
}

/// Inside a Secret's folder, the kubelet makes room for another mount only if that is a folder.
fn mount_one_by_one(container: &mut Value, volume: &str, paths: &[&str]) {
    let mounts = entries(&container["volumeMounts"]);
    let (whole, others): (Vec<_>, Vec<_>) =
        mounts.iter().partition(|it| it["name"] == volume && it["subPath"].is_null());
    let folders = whole.iter().filter_map(|mount| Some(mount["mountPath"].as_str()?.trim_end_matches('/')));
    let each = folders.flat_map(|folder| paths.iter().map(move |path| (format!("{folder}/{path}"), path)));
    let uncovered = each.filter(|(at, _)| others.iter().all(|other| other["mountPath"] != *at));
    let single =
        uncovered.map(|(at, path)| json!({"name": volume, "mountPath": at, "subPath": path, "readOnly": true}));
    container["volumeMounts"] = single.chain(others.iter().copied().cloned()).collect();
}
