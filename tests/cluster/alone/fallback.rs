//! A node that loses the API during a trial.

use crate::support::*;

#[test]
fn a_node_that_is_cut_off_undoes_a_change_by_itself_and_a_confirmed_one_stays() {
    let spec = json!({"nodeTimeoutSeconds": 15, "minReadySeconds": 3, "strategy": {"localFallback": true}});
    let lab = lab_alone();
    let in_a_group = || json!({"strategy": {"group": "cut-off"}});
    let beside = lab.set("beside").with(in_a_group()).rolled_out("v1");
    let web = lab.set("cut-off").on_one_node().with(spec).with(in_a_group()).rolled_out("v1");
    let only_its_own = || web.manifests_on("node-1") == [format!("{}.yaml", web.name)];
    web.publish("v2");
    eventually("the fallback is in place", || !only_its_own());
    web.serves(["v2", "", ""]);
    eventually("the confirmation removes it", only_its_own);
    web.becomes("Ready", "True");

    web.publish_with("bad", NEVER_READY);
    eventually("the bad pod has started", || web.starts("node-1") == ["v1", "v2", "bad"]);
    web.lab.cut("node-1");
    beside.publish("v2");

    web.says("Ready", &["node-1", "just after it got revision 3, which is the likely cause", "by itself at about"]);
    let told = web.plugin("status", "--watch=false").out;
    assert!(told.contains("staticpod undo") && !told.contains("skip") && !told.contains(&beside.name), "{told}");
    beside.says("Ready", &[&format!("the likely cause is a change by the set {}", web.name)]);
    let told = beside.plugin("status", "--watch=false").out;
    assert!(told.contains(&web.name) && !told.contains("kubectl") && !told.contains("skip"), "{told}");
    eventually("the node goes back", || web.starts("node-1") == ["v1", "v2", "bad", "v2"]);
    web.lab.run(&["heal", "node-1"]);
    web.is_degraded("FellBack", &["node-1", "undone.log"]);
    web.serves(["v2", "", ""]);
    assert!(only_its_own() && web.folder("node-1").join("saved/undone.log").exists());
}

#[test]
fn a_node_that_is_cut_off_does_not_wait_for_a_crashing_pod_and_leaves_a_slow_one_alone() {
    let lab = lab_alone();
    let [crashing, slow] = ["crashing", "slow"].map(|purpose| {
        let web = lab.set(purpose).on_one_node().with_the_default_times();
        web.with(json!({"strategy": {"localFallback": true}})).created()
    });
    for (web, prelude) in [(&slow, ""), (&crashing, "echo no such flag; exit 7")] {
        web.becomes("Ready", "True");
        // As a server does whose storage is not there yet.
        let crashes_once = "[ -e /state/crashed ] || { touch /state/crashed; exit 1; }";
        web.publish_with("v2", &format!("{crashes_once}; {AWAITS_A_SIGNAL}; {prelude}"));
        web.node_that_starts("v2");
    }

    let manifest = || std::fs::read(crashing.manifest("node-1")).unwrap();
    let (on_trial, has_a_fallback) = (manifest(), || crashing.manifests_on("node-1").len() > 1);
    lab.cut("node-1");
    crashing.signal_every_node();
    let cut = std::time::Instant::now();

    within(60, "the manifest is restored", || manifest() != on_trial);
    throughout(5, "the kubelet has no removed pod to clear away first", has_a_fallback);
    within(60, "the node goes back", || crashing.starts("node-1").last().unwrap() == "v1");
    let took = cut.elapsed();
    println!("The restored pod started {took:.0?} after the cut");
    assert!(took.as_secs() < 60);
    eventually("the fallback leaves", || !has_a_fallback());
    assert_eq!(slow.starts("node-1"), ["v1", "v2", "v2"]);
    slow.signal_every_node();
    lab.run(&["heal", "node-1"]);
    crashing.is_degraded("FellBack", &["node-1", "was started 3 times", "kubectl staticpod logs"]);
    assert!(crashing.plugin("logs", "").ok().ends_with("no such flag\n"));
    slow.becomes("Ready", "True");
    assert_eq!(slow.starts("node-1"), ["v1", "v2", "v2"]);
}
