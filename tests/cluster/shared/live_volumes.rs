//! Certificates that change under a running pod.

use crate::support::*;

fn with_certificate(purpose: &str) -> Set {
    lab().set(purpose).rolled_out_with_a_certificate()
}

#[test]
fn a_certificate_and_its_key_change_in_one_step_with_no_restart_even_while_paused() {
    let web = with_certificate("rotate");
    web.edit(json!({"paused": true}));

    web.rotate(2);

    eventually("each pod has read both pairs", || web.pairs_read() == ["crt-1 key-1\ncrt-2 key-2\n"; 3]);
    web.becomes("Ready", "True");
    web.is_untouched();
    assert_eq!(web.status()["latestRevision"], 1);
}

#[test]
fn a_certificate_that_makes_the_pod_unready_reaches_one_node_and_is_taken_back() {
    let web = with_certificate("poison");
    let mut bad = pair(2);
    bad.as_object_mut().unwrap().remove("healthy");

    api::patch(&web.own("secrets/tls"), json!({"stringData": bad, "data": {"healthy": null}}));

    web.is_degraded("LiveUpdateFailed", &["node-1"]);
    let taken_back = ["crt-1 key-1\ncrt-2 key-2\ncrt-1 key-1\n", "crt-1 key-1\n", "crt-1 key-1\n"];
    eventually("the node has its earlier pair", || web.pairs_read() == taken_back);
    web.is_untouched();
    assert_eq!(web.pairs_read(), taken_back);

    web.rotate(3);
    web.reads_everywhere(3);
    web.becomes("Degraded", "False");
}

fn with_a_renamed_file(web: &Set, container: Value) -> Value {
    let mut template = web.template_with(container);
    let items =
        [("crt", "crt"), ("key", "key"), ("healthy", "renamed")].map(|(key, path)| json!({"key": key, "path": path}));
    template["spec"]["volumes"][2]["secret"]["items"] = json!(items);
    template
}

/// The new pod still looks for the file under its old name, so it never becomes Ready.
fn rename_a_live_file(web: &Set) {
    web.edit(json!({"template": with_a_renamed_file(web, json!({"args": ["2"]})), "nodeTimeoutSeconds": 15}));
    eventually("the new pod has started", || web.restarts_per_node() == [1, 0, 0]);
}

#[track_caller]
fn the_earlier_pod_finds_its_file(web: &Set) {
    eventually("the earlier pod is back", || web.restarts_per_node() == [2, 0, 0]);
    eventually("it is Ready", || condition_of(&api::get(&web.mirror_pod("node-1")), "Ready")["status"] == "True");
    let volume = web.folder("node-1").join("live/tls");
    assert!(volume.join("healthy").exists() && !volume.join("renamed").exists());
}

#[test]
fn a_rollback_restores_the_live_files_that_a_bad_revision_renamed() {
    let web = with_certificate("renamed");

    rename_a_live_file(&web);

    web.is_degraded("RevisionFailed", &["node-1"]);
    the_earlier_pod_finds_its_file(&web);
    web.rotate(2);
    web.reads_everywhere(2);
    assert_eq!(web.restarts_per_node(), [2, 0, 0]);
}

#[test]
fn the_local_fallback_restores_the_live_files_that_a_bad_revision_renamed() {
    let web =
        lab().set("renamed-alone").with(json!({"strategy": {"localFallback": true}})).rolled_out_with_a_certificate();

    rename_a_live_file(&web);
    let installers = format!("object.metadata.labels['staticpod.dev/set'] == '{}'", web.name);
    web.lab.deny_pods(&web.name, &installers, "no installers today");

    the_earlier_pod_finds_its_file(&web);
    assert!(web.folder("node-1").join("saved/undone.log").exists());
}

#[test]
fn a_rename_that_failed_under_the_running_pods_goes_out_with_the_pods_that_expect_it() {
    let web = with_certificate("rename-first");
    web.edit(json!({"template": with_a_renamed_file(&web, json!({}))}));
    web.is_degraded("LiveUpdateFailed", &["node-1"]);

    let probe = json!({"readinessProbe": {"httpGet": {"path": "/tls/renamed"}}});
    web.edit(json!({"template": with_a_renamed_file(&web, probe)}));

    web.updates_once_and_in_turn_to("v1");
}

#[test]
fn a_refused_spec_holds_back_only_the_new_revision() {
    let web = with_certificate("refused-spec");
    let mut template = web.spec["template"].clone();
    template["spec"]["volumes"][0]["configMap"]["name"] = json!("absent");
    web.edit(json!({"template": template}));
    web.is_degraded("InputMissing", &["absent"]);

    web.rotate(2);
    web.reads_everywhere(2);
    assert_eq!(web.restarts_per_node(), [0, 0, 0]);

    web.write_manifest("node-2", &web.foreign_manifest("edited"));
    eventually("the edit is repaired", || web.manifest_text("node-2") != web.foreign_manifest("edited"));
    web.serves(["v1"; 3]);
    web.is_degraded("InputMissing", &["absent"]);
}
