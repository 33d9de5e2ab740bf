//! Cuts API objects down to what the planner reads.

use super::{
    containers, kubelet_words as words,
    tryouts::{self, Goal},
    unparsed,
};
use crate::{
    api::{ClusterOperator, Minor, OperatorStatus, Output, Program, StaticPodSet, Status, Time, Usage, names},
    programs,
    revision::Facts,
    rollout::{Mirror, Node, Remark, Worker},
};
use k8s_openapi::api::core::v1::{self as core, ContainerStatus, Pod, PodStatus};
use kube::{
    ResourceExt,
    api::{DynamicObject, ObjectMeta},
};
use serde::Deserialize;
use serde_json::json;
use std::sync::Arc;

/// One crash may be bad luck. The kubelet's back-off puts the third about 40 s in.
const HOPELESS_RESTARTS: i32 = 3;
const NO_NEWS: &str = "its kubelet has not reported on it since the node was away, so it may well run";
const NO_STATUS: &str = "its mirror pod has no status, so it may well run; if that lasts, remove any LimitRange or webhook that changes its resources, and delete the mirror pod";

/// Namespace and name.
pub type Key = (String, String);

pub fn key(namespace: &str, name: &str) -> Key {
    (namespace.into(), name.into())
}

pub fn version(metadata: &ObjectMeta) -> u64 {
    metadata.resource_version.as_ref().and_then(|version| version.parse().ok()).unwrap_or(0)
}

#[derive(Clone)]
pub struct SetView {
    pub version: u64,
    pub generation: Option<i64>,
    /// The generation that its status describes.
    pub observed: Option<i64>,
    /// Or why its spec cannot be read.
    pub set: Result<Arc<StaticPodSet>, String>,
}

impl PartialEq for SetView {
    fn eq(&self, other: &Self) -> bool {
        self.version == other.version
    }
}

impl SetView {
    pub fn of(DynamicObject { mut metadata, data, .. }: DynamicObject) -> Self {
        metadata.managed_fields = None;
        let (version, generation) = (version(&metadata), metadata.generation);
        // A status that cannot be read is rebuilt from the nodes, as for a re-created set.
        let status = Status::open(&data["status"]).ok();
        let set = Deserialize::deserialize(&data["spec"]).map(|spec| Arc::new(StaticPodSet { metadata, spec, status }));
        Self {
            version,
            generation,
            observed: data["status"]["observedGeneration"].as_i64(),
            set: set.map_err(|error| error.to_string()),
        }
    }
}

#[derive(Clone, PartialEq)]
pub enum Operator {
    Foreign,
    Ours { owner: Option<String>, status: OperatorStatus },
}

pub fn operator(operator: DynamicObject) -> Operator {
    let Ok(operator) = operator.try_parse::<ClusterOperator>() else { return Operator::Foreign };
    if operator.labels().get(names::MANAGED_BY).is_none_or(|manager| manager != names::OPERATOR) {
        return Operator::Foreign;
    }
    Operator::Ours {
        owner: operator.owner_references().first().map(|owner| owner.uid.clone()),
        status: operator.status.unwrap_or_default(),
    }
}

pub fn node(core::Node { metadata, spec, status }: core::Node) -> Node {
    let status = status.unwrap_or_default();
    let ready = status.conditions.iter().flatten().find(|condition| condition.type_ == "Ready");
    let not_ready = match ready {
        Some(ready) if ready.status == "True" => None,
        Some(ready) => {
            Some(words::without_durations(ready.message.as_deref().unwrap_or("the kubelet gives no reason")))
        }
        None => Some("its kubelet has not reported yet".into()),
    };
    let kubelet = status.node_info.and_then(|info| Program::ApiServer.version_in(&info.kubelet_version));
    let facts = Facts {
        name: metadata.name.unwrap_or_default(),
        ip: status
            .addresses
            .into_iter()
            .flatten()
            .find(|address| address.type_ == "InternalIP")
            .map(|address| address.address),
        labels: metadata.labels.unwrap_or_default(),
        annotations: metadata.annotations.unwrap_or_default(),
        allocatable: status.allocatable.into_iter().flatten().map(|(resource, amount)| (resource, amount.0)).collect(),
    };
    Node {
        uid: metadata.uid.unwrap_or_default(),
        facts,
        not_ready,
        since: ready.and_then(|ready| ready.last_transition_time.as_ref()).map(Time::from).unwrap_or_default(),
        checks_pull_rights: kubelet.is_some_and(|version| version.minor >= Minor(1, 35)),
        kubelet,
        cordoned: spec.and_then(|spec| spec.unschedulable).unwrap_or(false),
    }
}

