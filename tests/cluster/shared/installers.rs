//! Whatever happens to an installer, the rollout ends.

use std::fs;

use crate::support::*;

#[test]
fn a_rollout_restarts_each_pod_once_and_in_turn() {
    let web = lab().set("plain").rolled_out("v1");

    web.publish("v2");

    web.updates_once_and_in_turn_to("v2");
    assert!(web.never_was("Degraded") && web.always_was("Available"));
    web.says("Available", &["3 nodes are active; 3 nodes are at revision 2"]);
    eventually("no installer is left", || web.installers().is_empty());
    assert!(!web.events().is_empty());
}

/// Force-deletes the first installer on each node that reaches the moment.
fn survives_deletion(purpose: &str, moment: impl Fn(&Set, &str, &Value) -> bool) {
    let web = lab().set(purpose).rolled_out("v1");
    let mut struck = Vec::new();

    web.publish("v2");
    eventually("the rollout ends", || {
        for pod in web.installers() {
            let node = text(&pod["spec"]["nodeName"]).to_owned();
            let replaces = pod["metadata"]["labels"]["staticpod.dev/action"] == "Replace";
            if replaces && !struck.contains(&node) && moment(&web, &node, &pod) && api::force_delete_pod(&pod) {
                struck.push(node);
            }
        }
        web.nodes_serving("v2") == 3 && web.condition("Ready")["status"] == "True"
    });

    assert!(!struck.is_empty(), "no installer was caught at that moment");
    web.updates_once_and_in_turn_to("v2");
    assert!(web.never_was("Degraded"));
}

#[test]
fn an_installer_deleted_while_pending_is_recreated() {
    survives_deletion("pending", |_, _, pod| pod["status"]["phase"] == "Pending");
}

#[test]
fn an_installer_deleted_after_it_wrote_the_manifest_costs_no_restart() {
    survives_deletion("wrote", |web, node, _| {
        fs::read(web.folder(node).join("current/config/page")).is_ok_and(|page| page == b"v2")
    });
}

#[test]
fn an_installer_deleted_while_running_is_recreated() {
    let web = lab().set("running").rolled_out("v1");
    let (node, frozen) = web.publish_frozen("v2");

    let first = web.installer_on(node, &["Running"]);
    assert!(api::force_delete_pod(&first));
    eventually("another installer", || {
        web.installers().iter().any(|it| it["metadata"]["uid"] != first["metadata"]["uid"])
    });
    drop(frozen);

    web.updates_once_and_in_turn_to("v2");
    assert!(web.never_was("Degraded"));
}

#[test]
fn an_installer_deleted_after_it_succeeded_costs_no_restart() {
    let web = lab().set("succeeded").with(json!({"minReadySeconds": 3})).rolled_out("v1");
    let (node, frozen) = web.publish_frozen("v2");
    let installer = web.installer_on(node, &["Running"]);
    // The finalizer keeps the operator from tidying it away first.
    let path = format!("/api/v1/namespaces/static-pod-operator/pods/{}", name_of(&installer));
    api::patch(&path, json!({"metadata": {"finalizers": ["test.staticpod.dev/hold"]}}));

    drop(frozen);
    web.installer_on(node, &["Succeeded"]);
    api::force_delete(&path);
    api::patch(&path, json!({"metadata": {"finalizers": null}}));

    web.updates_once_and_in_turn_to("v2");
    assert!(web.never_was("Degraded"));
}

#[test]
fn installers_that_keep_disappearing_are_reported_with_their_node() {
    let web = lab().set("vanishing").impatient().rolled_out("v1");
    let (node, frozen) = web.publish_frozen("v2");

    eventually("Degraded", || {
        web.installers().iter().for_each(|pod| _ = api::force_delete_pod(pod));
        web.condition("Degraded")["reason"] == "InstallerDisappearing"
    });
    web.is_degraded("InstallerDisappearing", &[node]);
    drop(frozen);

    web.updates_once_and_in_turn_to("v2");
    web.becomes("Degraded", "False");
}

fn deny_installers(web: &Set) -> String {
    let ours = format!("object.metadata.labels['staticpod.dev/set'] == '{}'", web.name);
    let installer = "object.metadata.labels['app.kubernetes.io/component'] == 'installer'";
    web.lab.deny_pods(&web.name, &format!("{ours} && {installer}"), "no installers today")
}

#[test]
fn a_denied_installer_shows_the_apis_reason_and_recovers_unaided() {
    let web = lab().set("denied").impatient().rolled_out("v1");
    let denial = deny_installers(&web);

    web.publish("v2");
    web.is_degraded("InstallerDenied", &["no installers today"]);
    api::delete(&denial);

    web.updates_once_and_in_turn_to("v2");
    web.becomes("Degraded", "False");
}

