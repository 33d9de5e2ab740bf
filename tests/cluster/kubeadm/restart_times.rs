//! How long an etcd member and an API server are away, by each way to replace a manifest.
//! `tests/lab/bench control-plane` runs it.

use std::fs;
use std::time::Duration;

use super::*;

const PINNED: &str = "a pinned UID, and rewrites";

struct Stopwatch {
    serving: Witness,
    processes: Witness,
}

impl Stopwatch {
    fn start(program: &str) -> Self {
        let serving = match program {
            "etcd" => {
                Witness::asking(3, Duration::from_millis(50), |node| takes_connections(node, 2379).then(String::new))
            }
            _ => Witness::asking(3, Duration::from_millis(200), |node| {
                is_ready(address(node, API_PORT)).then(String::new)
            }),
        };
        let watch = Self { serving, processes: processes_of(program, 0.05) };
        eventually("every node serves", || watch.serving.changes().len() == 3 && watch.processes.changes().len() == 3);
        watch
    }

    fn await_restart_of(&self, node: usize, before: &str) {
        within(120, "a new process runs", || !["", before].contains(&self.processes.pages()[node].as_str()));
        within(120, "it serves", || self.serving.changes().iter().rfind(|it| it.node == node).unwrap().page.is_some());
        pause(5.0);
    }

    /// The time with no process is all that is not the program's own stop and start.
    fn report(self, method: &str) {
        let per_node = |witness: &Witness| {
            let total =
                |node| witness.outages().iter().filter(|it| it.0 == node).map(|it| it.2 - it.1).sum::<Duration>();
            [0, 1, 2].map(|node| format!("{:5.1}", total(node).as_secs_f64())).join(" ")
        };
        println!("  {method:<42} {}    {}", per_node(&self.serving), per_node(&self.processes));
        assert_eq!(self.serving.most_down_at_once(), 1);
    }
}

fn through_the_operator(component: &Component, method: &str) {
    let watch = Stopwatch::start(&component.name);
    component.change_nothing_beside_it();
    let token = fastrand::u32(..).to_string();
    component.change(|spec| spec["template"]["metadata"]["annotations"]["round"] = json!(token));
    component.settles();
    watch.report(method);
}

/// `replace` gets a node's manifest, the next pod, and a way to ask whether the old process has ended
/// and whether a new one has begun.
fn by_hand(program: &str, method: &str, replace: impl Fn(&std::path::Path, Value, &dyn Fn() -> (bool, bool))) {
    let watch = Stopwatch::start(program);
    for (index, node) in NODES.iter().enumerate() {
        let path = on_node(node, &format!("etc/kubernetes/manifests/{program}.yaml"));
        let mut pod: Value = serde_saphyr::from_str(&fs::read_to_string(&path).unwrap()).unwrap();
        pod["metadata"].as_object_mut().unwrap().remove("uid");
        pod["metadata"]["annotations"]["round"] = json!(method);
        let before = watch.processes.pages()[index].clone();
        replace(&path, pod, &|| {
            let now = &watch.processes.pages()[index];
            (*now != before, *now != before && !now.is_empty())
        });
        watch.await_restart_of(index, &before);
    }
    watch.report(method);
}

fn compare_by_hand(program: &str) {
    by_hand(program, "a plain rename", |path, pod, _| write_by_rename(path, &pod.to_string()));
    by_hand(program, "no manifest until the old pod has ended", |path, pod, progress| {
        fs::remove_file(path).unwrap();
        eventually("the old process ends", || progress().0);
        pause(2.0);
        write_by_rename(path, &pod.to_string());
    });
    by_hand(program, PINNED, |path, mut pod, progress| {
        pod["metadata"]["uid"] = json!(format!("{:032x}", fastrand::u128(..)));
        eventually("the new process begins", || {
            pod["metadata"]["annotations"]["nudge"] = json!(fastrand::u32(..).to_string());
            write_by_rename(path, &pod.to_string());
            pause(0.2);
            progress().1
        });
    });
}

#[test]
#[ignore = "a benchmark"]
fn each_method_is_timed() {
    let _lab = lab_alone();
    let components = ["kube-apiserver", "etcd"].map(Component::adopted);
    println!("\nSeconds, on each node{:>41}{:>21}", "away", "with no process");
    for component in &components {
        println!("{}", component.name);
        through_the_operator(component, "the operator");
    }
    for component in &components {
        println!("{}", component.name);
        component.edit(json!({"paused": true}));
        compare_by_hand(&component.name);
        // A request is for the file that the operator knows of, and a kubelet may be slow to show the last one.
        within(240, "the last edit has been seen", || {
            let shows_it = |node| api::get(&component.mirror_pod(node))["metadata"]["annotations"]["round"] == PINNED;
            let is_reported = |node: &Value| node["problem"]["reason"] == "ManifestDrifted" && node["state"].is_null();
            NODES.into_iter().all(shows_it) && {
                pause(5.0);
                api::items(&component.status()["nodes"]).iter().all(is_reported)
            }
        });
        component.request("overwrite", "after-the-comparison");
        component.edit(json!({"paused": false}));
        component.settles();
    }
}
