//! The API server goes away, or goes back in time.

use crate::support::*;

#[test]
fn a_pod_comes_back_with_its_files_when_its_node_restarts_with_no_api() {
    let web = lab_alone().set("no-api").rolled_out("v1");

    web.lab.stop_apiserver();
    web.lab.power_cycle("node-2");

    eventually("the pod has started again", || web.restarts_per_node() == [0, 1, 0]);
    web.serves(["v1"; 3]);
    assert_eq!(web.starts("node-2"), ["v1", "v1"]);
}

#[test]
fn a_slow_rollout_with_passing_faults_is_never_degraded_and_changes_version_last() {
    let spec = json!({"version": "1", "degradedAfterSeconds": 120, "nodeTimeoutSeconds": 300});
    let web = lab_alone().set("calm").with(spec).rolled_out("v1");
    let reported = Watch::named(api::CLUSTER_OPERATORS, &web.name);
    let version = |operator: &Value| text(&operator["status"]["versions"][0]["version"]).to_owned();
    eventually("the version is 1", || reported.now().iter().any(|it| version(it) == "1"));
    let frozen = NODES.map(|node| web.freeze_installers(node));
    web.edit(json!({"paused": true}));
    web.publish_with("v2", "sleep 3 & wait");
    web.is_held("Paused");
    web.edit(json!({"version": "2", "paused": false}));

    let node = web.claimed_node();
    web.lab.run(&["exec", &node, "pkill", "-KILL", "--full", "^/static-pod-operator install"]);
    drop(frozen);
    eventually("one node is updated", || web.nodes_serving("v2") == 1);
    web.lab.power_cycle(&node);
    web.lab.stop_apiserver();
    web.lab.run(&["start-apiserver"]);

    within(150, "the version is 2", || reported.now().iter().any(|it| version(it) == "2"));
    assert_eq!(web.nodes_serving("v1"), 0);
    web.serves_everywhere("v2");
    assert!(web.never_was("Degraded") && web.always_was("Available"));
    for state in reported.ever().iter().skip_while(|it| version(it).is_empty()) {
        assert_eq!(condition_of(state, "Degraded")["status"], "False");
        assert_eq!(condition_of(state, "Available")["status"], "True");
    }
}

#[test]
fn time_without_the_api_is_not_held_against_a_pod() {
    let timeout = 15;
    let web = lab_alone().set("away").on_one_node().with(json!({"nodeTimeoutSeconds": timeout})).rolled_out("v1");
    web.publish_with("v2", "sleep 3 & wait");
    eventually("the new pod is starting", || web.restarts_per_node() == [1, 0, 0]);

    web.lab.stop_apiserver();
    pause(f64::from(timeout + 5));
    web.lab.run(&["start-apiserver"]);

    web.becomes("Ready", "True");
    assert_eq!(web.starts("node-1"), ["v1", "v2"]);
    assert!(web.history().iter().all(|set| condition_of(set, "Degraded")["reason"] != "RevisionFailed"));
}

#[test]
fn the_nodes_converge_on_the_spec_after_etcd_is_restored() {
    let web = lab_alone().set("restored").rolled_out("v1");
    web.lab.run(&["snapshot-etcd"]);
    web.publish("v2");
    web.serves_everywhere("v2");

    web.lab.disturb(&["restore-etcd"], &["start-apiserver"]);

    within(150, "the nodes go back", || web.nodes_serving("v1") == 3);
    web.serves_everywhere("v1");
    assert_eq!(web.witness.most_down_at_once(), 1);
}
