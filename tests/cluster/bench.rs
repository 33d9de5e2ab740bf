//! How long a node does not serve during an update, beside a plain rename. `tests/lab/bench` runs it.

use std::time::{Duration, Instant};

use crate::support::*;

const ROUNDS: usize = 3;

fn median(sorted: &[f64]) -> f64 {
    sorted[sorted.len() / 2]
}

fn sorted(mut seconds: Vec<f64>) -> Vec<f64> {
    seconds.sort_by(f64::total_cmp);
    seconds
}

/// The outages that `updates` causes, in seconds and in order.
fn outages_of(web: &Set, updates: impl FnOnce()) -> Vec<f64> {
    let witness = Witness::start(web.port, NODES.len(), Duration::from_millis(25));
    eventually("the witness sees every node", || witness.changes().len() == NODES.len());
    updates();
    let outages = sorted(witness.outages().iter().map(|(_, from, to)| (*to - *from).as_secs_f64()).collect());
    assert_eq!(outages.len(), ROUNDS * NODES.len(), "each update should be one outage");
    outages
}

#[test]
#[ignore = "a benchmark"]
fn an_update_is_at_least_five_times_shorter_than_a_rename() {
    let lab = lab_alone();
    let web = lab.set("bench").with(json!({"minReadySeconds": 0})).rolled_out("v0");
    let (mut rollouts, mut requests) = (Vec::new(), Vec::new());
    let ours = outages_of(&web, || {
        for page in (1..=ROUNDS).map(|round| format!("v{round}")) {
            let (before, start) = (operator_requests().len(), Instant::now());
            web.publish(&page);
            web.serves_everywhere(&page);
            rollouts.push(start.elapsed().as_secs_f64());
            pause(3.0);
            let made = operator_requests().split_off(before);
            let upkeep = |it: &&Value| it["verb"] == "watch" || it["objectRef"]["resource"] == "leases";
            requests.push(made.iter().filter(|it| !upkeep(it)).map(|_| 1.0).sum());
        }
    });

    let plain = lab.set("rename").preceded_by("v0");
    let renames = outages_of(&plain, || {
        for page in (1..=ROUNDS).map(|round| format!("v{round}")) {
            pause(3.0);
            NODES.iter().for_each(|node| plain.write_manifest(node, &plain.foreign_manifest(&page)));
            plain.serves([&page; 3]);
        }
        pause(0.5);
    });

    println!("\nA node's outage, {} times each     median    worst", ours.len());
    for (method, outages) in [("the operator", &ours), ("a plain rename", &renames)] {
        println!("  {method:<30} {:6.2} s {:6.2} s", median(outages), outages[outages.len() - 1]);
    }
    println!("The operator's outage is {:.3} of a rename's. The target is 0.2.", median(&ours) / median(&renames));
    println!("A rollout to three nodes, with minReadySeconds 0: {:.1} s (median)", median(&sorted(rollouts)));
    println!("Its API requests, besides watches and the Lease: {} (median)", median(&sorted(requests)));
    assert!(median(&ours) * 5.0 <= median(&renames), "the target is missed");
}
