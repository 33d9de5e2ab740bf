//! Four sets on one control plane, planned in a seeded order. Its nodes obey at once, so it shows how
//! the sets' guards work together, and nothing of installers or kubelets.

mod renewals;

use super::catalogue;
use crate::{
    api::{ConditionType::*, *},
    programs::{self, split_image},
    revision::{Inputs, Revision, Snapshot},
    rollout::{self, Action, Cluster, Landscape, Mirror, Node, Observation, Peer, Worker, WorkerState},
};
use serde_json::{Value, json};
use std::{collections::BTreeMap, sync::Arc};

const NAMES: [&str; 4] = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];
const ETCD: usize = 0;
const SERVER: usize = 1;
const MANAGER: usize = 2;
const SCHEDULER: usize = 3;

struct Part {
    set: StaticPodSet,
    cluster: Cluster,
    stored: BTreeMap<String, Arc<Revision>>,
    /// The pod of each digest, and what each node's last change replaced.
    pods: BTreeMap<String, Value>,
    replaced: BTreeMap<String, Replaced>,
}

struct Plane {
    parts: Vec<Part>,
    now: Time,
    random: fastrand::Rng,
    /// Each pod that was started: its set, its node and its tag, and whether a fallback was armed.
    starts: Vec<(usize, String, String, bool)>,
    /// A pod of this set with this tag crashes on this node.
    crashes: Option<(usize, &'static str, &'static str)>,
    leader: &'static str,
    /// What a member says in place of the truth.
    health: Option<Health>,
    snapshots: usize,
    answering: Option<Release>,
    certificates: renewals::Files,
}

impl Plane {
    fn of(size: usize, seed: u64) -> Self {
        let node = |name: &&str| {
            let (facts, kubelet) = (catalogue::facts(name, "east"), "1.33.0".parse().ok());
            Arc::new(Node { uid: (*name).into(), facts, kubelet, ..Node::default() })
        };
        let part = |name: &str| {
            let tag = if name == "etcd" { "3.4.16" } else { "v1.33.4" };
            let pod = json!({"hostNetwork": true, "containers": [{"name": "it", "image": format!("{name}:{tag}"), "command": [name], "args": []}]});
            let spec = json!({"nodeSelector": {}, "existingManifest": "Adopt", "template": {"spec": pod}});
            let set = json!({"metadata": {"name": name, "uid": name, "generation": 1}, "spec": spec});
            let cluster =
                Cluster { nodes: catalogue::NODE_NAMES[..size].iter().map(node).collect(), ..Cluster::default() };
            let (stored, pods, replaced) = Default::default();
            Part { set: serde_json::from_value(set).unwrap(), cluster, stored, pods, replaced }
        };
        let (parts, now, random) = (NAMES.map(part).into(), Time(1_800_000_000_000), fastrand::Rng::with_seed(seed));
        let (starts, crashes, health, snapshots, answering, certificates) = Default::default();
        let mut plane =
            Self { parts, now, random, starts, crashes, leader: "node-1", health, snapshots, answering, certificates };
        plane.wait(700).starts.clear();
        assert!(plane.parts.iter().all(|part| part.set.known().is(Ready)));
        plane
    }

    fn edit(&mut self, part: usize, change: impl FnOnce(&mut Spec)) -> &mut Self {
        change(&mut self.parts[part].set.spec);
        *self.parts[part].set.metadata.generation.as_mut().unwrap() += 1;
        self
    }

    /// After a slash comes the version to emulate.
    fn give(&mut self, part: usize, version: &str) -> &mut Self {
        let (tag, emulated) = version.split_once('/').map_or((version, None), |(tag, old)| (tag, Some(old)));
        let args = Vec::from_iter(emulated.map(|old| format!("--emulated-version={old}")));
        self.edit(part, |spec| {
            let container = &mut spec.template["spec"]["containers"][0];
            (container["image"], container["args"]) = (json!(format!("{}:{tag}", NAMES[part])), json!(args));
        })
    }

    fn request(&mut self, part: usize, kind: &str, value: &str) -> &mut Self {
        self.parts[part].set.metadata.annotations.get_or_insert_default().insert(names::request(kind), value.into());
        self
    }