#[derive(Clone, PartialEq)]
pub enum PodView {
    Mirror(Arc<Mirror>),
    Worker { set: String, worker: Arc<Worker> },
    Guard { set: String, guard: GuardView },
}

#[derive(Clone, PartialEq)]
pub struct GuardView {
    pub set_uid: String,
    pub version: u64,
    pub serving: bool,
    pub deleting: bool,
    /// Its node has turned it away, or stopped it for good.
    pub ended: bool,
}

impl PodView {
    /// `None` for all the pods that are nothing to us.
    pub fn of(pod: unparsed::Pod) -> Option<Self> {
        let may_be_ours = pod.annotations().contains_key(names::MIRROR) || pod.labels().contains_key(names::SET);
        let pod = &may_be_ours.then(|| pod.parse())??;
        let unreported = PodStatus::default();
        let status = pod.status.as_ref().unwrap_or(&unreported);
        let deleting = pod.metadata.deletion_timestamp.is_some();
        if pod.annotations().contains_key(names::MIRROR) {
            return Some(Self::Mirror(Arc::new(mirror(pod, status)?)));
        }
        let label = |name| pod.labels().get(name).cloned();
        let state = match label(names::COMPONENT)?.as_str() {
            names::INSTALLER => containers::installer(status, deleting),
            names::PULLER => containers::puller(pod, status),
            names::INQUIRY => containers::inquiry(status, deleting),
            names::EXAMINER | names::RENEWER => containers::examiner(status, deleting),
            "check" | Output::ROLE => tryouts::state(pod.spec.as_ref()?, status, Goal::End),
            "rehearsal" | "surge" => tryouts::state(pod.spec.as_ref()?, status, Goal::Serve),
            "guard" => {
                let serving = label(names::SERVING).is_some_and(|value| value == "true");
                let ended = matches!(status.phase.as_deref(), Some("Failed" | "Succeeded"));
                let version = version(&pod.metadata);
                let guard = GuardView { set_uid: label(names::SET_UID)?, version, serving, deleting, ended };
                return Some(Self::Guard { set: label(names::SET)?, guard });
            }
            _ => return None,
        };
        Some(Self::Worker {
            set: label(names::SET)?,
            worker: Arc::new(Worker { set_uid: label(names::SET_UID)?, deleting, state }),
        })
    }

    pub fn worker_of(&self) -> Option<&str> {
        if let Self::Worker { set, .. } | Self::Guard { set, .. } = self { Some(set) } else { None }
    }
}

/// The kubelet's hash of a manifest is also the UID of its static pod.
fn short_hash(hash: &str) -> String {
    hash.chars().take(8).collect()
}

/// A warning about a static pod, and when it was last given.
pub fn remark(event: &core::Event) -> Option<(Time, Remark)> {
    let hash = short_hash(event.involved_object.uid.as_ref()?);
    let words = words::remark(event.reason.as_ref()?, event.message.as_ref()?)?;
    Some((Time::from(event.last_timestamp.as_ref()?), Remark { hash, words }))
}

