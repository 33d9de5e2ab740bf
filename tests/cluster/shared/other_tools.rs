//! Living with manifests that people and other tools write.

use std::fs;

use crate::support::*;

fn adopting(purpose: &str) -> Set {
    lab().set(purpose).with(json!({"existingManifest": "Adopt"}))
}

#[test]
fn someone_elses_manifest_is_refused_by_default() {
    let web = lab().set("foreign").impatient().preceded_by("theirs").created();

    web.is_degraded("ForeignManifest", &["existingManifest"]);

    web.is_untouched();
    assert_eq!(web.manifest_text("node-1"), web.foreign_manifest("theirs"));
}

#[test]
fn serving_pods_are_adopted_one_at_a_time() {
    let web = adopting("adopt").preceded_by("theirs").created();

    web.updates_once_and_in_turn_to("v1");
}

#[test]
fn pods_that_all_lost_their_mirror_pods_are_still_adopted_one_at_a_time() {
    let web = adopting("mirrorless").preceded_by("theirs");
    let theirs = format!("request.namespace == '{}' && !request.dryRun", web.name);
    let denial = web.lab.deny_pods(&web.name, &theirs, "no mirror pods today");

    for node in NODES {
        assert!(api::force_delete(&web.mirror_pod(node)));
    }
    web.publish("v2");
    let web = web.created();
    throughout(10, "at most one node is touched", || web.nodes_restarted().len() <= 1);
    api::delete(&denial);

    // The kubelet tries a refused mirror pod again at its next sync, up to 90 s later.
    within(180, "the rollout ends", || web.nodes_serving("v2") == 3);
    web.updates_once_and_in_turn_to("v2");
}

#[test]
fn a_failed_adoption_restores_the_manifest_byte_for_byte() {
    let web = adopting("give-back").with(json!({"nodeTimeoutSeconds": 20})).preceded_by("theirs");
    web.publish_with("bad", NEVER_READY);
    let web = web.created();

    web.is_degraded("RevisionFailed", &[]);

    web.serves(["theirs"; 3]);
    assert_eq!(web.nodes_restarted().len(), 1);
    assert!(NODES.iter().all(|node| web.manifest_text(node) == web.foreign_manifest("theirs")));
}

#[test]
fn a_required_manifest_is_waited_for() {
    let web = lab().set("require").impatient().on_one_node().with(json!({"existingManifest": "Require"})).created();

    web.is_degraded("AwaitingManifest", &["node-1"]);
    assert!(!web.manifest("node-1").exists());
    web.write_manifest("node-1", &web.foreign_manifest("theirs"));

    web.serves(["v1", "", ""]);
}

#[test]
fn a_backup_that_declares_the_same_pod_is_named_and_nothing_is_written() {
    let web = lab().set("backup").impatient().on_one_node().rolled_out("v1");
    let (manifest, backup) = (web.manifest_text("node-1"), web.manifest("node-1").with_extension("yaml.bak"));
    fs::write(&backup, &manifest).unwrap();

    web.publish("v2");

    web.is_degraded("DuplicateManifest", &[&format!("{}.yaml.bak", web.name)]);
    assert_eq!(web.manifest_text("node-1"), manifest);
    fs::remove_file(backup).unwrap();
    web.serves(["v2", "", ""]);
    web.becomes("Degraded", "False");
}

#[test]
fn deleted_manifests_are_put_back() {
    let web = lab().set("deleted").rolled_out("v1");

    for node in NODES {
        fs::remove_file(web.manifest(node)).unwrap();
    }

    eventually("every pod has started again", || web.restarts_per_node() == [1, 1, 1]);
    web.serves_everywhere("v1");
}

#[track_caller]
fn assert_edit_is_saved(web: &Set, node: &str) {
    let mut saved = fs::read_dir(web.folder(node).join("saved")).unwrap();
    assert!(saved.any(|file| fs::read_to_string(file.unwrap().path()).unwrap() == web.foreign_manifest("edited")));
}

#[test]
fn a_hand_edit_is_repaired_and_saved() {
    let web = lab().set("repair").rolled_out("v1");

    web.write_manifest("node-2", &web.foreign_manifest("edited"));

    eventually("the manifest is repaired", || web.manifest_text("node-2") != web.foreign_manifest("edited"));
    web.serves_everywhere("v1");
    assert_edit_is_saved(&web, "node-2");
    assert!(web.nodes_restarted().iter().all(|node| *node == "node-2"));
}