#[test]
fn a_denied_installer_does_not_go_ahead_if_another_node_went_down_meanwhile() {
    let web = lab().set("denied-late").impatient().rolled_out("v1");
    let denial = deny_installers(&web);
    web.publish("v2");
    web.is_degraded("InstallerDenied", &[]);
    let message = web.becomes("Degraded", "True");
    let other = NODES.into_iter().rfind(|node| !message.contains(node)).unwrap();

    web.make_unready(other);
    api::delete(&denial);

    web.updates_once_and_in_turn_to("v2");
}

#[test]
fn an_old_installer_that_wakes_after_a_newer_one_changes_nothing() {
    let web = lab().set("zombie").rolled_out("v1");
    let (node, frozen) = web.publish_frozen("v2");
    // The kubelet kills what is deleted, so a copy that the operator cannot see plays the sleeper.
    let mut spec = web.installer_on(node, &["Running"])["spec"].take();
    let secrets = "/api/v1/namespaces/static-pod-operator/secrets";
    for secret in spec["volumes"].as_array_mut().unwrap().iter_mut().filter_map(|volume| volume.get_mut("secret")) {
        let data = api::get(&format!("{secrets}/{}", text(&secret["secretName"])))["data"].take();
        web.lab.create(secrets, json!({"metadata": {"name": web.name}, "data": data}));
        secret["secretName"] = json!(web.name);
    }
    web.publish("v3");
    drop(frozen);
    web.serves_everywhere("v3");
    let manifest = web.manifest_text(node);

    let pods = "/api/v1/namespaces/static-pod-operator/pods";
    let sleeper = web.lab.create(pods, json!({"metadata": {"name": web.name}, "spec": spec}));
    eventually("it has run", || {
        api::get(&sleeper)["status"]["containerStatuses"][0]["state"]["terminated"].is_object()
    });

    assert_eq!(web.manifest_text(node), manifest);
    web.stays_as_it_is();
    web.serves_everywhere("v3");
}

#[test]
fn a_full_or_read_only_disk_leaves_the_old_manifest_and_shows_the_error() {
    let web = lab().set("disk").impatient().on_one_node().rolled_out("v1");
    let manifest = web.manifest_text("node-1");
    let folder = format!("/var/lib/static-pod-operator/{}", web.name);
    let on_node = |script: &str| web.lab.run(&["exec", "node-1", "sh", "-ec", script, &folder]);
    on_node(r#"cd "$0"; mount -t tmpfs -o size=256k,mode=700 none "$0"; cp -a . "$0"; ! cat /dev/zero >"$0/filler""#);

    web.publish("v2");
    web.is_degraded("InstallerFailed", &["node-1", "No space left"]);
    on_node(r#"mount -o remount,ro "$0""#);
    web.is_degraded("InstallerFailed", &["node-1", "ead-only file system"]);

    assert_eq!(web.manifest_text("node-1"), manifest);
    assert_eq!(web.restarts_per_node(), [0, 0, 0]);
    eventually("at most one failed installer is kept", || web.installers().len() <= 1);
    on_node(r#"mount -o remount,rw,size=4m "$0""#);
    web.serves(["v2", "", ""]);
    web.becomes("Degraded", "False");
}

#[test]
fn a_set_recreated_at_rest_leaves_its_pods_untouched() {
    let web = lab().set("again").rolled_out("v1");

    for propagation in ["Background", "Orphan"] {
        web.delete(propagation);
        web.try_create().unwrap();
        web.serves_everywhere("v1");
    }

    web.is_untouched();
}

fn survives_recreation_mid_rollout(propagation: &str) {
    let web = lab().set("midway").with(json!({"strategy": {"maxUpdatedNodes": 1}})).rolled_out("v1");
    web.publish("v2");
    web.is_held("Canary");
    eventually("one node is updated", || web.nodes_serving("v2") == 1);
    let frozen = NODES.map(|node| web.freeze_installers(node));
    let web = web.with(json!({"strategy": null}));
    web.edit(json!({"strategy": null}));
    let left_over = web.installer_on(&web.claimed_node(), &["Running"]);

    web.delete(propagation);
    web.try_create().unwrap();
    eventually("the old set's installer is removed", || {
        web.installers().iter().all(|pod| pod["metadata"]["uid"] != left_over["metadata"]["uid"])
    });
    drop(frozen);

    web.updates_once_and_in_turn_to("v2");
}

#[test]
fn a_set_recreated_mid_rollout_updates_only_the_nodes_that_need_it() {
    survives_recreation_mid_rollout("Background");
}

#[test]
fn a_set_recreated_mid_rollout_removes_the_installers_that_were_orphaned() {
    survives_recreation_mid_rollout("Orphan");
}
