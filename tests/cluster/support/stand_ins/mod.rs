//! Kubelets with no machines, and the judge of what was down. This file follows the API for them, and
//! `lives` has what they do for each pod.

mod floor;
mod lives;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use axum::http::Request;
use futures::{AsyncBufReadExt, StreamExt};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use tokio::runtime::{Builder, Handle};
use tokio::sync::{Notify, Semaphore, mpsc::UnboundedSender};
use tokio::time::Instant;

use super::{LAB_DIR, Value, json, name_of, text};

const MIRRORS: &str = "/api/v1/namespaces/kube-system/pods";
/// No installer of a set of this name ever starts.
pub const STUCK: &str = "stuck";

/// A real kubelet can run it too.
pub fn pod_spec(release: u32, port: u16) -> Value {
    json!({"hostNetwork": true, "automountServiceAccountToken": false, "tolerations": [{"operator": "Exists"}],
        "containers": [{"name": "agent", "image": "localhost/busybox:1",
            "command": ["sh", "-c", format!("trap 'exit 0' TERM; httpd -f -p {port} & wait")],
            "env": [{"name": "RELEASE", "value": release.to_string()}],
            "readinessProbe": {"tcpSocket": {"port": port}, "periodSeconds": 1}}]})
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
    /// When each node's kubelet began its rounds.
    rounds: HashMap<String, Instant>,
    /// By UID.
    running: HashSet<String>,
    deleted: HashSet<String>,
    gone: HashSet<String>,
    last_installer: Value,
    /// It is told of each change of a pod.
    listener: Option<UnboundedSender<Value>>,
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

    /// The kubelets also get out of step, so that no one order of their rounds decides a time.
    pub fn count_from_now(&self, set: &str) {
        let mut state = self.state.lock().unwrap();
        state.tallies.remove(set);
        state.rounds.clear();
    }

    /// An object that is gone is no error.
    pub async fn send(&self, method: &str, path: &str, body: &Value) {
        let _turn = self.connections.acquire().await;
        let content_type =
            if method == "PATCH" { "application/strategic-merge-patch+json" } else { "application/json" };
        let request = Request::builder().method(method).uri(path).header("content-type", content_type);
        let body = if body.is_null() { String::new() } else { body.to_string() };
        match self.client.request_text(request.body(body.into_bytes()).unwrap()).await {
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
        state.listener.iter().for_each(|listener| _ = listener.send(pod.clone()));
        if metadata["annotations"]["kubernetes.io/config.mirror"].is_string() {
            state.waiting.get(name_of(&pod)).into_iter().for_each(|successor| successor.notify_waiters());
            // A nudge that races with the outgoing one's deletion can make the API delete its successor.
            let is_lost = |wanted: &&Value| gone && hash_of(wanted) == hash_of(&pod);
            if let Some(mirror) = state.mirrors.get(name_of(&pod)).filter(is_lost).cloned() {
                tokio::spawn(async move {
                    kubelet.send("POST", MIRRORS, &mirror).await;
                    kubelet.report_running(&mirror, true).await;
                });
            }
        } else if gone {
            state.gone.insert(uid);
        } else if metadata["deletionTimestamp"].is_string() {
            if metadata["deletionGracePeriodSeconds"] != 0 && state.deleted.insert(uid) {
                tokio::spawn(async move { kubelet.stop(&pod).await });
            }
        } else if state.running.insert(uid) {
            tokio::spawn(async move {
                match text(&pod["metadata"]["labels"]["staticpod.dev/set"]) {
                    STUCK => {}
                    "" => kubelet.run(&pod).await,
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

    fn comes_up(&self, set: &str) {
        let mut state = self.state.lock().unwrap();
        let tally = state.tallies.entry(set.into()).or_default();
        (tally.starts, tally.down) = (tally.starts + 1, tally.down.saturating_sub(1));
    }
}
