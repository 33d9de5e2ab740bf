//! The real API server, and the real clock.

use super::api::{Api, Kind, Object, Verb};
use crate::{
    api::{Release, StaticPodSet, Time},
    cluster::{
        client::{Result, ask, post},
        files::{Keys, Reader},
        landscape,
        listing::{self, Horizon, sets},
        views::{self, SetView},
    },
    revision::SourceKind,
    rollout::{Cluster, Peer, Remark},
};
use k8s_openapi::api::{
    core::v1::{Event, Pod, Secret},
    policy::v1::PodDisruptionBudget,
};
use kube::{
    Client, Resource,
    api::{DeleteParams, DynamicObject, ListParams, Patch, PostParams, Request},
    core::request,
};
use serde::{Serialize, de::DeserializeOwned};
use std::time::{Duration, Instant};

pub(super) struct Kubernetes {
    pub client: Client,
    pub started: Instant,
}

pub(super) fn entropy() -> u64 {
    getrandom::u64().unwrap_or_else(|_| Time::now().0.unsigned_abs())
}

impl Reader for Kubernetes {
    async fn keys(&self, namespace: &str, kind: SourceKind, name: &str) -> Result<Option<(String, Keys)>> {
        self.client.keys(namespace, kind, name).await
    }
}

impl Api for Kubernetes {
    fn now(&self) -> Time {
        Time::now()
    }

    fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    fn entropy(&self) -> u64 {
        entropy()
    }

    async fn set(&self, name: &str) -> Result<Option<SetView>> {
        Ok(ask(sets(&self.client).get_opt(name)).await?.map(SetView::of))
    }

    async fn version_of_set(&self, name: &str) -> Result<u64> {
        Ok(views::version(&ask(sets(&self.client).get_metadata(name)).await?.metadata))
    }

    async fn fresh_read(&self, ours: &str, set: &StaticPodSet) -> Result<(Cluster, Vec<Peer>, Horizon)> {
        listing::fresh(&self.client, ours, set).await
    }

    async fn server_version(&self) -> Result<Option<Release>> {
        landscape::server_version(&self.client).await
    }

    async fn remarks(&self, namespace: &str, pod: &str) -> Result<Vec<(Time, Remark)>> {
        let about = ListParams::default().fields(&format!("type=Warning,involvedObject.name={pod}"));
        let events = ask(kube::Api::<Event>::namespaced(self.client.clone(), namespace).list(&about)).await?;
        Ok(events.iter().filter_map(views::remark).collect())
    }

    async fn write_status(&self, set: &StaticPodSet) -> Result<StaticPodSet> {
        let request =
            collection(Kind::Set.named(set.name())).replace_subresource("status", set.name(), &post(), body(set)?);
        self.send(request, Some("Strict")).await
    }

    async fn write(&self, object: Object<'_>, verb: Verb) -> Result<DynamicObject> {
        let (of, name, plain) = (collection(object), object.name, &Default::default());
        let (request, validation) = match verb {
            Verb::Create(object) => (of.create(&post(), body(&object)?), None),
            Verb::DryRun { object, strict } => {
                let validation = if strict { "Strict" } else { "Ignore" };
                (of.create(&PostParams { dry_run: true, ..post() }, body(&object)?), Some(validation))
            }
            Verb::Patch(patch) if object.kind == Kind::Pod => {
                (of.patch_metadata(name, plain, &Patch::Merge(patch)), None)
            }
            Verb::Patch(patch) => (of.patch(name, plain, &Patch::Merge(patch)), None),
            Verb::PatchStatus(patch) => (of.patch_subresource("status", name, plain, &Patch::Merge(patch)), None),
            Verb::Delete => (of.delete(name, &Default::default()), None),
            Verb::DeleteWithoutGrace => (of.delete(name, &DeleteParams::default().grace_period(0)), None),
        };
        self.send(request, validation).await
    }
}

impl Kubernetes {
    /// kube's parameters have no fieldValidation for a create or a replace.
    async fn send<T: DeserializeOwned>(
        &self,
        request: std::result::Result<axum::http::Request<Vec<u8>>, request::Error>,
        validation: Option<&str>,
    ) -> Result<T> {
        let mut request = request.map_err(kube::Error::BuildRequest)?;
        if let Some(validation) = validation {
            let uri = format!("{}&fieldValidation={validation}", request.uri());
            *request.uri_mut() = TryFrom::try_from(uri).map_err(|error| kube::Error::HttpError(From::from(error)))?;
        }
        ask(self.client.request(request)).await
    }
}

fn body(object: &impl Serialize) -> kube::Result<Vec<u8>> {
    serde_json::to_vec(object).map_err(kube::Error::SerdeError)
}

fn collection(Object { kind, namespace, .. }: Object) -> Request {
    let path = match kind {
        Kind::Set => StaticPodSet::url_path,
        Kind::Pod => Pod::url_path,
        Kind::Secret => Secret::url_path,
        Kind::DisruptionBudget => PodDisruptionBudget::url_path,
        Kind::ClusterOperator(home) => return Request::new(DynamicObject::url_path(&home.resource(), None)),
        Kind::Event => Event::url_path,
    };
    Request::new(path(&(), namespace))
}
