//! One set's view of the cluster: from the cache as a rule, and from the API when it must be true.

use super::{
    Context,
    cache::{Cache, Key, key},
    client::{Result, ask},
    kubelet_words,
    views::{self, PodView, SetView},
};
use crate::{
    api::{StaticPodSet, Time, names},
    rollout::{self, Cluster, Peer},
};
use k8s_openapi::api::core::v1::{Event, Node, Pod};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams},
    core::DeserializeGuard,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

/// How far a live read had got. Until the watches are as far, the cache would be a step back in time.
#[derive(Clone, Copy, Default)]
pub(super) struct Horizon {
    nodes: u64,
    pods: u64,
}

impl Horizon {
    pub fn is_reached_by(self, cache: &Cache) -> bool {
        cache.nodes.position >= self.nodes && cache.pods.position >= self.pods
    }
}

pub(super) fn cached(context: &Context, set: &StaticPodSet) -> Cluster {
    let cache = context.shared.lock();
    assemble(context, set, cache.nodes.rows.values().cloned().collect(), &cache.pods.rows)
}

pub(super) async fn live(context: &Context, set: &StaticPodSet) -> Result<(Cluster, Vec<Peer>, Horizon)> {
    let peers = live_peers(context, set).await?;
    let (all, of_set) =
        (ListParams::default(), ListParams::default().labels(&format!("{}={}", names::SET, set.name())));
    let namespaces: BTreeSet<_> = peers.iter().map(|peer| peer.pod_namespace()).chain([set.pod_namespace()]).collect();
    let mut lists = Vec::new();
    for (namespace, which) in
        namespaces.into_iter().map(|namespace| (namespace, &all)).chain([(&*context.namespace, &of_set)])
    {
        let api = Api::<DeserializeGuard<Pod>>::namespaced(context.client.clone(), namespace);
        lists.push(async move { ask(api.list(which)).await });
    }
    let node_api = Api::<DeserializeGuard<Node>>::all(context.client.clone());
    let (nodes, pods) = futures::try_join!(ask(node_api.list(&all)), futures::future::try_join_all(lists))?;

    let pods: Vec<Pod> = pods.into_iter().flatten().filter_map(|pod| pod.0.ok()).collect();
    let nodes: Vec<Node> = nodes.into_iter().filter_map(|node| node.0.ok()).collect();
    let horizon = Horizon {
        nodes: nodes.iter().map(|node| views::version(&node.metadata)).max().unwrap_or(0),
        pods: pods.iter().map(|pod| views::version(&pod.metadata)).max().unwrap_or(0),
    };
    let pods = pods.iter().filter_map(|pod| Some(((pod.namespace()?, pod.name_any()), PodView::of(pod)?))).collect();
    let mut nodes: Vec<_> = nodes.into_iter().map(views::node).map(Arc::new).collect();
    nodes.sort_by(|a, b| a.facts.name.cmp(&b.facts.name));
    let peers =
        peers.into_iter().map(|set| Peer { cluster: assemble(context, &set, nodes.clone(), &pods), set }).collect();
    Ok((assemble(context, set, nodes, &pods), peers, horizon))
}

fn is_peer(set: &StaticPodSet, other: &StaticPodSet) -> bool {
    set.spec.strategy.group.is_some()
        && other.spec.strategy.group == set.spec.strategy.group
        && other.name() != set.name()
}

pub(super) fn cached_peers(context: &Context, set: &StaticPodSet) -> Vec<Peer> {
    let sets: Vec<_> = {
        let cache = context.shared.lock();
        cache
            .sets
            .rows
            .values()
            .filter_map(|view| view.set.as_ref().ok())
            .filter(|other| is_peer(set, other))
            .cloned()
            .collect()
    };
    sets.into_iter().map(|set| Peer { cluster: cached(context, &set), set }).collect()
}

async fn live_peers(context: &Context, set: &StaticPodSet) -> Result<Vec<Arc<StaticPodSet>>> {
    if set.spec.strategy.group.is_none() {
        return Ok(Vec::new());
    }
    let api = Api::<DynamicObject>::all_with(context.client.clone(), &ApiResource::erase::<StaticPodSet>(&()));
    let sets = ask(api.list(&ListParams::default())).await?;
    Ok(sets.into_iter().filter_map(|object| SetView::of(object).set.ok()).filter(|other| is_peer(set, other)).collect())
}

fn assemble(
    context: &Context,
    set: &StaticPodSet,
    nodes: Vec<Arc<rollout::Node>>,
    pods: &BTreeMap<Key, PodView>,
) -> Cluster {
    let mirror = |node: &Arc<rollout::Node>| match pods
        .get(&(set.pod_namespace().into(), names::mirror_pod(set.name(), &node.facts.name)))?
    {
        PodView::Mirror(mirror) => Some((node.facts.name.clone(), mirror.clone())),
        PodView::Worker { .. } | PodView::Guard { .. } => None,
    };
    Cluster {
        mirrors: nodes.iter().filter_map(mirror).collect(),
        workers: workers_of(context, set.name(), pods),
        nodes,
        remarks: BTreeMap::new(),
    }
}

pub(super) fn workers_of(
    context: &Context,
    name: &str,
    pods: &BTreeMap<Key, PodView>,
) -> BTreeMap<String, Arc<rollout::Worker>> {
    let ours =
        pods.range(key(&context.namespace, "")..).take_while(|((namespace, _), _)| *namespace == context.namespace);
    let worker = |((_, pod), view): (&Key, &PodView)| match view {
        PodView::Worker { set, worker } if set == name => Some((pod.clone(), worker.clone())),
        _ => None,
    };
    ours.filter_map(worker).collect()
}

/// The kubelet's last warning about the node's pod. A failing probe is told of nowhere else.
pub(super) async fn remark(context: &Context, set: &StaticPodSet, node: &str, since: Time) -> Option<String> {
    let api = Api::<Event>::namespaced(context.client.clone(), set.pod_namespace());
    let about = format!("type=Warning,involvedObject.name={}", names::mirror_pod(set.name(), node));
    let events = ask(api.list(&ListParams::default().fields(&about))).await.ok()?;
    let dated = |event: &Event| {
        Some((
            Time::from(event.last_timestamp.as_ref()?),
            kubelet_words::remark(event.reason.as_ref()?, event.message.as_ref()?)?,
        ))
    };
    events.iter().filter_map(dated).filter(|(time, _)| *time >= since).max().map(|(_, words)| words)
}
