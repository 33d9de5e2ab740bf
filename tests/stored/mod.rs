//! What a release stored still opens, and means the same. `format-1` holds each set of the upgrade's
//! lab test as d08e538 left it: its status, its Secrets and the files of node-1.

use crate::{
    api::{ConditionType, Manifest, Reason, StaticPodSet, Time, names, seconds},
    cluster::views::SetView,
    node::{Host, Supplies, carry_out},
    revision::{DigestKey, Facts, Revision, Snapshot},
    rollout::{self, Action, Cluster, Mirror, Node, Observation, Worker, WorkerState},
};
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};
use std::{collections::BTreeMap, fs, path::PathBuf, sync::Arc};

const AT_REST: [&str; 4] = ["at-rest", "pinned", "failed", "adopted"];
const ON_TRIAL: [&str; 4] = ["good-trial", "bad-trial", "adopting", "live"];

struct Fixture {
    stored: Value,
    set: StaticPodSet,
    revisions: BTreeMap<String, Arc<Revision>>,
    root: tempfile::TempDir,
    now: Time,
}

fn bytes(base64: &Value) -> Vec<u8> {
    ByteString::deserialize(base64).unwrap().0
}

impl Fixture {
    fn open(name: &str) -> Self {
        let path = format!("{}/tests/stored/format-1/{name}.json", env!("CARGO_MANIFEST_DIR"));
        let stored: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
        let set = (*SetView::of(Deserialize::deserialize(&stored["set"]).unwrap()).set.unwrap()).clone();
        let key = DigestKey::new(&bytes(&stored["key"]));
        let revision = |data: &Value| Revision::new(Snapshot::decode(|key| data.get(key).map(bytes)).unwrap(), &key);
        let revisions = stored["secrets"].as_object().unwrap().values().map(|data| revision(data).unwrap());
        let revisions = revisions.map(|revision| (revision.name.clone(), Arc::new(revision))).collect();
        let root = tempfile::tempdir().unwrap();
        for (path, content) in stored["node-1"].as_object().unwrap() {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            match content.as_str() {
                Some(text) => fs::write(path, text).unwrap(),
                None => std::os::unix::fs::symlink(content["link"].as_str().unwrap(), path).unwrap(),
            }
        }
        let now = Time(set.known().last_attempt.unwrap()) + seconds(60);
        Self { stored, set, revisions, root, now }
    }

    fn path(&self, on_the_node: impl Into<PathBuf>) -> PathBuf {
        self.root.path().join(on_the_node.into().strip_prefix("/").unwrap())
    }

    fn manifest(&self) -> String {
        fs::read_to_string(self.path(self.set.manifest_path())).unwrap()
    }

    fn mirror(&self, ready: bool) -> Mirror {
        let pod: Value = serde_saphyr::from_str(&self.manifest()).unwrap();
        let [digest, marker] =
            [names::DIGEST, names::MARKER].map(|name| pod["metadata"]["annotations"][name].as_str().map(String::from));
        let stored = &self.stored["set"]["status"]["nodes"][0];
        let hash = if json!(marker) == stored["manifest"] { stored["seen"].as_str().unwrap() } else { "new" };
        Mirror { node: "node-1".into(), hash: hash.into(), digest, marker, ready, ..Mirror::default() }
    }

