//! Simulated nodes on a real API server, and what to roll out to them. It needs `lab up-fleet`.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Instant;

use futures::StreamExt;

use super::stand_ins::{STUCK, StandIns, Tally, now, pod_spec};
use super::{Value, api, condition_of, json, pause, within};

const DAEMON_SETS: &str = "/apis/apps/v1/namespaces/kube-system/daemonsets";

pub struct Fleet {
    kubelets: Arc<StandIns>,
    pub size: usize,
    release: u32,
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Set,
    DaemonSet,
}

impl Kind {
    fn path(self, name: &str) -> String {
        format!("{}/{name}", if matches!(self, Self::Set) { api::SETS } else { DAEMON_SETS })
    }

    /// Creates it, or changes its pod, with a tenth of the nodes unavailable.
    pub fn publish(self, name: &str, release: u32) {
        let (pod, budget) = (pod_spec(release, 8100 + self as u16), json!({"maxUnavailable": "10%"}));
        let labels = json!({"app": name});
        let mut object = match self {
            Self::Set => json!({"apiVersion": "staticpod.dev/v1alpha1", "kind": "StaticPodSet", "spec": {
                "nodeSelector": {}, "minReadySeconds": 0, "strategy": budget, "template": {"spec": pod}}}),
            Self::DaemonSet => json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "spec": {
                "selector": {"matchLabels": labels}, "updateStrategy": {"rollingUpdate": budget},
                "template": {"metadata": {"labels": labels}, "spec": pod}}}),
        };
        object["metadata"]["name"] = json!(name);
        api::patch(&format!("{}?fieldManager=test", self.path(name)), object);
    }

    /// By its controller's word.
    pub fn is_ready(self, name: &str, nodes: usize) -> bool {
        let object = api::get(&self.path(name));
        let status = &object["status"];
        let is_complete = match self {
            Self::Set => {
                condition_of(&object, "Ready")["status"] == "True" && api::items(&status["nodes"]).len() == nodes
            }
            Self::DaemonSet => status["numberAvailable"] == nodes && status["updatedNumberScheduled"] == nodes,
        };
        is_complete && status["observedGeneration"] == object["metadata"]["generation"]
    }
}

fn node_name(index: usize) -> String {
    format!("worker-{index:05}.pool-a.europe-north.example.test")
}

/// About 9 kB as the API server gives it, most of it images, as on a node that has run for a while.
fn node(index: usize) -> Value {
    let name = node_name(index);
    let pairs = |count| {
        Value::from_iter((0..count).map(|key| (format!("fleet.example.test/key-{key}"), format!("value-{index}"))))
    };
    let image = |number| {
        let image = format!("registry.example.test/team/service-{number}");
        json!({"names": [format!("{image}@sha256:{number:064}"), format!("{image}:1.2.3")], "sizeBytes": 123_456_789})
    };
    let condition = |kind| {
        json!({"type": kind, "status": if kind == "Ready" { "True" } else { "False" }, "reason": "AsExpected",
            "message": "the kubelet has all that it needs", "lastHeartbeatTime": now(), "lastTransitionTime": now()})
    };
    let room = json!({"cpu": "8", "memory": "32Gi", "pods": "250", "ephemeral-storage": "100Gi", "hugepages-2Mi": "0"});
    json!({"metadata": {"name": name, "labels": pairs(12), "annotations": pairs(5)},
        "status": {"capacity": room, "allocatable": room, "images": Vec::from_iter((0..25).map(image)),
            "conditions": (["MemoryPressure", "DiskPressure", "PIDPressure", "Ready"].map(condition)),
            "addresses": [{"type": "InternalIP", "address": "192.0.2.1"}, {"type": "Hostname", "address": name}]}})
}

