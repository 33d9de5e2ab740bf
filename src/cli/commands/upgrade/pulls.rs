//! Has each node pull the new images, so that an upgrade never stops halfway for want of one.

use super::plan::Plan;
use crate::{
    api::{Report, StaticPodSet, names},
    cli::{ending::Result, remote::Remote},
    cluster::{
        client::{ask, ask_unless},
        containers, pod_specs,
    },
    revision::Images,
    rollout::WorkerState,
};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use serde_json::json;
use std::{collections::BTreeMap, time::Duration};
use tokio::time::{Instant, sleep};

const PATIENCE: Duration = Duration::from_secs(300);

/// Each image that a node cannot have, in words.
pub(super) async fn failures(plan: &Plan, sets: &[StaticPodSet], remote: &Remote) -> Result<Vec<String>> {
    let mut wanted = BTreeMap::<&str, Images>::new();
    // One with a per-node value is left to the operator's own pull.
    for step in plan.edits().filter(|step| step.is_a_new_image && !step.image.contains("$(")) {
        for set in sets.iter().filter(|set| set.name() == step.set) {
            let nodes = set.known().nodes.iter().filter(|node| !set.spec.strategy.skip_nodes.contains(&node.name));
            nodes.for_each(|node| {
                _ = wanted.entry(&node.name).or_default().of_containers.insert(step.image.clone(), false)
            });
        }
    }
    let (api, mut pods) = (Api::<Pod>::namespaced(remote.client.clone(), &remote.namespace), Vec::new());
    let outcome = async {
        for (node, images) in &wanted {
            let pod = puller(node, images)?;
            // An interrupted run may have left one.
            ask_unless(404, api.delete(&pod.name_any(), &kube::api::DeleteParams::default().grace_period(0))).await?;
            pods.push((*node, ask(api.create(&Default::default(), &pod)).await?.name_any()));
        }
        let (end, mut failures) = (Instant::now() + PATIENCE, Vec::new());
        for (node, name) in &pods {
            failures.extend(failure(&api, name, end).await?.map(|why| format!("{node} cannot get an image: {why}")));
        }
        Ok(failures)
    }
    .await;
    for (_, name) in &pods {
        _ = ask(api.delete(name, &Default::default())).await;
    }
    outcome
}

fn puller(node: &str, images: &Images) -> Result<Pod> {
    let mut spec = pod_specs::puller(node, images);
    spec["activeDeadlineSeconds"] = json!(PATIENCE.as_secs() * 2);
    // A long name is cut short, and the end of a node's name tells it from the others.
    let name = names::worker_pod(names::PULLER, "upgrade", &node[node.len().saturating_sub(40)..], "of", 1);
    let metadata =
        json!({"name": name, "labels": {names::MANAGED_BY: "kubectl-staticpod", names::COMPONENT: names::PULLER}});
    Ok(serde_json::from_value(json!({"metadata": metadata, "spec": spec})).map_err(|error| error.to_string())?)
}

async fn failure(api: &Api<Pod>, name: &str, end: Instant) -> Result<Option<String>> {
    loop {
        let pod = ask(api.get(name)).await?;
        match containers::puller(&pod, &pod.status.clone().unwrap_or_default()) {
            WorkerState::Pulled => return Ok(None),
            WorkerState::CannotPull(why) | WorkerState::Reported(Report::Failed(why)) => return Ok(Some(why)),
            _ if Instant::now() > end => return Ok(Some("the pull has not ended within five minutes".into())),
            _ => sleep(Duration::from_millis(500)).await,
        }
    }
}
