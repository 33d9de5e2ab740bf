//! A test's turn on the cluster, and the duty to leave it as it was, even after a failure.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::Command;
use std::rc::Rc;
use std::sync::{LazyLock, PoisonError, RwLock};
use std::{cell::RefCell, env};

use serde_json::{Value, json};

use super::{api, condition_of, eventually};

pub const NODES: [&str; 3] = ["node-1", "node-2", "node-3"];

pub static LAB_DIR: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = PathBuf::from(env::var_os("LAB_DIR").unwrap_or_default());
    assert!(folder.join("daemons").is_dir(), "there is no lab. Use tests/run, or see docs/lab.md to start one");
    folder
});

/// Those of `NODES` that this lab has.
pub fn nodes() -> Vec<&'static str> {
    NODES.into_iter().filter(|node| LAB_DIR.join("nodes").join(node).exists()).collect()
}

static TURNS: RwLock<()> = RwLock::new(());

type Chore = Box<dyn FnOnce()>;

struct Turn {
    repairs: RefCell<Vec<Chore>>,
    tidying: RefCell<Vec<Chore>>,
    alone: bool,
    _guard: Box<dyn Any>,
}

#[derive(Clone)]
pub struct Lab(Rc<Turn>);

/// For a test that disturbs only its own sets.
pub fn lab() -> Lab {
    Lab::new(false, Box::new(TURNS.read().unwrap_or_else(PoisonError::into_inner)))
}

/// For a test that needs the whole cluster to itself.
pub fn lab_alone() -> Lab {
    Lab::new(true, Box::new(TURNS.write().unwrap_or_else(PoisonError::into_inner)))
}

