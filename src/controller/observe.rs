//! One set's view of the cluster, from the cache.

use super::{Context, api::Api};
use crate::{
    api::{StaticPodSet, Time, names},
    cluster::listing::{assemble, is_peer},
    rollout::{Cluster, Peer, Remark},
};

pub(super) fn cached(context: &Context<impl Api>, set: &StaticPodSet) -> Cluster {
    let cache = context.shared.lock();
    assemble(&context.namespace, set, cache.nodes.rows.values().cloned().collect(), &cache.pods.rows)
}

pub(super) fn cached_peers(context: &Context<impl Api>, set: &StaticPodSet) -> Vec<Peer> {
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

/// The kubelet's last warning about the node's pod. A failing probe is told of nowhere else.
pub(super) async fn remark(context: &Context<impl Api>, set: &StaticPodSet, node: &str, since: Time) -> Option<Remark> {
    let remarks = context.api.remarks(set.pod_namespace(), &names::mirror_pod(set.name(), node)).await.ok()?;
    remarks.into_iter().filter(|(time, _)| *time >= since).max().map(|(_, remark)| remark)
}
