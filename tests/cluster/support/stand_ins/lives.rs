//! What a kubelet does for a pod, and when. A DaemonSet's pod, an installer and a static pod take the same
//! steps. `bench::kubelets` holds their times and their writes against a real kubelet's.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::{MIRRORS, StandIns, Value, json, name_of, now, path_of, pod_spec, text};

/// From a pod's arrival to its first instruction, and what the wait for any volume adds.
const STARTING: Duration = Duration::from_millis(150);
const MOUNTING: Duration = Duration::from_millis(300);
const STOPPING: Duration = Duration::from_millis(80);
/// The kubelet looks at its containers, and probes them, this often.
const ROUND: Duration = Duration::from_secs(1);

fn status(phase: &str, ready: bool, state: Value) -> Value {
    let condition =
        |kind| json!({"type": kind, "status": if ready { "True" } else { "False" }, "lastTransitionTime": now()});
    let conditions =
        ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"].map(condition);
    json!({"phase": phase, "conditions": conditions, "startTime": now(), "hostIP": "192.0.2.1", "podIP": "192.0.2.1",
        "containerStatuses": [{"ready": ready, "restartCount": 0, "image": "localhost/busybox:1",
            "imageID": format!("sha256:{:064}", 1), "containerID": format!("containerd://{:064}", 2), "state": state}]})
}

fn ended(phase: &str, message: &str) -> Value {
    status(phase, false, json!({"terminated": {"exitCode": 0, "reason": "Completed", "message": message}}))
}

impl StandIns {
    async fn next_round(&self, pod: &Value) {
        let node = text(&pod["spec"]["nodeName"]).to_owned();
        let any_time = || Instant::now() - ROUND.mul_f64(fastrand::f64());
        let since = self.state.lock().unwrap().rounds.entry(node).or_insert_with(any_time).elapsed();
        sleep(ROUND - Duration::from_nanos((since.as_nanos() % ROUND.as_nanos()) as u64)).await;
    }

    /// A kubelet reads the pod before each patch, and says nothing of one that is gone.
    async fn report(&self, pod: &Value, mut status: Value) {
        if !self.state.lock().unwrap().gone.contains(text(&pod["metadata"]["uid"])) {
            status["containerStatuses"][0]["name"] = pod["spec"]["containers"][0]["name"].clone();
            self.send("GET", &path_of(pod), &Value::Null).await;
            self.send("PATCH", &format!("{}/status", path_of(pod)), &json!({"status": status})).await;
        }
    }

    pub(super) async fn report_running(&self, pod: &Value, ready: bool) {
        self.report(pod, status("Running", ready, json!({"running": {"startedAt": now()}}))).await;
    }

    /// Nothing waits for an event.
    fn tell(self: &Arc<Self>, pod: &Value, reasons: &'static [&str]) {
        let (kubelet, name, namespace) = (self.clone(), name_of(pod).to_owned(), pod["metadata"]["namespace"].clone());
        tokio::spawn(async move {
            for reason in reasons {
                let event = json!({"metadata": {"name": format!("{name}.{:x}", fastrand::u64(..))},
                    "involvedObject": {"kind": "Pod", "name": name, "namespace": namespace},
                    "type": "Normal", "reason": reason, "message": "as expected", "source": {"component": "kubelet"},
                    "firstTimestamp": now(), "lastTimestamp": now(), "count": 1});
                kubelet.send("POST", &format!("/api/v1/namespaces/{}/events", text(&namespace)), &event).await;
            }
        });
    }

    async fn admit(&self, pod: &Value) {
        self.report(pod, status("Pending", false, json!({"waiting": {"reason": "ContainerCreating"}}))).await;
    }

