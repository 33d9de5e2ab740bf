//! Revisions that fail after their trial, and faults that are not a revision's.

use std::fs;

use crate::support::*;

#[track_caller]
fn goes_back_within_three_minutes(purpose: &str, prelude: &str) {
    let web = lab().set(purpose).with_the_default_times().rolled_out("v1");

    web.publish_with("bad", prelude);

    let has_gone_back = || web.status()["nodes"].to_string().contains("failure") && web.witness.pages() == ["v1"; 3];
    within(180, "every node is back", has_gone_back);
    web.is_degraded("RevisionFailed", &["passed its trial"]);
    web.stays_as_it_is();
    assert_eq!((web.status()["stableRevision"].clone(), web.status()["version"].clone()), (json!(1), json!("1")));
}

#[test]
fn a_revision_that_stops_serving_after_its_trial_goes_back_everywhere() {
    goes_back_within_three_minutes("stops", "(sleep 15; rm /state/index.html) &");
}

#[test]
fn a_revision_that_keeps_crashing_after_its_trial_goes_back_everywhere() {
    goes_back_within_three_minutes("crashes", "(sleep 15; kill -USR1 1) &");
}

#[test]
fn only_the_node_that_fails_goes_back_and_the_revision_is_stable_no_longer() {
    let web = lab().set("one-fails").rolled_out("v1").updated_to("v2");
    assert_eq!(web.status()["stableRevision"], 2);
    web.followed().says(0, &["on probation until"]);

    web.make_unready("node-2");

    web.says("Ready", &["node-2"]);
    web.plugin("status", "--watch=false").says(4, &["node-2: on probation", "the revision fails", "staticpod undo"]);
    web.serves(["v2", "v1", "v2"]);
    web.is_degraded("RevisionFailed", &["node-2", "passed its trial"]);
    web.stays_as_it_is();
    assert_eq!((web.restarts_per_node(), web.status()["stableRevision"].clone()), ([0, 1, 0], json!(1)));
    web.plugin("undo", "").says(0, &["revision 1"]);
    web.serves_everywhere("v1");
}

#[test]
fn one_restart_and_a_fault_that_every_pod_shares_roll_nothing_back() {
    let web = lab().set("shared-fault").with(json!({"minReadySeconds": 4})).rolled_out("v1");
    web.publish_with("v2", "(until rm /state/crash; do sleep 0.5; done 2>/dev/null; kill -USR1 1) &");
    web.serves_everywhere("v2");
    fs::write(web.state_file("node-1", "crash"), "").unwrap();
    eventually("the pod has restarted", || web.restarts_per_node() == [2, 1, 1]);
    throughout(10, "it keeps the revision", || web.restarts_per_node() == [2, 1, 1]);

    NODES.iter().for_each(|node| fs::rename(web.state_file(node, "index.html"), web.state_file(node, "away")).unwrap());

    web.is_degraded("PodNotReady", &["node-1"]);
    throughout(15, "no node goes back", || web.restarts_per_node() == [2, 1, 1]);
    NODES.iter().for_each(|node| web.make_ready(node));
    web.serves_everywhere("v2");
    assert_eq!(web.status()["stableRevision"], 2);
}

#[test]
fn the_outage_of_a_static_pod_beside_it_rolls_nothing_back() {
    let web = lab().set("dependency").with(json!({"degradedAfterSeconds": 40})).on_one_node().rolled_out("v1");
    let probe = json!({"httpGet": {"path": "/", "port": web.port}, "periodSeconds": 1, "failureThreshold": 1});
    let container =
        json!({"name": "db", "image": "localhost/busybox:1", "command": ["sleep", "1d"], "readinessProbe": probe});
    let spec = json!({"hostNetwork": true, "terminationGracePeriodSeconds": 1, "containers": [container]});
    let pod =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "db", "namespace": web.name}, "spec": spec});
    let web = web.updated_to("v2");
    let path = web.manifest("node-1").with_extension("db.yaml");
    write_by_rename(&path, &pod.to_string());
    web.lab.afterwards(move || _ = fs::remove_file(path));
    eventually("it runs", || condition_of(&api::get(&web.own("pods/db-node-1")), "Ready")["status"] == "True");

    web.make_unready("node-1");

    web.is_degraded("PodNotReady", &["node-1", "the pod db-node-1 went down too"]);
    throughout(15, "the node does not go back", || web.restarts_per_node() == [0, 0, 0]);
}

#[test]
fn after_probation_nothing_goes_back_and_a_pod_that_keeps_crashing_degrades_the_set() {
    let web = lab().set("too-late").on_one_node().with(json!({"probationSeconds": 1})).rolled_out("v1");

    web.publish_with("bad", "(sleep 8; kill -USR1 1) &");

    within(150, "the set is Degraded", || web.condition("Degraded")["reason"] == "PodNotReady");
    let starts = web.starts("node-1").len();
    within(120, "the pod is Ready once more", || web.starts("node-1").len() > starts && web.nodes_serving("bad") == 1);
    throughout(5, "the set stays Degraded", || web.condition("Degraded")["status"] == "True");
    assert_eq!(web.starts("node-1").iter().filter(|page| *page == "v1").count(), 1);
}
