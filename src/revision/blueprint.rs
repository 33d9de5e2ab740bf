//! Turns a snapshot and one node's values into that node's pod and files.

use super::{
    CONTAINER_LISTS, MountPoint, Snapshot, Source, each_container, invalid, list_in, nesting,
    values::{for_the_kubelet, substitute, substitute_in},
    volumes::{self, Volume},
};
use crate::api::{Cause, Reason, Values, names};
use serde_json::{Value, json};
use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

pub struct Blueprint {
    pub snapshot: Snapshot,
    /// All but the live ones.
    pub(super) volumes: Vec<Volume>,
    /// The pod, with its per-node values and its volumes' paths still open.
    pub(super) skeleton: Value,
    mount_points: BTreeSet<MountPoint>,
}

/// One file of one volume, before rendering.
pub(super) struct Entry<'a> {
    pub source: &'a Source,
    pub key: &'a str,
    pub content: &'a [u8],
    pub mode: u32,
    pub rendered: bool,
}

pub struct File<'a> {
    /// `VOLUME/PATH`.
    pub path: String,
    pub content: Cow<'a, [u8]>,
    pub mode: u32,
    pub source: &'a Source,
}

impl Blueprint {
    pub fn new(snapshot: Snapshot) -> Result<Self, Cause> {
        let mut volumes = volumes::parse(&snapshot.template)?;
        let mut spec = snapshot.template["spec"].clone();
        let mut mount_points = nesting::mount_points(&spec, &volumes, &snapshot.inputs);
        mount_points.retain(|point| !snapshot.live_volumes.contains(&point.volume));
        mount_points.extend(snapshot.mount_points.iter().cloned());
        for volume in &volumes {
            spec["volumes"][volume.index] = json!({"name": volume.name});
        }
        for mount in each_container(&mut spec).flat_map(|container| list_in(container, "volumeMounts")) {
            if volumes.iter().any(|volume| mount["name"] == volume.name) {
                mount["readOnly"] = json!(true);
            }
        }
        for live in volumes.extract_if(.., |volume| snapshot.live_volumes.contains(&volume.name)) {
            let path = names::home(&snapshot.set).join(names::LIVE).join(live.name);
            spec["volumes"][live.index]["hostPath"] = json!({"path": path, "type": "Directory"});
        }
        let map = |name: &str| snapshot.template["metadata"][name].as_object().cloned().unwrap_or_default();
        let mut metadata = json!({"name": snapshot.set, "namespace": snapshot.namespace(), "labels": map("labels"), "annotations": map("annotations")});
        metadata["labels"][names::STATIC_POD] = json!(snapshot.set);
        let skeleton = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
        Ok(Self { snapshot, volumes, skeleton, mount_points })
    }

    pub fn volume_names(&self) -> impl Iterator<Item = &str> {
        self.volumes.iter().map(|volume| volume.name.as_str())
    }

    /// The kubelet leaves hostPath volumes alone, so the installer applies `fsGroup`.
    pub fn group(&self) -> Option<u32> {
        self.skeleton["spec"]["securityContext"]["fsGroup"].as_u64()?.try_into().ok()
    }

    /// The pod for one node, without its marker.
    pub fn pod(&self, digest: &str, values: &Values) -> Value {
        let mut pod = self.skeleton.clone();
        let mut spec = pod["spec"].take();
        substitute_in(&mut pod, values);
        let escaped = for_the_kubelet(values);
        for (field, value) in spec.as_object_mut().into_iter().flatten() {
            if !CONTAINER_LISTS.contains(&field.as_str()) {
                substitute_in(value, values);
            }
        }
        for (field, value) in each_container(&mut spec).filter_map(Value::as_object_mut).flatten() {
            substitute_in(value, if matches!(field.as_str(), "command" | "args" | "env") { &escaped } else { values });
        }
        let folder = names::home(&self.snapshot.set).join(names::volumes(digest));
        for volume in &self.volumes {
            spec["volumes"][volume.index]["hostPath"] = json!({"path": folder.join(&volume.name), "type": "Directory"});
        }
        pod["spec"] = spec;
        pod["metadata"]["annotations"][names::DIGEST] = json!(digest);
        pod
    }