fn mirror(pod: &Pod, status: &PodStatus) -> Option<Mirror> {
    let spec = pod.spec.as_ref()?;
    let status = &words::scrubbed(spec, status.clone());
    let annotation = |name| pod.annotations().get(name).cloned();
    let ready = status.conditions.iter().flatten().find(|condition| condition.type_ == "Ready");
    let changed =
        ready.and_then(|ready| ready.last_transition_time.as_ref()).or(pod.metadata.creation_timestamp.as_ref());
    let crashes = |container: &ContainerStatus| {
        !container.ready && container.restart_count >= HOPELESS_RESTARTS && words::last_exit(container).is_some()
    };
    let pulled = |container: &&core::Container| {
        containers::all(status).any(|found| found.name == container.name && !found.image_id.is_empty())
    };
    let refusal = words::refusal(status);
    let is_ready = ready.is_some_and(|ready| ready.status == "True");
    let silence = match status.container_statuses.as_deref().unwrap_or_default() {
        _ if refusal.is_some() || is_ready => None,
        [] => Some(NO_STATUS),
        _ if spec.readiness_gates.is_some() => None,
        // The node controller marks the pods of a silent node, and leaves their containers as they were.
        _ => containers::all(status).all(|container| container.ready).then_some(NO_NEWS),
    };
    let written = json!(spec);
    Some(Mirror {
        runs: programs::release(&written, None),
        door: Program::of(&written).filter(|it| it.has_a_quorum()).map(|_| Box::new(programs::door(&written))),
        certificates: programs::certificate_usage(&written).map(|usage| {
            Arc::new(Usage { started: containers::all(status).filter_map(started).min(), ..usage.bounded() })
        }),
        node: spec.node_name.clone()?,
        node_uid: pod.owner_references().first().map(|owner| owner.uid.clone()),
        hash: short_hash(&annotation(names::CONFIG_HASH)?),
        digest: annotation(names::DIGEST),
        marker: annotation(names::MARKER),
        nudge: annotation(names::NUDGE),
        ready: is_ready,
        since: changed.map(Time::from).unwrap_or_default(),
        restarts: containers::all(status)
            .fold(0, |sum: u32, container| sum.saturating_add(container.restart_count.unsigned_abs())),
        // Its startTime would be the outgoing pod's.
        created: pod.metadata.creation_timestamp.as_ref().map(Time::from).unwrap_or_default(),
        started: containers::all(status).filter_map(started).max().unwrap_or_default(),
        crashed: status.container_statuses.iter().flatten().filter_map(crashed).max(),
        refused: refusal.is_some(),
        is_unreported: silence.is_some(),
        crash_looping: containers::all(status).any(crashes),
        crashes: containers::all(status).filter_map(times_crashed).max().unwrap_or(0),
        shared_port: programs::shared_port(&written["containers"][0]),
        obstacle: containers::all(status).filter_map(containers::obstacle).max(),
        complaint: refusal.or(silence.map(String::from)).or_else(|| containers::all(status).find_map(words::complaint)),
        grace: spec.termination_grace_period_seconds.unwrap_or(30).try_into().unwrap_or(u32::MAX),
        probing: spec
            .containers
            .iter()
            .filter_map(|container| container.readiness_probe.as_ref())
            .map(probing)
            .max()
            .unwrap_or(0),
        images: spec
            .init_containers
            .iter()
            .flatten()
            .chain(&spec.containers)
            .filter(pulled)
            .filter_map(|container| container.image.clone())
            .collect(),
    })
}

fn started(container: &ContainerStatus) -> Option<Time> {
    container.state.as_ref()?.running.as_ref()?.started_at.as_ref().map(Time::from)
}

/// An init container that has done its work is ready.
fn times_crashed(container: &ContainerStatus) -> Option<u32> {
    let is_down = !container.ready && started(container).is_none() && words::last_exit(container).is_some();
    is_down.then(|| container.restart_count.unsigned_abs().saturating_add(1))
}

fn crashed(container: &ContainerStatus) -> Option<Time> {
    words::last_exit(container)?.finished_at.as_ref().map(Time::from)
}

/// The API has filled in the defaults.
fn probing(probe: &core::Probe) -> u32 {
    let [period, timeout, failures] = [probe.period_seconds, probe.timeout_seconds, probe.failure_threshold]
        .map(|field| field.unwrap_or(0).unsigned_abs());
    period.max(timeout).saturating_mul(failures.saturating_add(1))
}
