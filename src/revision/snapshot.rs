//! A revision as it is stored: the template and the mounted keys of its inputs, in one Secret.

use super::{
    Source, check,
    values::references,
    volumes::{self, Projection},
};
use crate::api::{Cause, Reason, StaticPodSet, template_namespace};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

/// The keys of each ConfigMap and Secret that exists.
pub type Inputs = BTreeMap<Source, BTreeMap<String, Vec<u8>>>;

const FORMAT: u32 = 1;
const INDEX: &str = "revision.json";
/// A Secret holds 1 MiB.
const MAX_BYTES: usize = 1_000_000;

// No Debug: this holds Secrets' content.
#[derive(Clone, PartialEq)]
pub struct Snapshot {
    pub set: String,
    pub version: Option<String>,
    pub template: Value,
    pub rendered_volumes: Vec<String>,
    pub inputs: Inputs,
}

/// The Secret's `revision.json`. The content of `files[N]` is in its key `file-N`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Index {
    format: u32,
    set: String,
    version: Option<String>,
    template: Value,
    rendered_volumes: Vec<String>,
    files: Vec<(Source, String)>,
}

impl Snapshot {
    /// Checks the set, and copies the keys that it mounts.
    pub fn take(set: &StaticPodSet, available: &Inputs) -> Result<Self, Cause> {
        let volumes = volumes::parse(&set.spec.template)?;
        check::check(set, &volumes)?;
        let mut inputs = Inputs::new();
        for projection in volumes.iter().flat_map(|volume| &volume.projections) {
            let keys = available.get(&projection.source);
            require(projection, keys, set.pod_namespace())?;
            for (key, content) in keys.into_iter().flatten() {
                if projection.items.is_empty() || projection.items.iter().any(|item| item.may_mean(key)) {
                    inputs.entry(projection.source.clone()).or_default().insert(key.clone(), content.clone());
                }
            }
        }
        let mut rendered_volumes = set.spec.rendered_volumes.clone();
        rendered_volumes.sort();
        let (version, template) = (set.spec.version.clone(), set.spec.template.clone());
        let snapshot = Self { set: set.name().into(), version, template, rendered_volumes, inputs };
        let size: usize = snapshot.encode().iter().map(|(key, content)| key.len() + content.len()).sum();
        if size > MAX_BYTES {
            let message = format!(
                "the template and its files take {size} bytes, and the limit is {MAX_BYTES}; mount fewer keys with items, or move large files into an image"
            );
            return Err(Cause::new(Reason::TooLarge, message));
        }
        Ok(snapshot)
    }

    pub fn namespace(&self) -> &str {
        template_namespace(&self.template)
    }

    /// The data of the revision's Secret.
    pub fn encode(&self) -> BTreeMap<String, Vec<u8>> {
        let mut data = BTreeMap::new();
        let mut files = Vec::new();
        for (source, keys) in &self.inputs {
            for (key, content) in keys {
                data.insert(format!("file-{}", files.len()), content.clone());
                files.push((source.clone(), key.clone()));
            }
        }
        let Self { set, version, template, rendered_volumes, .. } = self;
        let (set, version, template, rendered_volumes) =
            (set.clone(), version.clone(), template.clone(), rendered_volumes.clone());
        let index = Index { format: FORMAT, set, version, template, rendered_volumes, files };
        data.insert(INDEX.into(), serde_json::json!(index).to_string().into_bytes());
        data
    }

    /// The reverse of [`Self::encode`], given a way to read one key.
    pub fn decode(mut read: impl FnMut(&str) -> Option<Vec<u8>>) -> Result<Self, Cause> {
        let unreadable = |why: String| Cause::new(Reason::RevisionNotFound, format!("the revision's Secret {why}"));
        let mut read = |key: &str| read(key).ok_or_else(|| unreadable(format!("has no key {key}")));
        let index: Value = serde_json::from_slice(&read(INDEX)?).map_err(|_| unreadable("is damaged".into()))?;
        if index["format"] != FORMAT {
            return Err(unreadable(format!(
                "has format {}, and this release reads {FORMAT}; upgrade the operator",
                index["format"]
            )));
        }
        let index: Index = serde_json::from_value(index).map_err(|_| unreadable("is damaged".into()))?;
        let mut inputs = Inputs::new();
        for (number, (source, key)) in index.files.into_iter().enumerate() {
            inputs.entry(source).or_default().insert(key, read(&format!("file-{number}"))?);
        }
        Ok(Self {
            set: index.set,
            version: index.version,
            template: index.template,
            rendered_volumes: index.rendered_volumes,
            inputs,
        })
    }
}

fn require(projection: &Projection, keys: Option<&BTreeMap<String, Vec<u8>>>, namespace: &str) -> Result<(), Cause> {
    let Projection { field, source, optional, items } = projection;
    if *optional {
        return Ok(());
    }
    let missing =
        |what: String| Cause::new(Reason::InputMissing, format!("{field}: {source} {what}, or mark it optional"));
    let keys = keys.ok_or_else(|| missing(format!("is not in namespace {namespace}; create it")))?;
    // A per-node key that is missing blocks its own node only.
    match items.iter().find(|item| references(&item.key).is_empty() && !keys.contains_key(&item.key)) {
        Some(item) => Err(missing(format!("has no key {}; add it", item.key))),
        None => Ok(()),
    }
}
