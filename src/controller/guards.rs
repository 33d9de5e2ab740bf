//! Brings a set's drain guards, and their disruption budget, into line with the plan.

use super::{
    Context,
    cache::key,
    client::{Result, ask, ask_unless, post},
    pods,
    views::{GuardView, PodView},
    workers,
};
use crate::{
    api::{StaticPodSet, names},
    rollout::{Guard, Guards},
};
use futures::StreamExt;
use k8s_openapi::{
    api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec},
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use kube::{Api, ResourceExt, api::Patch};
use serde_json::json;
use std::collections::BTreeMap;

pub(super) fn budget_name(set: &str) -> String {
    format!("{set}.guard")
}

pub(super) fn budget_view(budget: PodDisruptionBudget) -> Option<(String, usize)> {
    let owner = budget.labels().get(names::SET_UID)?.clone();
    let Some(IntOrString::Int(minimum)) = budget.spec?.min_available else { return Some((owner, usize::MAX)) };
    Some((owner, minimum.try_into().ok()?))
}

fn existing(context: &Context, name: &str) -> BTreeMap<String, GuardView> {
    let own = |((namespace, pod), view): (&(String, String), &PodView)| match view {
        PodView::Guard { set, guard } if set == name && *namespace == context.namespace => {
            Some((pod.clone(), guard.clone()))
        }
        _ => None,
    };
    context.shared.lock().pods.rows.iter().filter_map(own).collect()
}

fn budgets(context: &Context) -> Api<PodDisruptionBudget> {
    Api::namespaced(context.client.clone(), &context.namespace)
}

fn cached_budget(context: &Context, set: &str) -> Option<(String, usize)> {
    context.shared.lock().budgets.rows.get(&key(&context.namespace, &budget_name(set))).cloned()
}

pub(super) async fn remove(context: &Context, set: &str) -> Result<()> {
    if cached_budget(context, set).is_some() {
        ask_unless(404, budgets(context).delete(&budget_name(set), &Default::default())).await?;
    }
    for (pod, _) in existing(context, set).iter().filter(|(_, guard)| !guard.deleting) {
        workers::delete(context, pod).await?;
    }
    Ok(())
}

pub(super) async fn sync(context: &Context, set: &StaticPodSet, wanted: Option<&Guards>) -> Result<()> {
    let Some(wanted) = wanted else { return remove(context, set.name()).await };
    let mut found = existing(context, set.name());
    let tending: Vec<_> = wanted.pods.iter().map(|guard| tend(context, set, guard, found.remove(&guard.pod))).collect();
    let mut results: Vec<_> = futures::stream::iter(tending).buffered(workers::AT_ONCE).collect().await;
    results.push(write_budget(context, set, wanted.min_serving).await);
    for (pod, _) in found.iter().filter(|(_, guard)| !guard.deleting) {
        results.push(workers::delete(context, pod).await);
    }
    results.into_iter().collect()
}

async fn tend(context: &Context, set: &StaticPodSet, guard: &Guard, found: Option<GuardView>) -> Result<()> {
    match found {
        None if guard.create => {
            let mut metadata = workers::owned_by(set, &guard.pod, "guard");
            metadata.labels.get_or_insert_default().insert(names::SERVING.into(), guard.serving.to_string());
            workers::create(context, metadata, pods::guard(&guard.node, &context.image)).await
        }
        None | Some(GuardView { deleting: true, .. }) => Ok(()),
        Some(found) if found.ended || found.set_uid != set.id() => workers::delete(context, &guard.pod).await,
        Some(found) if found.serving == guard.serving => Ok(()),
        Some(_) => {
            let metadata = json!({"labels": {names::SERVING: guard.serving.to_string()}});
            workers::patch_metadata(context, &context.namespace, &guard.pod, metadata).await
        }
    }
}

async fn write_budget(context: &Context, set: &StaticPodSet, minimum: usize) -> Result<()> {
    let (name, found) = (budget_name(set.name()), cached_budget(context, set.name()));
    if found == Some((set.id().into(), minimum)) {
        return Ok(());
    }
    let labels = [(names::SET, set.name()), (names::COMPONENT, "guard"), (names::SERVING, "true")];
    let spec = PodDisruptionBudgetSpec {
        min_available: Some(IntOrString::Int(minimum.try_into().unwrap_or(i32::MAX))),
        selector: Some(LabelSelector {
            match_labels: Some(labels.map(|(key, value)| (key.into(), value.into())).into()),
            ..Default::default()
        }),
        ..Default::default()
    };
    let budget =
        PodDisruptionBudget { metadata: workers::owned_by(set, &name, "guard"), spec: Some(spec), status: None };
    match found {
        None => ask_unless(409, budgets(context).create(&post(), &budget)).await.map(drop),
        Some(_) => ask(budgets(context).patch(&name, &Default::default(), &Patch::Merge(budget))).await.map(drop),
    }
}
