//! Keeps the cache filled.

use super::{
    cache::{Cache, Shared, Stamp, Table},
    guards,
    tables::{BUDGETS, CONFIG_MAPS, NAMESPACES, NODES, OPERATORS, PODS, SECRETS, SETS, Watched},
};
use crate::{
    api::{Home, Time, names},
    cluster::{
        client::{Error, ask},
        listing, unparsed,
        views::{self, Key, PodView, SetView},
    },
};
use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{PartialObjectMeta, WatchEvent, WatchParams},
    runtime::watcher::{self, Event},
};
use serde::de::DeserializeOwned;
use std::{fmt::Debug, pin::pin, sync::Arc, time::Duration};

/// kube replaces a watch that is silent for 5 s longer than this, which is how a dead one is noticed.
const WATCH_SECONDS: u32 = 5;
/// A Secret's metadata can hold all of its content, in an annotation.
const PAGE_SIZE: u32 = 100;

struct Watch<K, V> {
    into: Watched<V>,
    api: Api<K>,
    view: fn(K) -> Option<V>,
}

pub(super) async fn watch_all(client: &Client, namespace: &str, shared: &Shared) {
    let sets = Watch { into: SETS, api: listing::sets(client), view: |object| Some(SetView::of(object)) };
    let nodes = Watch::<unparsed::Node, _> {
        into: NODES,
        api: Api::all(client.clone()),
        view: |node| Some(Arc::new(views::node(node.parse()?))),
    };
    // No selector finds the mirror pod of a manifest that someone else wrote or edited.
    let pods = Watch { into: PODS, api: Api::all(client.clone()), view: PodView::of };
    let operators = OPERATORS.into_iter().zip(Home::ALL).map(|(into, home)| {
        let api = Api::all_with(client.clone(), &home.resource());
        Watch { into, api, view: |operator| Some(views::operator(operator)) }.run(shared)
    });
    let budgets = Watch { into: BUDGETS, api: Api::namespaced(client.clone(), namespace), view: guards::budget_view };
    futures::join!(
        budgets.run(shared),
        sets.run(shared),
        nodes.run(shared),
        pods.run(shared),
        futures::future::join_all(operators),
        stamps::<Secret>(client, SECRETS).run(shared),
        stamps::<ConfigMap>(client, CONFIG_MAPS).run(shared),
        stamps::<Namespace>(client, NAMESPACES).run(shared),
    );
}

fn stamps<K: Resource<DynamicType = ()>>(client: &Client, into: Watched<Stamp>) -> Watch<PartialObjectMeta<K>, Stamp> {
    Watch {
        into,
        api: Api::all(client.clone()),
        view: |object| {
            Some(Stamp { version: object.resource_version()?, set: object.labels().get(names::SET).cloned() })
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
        loop {
            let error = tokio::select! {
                error = self.follow(shared) => Some(error),
                () = shared.relist.notified() => None,
            };
            (self.into.table)(&mut shared.lock()).filled = false;
            let Some(error) = error else { continue };
            let missing = error.has_code(404);
            let is_news = std::mem::replace(&mut (self.into.table)(&mut shared.lock()).is_unserved, missing) != missing;
            let is_optional = self.into.kind == "ClusterOperator";
            match self.into.kind {
                _ if missing && !is_news => {}
                _ if missing && is_optional => shared.update(Cache::enqueue_all),
                kind if missing => tracing::error!(
                    "the {kind} CRD is missing; install it with: kubectl apply --server-side -k deploy/kubernetes"
                ),
                kind => tracing::warn!("the watch of {kind} ended: {error}"),
            }
            tokio::time::sleep(Duration::from_secs(if missing { 10 } else { 1 })).await;
            // Most clusters lack one of its homes for good. A watch is the cheapest way to ask again.
            while missing && is_optional && self.is_still_unserved().await {
                tokio::time::sleep(Duration::from_secs(10)).await;
            }
        }
    }

    async fn is_still_unserved(&self) -> bool {
        let first_event = async {
            let events = self.api.watch(&WatchParams::default().timeout(1), "0").await?;
            pin!(events).next().await.transpose()
        };
        match ask(first_event).await {
            Ok(event) => matches!(event, Some(WatchEvent::Error(status)) if status.code == 404),
            Err(error) => error.has_code(404),
        }
    }

    async fn follow(&self, shared: &Shared) -> Error {
        let config = watcher::Config::default().timeout(WATCH_SECONDS).page_size(PAGE_SIZE);
        let mut events = pin!(watcher::watcher(self.api.clone(), config));
        let mut listed = Table::default();
        loop {
            match events.next().await {
                Some(Ok(Event::Init)) => listed = Table::default(),
                Some(Ok(Event::InitApply(object))) => {
                    let (key, row) = self.read(&mut listed, object);
                    listed.rows.extend(row.map(|row| (key, row)));
                }
                Some(Ok(Event::InitDone)) => shared.update(|cache| {
                    *(self.into.table)(cache) =
                        Table { filled: true, rows: std::mem::take(&mut listed.rows), ..listed };
                    cache.since = Time::now();
                    cache.enqueue_all();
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
            let (key, row) = self.read((self.into.table)(cache), object);
            self.into.apply(cache, key, row.filter(|_| exists));
        });
    }

    fn read(&self, table: &mut Table<V>, object: K) -> (Key, Option<V>) {
        table.position = table.position.max(views::version(object.meta()));
        ((object.namespace().unwrap_or_default(), object.name_any()), (self.view)(object))
    }
}
