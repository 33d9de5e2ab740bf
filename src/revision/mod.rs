//! Template + inputs -> a checked, hashed revision -> one node's files. Nothing here does I/O.

mod blueprint;
mod certificates;
mod check;
mod digest;
mod fit;
mod images;
mod nesting;
mod size;
mod snapshot;
mod values;
mod volumes;
mod wanted;
mod warnings;

pub use blueprint::{Blueprint, File, manifest_text};
pub use digest::{DigestKey, Revision};
pub use fit::{qos_class, quantity_in};
pub use images::Images;
pub use nesting::MountPoint;
pub use snapshot::{Inputs, Snapshot};
pub use values::{Facts, literally};
pub use volumes::{Source, SourceKind, lacks, stand_ins};
pub use wanted::{live_contents, live_sources, sources_to_read, wanted};
pub use warnings::{mistyped_in_the_tryouts, names_a_secret, warnings};

use crate::api::{Cause, Reason};
use serde_json::Value;
use std::path::Path;

fn invalid(path: &str, why: impl std::fmt::Display) -> Cause {
    Cause::new(Reason::InvalidSpec, format!("{path}: {why}"))
}

/// The entries of a list that may be absent.
pub fn entries(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub const CONTAINER_LISTS: [&str; 2] = ["initContainers", "containers"];
/// The one that says best whether a container serves comes first.
pub const PROBES: [&str; 3] = ["readinessProbe", "startupProbe", "livenessProbe"];

/// The innermost of the container's mounts that holds the file, and the file's path in it.
pub fn mount_around<'a>(container: &'a Value, file: &'a str) -> Option<(&'a Value, &'a Path)> {
    let holds = |mount: &'a Value| Some((mount, Path::new(file).strip_prefix(mount["mountPath"].as_str()?).ok()?));
    entries(&container["volumeMounts"]).iter().filter_map(holds).min_by_key(|(_, rest)| rest.iter().count())
}

pub fn containers(spec: &Value) -> impl Iterator<Item = &Value> {
    CONTAINER_LISTS.iter().flat_map(|list| entries(&spec[list]))
}

pub fn list_in<'a>(holder: &'a mut Value, field: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    holder.get_mut(field).and_then(Value::as_array_mut).into_iter().flatten()
}

pub fn each_container(spec: &mut Value) -> impl Iterator<Item = &mut Value> {
    let lists =
        spec.as_object_mut().into_iter().flatten().filter(|(field, _)| CONTAINER_LISTS.contains(&field.as_str()));
    lists.filter_map(|(_, list)| list.as_array_mut()).flatten()
}

/// Adds to a list that may be absent.
pub fn push(list: &mut Value, item: Value) {
    match list.as_array_mut() {
        Some(items) => items.push(item),
        None => *list = Value::Array(vec![item]),
    }
}

#[cfg(test)]
mod tests;
