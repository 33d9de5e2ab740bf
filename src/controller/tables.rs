//! For each table of the cache, whom a change in it concerns.

use super::{
    cache::{Cache, Stamp, Table},
    guards,
};
use crate::{
    cluster::views::{Key, Operator, PodView, SetView},
    rollout::Node,
};
use std::sync::Arc;

pub struct Watched<V> {
    pub kind: &'static str,
    pub table: fn(&mut Cache) -> &mut Table<V>,
    enqueue: fn(&mut Cache, &Key, &V),
}

pub const SETS: Watched<SetView> = Watched { kind: "StaticPodSet", table: |cache| &mut cache.sets, enqueue: namesake };
pub const OPERATORS: [Watched<Operator>; 2] = [
    Watched { kind: "ClusterOperator", table: |cache| &mut cache.operators[0], enqueue: namesake },
    Watched { kind: "ClusterOperator", table: |cache| &mut cache.operators[1], enqueue: namesake },
];
pub const SECRETS: Watched<Stamp> = Watched { kind: "Secret", table: |cache| &mut cache.secrets, enqueue: interested };
pub const CONFIG_MAPS: Watched<Stamp> =
    Watched { kind: "ConfigMap", table: |cache| &mut cache.config_maps, enqueue: interested };
pub const NAMESPACES: Watched<Stamp> =
    Watched { kind: "Namespace", table: |cache| &mut cache.namespaces, enqueue: interested };
pub const NODES: Watched<Arc<Node>> =
    Watched { kind: "Node", table: |cache| &mut cache.nodes, enqueue: |cache, _, _| cache.enqueue_sets(|_| true) };
pub const PODS: Watched<PodView> = Watched {
    kind: "Pod",
    table: |cache| &mut cache.pods,
    enqueue: |cache, (_, name), pod| match pod.worker_of() {
        Some(set) => drop(cache.queue.insert(set.into())),
        None => cache.enqueue_sets(|set| name.starts_with(set)),
    },
};
pub const BUDGETS: Watched<(String, usize)> = Watched {
    kind: "PodDisruptionBudget",
    table: |cache| &mut cache.budgets,
    enqueue: |cache, (_, name), _| cache.enqueue_sets(|set| *name == guards::budget_name(set)),
};

fn namesake<V>(cache: &mut Cache, (_, name): &Key, _: &V) {
    cache.queue.insert(name.clone());
}

fn interested(cache: &mut Cache, key: &Key, stamp: &Stamp) {
    let interested = cache.interests.iter().filter(|(_, keys)| keys.contains(key)).map(|(set, _)| set);
    cache.queue.extend(interested.chain(&stamp.set).cloned());
}

impl<V: Clone + PartialEq> Watched<V> {
    /// Only a change of our view counts, so that a heartbeat wakes nobody.
    pub fn apply(&self, cache: &mut Cache, key: Key, row: Option<V>) {
        let rows = &mut (self.table)(cache).rows;
        let changed = match row {
            Some(row) if rows.get(&key) == Some(&row) => None,
            Some(row) => Some(rows.entry(key.clone()).insert_entry(row).get().clone()),
            None => rows.remove(&key),
        };
        if let Some(row) = changed {
            (self.enqueue)(cache, &key, &row);
        }
    }
}
