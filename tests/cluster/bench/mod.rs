//! The benchmarks. `tests/lab/bench` gives each a lab of its own.

mod bystanders;
mod daemon_set;
mod fleet;
mod kubelets;
mod outages;
mod sets;
mod three_nodes;
mod upgrade;

use crate::support::*;

fn median(figures: impl IntoIterator<Item = f64>) -> f64 {
    let mut figures = Vec::from_iter(figures);
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// A kubelet looks at its containers once a second. Left alone, three of them would keep the same gaps
/// between their looks, and one lucky or unlucky order would decide every time.
fn put_the_kubelets_out_of_step() {
    NODES.iter().for_each(|node| _ = verb(&["signal", node, "kubelet", "STOP"]));
    pause(1.0);
    for node in NODES {
        verb(&["signal", node, "kubelet", "CONT"]);
        pause(fastrand::f64());
    }
    pause(0.5);
}

/// Prints each figure beside the most that it may be, and fails if any is more.
fn judge(rows: &[(&str, f64, f64)]) {
    for (what, figure, target) in rows {
        println!("{what:<64} {figure:8.3}  target {target:.3}{}", if figure > target { "  MISSED" } else { "" });
    }
    assert!(rows.iter().all(|(_, figure, target)| figure <= target), "a target is missed");
}