#[test]
fn a_reported_edit_is_left_alone_until_an_overwrite_request() {
    let web = lab().set("report").impatient().with(json!({"driftPolicy": "Report"})).rolled_out("v1");

    web.write_manifest("node-2", &web.foreign_manifest("edited"));
    web.is_degraded("ManifestDrifted", &["node-2", "overwrite"]);
    web.publish("v2");
    web.serves(["v2", "edited", "v2"]);
    web.stays_as_it_is();

    web.completes_request("overwrite", "now@node-2");
    web.serves_everywhere("v2");
    assert_edit_is_saved(&web, "node-2");
}

#[test]
fn deleting_only_the_mirror_pods_changes_nothing() {
    let web = lab().set("mirror").rolled_out("v1");
    let manifests = NODES.map(|node| web.manifest_text(node));

    for node in NODES {
        assert!(api::force_delete(&web.mirror_pod(node)));
    }

    web.is_untouched();
    web.becomes("Ready", "True");
    assert_eq!(NODES.map(|node| web.manifest_text(node)), manifests);
}

#[test]
fn a_folder_that_the_kubelet_does_not_watch_has_a_reason_of_its_own() {
    let web = lab().set("unwatched").on_one_node();
    let path = format!("/etc/kubernetes/elsewhere/{}.yaml", web.name);
    let web = web.with(json!({"manifestPath": path, "nodeTimeoutSeconds": 15})).created();

    web.is_degraded("ManifestNotPickedUp", &["node-1", "staticPodPath"]);

    let moved = api::request("PATCH", &web.path(), &json!({"spec": {"manifestPath": null}}));
    assert!(moved.unwrap_err().contains("manifestPath"));
}

#[test]
fn an_administrator_holds_a_node_and_restores_the_previous_manifest_by_copying_it() {
    let web = lab().set("hold").on_one_node().impatient().rolled_out("v1");
    web.publish("v2");
    web.serves(["v2", "", ""]);
    web.becomes("Ready", "True");
    let folder = web.folder("node-1");

    fs::write(folder.join("hold"), "").unwrap();
    fs::copy(folder.join("previous.yaml"), web.manifest("node-1")).unwrap();

    web.serves(["v1", "", ""]);
    web.is_degraded("NodeHeld", &["node-1", "/hold"]);
    web.stays_as_it_is();
    fs::remove_file(folder.join("hold")).unwrap();
    web.serves(["v2", "", ""]);
    web.becomes("Degraded", "False");
}

#[test]
fn pods_whose_status_a_limit_range_keeps_from_the_api_are_not_taken_for_down() {
    let web = lab().set("limited").impatient().with(json!({"existingManifest": "Adopt"}));
    let limits = json!([{"type": "Container", "default": {"memory": "1Gi"}}]);
    api::create(&web.own("limitranges"), json!({"metadata": {"name": "all"}, "spec": {"limits": limits}}));
    let web = web.preceded_by("theirs").created();
    web.is_degraded("PodRefused", &["Burstable and not BestEffort"]);

    web.edit_container(json!({"resources": {"requests": {"memory": "1Mi"}}}));
    web.is_degraded("PodNotReady", &["has no status, so it may well run", "LimitRange"]);
    // Longer than it takes for an unready pod to count as down.
    throughout(15, "no pod is stopped", || web.restarts_per_node() == [0; 3]);

    api::delete(&web.own("limitranges/all"));
    NODES.iter().for_each(|node| _ = api::force_delete(&web.mirror_pod(node)));
    web.updates_once_and_in_turn_to("v1");
}

#[test]
fn pods_that_only_the_node_controller_has_marked_unready_are_not_taken_for_down() {
    let web = lab().set("marked").rolled_out("v1");
    // A kubelet that was cut off may take two minutes to correct the mark.
    let is_the_kubelet =
        format!("request.namespace == '{}' && request.userInfo.username.startsWith('system:node:')", web.name);
    let delay = web.lab.deny(&web.name, ("UPDATE", "pods/status"), &is_the_kubelet, "not yet");
    for node in &NODES[..2] {
        let mut conditions = api::get(&web.mirror_pod(node))["status"]["conditions"].take();
        let ready = conditions.as_array_mut().unwrap().iter_mut().find(|it| it["type"] == "Ready").unwrap();
        ready["status"] = json!("False");
        api::patch(&format!("{}/status", web.mirror_pod(node)), json!({"status": {"conditions": conditions}}));
    }

    web.publish("v2");

    web.says("Progressing", &["node-2", "has not reported on it since the node was away"]);
    throughout(15, "no pod is stopped", || web.restarts_per_node() == [0; 3]);
    api::delete(&delay);
    web.updates_once_and_in_turn_to("v2");
}
