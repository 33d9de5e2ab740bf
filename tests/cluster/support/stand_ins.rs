//! Kubelets with no machines. They answer installers, keep mirror pods and run ordinary pods, with a
//! real kubelet's delays and back-off, and they are the judge of what was down.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::Request;
use futures::{AsyncBufReadExt, StreamExt};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use tokio::runtime::{Builder, Handle};
use tokio::sync::{Notify, Semaphore};
use tokio::time::{sleep, timeout};

use super::{LAB_DIR, Value, json, name_of, text};

/// From a pod's arrival to its first instruction.
const STARTING: Duration = Duration::from_millis(500);
/// The kubelet looks at its containers, and probes them, this often.
const LOOK: Duration = Duration::from_secs(1);
const MIRRORS: &str = "/api/v1/namespaces/kube-system/pods";
/// No installer of a set of this name ever starts.
pub const STUCK: &str = "stuck";

pub fn pod_spec(release: u32) -> Value {
    json!({"hostNetwork": true, "automountServiceAccountToken": false, "tolerations": [{"operator": "Exists"}],
        "containers": [{"name": "agent", "image": "agent:1", "env": [{"name": "RELEASE", "value": release.to_string()}],
            "readinessProbe": {"tcpSocket": {"port": 80}, "periodSeconds": 1}}]})
}

/// Of one set or DaemonSet.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub starts: usize,
    pub down: usize,
    pub most_down: usize,
}

#[derive(Default)]
struct State {
    tallies: HashMap<String, Tally>,
    /// What an installer would find, by the mirror pod's name.
    manifests: HashMap<String, Value>,
    /// The mirror pods that should exist.
    mirrors: HashMap<String, Value>,
    /// The mirror pods whose successor waits for an update.
    waiting: HashMap<String, Arc<Notify>>,
    /// By UID.
    running: HashSet<String>,
    ended: HashSet<String>,
}

pub struct StandIns {
    pub runtime: Handle,
    client: Client,
    connections: Semaphore,
    state: Mutex<State>,
}

fn path_of(pod: &Value) -> String {
    format!("/api/v1/namespaces/{}/pods/{}", text(&pod["metadata"]["namespace"]), name_of(pod))
}

fn hash_of(mirror: &Value) -> &Value {
    &mirror["metadata"]["annotations"]["kubernetes.io/config.hash"]
}

fn pod_status(phase: &str, ready: bool, state: Value) -> Value {
    let condition =
        |kind| json!({"type": kind, "status": if ready { "True" } else { "False" }, "lastTransitionTime": now()});
    let conditions =
        ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"].map(condition);
    json!({"status": {"phase": phase, "conditions": conditions, "startTime": now(), "hostIP": "192.0.2.1", "podIP": "192.0.2.1",
        "containerStatuses": [{"name": if ready { "agent" } else { "installer" }, "ready": ready, "restartCount": 0,
            "image": "agent:1", "imageID": format!("sha256:{:064}", 1), "containerID": format!("containerd://{:064}", 2), "state": state}]}})
}

pub fn now() -> String {
    k8s_openapi::jiff::Timestamp::now().to_string()
}

