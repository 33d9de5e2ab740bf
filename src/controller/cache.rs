//! What the watches have seen, cut down to what we use, and the means to wake whom it concerns.

use super::tallies::Tallies;
use crate::{
    api::Time,
    cluster::{
        listing::Horizon,
        views::{Key, Operator, PodView, SetView},
    },
    rollout::Node,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};
use tokio::{sync::Notify, time::Instant};

/// The Lease is read every few seconds. A longer silence is an outage, or we were frozen.
const SILENCE: Duration = Duration::from_secs(8);

#[derive(Clone)]
pub struct Table<V> {
    pub rows: BTreeMap<Key, V>,
    /// The highest resourceVersion that the watch has delivered.
    pub position: u64,
    /// Listed, and watched ever since.
    pub filled: bool,
    /// The API does not serve the kind.
    pub is_unserved: bool,
}

impl<V> Default for Table<V> {
    fn default() -> Self {
        Self { rows: BTreeMap::new(), position: 0, filled: false, is_unserved: false }
    }
}

/// All that we keep of a Secret, a ConfigMap or a namespace.
#[derive(Clone, PartialEq)]
pub struct Stamp {
    pub version: String,
    /// The set that a revision's Secret belongs to.
    pub set: Option<String>,
}

#[derive(Clone, Default)]
pub struct Cache {
    pub sets: Table<SetView>,
    pub nodes: Table<Arc<Node>>,
    pub pods: Table<PodView>,
    pub secrets: Table<Stamp>,
    pub config_maps: Table<Stamp>,
    pub namespaces: Table<Stamp>,
    /// The drain guards' disruption budgets: the owner's UID, and `minAvailable`.
    pub budgets: Table<(String, usize)>,
    /// For each of their homes.
    pub operators: [Table<Operator>; 2],
    pub leading: bool,
    /// The start of our unbroken view. What a reconciler remembers from before it is void.
    pub since: Time,
    pub last_contact: Option<Instant>,
    /// The inputs and the namespace of each set.
    pub interests: BTreeMap<String, BTreeSet<Key>>,
    /// The sets to look at again.
    pub queue: BTreeSet<String>,
    /// The sets to look at again once the watches have got so far.
    pub awaited: BTreeMap<String, Horizon>,
    pub tallies: Tallies,
}

impl Cache {
    pub fn in_contact(&self) -> bool {
        self.last_contact.is_some_and(|last| last.elapsed() < SILENCE)
    }

    pub fn is_current(&self) -> bool {
        let stamps = [&self.secrets, &self.config_maps, &self.namespaces];
        self.in_contact()
            && self.sets.filled
            && self.nodes.filled
            && self.pods.filled
            && self.budgets.filled
            && stamps.iter().all(|table| table.filled)
    }

    pub fn has_reached(&self, horizon: Horizon) -> bool {
        self.nodes.position >= horizon.nodes && self.pods.position >= horizon.pods
    }

    pub fn enqueue_sets(&mut self, concerned: impl Fn(&str) -> bool) {
        self.queue.extend(self.sets.rows.keys().map(|(_, name)| name).filter(|name| concerned(name)).cloned());
    }

    /// Includes the names of sets that are gone but left workers behind.
    pub fn enqueue_all(&mut self) {
        self.enqueue_sets(|_| true);
        self.queue.extend(self.pods.rows.values().filter_map(PodView::worker_of).map(String::from));
    }

    /// A set in a group depends on sets that it cannot name ahead, so any news is also its news.
    pub fn take_queue(&mut self) -> BTreeSet<String> {
        let (nodes, pods) = (self.nodes.position, self.pods.position);
        let caught_up = self.awaited.extract_if(.., |_, horizon| nodes >= horizon.nodes && pods >= horizon.pods);
        self.queue.extend(caught_up.map(|(set, _)| set));
        if !self.queue.is_empty() {
            let sets = self.sets.rows.values().filter_map(|view| view.set.as_ref().ok());
            let grouped = sets.filter(|set| set.known().settings.as_ref().is_some_and(|it| it.group.is_some()));
            self.queue.extend(grouped.map(|set| set.name().into()));
        }
        std::mem::take(&mut self.queue)
    }
}

#[derive(Default)]
pub struct Shared {
    cache: Mutex<Cache>,
    /// Wakes the supervisor.
    pub changed: Notify,
    /// Makes every watch list again.
    pub relist: Notify,
}

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn update(&self, change: impl FnOnce(&mut Cache)) {
        change(&mut self.lock());
        self.changed.notify_one();
    }
}
