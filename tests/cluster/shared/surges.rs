//! A second pod serves on the same port while the first is replaced.

use std::fs;

use crate::support::*;

#[test]
fn a_pod_that_shares_its_port_drops_no_request_in_a_change_a_restart_or_a_repair() {
    let web =
        lab().sharing_set("surge").with(json!({"strategy": {"group": null, "localFallback": null}})).rolled_out("v1");
    let caller = Caller::of_port(web.port);

    let web = web.updated_to("v2");
    web.ends_with_one_pod("v2");
    web.completes_request("restart", "now");
    web.ends_with_one_pod("v2");
    assert_eq!((caller.failures(), web.starts("node-1").len()), (0, 5));

    web.write_manifest("node-1", &web.manifest_text("node-1").replace("maxconn 100", "maxconn 99"));
    eventually("the edit serves", || web.starts("node-1").len() == 6 && web.nodes_serving("v2") == 1);
    eventually("it is repaired", || !web.manifest_text("node-1").contains("maxconn 99"));
    web.becomes("Ready", "True");
    web.ends_with_one_pod("v2");
}

#[test]
fn the_old_pods_answers_do_not_pass_for_the_second_pods() {
    let web = lab().sharing_set("silent").with(json!({"nodeTimeoutSeconds": 25})).rolled_out("v1");
    let (manifest, caller) = (web.manifest_text("node-1"), Caller::of_port(web.port));

    web.publish_with("silent", NEVER_READY);

    web.is_degraded("RehearsalFailed", &["the surge's second pod was not Ready"]);
    assert_eq!((caller.failures(), web.manifest_text("node-1")), (0, manifest));
    web.publish("v2");
    web.serves(["v2", "", ""]);
    web.ends_with_one_pod("v2");
}

#[test]
fn a_second_pod_that_fails_the_first_ones_probes_does_not_make_that_one_free_to_replace() {
    let web = lab().sharing_set("spoiler").with(json!({"nodeTimeoutSeconds": 40}));
    let port = web.port;
    let asks_both = "for i in $(seq 20); do wget -qO- http://127.0.0.1:$PORT || exit 1; done";
    let probe = json!({"httpGet": null, "exec": {"command": ["sh", "-c", asks_both]}});
    let web = web.with_container(json!({"readinessProbe": probe, "ports": [{"containerPort": port}]})).rolled_out("v1");
    let manifest = web.manifest_text("node-1");

    web.publish_with("bad", "STATUS=500");

    eventually("the first pod shows as unready", || {
        condition_of(&api::get(&web.mirror_pod("node-1")), "Ready")["status"] == "False"
    });
    web.is_degraded("RehearsalFailed", &["the surge's second pod was not Ready"]);
    assert_eq!(web.manifest_text("node-1"), manifest);
}

#[test]
fn the_second_pods_answers_do_not_pass_for_the_new_pods_and_it_serves_through_the_rollback() {
    let web = lab().sharing_set("unproven").with(json!({"nodeTimeoutSeconds": 25})).rolled_out("v1");
    let caller = Caller::of_port(web.port);

    web.publish_with("v2", &format!("[ $START = 1 ] || {{ echo stuck; {NEVER_READY}; }}"));

    web.is_degraded("RevisionFailed", &["answered only by the surge's second pod"]);
    web.ends_with_one_pod("v1");
    assert_eq!((caller.failures(), web.plugin("logs", "").ok()), (0, "stuck\n".into()));
}

#[test]
fn a_bad_change_that_overtakes_a_surge_is_found_out_by_its_own_second_pod() {
    let timers = json!({"nodeTimeoutSeconds": 25, "minReadySeconds": 10});
    let web = lab().sharing_set("overtaken").with(timers).rolled_out("v1");
    let caller = Caller::of_port(web.port);
    web.publish("v2");
    eventually("the new pod is on trial", || web.status()["nodes"].to_string().contains("steady"));
    let manifest = web.manifest_text("node-1");

    web.publish_with("silent", NEVER_READY);

    web.is_degraded("RehearsalFailed", &["the surge's second pod was not Ready"]);
    assert_eq!((caller.failures(), web.manifest_text("node-1")), (0, manifest));
}

#[test]
fn a_set_that_is_created_again_in_a_surge_ends_with_one_pod() {
    let web = lab().sharing_set("surge-again").rolled_out("v1");
    web.publish_with("v2", &format!("[ $START = 1 ] || {AWAITS_A_SIGNAL}"));
    eventually("the new pod has started", || web.starts("node-1") == ["v1", "v2", "v2"]);

    web.create_again();
    fs::write(web.state_file("node-1", "go"), "").unwrap();

    web.becomes("Ready", "True");
    web.ends_with_one_pod("v2");
}

#[test]
fn a_pod_that_does_not_share_its_port_is_replaced_without_a_surge() {
    let web = lab().set("no-sharing").on_one_node().with(json!({"strategy": {"surge": true}}));

    let web = web.rolled_out("v1").updated_to("v2");

    web.warns_of(&format!("does not share port {}", web.port));
    assert!(web.starts("node-1") == ["v1", "v2"] && web.never_was("Degraded"));
}
