//! The same rollouts on three real nodes and on three simulated ones, which must cost about the same.
//! Each has a lab of its own, so the first leaves its figures in a file.

use std::fs;
use std::time::Instant;

use super::*;

const ROLLOUTS: u32 = 12;
const FIGURES: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/real-kubelets.json");
const KINDS: [(Kind, &str); 2] = [(Kind::Set, "agent"), (Kind::DaemonSet, "daemon")];
const COSTS: [&str; 3] = ["seconds", "changes of pods", "events about pods"];

/// The means for one node's update.
fn costs(kind: Kind, name: &str, mut publish: impl FnMut(u32)) -> [f64; 3] {
    let mut roll_out = |release| {
        publish(release);
        let start = Instant::now();
        eventually("it is Ready", || kind.is_ready(name, NODES.len()));
        let seconds = start.elapsed().as_secs_f64();
        pause(3.0);
        seconds
    };
    roll_out(0);
    let watches =
        ["pods?", "events?fieldSelector=involvedObject.kind%3DPod"].map(|it| Watch::new(format!("/api/v1/{it}")));
    pause(1.0);
    let counts = || watches.each_ref().map(|watch| watch.ever().len() as f64);
    let (before, seconds, after) = (counts(), (1..=ROLLOUTS).map(roll_out).sum(), counts());
    [seconds, after[0] - before[0], after[1] - before[1]].map(|sum| sum / f64::from(ROLLOUTS) / NODES.len() as f64)
}

#[test]
#[ignore = "a benchmark"]
fn real() {
    let _lab = lab_alone();
    let of = |(kind, name): (Kind, &str)| {
        costs(kind, name, |release| {
            put_the_kubelets_out_of_step();
            kind.publish(name, release);
        })
    };
    fs::write(FIGURES, json!(KINDS.map(of)).to_string()).unwrap();
}

#[test]
#[ignore = "a benchmark"]
fn simulated() {
    let real: [[f64; 3]; 2] = serde_json::from_slice(&fs::read(FIGURES).unwrap()).unwrap();
    fs::remove_file(FIGURES).unwrap();
    let (mut fleet, _operator) = (Fleet::of(NODES.len()), LocalOperator::of_a_fleet());
    let mut rows = Vec::new();
    for ((kind, name), real) in KINDS.into_iter().zip(real) {
        let simulated = costs(kind, name, |_| fleet.publish(kind, name));
        for ((cost, real), simulated) in COSTS.into_iter().zip(real).zip(simulated) {
            rows.push((
                format!("{kind:?}: {simulated:.2} {cost}, against {real:.2}, is off by"),
                (simulated / real - 1.0).abs(),
            ));
        }
    }
    judge(&Vec::from_iter(rows.iter().map(|(what, error)| (what.as_str(), *error, 0.2))));
}
