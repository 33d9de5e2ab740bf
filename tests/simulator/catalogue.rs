//! The revisions that a history can publish, and how each one's pod behaves.

use crate::{
    api::StaticPodSet,
    revision::{Blueprint, DigestKey, Facts, Inputs, Revision, Snapshot, Source, SourceKind},
};
use serde_json::{Value, json};
use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Behaviour {
    Good,
    Slow,
    NeverReady,
    /// Ready for 5 s at a time, until the kubelet's back-off keeps it down.
    Flapping,
    /// The kubelet refuses the manifest, and shows nothing.
    Invisible,
    Unpullable,
    /// The kubelet's admission refuses the pod, and says so on the outgoing mirror pod.
    Refused,
}

pub struct Entry {
    pub behaviour: Behaviour,
    pub image: &'static str,
    pub template: Value,
    pub revision: Arc<Revision>,
    /// The same with a live volume, for the histories that have one.
    pub with_live_volume: Blueprint,
}

pub const MISSING_IMAGE: &str = "missing:1";
pub const NODE_NAMES: [&str; 5] = ["node-1", "node-2", "node-3", "node-4", "node-5"];
pub const ZONES: [&str; 2] = ["east", "west"];

/// The first four differ only in their ConfigMap.
pub const GOOD: [usize; 4] = [0, 1, 2, 3];
pub const NEW_IMAGE: usize = 4;
pub const SLOW: usize = 5;
pub const NEVER_READY: usize = 6;
pub const FLAPPING: usize = 7;
pub const INVISIBLE: usize = 8;
pub const UNPULLABLE: usize = 9;
pub const REFUSED: usize = 10;
/// No fault publishes this one, so it is always new when a person does.
pub const FIX: usize = 11;

pub static CATALOGUE: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    use Behaviour::*;
    let behaviours = [Good, Good, Good, Good, Good, Slow, NeverReady, Flapping, Invisible, Unpullable, Refused, Good];
    behaviours.into_iter().enumerate().map(|(index, behaviour)| entry(index, behaviour)).collect()
});

/// For each digest, its place in the catalogue and the text of its one file.
pub static CONTENTS: LazyLock<BTreeMap<String, (usize, String)>> = LazyLock::new(|| {
    let mut contents = BTreeMap::new();
    for (index, entry) in CATALOGUE.iter().enumerate() {
        for zone in ZONES {
            let digest = entry.revision.content_for(&facts("any", zone)).unwrap().digest;
            contents.insert(digest, (index, format!("page {index} in {zone}")));
        }
    }
    contents
});

pub fn facts(name: &str, zone: &str) -> Facts {
    let labels = [("role".into(), "web".into()), ("zone".into(), zone.into())].into();
    Facts { name: name.into(), labels, ..Facts::default() }
}

pub fn set(template: &Value) -> StaticPodSet {
    let spec = json!({
        "nodeSelector": {"matchLabels": {"role": "web"}},
        "template": template,
        "renderedVolumes": ["www"],
    });
    serde_json::from_value(json!({"metadata": {"name": "web", "uid": "set-0", "generation": 1}, "spec": spec})).unwrap()
}

fn entry(index: usize, behaviour: Behaviour) -> Entry {
    let image = match index {
        NEW_IMAGE => "web:2",
        UNPULLABLE => MISSING_IMAGE,
        _ => "web:1",
    };
    let container = json!({"name": "web", "image": image, "args": [index.max(3).to_string()]});
    let template =
        json!({"spec": {"containers": [container], "volumes": [{"name": "www", "configMap": {"name": "www"}}]}});
    let page = format!("page {index} in $(node.labels['zone'])").into_bytes();
    let inputs =
        Inputs::from([(Source { kind: SourceKind::ConfigMap, name: "www".into() }, [("page".into(), page)].into())]);
    let revision = Revision::new(Snapshot::take(&set(&template), &inputs).unwrap(), &DigestKey::new(b"key")).unwrap();
    let with_live_volume = Blueprint::new(with_live_volume(revision.snapshot())).unwrap();
    Entry { behaviour, image, template, revision: Arc::new(revision), with_live_volume }
}

fn with_live_volume(snapshot: &Snapshot) -> Snapshot {
    let mut snapshot = Snapshot { live_volumes: vec!["tls".into()], ..snapshot.clone() };
    snapshot.template["spec"]["volumes"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "tls", "secret": {"secretName": "tls"}}));
    snapshot
}

/// A pod that sees this live content is unready.
pub const BAD_PAIR: usize = 2;
/// No fault publishes this one.
pub const FIXED_PAIR: usize = 3;

/// Each has a certificate and a key, which both hold its place in this list.
pub static PAIRS: LazyLock<Vec<Arc<Revision>>> = LazyLock::new(|| {
    let pair = |index: usize| {
        let keys = ["crt", "key"].map(|key| (key.into(), index.to_string().into_bytes())).into();
        let inputs = Inputs::from([(Source { kind: SourceKind::Secret, name: "tls".into() }, keys)]);
        let live = CATALOGUE[0].with_live_volume.snapshot.live(&inputs).unwrap().unwrap();
        Arc::new(Revision::new(live, &DigestKey::new(b"key")).unwrap())
    };
    (0..=FIXED_PAIR).map(pair).collect()
});
