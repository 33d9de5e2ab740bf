//! What a user writes. The doc comments here become `kubectl explain` and the field reference.

use super::{Cause, CertificateSettings, Check, Place, Reason, Rehearsal, Snapshots, Status, Window, names};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::{CustomResource, core::Selector};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::LazyLock;

/// The static pod to run, the nodes to run it on, and how to change it safely.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "staticpod.dev",
    version = "v1alpha1",
    kind = "StaticPodSet",
    shortname = "sps",
    status = "Status",
    doc = "Runs a static pod on the selected nodes, and rolls changes out a few nodes at a time. Whoever can write one is root on those nodes."
)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// The nodes that run the pod. `{}` selects every node.
    pub node_selector: LabelSelector,
    /// Reported in status and in the ClusterOperator once every node runs this template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128))]
    pub version: Option<String>,
    /// The pod. Its ConfigMap and Secret volumes become files on the node. Its strings may hold `$(node.name)`, `$(node.ip)`, `$(node.host)`, `$(node.labels['KEY'])` and `$(node.annotations['KEY'])`.
    #[schemars(schema_with = "super::crds::template_schema")]
    pub template: Value,
    /// A new pod is available once it has been Ready, with no restart, for this long. The default is 30 for etcd and the Kubernetes components, and otherwise 10.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 86400))]
    pub min_ready_seconds: Option<u32>,
    /// The time that a node has to install, and again to become available once the outgoing pod's grace period is over.
    #[serde(default = "number::<300>")]
    #[schemars(range(min = 1, max = 86400))]
    pub node_timeout_seconds: u32,
    /// How long after its trial a node's failure is still held against the revision, and takes that node back. It delays nothing.
    #[serde(default = "number::<600>")]
    #[schemars(range(max = 86400))]
    pub probation_seconds: u32,
    /// How long a passing fault lasts before Degraded shows it. A NotReady node gets five times this, for reboots.
    #[serde(default = "number::<120>")]
    #[schemars(range(max = 86400))]
    pub degraded_after_seconds: u32,
    /// How many nodes must show a Ready pod for Available to be True: a number, or a percentage that is rounded up.
    #[serde(default = "Amount::one")]
    pub min_available: Amount,
    /// How many revisions to keep, besides those in use or needed for a rollback. The last one that reached every node comes first.
    #[serde(default = "number::<5>")]
    #[schemars(range(max = 100))]
    pub revision_history_limit: u32,
    /// Publish a ClusterOperator of the same name. On OpenShift, one with Upgradeable=False holds back the cluster's minor upgrades.
    #[serde(default = "yes")]
    pub cluster_operator: bool,
    /// Start nothing new. What has started is finished, and status stays current.
    #[serde(default)]
    pub paused: bool,
    /// Roll out this stored revision, with its files and version, in place of the template. Takes a name from `status.revisions`, not a number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128))]
    pub pinned_revision: Option<String>,
    /// The manifest's path on a node; by default `/etc/kubernetes/manifests/<name>.yaml`. Immutable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512))]
    pub manifest_path: Option<String>,
    /// What to do about a manifest that someone else wrote. `Refuse` leaves it and says so. `Adopt` replaces it, once for each node, and keeps it as the first rollback target. `Require` also waits for one, so that `kubeadm join` goes first. The default is `Require` for etcd, and otherwise `Refuse`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub existing_manifest: Option<ExistingManifest>,
    /// What to do when our manifest is edited or deleted on a node. `Repair` puts it back, within the budget. `Report` leaves the node alone until an overwrite request. The default is `Report` when adopting, and otherwise `Repair`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drift_policy: Option<DriftPolicy>,
    /// What becomes of pods that are no longer wanted.
    #[serde(default)]
    pub removal_policy: RemovalPolicy,
    /// The ConfigMap volumes whose text gets per-node values. Never Secrets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 128), inner(length(max = 63)))]
    pub rendered_volumes: Vec<String>,
    /// The ConfigMap and Secret volumes that are updated in place, with no revision and no restart: certificates. They go one node at a time, also while a rollout is held, and go back if the pod loses readiness.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 128), inner(length(max = 63)))]
    pub live_volumes: Vec<String>,
    /// Your own commands, which run on each node in this order, with the new pod's image, files and mounts. One that fails stops the change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub checks: Vec<Check>,
    /// For etcd: before a new revision reaches a member, one member saves a snapshot on its node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshots: Option<Snapshots>,
    /// The certificates in the node's files that the pod uses.
    #[serde(default)]
    pub certificates: CertificateSettings,
    /// Make `kubectl drain` respect `strategy.maxUnavailable`, with a guard pod on each node.
    #[serde(default)]
    pub drain_guard: bool,
    /// How a change moves across the nodes.
    #[serde(default)]
    pub strategy: Strategy,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Strategy {
    /// How many nodes may be out of service at once, for whatever reason: a number, or a percentage that is rounded up.
    pub max_unavailable: Amount,
    /// `Wait` counts NotReady and cordoned nodes against `maxUnavailable`, which is right for a quorum. `Defer` leaves them out of the budget and the conditions and updates them when they return, which is right for a fleet.
    pub unavailable_nodes: UnavailableNodes,
    /// Nodes to leave alone and not count. A rollout that leaves one behind is not complete.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 5000), inner(length(max = 253)))]
    pub skip_nodes: Vec<String>,
    /// A canary: at most this many nodes leave the stable revision, and later edits go to the same ones. A number or a percentage. It does not limit a first install on empty nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_updated_nodes: Option<Amount>,
    /// `Rollback` returns a node whose new pod fails to what the change replaced. `Halt` leaves it, for changes that cannot be undone. Either stops the rollout.
    pub on_failure: OnFailure,
    /// Sets in one group take turns, and count a node as unavailable if any of their pods is. The default is `control-plane` for etcd and the Kubernetes components, and `api-balancer` for a load balancer. An empty name is no group.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub group: Option<String>,
    /// For a pod that the node's way to the API depends on: the node undoes a change by itself, unless the operator confirms it in time. Unless this is set, or `onFailure` is `Halt`, that is done for etcd, the API server and a load balancer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub local_fallback: Option<bool>,
    /// Run the new pod beside the serving one, on another port, until it is Ready. Unless this is set, that is done for etcd, the API server, the controller manager and the scheduler.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rehearsal: Option<Rehearsal>,
    /// A second pod serves on the same port while the first is replaced. The program must share its port. Unless this is set, that is done for an API server with `--permit-port-sharing`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub surge: Option<bool>,
    /// When a node's change may start; by default always. A rollback, the mending of a pod that is down, and a renewal that cannot wait go at any time.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub windows: Vec<Window>,
}

