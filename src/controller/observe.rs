//! One set's view of the cluster, from the cache.

use super::{Context, api::Api};
use crate::{
    api::{StaticPodSet, Time, names},
    cluster::listing::{assemble, is_peer},
    rollout::{Cluster, Peer, Remark},
};
use std::sync::Arc;

pub(super) fn cached(context: &Context<impl Api>, set: &StaticPodSet) -> Cluster {
    let cache = context.shared.lock();
    assemble(&context.namespace, set, cache.nodes.rows.values().cloned().collect(), &cache.pods.rows)
}

pub(super) fn cached_sets(context: &Context<impl Api>) -> Vec<Arc<StaticPodSet>> {
    context.shared.lock().sets.rows.values().filter_map(|view| view.set.as_ref().ok()).cloned().collect()
}

pub(super) fn cached_peers(context: &Context<impl Api>, set: &StaticPodSet, sets: &[Arc<StaticPodSet>]) -> Vec<Peer> {
    let peers = sets.iter().filter(|other| is_peer(set, other));
    peers.map(|set| Peer { cluster: cached(context, set), set: set.clone() }).collect()
}

/// The kubelet's last warning about the node's pod. A failing probe is told of nowhere else.
pub(super) async fn remark(context: &Context<impl Api>, set: &StaticPodSet, node: &str, since: Time) -> Option<Remark> {
    let remarks = context.api.remarks(set.pod_namespace(), &names::mirror_pod(set.name(), node)).await.ok()?;
    remarks.into_iter().filter(|(time, _)| *time >= since).max().map(|(_, remark)| remark)
}
