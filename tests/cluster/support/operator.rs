//! The operator itself: the deployed one, and copies that a test runs behind a proxy.

use std::fs::{self, File};
use std::process::{Child, Command};

use serde_json::{Value, json};

use super::api::{self, items};
use super::lab::LAB_DIR;
use super::{Lab, Proxy, condition_of, eventually, name_of, text};

pub const ACCOUNT: &str = "system:serviceaccount:static-pod-operator:static-pod-operator";
const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/static-pod-operator/deployments/static-pod-operator";
const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/static-pod-operator/leases/static-pod-operator";

pub struct Installed;
pub const INSTALLED: Installed = Installed;

impl Installed {
    pub fn pods(&self) -> Vec<Value> {
        let path = "/api/v1/namespaces/static-pod-operator/pods?labelSelector=app.kubernetes.io/component%3Dcontroller";
        items(&api::get(path)["items"]).to_vec()
    }

    pub fn lease_holder(&self) -> String {
        text(&api::get(LEASE)["spec"]["holderIdentity"]).to_owned()
    }

    pub fn leader(&self) -> Option<Value> {
        let holder = self.lease_holder();
        self.pods().into_iter().find(|pod| holder.starts_with(name_of(pod)))
    }

    #[track_caller]
    pub fn settles(&self) {
        eventually("the replicas are Ready, and one leads", || {
            let pods = self.pods();
            let ready = |pod| condition_of(pod, "Ready")["status"] == "True";
            pods.len() == super::nodes().len().min(2) && pods.iter().all(ready) && self.leader().is_some()
        });
    }

    pub fn start(&self) {
        api::patch(DEPLOYMENT, json!({"spec": {"replicas": 2}}));
    }

    /// Until `start`, or the end of the test.
    pub fn stop(&self, lab: &Lab) {
        lab.afterwards(|| INSTALLED.start());
        api::patch(DEPLOYMENT, json!({"spec": {"replicas": 0}}));
        eventually("the operator's pods are gone", || self.pods().is_empty());
    }
}

/// The operator's requests so far, from the API server's audit log.
pub fn operator_requests() -> Vec<Value> {
    let log = fs::read_to_string(LAB_DIR.join("log/audit.jsonl")).unwrap();
    let entries = log.lines().filter(|line| line.contains(ACCOUNT));
    entries.filter_map(|line| serde_json::from_str(line).ok()).collect()
}

pub(super) fn print_log(set: &str) {
    let mut logs = vec![LAB_DIR.join("log/local-operator.log")];
    for pod in INSTALLED.pods() {
        let (node, uid) = (text(&pod["spec"]["nodeName"]), text(&pod["metadata"]["uid"]));
        let folder = format!("nodes/{node}/var/log/pods/static-pod-operator_{}_{uid}/operator", name_of(&pod));
        logs.extend(fs::read_dir(LAB_DIR.join(folder)).into_iter().flatten().flatten().map(|entry| entry.path()));
    }
    for path in logs {
        let log = fs::read_to_string(&path).unwrap_or_default();
        let lines: Vec<_> = log.lines().filter(|line| line.contains(set) || line.contains("panic")).collect();
        if !lines.is_empty() {
            println!("--- {}\n{}", path.display(), lines[lines.len().saturating_sub(15)..].join("\n"));
        }
    }
}

/// The same program outside a pod, with the deployed operator's permissions.
pub struct LocalOperator(Child);

impl LocalOperator {
    pub fn behind(proxy: &Proxy) -> Self {
        let kubeconfig = LAB_DIR.join(format!("proxy-{}.conf", proxy.address.port()));
        let config = json!({"current-context": "proxy",
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}],
            "clusters": [{"name": "proxy", "cluster": {"server": format!("http://{}", proxy.address)}}]});
        fs::write(&kubeconfig, config.to_string()).unwrap();
        let log = File::options().create(true).append(true).open(LAB_DIR.join("log/local-operator.log")).unwrap();
        let child = Command::new(env!("CARGO_BIN_EXE_static-pod-operator"))
            .args(["run", "--namespace", "static-pod-operator", "--installer-image", "localhost/static-pod-operator:1"])
            .args(["--listen", "127.0.0.1:0"])
            .env_clear()
            .env("KUBECONFIG", kubeconfig)
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn();
        Self(child.unwrap())
    }

    pub fn signal(&self, signal: &str) {
        assert!(Command::new("kill").args(["-s", signal, &self.0.id().to_string()]).status().unwrap().success());
    }

    /// Kills it, and spares its successor the wait for its Lease.
    pub fn crash(self) {
        drop(self);
    }
}

impl Drop for LocalOperator {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
        api::delete(LEASE);
    }
}
