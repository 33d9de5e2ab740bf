//! The sets and revisions in a cluster.

use super::{
    connection::Connection,
    ending::{Result, Trouble, refuse},
};
use crate::{
    api::{RevisionEntry, StaticPodSet, names},
    cluster::{
        client::{self, ask},
        files, listing,
        views::SetView,
    },
    revision::Snapshot,
};
use kube::{
    Client, ResourceExt,
    api::{DynamicObject, Patch, PatchParams},
};
use serde_json::Value;
use std::sync::Arc;

pub struct Remote {
    pub client: Client,
    /// The operator's.
    pub namespace: String,
    /// For the end of a suggested command.
    pub flags: String,
}

/// Also takes the forms that kubectl prints and reads, such as `sps/NAME`.
pub fn set_name(text: &str) -> std::result::Result<String, String> {
    let kinds = ["sps", "staticpodset", "staticpodsets"];
    let is_kind = |kind: &str| kinds.contains(&kind.trim_end_matches(".staticpod.dev").to_lowercase().as_str());
    let name = text.split_once('/').filter(|(kind, _)| is_kind(kind)).map_or(text, |(_, name)| name);
    if names::is_dns_label(name) { Ok(name.into()) } else { Err("a set's name is a DNS label".into()) }
}

pub fn readable(object: DynamicObject) -> Result<StaticPodSet> {
    let (name, has_status) = (object.name_any(), !object.data["status"].is_null());
    let set = SetView::of(object).set.ok().filter(|set| set.status.is_some() || !has_status);
    let set = set.ok_or_else(|| format!("this release cannot read the set {name}; upgrade the plugin"))?;
    Ok(Arc::unwrap_or_clone(set))
}

/// By its number or its name.
pub fn revision<'a>(set: &'a StaticPodSet, which: &str) -> Result<&'a RevisionEntry> {
    let entries = || set.known().revisions.iter();
    entries().rfind(|entry| entry.name == which || which.parse() == Ok(entry.number)).ok_or_else(|| {
        let numbers: Vec<_> = entries().map(|entry| entry.number.to_string()).collect();
        format!("{} has no revision {which}; it keeps these: {}", set.name(), numbers.join(", ")).into()
    })
}

impl Remote {
    pub async fn connect(connection: &Connection) -> Result<Self> {
        let (namespace, flags) = (connection.operator_namespace.clone(), connection.flags());
        Ok(Self { client: connection.client().await?, namespace, flags })
    }

    pub fn command(&self, words: &str) -> String {
        format!("kubectl staticpod {words}{}", self.flags)
    }

    pub async fn sets(&self) -> Result<Vec<StaticPodSet>> {
        let list = ask(listing::sets(&self.client).list(&Default::default())).await;
        list.map_err(|error| self.explain(error, ""))?.into_iter().map(readable).collect()
    }

    pub async fn set(&self, name: &str) -> Result<StaticPodSet> {
        readable(ask(listing::sets(&self.client).get(name)).await.map_err(|error| self.explain(error, name))?)
    }

    pub fn explain(&self, error: client::Error, name: &str) -> Trouble {
        match error {
            error if is_gone(&error, name) => {
                format!("there is no set {name}; list them with: {}", self.command("status")).into()
            }
            error if error.has_code(404) => {
                "this cluster has no StaticPodSets; install the operator first".to_owned().into()
            }
            error => error.into(),
        }
    }

    /// Patches a set by what it is now, and again if someone else wrote it first.
    pub async fn change(
        &self,
        name: &str,
        patch_for: impl AsyncFn(&StaticPodSet) -> Result<Value>,
    ) -> Result<StaticPodSet> {
        let manager = PatchParams { field_manager: Some("kubectl-staticpod".into()), ..PatchParams::default() };
        for _ in 0..20 {
            let set = self.set(name).await?;
            let mut patch = patch_for(&set).await?;
            patch["metadata"]["resourceVersion"] = set.resource_version().into();
            match ask(listing::sets(&self.client).patch(name, &manager, &Patch::Merge(patch))).await {
                Err(error) if error.has_code(409) => {}
                written => return readable(written?),
            }
        }
        refuse(format!("{name} keeps changing, and nothing was written; try again"))
    }

    pub async fn snapshot(&self, set: &StaticPodSet, revision: &str) -> Result<Snapshot> {
        if set.known().revisions.iter().any(|entry| entry.name == revision && entry.only_on_nodes) {
            return refuse(format!("{revision} is not stored, because the set was created with a pin to it"));
        }
        let secret = names::revision_secret(revision, set.id());
        let stored = files::stored(&self.client, &self.namespace, &secret).await?;
        Ok(stored.map_err(|cause| format!("{}/{secret}: {cause}; check --operator-namespace", self.namespace))?)
    }
}

/// An API server that is starting also answers 404, but does not name the object.
pub fn is_gone(error: &client::Error, name: &str) -> bool {
    error.has_code(404) && error.to_string().contains(&format!("\"{name}\""))
}
