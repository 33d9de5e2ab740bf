//! Asks the planner directly, for what never reaches the API in the model.

use super::*;
use crate::{
    api::Time,
    revision::{Inputs, Revision, Source, SourceKind},
    rollout::{self, Cluster, Observation, Plan},
};
use std::collections::BTreeMap;

impl World {
    pub fn observe<T>(&self, cluster: &Cluster, ask: impl FnOnce(&Observation, Time) -> T) -> T {
        let revision = |index: usize| catalogue::revision(index, index, self.pair.is_some());
        let (wanted, first) = (revision(self.published), revision(0));
        let live = self.pair.map(|pair| {
            let inputs =
                Inputs::from([(Source { kind: SourceKind::Secret, name: "tls".into() }, catalogue::secret(pair))]);
            Arc::new(Revision::new(wanted.snapshot().live(&inputs).unwrap().unwrap(), &catalogue::key()).unwrap())
        });
        let stored = [&wanted, &first].into_iter().chain(&live).map(|it| (it.name.clone(), it.clone())).collect();
        let seen = Observation {
            set: &self.set,
            live: live.into_iter().map(|live| (wanted.name.clone(), live)).collect(),
            wanted: Ok(wanted),
            inputs: self.set.known().inputs.clone(),
            warnings: Vec::new(),
            stored: &stored,
            peers: &self.peers,
            sets: &[],
            landscape: &Default::default(),
            cluster,
            denied: &BTreeMap::new(),
            refused_writes: Vec::new(),
            watching_since: self.operators[0].cache.since,
            entropy: self.serial << 4,
        };
        ask(&seen, self.now)
    }

    pub fn plan(&self, cluster: &Cluster) -> Plan {
        self.observe(cluster, rollout::plan)
    }
}
