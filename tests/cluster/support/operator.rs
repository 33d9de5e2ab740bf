//! The operator itself: the deployed one, and copies that a test runs behind a proxy.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;
use std::process::{Child, Command};

use serde_json::{Value, json};

use super::api::{self, items};
use super::lab::LAB_DIR;
use super::{Fault, Lab, Proxy, condition_of, eventually, name_of, text};

pub const ACCOUNT: &str = "system:serviceaccount:static-pod-operator:static-pod-operator";
const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/static-pod-operator/deployments/static-pod-operator";
const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/static-pod-operator/leases/static-pod-operator";

const PROGRAM: &str = env!("CARGO_BIN_EXE_static-pod-operator");
const OWN_PORT: &str = "127.0.0.1:8080";

/// From a server on the lab's control machine.
pub fn metric(server: &str, name: &str) -> Option<f64> {
    let page =
        super::sh(&format!("nsenter --net=/run/netns/spo-control busybox wget -qO- http://{server}/metrics")).out;
    page.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}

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

    /// Its node starts it again. The Lease goes too, which spares the test the wait for that to run out. Gives its pod.
    pub fn kill_the_leader(&self) -> Value {
        let leader = eventually("a replica leads", || self.leader());
        let container =
            text(&leader["status"]["containerStatuses"][0]["containerID"]).trim_start_matches("containerd://");
        let node = text(&leader["spec"]["nodeName"]);
        super::verb(&["exec", node, "ctr", "--namespace", "k8s.io", "tasks", "kill", "--signal", "KILL", container]);
        api::delete(LEASE);
        leader
    }

    #[track_caller]
    pub fn settles(&self) {
        eventually("the replicas are Ready, and one leads", || {
            let pods = self.pods();
            let ready = |pod| condition_of(pod, "Ready")["status"] == "True";
            pods.len() == super::nodes().len().min(2) && pods.iter().all(ready) && self.leader().is_some()
        });
    }

    /// What each replica has logged, and what it shows as metrics.
    pub fn output(&self) -> String {
        let of = |pod: &Value| {
            let (name, ip) = (name_of(pod), text(&pod["status"]["podIP"]));
            let metrics = format!("nsenter --net=/run/netns/spo-control busybox wget -qO- http://{ip}:8080/metrics");
            super::sh(&format!("kubectl logs --namespace static-pod-operator {name}; {metrics}")).ok()
        };
        self.pods().iter().map(of).collect()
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

/// A place in the API server's audit log.
pub struct Audit(u64);

impl Audit {
    fn log() -> File {
        File::open(LAB_DIR.join("log/audit.jsonl")).unwrap()
    }

    pub fn from_now() -> Self {
        Self(Self::log().metadata().unwrap().len())
    }

    /// The operator's requests since then, each as `VERB RESOURCE`.
    pub fn requests(&self) -> Vec<String> {
        let mut log = Self::log();
        log.seek(SeekFrom::Start(self.0)).unwrap();
        let lines = BufReader::new(log).lines().map_while(Result::ok).filter(|line| line.contains(ACCOUNT));
        let named = |entry: Value| {
            let [resource, part] = ["resource", "subresource"].map(|field| text(&entry["objectRef"][field]));
            format!("{} {resource}/{part}", text(&entry["verb"])).trim_end_matches('/').to_owned()
        };
        lines.filter_map(|line| serde_json::from_str(&line).ok()).map(named).collect()
    }

    /// How many there were of each kind, watches and the Lease aside.
    pub fn work(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for request in self.requests().into_iter().filter(|it| !it.starts_with("watch ") && !it.ends_with(" leases")) {
            *counts.entry(request).or_default() += 1;
        }
        counts
    }
}

/// The most memory that a process has had resident, in MiB.
pub fn peak_memory(process: &Path) -> f64 {
    let status = fs::read_to_string(process.join("status")).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    peak.unwrap().trim().parse::<f64>().unwrap() / 1024.0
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
    /// For the rest of the test, behind a proxy that starts with this fault.
    pub fn instead_of_the_installed_one(lab: &Lab, fault: Fault) -> (Proxy, Self) {
        INSTALLED.stop(lab);
        let proxy = Proxy::start();
        proxy.inject(fault);
        let operator = Self::behind(&proxy);
        (proxy, operator)
    }

    pub fn behind(proxy: &Proxy) -> Self {
        let kubeconfig = LAB_DIR.join(format!("proxy-{}.conf", proxy.address.port()));
        let config = json!({"current-context": "proxy",
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}],
            "clusters": [{"name": "proxy", "cluster": {"server": format!("http://{}", proxy.address)}}]});
        fs::write(&kubeconfig, config.to_string()).unwrap();
        Self::start(Command::new(PROGRAM), &kubeconfig, "127.0.0.1:0")
    }

    /// Inside the lab's network, with no relay on its way to the API.
    pub fn of_a_fleet() -> Self {
        let mut command = Command::new("/usr/bin/nsenter");
        command.args(["--net=/run/netns/spo-control", PROGRAM]);
        let operator = Self::start(command, &LAB_DIR.join("operator.conf"), OWN_PORT);
        eventually("the operator leads", || metric(OWN_PORT, "staticpod_leader") == Some(1.0));
        operator
    }

    pub fn reconciles(&self) -> f64 {
        metric(OWN_PORT, "staticpod_reconcile_duration_seconds_count").unwrap()
    }

    pub fn peak_memory(&self) -> f64 {
        peak_memory(format!("/proc/{}", self.0.id()).as_ref())
    }

    fn start(mut command: Command, kubeconfig: &Path, listen: &str) -> Self {
        let log = File::options().create(true).append(true).open(LAB_DIR.join("log/local-operator.log")).unwrap();
        let child = command
            .args(["run", "--namespace", "static-pod-operator", "--installer-image", "localhost/static-pod-operator:1"])
            .args(["--listen", listen])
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
