//! A change goes back to what it really replaced, whoever wrote that.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use crate::support::*;

#[test]
fn an_overwrite_that_fails_gives_the_other_tools_file_back_and_never_our_older_revision() {
    let web = lab().set("typo").with(json!({"driftPolicy": "Report", "nodeTimeoutSeconds": 20})).rolled_out("v1");
    let web = web.preceded_by("upgraded");
    eventually("the drift is seen", || web.status()["nodes"].to_string().matches("ManifestDrifted").count() == 3);

    web.publish_with("typo", CRASHES);
    web.request("overwrite", "now");

    let node = web.node_that_starts("typo");
    web.is_degraded("RevisionFailed", &[node]);
    web.serves(["upgraded"; 3]);
    web.stays_as_it_is();
    assert_eq!(web.nodes_restarted(), [node]);
    assert!(NODES.iter().all(|node| web.manifest_text(node) == web.foreign_manifest("upgraded")));
    web.plugin("undo", "").ok();
    web.stays_as_it_is();
    assert!(NODES.iter().all(|node| !web.starts(node)[1..].contains(&"v1".into())));
}

fn target(web: &Set) -> PathBuf {
    format!("/etc/kubernetes/{}.elsewhere", web.name).into()
}

fn links_are_in_place(web: &Set) -> bool {
    NODES.iter().all(|node| fs::read_link(web.manifest(node)).is_ok_and(|found| found == target(web)))
}

#[test]
fn a_manifest_that_is_a_link_is_refused_and_once_adopted_comes_back_as_a_link() {
    let web = lab().set("link").impatient().with(json!({"nodeTimeoutSeconds": 20}));
    for node in NODES {
        fs::write(on_node(node, &target(&web).to_str().unwrap()[1..]), web.foreign_manifest("theirs")).unwrap();
        symlink(target(&web), web.manifest(node)).unwrap();
    }
    web.serves(["theirs"; 3]);
    web.count_restarts_from_now();
    let web = web.created();

    web.is_degraded("ForeignManifest", &NODES);
    web.is_untouched();
    assert!(links_are_in_place(&web));

    web.publish_with("bad", NEVER_READY);
    eventually("the bad revision is the latest", || web.status()["latestRevision"] == 2);
    web.edit(json!({"existingManifest": "Adopt"}));
    web.is_degraded("RevisionFailed", &[]);
    web.serves(["theirs"; 3]);
    assert!(links_are_in_place(&web) && web.nodes_restarted().len() == 1);

    web.publish("v1");
    web.serves_everywhere("v1");
    assert_eq!(web.witness.most_down_at_once(), 1);
}

#[test]
fn a_dangling_link_and_what_cannot_be_read_count_as_present() {
    let web = lab().set("present").impatient();
    symlink(target(&web), web.manifest("node-1")).unwrap();
    let folder = web.manifest("node-2");
    fs::create_dir(&folder).unwrap();
    web.lab.afterwards(move || _ = fs::remove_dir(folder));
    let web = web.created();

    web.is_degraded("ForeignManifest", &["node-1", "node-2", "not a file that can be read"]);

    web.serves(["", "", "v1"]);
    web.stays_as_it_is();
    assert!(web.manifest("node-1").is_symlink() && web.manifest("node-2").is_dir());
    fs::remove_file(web.manifest("node-1")).unwrap();
    web.serves(["v1", "", "v1"]);
}

#[test]
fn undo_reaches_the_last_complete_revision_after_six_that_were_overtaken() {
    let web = lab().set("six-edits").with(json!({"minReadySeconds": 4})).rolled_out("v1");

    for edit in 2..=8 {
        web.edit_container(json!({"args": [edit.to_string()]}));
        pause(3.0);
    }
    web.becomes("Ready", "True");

    web.plugin("undo", "").says(0, &["revision 1 "]);
    web.becomes("Ready", "True");
    assert!(NODES.iter().all(|node| !web.manifest_text(node).contains("args")));
}

#[test]
fn a_revision_on_trial_is_still_rolled_back_once_the_spec_is_refused() {
    let web = lab().set("refused-trial").with(json!({"nodeTimeoutSeconds": 20})).rolled_out("v1");
    web.publish_with("bad", NEVER_READY);
    let node = web.node_that_starts("bad");

    api::delete(&web.own("configmaps/config"));

    web.is_degraded("InputMissing", &["config"]);
    eventually("the node is back", || web.starts(node) == ["v1", "bad", "v1"]);
}
