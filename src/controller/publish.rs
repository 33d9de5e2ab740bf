//! What others read besides the set's status: its events and its ClusterOperator.

use super::{
    Context,
    api::{Api, Kind, Verb},
    workers,
};
use crate::{
    api::{Cause, Home, StaticPodSet, Status, Time, names},
    cluster::{
        client::Result,
        views::{self, Operator, key},
    },
    conditions,
    rollout::Event,
};
use kube::{Resource, api::ApiResource};
use serde_json::json;
use std::time::Duration;

/// A batch of a fleet's nodes would otherwise flood etcd. The log has them all.
const MAX_EVENTS_PER_PASS: usize = 20;
/// How often a ClusterOperator is told how far a rollout has got. Any other news is written at once.
const PROGRESS_EVERY: Duration = Duration::from_secs(5);

/// kube's recorder is not used, because it merges events whose text differs.
#[derive(Clone, Default)]
pub(super) struct Events {
    /// Each with its name's number, and its time.
    unsent: Vec<(i64, Time, Event)>,
    last_number: i64,
    /// What has been told of a status that cannot be written.
    stalled_by: Option<Cause>,
}

impl Events {
    /// For a status that has been written.
    pub fn add(&mut self, context: &Context<impl Api>, set: &StaticPodSet, events: Vec<Event>) {
        let now = context.api.now();
        for event in events {
            tracing::info!(reason = event.reason, "{}", event.message);
            context.shared.lock().tallies.count(set.name(), &event);
            self.last_number = now.0.saturating_mul(1_000_000).max(self.last_number.saturating_add(1));
            self.unsent.push((self.last_number, now, event));
        }
        if self.unsent.len() > MAX_EVENTS_PER_PASS {
            self.unsent.sort_by_key(|(.., event)| !event.warning);
            self.unsent.truncate(MAX_EVENTS_PER_PASS);
        }
        self.stalled_by = None;
    }

    pub async fn send(&mut self, context: &Context<impl Api>, set: &StaticPodSet) -> Result<()> {
        while let Some((number, time, Event { warning, reason, message })) = self.unsent.first() {
            let (name, time) = (format!("{}.{number:x}", set.name()), time.whole_seconds());
            let event = json!({
                "apiVersion": "v1", "kind": "Event", "metadata": {"name": name},
                "involvedObject": set.object_ref(&()), "source": {"component": names::OPERATOR},
                "type": if *warning { "Warning" } else { "Normal" }, "reason": reason, "message": message,
                "firstTimestamp": time, "lastTimestamp": time, "count": 1,
            });
            // That is where the events of a cluster-scoped object must be.
            context.api.ensure(Kind::Event.at("default", &name), Verb::Create(event)).await?;
            self.unsent.remove(0);
        }
        Ok(())
    }

    /// Says that the status is refused, wherever that can be said. An older CRD still takes the conditions.
    pub async fn stall(&mut self, context: &Context<impl Api>, set: &StaticPodSet, cause: Cause) {
        let cause = self.stalled_by.clone().unwrap_or_else(|| {
            let event = Event { warning: true, reason: cause.reason.to_string(), message: cause.message.clone() };
            self.add(context, set, vec![event]);
            self.stalled_by.insert(cause).clone()
        });
        let conditions = conditions::stalled(&set.known().conditions, &cause, context.api.now());
        if conditions != set.known().conditions {
            let patch = Verb::PatchStatus(json!({"status": {"conditions": conditions}}));
            _ = context.api.write(Kind::Set.named(set.name()), patch).await;
        }
        _ = self.send(context, set).await;
        _ = cluster_operator(context, set, &Status { conditions, ..set.known().clone() }, &mut None).await;
    }
}

/// The first home that the API serves. `None` if there is none, or we do not know yet.
fn home(context: &Context<impl Api>) -> Option<Home> {
    let cache = context.shared.lock();
    let (home, table) = Home::ALL.into_iter().zip(&cache.operators).find(|(_, table)| !table.is_unserved)?;
    table.filled.then_some(home)
}

fn existing(context: &Context<impl Api>, set: &StaticPodSet, home: Home) -> Option<Operator> {
    let table = &context.shared.lock().operators[home as usize];
    table.rows.get(&key("", set.name())).filter(|_| table.filled).cloned()
}

pub(super) fn conflict(context: &Context<impl Api>, set: &StaticPodSet) -> Option<String> {
    (set.spec.cluster_operator && existing(context, set, home(context)?) == Some(Operator::Foreign)).then(|| {
        format!(
            "the ClusterOperator {} belongs to someone else, and is left alone; set spec.clusterOperator to false",
            set.name()
        )
    })
}

/// `written_at` is the uptime of the last write. Gives the time until one that it has put off.
pub(super) async fn cluster_operator(
    context: &Context<impl Api>,
    set: &StaticPodSet,
    status: &Status,
    written_at: &mut Option<Duration>,
) -> Result<Option<Duration>> {
    let Some(home) = home(context) else { return Ok(None) };
    let (api, object) = (&context.api, Kind::ClusterOperator(home).named(set.name()));
    // One that was published before OpenShift's group was there would never change again.
    if home == Home::OpenShift && matches!(existing(context, set, Home::Ours), Some(Operator::Ours { .. })) {
        api.ensure(Kind::ClusterOperator(Home::Ours).named(set.name()), Verb::Delete).await?;
    }
    let metadata = workers::owned_by(set, set.name(), "status");
    let wanted = conditions::operator_status(set, status, &context.namespace);
    match existing(context, set, home) {
        Some(Operator::Foreign) => return Ok(None),
        None if !set.spec.cluster_operator => return Ok(None),
        None => {
            let ApiResource { api_version, kind, .. } = home.resource();
            let empty = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": {}});
            if api.ensure(object, Verb::Create(empty)).await?.is_none() {
                // It may be someone else's. The watch will tell.
                return Ok(None);
            }
        }
        Some(Operator::Ours { .. }) if !set.spec.cluster_operator => {
            return api.ensure(object, Verb::Delete).await.map(|_| None);
        }
        Some(Operator::Ours { owner, status: shown }) => {
            if owner.as_deref() != Some(set.id()) {
                api.write(object, Verb::Patch(json!({"metadata": metadata}))).await?;
            }
            if shown == wanted {
                return Ok(None);
            }
            let rest = written_at.map_or(Duration::ZERO, |time| (time + PROGRESS_EVERY).saturating_sub(api.uptime()));
            if !rest.is_zero() && conditions::is_mere_progress(status, &shown, &wanted) {
                return Ok(Some(rest));
            }
        }
    }
    let patch = json!({"status": {"conditions": wanted.conditions, "versions": wanted.versions, "relatedObjects": wanted.related_objects}});
    let written = api.ensure(object, Verb::PatchStatus(patch)).await?;
    // The next pass may come before the watch has told of this write.
    if let Some((row, written)) =
        context.shared.lock().operators[home as usize].rows.get_mut(&key("", set.name())).zip(written)
    {
        *row = views::operator(written);
    }
    *written_at = Some(api.uptime());
    Ok(None)
}
