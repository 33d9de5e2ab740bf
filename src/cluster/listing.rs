//! One set's view of the cluster, from lists. `ours` is the operator's namespace.

use super::{
    client::{Result, ask},
    views::{self, Key, PodView, SetView, key},
};
use crate::{
    api::{StaticPodSet, names},
    rollout::{self, Cluster, Peer},
};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams},
    core::DeserializeGuard,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

/// How far a live read had got. Until the watches are as far, a cache would be a step back in time.
#[derive(Clone, Copy, Default)]
pub struct Horizon {
    pub nodes: u64,
    pub pods: u64,
}

/// Untyped, so that one set that cannot be read hides no other.
pub fn sets(client: &Client) -> Api<DynamicObject> {
    Api::all_with(client.clone(), &ApiResource::erase::<StaticPodSet>(&()))
}

/// Untyped, to keep the fields that are newer than our bindings.
pub fn pods_in(client: &Client, namespace: &str) -> Api<DynamicObject> {
    Api::namespaced_with(client.clone(), namespace, &ApiResource::erase::<Pod>(&()))
}

pub async fn live(client: &Client, ours: &str, set: &StaticPodSet) -> Result<(Cluster, Vec<Peer>, Horizon)> {
    let peers = live_peers(client, set).await?;
    let (all, of_set) =
        (ListParams::default(), ListParams::default().labels(&format!("{}={}", names::SET, set.name())));
    let namespaces: BTreeSet<_> = peers.iter().map(|peer| peer.pod_namespace()).chain([set.pod_namespace()]).collect();
    let mut lists = Vec::new();
    for (namespace, which) in namespaces.into_iter().map(|namespace| (namespace, &all)).chain([(ours, &of_set)]) {
        let api = Api::<DeserializeGuard<Pod>>::namespaced(client.clone(), namespace);
        lists.push(async move { ask(api.list(which)).await });
    }
    let node_api = Api::<DeserializeGuard<Node>>::all(client.clone());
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
        peers.into_iter().map(|set| Peer { cluster: assemble(ours, &set, nodes.clone(), &pods), set }).collect();
    Ok((assemble(ours, set, nodes, &pods), peers, horizon))
}

pub fn is_peer(set: &StaticPodSet, other: &StaticPodSet) -> bool {
    set.spec.strategy.group.is_some()
        && other.spec.strategy.group == set.spec.strategy.group
        && other.name() != set.name()
}

async fn live_peers(client: &Client, set: &StaticPodSet) -> Result<Vec<Arc<StaticPodSet>>> {
    if set.spec.strategy.group.is_none() {
        return Ok(Vec::new());
    }
    let sets = ask(sets(client).list(&ListParams::default())).await?;
    Ok(sets.into_iter().filter_map(|object| SetView::of(object).set.ok()).filter(|other| is_peer(set, other)).collect())
}

pub fn assemble(
    ours: &str,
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
        workers: workers_of(ours, set.name(), pods),
        nodes,
        remarks: BTreeMap::new(),
    }
}

pub fn workers_of(ours: &str, name: &str, pods: &BTreeMap<Key, PodView>) -> BTreeMap<String, Arc<rollout::Worker>> {
    let in_ours = pods.range(key(ours, "")..).take_while(|((namespace, _), _)| *namespace == ours);
    let worker = |((_, pod), view): (&Key, &PodView)| match view {
        PodView::Worker { set, worker } if set == name => Some((pod.clone(), worker.clone())),
        _ => None,
    };
    in_ours.filter_map(worker).collect()
}
