//! Brings a set's drain guards, and their disruption budget, into line with the plan.

use super::{
    Context,
    api::{Api, Kind, Verb},
    pods, workers,
};
use crate::{
    api::{StaticPodSet, names},
    cluster::{
        client::Result,
        views::{GuardView, PodView, key},
    },
    rollout::{Guard, Guards, Stage},
};
use futures::StreamExt;
use k8s_openapi::{
    api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec},
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use kube::ResourceExt;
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

fn existing(context: &Context<impl Api>, name: &str) -> BTreeMap<String, GuardView> {
    let own = |((namespace, pod), view): (&(String, String), &PodView)| match view {
        PodView::Guard { set, guard } if set == name && *namespace == context.namespace => {
            Some((pod.clone(), guard.clone()))
        }
        _ => None,
    };
    context.shared.lock().pods.rows.iter().filter_map(own).collect()
}

fn cached_budget(context: &Context<impl Api>, set: &str) -> Option<(String, usize)> {
    context.shared.lock().budgets.rows.get(&key(&context.namespace, &budget_name(set))).cloned()
}

pub(super) async fn remove(context: &Context<impl Api>, set: &str) -> Result<()> {
    if cached_budget(context, set).is_some() {
        context.api.ensure(Kind::DisruptionBudget.at(&context.namespace, &budget_name(set)), Verb::Delete).await?;
    }
    for (pod, _) in existing(context, set).iter().filter(|(_, guard)| !guard.deleting) {
        workers::delete(context, pod, Stage::MayRun).await?;
    }
    Ok(())
}

pub(super) async fn sync(context: &Context<impl Api>, set: &StaticPodSet, wanted: Option<&Guards>) -> Result<()> {
    let Some(wanted) = wanted else { return remove(context, set.name()).await };
    let mut found = existing(context, set.name());
    let to_touch = needs_a_recount(wanted, &found);
    let syncing: Vec<_> =
        wanted.pods.iter().map(|guard| sync_one(context, set, guard, found.remove(&guard.pod))).collect();
    let mut results: Vec<_> = futures::stream::iter(syncing).buffered(workers::AT_ONCE).collect().await;
    if let Some(pod) = to_touch {
        results.push(workers::nudge(context, &context.namespace, pod, &context.api.now().0.to_string()).await);
    }
    results.push(write_budget(context, set, wanted.min_serving).await);
    for (pod, _) in found.iter().filter(|(_, guard)| !guard.deleting) {
        results.push(workers::delete(context, pod, Stage::MayRun).await);
    }
    results.into_iter().collect()
}

/// Kubernetes does not count a budget again when a pod leaves its selector, only when a pod in it
/// changes. So the last change must be to a guard that counts, and this names one unless it was.
fn needs_a_recount<'a>(wanted: &'a Guards, found: &BTreeMap<String, GuardView>) -> Option<&'a str> {
    let present = || wanted.pods.iter().filter_map(|guard| Some((guard, found.get(&guard.pod)?)));
    let is_leaving = present().any(|(guard, view)| view.serving && !guard.serving);
    let has_left = found.values().max_by_key(|view| view.version).is_some_and(|newest| !newest.serving);
    let (guard, _) = present().find(|(guard, view)| guard.serving && !view.deleting)?;
    (is_leaving || has_left).then_some(&guard.pod)
}

async fn sync_one(
    context: &Context<impl Api>,
    set: &StaticPodSet,
    guard: &Guard,
    found: Option<GuardView>,
) -> Result<()> {
    match found {
        None if guard.create => {
            let mut metadata = workers::owned_by(set, &guard.pod, "guard");
            metadata.labels.get_or_insert_default().insert(names::SERVING.into(), guard.serving.to_string());
            workers::create(context, metadata, pods::guard(&guard.node, &context.image)).await.map(drop)
        }
        None | Some(GuardView { deleting: true, .. }) => Ok(()),
        Some(found) if found.ended || found.set_uid != set.id() => {
            workers::delete(context, &guard.pod, Stage::MayRun).await
        }
        Some(found) if found.serving == guard.serving => Ok(()),
        Some(_) => {
            let metadata = json!({"labels": {names::SERVING: guard.serving.to_string()}});
            workers::patch_metadata(context, &context.namespace, &guard.pod, metadata).await
        }
    }
}

async fn write_budget(context: &Context<impl Api>, set: &StaticPodSet, minimum: usize) -> Result<()> {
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
    let verb = if found.is_some() { Verb::Patch } else { Verb::Create };
    context.api.ensure(Kind::DisruptionBudget.at(&context.namespace, &name), verb(json!(budget))).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guard_that_counts_is_touched_until_it_is_newer_than_one_that_has_stopped() {
        let guard = |pod: &str, serving| Guard { pod: pod.into(), node: pod.into(), serving, create: true };
        let wanted = Guards { min_serving: 1, pods: vec![guard("down", false), guard("up", true)] };
        let view =
            |serving, version| GuardView { set_uid: "set".into(), version, serving, deleting: false, ended: false };
        for (down, touched) in [(view(true, 1), Some("up")), (view(false, 3), Some("up")), (view(false, 1), None)] {
            assert_eq!(
                needs_a_recount(&wanted, &[("down".into(), down), ("up".into(), view(true, 2))].into()),
                touched
            );
        }
    }
}