#[track_caller]
fn run(command: &mut Command) -> String {
    let output = command.env("KUBECONFIG", LAB_DIR.join("admin.conf")).output();
    let output = output.unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

#[track_caller]
pub fn verb(arguments: &[&str]) -> String {
    run(Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/lab")).args(arguments))
}

pub fn node_is(node: &str, ready: &[&str]) -> bool {
    let node = api::get(&format!("/api/v1/nodes/{node}"));
    ready.contains(&api::text(&condition_of(&node, "Ready")["status"]))
}

impl Lab {
    fn new(alone: bool, guard: Box<dyn Any>) -> Self {
        api::request("GET", api::SETS, &Value::Null).expect("a lab with the operator installed");
        Self(Rc::new(Turn { repairs: RefCell::default(), tidying: RefCell::default(), alone, _guard: guard }))
    }

    /// Repairs run last first, and before the test's sets are removed.
    pub fn afterwards(&self, repair: impl FnOnce() + 'static) {
        self.0.repairs.borrow_mut().push(Box::new(repair));
    }

    pub(super) fn at_the_very_end(&self, chore: impl FnOnce() + 'static) {
        self.0.tidying.borrow_mut().push(Box::new(chore));
    }

    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> String {
        verb(arguments)
    }

    #[track_caller]
    pub fn oc(&self, arguments: &[&str]) -> String {
        run(Command::new("oc").arg("--cache-dir").arg(LAB_DIR.join("oc-cache")).args(arguments))
    }

    pub fn afterwards_run(&self, repair: &[&str]) {
        let repair: Vec<String> = repair.iter().map(|word| (*word).to_owned()).collect();
        self.afterwards(move || drop(verb(&repair.iter().map(String::as_str).collect::<Vec<_>>())));
    }

    #[track_caller]
    pub fn disturb(&self, fault: &[&str], repair: &[&str]) {
        assert!(self.0.alone, "{fault:?} needs lab_alone()");
        self.afterwards_run(repair);
        verb(fault);
    }

    pub fn cut(&self, node: &str) {
        self.disturb(&["cut", node], &["heal", node]);
    }

    pub fn power_off(&self, node: &str) {
        self.disturb(&["power-off", node], &["power-on", node]);
    }

    pub fn power_cycle(&self, node: &str) {
        self.power_off(node);
        verb(&["power-on", node]);
    }

    pub fn stop_apiserver(&self) {
        self.disturb(&["stop-apiserver"], &["start-apiserver"]);
    }

    pub fn add_node(&self, machine: &str, name: &str) {
        self.disturb(&["add-node", machine, name], &["remove-node", machine]);
    }

    #[track_caller]
    pub fn sees_not_ready(&self, node: &str) {
        eventually(&format!("{node} is NotReady"), || node_is(node, &["False", "Unknown"]));
    }

    pub fn edit_node(&self, node: &str, change: Value, undo: Value) {
        let path = format!("/api/v1/nodes/{node}");
        api::patch(&path, change);
        self.afterwards(move || drop(api::patch(&path, undo)));
    }

    /// `field` is "labels" or "annotations". The key must be the test's own.
    pub fn mark_node(&self, node: &str, field: &str, key: &str, value: &str) {
        self.edit_node(node, json!({"metadata": {field: {key: value}}}), json!({"metadata": {field: {key: null}}}));
    }

    pub fn cordon(&self, node: &str, cordoned: bool) {
        self.edit_node(node, json!({"spec": {"unschedulable": cordoned}}), json!({"spec": {"unschedulable": null}}));
    }

    pub fn taint(&self, node: &str, key: &str) {
        let taints = json!([{"key": key, "effect": "NoSchedule"}]);
        self.edit_node(node, json!({"spec": {"taints": taints}}), json!({"spec": {"taints": null}}));
    }

    /// Creates an object that lasts as long as the test, and gives its path.
    pub fn create(&self, collection: &str, object: Value) -> String {
        let path = format!("{collection}/{}", api::name_of(&api::create(collection, object)));
        let doomed = path.clone();
        self.afterwards(move || _ = api::force_delete(&doomed));
        path
    }

    /// Gives a user a ClusterRole, for as long as the test.
    pub fn bind(&self, role: &str, user: &str) {
        let binding = json!({"metadata": {"name": user}, "roleRef": {"kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "User", "name": user}]});
        self.create(&format!("{}/clusterrolebindings", api::RBAC), binding);
        eventually("the role holds", || super::sh(&format!("kubectl auth can-i get sps -A --as {user}")).code == 0);
    }

    /// Refuses new pods of which `expression` is true, until the path that this gives is deleted.
    pub fn deny_pods(&self, name: &str, expression: &str, message: &str) -> String {
        self.deny(name, ("CREATE", "pods"), expression, message)
    }

    pub fn deny(&self, name: &str, (operation, resource): (&str, &str), expression: &str, message: &str) -> String {
        let group = "/apis/admissionregistration.k8s.io/v1";
        let rule =
            json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": [operation], "resources": [resource]});
        let validation = json!({"expression": format!("!({expression})"), "message": message});
        self.create(
            &format!("{group}/validatingadmissionpolicies"),
            json!({"metadata": {"name": name},
                "spec": {"failurePolicy": "Ignore", "matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}}),
        );
        let binding = self.create(
            &format!("{group}/validatingadmissionpolicybindings"),
            json!({"metadata": {"name": name}, "spec": {"policyName": name, "validationActions": ["Deny"]}}),
        );
        // The API server reloads its policies once a second.
        super::pause(2.5);
        binding
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut chores: Vec<Chore> = self.repairs.take().into_iter().rev().collect();
        chores.extend(self.tidying.take());
        if self.alone {
            chores.push(Box::new(|| {
                eventually("the nodes are Ready again", || nodes().iter().all(|node| node_is(node, &["True"])));
                super::operator::INSTALLED.settles();
            }));
        }
        let failures = chores.into_iter().filter_map(|chore| catch_unwind(AssertUnwindSafe(chore)).err()).count();
        assert!(failures == 0 || std::thread::panicking(), "the cluster could not be restored");
    }
}

impl Lab {
    /// `oc adm inspect` also asks for kinds that only OpenShift has, so what it wrote is the result.
    pub fn inspect(&self, name: &str, folder: &std::path::Path) {
        let mut command = Command::new("oc");
        command.args(["adm", "inspect", &format!("clusteroperator/{name}"), "--dest-dir"]).arg(folder);
        command.arg("--cache-dir").arg(LAB_DIR.join("oc-cache")).env("KUBECONFIG", LAB_DIR.join("admin.conf"));
        println!("{}", String::from_utf8_lossy(&command.output().unwrap().stderr));
    }
}
