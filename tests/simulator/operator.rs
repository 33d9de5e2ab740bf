//! An operator's process: its watches, its timer, and all that can interrupt it.

use super::{
    api_server::{ApiServer, PodRequest, view_of},
    catalogue,
    checks::Verdict,
    world::World,
};
use crate::{
    api::{Time, names},
    cluster::views::{Key, PodView, key},
    controller::{
        CONFIG_MAPS, Cache, Context, Image, NODES, Next, PODS, Reconciler, SECRETS, SETS, SharedCache, Stamp, Watched,
    },
    revision::SourceKind,
};
use futures::FutureExt;
use std::{collections::BTreeMap, mem::take, sync::Arc};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    None,
    CrashBeforeWrite,
    /// The status is written, and the operator never learns it.
    LostReply,
    CrashAfterFirstAction,
    /// It stops between its write and its actions, until it is thawed.
    Freeze,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Watches {
    NodesAndPods,
    Sets,
    Inputs,
}

#[derive(Clone)]
pub struct Operator {
    /// The API has something that its watches have not delivered.
    pub has_news: bool,
    pub stalled: Vec<Watches>,
    pub wake: Option<Time>,
    pub frozen: Option<Vec<PodRequest>>,
    pub cache: Cache,
    reconciler: Reconciler,
}

impl Operator {
    pub fn new(now: Time) -> Self {
        let (cache, reconciler) = (Cache { since: now, ..Cache::default() }, Reconciler::default());
        Self { has_news: true, stalled: Vec::new(), wake: None, frozen: None, cache, reconciler }
    }

    pub fn is_due(&self, now: Time) -> bool {
        self.frozen.is_none() && (self.has_news || self.wake.is_some_and(|wake| wake <= now))
    }

    /// After a break in its view, every watch lists again.
    pub fn regain_sight(&mut self, now: Time) {
        (self.cache.since, self.stalled, self.has_news) = (now, Vec::new(), true);
        self.cache.enqueue_all();
    }
}

fn deliver<V: Clone + PartialEq>(cache: &mut Cache, into: &Watched<V>, rows: impl IntoIterator<Item = (Key, V)>) {
    let rows: BTreeMap<_, _> = rows.into_iter().collect();
    let gone: Vec<_> = (into.table)(cache).rows.keys().filter(|key| !rows.contains_key(key)).cloned().collect();
    gone.into_iter().for_each(|key| into.apply(cache, key, None));
    rows.into_iter().for_each(|(key, row)| into.apply(cache, key, Some(row)));
}

impl World {
    /// Brings the operator's watches up to date.
    pub fn inform(&mut self, operator: usize) {
        let mut cache = take(&mut self.operators[operator].cache);
        let all = [
            (Watches::Sets, Self::deliver_sets as fn(&Self, &mut Cache)),
            (Watches::NodesAndPods, Self::deliver_nodes_and_pods),
            (Watches::Inputs, Self::deliver_inputs),
        ];
        let running = all.iter().filter(|(watches, _)| !self.operators[operator].stalled.contains(watches));
        running.for_each(|(_, deliver)| deliver(self, &mut cache));
        (self.operators[operator].cache, self.operators[operator].has_news) = (cache, false);
    }

    fn deliver_sets(&self, cache: &mut Cache) {
        let peers = self.peers.iter().map(|peer| (key("", peer.set.name()), view_of(peer.set.clone())));
        deliver(cache, &SETS, self.view().map(|view| (key("", "web"), view)).into_iter().chain(peers));
    }

    fn deliver_nodes_and_pods(&self, cache: &mut Cache) {
        deliver(cache, &NODES, self.machines.iter().map(|machine| (key("", machine.name()), machine.node.clone())));

        let ours = self.machines.iter().filter_map(|machine| Some(("web", machine.name(), machine.mirror.clone()?)));
        let theirs = self.peers.iter().flat_map(|peer| {
            peer.cluster.mirrors.iter().map(|(node, mirror)| (peer.set.name(), node.as_str(), mirror.clone()))
        });
        let mirrors = ours
            .chain(theirs)
            .map(|(set, node, mirror)| (key("kube-system", &names::mirror_pod(set, node)), PodView::Mirror(mirror)));
        let workers = self.workers.iter().map(|(pod, (worker, _))| {
            (key(names::OPERATOR, pod), PodView::Worker { set: "web".into(), worker: worker.clone() })
        });
        deliver(cache, &PODS, mirrors.chain(workers));
        (cache.nodes.position, cache.pods.position) = (self.pods_version, self.pods_version);
    }

    fn deliver_inputs(&self, cache: &mut Cache) {
        let input = |kind, name| {
            self.input(kind).map(|_| (key("kube-system", name), Stamp { version: self.input_version(kind), set: None }))
        };
        let stamp = Stamp { version: String::new(), set: Some("web".into()) };
        let revisions = self.secrets.keys().map(|name| (key(names::OPERATOR, name), stamp.clone()));
        deliver(cache, &SECRETS, revisions.chain(input(SourceKind::Secret, "tls")));
        deliver(cache, &CONFIG_MAPS, input(SourceKind::ConfigMap, "www"));
    }

    /// One pass, if the operator's timer or its watches call for one.
    pub fn reconcile(&mut self, index: usize, mishap: Mishap) -> Verdict {
        let is_well_informed = self.operators[index].stalled.is_empty();
        if self.operators[index].has_news {
            self.inform(index);
        }
        let (now, operator) = (self.now, &mut self.operators[index]);
        let is_due = operator.cache.take_queue().contains("web") || operator.wake.is_some_and(|wake| wake <= now);
        operator.frozen = (mishap == Mishap::Freeze).then(Vec::new);
        let mut verdict = Ok(());
        if is_due {
            let (shared, mut reconciler) = (Arc::new(SharedCache::default()), take(&mut operator.reconciler));
            *shared.lock() = take(&mut operator.cache);
            let api = ApiServer {
                world: self.into(),
                operator: index,
                mishap,
                is_well_informed: is_well_informed.into(),
                is_dead: false.into(),
                verdict: Ok(()).into(),
            };
            let image = Image { name: "operator".into(), pull_secrets: None };
            let context = Context { api, namespace: names::OPERATOR.into(), image, key: catalogue::key(), shared };
            let next = reconciler.pass(&context, "web").now_or_never().expect("only the API is waited for");
            let cache = take(&mut *context.shared.lock());
            verdict = context.api.verdict.into_inner();
            let operator = &mut self.operators[index];
            operator.wake = if let Next::Wait(Some(wait)) = next { Some(now + wait) } else { None };
            (operator.cache, operator.reconciler) = (cache, reconciler);
        }
        if !matches!(mishap, Mishap::None | Mishap::Freeze) {
            self.operators[index] = Operator::new(now);
        }
        verdict
    }
}