impl Fleet {
    /// Nodes stay for the tests that follow.
    pub fn of(size: usize) -> MutexGuard<'static, Self> {
        static FLEET: LazyLock<Mutex<Fleet>> =
            LazyLock::new(|| Mutex::new(Fleet { kubelets: StandIns::start(), size: 0, release: 0 }));
        let mut fleet = FLEET.lock().unwrap_or_else(PoisonError::into_inner);
        fleet.grow_to(size);
        fleet
    }

    pub fn grow_to(&mut self, size: usize) {
        self.send_all("POST", self.size..size, |index| ("/api/v1/nodes".into(), node(index)));
        self.size = self.size.max(size);
    }

    fn send_all(
        &self,
        method: &'static str,
        range: std::ops::Range<usize>,
        request: impl Fn(usize) -> (String, Value) + Send + 'static,
    ) {
        let (kubelets, (sender, receiver)) = (self.kubelets.clone(), mpsc::channel());
        self.kubelets.runtime.spawn(async move {
            let kubelets = &kubelets;
            let send = |(path, body): (String, Value)| async move { kubelets.send(method, &path, &body).await };
            futures::stream::iter(range.map(request)).for_each_concurrent(8, send).await;
            sender.send(())
        });
        receiver.recv().unwrap();
    }

    pub fn heartbeats(&self) {
        self.send_all("PATCH", 0..self.size, |index| {
            let beat = json!({"status": {"conditions": [{"type": "Ready", "lastHeartbeatTime": now()}]}});
            (format!("/api/v1/nodes/{}/status", node_name(index)), beat)
        });
    }

    /// Pods, and Secrets of 100 kB, in the sets' own namespace.
    pub fn add_bystanders(&self, pods: usize, secrets: usize) {
        self.send_all("POST", 0..pods, |index| {
            let mut pod = json!({"metadata": {"name": format!("other-{index}")}, "spec": pod_spec(0, 80)});
            pod["spec"]["schedulerName"] = json!("none");
            ("/api/v1/namespaces/kube-system/pods".into(), pod)
        });
        self.send_all("POST", 0..secrets, |index| {
            let secret =
                json!({"metadata": {"name": format!("other-{index}")}, "stringData": {"key": "x".repeat(100_000)}});
            ("/api/v1/namespaces/kube-system/secrets".into(), secret)
        });
    }

    /// Changes so many of each kind, and deletes half of those.
    pub fn churn_bystanders(&self, count: usize) {
        for kind in ["pods", "secrets"] {
            let path = move |index| format!("/api/v1/namespaces/kube-system/{kind}/other-{index}");
            self.send_all("PATCH", 0..count, move |index| {
                (path(index), json!({"metadata": {"labels": {"changed": ""}}}))
            });
            self.send_all("DELETE", 0..count / 2, move |index| (path(index), json!({})));
        }
    }

    pub fn publish(&mut self, kind: Kind, name: &str) {
        self.release += 1;
        self.kubelets.count_from_now(name);
        kind.publish(name, self.release);
    }

    /// Its installers never start.
    pub fn add_a_stuck_set(&mut self) {
        self.publish(Kind::Set, STUCK);
    }

    /// Every node has started its pod once since `publish`, and the controller says so.
    #[track_caller]
    pub fn settles(&self, kind: Kind, name: &str) {
        let limit = 120 + self.size as u64 / 2;
        within(limit, &format!("{name} has started everywhere"), || self.tally(name).starts >= self.size);
        within(limit, &format!("{name} is Ready"), || kind.is_ready(name, self.size));
    }

    pub fn tally(&self, name: &str) -> Tally {
        self.kubelets.tally(name)
    }

    /// Gives the seconds that it took. It must restart each pod once, within the budget.
    #[track_caller]
    pub fn roll_out(&mut self, kind: Kind, name: &str) -> f64 {
        let start = Instant::now();
        self.publish(kind, name);
        self.settles(kind, name);
        self.seconds_of_a_sound_rollout(name, start)
    }

    /// The same for a set that the operator has rolled out before, and now has no part in.
    #[track_caller]
    pub fn roll_out_with_no_operator(&mut self, name: &str) -> f64 {
        self.kubelets.count_from_now(name);
        let (start, nodes) = (Instant::now(), Vec::from_iter((0..self.size).map(node_name)));
        let rollout =
            self.kubelets.runtime.spawn(self.kubelets.clone().roll_out_blindly(nodes, self.size.div_ceil(10)));
        within(120 + self.size as u64 / 2, "every node has the new pod", || rollout.is_finished());
        self.seconds_of_a_sound_rollout(name, start)
    }

    #[track_caller]
    fn seconds_of_a_sound_rollout(&self, name: &str, start: Instant) -> f64 {
        let seconds = start.elapsed().as_secs_f64();
        // The last installers are cleared away.
        pause(2.0);
        let Tally { starts, most_down, .. } = self.tally(name);
        assert!(
            starts == self.size && most_down <= self.size.div_ceil(10),
            "{starts} starts, {most_down} down at once"
        );
        seconds
    }
}
