//! A rehearsal of a pod that the operator knows nothing of.

use crate::support::*;

/// A rehearsal's port comes as the script's first argument.
pub fn rehearsed(purpose: &str, lab: &Lab) -> (Set, u16) {
    let web = lab.set(purpose).on_one_node();
    let (port, script) = (web.port + 12_000, text(&web.spec["template"]["spec"]["containers"][0]["command"][2]));
    let command = json!(["sh", "-c", format!("PORT=${{1:-$PORT}}; {script}"), "web"]);
    let rehearsal = json!({"strategy": {"rehearsal": {"args": [port.to_string()], "port": port}}});
    (web.with_container(json!({"command": command})).with(rehearsal), port)
}

#[test]
fn a_pod_that_ends_or_is_never_ready_is_found_out_beside_the_one_that_serves() {
    let web = rehearsed("rehearsed", &lab()).0.with(json!({"nodeTimeoutSeconds": 25})).rolled_out("v1");

    web.publish_with("ends", "echo no such flag >&2; exit 7");
    web.is_degraded("RehearsalFailed", &["node-1", "container web exited with code 7"]);
    assert_eq!(web.plugin("logs", "").ok(), "no such flag\n");

    web.publish_with("hangs", &format!("echo waiting; {NEVER_READY}"));
    eventually("logs has the one under way", || web.plugin("logs", "").out.starts_with("waiting\n"));
    web.plugin("status", "--watch=false").says(4, &["waiting for the rehearsal", "staticpod logs", "staticpod undo"]);
    web.is_degraded("RehearsalFailed", &["not Ready within nodeTimeoutSeconds"]);
    eventually("it is ended", || web.workers("rehearsal").iter().all(|pod| pod["status"]["phase"] == "Failed"));
    assert_eq!(web.plugin("logs", "").ok(), "waiting\n");
    web.is_untouched();

    web.publish_with("v2", "[ $# = 0 ] || sleep 3");
    assert!(api::force_delete_pod(&web.running("rehearsal")));
    web.serves(["v2", "", ""]);
    web.becomes("Ready", "True");
    // No rehearsal has written to the node's disk.
    assert_eq!(web.starts("node-1"), ["v1", "v2"]);
    assert!(web.status()["warnings"].is_null());
}

#[test]
fn a_port_that_is_taken_leaves_the_rehearsal_out_and_blocks_nothing() {
    let lab = lab();
    let (web, port) = rehearsed("port-taken", &lab);
    let squatter = json!({"command": ["httpd", "-f", "-p", port.to_string()], "readinessProbe": null});
    lab.set("squatter").on_one_node().with_container(squatter).created().becomes("Ready", "True");

    let web = web.rolled_out("v1").updated_to("v2");

    web.warns_of(&format!("node-1: the rehearsal is left out: port {port} is taken"));
    assert!(web.never_was("Degraded"));
}
