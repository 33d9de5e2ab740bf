//! A test's set as an administrator on a node sees it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::lab::LAB_DIR;
use super::{NODES, Set, eventually, json};

pub fn on_node(node: &str, path: &str) -> PathBuf {
    LAB_DIR.join("nodes").join(node).join(path)
}

/// What a node's kubelet and containerd have logged.
pub fn log_of(node: &str) -> String {
    String::from_utf8_lossy(&fs::read(LAB_DIR.join("log").join(format!("{node}.log"))).unwrap()).into()
}

/// From a name that the kubelet ignores.
pub fn write_by_rename(path: &Path, content: &str) {
    let draft = path.with_file_name(format!(".{}.by-hand", path.file_name().unwrap().display()));
    fs::write(&draft, content).unwrap();
    fs::rename(draft, path).unwrap();
}

pub(super) fn remove_manifests(set: &str) {
    for node in NODES {
        for suffix in ["yaml", "yml", "yaml.bak", "fallback.yaml", "restored.yaml"] {
            _ = fs::remove_file(on_node(node, &format!("etc/kubernetes/manifests/{set}.{suffix}")));
        }
    }
}

impl Set {
    pub fn manifest(&self, node: &str) -> PathBuf {
        on_node(node, &format!("etc/kubernetes/manifests/{}.yaml", self.name))
    }

    pub fn manifest_text(&self, node: &str) -> String {
        fs::read_to_string(self.manifest(node)).unwrap_or_default()
    }

    /// The names of the manifests that begin with the set's.
    pub fn manifests_on(&self, node: &str) -> Vec<String> {
        let files = fs::read_dir(on_node(node, "etc/kubernetes/manifests")).unwrap();
        let names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
        names.filter(|name| name.starts_with(&self.name)).collect()
    }

    pub fn write_manifest(&self, node: &str, content: &str) {
        write_by_rename(&self.manifest(node), content);
    }

    /// The same pod as another tool would write it, serving `page`.
    pub fn foreign_manifest(&self, page: &str) -> String {
        let script = format!(
            "trap 'exit 0' TERM; echo {page} >>/state/starts; echo {page} >/state/index.html; \
             httpd -f -p {} -h /state & wait",
            self.port
        );
        let mounts = json!([{"name": "state", "mountPath": "/state"}]);
        let mut spec =
            self.template_with(json!({"command": ["sh", "-c", script], "volumeMounts": mounts}))["spec"].take();
        spec["volumes"].as_array_mut().unwrap().remove(0);
        let metadata = json!({"name": self.name, "namespace": self.name});
        format!("# By hand.\napiVersion: v1\nkind: Pod\nmetadata: {metadata}\nspec: {spec}\n")
    }

    /// Has every node run such a pod, before the set exists.
    pub fn preceded_by(self, page: &str) -> Self {
        for node in NODES {
            self.write_manifest(node, &self.foreign_manifest(page));
        }
        self.serves([page; 3]);
        self.count_restarts_from_now();
        self
    }

    /// The operator's folder for the set.
    pub fn folder(&self, node: &str) -> PathBuf {
        on_node(node, &format!("var/lib/static-pod-operator/{}", self.name))
    }

    /// A file in the pod's /state.
    pub fn state_file(&self, node: &str, name: &str) -> PathBuf {
        on_node(node, &format!("var/lib/witnessed/{}/{name}", self.name))
    }

    /// The page of each process that has started on the node.
    pub fn starts(&self, node: &str) -> Vec<String> {
        let starts = fs::read_to_string(self.state_file(node, "starts")).unwrap_or_default();
        starts.lines().map(str::to_owned).collect()
    }

    pub fn count_restarts_from_now(&self) {
        self.starts_before.replace(NODES.map(|node| self.starts(node).len()));
    }

    pub fn restarts_per_node(&self) -> [usize; 3] {
        let before = self.starts_before.borrow();
        [0, 1, 2].map(|index| self.starts(NODES[index]).len().saturating_sub(before[index]))
    }

    pub fn nodes_restarted(&self) -> Vec<&'static str> {
        NODES.into_iter().zip(self.restarts_per_node()).filter(|(_, count)| *count > 0).map(|(node, _)| node).collect()
    }

    /// Installers on the node start but do nothing, until this is dropped.
    pub fn freeze_installers(&self, node: &str) -> File {
        let lock = File::open(self.folder(node).join("lock")).unwrap();
        lock.lock().unwrap();
        lock
    }

    /// Publishes a page and holds its rollout at the first installer. Gives that node and the lock.
    #[track_caller]
    pub fn publish_frozen(&self, page: &str) -> (&'static str, File) {
        let members = NODES.into_iter().filter(|node| self.folder(node).exists());
        let locks: Vec<_> = members.map(|node| (node, self.freeze_installers(node))).collect();
        self.publish(page);
        let claimed = self.claimed_node();
        locks.into_iter().find(|(node, _)| *node == claimed).unwrap()
    }

    /// The process lives on, but fails its probe and serves nothing.
    #[track_caller]
    pub fn make_unready(&self, node: &str) {
        fs::rename(self.state_file(node, "index.html"), self.state_file(node, "away")).unwrap();
        let mirror = self.mirror_pod(node);
        eventually("the pod is unready", || {
            super::condition_of(&super::api::get(&mirror), "Ready")["status"] == "False"
        });
    }

    pub fn signal_every_node(&self) {
        NODES.iter().for_each(|node| _ = fs::write(self.state_file(node, "go"), ""));
    }

    /// The node on which this page has first been started.
    #[track_caller]
    pub fn node_that_starts(&self, page: &str) -> &'static str {
        eventually(&format!("{page} has started"), || {
            NODES.into_iter().find(|node| self.starts(node).iter().any(|it| it == page))
        })
    }

    pub fn make_ready(&self, node: &str) {
        fs::rename(self.state_file(node, "away"), self.state_file(node, "index.html")).unwrap();
    }
}
