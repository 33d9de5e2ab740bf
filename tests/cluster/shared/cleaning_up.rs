//! What is removed, what is kept, and that nothing grows for ever.

use std::fs;

use crate::support::*;

#[test]
fn a_deleted_set_leaves_its_pods_running_and_nothing_in_the_api() {
    let web = lab().set("retain").rolled_out("v1");

    web.delete("Background");

    web.is_untouched();
    eventually("its Secrets are gone", || api::list(&web.revision_secrets()).is_empty());
    eventually("its ClusterOperator is gone", || {
        api::get(&format!("{}/{}", api::CLUSTER_OPERATORS, web.name)).is_null()
    });
}

#[test]
fn a_deleted_set_takes_its_pods_and_files_with_it_under_remove() {
    let web = lab().set("remove").with(json!({"removalPolicy": {"whenDeleted": "Remove"}})).rolled_out("v1");

    web.delete("Background");

    assert!(NODES.iter().all(|node| !web.manifest(node).exists()));
    assert!(NODES.iter().all(|node| !web.folder(node).join("current/config/page").exists()));
    web.serves([""; 3]);
}

#[test]
fn a_deselected_node_keeps_its_pod_by_default() {
    let web = lab().set("deselect").rolled_out("v1");

    web.edit(json!({"nodeSelector": {"matchLabels": {"kubernetes.io/hostname": "node-1"}}}));
    web.publish("v2");

    web.serves(["v2", "v1", "v1"]);
    web.becomes("Ready", "True");
    assert_eq!(web.restarts_per_node(), [1, 0, 0]);
}

#[test]
fn a_typo_in_the_selector_removes_pods_only_down_to_min_available() {
    let policy = json!({"minAvailable": 2, "removalPolicy": {"whenDeselected": "Remove"}});
    let web = lab().set("typo").impatient().with(policy).rolled_out("v1");

    web.edit(json!({"nodeSelector": {"matchLabels": {"tpyo": ""}}}));

    eventually("one pod is removed", || web.nodes_serving("v1") == 2);
    web.is_degraded("RemovalBlocked", &["minAvailable"]);
    web.stays_as_it_is();
    web.edit(json!({"nodeSelector": {"matchLabels": {"tpyo": null}}}));
    web.serves_everywhere("v1");
    assert_eq!(web.witness.most_down_at_once(), 1);
}

#[test]
fn thirty_bad_revisions_stay_bounded_and_never_prune_the_way_back() {
    let web = lab().set("bounded").with(json!({"revisionHistoryLimit": 2, "nodeTimeoutSeconds": 20})).rolled_out("v1");
    web.publish_with("bad", NEVER_READY);
    web.is_degraded("RevisionFailed", &[]);

    for edit in 3..33 {
        web.edit(json!({"template": {"metadata": {"annotations": {"edit": edit.to_string()}}}}));
        eventually("it is a revision", || web.status()["latestRevision"] == edit);
        pause(0.3);
    }

    web.is_degraded("RevisionFailed", &["revision 32"]);
    web.serves(["v1"; 3]);
    assert_eq!(web.nodes_restarted().len(), 1);
    eventually("old Secrets are pruned", || api::list(&web.revision_secrets()).len() <= 4);
    eventually("old installers are pruned", || web.installers().len() <= 1);
    assert!(NODES.iter().all(|node| fs::read_dir(web.folder(node).join("contents")).unwrap().count() <= 3));
}

#[test]
fn a_revisions_secret_deleted_mid_rollout_is_written_again() {
    let web = lab().set("no-secret").rolled_out("v1");
    let (_, frozen) = web.publish_frozen("v2");

    assert!(api::delete(&web.revision_secrets()));
    drop(frozen);

    web.updates_once_and_in_turn_to("v2");
}
