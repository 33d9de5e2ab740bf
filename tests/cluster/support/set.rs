//! A test's own StaticPodSet: a web server with its own name, namespace and port.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{Lab, NODES, Observed, Witness, api, eventually};

/// Shell code that a pod runs before it serves.
pub const CRASHES: &str = "exit 7";
pub const NEVER_READY: &str = "sleep 1d & wait";
pub const CRASHES_LATER: &str = "(sleep 5; kill -USR1 1) &";
/// It serves only once the file `go` is in its /state.
pub const AWAITS_A_SIGNAL: &str = "until [ -e /state/go ]; do sleep 0.5; done";

/// Each start leaves a line on the node's disk, so that no restart is too quick to be counted.
const SERVER: &str = r#"trap 'exit 0' TERM; trap 'exit 9' USR1
cat /config/page >>/state/starts; echo >>/state/starts
. /config/prelude
cp /config/page /state/index.html
httpd -f -p "$PORT" -h /state & wait"#;

static SETS_MADE: AtomicU32 = AtomicU32::new(0);

pub struct Set {
    /// Its name is also that of its namespace.
    observed: Observed,
    pub port: u16,
    pub witness: Witness,
    pub spec: Value,
    pub(super) starts_before: RefCell<[usize; 3]>,
    born: Instant,
    pub lab: Lab,
}

impl Lab {
    pub fn set(&self, purpose: &str) -> Set {
        self.set_named(&format!("{purpose}-{:04x}", fastrand::u16(..)))
    }

    pub fn set_named(&self, name: &str) -> Set {
        // Runs differ in their ports, since the pods of the last one may still be stopping.
        let port = 20_000 + std::process::id() % 50 * 200 + SETS_MADE.fetch_add(1, Ordering::Relaxed);
        let port = u16::try_from(port).unwrap();
        api::create("/api/v1/namespaces", json!({"metadata": {"name": name}}));
        let config = json!({"metadata": {"name": "config"}, "data": {"page": "v1", "prelude": ""}});
        api::create(&format!("/api/v1/namespaces/{name}/configmaps"), config);
        let doomed = name.to_owned();
        self.at_the_very_end(move || remove(&doomed));
        Set {
            observed: Observed::new(name, name),
            port,
            witness: Witness::start(port, NODES.len(), Duration::from_millis(100)),
            spec: default_spec(name, port),
            starts_before: RefCell::default(),
            born: Instant::now(),
            lab: self.clone(),
        }
    }
}

fn default_spec(name: &str, port: u16) -> Value {
    json!({
        "nodeSelector": {"matchLabels": {"node-role.kubernetes.io/control-plane": ""}},
        "minReadySeconds": 1,
        "nodeTimeoutSeconds": 80,
        "degradedAfterSeconds": 30,
        "template": {"metadata": {"namespace": name}, "spec": {
            "hostNetwork": true,
            "terminationGracePeriodSeconds": 2,
            "containers": [{
                "name": "web",
                "image": "localhost/busybox:1",
                "command": ["sh", "-c", SERVER],
                "env": [{"name": "PORT", "value": port.to_string()}],
                "readinessProbe": {"httpGet": {"path": "/", "port": port}, "periodSeconds": 1, "timeoutSeconds": 3},
                "volumeMounts": [{"name": "config", "mountPath": "/config"}, {"name": "state", "mountPath": "/state"}],
            }],
            "volumes": [
                {"name": "config", "configMap": {"name": "config"}},
                {"name": "state", "hostPath": {"path": format!("/var/lib/witnessed/{name}"), "type": "DirectoryOrCreate"}},
            ],
        }},
    })
}

fn remove(name: &str) {
    let path = format!("{}/{name}", api::SETS);
    api::delete(&path);
    _ = api::request("PATCH", &path, &json!({"metadata": {"finalizers": null}}));
    super::disk::remove_manifests(name);
    api::delete(&format!("/api/v1/namespaces/{name}"));
}

impl Set {
    pub fn with(mut self, change: Value) -> Self {
        api::merge(&mut self.spec, change);
        self
    }

    /// For tests of what Degraded says about a passing fault.
    pub fn impatient(self) -> Self {
        self.with(json!({"degradedAfterSeconds": 2}))
    }

    pub fn with_the_default_times(self) -> Self {
        self.with(json!({"minReadySeconds": null, "nodeTimeoutSeconds": null, "degradedAfterSeconds": null}))
    }

