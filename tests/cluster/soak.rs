//! Random edits and faults for a long time, judged by the witness. `tests/lab/soak` runs it.

use std::time::Instant;

use crate::support::*;

fn setting(name: &str) -> u64 {
    std::env::var(name).ok().and_then(|value| value.parse().ok()).unwrap_or_else(|| panic!("{name} must be a number"))
}

/// How long the API may take to show a power cut: the lab's grace period, and a kubelet's start.
const UNSEEN_SECONDS: f64 = 20.0;

#[test]
#[ignore = "a soak"]
fn the_budget_holds_and_the_set_converges_under_random_faults() {
    let (minutes, seed) = (setting("SOAK_MINUTES"), setting("SOAK_SEED"));
    let mut random = fastrand::Rng::with_seed(seed);
    let web = lab_alone().set("soak").with(json!({"nodeTimeoutSeconds": 25, "minReadySeconds": 2})).rolled_out("v0");
    let (lab, start) = (&web.lab, Instant::now());
    let mut power_cuts = Vec::new();

    let mut step = 0;
    while start.elapsed().as_secs() < minutes * 60 {
        step += 1;
        let page = format!("v{step}");
        let what = match random.u8(..16) {
            0..=4 => {
                web.publish(&page);
                "an edit"
            }
            5 | 6 => {
                web.publish_with(&page, [CRASHES, NEVER_READY][random.usize(..2)]);
                "a bad revision"
            }
            7..=10 => {
                web.publish(&page);
                for _ in 0..random.u8(1..12) {
                    pause(0.4);
                    web.installers().iter().for_each(|pod| _ = api::force_delete_pod(pod));
                }
                "an edit, and its installers deleted"
            }
            11 | 12 => {
                INSTALLED.leader().iter().for_each(|pod| _ = api::force_delete_pod(pod));
                "the leader killed"
            }
            13 | 14 => {
                let (node, cut) = (random.usize(..NODES.len()), Instant::now());
                lab.power_off(NODES[node]);
                pause(f64::from(random.u8(..25)));
                lab.run(&["power-on", NODES[node]]);
                power_cuts.push((node, cut, Instant::now()));
                "a power cut"
            }
            _ => {
                lab.stop_apiserver();
                pause(f64::from(random.u8(..35)));
                lab.run(&["start-apiserver"]);
                "an API outage"
            }
        };
        println!("{:5} s  {what}; serving {:?}", start.elapsed().as_secs(), web.witness.pages());
        pause(f64::from(random.u32(..15)));
    }

    web.publish("last");
    within(300, "the set converges", || web.nodes_serving("last") == 3);
    web.serves_everywhere("last");
    web.becomes("Degraded", "False");
    web.stays_as_it_is();

    // The operator is to blame if it takes a node down while it could know that another is down.
    let outages = web.witness.outages();
    let cut_at = |node, moment| {
        power_cuts.iter().find(|(n, off, on)| *n == node && (*off..*on + Duration::from_secs(1)).contains(&moment))
    };
    for &(node, from, _) in outages.iter().filter(|(node, from, _)| cut_at(*node, *from).is_none()) {
        for &(other, since, _) in
            outages.iter().filter(|(other, since, to)| *other != node && (*since..*to).contains(&from))
        {
            let unseen = cut_at(other, since).is_some() && from - since < Duration::from_secs_f64(UNSEEN_SECONDS);
            assert!(unseen, "seed {seed}: node-{} went down at {:?} beside node-{}", node + 1, from - start, other + 1);
        }
    }
    println!("Seed {seed}: {step} steps, {} outages, none beyond the budget. The set converged.", outages.len());
}