impl Default for Strategy {
    fn default() -> Self {
        Self {
            max_unavailable: Amount::one(),
            unavailable_nodes: UnavailableNodes::default(),
            skip_nodes: Vec::new(),
            max_updated_nodes: None,
            on_failure: OnFailure::default(),
            group: None,
            local_fallback: None,
            rehearsal: None,
            surge: None,
            windows: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RemovalPolicy {
    /// When the set is deleted. `Retain` leaves the pods running, with their files. `Remove` stops them all.
    pub when_deleted: Removal,
    /// When a node no longer matches `nodeSelector`. `Remove` spends the budget, and stops at `minAvailable`.
    pub when_deselected: Removal,
}

/// A choice between named policies, of which the first is the default.
macro_rules! policy {
    ($name:ident: $first:ident, $($other:ident),+) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
        pub enum $name {
            #[default]
            $first,
            $($other),+
        }
    };
}

policy!(ExistingManifest: Refuse, Adopt, Require);
policy!(DriftPolicy: Repair, Report);
policy!(Removal: Retain, Remove);
policy!(UnavailableNodes: Wait, Defer);
policy!(OnFailure: Rollback, Halt);

/// A number of nodes, or a percentage of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Amount {
    Count(usize),
    Percent(String),
}

impl Amount {
    fn one() -> Self {
        Self::Count(1)
    }

    pub fn of(&self, total: usize) -> usize {
        match self {
            Self::Count(count) => *count,
            // The CRD admits no other form.
            Self::Percent(text) => text
                .trim_end_matches('%')
                .parse::<u8>()
                .map_or(1, |percent| (total * usize::from(percent)).div_ceil(100)),
        }
    }
}

impl JsonSchema for Amount {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Amount".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true, "minimum": 0, "maximum": 1_000_000, "pattern": "^(100|[1-9]?[0-9])%$"})
    }
}

pub(super) fn number<const N: u32>() -> u32 {
    N
}

fn yes() -> bool {
    true
}

pub const DEFAULT_NAMESPACE: &str = "kube-system";

pub fn template_namespace(template: &Value) -> &str {
    template["metadata"]["namespace"].as_str().unwrap_or(DEFAULT_NAMESPACE)
}

impl Spec {
    pub fn selector(&self) -> Result<Selector, Cause> {
        Selector::try_from(self.node_selector.clone())
            .map_err(|error| Cause::new(Reason::InvalidSpec, format!("spec.nodeSelector: {error}")))
    }
}

impl StaticPodSet {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn id(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    /// Its status, which is empty until the operator has seen it.
    pub fn known(&self) -> &Status {
        static UNOBSERVED: LazyLock<Status> = LazyLock::new(Status::unobserved);
        self.status.as_ref().unwrap_or(&UNOBSERVED)
    }

    pub fn pod_namespace(&self) -> &str {
        template_namespace(&self.spec.template)
    }

    /// Its annotation holds a request of this kind that the operator has yet to accept.
    pub fn unread_request(&self, kind: &str) -> bool {
        let accepted = self.known().requests.get(kind).map(|request| &request.accepted);
        let token = self.metadata.annotations.as_ref().and_then(|annotations| annotations.get(&names::request(kind)));
        token.is_some_and(|token| token.len() <= names::MAX_REQUEST_BYTES && Some(token) != accepted)
    }

    pub fn place(&self) -> Place {
        Place { set: self.name().into(), namespace: self.pod_namespace().into(), manifest_path: self.manifest_path() }
    }

    pub fn manifest_path(&self) -> String {
        self.spec.manifest_path.clone().unwrap_or_else(|| names::usual_manifest_path(self.name()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentages_round_up() {
        let of = |text: &str, total| Amount::Percent(text.into()).of(total);
        assert_eq!([of("10%", 3), of("34%", 3), of("100%", 3), of("0%", 3), of("10%", 50)], [1, 2, 3, 0, 5]);
    }
}