    fn wait(&mut self, span: u32) -> &mut Self {
        for _ in 0..span / 4 {
            let mut order = [0, 1, 2, 3];
            self.random.shuffle(&mut order);
            order.into_iter().for_each(|part| self.plan(part));
            self.now = self.now + seconds(4);
        }
        self
    }

    fn plan(&mut self, index: usize) {
        let wanted =
            Snapshot::take(&self.parts[index].set, &Inputs::new()).and_then(|it| Revision::new(it, &catalogue::key()));
        let wanted = Arc::new(wanted.unwrap());
        self.parts[index].stored.insert(wanted.name.clone(), wanted.clone());
        let peer = |part: &Part| Peer { set: Arc::new(part.set.clone()), cluster: part.cluster.clone() };
        let peers: Vec<_> = self.parts.iter().filter(|it| it.set.name() != NAMES[index]).map(peer).collect();
        let mirrors =
            self.parts[1..].iter().flat_map(|part| part.cluster.mirrors.iter().map(|it| (part.set.name(), it)));
        let landscape = Landscape {
            static_pods: mirrors
                .filter_map(|(set, (node, pod))| Some((names::mirror_pod(set, node), pod.runs?)))
                .collect(),
            kubelets: vec![("node-1".into(), "1.33.0".parse().unwrap())],
            answering: self.answering,
        };
        let Part { set, cluster, stored, .. } = &self.parts[index];
        let seen = Observation {
            set,
            wanted: Ok(set.spec.pinned_revision.as_ref().map_or(wanted, |pin| stored[pin].clone())),
            live: BTreeMap::new(),
            inputs: Vec::new(),
            warnings: Vec::new(),
            stored,
            cluster,
            peers: &peers,
            sets: &[],
            landscape: &landscape,
            denied: &BTreeMap::new(),
            refused_writes: Vec::new(),
            watching_since: Time(0),
            entropy: self.random.u64(..),
        };
        let plan = rollout::plan(&seen, self.now);
        plan.actions_given(Some(&plan.status)).iter().for_each(|action| self.obey(index, action));
        self.parts[index].set.status = Some(plan.status);
    }

    fn obey(&mut self, index: usize, action: &Action) {
        let (pod, state) = match action {
            Action::Install { pod, node, order, .. } => {
                (pod, WorkerState::Reported(self.install(index, node, order).into()))
            }
            Action::Ask { pod, node, question } => (pod, WorkerState::Answered(Box::new(self.answer(node, question)))),
            Action::Examine { pod, node, order, .. } => {
                (pod, WorkerState::Examined(Box::new(self.examine(index, node, order))))
            }
            Action::Pull { pod, .. } => (pod, WorkerState::Pulled),
            Action::Try { pod, .. } | Action::Print { pod, .. } => (pod, WorkerState::Passed),
            Action::DeleteWorker { pod, .. } => return drop(self.parts[index].cluster.workers.remove(pod)),
            Action::Nudge { .. } | Action::Stop { .. } => return,
        };
        let worker = Worker { set_uid: self.parts[index].set.id().into(), deleting: false, state };
        self.parts[index].cluster.workers.insert(pod.clone(), Arc::new(worker));
    }

    fn install(&mut self, index: usize, node: &str, order: &Order) -> Survey {
        let part = &mut self.parts[index];
        let has = part.cluster.mirrors.get(node).and_then(|it| it.digest.clone());
        let digest = match &order.goal {
            _ if has.is_some() && !order.over.ours => None,
            Goal::Install { revision, content, .. } => {
                part.pods.insert(
                    content.digest.clone(),
                    part.stored[revision].blueprint.pod("", &content.values)["spec"].take(),
                );
                Some(content.digest.clone())
            }
            Goal::Restore { to, .. } => to.manifest.digest().map(String::from),
            _ => None,
        };
        if let Some(digest) = digest {
            let (pod, marker) = (&part.pods[&digest], order.fence.id.clone());
            let tag = split_image(pod["containers"][0]["image"].as_str().unwrap()).1.unwrap_or_default();
            let crashes = self.crashes == Some((index, tag, node)) || self.certificates.is_refused(index, node);
            let mirror = Mirror {
                node: node.into(),
                hash: marker.clone(),
                marker: Some(marker),
                digest: Some(digest),
                ready: !crashes,
                crash_looping: crashes,
                crashes: if crashes { 4 } else { 0 },
                since: self.now,
                runs: programs::release(pod, None),
                door: (index == ETCD).then(|| Box::new(programs::door(pod))),
                certificates: self.certificates.start(index, node, self.now),
                ..Mirror::default()
            };
            self.starts.push((index, node.into(), tag.into(), order.fallback.is_some()));
            part.replaced.extend(order.replaces.clone().map(|it| (node.into(), it)));
            part.cluster.mirrors.insert(node.into(), Arc::new(mirror));
        }
        let ours = |it: &Arc<Mirror>| Some(Found::Ours { digest: it.digest.clone()?, marker: it.marker.clone()? });
        let found = part.cluster.mirrors.get(node).and_then(ours).unwrap_or(Found::Absent);
        Survey { replaced: part.replaced.get(node).cloned(), ..found.into() }
    }