    pub fn on_one_node(self) -> Self {
        let labels = json!({"kubernetes.io/hostname": "node-1"});
        self.with(json!({"nodeSelector": {"matchLabels": labels}}))
    }

    pub fn with_container(mut self, change: Value) -> Self {
        self.spec["template"] = self.template_with(change);
        self
    }

    pub fn mounting(mut self, volume: Value, mut mount: Value) -> Self {
        let pod = &mut self.spec["template"]["spec"];
        mount["name"] = volume["name"].clone();
        pod["volumes"].as_array_mut().unwrap().push(volume);
        pod["containers"][0]["volumeMounts"].as_array_mut().unwrap().push(mount);
        self
    }

    pub fn template_with(&self, container: Value) -> Value {
        let mut template = self.spec["template"].clone();
        api::merge(&mut template["spec"]["containers"][0], container);
        template
    }

    /// What a user would keep in a file.
    pub fn as_written(&self) -> Value {
        json!({"apiVersion": "staticpod.dev/v1alpha1", "kind": "StaticPodSet", "metadata": {"name": self.name}, "spec": self.spec})
    }

    pub fn try_create(&self) -> Result<Value, String> {
        api::request("POST", api::SETS, &self.as_written())
    }

    #[track_caller]
    pub fn created(self) -> Self {
        self.try_create().unwrap();
        self
    }

    #[track_caller]
    pub fn create_again(&self) {
        self.delete("Background");
        self.try_create().unwrap();
    }

    /// Restarts are counted from here.
    #[track_caller]
    pub fn rolled_out(self, page: &str) -> Self {
        self.publish(page);
        let set = self.created();
        set.becomes("Ready", "True");
        eventually("a pod serves", || set.nodes_serving(page) == api::items(&set.status()["nodes"]).len().min(3));
        set.count_restarts_from_now();
        set
    }

    /// The same for a second revision, which leaves the nodes on probation.
    #[track_caller]
    pub fn updated_to(self, page: &str) -> Self {
        let nodes = api::items(&self.status()["nodes"]).len();
        self.publish(page);
        eventually("the pods serve the new page", || self.nodes_serving(page) == nodes);
        self.becomes("Ready", "True");
        self.count_restarts_from_now();
        self
    }

    #[track_caller]
    pub fn publish(&self, page: &str) {
        self.publish_with(page, "");
    }

    #[track_caller]
    pub fn publish_with(&self, page: &str, prelude: &str) {
        api::patch(&self.own("configmaps/config"), json!({"data": {"page": page, "prelude": prelude}}));
    }

    #[track_caller]
    pub fn edit_container(&self, change: Value) {
        self.edit(json!({"template": self.template_with(change)}));
    }

    pub fn nodes_serving(&self, page: &str) -> usize {
        self.witness.pages().iter().filter(|served| *served == page).count()
    }

    #[track_caller]
    pub fn serves(&self, pages: [&str; 3]) {
        eventually(&format!("the nodes serve {pages:?}"), || self.witness.pages() == pages);
    }

    /// Also waits for the operator to agree that it has finished.
    #[track_caller]
    pub fn serves_everywhere(&self, page: &str) {
        self.serves([page; 3]);
        self.becomes("Ready", "True");
    }

    /// Long enough for an installer and a kubelet to have acted, had they been told to.
    #[track_caller]
    pub fn stays_as_it_is(&self) {
        let now = || (self.witness.pages(), self.restarts_per_node());
        let before = now();
        super::throughout(5, &format!("the pods stay at {before:?}"), || now() == before);
    }

    #[track_caller]
    pub fn is_untouched(&self) {
        self.stays_as_it_is();
        assert_eq!(self.restarts_per_node(), [0, 0, 0]);
        assert_eq!(self.witness.most_down_at_once(), 0);
    }

    #[track_caller]
    pub fn updates_once_and_in_turn_to(&self, page: &str) {
        self.serves_everywhere(page);
        assert_eq!(self.restarts_per_node(), [1, 1, 1]);
        assert!(self.witness.most_down_at_once() <= 1, "two nodes were down at once");
    }
}

impl std::ops::Deref for Set {
    type Target = Observed;

    fn deref(&self) -> &Observed {
        &self.observed
    }
}

impl Drop for Set {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        println!("--- {} on port {}: restarts {:?}", self.name, self.port, self.restarts_per_node());
        for change in self.witness.changes() {
            println!("{:7.1?} node-{} {:?}", change.at - self.born, change.node + 1, change.page);
        }
    }
}
