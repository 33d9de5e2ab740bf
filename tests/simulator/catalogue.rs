//! What a history can publish, and how each pod behaves.

use crate::{
    api::StaticPodSet,
    cluster::files::Keys,
    revision::{DigestKey, Facts, Inputs, Revision, Snapshot, Source, SourceKind},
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
    /// It runs on, but is Ready for its first 15 s only.
    StopsServing,
    /// It crashes 40 s after each start, when a rollout of three nodes has ended.
    CrashesLater,
}

use Behaviour::*;

impl Behaviour {
    pub fn works(self) -> bool {
        matches!(self, Good | Slow)
    }

    pub fn fails_late(self) -> bool {
        matches!(self, StopsServing | CrashesLater)
    }
}

pub const MISSING_IMAGE: &str = "missing:1";
pub const NODE_NAMES: [&str; 5] = ["node-1", "node-2", "node-3", "node-4", "node-5"];
pub const ZONES: [&str; 2] = ["east", "west"];

#[rustfmt::skip]
pub const BEHAVIOURS: [Behaviour; 14] = [
    Good, Good, Good, Good, Good, Slow, NeverReady, Flapping, Invisible, Unpullable, Refused, StopsServing, CrashesLater, Good,
];
/// The first four differ only in their ConfigMap, and the others only in their template.
pub const GOOD: [usize; 4] = [0, 1, 2, 3];
pub const NEW_IMAGE: usize = 4;
pub const SLOW: usize = 5;
pub const NEVER_READY: usize = 6;
pub const FLAPPING: usize = 7;
pub const INVISIBLE: usize = 8;
pub const UNPULLABLE: usize = 9;
pub const REFUSED: usize = 10;
pub const STOPS_SERVING: usize = 11;
pub const CRASHES_LATER: usize = 12;
/// No fault publishes this one, so it is always new when a person does.
pub const FIX: usize = 13;

/// A pod that sees this live content is unready.
pub const BAD_PAIR: usize = 2;
/// No fault publishes this one.
pub const FIXED_PAIR: usize = 3;

pub fn image(index: usize) -> &'static str {
    match index {
        NEW_IMAGE => "web:2",
        UNPULLABLE => MISSING_IMAGE,
        _ => "web:1",
    }
}

/// The files that its pod reads from the live volume, if the set has one.
pub fn live_files(index: usize) -> [&'static str; 2] {
    if matches!(index, NEW_IMAGE | NEVER_READY | STOPS_SERVING) { ["tls.crt", "tls.key"] } else { ["crt", "key"] }
}

pub fn template(index: usize, live: bool) -> Value {
    let container = json!({"name": "web", "image": image(index), "args": [index.max(3).to_string()], "ports": [{"containerPort": 80}]});
    let [crt, key] = live_files(index);
    let items = json!([{"key": "crt", "path": crt}, {"key": "key", "path": key}]);
    let mut pages = vec![json!({"key": "page", "path": "page"})];
    if matches!(index, NEW_IMAGE | NEVER_READY | CRASHES_LATER | FIX) {
        pages.push(json!({"key": "$(node.labels['zone'])", "path": "zone"}));
    }
    let volumes = [
        json!({"name": "www", "configMap": {"name": "www", "items": pages}}),
        json!({"name": "tls", "secret": {"secretName": "tls", "items": items}}),
    ];
    json!({"spec": {"hostNetwork": true, "containers": [container], "volumes": volumes[..1 + usize::from(live)]}})
}

pub fn set(index: usize, live: bool) -> StaticPodSet {
    let spec = json!({
        "nodeSelector": {"matchLabels": {"role": "web"}},
        "template": template(index, live),
        "renderedVolumes": ["www"],
        "liveVolumes": Vec::from_iter(live.then_some("tls")),
    });
    let metadata = json!({"name": "web", "uid": "set-0", "generation": 1, "resourceVersion": "1"});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

pub fn config_map(index: usize) -> Keys {
    let page = ("page".into(), format!("page {} in $(node.labels['zone'])", index.min(3)).into_bytes());
    ZONES.map(|zone| (zone.into(), zone.into())).into_iter().chain([page]).collect()
}

/// A certificate and a key, which both hold the number.
pub fn secret(pair: usize) -> Keys {
    ["crt", "key"].map(|key| (key.into(), pair.to_string().into_bytes())).into()
}

pub fn key() -> DigestKey {
    DigestKey::new(b"key")
}

pub fn facts(name: &str, zone: &str) -> Facts {
    let labels = [("role".into(), "web".into()), ("zone".into(), zone.into())].into();
    Facts { name: name.into(), labels, ..Facts::default() }
}

pub fn revision(index: usize, page: usize, live: bool) -> Arc<Revision> {
    let inputs = Inputs::from([(Source { kind: SourceKind::ConfigMap, name: "www".into() }, config_map(page))]);
    Arc::new(Revision::new(Snapshot::take(&set(index, live), &inputs).unwrap(), &key()).unwrap())
}

/// What a revision's name or a digest stands for.
pub struct Known {
    pub index: usize,
    /// For a digest, the text of its one file.
    pub page: String,
}

/// An operator whose watch lags may pair any template with any page.
pub static KNOWN: LazyLock<BTreeMap<String, Known>> = LazyLock::new(|| {
    let mut known = BTreeMap::new();
    for (template, page) in (3..=FIX).flat_map(|template| GOOD.map(|page| (template, page))) {
        let index = if template == 3 { page } else { template };
        for revision in [false, true].map(|live| revision(template, page, live)) {
            known.insert(revision.name.clone(), Known { index, page: String::new() });
            for zone in ZONES {
                let digest = revision.content_for(&facts("any", zone)).unwrap().digest;
                known.insert(digest, Known { index, page: format!("page {page} in {zone}") });
            }
        }
    }
    known
});