    fn answer(&mut self, node: &str, question: &Question) -> Answer {
        let member = |(name, pod): (&String, &Arc<Mirror>)| EtcdMember {
            name: name.clone(),
            is_a_learner: false,
            is_healthy: pod.crashes == 0,
            alarm: None,
        };
        let (mut own, others): (Vec<_>, _) =
            self.parts[ETCD].cluster.mirrors.iter().map(member).partition(|it| it.name == node);
        let truth = Health::Known(Membership { own: own.remove(0), leads: node == self.leader, others });
        self.snapshots += usize::from(question.snapshot.is_some());
        let saved =
            |it: &SnapshotOrder| SnapshotResult::Saved { path: String::new(), before_revision: it.before_revision };
        Answer { health: self.health.clone().unwrap_or(truth), snapshot: question.snapshot.as_ref().map(saved) }
    }

    fn change_pod(&mut self, part: usize, node: &str, change: impl FnOnce(&mut Mirror)) -> &mut Self {
        let pod = Arc::make_mut(self.parts[part].cluster.mirrors.get_mut(node).unwrap());
        pod.since = self.now;
        change(pod);
        self
    }

    fn crash(&mut self, part: usize, node: &str) -> &mut Self {
        let now = self.now;
        self.change_pod(part, node, |pod| {
            (pod.ready, pod.crash_looping, pod.crashes, pod.crashed) = (false, true, 4, Some(now))
        })
    }

    /// The sets that started pods since this was last asked, in their order.
    fn order(&mut self) -> Vec<usize> {
        let mut order: Vec<_> = self.starts.drain(..).map(|start| start.0).collect();
        order.dedup();
        order
    }

    fn nodes(&mut self) -> Vec<String> {
        self.starts.drain(..).map(|start| start.1).collect()
    }

    #[track_caller]
    fn says(&self, part: usize, reason: Reason, words: &str) -> &str {
        let ready = self.parts[part].set.known().condition(Ready).unwrap();
        assert!(ready.reason == reason && ready.message.contains(words), "{ready:?}");
        &ready.message
    }

    #[track_caller]
    fn is_ready(&self) {
        (0..4).for_each(|part| _ = self.says(part, Reason::AsExpected, ""));
    }
}

#[test]
fn sets_that_are_applied_together_go_in_order_and_come_back_in_reverse() {
    for (seed, there) in (0..4).zip(["v1.34.3", "v1.34.3/1.33", "v1.33.9", "v1.34.3/1.33"]) {
        let mut plane = Plane::of(if seed == 3 { 1 } else { 3 }, seed);
        plane.give(SCHEDULER, there).give(MANAGER, there).give(SERVER, there).give(ETCD, "3.5.16");
        for _ in 0..15 {
            assert!(plane.wait(100).parts.iter().all(|part| !part.set.known().is(Degraded)), "{seed}");
        }
        assert_eq!(plane.order(), [ETCD, SERVER, MANAGER, SCHEDULER], "{seed}");
        plane.give(SERVER, "v1.33.4").give(MANAGER, "v1.33.4").give(SCHEDULER, "v1.33.4").wait(1000);
        if there == "v1.34.3" {
            let said = plane.says(SERVER, Reason::VersionSkew, "may not read what is stored now");
            let name = said.split("allow=").nth(1).unwrap().lines().next().unwrap().to_owned();
            assert!(plane.starts.iter().rev().take(6).all(|start| start.0 != SERVER));
            plane.request(SERVER, "allow", &name);
        }
        plane.wait(400).is_ready();
        assert_eq!(plane.order(), [SCHEDULER, MANAGER, SERVER], "{seed}");
    }
}

