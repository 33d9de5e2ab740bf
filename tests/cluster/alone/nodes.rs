//! Nodes that are down, full, new or oddly named.

use crate::support::*;

#[test]
fn a_dead_node_holds_a_rollout_unless_it_is_deferred_and_a_deletion_gives_up_on_it() {
    let lab = lab_alone();
    let quorum = lab.set("wait").impatient().rolled_out("v1");
    let fleet = lab.set("defer").impatient().with(json!({"strategy": {"unavailableNodes": "Defer"}})).rolled_out("v1");
    let removal = json!({"nodeTimeoutSeconds": 12, "removalPolicy": {"whenDeleted": "Remove"}});
    let doomed = lab.set("doomed").with(removal).rolled_out("v1");
    lab.cut("node-3");
    lab.sees_not_ready("node-3");

    quorum.publish("v2");
    fleet.publish("v2");
    doomed.delete("Background");

    doomed.serves([""; 3]);
    eventually("the dead node is named", || {
        doomed.events().iter().any(|it| it["reason"] == "RemovalAbandoned" && text(&it["message"]).contains("node-3"))
    });
    fleet.serves(["v2", "v2", ""]);
    fleet.becomes("Ready", "True");
    quorum.says("Progressing", &["the rollout waits for node-3, and then goes on by itself"]);
    quorum.is_degraded("NodeNotReady", &["node-3"]);
    assert!(!quorum.plugin("status", "--watch=false").out.contains("skip"), "that would cost the quorum");
    assert_eq!(quorum.restarts_per_node(), [0, 0, 0]);

    lab.run(&["heal", "node-3"]);
    quorum.serves_everywhere("v2");
    fleet.serves_everywhere("v2");
    assert_eq!(quorum.witness.most_down_at_once(), 1);
    quorum.becomes("Degraded", "False");
}

#[test]
fn a_node_cordoned_mid_rollout_uses_up_the_budget_until_it_is_uncordoned() {
    let web = lab_alone().set("cordon").impatient().rolled_out("v1");
    let (node, frozen) = web.publish_frozen("v2");

    web.lab.cordon(node, true);
    drop(frozen);

    web.is_degraded("NodeCordoned", &[node]);
    web.says("Progressing", &[&format!("the rollout waits for {node}")]);
    assert_eq!(web.nodes_restarted(), [node]);
    web.lab.cordon(node, false);
    web.updates_once_and_in_turn_to("v2");
}

#[test]
fn an_installer_runs_on_a_full_and_tainted_node_and_evicts_nothing() {
    let web = lab_alone().set("full").on_one_node().rolled_out("v1");
    let millicores = |amount: &Value| match text(amount).strip_suffix('m') {
        Some(millis) => millis.parse::<u64>().unwrap(),
        None => text(amount).parse::<u64>().unwrap_or(0) * 1000,
    };
    let pods = api::list("/api/v1/pods?fieldSelector=spec.nodeName%3Dnode-1");
    let taken: u64 =
        pods.iter().map(|pod| millicores(&pod["spec"]["containers"][0]["resources"]["requests"]["cpu"])).sum();
    let free = millicores(&api::get("/api/v1/nodes/node-1")["status"]["allocatable"]["cpu"]) - taken;
    let container =
        json!({"name": "hog", "image": "localhost/pause:1", "resources": {"requests": {"cpu": format!("{free}m")}}});
    let hog = json!({"metadata": {"name": "hog"}, "spec": {"nodeName": "node-1", "containers": [container]}});
    let hog = web.lab.create(&web.own("pods"), hog);
    eventually("the node is full", || api::get(&hog)["status"]["phase"] == "Running");
    web.lab.taint("node-1", "test.staticpod.dev/keep-out");

    web.publish("v2");

    web.serves(["v2", "", ""]);
    web.becomes("Ready", "True");
    assert_eq!(condition_of(&api::get(&hog), "Ready")["status"], "True");
}

#[test]
fn a_node_replaced_mid_update_frees_its_claim_and_gets_the_latest_revision() {
    let web = lab_alone().set("replaced").rolled_out("v1");
    let (node, _frozen) = web.publish_frozen("v2");

    web.lab.run(&["replace-node", node]);

    web.serves_everywhere("v2");
    assert_eq!(web.starts(node), ["v2"]);
    // While its Node is deleted, the machine is not one of the set's.
    assert_eq!(web.witness.most_down_among(|index| NODES[index] != node), 1);
}

#[test]
fn a_node_with_a_long_name_joins_a_held_rollout_at_the_stable_revision_and_can_leave_mid_update() {
    let name = format!("{}.{}.example1", "a".repeat(45), "b".repeat(45));
    let web = lab_alone().set("joins").with(json!({"strategy": {"maxUpdatedNodes": 1}})).rolled_out("v1");
    web.publish("v2");
    web.is_held("Canary");

    web.lab.add_node("node-4", &name);
    api::patch(
        &format!("/api/v1/nodes/{name}"),
        json!({"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}}),
    );
    web.says("Available", &["4 nodes are active"]);
    assert_eq!(web.starts("node-4"), ["v1"]);

    let _frozen = web.freeze_installers("node-4");
    web.edit(json!({"strategy": null}));
    web.installer_on(&name, &["Running"]);
    web.lab.run(&["remove-node", "node-4"]);
    web.updates_once_and_in_turn_to("v2");
}

#[test]
fn sets_whose_pods_would_share_a_name_are_told_apart_or_reported() {
    let lab = lab_alone();
    let prefix = format!("a{:04x}", fastrand::u16(..));
    let on = |machine: &str| json!({"nodeSelector": {"matchLabels": {"node-role.kubernetes.io/control-plane": null, "kubernetes.io/hostname": machine}}});
    lab.add_node("node-4", "b-c");
    lab.add_node("node-5", "c");
    let short = lab.set_named(&prefix).with(on("node-4")).created();
    let apart = lab.set_named(&format!("{prefix}-b")).impatient().with(on("node-5")).created();
    short.becomes("Ready", "True");
    apart.becomes("Ready", "True");
    assert_eq!([short.starts("node-4"), apart.starts("node-5")], [["v1"], ["v1"]]);

    apart.delete("Background");
    std::fs::remove_file(apart.manifest("node-5")).unwrap();
    let colliding = apart.with(json!({"template": {"metadata": {"namespace": short.name}}})).created();

    colliding.is_degraded("NameCollision", &[&format!("{prefix}-b-c")]);
    assert_eq!(short.starts("node-4"), ["v1"]);
}

#[test]
fn a_hung_container_runtime_holds_the_rollout_and_is_named_in_the_kubelets_words() {
    let web = lab_alone().set("hung").impatient().rolled_out("v1");
    let (node, frozen) = web.publish_frozen("v2");
    let installer = web.installer_on(node, &["Running"]);

    web.lab.disturb(&["signal", node, "containerd", "STOP"], &["signal", node, "containerd", "CONT"]);
    api::force_delete_pod(&installer);

    within(200, "the node is NotReady", || web.condition("Degraded")["reason"] == "NodeNotReady");
    web.is_degraded("NodeNotReady", &[node, "container runtime is down"]);
    assert_eq!(web.restarts_per_node(), [0, 0, 0]);
    drop(frozen);
    web.lab.run(&["signal", node, "containerd", "CONT"]);
    web.updates_once_and_in_turn_to("v2");
    web.becomes("Degraded", "False");
}
