//! The planner: an observation and the time in, the next status and the actions out. It does no
//! I/O, and remembers nothing that is not in status.
//!
//! | Module | Answers |
//! |---|---|
//! | `members`, `revisions`, `live`, `requests` | Which nodes, revisions and requests are there? |
//! | `machine` | What has happened on this node, and what state is it in now? |
//! | `desired` | What should this node have? |
//! | `tryouts` | Which checks, rehearsal and surge is that due? |
//! | `versions`, `inquiries`, `allowance` | Which versions run, what does etcd say, and what may pass a guard? |
//! | `certificates` | When are they looked at, and when renewed? |
//! | `gates` | May it get that now? |
//! | `schedule` | Which installers does that take? |
//! | `report` | What do we say? |
//!
//! `forecast` runs many plans, and `batch` says how soon one is worth storing.

mod allowance;
mod batch;
mod canary;
mod certificates;
mod desired;
mod effects;
mod forecast;
mod gates;
mod inquiries;
mod jobs;
mod live;
mod machine;
mod members;
mod observation;
mod plan;
mod report;
mod requests;
mod revisions;
mod room;
mod scene;
mod schedule;
mod target;
mod tryouts;
mod versions;

pub use batch::{linger, rest};
pub use forecast::{Effect, Forecast, forecast};
pub use observation::*;
pub use plan::*;
pub use versions::sightings;

use crate::api::Time;

pub fn plan(seen: &Observation, now: Time) -> Plan {
    let (mut scene, records) = scene::Scene::new(seen, now);
    let mut effects = effects::Effects::default();
    let (mut members, refusal) = members::gather(seen, records);
    scene.status.refusal = refusal.or(scene.status.refusal.take());
    revisions::follow_the_spec(&mut scene, &mut members, &mut effects);
    tryouts::follow_the_settings(&mut scene, &mut members);

    let mut members = machine::step_all(&scene, members, &mut effects);
    revisions::take_in(&mut scene, &mut effects);
    members.iter_mut().for_each(|member| target::renumber(&scene, member));
    members.iter_mut().for_each(tryouts::forget_a_needless_failure);
    requests::accept(&mut scene, &mut members, &mut effects);
    allowance::accept(&mut scene, &mut effects);
    canary::choose(&scene, &mut members);

    schedule::schedule(&mut scene, &mut members, &mut effects);
    revisions::take_in(&mut scene, &mut effects);
    members.retain(|member| !member.is_released(&scene));
    report::conclude(scene, members, effects)
}
