//! Keeps the cache filled.

use super::{
    cache::{Cache, Shared, Stamp, Table},
    guards,
};
use crate::{
    api::{ClusterOperator, Time, names},
    cluster::{
        client::Error,
        listing, unparsed,
        views::{self, Key, Operator, PodView, SetView},
    },
};
use futures::StreamExt;
use k8s_openapi::api::{
    core::v1::{ConfigMap, Namespace, Secret},
    policy::v1::PodDisruptionBudget,
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DynamicObject, PartialObjectMeta},
    core::DeserializeGuard,
    runtime::watcher::{self, Event},
};
use serde::de::DeserializeOwned;
use std::{fmt::Debug, pin::pin, sync::Arc, time::Duration};

/// kube replaces a watch that is silent for 5 s longer than this, which is how a dead one is noticed.
const WATCH_SECONDS: u32 = 5;
/// A Secret's metadata can hold all of its content, in an annotation.
const PAGE_SIZE: u32 = 100;

struct Watch<K, V> {
    kind: &'static str,
    api: Api<K>,
    table: fn(&mut Cache) -> &mut Table<V>,
    view: fn(K) -> Option<V>,
    stir: fn(&mut Cache, &Key, &V),
}

pub(super) async fn watch_all(client: &Client, namespace: &str, shared: &Shared) {
    let sets = Watch::<DynamicObject, SetView> {
        kind: "StaticPodSet",
        api: listing::sets(client),
        table: |cache| &mut cache.sets,
        view: |object| Some(SetView::of(object)),
        stir: stir_namesake,
    };
    let nodes = Watch::<unparsed::Node, _> {
        kind: "Node",
        api: Api::all(client.clone()),
        table: |cache| &mut cache.nodes,
        view: |node| Some(Arc::new(views::node(node.parse()?))),
        stir: |cache, _, _| cache.stir_sets(|_| true),
    };
    // No selector finds the mirror pod of a manifest that someone else wrote or edited.
    let pods = Watch::<unparsed::Pod, _> {
        kind: "Pod",
        api: Api::all(client.clone()),
        table: |cache| &mut cache.pods,
        view: PodView::of,
        stir: |cache, (_, name), pod| match pod.worker_of() {
            Some(set) => drop(cache.stirred.insert(set.into())),
            None => cache.stir_sets(|set| name.starts_with(set)),
        },
    };
    let operators = Watch::<DeserializeGuard<ClusterOperator>, _> {
        kind: "ClusterOperator",
        api: Api::all(client.clone()),
        table: |cache| &mut cache.operators,
        view: |operator| Some(operator.0.map_or(Operator::Foreign, views::operator)),
        stir: stir_namesake,
    };
    let budgets = Watch::<PodDisruptionBudget, _> {
        kind: "PodDisruptionBudget",
        api: Api::namespaced(client.clone(), namespace),
        table: |cache| &mut cache.budgets,
        view: guards::budget_view,
        stir: |cache, (_, name), _| cache.stir_sets(|set| *name == guards::budget_name(set)),
    };
    futures::join!(
        budgets.run(shared),
        sets.run(shared),
        nodes.run(shared),
        pods.run(shared),
        operators.run(shared),
        stamps::<Secret>(client, "Secret", |cache| &mut cache.secrets).run(shared),
        stamps::<ConfigMap>(client, "ConfigMap", |cache| &mut cache.config_maps).run(shared),
        stamps::<Namespace>(client, "Namespace", |cache| &mut cache.namespaces).run(shared),
    );
}

fn stir_namesake<V>(cache: &mut Cache, (_, name): &Key, _: &V) {
    cache.stirred.insert(name.clone());
}

fn stamps<K: Resource<DynamicType = ()>>(
    client: &Client,
    kind: &'static str,
    table: fn(&mut Cache) -> &mut Table<Stamp>,
) -> Watch<PartialObjectMeta<K>, Stamp> {
    Watch {
        kind,
        api: Api::all(client.clone()),
        table,
        view: |object| {
            Some(Stamp { version: object.resource_version()?, set: object.labels().get(names::SET).cloned() })
        },
        stir: |cache, key, stamp| {
            let interested = cache.interests.iter().filter(|(_, keys)| keys.contains(key)).map(|(set, _)| set);
            cache.stirred.extend(interested.chain(&stamp.set).cloned());
        },
    }
}

impl<K, V> Watch<K, V>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
    V: Clone + PartialEq,
{
    /// Any error leads to a new list. A resumed watch would wait for ever on a restored etcd,
    /// whose versions have gone back.
    async fn run(self, shared: &Shared) {
        let mut missing_before = false;
        loop {
            let error = tokio::select! {
                error = self.follow(shared) => Some(error),
                () = shared.relist.notified() => None,
            };
            (self.table)(&mut shared.lock()).filled = false;
            let Some(error) = error else { continue };
            let missing = error.has_code(404);
            match self.kind {
                _ if missing && missing_before => {}
                "ClusterOperator" if missing => tracing::info!("there is no ClusterOperator CRD, so none is published"),
                kind if missing => tracing::error!(
                    "the {kind} CRD is missing; install it with: kubectl apply --server-side -k deploy/kubernetes"
                ),
                kind => tracing::warn!("the watch of {kind} ended: {error}"),
            }
            missing_before = missing;
            tokio::time::sleep(Duration::from_secs(if missing { 10 } else { 1 })).await;
        }
    }

    async fn follow(&self, shared: &Shared) -> Error {
        let config = watcher::Config::default().timeout(WATCH_SECONDS).page_size(PAGE_SIZE);
        let mut events = pin!(watcher::watcher(self.api.clone(), config));
        let mut listed = Table::default();
        loop {
            match events.next().await {
                Some(Ok(Event::Init)) => listed = Table::default(),
                Some(Ok(Event::InitApply(object))) => drop(self.record(&mut listed, object, true)),
                Some(Ok(Event::InitDone)) => shared.update(|cache| {
                    *(self.table)(cache) = Table { filled: true, rows: std::mem::take(&mut listed.rows), ..listed };
                    cache.since = Time::now();
                    cache.stir_all();
                }),
                Some(Ok(Event::Apply(object))) => self.apply(shared, object, true),
                Some(Ok(Event::Delete(object))) => self.apply(shared, object, false),
                Some(Err(
                    watcher::Error::InitialListFailed(error)
                    | watcher::Error::WatchStartFailed(error)
                    | watcher::Error::WatchFailed(error),
                )) => return error.into(),
                Some(Err(error)) => return Error::Unanswered(error.to_string()),
                None => return Error::Unanswered("the stream ended".into()),
            }
        }
    }

    fn apply(&self, shared: &Shared, object: K, exists: bool) {
        shared.update(|cache| {
            if let Some((key, row)) = self.record((self.table)(cache), object, exists) {
                (self.stir)(cache, &key, &row);
            }
        });
    }

    /// Returns the row if our view of it changed, so that a heartbeat wakes nobody.
    fn record(&self, table: &mut Table<V>, object: K, exists: bool) -> Option<(Key, V)> {
        table.position = table.position.max(views::version(object.meta()));
        let key = (object.namespace().unwrap_or_default(), object.name_any());
        let changed = match (self.view)(object).filter(|_| exists) {
            Some(row) => (table.rows.insert(key.clone(), row.clone()).as_ref() != Some(&row)).then_some(row),
            None => table.rows.remove(&key),
        };
        changed.map(|row| (key, row))
    }
}