#[test]
fn a_failed_api_server_goes_back_and_the_others_stay_where_they_are() {
    let mut plane = Plane::of(3, 0);
    plane.crashes = Some((SERVER, "v1.33.9", "node-2"));
    plane.give(SERVER, "v1.33.9").give(MANAGER, "v1.33.9").give(SCHEDULER, "v1.33.9").wait(400);
    assert_eq!(plane.starts.last().map(|it| (it.0, it.2.as_str())), Some((SERVER, "v1.33.4")));
    assert_eq!(plane.order(), [SERVER]);
    plane.says(MANAGER, Reason::VersionSkew, "kube-apiserver has to reach 1.33.9 first, and is held");
}

#[test]
fn a_pin_and_a_rollback_wait_for_the_scheduler_unless_it_only_emulates() {
    for (version, goes_back) in [("v1.34.3", false), ("v1.34.3/1.33", true)] {
        let mut plane = Plane::of(3, 0);
        plane
            .edit(SERVER, |spec| spec.probation_seconds = 3000)
            .give(SERVER, version)
            .give(SCHEDULER, version)
            .wait(700)
            .order();
        assert_eq!(plane.crash(SERVER, "node-3").wait(100).order().is_empty(), !goes_back);
        plane.says(
            SERVER,
            Reason::RevisionFailed,
            if goes_back { "" } else { "cannot go back to kube-apiserver 1.33.4" },
        );

        let first = plane.parts[SERVER].set.known().revisions[0].name.clone();
        plane.edit(SERVER, |spec| spec.pinned_revision = Some(first)).wait(200);
        plane.says(SERVER, Reason::VersionSkew, "the set kube-scheduler has to be changed first");
        plane
            .give(SCHEDULER, "v1.33.4")
            .edit(SCHEDULER, |spec| spec.strategy.max_unavailable = Amount::Count(2))
            .wait(900)
            .is_ready();
    }
}

#[test]
fn a_server_that_is_no_pod_counts_and_so_does_a_version_from_the_spec() {
    let mut plane = Plane::of(1, 0);
    plane.answering = Some(Release { program: Program::ApiServer, version: "1.32.0".parse().unwrap(), emulates: None });
    plane.give(SERVER, "v1.34.3").wait(20).says(SERVER, Reason::VersionSkew, "no static pod runs 1.32.0");
    plane
        .give(SERVER, "v1.33.4")
        .give(SCHEDULER, "build-7")
        .edit(SCHEDULER, |spec| spec.version = Some("1.34.0".into()));
    plane.wait(20).says(SCHEDULER, Reason::VersionSkew, "cannot get kube-scheduler 1.34.0");
    assert!(plane.starts.is_empty());
    plane.edit(SCHEDULER, |spec| spec.version = None).wait(200).is_ready();
    assert!(plane.parts[SCHEDULER].set.known().warnings.concat().contains("version of kube-scheduler is unknown"));
}

#[test]
fn an_allowance_is_for_one_revision_and_ends_when_every_node_has_it() {
    let mut plane = Plane::of(3, 0);
    let said = plane.give(SCHEDULER, "v1.34.3").wait(20).says(SCHEDULER, Reason::VersionSkew, "allow=");
    let name = said.split("allow=").nth(1).unwrap().lines().next().unwrap().to_owned();
    assert!(plane.request(SCHEDULER, "allow", &name).give(SCHEDULER, "v1.35.0").wait(200).order().is_empty());
    plane.give(SCHEDULER, "v1.34.3").wait(400).is_ready();

    plane.give(SCHEDULER, "v1.33.4").wait(400).order();
    assert!(plane.give(SCHEDULER, "v1.34.3").wait(200).order().is_empty());
    plane.says(SCHEDULER, Reason::VersionSkew, &format!("allow={name}:$RANDOM"));

    // A set that is created again is as held as the one before it, whatever its annotation says.
    plane.request(SCHEDULER, "allow", &format!("{name}:2")).parts[SCHEDULER].set.status = None;
    assert!(plane.wait(200).order().is_empty());
    plane.request(SCHEDULER, "allow", &format!("{name}:3")).wait(400).is_ready();
}

