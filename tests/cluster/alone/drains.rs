//! `kubectl drain` beside a set with a drain guard.

use crate::support::*;

/// Whether a drain of the set's pods ends in a few seconds. It leaves the node cordoned.
fn drains(web: &Set, node: &str) -> bool {
    web.lab.cordon(node, true);
    let pods = format!("--pod-selector=staticpod.dev/set={}", web.name);
    let drain = std::process::Command::new("kubectl").args(["drain", node, "--timeout=8s", &pods]).output().unwrap();
    let complaint = String::from_utf8_lossy(&drain.stderr);
    assert!(drain.status.success() || complaint.contains("disruption budget"), "{complaint}");
    drain.status.success()
}

#[track_caller]
fn allows(web: &Set, disruptions: u32, of: u32) {
    let budget = format!("/apis/policy/v1/namespaces/static-pod-operator/poddisruptionbudgets/{}.guard", web.name);
    eventually(&format!("{disruptions} of {of} guards may go"), || {
        let status = api::get(&budget)["status"].take();
        status["disruptionsAllowed"] == disruptions && status["currentHealthy"] == of
    });
}

#[test]
fn a_drain_waits_while_another_nodes_pod_is_down_or_being_updated() {
    let web = lab_alone().set("drain").with(json!({"drainGuard": true})).rolled_out("v1");
    allows(&web, 1, 3);

    web.make_unready("node-1");
    allows(&web, 0, 2);
    assert!(!drains(&web, "node-2"));
    web.lab.cordon("node-2", false);
    web.make_ready("node-1");
    allows(&web, 1, 3);

    let (_, frozen) = web.publish_frozen("v2");
    assert!(!drains(&web, "node-3"));
    web.lab.cordon("node-3", false);
    drop(frozen);
    web.serves_everywhere("v2");

    allows(&web, 1, 3);
    assert!(drains(&web, "node-2"));
    assert!(!drains(&web, "node-3"));
}

#[test]
fn a_removed_members_guard_blocks_no_drain() {
    let web = lab_alone().set("member").with(json!({"drainGuard": true})).rolled_out("v1");
    web.make_unready("node-1");
    allows(&web, 0, 2);

    let others = json!([{"key": "kubernetes.io/hostname", "operator": "NotIn", "values": ["node-1"]}]);
    web.edit(json!({"nodeSelector": {"matchExpressions": others}}));

    allows(&web, 1, 2);
    assert!(drains(&web, "node-1"));
    assert!(drains(&web, "node-2"));
}
