//! The upgrade from the release. It has a lab of its own, in which the release is installed.

mod fixtures;

use crate::support::*;

const OPERATOR: &str = "--namespace static-pod-operator deployment/static-pod-operator";

fn patient(lab: &Lab, name: &str) -> Set {
    lab.set_named(name).with(json!({"nodeTimeoutSeconds": 600}))
}

#[test]
fn an_upgrade_restarts_no_pod_and_each_rollout_then_ends_as_it_should() {
    let lab = lab_alone();
    let at_rest = lab.set_named("at-rest").rolled_out("v1").updated_to("v2");
    lab.run(&["busybox", "localhost/envoy:1"]);
    let known = lab.set_named("known").with_container(json!({"image": "localhost/envoy:1"})).rolled_out("v1");
    known.count_restarts_from_now();
    let pinned = lab.set_named("pinned").on_one_node().rolled_out("v1").updated_to("v2");
    pinned.plugin("undo", "").ok();
    let failed = lab.set_named("failed").with(json!({"nodeTimeoutSeconds": 20})).rolled_out("v1");
    failed.publish_with("bad", NEVER_READY);
    let adopted =
        lab.set_named("adopted").with(json!({"existingManifest": "Adopt"})).preceded_by("theirs").rolled_out("v1");
    let adopting = patient(&lab, "adopting").with(json!({"existingManifest": "Adopt"})).preceded_by("theirs");
    adopting.publish_with("bad", NEVER_READY);
    let adopting = adopting.created();
    let good = patient(&lab, "good-trial").rolled_out("v1");
    good.publish_with("v2", AWAITS_A_SIGNAL);
    let bad = patient(&lab, "bad-trial").rolled_out("v1");
    bad.publish_with("bad", NEVER_READY);
    let live = patient(&lab, "live").with(json!({"strategy": {"localFallback": true}})).rolled_out_with_a_certificate();
    let waits = json!({"name": "waits", "image": "localhost/busybox:1", "command": ["sh", "-c", AWAITS_A_SIGNAL],
        "volumeMounts": [{"name": "state", "mountPath": "/state"}]});
    live.edit(json!({"template": {"spec": {"initContainers": [waits]}}}));
    for (set, page) in [(&adopting, "bad"), (&good, "v2"), (&bad, "bad")] {
        assert_eq!(set.node_that_starts(page), "node-1");
    }
    eventually("the new pod waits", || api::get(&live.mirror_pod("node-1"))["spec"]["initContainers"].is_array());
    failed.is_degraded("RevisionFailed", &[]);
    failed.serves(["v1"; 3]);
    pinned.serves(["v1", "", ""]);
    pause(5.0);
    let sets = [&at_rest, &pinned, &failed, &adopted, &adopting, &good, &bad, &live];
    assert!(sets.iter().all(|set| set.status()["format"].is_null()), "the release is not what runs");
    fixtures::record(&sets);
    sets.iter().for_each(|set| set.count_restarts_from_now());
    let manifests = || sets.map(|set| NODES.map(|node| set.manifest_text(node)));
    let before = manifests();

    lab.run(&["load-operator"]);
    sh(&format!("kubectl set image {OPERATOR} operator=$OPERATOR_IMAGE:1; kubectl rollout status {OPERATOR}")).ok();
    at_rest.is_degraded("WriteRefused", &["apply this release's CRDs"]);
    lab.run(&["install-operator"]);

    eventually("each status has been migrated", || sets.iter().all(|set| set.status()["format"] == 2));
    [&at_rest, &pinned, &adopted].iter().for_each(|set| drop(set.becomes("Ready", "True")));
    failed.is_degraded("RevisionFailed", &["node-1"]);
    known.warns_of("localFallback: is false");
    sh(&from_the_manual("CHANGELOG.md", "patch sps etcd").replace("sps etcd", "sps known")).ok();
    eventually("a balancer has its defaults", || known.status()["settings"]["localFallback"] == true);
    assert_eq!(known.status()["settings"]["group"], "api-balancer");
    throughout(15, "no pod restarts", || sets.iter().all(|set| set.restarts_per_node() == [0; 3]));
    assert_eq!(manifests(), before);

    [&good, &live].iter().for_each(|set| set.signal_every_node());
    [&bad, &adopting].iter().for_each(|set| set.edit(json!({"nodeTimeoutSeconds": 20})));
    good.serves_everywhere("v2");
    assert_eq!(good.restarts_per_node(), [0, 1, 1]);
    for (set, page) in [(&bad, "v1"), (&adopting, "theirs")] {
        set.is_degraded("RevisionFailed", &["node-1"]);
        set.serves([page; 3]);
        assert_eq!(set.restarts_per_node(), [1, 0, 0]);
    }
    assert_eq!(adopting.manifest_text("node-1"), adopting.foreign_manifest("theirs"));
    live.becomes("Ready", "True");
    live.rotate(2);
    live.reads_everywhere(2);
    live.becomes("Ready", "True");
    assert_eq!(live.restarts_per_node(), [1, 1, 1]);
    assert!(NODES.iter().all(|node| live.manifests_on(node) == ["live.yaml"]));

    let version = |rows: &str| api::get(&format!("{rows}/good-trial"))["status"]["versions"][0]["version"].clone();
    eventually("the row goes on where it was", || version("/apis/config.openshift.io/v1/clusteroperators") == "2");
    assert!(api::list(api::CLUSTER_OPERATORS).is_empty());
    sh(&from_the_manual("CHANGELOG.md", "delete crd")).ok();
    eventually("it has moved to our group", || version(api::CLUSTER_OPERATORS) == "2");

    at_rest.plugin("undo", "").says(0, &["revision 1 "]);
    pinned.edit(json!({"pinnedRevision": null}));
    failed.publish("fixed");
    at_rest.serves_everywhere("v1");
    pinned.serves(["v2", "", ""]);
    failed.serves_everywhere("fixed");
    assert_eq!([adopted.restarts_per_node(), known.restarts_per_node()], [[0; 3]; 2]);
}
