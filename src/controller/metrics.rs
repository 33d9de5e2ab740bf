//! The metrics. A label is a set's name or one of a few fixed words, and a set's series end with it.

use super::cache::Cache;
use crate::{
    api::{NodeState, Truth},
    rollout::Event,
};
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use std::{collections::BTreeMap, fmt};

/// Each counter's name, its help, and the reasons of the events that it counts.
const COUNTERS: [(&str, &str, &[&str]); 4] = [
    ("rollouts_started", "Revisions created", &["RevisionCreated"]),
    ("rollouts_completed", "Revisions that reached every node", &["RolloutComplete"]),
    ("rollbacks", "Times that a node went back to earlier files", &["RollingBack", "FellBack", "LiveUpdateFailed"]),
    ("installers_recreated", "Installers created again after they had disappeared", &["InstallerRecreated"]),
];

pub(super) struct Metrics {
    pub tallies: BTreeMap<String, [u64; COUNTERS.len()]>,
    pub reconciles: Histogram,
    pub errors: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        let reconciles = Histogram::new(exponential_buckets(0.001, 4.0, 8));
        Self { tallies: BTreeMap::new(), reconciles, errors: Counter::default() }
    }
}

impl Metrics {
    pub fn count(&mut self, set: &str, event: &Event) {
        for (tally, (.., reasons)) in self.tallies.entry(set.into()).or_default().iter_mut().zip(COUNTERS) {
            *tally += u64::from(reasons.contains(&event.reason.as_str()));
        }
    }
}

type Labelled<M> = Family<Vec<(&'static str, String)>, M>;

/// Only the leader tells of sets, so that a sum over the replicas is right.
pub(super) fn page(cache: &Cache) -> Result<String, fmt::Error> {
    let (leader, conditions, nodes) = <(Gauge, Labelled<Gauge>, Labelled<Gauge>)>::default();
    let counters = COUNTERS.map(|_| Labelled::<Counter>::default());
    let leading = cache.leading && cache.in_contact();
    leader.set(leading.into());
    for set in cache.sets.rows.values().filter(|_| leading).filter_map(|view| view.set.as_ref().ok()) {
        let Some(status) = &set.status else { continue };
        let name = || ("set", set.name().to_owned());
        for each in &status.conditions {
            let labels = vec![name(), ("condition", format!("{:?}", each.kind)), ("reason", each.reason.to_string())];
            conditions.get_or_create(&labels).set((each.status == Truth::True).into());
        }
        let states: Vec<_> = status.nodes.iter().map(|node| NodeState::of(node, &set.spec, status)).collect();
        for state in NodeState::ALL {
            let count = states.iter().filter(|each| **each == state).count();
            nodes.get_or_create(&vec![name(), ("state", format!("{state:?}"))]).set(count as i64);
        }
        for (counter, tally) in counters.iter().zip(cache.metrics.tallies.get(set.name()).copied().unwrap_or_default())
        {
            counter.get_or_create(&vec![name()]).inc_by(tally);
        }
    }

    let mut registry = Registry::with_prefix("staticpod");
    registry.register("leader", "Whether this replica leads and reaches the API", leader);
    registry.register("condition", "Whether a condition of a set is True", conditions);
    registry.register("nodes", "The nodes of a set, by state", nodes);
    for (counter, (name, help, _)) in counters.into_iter().zip(COUNTERS) {
        registry.register(name, help, counter);
    }
    registry.register(
        "reconcile_duration_seconds",
        "The time of one pass over one set",
        cache.metrics.reconciles.clone(),
    );
    registry.register("reconcile_errors", "Passes that the API cut short", cache.metrics.errors.clone());
    let mut page = String::new();
    encode(&mut page, &registry).map(|()| page)
}
