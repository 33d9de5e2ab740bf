//! What a bad change and a good one cost a client, with the default settings.

use super::*;
use crate::kubeadm::lone;

/// In seconds, until the page before the crashing one is served again.
fn outage_of(web: &Set, meanwhile: impl FnOnce()) -> f64 {
    web.publish_with("bad", CRASHES);
    web.node_that_starts("bad");
    meanwhile();
    // A node that is cut off cannot be asked. Its pod listens within milliseconds of this.
    within(420, "the old page is back", || web.starts("node-1").last().unwrap() == "v1");
    web.witness.outages()[0].1.elapsed().as_secs_f64()
}

#[test]
#[ignore = "a benchmark"]
fn of_a_small_pod() {
    let lab = lab_alone();
    let plain = |purpose| lab.set(purpose).on_one_node().with_the_default_times();
    let crashing = Vec::from_iter((0..5).map(|_| outage_of(&plain("crashing").rolled_out("v1"), || ())));

    let sharing = lab.sharing_set("sharing").with_the_default_times().rolled_out("v0");
    let caller = Caller::of_port(sharing.port);
    (1..=5).fold(sharing, |web, round| web.updated_to(&format!("v{round}"))).ends_with_one_pod("v5");
    let failures = caller.failures();

    let cut_off = plain("cut-off").with(json!({"strategy": {"localFallback": true}})).rolled_out("v1");
    let cut_off = outage_of(&cut_off, || lab.cut("node-1"));

    println!("\nA crashing pod's outages: {crashing:.1?}");
    judge(&[
        ("A small pod that shares its port: failed requests in five changes", failures as f64, 0.0),
        ("A crashing pod's outage, the worst of five, in seconds", crashing.into_iter().fold(0.0, f64::max), 20.0),
        ("The same on a node that is cut off from the API", cut_off, 60.0),
    ]);
}

#[test]
#[ignore = "a benchmark"]
fn of_a_lone_api_server() {
    let _lab = lab_alone();
    let gap = lone::take_the_server_over();
    let (refused, longest) = lone::make_every_mistake();
    let failed: usize = (0..3).map(|_| lone::make_a_good_change()).sum();
    judge(&[
        ("No API server's process, without a surge, in seconds", gap, 3.0),
        ("A bad flag or file: failed requests", refused as f64, 0.0),
        ("A bad flag or file: the longest time to Degraded, in seconds", longest, 15.0),
        ("A good change: failed requests in three, a 429 aside", failed as f64, 0.0),
    ]);
}
