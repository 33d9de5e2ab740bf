//! The benchmarks. `tests/lab/bench` gives each a lab of its own.

mod bystanders;
mod fleet;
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

/// Prints each figure beside the most that it may be, and fails if any is more.
fn judge(rows: &[(&str, f64, f64)]) {
    for (what, figure, target) in rows {
        println!("{what:<64} {figure:8.3}  target {target:.3}{}", if figure > target { "  MISSED" } else { "" });
    }
    assert!(rows.iter().all(|(_, figure, target)| figure <= target), "a target is missed");
}