    async fn start_its_container(self: &Arc<Self>, pod: &Value) {
        let volumes = pod["spec"]["volumes"].as_array();
        for secret in volumes.into_iter().flatten().filter_map(|volume| volume["secret"]["secretName"].as_str()) {
            let secrets = format!("/api/v1/namespaces/{}/secrets", text(&pod["metadata"]["namespace"]));
            self.send(
                "GET",
                &format!("{secrets}?fieldSelector=metadata.name%3D{secret}&resourceVersion=0"),
                &Value::Null,
            )
            .await;
        }
        sleep(STARTING + if volumes.is_some() { MOUNTING } else { Duration::ZERO }).await;
        self.tell(pod, &["Pulled", "Created", "Started"]);
    }

    async fn serve(self: &Arc<Self>, set: &str, pod: &Value, misses_a_probe: bool) {
        self.start_its_container(pod).await;
        self.next_round(pod).await;
        self.report_running(pod, false).await;
        if misses_a_probe {
            self.next_round(pod).await;
        }
        self.comes_up(set);
        self.report_running(pod, true).await;
    }

    pub(super) async fn run(self: &Arc<Self>, pod: &Value) {
        tokio::join!(self.admit(pod), self.serve(text(&pod["metadata"]["labels"]["app"]), pod, false));
    }

    pub(super) async fn stop(self: &Arc<Self>, pod: &Value) {
        if let Some(set) = pod["metadata"]["labels"]["app"].as_str() {
            self.goes_down(set);
            self.tell(pod, &["Killing"]);
            self.report_running(pod, true).await;
            sleep(STOPPING).await;
        } else {
            self.next_round(pod).await;
        }
        self.report(pod, ended("Succeeded", "")).await;
        self.next_round(pod).await;
        self.send("DELETE", &path_of(pod), &json!({"gracePeriodSeconds": 0})).await;
    }

    pub(super) async fn install(self: &Arc<Self>, pod: &Value) {
        self.state.lock().unwrap().last_installer = pod.clone();
        tokio::join!(self.admit(pod), self.start_its_container(pod));
        let order: Value = serde_json::from_str(text(&pod["spec"]["containers"][0]["env"][0]["value"])).unwrap();
        let found = self.carry_out(order, text(&pod["spec"]["nodeName"]));
        let report = json!({"Done": {"found": found, "fallback": "Idle"}}).to_string();
        for phase in ["Pending", "Succeeded", "Succeeded"] {
            self.next_round(pod).await;
            if !self.state.lock().unwrap().deleted.contains(text(&pod["metadata"]["uid"])) {
                self.report(pod, ended(phase, &report)).await;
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

    async fn pick_up(self: &Arc<Self>, order: &Value, node: &str, replaces: bool) {
        let (set, marker) = (text(&order["set"]), &order["fence"]["id"]);
        let annotations = json!({"kubernetes.io/config.mirror": marker, "kubernetes.io/config.hash": marker,
            "staticpod.dev/marker": marker, "staticpod.dev/digest": order["goal"]["Install"]["content"]["digest"]});
        let mut mirror = json!({"spec": pod_spec(0, 80), "metadata": {"name": format!("{set}-{node}"), "namespace": "kube-system",
            "labels": {"staticpod.dev/static-pod": set}, "annotations": annotations}});
        mirror["spec"]["nodeName"] = json!(node);
        self.state.lock().unwrap().mirrors.insert(name_of(&mirror).into(), mirror.clone());
        if replaces {
            self.goes_down(set);
            self.tell(&mirror, &["Killing"]);
            self.next_round(&mirror).await;
            let update = self.state.lock().unwrap().waiting.entry(name_of(&mirror).into()).or_default().clone();
            _ = timeout(Duration::from_millis(fastrand::u64(9000..14_000)), update.notified()).await;
            self.send("DELETE", &path_of(&mirror), &json!({"gracePeriodSeconds": 0})).await;
        }
        self.send("POST", MIRRORS, &mirror).await;
        // In a real kubelet, a static pod's first probe races with its status, and often loses.
        // `bench kubelets` checks the mean time that these odds give.
        self.serve(set, &mirror, fastrand::bool()).await;
    }
}
