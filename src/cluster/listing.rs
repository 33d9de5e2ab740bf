//! One set's view of the cluster, from lists. `ours` is the operator's namespace.

use super::{
    client::{Result, ask},
    unparsed,
    views::{self, Key, PodView, SetView, key},
};
use crate::{
    api::{Manifest, State, StaticPodSet, names},
    programs,
    rollout::{self, Cluster, Peer},
};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams},
    core::SelectorExt,
};
use serde::de::DeserializeOwned;
use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Debug,
    sync::Arc,
};

/// It bounds the memory that a list takes.
const PAGE_SIZE: u32 = 250;

type Nodes = Vec<Arc<rollout::Node>>;
pub(super) type Pods = BTreeMap<Key, PodView>;

/// How far a fresh read had got. Until the watches are as far, a cache would be a step back in time.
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

pub fn awaits_workers(set: &StaticPodSet) -> bool {
    set.known().nodes.iter().any(|node| node.jobs().next().is_some())
}

/// It has the set's workers only if the set awaits any.
pub async fn fresh(client: &Client, ours: &str, set: &StaticPodSet) -> Result<(Cluster, Vec<Peer>, Horizon)> {
    let peers = fresh_peers(client, set).await?;
    let sets: Vec<_> = peers.iter().map(AsRef::as_ref).chain([set]).collect();
    let namespaces: BTreeSet<_> = sets.iter().map(|set| set.pod_namespace()).collect();
    let set_names: Vec<_> = sets.iter().map(|set| set.name()).collect();

    let labelled = format!("{} in ({})", names::STATIC_POD, set_names.join(","));
    let mut places: Vec<_> = namespaces.iter().map(|namespace| (*namespace, labelled.clone())).collect();
    if awaits_workers(set) {
        places.push((ours, format!("{}={}", names::SET, set.name())));
    }
    let ((nodes, of_nodes), (mut pods, mut of_pods)) =
        futures::try_join!(fresh_nodes(client, &sets), fresh_pods(client, places))?;
    if sets.iter().any(|set| may_have_unlabelled_pods(set, &nodes, &pods)) {
        let (all, version) = fresh_pods(client, namespaces.into_iter().map(|all| (all, String::new()))).await?;
        pods.retain(|_, pod| pod.worker_of().is_some());
        pods.extend(all);
        of_pods = of_pods.max(version);
    }
    let peers =
        peers.into_iter().map(|set| Peer { cluster: assemble(ours, &set, nodes.clone(), &pods), set }).collect();
    Ok((assemble(ours, set, nodes, &pods), peers, Horizon { nodes: of_nodes, pods: of_pods }))
}

/// The views of the objects, and the highest version among them.
pub(super) async fn list<K, V>(api: Api<K>, labels: &str, view: impl Fn(K) -> Option<V>) -> Result<(Vec<V>, u64)>
where
    K: Resource + Clone + DeserializeOwned + Debug,
{
    let (mut views, mut version) = (Vec::new(), 0);
    let mut page = ListParams::default().labels(labels).limit(PAGE_SIZE);
    loop {
        let found = ask(api.list(&page)).await?;
        version = found.iter().map(|object| views::version(object.meta())).fold(version, u64::max);
        views.extend(found.items.into_iter().filter_map(&view));
        page.continue_token = found.metadata.continue_.filter(|token| !token.is_empty());
        if page.continue_token.is_none() {
            return Ok((views, version));
        }
    }
}

/// Only the selected ones, unless that leaves out one that a set has a record of.
async fn fresh_nodes(client: &Client, sets: &[&StaticPodSet]) -> Result<(Nodes, u64)> {
    let with = async |labels: &str| -> Result<(Nodes, u64)> {
        let view = |node: unparsed::Node| Some(Arc::new(views::node(node.parse()?)));
        let (mut nodes, version) = list(Api::all(client.clone()), labels, view).await?;
        nodes.sort_by(|a, b| a.facts.name.cmp(&b.facts.name));
        Ok((nodes, version))
    };
    let selectors: BTreeSet<_> = sets.iter().map(|set| Some(set.spec.selector().ok()?.to_string())).collect();
    if let [Some(labels)] = &Vec::from_iter(selectors)[..] {
        match with(labels).await {
            Ok(selected) if sets.iter().all(|set| has_every_record(set, &selected.0)) => return Ok(selected),
            // The API is stricter about a selector than the planner is.
            Err(error) if !error.has_code(400) => return Err(error),
            _ => {}
        }
    }
    with("").await
}

fn has_every_record(set: &StaticPodSet, nodes: &Nodes) -> bool {
    let listed: BTreeSet<_> = nodes.iter().map(|node| &node.uid).collect();
    set.known().nodes.iter().all(|record| listed.contains(&record.uid))
}

