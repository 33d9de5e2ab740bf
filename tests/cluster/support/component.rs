//! One of the sets in deploy/examples, on a lab that kubeadm has made. It stays after its test.

use std::fs;
use std::path::{Path, PathBuf};

use super::lab::verb;
use super::{
    Duration, Observed, Value, Watch, Witness, api, condition_of, json, name_of, nodes, on_node, text, within,
};

pub struct Component {
    observed: Observed,
    /// Its pages are a process's ID and command line.
    pub processes: Witness,
    /// Its ClusterOperator.
    pub row: Watch,
}

struct Process {
    id: String,
    command: String,
    /// Its mount namespace.
    container: PathBuf,
}

/// The processes of this program on a node, a rehearsal aside.
fn processes_under(root: &Path, program: &str) -> impl Iterator<Item = Process> {
    fs::read_dir(root.join("proc")).into_iter().flatten().flatten().filter_map(move |process| {
        let command = fs::read_to_string(process.path().join("cmdline")).ok()?.replace('\0', " ");
        let is_a_rehearsal = ["rehearsal", "--endpoint-reconciler-type=none"].iter().any(|it| command.contains(it));
        if !command.starts_with(&format!("{program} ")) || is_a_rehearsal {
            return None;
        }
        let container = fs::read_link(process.path().join("ns/mnt")).ok()?;
        Some(Process { id: process.file_name().display().to_string(), command, container })
    })
}

fn roots() -> Vec<PathBuf> {
    nodes().iter().map(|node| verb(&["root", node]).trim().into()).collect()
}

pub fn processes_of(program: &str, interval: f64) -> Witness {
    let (roots, program) = (roots(), program.to_owned());
    Witness::asking(roots.len(), Duration::from_secs_f64(interval), move |node| {
        processes_under(&roots[node], &program).next().map(|it| format!("{} {}", it.id, it.command))
    })
}

impl Component {
    pub fn named(name: &str) -> Self {
        let (observed, row) = (Observed::new(name, "kube-system"), Watch::named(api::CLUSTER_OPERATORS, name));
        Self { observed, processes: processes_of(name, 0.5), row }
    }

    /// Applies the example, which also undoes any change to it.
    pub fn applied(self) -> Self {
        self.applied_with(&[])
    }

    pub fn applied_with(self, flags: &[&str]) -> Self {
        for object in serde_json::Deserializer::from_str(&verb(&["example", &self.name])).into_iter::<Value>() {
            let mut object = object.unwrap();
            if let Some(command) = object.pointer_mut("/spec/template/spec/containers/0/command") {
                flags.iter().for_each(|flag| append(command, json!(flag)));
            }
            let collection = if object["kind"] == "ConfigMap" { self.own("configmaps") } else { api::SETS.into() };
            let path = format!("{collection}/{}", name_of(&object));
            if api::get(&path).is_null() {
                api::create(&collection, object);
            } else if object["kind"] == "ConfigMap" {
                api::patch(&path, object);
            } else {
                self.edit(json!({"strategy": {"rehearsal": null, "surge": null}}));
                self.edit(object["spec"].take());
            }
        }
        self
    }

    /// As an earlier test left it, or else as the example has it.
    #[track_caller]
    pub fn adopted(name: &str) -> Self {
        let component = Self::named(name);
        let component = if api::get(&component.path()).is_null() { component.applied() } else { component };
        component.settles();
        component
    }

    /// Its rollout may have to wait for those of its group.
    #[track_caller]
    pub fn settles(&self) {
        let generation =
            within(30, "the set can be read", || api::get(&self.path())["metadata"]["generation"].as_i64());
        within(600, &format!("{} is Ready", self.name), || {
            let set = json!({"status": self.status()});
            set["status"]["observedGeneration"].as_i64() >= Some(generation)
                && condition_of(&set, "Ready")["status"] == "True"
                && condition_of(&set, "Progressing")["status"] == "False"
        });
    }

    /// The report has to wait for the kubelet's pod watch. After a long outage that backs off twice, for
    /// up to a minute each: to connect, and to list again.
    #[track_caller]
    pub fn reports_a_fallback(&self, naming: &[&str]) {
        within(150, "the node's report arrives", || self.condition("Degraded")["reason"] == "FellBack");
        self.is_degraded("FellBack", naming);
    }

    pub fn change(&self, change: impl FnOnce(&mut Value)) {
        let mut spec = api::get(&self.path())["spec"].take();
        change(&mut spec);
        self.edit(spec);
    }

    /// So that a change stops the serving pod, as one does whose fault shows only in earnest. `applied` undoes it.
    pub fn change_nothing_beside_it(&self) {
        self.edit(json!({"strategy": {"rehearsal": {"enabled": false}, "surge": false}}));
    }

    pub fn add_flag(&self, flag: &str) {
        self.change(|spec| append(&mut spec["template"]["spec"]["containers"][0]["command"], json!(flag)));
    }

    /// Mounts a Secret of kube-system at /etc/NAME.
    pub fn mount_secret(&self, name: &str, flags: &[&str]) {
        self.change(|spec| {
            let pod = &mut spec["template"]["spec"];
            append(&mut pod["volumes"], json!({"name": name, "secret": {"secretName": name}}));
            let container = &mut pod["containers"][0];
            append(&mut container["volumeMounts"], json!({"name": name, "mountPath": format!("/etc/{name}")}));
            flags.iter().for_each(|flag| append(&mut container["command"], json!(flag)));
        });
    }

    #[track_caller]
    pub fn runs_everywhere_with(&self, flag: &str) {
        within(600, &format!("{} runs with {flag}", self.name), || {
            self.processes.pages().iter().all(|process| process.contains(flag))
        });
        self.settles();
    }

    /// The ID of its process on each node. A surge's second pod ends a little after its rollout, so this waits for that.
    pub fn process_ids(&self) -> Vec<String> {
        within(30, "it runs everywhere", || !self.processes.pages().contains(&"".into()));
        let alone = |root: &PathBuf| {
            let mut processes = processes_under(root, &self.name);
            let first = processes.next()?;
            processes.all(|other| other.container == first.container).then_some(first.id)
        };
        let roots = roots();
        within(300, "one pod of it runs on each node", || roots.iter().map(alone).collect::<Option<_>>())
    }

    pub fn manifest(&self, node: &str) -> PathBuf {
        on_node(node, &format!("etc/kubernetes/manifests/{}.yaml", self.name))
    }

    pub fn reported_version(&self) -> String {
        text(&self.row.now().pop().unwrap_or_default()["status"]["versions"][0]["version"]).to_owned()
    }

    #[track_caller]
    pub fn was_always_healthy(&self) {
        let reports: Vec<_> =
            self.row.ever().into_iter().filter(|row| row["status"]["conditions"].is_array()).collect();
        assert!(!reports.is_empty(), "{} has no row", self.name);
        for row in reports {
            let (degraded, available) = (condition_of(&row, "Degraded"), condition_of(&row, "Available"));
            assert!(degraded["status"] == "False" && available["status"] == "True", "{degraded} {available}");
        }
    }
}

fn append(list: &mut Value, item: Value) {
    list.as_array_mut().unwrap().push(item);
}

impl std::ops::Deref for Component {
    type Target = Observed;

    fn deref(&self) -> &Observed {
        &self.observed
    }
}