impl StandIns {
    /// They work until the test program ends.
    pub fn start() -> Arc<Self> {
        let (sender, receiver) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            super::witness::enter_the_labs_network();
            Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
                let file = Kubeconfig::read_from(LAB_DIR.join("control.conf")).unwrap();
                let mut config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.unwrap();
                config.proxy_url = None;
                let (runtime, client) = (Handle::current(), Client::try_from(config).unwrap());
                let kubelets =
                    Arc::new(Self { runtime, client, connections: Semaphore::new(32), state: Mutex::default() });
                sender.send(kubelets.clone()).unwrap();
                kubelets.watch().await;
            });
        });
        receiver.recv().unwrap()
    }

    pub fn tally(&self, set: &str) -> Tally {
        self.state.lock().unwrap().tallies.get(set).copied().unwrap_or_default()
    }

    pub fn count_from_now(&self, set: &str) {
        self.state.lock().unwrap().tallies.remove(set);
    }

    /// An object that is gone is no error.
    pub async fn send(&self, method: &str, path: &str, body: &Value) {
        let _turn = self.connections.acquire().await;
        let content_type =
            if method == "PATCH" { "application/strategic-merge-patch+json" } else { "application/json" };
        let request = Request::builder().method(method).uri(path).header("content-type", content_type);
        match self.client.request_text(request.body(body.to_string().into_bytes()).unwrap()).await {
            Err(kube::Error::Api(status)) if status.code == 404 && method != "POST" => {}
            other => drop(other.unwrap_or_else(|error| panic!("{method} {path}: {error}"))),
        }
    }

    async fn watch(self: Arc<Self>) -> Option<()> {
        let mut version = "0".to_owned();
        loop {
            let query = format!("/api/v1/pods?watch=true&fieldSelector=spec.nodeName!%3D&resourceVersion={version}");
            let mut lines =
                Box::pin(self.client.request_stream(Request::get(query).body(Vec::new()).unwrap()).await.ok()?).lines();
            while let Some(Ok(line)) = lines.next().await {
                let mut event: Value = serde_json::from_str(&line).ok()?;
                assert!(event["type"] != "ERROR", "the stand-ins lost their watch: {line}");
                version = text(&event["object"]["metadata"]["resourceVersion"]).to_owned();
                self.hear(event["type"] == "DELETED", event["object"].take());
            }
        }
    }

    fn hear(self: &Arc<Self>, gone: bool, pod: Value) {
        let (kubelet, mut state, metadata) = (self.clone(), self.state.lock().unwrap(), &pod["metadata"]);
        let uid = text(&metadata["uid"]).to_owned();
        if metadata["annotations"]["kubernetes.io/config.mirror"].is_string() {
            state.waiting.get(name_of(&pod)).into_iter().for_each(|successor| successor.notify_waiters());
            // A nudge that races with the outgoing one's deletion can make the API delete its successor.
            let is_lost = |wanted: &&Value| gone && hash_of(wanted) == hash_of(&pod);
            if let Some(mirror) = state.mirrors.get(name_of(&pod)).filter(is_lost).cloned() {
                tokio::spawn(async move {
                    kubelet.send("POST", MIRRORS, &mirror).await;
                    kubelet.report_ready(&path_of(&mirror)).await;
                });
            }
        } else if gone {
            state.ended.insert(uid);
        } else if metadata["deletionTimestamp"].is_string() {
            if metadata["deletionGracePeriodSeconds"] != 0 && state.ended.insert(uid) {
                tokio::spawn(async move { kubelet.stop(&pod).await });
            }
        } else if state.running.insert(uid) {
            tokio::spawn(async move {
                match text(&pod["metadata"]["labels"]["staticpod.dev/set"]) {
                    STUCK => {}
                    "" => kubelet.run(text(&pod["metadata"]["labels"]["app"]), &path_of(&pod)).await,
                    _ => kubelet.install(&pod).await,
                }
            });
        }
    }

    fn goes_down(&self, set: &str) {
        let mut state = self.state.lock().unwrap();
        let tally = state.tallies.entry(set.into()).or_default();
        tally.down += 1;
        tally.most_down = tally.most_down.max(tally.down);
    }

    async fn run(&self, set: &str, path: &str) {
        sleep(LOOK).await;
        {
            let mut state = self.state.lock().unwrap();
            let tally = state.tallies.entry(set.into()).or_default();
            (tally.starts, tally.down) = (tally.starts + 1, tally.down.saturating_sub(1));
        }
        self.report_ready(path).await;
    }

    async fn report_ready(&self, path: &str) {
        let status = pod_status("Running", true, json!({"running": {"startedAt": now()}}));
        self.send("PATCH", &format!("{path}/status"), &status).await;
    }

    async fn stop(&self, pod: &Value) {
        if let Some(set) = pod["metadata"]["labels"]["app"].as_str() {
            self.goes_down(set);
        }
        sleep(LOOK).await;
        self.send("DELETE", &path_of(pod), &json!({"gracePeriodSeconds": 0})).await;
    }

    async fn install(self: &Arc<Self>, pod: &Value) {
        sleep(STARTING).await;
        let order: Value = serde_json::from_str(text(&pod["spec"]["containers"][0]["env"][0]["value"])).unwrap();
        let found = self.carry_out(order, text(&pod["spec"]["nodeName"]));
        let report = json!({"Done": {"found": found, "fallback": "Idle"}}).to_string();
        let exited = json!({"terminated": {"exitCode": 0, "reason": "Completed", "message": report}});
        for (phase, delay) in [("Running", LOOK - STARTING), ("Succeeded", LOOK)] {
            sleep(delay).await;
            if !self.state.lock().unwrap().ended.contains(text(&pod["metadata"]["uid"])) {
                self.send("PATCH", &format!("{}/status", path_of(pod)), &pod_status(phase, false, exited.clone()))
                    .await;
            }
        }
    }

    fn carry_out(self: &Arc<Self>, order: Value, node: &str) -> Value {
        let mut state = self.state.lock().unwrap();
        let found = state.manifests.entry(format!("{}-{node}", text(&order["set"]))).or_insert(json!("Absent"));
        let (digest, replaces) = (&order["goal"]["Install"]["content"]["digest"], found != "Absent");
        if digest.is_string()
            && order["over"][if replaces { "ours" } else { "absent" }] == true
            && found["Ours"]["digest"] != *digest
        {
            *found = json!({"Ours": {"digest": digest, "marker": order["fence"]["id"]}});
            let (kubelet, node) = (self.clone(), node.to_owned());
            tokio::spawn(async move { kubelet.pick_up(&order, &node, replaces).await });
        }
        found.clone()
    }

    async fn pick_up(&self, order: &Value, node: &str, replaces: bool) {
        let (set, marker) = (text(&order["set"]), &order["fence"]["id"]);
        let annotations = json!({"kubernetes.io/config.mirror": marker, "kubernetes.io/config.hash": marker,
            "staticpod.dev/marker": marker, "staticpod.dev/digest": order["goal"]["Install"]["content"]["digest"]});
        let mut mirror = json!({"spec": pod_spec(0), "metadata": {"name": format!("{set}-{node}"), "namespace": "kube-system",
            "labels": {"staticpod.dev/static-pod": set}, "annotations": annotations}});
        mirror["spec"]["nodeName"] = json!(node);
        self.state.lock().unwrap().mirrors.insert(name_of(&mirror).into(), mirror.clone());
        if replaces {
            self.goes_down(set);
            sleep(LOOK).await;
            let update = self.state.lock().unwrap().waiting.entry(name_of(&mirror).into()).or_default().clone();
            _ = timeout(Duration::from_millis(fastrand::u64(9000..14_000)), update.notified()).await;
            self.send("DELETE", &path_of(&mirror), &json!({"gracePeriodSeconds": 0})).await;
        }
        self.send("POST", MIRRORS, &mirror).await;
        self.run(set, &path_of(&mirror)).await;
    }
}