    /// Today's planner and installer, on node-1 alone. The pod that the release left is as `is_ready` says.
    fn run_for(&mut self, span: u32, is_ready: bool) {
        let (end, left) = (self.now + seconds(span), self.stored["set"]["status"]["nodes"][0].clone());
        let labels = self.set.spec.node_selector.match_labels.clone().unwrap();
        let facts = Facts { name: "node-1".into(), labels, ..Facts::default() };
        let node = Node { uid: left["uid"].as_str().unwrap().into(), facts, ..Node::default() };
        let mut cluster = Cluster { nodes: vec![Arc::new(node)], ..Cluster::default() };
        let status = self.set.known();
        let wanted = self.revisions[&status.revisions.last().unwrap().name].clone();
        let live = status.live.as_ref().map(|live| self.revisions[&live.latest].clone());
        let live: BTreeMap<_, _> =
            status.revisions.iter().filter_map(|entry| Some((entry.name.clone(), live.clone()?))).collect();
        while self.now < end {
            let ready = is_ready || json!(self.mirror(true).marker) != left["manifest"];
            cluster.mirrors.insert("node-1".into(), Arc::new(self.mirror(ready)));
            let seen = Observation {
                set: &self.set,
                wanted: Ok(wanted.clone()),
                live: live.clone(),
                inputs: Vec::new(),
                warnings: Vec::new(),
                stored: &self.revisions,
                cluster: &cluster,
                peers: &[],
                sets: &[],
                landscape: &Default::default(),
                denied: &BTreeMap::new(),
                refused_writes: Vec::new(),
                watching_since: Time(0),
                entropy: self.now.0.unsigned_abs(),
            };
            let plan = rollout::plan(&seen, self.now);
            for action in plan.actions_given(Some(&plan.status)) {
                let Action::Install { pod, order, revision: None, live: None, .. } = action else { continue };
                let report = carry_out(&mut Host { root: self.root.path().into() }, order, Supplies::default());
                let worker =
                    Worker { set_uid: self.set.id().into(), deleting: false, state: WorkerState::Reported(report) };
                cluster.workers.insert(pod.clone(), Arc::new(worker));
            }
            (self.set.status, self.now) = (Some(plan.status), self.now + seconds(5));
        }
    }
}

#[test]
fn each_status_opens_with_all_that_other_programs_read() {
    for name in AT_REST.into_iter().chain(ON_TRIAL) {
        let Fixture { stored, set, .. } = Fixture::open(name);
        let (mut before, mut after) = (stored["set"]["status"].clone(), json!(set.status));
        for status in [&mut before, &mut after] {
            status["lastAttempt"].take();
            for node in status["nodes"].as_array_mut().unwrap().iter_mut().filter_map(Value::as_object_mut) {
                node.retain(|field, value| {
                    !["attempt", "state", "seen"].contains(&field.as_str()) && value != "adopted"
                });
            }
        }
        assert_eq!(after, before, "{name}");
        assert_eq!(set.known().nodes[0].state.claim().is_some(), ON_TRIAL.contains(&name), "{name}");
    }
}

#[test]
fn each_revision_keeps_its_name() {
    for Fixture { stored, set, revisions, .. } in AT_REST.into_iter().chain(ON_TRIAL).map(Fixture::open) {
        let secrets = revisions.keys().map(|name| names::revision_secret(name, set.id()));
        assert!(secrets.eq(stored["secrets"].as_object().unwrap().keys().cloned()));
        assert!(set.known().stored().all(|name| revisions.contains_key(name)));
    }
}

#[test]
fn no_manifest_is_touched_and_a_good_trial_ends_well() {
    for name in AT_REST.into_iter().chain(["good-trial", "live"]) {
        let mut fixture = Fixture::open(name);
        let before = fixture.manifest();
        fixture.run_for(60, true);
        let status = fixture.set.known();
        assert_eq!(
            (fixture.manifest(), status.is(ConditionType::Ready)),
            (before, name != "failed"),
            "{name}: {status:?}"
        );
        assert!(status.nodes[0].jobs().next().is_none() && matches!(status.nodes[0].manifest, Manifest::Ours(_)));
        assert_eq!(fs::read_dir(fixture.path("/etc/kubernetes/manifests")).unwrap().count(), 1, "{name}");
    }
}

#[test]
fn a_bad_trial_goes_back_to_what_the_release_replaced() {
    for name in ["bad-trial", "adopting", "live"] {
        let mut fixture = Fixture::open(name);
        let previous = fs::read_to_string(fixture.path(names::home(name).join("previous.yaml"))).unwrap();
        fixture.run_for(1300, false);
        let unmarked =
            |text: &str| Vec::from_iter(text.lines().filter(|line| !line.contains(names::MARKER)).map(String::from));
        assert_eq!(unmarked(&fixture.manifest()), unmarked(&previous), "{name}");
        assert_eq!(fixture.set.known().condition(ConditionType::Degraded).unwrap().reason, Reason::RevisionFailed);
    }
}
