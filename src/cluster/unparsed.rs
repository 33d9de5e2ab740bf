//! Nodes and pods with their spec and status left as text. Most pods are nothing to us, and one
//! object that cannot be parsed must not end a whole list or watch.

use k8s_openapi::{
    api::core::v1 as core,
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time},
    jiff::Timestamp,
};
use kube::Resource;
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::value::RawValue;
use std::collections::BTreeMap;

type Text = Option<Box<RawValue>>;

#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = core::Node)]
pub struct Node {
    #[serde(deserialize_with = "without_managed_fields")]
    metadata: ObjectMeta,
    spec: Text,
    status: Text,
}

#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = core::Pod)]
pub struct Pod {
    #[serde(deserialize_with = "without_managed_fields")]
    metadata: ObjectMeta,
    spec: Text,
    status: Text,
}

impl Node {
    pub fn parse(self) -> Option<core::Node> {
        Some(core::Node { metadata: self.metadata, spec: parse(self.spec)?, status: parse(self.status)? })
    }
}

impl Pod {
    pub fn parse(self) -> Option<core::Pod> {
        Some(core::Pod { metadata: self.metadata, spec: parse(self.spec)?, status: parse(self.status)? })
    }
}

fn parse<T: DeserializeOwned>(text: Text) -> Option<Option<T>> {
    text.map(|text| serde_json::from_str(text.get())).transpose().ok()
}

/// Those are half of an object, and the slowest half to parse.
fn without_managed_fields<'de, D: Deserializer<'de>>(source: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Read {
        name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        labels: Option<BTreeMap<String, String>>,
        annotations: Option<BTreeMap<String, String>>,
        owner_references: Option<Vec<OwnerReference>>,
        creation_timestamp: Option<String>,
        deletion_timestamp: Option<String>,
    }
    let read = Read::deserialize(source)?;
    let time = |text: String| Time(text.parse().unwrap_or(Timestamp::MAX));
    Ok(ObjectMeta {
        name: read.name,
        namespace: read.namespace,
        uid: read.uid,
        resource_version: read.resource_version,
        labels: read.labels,
        annotations: read.annotations,
        owner_references: read.owner_references,
        creation_timestamp: read.creation_timestamp.map(time),
        deletion_timestamp: read.deletion_timestamp.map(time),
        ..ObjectMeta::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use kube::api::WatchEvent;

    #[test]
    fn a_pod_that_cannot_be_parsed_does_not_end_its_watch() {
        let event = |start: &str| {
            let metadata = r#"{"name": "a", "deletionTimestamp": "9999-12-31T23:59:59Z"}"#;
            let pod = format!(r#"{{"metadata": {metadata}, "status": {{"startTime": "{start}"}}}}"#);
            match serde_json::from_str::<WatchEvent<Pod>>(&format!(r#"{{"type": "ADDED", "object": {pod}}}"#)) {
                Ok(WatchEvent::Added(pod)) => pod.parse(),
                other => panic!("{other:?}"),
            }
        };
        assert!(event("2020-01-01T00:00:00Z").unwrap().metadata.deletion_timestamp.is_some());
        assert_eq!(event("never"), None);
    }
}