    pub fn files(&self, values: &Values) -> Result<Vec<File<'_>>, Cause> {
        let mut files = Vec::new();
        for (path, entry) in self.entries(values)? {
            let content = match str::from_utf8(entry.content) {
                Ok(text) if entry.rendered => Cow::Owned(substitute(text, values).into_bytes()),
                _ => Cow::Borrowed(entry.content),
            };
            files.push(File { path, content, mode: entry.mode, source: entry.source });
        }
        Ok(files)
    }

    /// Those that one node's files do not provide already.
    pub fn mount_points(&self, values: &Values, files: &[File]) -> Vec<MountPoint> {
        let files: BTreeSet<_> = files.iter().map(|file| file.path.as_str()).collect();
        let is_free = |point: &MountPoint| {
            let path = format!("{}/{}/", point.volume, point.path);
            let has_files = files.range(path.as_str()..).next().is_some_and(|file| file.starts_with(&path));
            !has_files && !path.match_indices('/').any(|(end, _)| files.contains(&path[..end]))
        };
        let of_this_node = |point: &MountPoint| {
            Some(MountPoint { path: volumes::relative_path(&substitute(&point.path, values))?, ..point.clone() })
        };
        self.mount_points.iter().filter_map(of_this_node).filter(is_free).collect()
    }

    /// The snapshot without the keys of other nodes. `None` if it has none of those.
    pub fn share_of(&self, values: &Values) -> Option<Snapshot> {
        let (mut whole, mut own) = (BTreeSet::new(), BTreeSet::new());
        for projection in self.volumes.iter().flat_map(|volume| &volume.projections) {
            whole.extend(projection.items.is_empty().then_some(&projection.source));
            own.extend(projection.items.iter().map(|item| (&projection.source, substitute(&item.key, values))));
        }
        let mut share = self.snapshot.clone();
        for (source, keys) in share.inputs.iter_mut().filter(|(source, _)| !whole.contains(source)) {
            keys.retain(|key, _| own.contains(&(source, key.clone())));
        }
        (share.inputs != self.snapshot.inputs).then_some(share)
    }

    /// The files of one node, by path. As in the kubelet, the last of two with one path wins.
    pub(super) fn entries(&self, values: &Values) -> Result<BTreeMap<String, Entry<'_>>, Cause> {
        let mut entries = BTreeMap::new();
        let group_may_read = if self.group().is_some() { 0o440 } else { 0 };
        for volume in &self.volumes {
            let rendered = self.snapshot.rendered_volumes.contains(&volume.name);
            for projection in &volume.projections {
                let source = &projection.source;
                let keys = self.snapshot.inputs.get(source);
                let mut chosen = Vec::new();
                if projection.items.is_empty() {
                    chosen.extend(keys.into_iter().flatten().map(|file| (file.0, file, None)));
                }
                for item in &projection.items {
                    let key = substitute(&item.key, values);
                    match keys.and_then(|keys| keys.get_key_value(&key)) {
                        Some(file) => chosen.push((&item.path, file, item.mode)),
                        None if projection.optional => {}
                        None => {
                            return Err(Cause::new(
                                Reason::NodeValueInvalid,
                                format!("{source} has no key {key} for this node; add it"),
                            ));
                        }
                    }
                }
                for (path, (key, content), mode) in chosen {
                    let mode = mode.unwrap_or(volume.default_mode) | group_may_read;
                    entries.insert(format!("{}/{path}", volume.name), Entry { source, key, content, mode, rendered });
                }
            }
        }
        for path in entries.keys() {
            if let Some(folder) =
                path.match_indices('/').map(|(end, _)| &path[..end]).find(|folder| entries.contains_key(*folder))
            {
                return Err(invalid(
                    "spec.template.spec.volumes",
                    format!("{folder} would be both a file and a folder; change one path"),
                ));
            }
        }
        Ok(entries)
    }
}

/// The manifest's text. It is YAML in JSON's syntax, in which no string can be mistaken for a
/// number or a boolean.
pub fn manifest_text(mut pod: Value, marker: &str) -> String {
    if let Some(annotations) = pod.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        annotations.insert(names::MARKER.into(), json!(marker));
    }
    let mut text = String::from("# Written by static-pod-operator. Change the StaticPodSet, not this file.\n");
    for c in format!("{pod:#}\n").chars() {
        match c {
            // JSON allows these in a string, but YAML refuses them or reads a line break.
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                text.push_str(&format!("\\u{:04x}", u32::from(c)));
            }
            _ => text.push(c),
        }
    }
    text
}
