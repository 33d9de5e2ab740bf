//! All that a set's loop asks of the world. `kubernetes` is the real one, and the simulator has another.

use crate::{
    api::{Home, Release, StaticPodSet, Time},
    cluster::{client::Result, files::Reader, listing::Horizon, views::SetView},
    rollout::{Cluster, Peer, Remark},
};
use kube::api::DynamicObject;
use serde_json::Value;
use std::time::Duration;

pub trait Api: Reader {
    fn now(&self) -> Time;
    /// It never jumps.
    fn uptime(&self) -> Duration;
    fn entropy(&self) -> u64;

    async fn set(&self, name: &str) -> Result<Option<SetView>>;
    async fn version_of_set(&self, name: &str) -> Result<u64>;
    /// Past every cache.
    async fn fresh_read(&self, ours: &str, set: &StaticPodSet) -> Result<(Cluster, Vec<Peer>, Horizon)>;
    /// That of whichever API server takes the request.
    async fn server_version(&self) -> Result<Option<Release>>;
    /// The kubelet's warnings about a pod.
    async fn remarks(&self, namespace: &str, pod: &str) -> Result<Vec<(Time, Remark)>>;

    /// A compare-and-swap. It is refused if the CRD would drop a field.
    async fn write_status(&self, set: &StaticPodSet) -> Result<StaticPodSet>;
    async fn write(&self, object: Object<'_>, verb: Verb) -> Result<DynamicObject>;

    /// `None` if the object is there already, or gone already.
    async fn ensure(&self, object: Object<'_>, verb: Verb) -> Result<Option<DynamicObject>> {
        let as_wanted = if matches!(verb, Verb::Create(_)) { 409 } else { 404 };
        match self.write(object, verb).await {
            Err(error) if error.has_code(as_wanted) => Ok(None),
            other => other.map(Some),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Set,
    Pod,
    Secret,
    DisruptionBudget,
    ClusterOperator(Home),
    Event,
}

#[derive(Clone, Copy)]
pub struct Object<'a> {
    pub kind: Kind,
    pub namespace: Option<&'a str>,
    pub name: &'a str,
}

// No Debug: it may hold a Secret.
#[derive(Clone)]
pub enum Verb {
    Create(Value),
    /// A create that stores nothing. If it is strict, an unknown field is an error.
    DryRun {
        object: Value,
        strict: bool,
    },
    Patch(Value),
    PatchStatus(Value),
    Delete,
    DeleteWithoutGrace,
}

impl Kind {
    pub fn named(self, name: &str) -> Object<'_> {
        Object { kind: self, namespace: None, name }
    }

    pub fn at<'a>(self, namespace: &'a str, name: &'a str) -> Object<'a> {
        Object { kind: self, namespace: Some(namespace), name }
    }
}
