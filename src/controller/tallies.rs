//! What the controller counts as it works. `metrics` shows it.

use crate::rollout::Event;
use prometheus_client::metrics::{
    counter::Counter,
    histogram::{Histogram, exponential_buckets},
};
use std::collections::BTreeMap;

/// Each counter's name, its help, and the reasons of the events that it counts.
pub(super) const COUNTERS: [(&str, &str, &[&str]); 4] = [
    ("rollouts_started", "Revisions created", &["RevisionCreated"]),
    ("rollouts_completed", "Revisions that reached every node", &["RolloutComplete"]),
    ("rollbacks", "Times that a node went back to earlier files", &["RollingBack", "FellBack", "LiveUpdateFailed"]),
    ("installers_recreated", "Installers created again after they had disappeared", &["InstallerRecreated"]),
];

#[derive(Clone)]
pub struct Tallies {
    pub by_set: BTreeMap<String, [u64; COUNTERS.len()]>,
    pub reconciles: Histogram,
    pub errors: Counter,
}

impl Default for Tallies {
    fn default() -> Self {
        let reconciles = Histogram::new(exponential_buckets(0.001, 4.0, 8));
        Self { by_set: BTreeMap::new(), reconciles, errors: Counter::default() }
    }
}

impl Tallies {
    pub fn count(&mut self, set: &str, event: &Event) {
        for (tally, (.., reasons)) in self.by_set.entry(set.into()).or_default().iter_mut().zip(COUNTERS) {
            *tally += u64::from(reasons.contains(&event.reason.as_str()));
        }
    }
}
