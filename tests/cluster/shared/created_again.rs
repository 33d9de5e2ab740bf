//! A set that is deleted and created again has only the nodes' own files to go by.

use crate::support::*;

#[test]
fn files_that_another_tool_wrote_between_two_sets_are_left_and_reported() {
    let web = lab().set("between").impatient().rolled_out("v1");
    web.delete("Background");

    let web = web.preceded_by("theirs").created();

    web.is_degraded("ForeignManifest", &NODES);
    web.stays_as_it_is();
    assert!(NODES.iter().all(|node| web.manifest_text(node) == web.foreign_manifest("theirs")));
}

#[test]
fn a_trial_goes_on_under_the_new_set_and_ends_in_a_rollback() {
    let web = lab().set("mid-trial").with(json!({"nodeTimeoutSeconds": 20})).rolled_out("v1");
    web.publish_with("bad", NEVER_READY);
    let node = web.node_that_starts("bad");

    web.create_again();

    web.is_degraded("RevisionFailed", &[node]);
    web.serves(["v1"; 3]);
    web.stays_as_it_is();
    assert_eq!(web.nodes_restarted(), [node]);
}

#[test]
fn probation_goes_on_under_the_new_set() {
    let web = lab().set("mid-probation").on_one_node().rolled_out("v1").updated_to("v2");
    web.create_again();
    web.becomes("Ready", "True");

    web.make_unready("node-1");

    web.serves(["v1", "", ""]);
    web.is_degraded("RevisionFailed", &["node-1"]);
}

#[test]
fn a_pinned_set_carries_on_from_what_its_nodes_run() {
    let web = lab().set("still-pinned").rolled_out("v1").updated_to("v2");
    web.plugin("undo", "").ok();
    web.serves_everywhere("v1");
    let pin = api::get(&web.path())["spec"]["pinnedRevision"].take();
    let web = web.with(json!({"pinnedRevision": pin}));
    web.count_restarts_from_now();

    web.create_again();

    web.becomes("Ready", "True");
    web.stays_as_it_is();
    assert_eq!(web.restarts_per_node(), [0, 0, 0]);
    std::fs::remove_file(web.manifest("node-3")).unwrap();
    eventually("a deleted manifest is put back", || web.starts("node-3").len() == 4);
    web.serves_everywhere("v1");
    web.edit(json!({"pinnedRevision": null}));
    web.serves_everywhere("v2");
    web.plugin("undo", "--force").says(2, &["is not stored", "apply its template"]);
}
