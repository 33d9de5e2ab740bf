//! The planner: an observation and the time in, the next status and the actions out. It does no
//! I/O, and remembers nothing that is not in status.
//!
//! One pass runs these steps in order, each in the file of its name:
//! `members`, `revisions` (with `live`), `progress` (with `verdict`), `requests`, `aim`, `schedule`
//! (with `budget`, `group` and `errand`), `problems` and `outcome` (with `guards`). `forecast` runs many,
//! and `batch` says how soon a plan is worth storing.

mod aim;
mod batch;
mod budget;
mod errand;
mod forecast;
mod group;
mod guards;
mod live;
mod members;
mod observation;
mod orders;
mod outcome;
mod pass;
mod plan;
mod problems;
mod progress;
mod requests;
mod revisions;
mod schedule;
mod verdict;

pub use batch::{linger, rest};
pub use forecast::{Effect, Forecast, forecast};
pub use observation::*;
pub use plan::*;

use crate::api::Time;

/// Status is one object, which etcd bounds. These keep it under 1.25 MiB.
const MAX_NODES: usize = 5000;
const MAX_ATTEMPTS: usize = 500;
const MAX_PULLS: usize = 100;
const MAX_CAUSES: usize = 20;

pub fn plan(seen: &Observation, now: Time) -> Plan {
    let mut pass = pass::Pass::new(seen, now);
    let mut members = members::gather(&mut pass);
    revisions::advance(&mut pass, &mut members);
    for member in &mut members {
        progress::advance(&mut pass, member);
    }
    requests::accept(&mut pass, &mut members);
    let rollout = aim::aim(&mut pass, &mut members);
    let budget_is_spent = schedule::schedule(&mut pass, &rollout, &mut members);
    members.retain(|member| !member.is_released(pass.spec));
    problems::record(&mut pass, &mut members, budget_is_spent);
    outcome::conclude(pass, &rollout, members, budget_is_spent)
}