/// Each place is a namespace and a selector.
pub(super) async fn fresh_pods(
    client: &Client,
    places: impl IntoIterator<Item = (&str, String)>,
) -> Result<(Pods, u64)> {
    let view = |pod: unparsed::Pod| Some(((pod.namespace()?, pod.name_any()), PodView::of(pod)?));
    let mut lists = Vec::new();
    for (namespace, labels) in places {
        let api = Api::namespaced(client.clone(), namespace);
        lists.push(async move { list(api, &labels, view).await });
    }
    let (pods, versions): (Vec<_>, Vec<_>) = futures::future::try_join_all(lists).await?.into_iter().unzip();
    Ok((pods.into_iter().flatten().collect(), versions.into_iter().max().unwrap_or(0)))
}

/// A manifest that someone else wrote or edited may lack our label. Between two pods of our own, a
/// node has none for a moment.
fn may_have_unlabelled_pods(set: &StaticPodSet, nodes: &Nodes, labelled: &Pods) -> bool {
    let records: BTreeMap<_, _> = set.known().nodes.iter().map(|record| (&record.uid, record)).collect();
    let selector = set.spec.selector().ok();
    nodes.iter().filter(|node| !labelled.contains_key(&mirror_key(set, node))).any(|node| {
        match records.get(&node.uid) {
            Some(record) => record.state.change().is_none() || !matches!(record.manifest, Manifest::Ours(_)),
            None => selector.as_ref().is_some_and(|selector| selector.matches(&node.facts.labels)),
        }
    })
}

fn mirror_key(set: &StaticPodSet, node: &rollout::Node) -> Key {
    (set.pod_namespace().into(), names::mirror_pod(set.name(), &node.facts.name))
}

async fn fresh_peers(client: &Client, set: &StaticPodSet) -> Result<Vec<Arc<StaticPodSet>>> {
    if programs::settings(&set.spec).group.is_none() {
        return Ok(Vec::new());
    }
    let sets = ask(sets(client).list(&ListParams::default())).await?;
    Ok(sets
        .into_iter()
        .filter_map(|object| SetView::of(object).set.ok())
        .filter(|other| programs::are_of_one_group(set, other))
        .collect())
}

pub fn assemble(ours: &str, set: &StaticPodSet, nodes: Nodes, pods: &Pods) -> Cluster {
    let mirror = |node: &Arc<rollout::Node>| match pods.get(&mirror_key(set, node))? {
        PodView::Mirror(mirror) => Some((node.facts.name.clone(), mirror.clone())),
        PodView::Worker { .. } | PodView::Guard { .. } => None,
    };
    Cluster {
        mirrors: nodes.iter().filter_map(mirror).collect(),
        workers: workers_of(ours, set.name(), pods),
        neighbours: neighbours_of(set, pods),
        nodes,
        remarks: BTreeMap::new(),
    }
}

pub fn neighbours_of(set: &StaticPodSet, pods: &Pods) -> BTreeMap<String, rollout::Neighbours> {
    let own = |node: &str| key(set.pod_namespace(), &names::mirror_pod(set.name(), node));
    let is_down = |node: &str| matches!(pods.get(&own(node)), Some(PodView::Mirror(mirror)) if !mirror.ready);
    let on_probation = set.known().nodes.iter().filter(|node| matches!(node.state, State::OnProbation(_)));
    let mut neighbours: BTreeMap<_, _> =
        on_probation.filter(|node| is_down(&node.name)).map(|node| (node.name.clone(), BTreeMap::new())).collect();
    if neighbours.is_empty() {
        return neighbours;
    }
    for (name, pod) in in_namespace(set.pod_namespace(), pods) {
        if let PodView::Mirror(mirror) = pod
            && let Some(others) = neighbours.get_mut(&mirror.node).filter(|_| *name != own(&mirror.node))
        {
            others.insert(name.1.clone(), mirror.clone());
        }
    }
    neighbours
}

fn in_namespace<'a>(namespace: &str, pods: &'a Pods) -> impl Iterator<Item = (&'a Key, &'a PodView)> {
    pods.range(key(namespace, "")..).take_while(move |((of_pod, _), _)| of_pod == namespace)
}

pub fn workers_of(ours: &str, name: &str, pods: &Pods) -> BTreeMap<String, Arc<rollout::Worker>> {
    let worker = |((_, pod), view): (&Key, &PodView)| match view {
        PodView::Worker { set, worker } if set == name => Some((pod.clone(), worker.clone())),
        _ => None,
    };
    in_namespace(ours, pods).filter_map(worker).collect()
}
