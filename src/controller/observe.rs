//! One set's view of the cluster, from the cache.

use super::Context;
use crate::{
    api::{StaticPodSet, Time, names},
    cluster::{
        client::ask,
        listing::{assemble, is_peer},
        views,
    },
    rollout::{Cluster, Peer, Remark},
};
use k8s_openapi::api::core::v1::Event;
use kube::{Api, api::ListParams};

pub(super) fn cached(context: &Context, set: &StaticPodSet) -> Cluster {
    let cache = context.shared.lock();
    assemble(&context.namespace, set, cache.nodes.rows.values().cloned().collect(), &cache.pods.rows)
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

/// The kubelet's last warning about the node's pod. A failing probe is told of nowhere else.
pub(super) async fn remark(context: &Context, set: &StaticPodSet, node: &str, since: Time) -> Option<Remark> {
    let api = Api::<Event>::namespaced(context.client.clone(), set.pod_namespace());
    let about = format!("type=Warning,involvedObject.name={}", names::mirror_pod(set.name(), node));
    let events = ask(api.list(&ListParams::default().fields(&about))).await.ok()?;
    events.iter().filter_map(views::remark).filter(|(time, _)| *time >= since).max().map(|(_, remark)| remark)
}