#[test]
fn etcd_goes_one_member_at_a_time_with_its_leader_last_and_one_snapshot() {
    let mut plane = Plane::of(5, 0);
    plane.leader = "node-2";
    plane.edit(ETCD, |spec| spec.strategy.max_unavailable = Amount::Count(5)).give(ETCD, "3.5.16");
    for _ in 0..150 {
        assert!(plane.wait(4).parts[ETCD].set.known().nodes.iter().filter(|it| it.is_being_changed()).count() <= 1);
    }
    // Once the last has it, the older version may not read the data.
    assert_eq!(Vec::from_iter(plane.starts.iter().map(|it| it.3)), [true, true, true, true, false]);
    assert_eq!(
        (plane.nodes(), plane.snapshots),
        (["node-1", "node-3", "node-4", "node-5", "node-2"].map(String::from).into(), 1)
    );
}

#[test]
fn an_etcd_member_that_fails_goes_back_only_while_another_has_the_older_version() {
    for (node, last) in [("node-2", "3.4.16"), ("node-1", "3.5.16")] {
        let mut plane = Plane::of(3, 0);
        plane.crashes = Some((ETCD, "3.5.16", node));
        plane.give(ETCD, "3.5.16").wait(400);
        assert_eq!(plane.starts.last().map(|it| (it.1.as_str(), it.2.as_str())), Some((node, last)));
        plane.give(ETCD, "3.5.17").wait(600).is_ready();
    }
}

#[test]
fn a_member_that_is_down_holds_the_others_and_is_mended_first() {
    let mut plane = Plane::of(3, 0);
    plane.edit(ETCD, |spec| spec.strategy.max_unavailable = Amount::Count(3)).crash(ETCD, "node-3");
    plane.request(ETCD, "restart", "a@node-2").wait(200).says(ETCD, Reason::QuorumAtRisk, "node-3 is down");
    assert!(plane.starts.is_empty());
    plane.request(ETCD, "restart", "b@node-3").wait(300).is_ready();
    assert_eq!(plane.nodes(), ["node-3", "node-2"]);
}

#[test]
fn members_that_vote_behind_a_failing_probe_are_not_taken_all_at_once() {
    let mut plane = Plane::of(3, 0);
    catalogue::NODE_NAMES[..3].iter().for_each(|node| _ = plane.change_pod(ETCD, node, |pod| pod.ready = false));
    plane.wait(40).give(ETCD, "3.4.17");
    for _ in 0..100 {
        assert!(plane.wait(4).parts[ETCD].set.known().nodes.iter().filter(|it| it.is_being_changed()).count() <= 1);
    }
    plane.is_ready();
}

#[test]
fn a_member_that_cannot_be_asked_gets_a_new_minor_version_only_once_snapshots_are_off() {
    let mut plane = Plane::of(3, 0);
    plane.health = Some(Health::Unaskable("no".into()));
    plane.give(ETCD, "3.5.16").wait(400).says(ETCD, Reason::SnapshotFailed, "take one yourself");
    assert!(plane.starts.is_empty());
    plane.edit(ETCD, |spec| spec.snapshots = Some(Snapshots { enabled: Some(false), keep: None })).wait(600).is_ready();
}

#[test]
fn a_lone_server_that_fails_on_a_new_minor_version_under_halt_can_be_undone() {
    let mut plane = Plane::of(1, 0);
    plane.crashes = Some((SERVER, "v1.34.3", "node-1"));
    plane.edit(SERVER, |spec| spec.strategy.on_failure = OnFailure::Halt).give(SERVER, "v1.34.3").wait(100);
    plane.says(SERVER, Reason::RevisionFailed, "");
    plane.give(SERVER, "v1.33.4").wait(300).is_ready();
}

#[test]
fn a_silent_member_is_waited_for_and_one_that_cannot_be_asked_or_has_no_spare_is_said_to() {
    let mut plane = Plane::of(1, 0);
    plane.health = Some(Health::Silent);
    plane.give(ETCD, "3.4.17").wait(200).says(ETCD, Reason::QuorumAtRisk, "does not answer");
    for (health, version, warning) in
        [(Some(Health::Unaskable("no".into())), "3.4.17", "cannot be asked"), (None, "3.4.18", "no spare")]
    {
        plane.health = health;
        plane.give(ETCD, version).wait(200).is_ready();
        assert!(plane.parts[ETCD].set.known().warnings.concat().contains(warning));
    }
}
