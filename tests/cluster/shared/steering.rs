//! The fields and requests that steer a rollout.

use crate::support::*;

#[test]
fn a_paused_set_finishes_the_node_it_began_and_starts_no_other() {
    let web = lab().set("paused").rolled_out("v1");
    let (node, frozen) = web.publish_frozen("v2");

    web.edit(json!({"paused": true}));
    web.is_held("Paused");
    drop(frozen);

    eventually("that node is updated", || web.nodes_serving("v2") == 1);
    web.stays_as_it_is();
    assert_eq!(web.nodes_restarted(), [node]);
    web.becomes("Upgradeable", "False");
    web.edit(json!({"paused": false}));
    web.updates_once_and_in_turn_to("v2");
    web.becomes("Upgradeable", "True");
}

#[test]
fn a_pinned_revision_comes_back_with_its_files_and_version() {
    let web = lab().set("pinned").on_one_node().with(json!({"version": "1.0"})).rolled_out("v1");
    let first = web.status()["revisions"][0]["name"].take();
    web.edit(json!({"version": "2.0"}));
    web.publish("v2");
    web.serves(["v2", "", ""]);
    eventually("the version is 2.0", || web.status()["version"] == "2.0");

    web.edit(json!({"pinnedRevision": first}));
    web.serves(["v1", "", ""]);
    eventually("the version is 1.0", || web.status()["version"] == "1.0");

    web.edit(json!({"pinnedRevision": "no-such-revision"}));
    web.is_degraded("RevisionNotFound", &["no-such-revision"]);
    web.edit(json!({"pinnedRevision": null}));
    web.serves(["v2", "", ""]);
}

#[test]
fn later_edits_go_to_the_same_canary() {
    let web = lab().set("canary").with(json!({"strategy": {"maxUpdatedNodes": 1}})).rolled_out("v1");

    for page in ["v2", "v3"] {
        web.publish(page);
        eventually("the canary has it", || web.nodes_serving(page) == 1);
        web.is_held("Canary");
    }

    web.stays_as_it_is();
    assert_eq!(web.nodes_restarted().len(), 1);
    assert_eq!(web.status()["stableRevision"], 1);
    web.edit(json!({"strategy": {"maxUpdatedNodes": null}}));
    web.serves_everywhere("v3");
}

#[test]
fn a_skipped_node_is_left_alone_and_the_rollout_is_not_complete() {
    let web = lab().set("skip").rolled_out("v1");

    web.edit(json!({"strategy": {"skipNodes": ["node-2"]}}));
    web.publish("v2");

    web.serves(["v2", "v1", "v2"]);
    web.is_held("NodesSkipped");
    assert_eq!(web.condition("Upgradeable")["status"], "False");
    web.edit(json!({"strategy": {"skipNodes": null}}));
    web.updates_once_and_in_turn_to("v2");
}

#[test]
fn a_larger_budget_is_used_after_one_node_has_proved_the_revision() {
    let web = lab().set("batch").with(json!({"strategy": {"maxUnavailable": "50%"}})).rolled_out("v1");

    web.publish_with("v2", "sleep 5 & wait");

    web.serves_everywhere("v2");
    let outages = web.witness.outages();
    assert!(outages[0].2 < outages[1].1, "the first node was not alone");
    assert_eq!(web.witness.most_down_at_once(), 2);
}

#[test]
fn a_restart_request_restarts_the_named_nodes_once_with_no_new_revision() {
    let web = lab().set("restart").rolled_out("v1");

    web.completes_request("restart", "first@node-2");
    assert_eq!(web.restarts_per_node(), [0, 1, 0]);
    web.count_restarts_from_now();
    web.completes_request("restart", "second");

    web.updates_once_and_in_turn_to("v1");
    assert_eq!(web.status()["latestRevision"], 1);
    assert_eq!(api::get(&web.path())["metadata"]["generation"], 1);
}

#[test]
fn an_unready_pod_is_updated_before_any_healthy_one_is_taken_down() {
    let web = lab().set("sick-first").rolled_out("v1");
    web.make_unready("node-3");

    web.publish("v2");

    web.updates_once_and_in_turn_to("v2");
}

#[test]
fn too_few_ready_pods_clear_available_and_are_named() {
    let web = lab().set("quorum").impatient().with(json!({"minAvailable": "100%"})).rolled_out("v1");

    web.make_unready("node-2");
    web.becomes("Available", "False");
    web.is_degraded("PodNotReady", &["node-2"]);

    web.make_ready("node-2");
    web.becomes("Available", "True");
    web.becomes("Degraded", "False");
    assert_eq!(web.restarts_per_node(), [0, 0, 0]);
}
