//! The part of OpenShift's ClusterOperator that we write, and where.

use super::Time;
use kube::{CustomResource, api::ApiResource};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A group that may serve the kind. Software takes a cluster with OpenShift's group for OpenShift, so we never add that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    OpenShift,
    Ours,
}

impl Home {
    /// In the order in which `oc` and `kubectl` prefer them.
    pub const ALL: [Self; 2] = [Self::OpenShift, Self::Ours];

    pub fn resource(self) -> ApiResource {
        let ours = ApiResource::erase::<ClusterOperator>(&());
        let (group, version) = ("config.openshift.io", "v1");
        match self {
            Self::Ours => ours,
            Self::OpenShift => ApiResource {
                group: group.into(),
                version: version.into(),
                api_version: format!("{group}/{version}"),
                ..ours
            },
        }
    }
}

/// Always empty: a ClusterOperator only reports.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "staticpod.dev",
    version = "v1alpha1",
    kind = "ClusterOperator",
    shortname = "co",
    status = "OperatorStatus",
    doc = "A summary of one component's health, in the form that OpenShift's tools read."
)]
pub struct OperatorSpec {}

/// The component's health.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OperatorStatus {
    /// Available, Progressing, Degraded and Upgradeable.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<OperatorCondition>,
    /// The entry called `operator` is the version that every node runs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub versions: Vec<OperandVersion>,
    /// What `oc adm inspect` collects.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub related_objects: Vec<RelatedObject>,
}

/// Plain strings, unlike a set's conditions, because other operators write these too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OperatorCondition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    #[serde(default)]
    pub reason: String,
    #[serde(default)]
    pub message: String,
    pub last_transition_time: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OperandVersion {
    pub name: String,
    pub version: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RelatedObject {
    pub group: String,
    pub resource: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
}
