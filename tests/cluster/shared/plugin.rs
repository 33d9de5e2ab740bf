//! Following and steering a rollout with `kubectl staticpod`.

use crate::support::*;

#[test]
fn status_follows_a_change_of_a_file_to_its_end_in_lines_or_on_a_terminal() {
    let web = lab().set("follow").rolled_out("v1");
    let on_a_terminal = format!(
        "TERM=xterm script -qec 'stty cols 80 rows 24; oc staticpod status sps/{} --timeout 150s' /dev/null",
        web.name
    );

    web.publish("v2");
    let terminal = start(&on_a_terminal, "");
    let lines = web.followed().says(
        0,
        &["node-2: Verifying, revision 1 -> 2\n", " UTC; then the ", "is Ready: 3 of 3 nodes at revision 2\n"],
    );

    assert_eq!(web.witness.pages(), ["v2"; 3]);
    assert!(!lines.out.contains('\x1b'));
    terminal.end().says(0, &["█", "\x1b[32mCurrent", "F\x1b[J"]);
    sh("kubectl staticpod status").says(0, &[&web.name]);
    sh(&format!("kubectl-staticpod __complete -- skip {} ''", web.name)).says(0, &["node-1\nnode-2\nnode-3\n"]);
}

#[test]
fn a_failed_change_is_explained_and_undone_by_the_command_that_status_gives() {
    let web = lab().set("undo").on_one_node().with(json!({"nodeTimeoutSeconds": 15})).rolled_out("v1");

    web.publish_with("bad", CRASHES);
    let undone =
        web.followed().says(1, &["node-1: revision 2 failed", "exit", "it is tried again"]).follow("staticpod undo");

    web.followed().says(0, &["is pinned"]);
    assert_eq!(web.witness.pages()[0], "v1");
    let history = web.plugin("history", "-o json").json();
    assert_eq!([0, 1, 2].map(|index| text(&history[index]["outcome"])), ["Complete", "Failed", "Complete"]);
    assert_eq!(history[1]["changes"], json!(["ConfigMap config/page", "ConfigMap config/prelude"]));
    assert_eq!((&history[2]["name"], &history[2]["nodes"]), (&history[0]["name"], &json!(["node-1"])));
    web.plugin("diff", "1 2").says(1, &["\n-v1\n", "\n+bad\n"]);
    assert_eq!(web.plugin("diff", "1").ok(), "");

    web.edit(json!({"nodeTimeoutSeconds": 80}));
    web.publish("v2");
    undone.follow("pinnedRevision");
    web.followed().ok();
    assert_eq!(web.witness.pages()[0], "v2");
}

#[test]
fn an_undo_on_the_heels_of_a_change_goes_back_one_step_only() {
    let web = lab().set("hasty").on_one_node().rolled_out("v1");
    web.publish("v2");
    web.followed().ok();

    web.publish_with("bad", NEVER_READY);
    web.plugin("undo", "").says(0, &["going back to revision 2"]);

    web.followed().ok();
    assert_eq!(web.witness.pages()[0], "v2");
}

#[test]
fn a_secret_is_never_shown_and_going_back_to_an_old_one_needs_force() {
    let web = lab().set("force").on_one_node();
    let secret = |key| json!({"kind": "Secret", "metadata": {"name": "keys", "namespace": web.name}, "stringData": {"key": key}});
    api::create(&web.own("secrets"), secret("hunter2"));
    let [second, third] = ["hunter3", "hunter4"].map(secret);
    let web = web
        .mounting(json!({"name": "keys", "secret": {"secretName": "keys"}}), json!({"mountPath": "/keys"}))
        .rolled_out("v1");
    let key = || std::fs::read_to_string(web.folder("node-1").join("current/keys/key")).unwrap();

    api::patch(&web.own("secrets/keys"), second);
    web.followed().ok();
    assert_eq!(key(), "hunter3");

    let shown = [
        (web.plugin("diff", ""), 1),
        (web.plugin("diff", "-o yaml"), 1),
        (sh_with("kubectl staticpod diff -f -", third), 1),
        (web.plugin("history", ""), 0),
        (web.plugin("undo", ""), 2),
    ];
    for (ran, code) in shown {
        let said = format!("{:?}", ran.says(code, &["Secret keys/key"]));
        assert!(!said.contains("hunter") && !said.contains("aHVudGVy"), "{said}");
    }
    web.plugin("undo", "--force").ok();
    web.followed().ok();
    assert_eq!(key(), "hunter2");
}

#[test]
fn a_held_rollout_names_the_command_that_lets_it_go_on() {
    let web = lab().set("steer").rolled_out("v1");
    web.plugin("skip", "node-9").says(2, &["node-9 is not among", "node-1, node-2, node-3"]);
    web.plugin("skip", "node-2").ok();
    web.plugin("pause", "").ok();
    web.publish("v2");

    let paused = web.followed().says(3, &["paused"]);
    assert_eq!(web.witness.pages(), ["v1"; 3]);
    paused.follow("resume");
    let skipped = web.followed().says(3, &["node-2: it is skipped"]);
    assert_eq!(web.witness.pages(), ["v2", "v1", "v2"]);

    let frozen = web.freeze_installers("node-2");
    skipped.follow("unskip");
    web.plugin("status", "--timeout 5s").says(4, &["node-2: waiting for its installer\n  Until "]);
    assert_eq!(web.plugin("status", "--watch=false -o json").says(4, &[]).json()["nodes"][1]["state"], "Installing");
    drop(frozen);
    web.followed().ok();
    web.plugin("restart", "--node node-3").ok();
    web.followed().ok();
    assert_eq!(web.restarts_per_node(), [1, 1, 2]);
}

#[test]
fn drift_is_overwritten_by_the_command_that_status_gives() {
    let web = lab().set("redo").on_one_node().impatient().with(json!({"driftPolicy": "Report"})).rolled_out("v1");
    web.write_manifest("node-1", &web.foreign_manifest("edited"));
    web.becomes("Degraded", "True");
    web.says("Degraded", &["was edited"]);

    web.followed().says(1, &["was edited"]).follow("staticpod overwrite");

    web.followed().ok();
    assert_eq!(web.witness.pages()[0], "v1");
}

#[test]
fn the_cluster_is_found_as_kubectl_finds_it() {
    let _lab = lab();
    let first = LAB_DIR.join("first.conf");
    let context = json!({"name": "wrong", "context": {"cluster": "none", "user": "lab"}});
    std::fs::write(&first, json!({"current-context": "wrong", "contexts": [context]}).to_string()).unwrap();
    let status = |flags: &str| {
        sh(&format!("KUBECONFIG=/nonexistent::{}:$KUBECONFIG kubectl staticpod status {flags}", first.display()))
    };

    status("").says(2, &["no cluster none"]);
    status("--context lab").ok();
    status("--cluster lab --request-timeout 5").ok();
    status("--kubeconfig $LAB_DIR/admin.conf absent").says(2, &["there is no set absent", "status --kubeconfig"]);
    status("--context lab --as nobody").says(2, &["\"nobody\" cannot list"]);
    status("--context lab --as nobody --as-group system:masters").ok();
    let bare = "--kubeconfig /dev/null -s 127.0.0.1:$LAB_PORT --certificate-authority $LAB_DIR/pki/ca.crt";
    status(&format!("{bare} --client-certificate $LAB_DIR/pki/admin.crt --client-key $LAB_DIR/pki/admin.key")).ok();
    status(&format!("{bare} --token wrong")).says(2, &["credentials"]);
}
