//! What others read besides the set's status: its events and its ClusterOperator.

use super::{Context, workers};
use crate::{
    api::{ClusterOperator, OperatorSpec, StaticPodSet, Status, names},
    cluster::{
        client::{Result, ask, ask_unless, post},
        views::{self, Operator, key},
    },
    conditions, rollout,
};
use k8s_openapi::{
    api::core::v1::{Event, EventSource},
    apimachinery::pkg::apis::meta::v1::Time,
    jiff::Timestamp,
};
use kube::{
    Api, Resource,
    api::{ObjectMeta, Patch},
};
use serde_json::json;

/// A batch of a fleet's nodes would otherwise flood etcd. The log has them all.
const MAX_EVENTS_PER_PASS: usize = 20;

/// kube's recorder is not used, because it merges events whose text differs.
pub(super) fn events(context: &Context, set: &StaticPodSet, mut events: Vec<rollout::Event>) {
    for event in &events {
        tracing::info!(reason = event.reason, "{}", event.message);
        context.shared.lock().tallies.count(set.name(), event);
    }
    if events.len() > MAX_EVENTS_PER_PASS {
        events.sort_by_key(|event| !event.warning);
        events.truncate(MAX_EVENTS_PER_PASS);
    }
    // That is where the events of a cluster-scoped object must be.
    let api = Api::<Event>::namespaced(context.client.clone(), "default");
    let (regarding, name) = (set.object_ref(&()), set.name().to_owned());
    tokio::spawn(async move {
        for rollout::Event { warning, reason, message } in events {
            let now = Timestamp::now();
            let event = Event {
                metadata: ObjectMeta {
                    name: Some(format!("{name}.{:x}", now.as_nanosecond())),
                    ..ObjectMeta::default()
                },
                involved_object: regarding.clone(),
                type_: Some(if warning { "Warning" } else { "Normal" }.into()),
                reason: Some(reason),
                message: Some(message),
                source: Some(EventSource { component: Some(names::OPERATOR.into()), host: None }),
                first_timestamp: Some(Time(now)),
                last_timestamp: Some(Time(now)),
                count: Some(1),
                ..Event::default()
            };
            if let Err(error) = ask(api.create(&post(), &event)).await {
                tracing::warn!("cannot record an event of {name}: {error}");
            }
        }
    });
}

/// `None` without the CRD.
fn existing(context: &Context, set: &StaticPodSet) -> Option<Option<Operator>> {
    let cache = context.shared.lock();
    cache.operators.filled.then(|| cache.operators.rows.get(&key("", set.name())).cloned())
}

pub(super) fn conflict(context: &Context, set: &StaticPodSet) -> Option<String> {
    (set.spec.cluster_operator && existing(context, set)? == Some(Operator::Foreign)).then(|| {
        format!(
            "the ClusterOperator {} belongs to someone else, and is left alone; set spec.clusterOperator to false",
            set.name()
        )
    })
}

pub(super) async fn cluster_operator(context: &Context, set: &StaticPodSet, status: &Status) -> Result<()> {
    let api = Api::<ClusterOperator>::all(context.client.clone());
    let metadata = workers::owned_by(set, set.name(), "status");
    let wanted = conditions::operator_status(set, status, &context.namespace);
    match existing(context, set) {
        None | Some(Some(Operator::Foreign)) => return Ok(()),
        Some(None) if !set.spec.cluster_operator => return Ok(()),
        Some(None) => {
            let created = ask_unless(
                409,
                api.create(&post(), &ClusterOperator { metadata, spec: OperatorSpec {}, status: None }),
            )
            .await?;
            if created.is_none() {
                // It may be someone else's. The watch will tell.
                return Ok(());
            }
        }
        Some(Some(Operator::Ours { .. })) if !set.spec.cluster_operator => {
            return ask_unless(404, api.delete(set.name(), &Default::default())).await.map(drop);
        }
        Some(Some(Operator::Ours { owner, status })) => {
            if owner.as_deref() != Some(set.id()) {
                ask(api.patch(set.name(), &Default::default(), &Patch::Merge(json!({"metadata": metadata})))).await?;
            }
            if status == wanted {
                return Ok(());
            }
        }
    }
    let patch = json!({"status": {"conditions": wanted.conditions, "versions": wanted.versions, "relatedObjects": wanted.related_objects}});
    let written = ask_unless(404, api.patch_status(set.name(), &Default::default(), &Patch::Merge(patch))).await?;
    // The next pass may come before the watch has told of this write.
    if let Some((row, written)) = context.shared.lock().operators.rows.get_mut(&key("", set.name())).zip(written) {
        *row = views::operator(written);
    }
    Ok(())
}
