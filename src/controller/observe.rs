//! One set's view of the cluster, from the cache.

use super::{Context, api::Api};
use crate::{
    api::{Run, StaticPodSet, Time, names},
    cluster::listing::assemble,
    programs,
    rollout::{Cluster, Peer, Remark, WorkerState},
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
    let peers = sets.iter().filter(|other| programs::are_of_one_group(set, other));
    peers.map(|set| Peer { cluster: cached(context, set), set: set.clone() }).collect()
}

/// The kubelet's last warnings about the first few tryouts that have not started, by their pods' names.
pub(super) async fn remarks_on_tryouts(
    context: &Context<impl Api>,
    set: &StaticPodSet,
    cluster: &Cluster,
) -> Vec<(String, Remark)> {
    let pods = set.known().nodes.iter().filter_map(|node| {
        let Run { tryout, job, .. } = node.tryout()?;
        let pod = names::worker_pod(tryout.role(), set.name(), &node.name, &job.id, job.tries);
        matches!(cluster.workers.get(&pod)?.state, WorkerState::Pending(_)).then_some(pod)
    });
    let mut remarks = Vec::new();
    for pod in Vec::from_iter(pods.take(3)) {
        remarks.extend(remark(context, &context.namespace, &pod, Time(0)).await.map(|remark| (pod, remark)));
    }
    remarks
}

/// The kubelet's last warning about a pod. A failing probe or mount is told of nowhere else.
pub(super) async fn remark(context: &Context<impl Api>, namespace: &str, pod: &str, since: Time) -> Option<Remark> {
    let remarks = context.api.remarks(namespace, pod).await.ok()?;
    remarks.into_iter().filter(|(time, _)| *time >= since).max().map(|(_, remark)| remark)
}
