//! The metrics. A label is a set's name or one of a few fixed words, and a set's series end with it.

use super::{cache::Cache, tallies::COUNTERS};
use crate::api::{NodeState, Truth};
use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use std::fmt;

type Labelled<M> = Family<Vec<(&'static str, String)>, M>;

/// Only the leader tells of sets, so that a sum over the replicas is right.
pub(super) fn page(cache: &Cache) -> Result<String, fmt::Error> {
    let (leader, conditions, nodes) = <(Gauge, Labelled<Gauge>, Labelled<Gauge>)>::default();
    let counters = COUNTERS.map(|_| Labelled::<Counter>::default());
    let (expiries, expiring) = <(Labelled<Gauge>, Labelled<Gauge>)>::default();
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
        for (kind, authority) in [("leaf", false), ("authority", true)] {
            let ends = status.certificates.iter().filter(|it| it.authority == authority).map(|it| it.not_after);
            if let Some(end) = ends.min() {
                expiries.get_or_create(&vec![name(), ("kind", kind.into())]).set(end.0 / 1000);
            }
        }
        if !status.certificates.is_empty() {
            let count = status.certificates.iter().filter(|it| it.expiring).count();
            expiring.get_or_create(&vec![name()]).set(count as i64);
        }
        for (counter, tally) in counters.iter().zip(cache.tallies.by_set.get(set.name()).copied().unwrap_or_default()) {
            counter.get_or_create(&vec![name()]).inc_by(tally);
        }
    }

    let mut registry = Registry::with_prefix("staticpod");
    registry.register("leader", "Whether this replica leads and reaches the API", leader);
    registry.register("condition", "Whether a condition of a set is True", conditions);
    registry.register("nodes", "The nodes of a set, by state", nodes);
    registry.register("certificate_expiry_timestamp_seconds", "When the first of a set's certificates ends", expiries);
    registry.register("certificates_expiring", "Those that are near their end, and need a person", expiring);
    for (counter, (name, help, _)) in counters.into_iter().zip(COUNTERS) {
        registry.register(name, help, counter);
    }
    registry.register(
        "reconcile_duration_seconds",
        "The time of one pass over one set",
        cache.tallies.reconciles.clone(),
    );
    registry.register("reconcile_errors", "Passes that the API cut short", cache.tallies.errors.clone());
    let mut page = String::new();
    encode(&mut page, &registry).map(|()| page)
}
