//! The user's own commands, before and after a change.

use std::fs;
use std::time::Instant;

use crate::support::*;

fn check(when: &str, script: &str) -> Value {
    json!({"checks": [{"name": "valid", "when": when, "command": ["sh", "-c", script]}]})
}

const PAGE_IS_GOOD: &str = r#"cat /config/page >>/state/checked; ! grep bad /config/page"#;

fn checked(web: &Set, node: &str) -> String {
    fs::read_to_string(web.state_file(node, "checked")).unwrap_or_default()
}

#[test]
fn a_failing_before_check_leaves_every_pod_alone_and_only_logs_has_its_output() {
    let web = lab().set("before").with(check("Before", PAGE_IS_GOOD)).rolled_out("v1");
    let mark = format!("bad{:08x}", fastrand::u32(..));

    let start = Instant::now();
    web.publish(&mark);

    web.is_degraded("CheckFailed", &["node-1", "the check valid exited with code 1", "kubectl staticpod logs"]);
    assert!(start.elapsed().as_secs() < 30, "{:?}", start.elapsed());
    web.is_untouched();
    assert_eq!(NODES.map(|node| checked(&web, node)), [format!("v1{mark}"), "v1".into(), "v1".into()]);
    assert_eq!(web.followed().says(1, &[]).follow("logs").out, format!("{mark}\n"));
    let ours = json!([web.states_ever(), web.events(), web.workers("check"), INSTALLED.output()]);
    assert!(!ours.to_string().contains(&mark));
    web.lab.bind("staticpod-viewer", &web.name);
    assert!(!web.plugin("logs", &format!("--as {}", web.name)).says(2, &["pods/log"]).out.contains(&mark));
    web.plugin("logs", "--node node-2").says(2, &["no failed run"]);

    web.create_again();
    web.is_degraded("CheckFailed", &["node-1"]);
    web.publish("v2");
    web.updates_once_and_in_turn_to("v2");
    eventually("no check's pod is left", || web.workers("check").is_empty());
}

#[test]
fn a_check_has_the_new_pods_image_files_and_values_and_no_more_rights() {
    let script = r#"{ id -u; echo "$PORT $0"; cat /keys/key /keys/extra; grep CapEff /proc/self/status
        ls /var/run/secrets /var/lib/static-pod-operator /etc/kubernetes; touch /config/new; } 2>/dev/null; false"#;
    let web = lab().set("rights").on_one_node();
    let keys = json!({"node-1": "own\n", "node-2": "other\n", "extra": "nested\n"});
    api::create(&web.own("secrets"), json!({"metadata": {"name": "keys"}, "stringData": keys}));
    let secret = |name, key, path| json!({"name": name, "secret": {"secretName": "keys", "items": [{"key": key, "path": path}]}});
    let web = web
        .mounting(secret("keys", "$(node.name)", "key"), json!({"mountPath": "/keys"}))
        .mounting(secret("extra", "extra", "extra"), json!({"mountPath": "/keys/extra", "subPath": "extra"}))
        .with_container(json!({"securityContext": {"runAsUser": 1234}}))
        .with(json!({"checks": [{"name": "look", "when": "Before", "command": ["sh", "-c", script, "$(node.name)"]}]}))
        .created();

    web.is_degraded("CheckFailed", &["the check look"]);

    assert_eq!(
        web.plugin("logs", "").ok(),
        format!("1234\n{} node-1\nown\nnested\nCapEff:\t0000000000000000\n", web.port)
    );
    assert!(!web.manifest("node-1").exists());
}

#[test]
fn a_failing_after_check_is_a_failed_trial_and_holds_up_neither_the_rollback_nor_an_undo() {
    let asks_the_pod = r#"echo after >>/state/checked; ! wget -qO- "http://127.0.0.1:$PORT" | grep bad"#;
    let web = lab().set("after").with(check("After", asks_the_pod)).rolled_out("v1").updated_to("v2");

    web.publish("bad");

    web.is_degraded("CheckFailed", &["node-1", "the pod was Ready, but the check valid"]);
    web.serves(["v2"; 3]);
    web.says("Available", &["3 nodes are active; 3 nodes are at revision 2"]);
    web.followed().says(1, &[]);
    assert_eq!((web.restarts_per_node(), checked(&web, "node-1").lines().count()), ([2, 0, 0], 3));
    assert_eq!(web.plugin("logs", "--node node-1").ok(), "bad\n");

    web.plugin("undo", "--to-revision 1").ok();
    let never =
        ["Before", "After"].map(|when| json!({"name": when.to_lowercase(), "when": when, "command": ["false"]}));
    web.edit(json!({"checks": never}));
    web.serves_everywhere("v1");
}

