//! A revision as it is stored: the template and the mounted keys of its inputs, in one Secret.

use super::{
    MountPoint, Source, check, invalid, nesting, size,
    values::{Pattern, references},
    volumes::{self, Projection, Volume},
};
use crate::api::{Cause, Reason, StaticPodSet, template_namespace};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

/// The keys of each ConfigMap and Secret that exists.
pub type Inputs = BTreeMap<Source, BTreeMap<String, Vec<u8>>>;

const FORMAT: u32 = 1;
const INDEX: &str = "revision.json";
/// Each is held against every key of its ConfigMap or Secret.
const MAX_PER_NODE_KEYS: usize = 256;

// No Debug: this holds Secrets' content.
#[derive(Clone, Default, PartialEq)]
pub struct Snapshot {
    pub set: String,
    pub version: Option<String>,
    pub template: Value,
    pub rendered_volumes: Vec<String>,
    /// Their content is in a snapshot of its own.
    pub live_volumes: Vec<String>,
    /// Of a snapshot of live content, whose template has no mounts to tell them by.
    pub mount_points: Vec<MountPoint>,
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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    live_volumes: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    mount_points: Vec<MountPoint>,
    files: Vec<(Source, String)>,
}

impl Snapshot {
    /// Checks the set, and copies the keys that it mounts.
    pub fn take(set: &StaticPodSet, available: &Inputs) -> Result<Self, Cause> {
        let volumes = volumes::parse(&set.spec.template)?;
        check::check(set, &volumes)?;
        Self::without_files(set)
            .filled(volumes.iter().filter(|volume| !set.spec.live_volumes.contains(&volume.name)), available)
    }

    pub(super) fn without_files(set: &StaticPodSet) -> Self {
        let sorted = |names: &[String]| names.iter().cloned().collect::<BTreeSet<_>>().into_iter().collect();
        Self {
            set: set.name().into(),
            version: set.spec.version.clone(),
            template: set.spec.template.clone(),
            rendered_volumes: sorted(&set.spec.rendered_volumes),
            live_volumes: sorted(&set.spec.live_volumes),
            ..Self::default()
        }
    }

    /// Today's content of this revision's live volumes, as the snapshot of a pod that has only those.
    pub fn live(&self, available: &Inputs) -> Result<Option<Self>, Cause> {
        let mut volumes = volumes::parse(&self.template)?;
        let spec = &self.template["spec"];
        let points = nesting::mount_points(spec, &volumes, &self.inputs).into_iter();
        let mount_points = points.filter(|point| self.live_volumes.contains(&point.volume)).collect();
        volumes.retain(|volume| self.live_volumes.contains(&volume.name));
        if volumes.is_empty() {
            return Ok(None);
        }
        let written: Vec<_> = volumes.iter().map(|volume| &spec["volumes"][volume.index]).collect();
        let template = json!({
            "metadata": {"namespace": self.namespace()},
            "spec": {"volumes": written, "securityContext": {"fsGroup": spec["securityContext"]["fsGroup"]}},
        });
        let rendered_volumes =
            self.rendered_volumes.iter().filter(|name| self.live_volumes.contains(name)).cloned().collect();
        Self { set: self.set.clone(), template, rendered_volumes, mount_points, ..Self::default() }
            .filled(&volumes, available)
            .map(Some)
    }

    fn filled<'a>(mut self, volumes: impl IntoIterator<Item = &'a Volume>, available: &Inputs) -> Result<Self, Cause> {
        let volumes = Vec::from_iter(volumes);
        size::check_written(size::written(&volumes, available))?;
        let (mut whole, mut named) = (BTreeSet::new(), BTreeSet::new());
        for projection in volumes.iter().flat_map(|volume| &volume.projections) {
            require(projection, available.get(&projection.source), self.namespace())?;
            whole.extend(projection.items.is_empty().then_some(&projection.source));
            named.extend(projection.items.iter().map(|item| (&projection.source, item.key.as_str())));
        }
        // Nodes that join later need their keys too.
        let per_node: Vec<_> = named.iter().filter_map(|(source, key)| Some((*source, Pattern::of(key)?))).collect();
        if per_node.len() > MAX_PER_NODE_KEYS {
            let why = format!("more than {MAX_PER_NODE_KEYS} keys hold a per-node value; use fewer");
            return Err(invalid("spec.template.spec.volumes", why));
        }
        for source in whole.iter().copied().chain(named.iter().map(|(source, _)| *source)).collect::<BTreeSet<_>>() {
            for (key, content) in available.get(source).into_iter().flatten() {
                let some_node_asks = || per_node.iter().any(|(of, pattern)| *of == source && pattern.may_mean(key));
                if whole.contains(source) || named.contains(&(source, key)) || some_node_asks() {
                    self.inputs.entry(source.clone()).or_default().insert(key.clone(), content.clone());
                }
            }
        }
        size::check_stored(self.encode().iter().map(|(key, content)| key.len() + content.len()).sum())?;
        Ok(self)
    }

    /// Whether the same keys would give the same files.
    pub fn is_laid_out_like(&self, other: &Self) -> bool {
        (&self.template, &self.rendered_volumes, &self.mount_points)
            == (&other.template, &other.rendered_volumes, &other.mount_points)
    }

    pub fn lacks_keys_of(&self, other: &Self) -> bool {
        let has = |source, key| self.inputs.get(source).is_some_and(|keys| keys.contains_key(key));
        other.inputs.iter().any(|(source, keys)| keys.keys().any(|key| !has(source, key)))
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
        let Self { set, version, template, rendered_volumes, live_volumes, mount_points, .. } = self.clone();
        let index =
            Index { format: FORMAT, set, version, template, rendered_volumes, live_volumes, mount_points, files };
        data.insert(INDEX.into(), json!(index).to_string().into_bytes());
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
            live_volumes: index.live_volumes,
            mount_points: index.mount_points,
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
