//! Reads the template's ConfigMap, Secret and projected volumes into one form.

use super::{Inputs, entries, invalid, values};
use crate::api::{Cause, names};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::{collections::BTreeSet, fmt};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum SourceKind {
    ConfigMap,
    Secret,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Source {
    pub kind: SourceKind,
    pub name: String,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.kind, self.name)
    }
}

/// A volume that becomes files on the node.
#[derive(Debug)]
pub(super) struct Volume {
    /// Its place in the template's list.
    pub index: usize,
    pub name: String,
    pub default_mode: u32,
    pub projections: Vec<Projection>,
}

#[derive(Debug)]
pub(super) struct Projection {
    /// Its path in the set, for messages.
    pub field: String,
    pub source: Source,
    pub optional: bool,
    /// Empty for all of the keys.
    pub items: Vec<Item>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Item {
    pub key: String,
    pub path: String,
    pub mode: Option<u32>,
}

/// The fields that `configMap`, `secret` and `projected` have between them.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Written {
    #[serde(alias = "secretName")]
    name: Option<String>,
    optional: Option<bool>,
    default_mode: Option<u32>,
    items: Option<Vec<Item>>,
}

const KINDS: [(&str, SourceKind); 2] = [("configMap", SourceKind::ConfigMap), ("secret", SourceKind::Secret)];

/// The ConfigMaps and Secrets that a template mounts in the chosen volumes.
pub(super) fn sources(template: &Value, chosen: impl Fn(&String) -> bool) -> Result<BTreeSet<Source>, Cause> {
    Ok(parse(template)?
        .into_iter()
        .filter(|volume| chosen(&volume.name))
        .flat_map(|volume| volume.projections)
        .map(|projection| projection.source)
        .collect())
}

/// Inputs that have every key which the template names, for checking it without the real ones.
pub fn stand_ins(template: &Value) -> Result<Inputs, Cause> {
    let mut inputs = Inputs::new();
    for Projection { source, items, .. } in parse(template)?.into_iter().flat_map(|volume| volume.projections) {
        inputs.entry(source).or_default().extend(items.into_iter().map(|item| (item.key, Vec::new())));
    }
    Ok(inputs)
}

/// Whether the volume is known to have nothing at this path. `given` are the inputs whose keys are known.
pub fn lacks(template: &Value, volume: &str, path: &str, given: &Inputs) -> bool {
    let may_have_it = |projection: &Projection| match &projection.items[..] {
        [] => given.get(&projection.source).is_none_or(|keys| keys.contains_key(path)),
        items => items.iter().any(|item| std::path::Path::new(&item.path).starts_with(path)),
    };
    let mut volumes = parse(template).unwrap_or_default().into_iter();
    !path.is_empty() && volumes.any(|it| it.name == volume && !it.projections.iter().any(may_have_it))
}

pub(super) fn parse(template: &Value) -> Result<Vec<Volume>, Cause> {
    let mut volumes = Vec::new();
    for (index, volume) in entries(&template["spec"]["volumes"]).iter().enumerate() {
        let field = format!("spec.template.spec.volumes[{index}]");
        let kinds = ["configMap", "secret", "projected"];
        let Some(kind) = kinds.into_iter().find(|kind| !volume[kind].is_null()) else { continue };
        let sources = entries(&volume[kind]["sources"]);
        // The kubelet needs no API for these.
        if !sources.is_empty() && sources.iter().all(|source| source["downwardAPI"].is_object()) {
            continue;
        }
        let name = volume["name"].as_str().filter(|name| names::is_dns_label(name));
        let name = name.ok_or_else(|| invalid(&format!("{field}.name"), "must be a DNS label"))?;
        if volume.as_object().is_some_and(|fields| fields.values().filter(|value| value.is_object()).count() > 1) {
            return Err(invalid(&field, "has more than one kind of source; keep one"));
        }
        let inner = format!("{field}.{kind}");
        let default_mode = read(&volume[kind], &inner)?.default_mode.unwrap_or(0o644);
        check_mode(default_mode, &format!("{inner}.defaultMode"))?;
        let projections = if kind == "projected" {
            let each = |(index, source)| projection(source, &format!("{inner}.sources[{index}]"));
            sources.iter().enumerate().map(each).collect::<Result<_, _>>()?
        } else {
            vec![projection(volume, &field)?]
        };
        volumes.push(Volume { index, name: name.into(), default_mode, projections });
    }
    Ok(volumes)
}

fn read(value: &Value, field: &str) -> Result<Written, Cause> {
    Written::deserialize(value).map_err(|error| invalid(field, error))
}

fn projection(holder: &Value, field: &str) -> Result<Projection, Cause> {
    let Some((key, kind)) = KINDS.into_iter().find(|(key, _)| !holder[key].is_null()) else {
        return Err(invalid(
            field,
            "only configMap and secret can be projected; use a downwardAPI volume of its own, or a kubeconfig in a Secret",
        ));
    };
    let field = format!("{field}.{key}");
    let written = read(&holder[key], &field)?;
    // The name goes into a URL.
    let plain = |name: &String| {
        name.starts_with(char::is_alphanumeric) && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-.".contains(&b))
    };
    let name = written.name.filter(plain);
    let name = name.ok_or_else(|| {
        invalid(&field, format!("needs the name of a {kind:?}; a per-node value may stand only in an item's key"))
    })?;
    let mut items = written.items.unwrap_or_default();
    for (index, item) in items.iter_mut().enumerate() {
        let field = format!("{field}.items[{index}]");
        check_mode(item.mode.unwrap_or(0), &format!("{field}.mode"))?;
        item.path = relative_path(&item.path).ok_or_else(|| {
            invalid(&format!("{field}.path"), "must be a relative path with no '..' and no per-node value")
        })?;
    }
    Ok(Projection { field, source: Source { kind, name }, optional: written.optional.unwrap_or(false), items })
}

pub(super) fn relative_path(path: &str) -> Option<String> {
    let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    let sound = !parts.is_empty()
        && !path.starts_with('/')
        && !parts[0].starts_with("..")
        && path.len() <= 2048
        && parts.iter().all(|part| *part != ".." && part.len() <= 255 && !part.contains('\0'))
        && values::references(path).is_empty();
    sound.then(|| parts.join("/"))
}

fn check_mode(mode: u32, field: &str) -> Result<(), Cause> {
    if mode > 0o777 {
        return Err(invalid(field, format!("{mode} is not a file mode; write 0644 in YAML, or 420 in JSON")));
    }
    Ok(())
}