#[test]
fn a_first_install_that_fails_its_check_everywhere_gets_the_fix_one_node_at_a_time() {
    let web = lab().set("all-fail").with(check("After", PAGE_IS_GOOD));
    web.publish("bad");
    let web = web.created();
    web.is_degraded("CheckFailed", &NODES);
    web.serves(["bad"; 3]);
    web.count_restarts_from_now();

    web.publish("v2");

    web.updates_once_and_in_turn_to("v2");
}

#[test]
fn a_deleted_check_is_created_again_and_one_that_hangs_is_ended() {
    let web = lab().set("hangs").on_one_node().rolled_out("v1");
    web.edit(check("Before", AWAITS_A_SIGNAL));
    web.publish("v2");

    let first = web.running("check");
    api::delete(&format!("/api/v1/namespaces/static-pod-operator/pods/{}", name_of(&first)));
    let second =
        eventually("another runs", || Some(web.running("check")).filter(|pod| name_of(pod) != name_of(&first)));
    assert!(api::force_delete_pod(&second));
    web.signal_every_node();
    web.serves(["v2", "", ""]);
    web.becomes("Ready", "True");
    assert!(web.never_was("Degraded"));

    let hangs = json!({"name": "slow", "when": "Before", "command": ["sh", "-c", "echo waiting; sleep 1d"], "timeoutSeconds": 2});
    web.edit(json!({"checks": [hangs]}));
    web.publish("v3");
    web.is_degraded("CheckFailed", &["did not end within 2 s"]);
    eventually("it is ended", || web.workers("check").iter().all(|pod| pod["status"]["phase"] == "Failed"));
    assert_eq!(web.plugin("logs", "").ok(), "waiting\n");

    // The revision was sound, so a corrected check is all that it takes.
    web.edit(check("Before", "true"));
    web.serves(["v3", "", ""]);
    web.becomes("Ready", "True");
}

#[test]
fn checks_cover_a_live_update_before_it_is_shown_and_after() {
    let web = lab().set("live-check").rolled_out_with_a_certificate();
    let refusing = |when: &str, round: u8| json!({"name": when.to_lowercase(), "when": when, "command": ["sh", "-c", format!("! grep crt-{round} /state/tls/crt")]});
    web.edit(json!({"checks": [refusing("Before", 2), refusing("After", 3)]}));

    web.rotate(2);
    web.is_degraded("CheckFailed", &["node-1", "the check before"]);
    assert_eq!(
        (web.pairs_read(), web.plugin("logs", "").ok()),
        (["crt-1 key-1\n"; 3].map(String::from), "crt-2\n".into())
    );

    web.rotate(3);
    web.is_degraded("CheckFailed", &["node-1", "taken back", "the check after"]);
    let taken_back = ["crt-1 key-1\ncrt-3 key-3\ncrt-1 key-1\n", "crt-1 key-1\n", "crt-1 key-1\n"];
    eventually("the node has its earlier pair", || web.pairs_read() == taken_back);

    web.rotate(4);
    web.reads_everywhere(4);
    web.becomes("Ready", "True");
    web.is_untouched();
}

#[test]
fn an_edit_on_a_node_is_overwritten_only_by_a_revision_that_passes() {
    let web = lab().set("checked-drift").on_one_node().with(check("Before", PAGE_IS_GOOD));
    let web = web.with(json!({"driftPolicy": "Report"})).rolled_out("v1");
    web.write_manifest("node-1", &web.foreign_manifest("edited"));
    eventually("the drift is seen", || web.status()["nodes"][0]["manifest"] == "Edited");

    web.publish("bad");
    web.request("overwrite", "now");

    web.is_degraded("CheckFailed", &["node-1"]);
    assert_eq!(web.manifest_text("node-1"), web.foreign_manifest("edited"));
    web.publish("v2");
    web.serves(["v2", "", ""]);
    web.becomes("Ready", "True");
}
