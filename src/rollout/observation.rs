//! What the planner is told about the world.

use crate::{
    api::{
        Answer, Cause, CertificateReport, Door, Input, Problem, Release, Report, StaticPodSet, Time, Usage, Version,
    },
    revision::{Facts, Revision},
};
use std::{collections::BTreeMap, sync::Arc};

#[derive(Clone)]
pub struct Observation<'a> {
    pub set: &'a StaticPodSet,
    /// The revision that the spec asks for, once it has passed every check.
    pub wanted: Result<Arc<Revision>, Cause>,
    /// Today's content of the live volumes, by the name of each revision that is wanted or in use.
    pub live: BTreeMap<String, Arc<Revision>>,
    pub inputs: Vec<Input>,
    pub warnings: Vec<String>,
    /// The revisions that could be read, by name. It includes `wanted` and `live`.
    pub stored: &'a BTreeMap<String, Arc<Revision>>,
    pub cluster: &'a Cluster,
    /// The other sets of its group.
    pub peers: &'a [Peer],
    /// Every set, as last watched.
    pub sets: &'a [Arc<StaticPodSet>],
    /// Empty unless the set runs a Kubernetes component.
    pub landscape: &'a Landscape,
    /// Why the API refused to create a worker, by the worker's name.
    pub denied: &'a BTreeMap<String, String>,
    /// The other writes that it refuses.
    pub refused_writes: Vec<Problem>,
    /// The start of our unbroken contact with the API. Earlier time is held against nobody.
    pub watching_since: Time,
    /// Random, for the IDs of new attempts.
    pub entropy: u64,
}

/// The versions of Kubernetes that run anywhere in the cluster, whoever manages them.
#[derive(Clone, Default)]
pub struct Landscape {
    /// By the mirror pod's name.
    pub static_pods: Vec<(String, Release)>,
    /// The oldest and the newest, by their nodes' names.
    pub kubelets: Vec<(String, Version)>,
    /// The API server that has answered us, which may be no pod at all.
    pub answering: Option<Release>,
}

#[derive(Clone)]
pub struct Peer {
    pub set: Arc<StaticPodSet>,
    pub cluster: Cluster,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Cluster {
    /// Every node, sorted by name.
    pub nodes: Vec<Arc<Node>>,
    /// The pods that have the name of one of the set's mirror pods, by the node that it stands for.
    pub mirrors: BTreeMap<String, Arc<Mirror>>,
    /// The workers that carry the set's name, by their own.
    pub workers: BTreeMap<String, Arc<Worker>>,
    /// The namespace's other static pods, on each node whose pod is down on probation.
    pub neighbours: BTreeMap<String, Neighbours>,
    /// The kubelet's last warning about the pod, by node, and about a tryout, by its pod's name. They
    /// are fetched only to explain a failure.
    pub remarks: BTreeMap<String, Remark>,
}

/// By their names.
pub type Neighbours = BTreeMap<String, Arc<Mirror>>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Remark {
    /// That of the pod which it is about. The outgoing pod has the same name as the new one.
    pub hash: String,
    pub words: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Node {
    pub uid: String,
    pub facts: Facts,
    /// Why it is not Ready, in the kubelet's words.
    pub not_ready: Option<String>,
    /// When its readiness last changed.
    pub since: Time,
    pub cordoned: bool,
    /// Its kubelet lets a pod use an image on the node only if that pod could have pulled it.
    pub checks_pull_rights: bool,
    pub kubelet: Option<Version>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mirror {
    /// The node that it is bound to, which differs from ours if two names collide.
    pub node: String,
    pub node_uid: Option<String>,
    pub hash: String,
    pub digest: Option<String>,
    pub marker: Option<String>,
    pub nudge: Option<String>,
    pub ready: bool,
    /// When its readiness last changed.
    pub since: Time,
    pub restarts: u32,
    pub created: Time,
    /// When a container last started.
    pub started: Time,
    /// When one last ended, unless that was its node going down.
    pub crashed: Option<Time>,
    /// The kubelet's admission turned a pod of this name away. It makes no mirror for such a pod,
    /// and puts the news on the outgoing one.
    pub refused: bool,
    /// That it is not Ready is not the kubelet's word, so the pod may well serve.
    pub is_unreported: bool,
    pub crash_looping: bool,
    /// How many times a container that is down now has ended.
    pub crashes: u32,
    pub obstacle: Option<Obstacle>,
    /// What the kubelet says is wrong with it.
    pub complaint: Option<String>,
    pub grace: u32,
    /// How many seconds its slowest readiness probe takes to show a fault.
    pub probing: u32,
    /// The images that the node has for it.
    pub images: Vec<String>,
    /// The port that it lets a second API server listen on.
    pub shared_port: Option<u16>,
    /// If its image's tag tells.
    pub runs: Option<Release>,
    /// For an etcd member: how to ask it, or why that cannot be done.
    pub door: Option<Box<Result<Door, String>>>,
    /// The node's files in which it may have certificates.
    pub certificates: Option<Arc<Usage>>,
}

/// Why one of a pod's containers has not been made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Obstacle {
    NoImage,
    NoContainer,
}

/// A pod that we run on a node for one job.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Worker {
    pub set_uid: String,
    pub deleting: bool,
    pub state: WorkerState,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum WorkerState {
    Pending(String),
    CannotPull(String),
    Running,
    Reported(Report),
    Pulled,
    Answered(Box<Answer>),
    Examined(Box<CertificateReport>),
    /// A check has ended well, a rehearsal is Ready, or a surge's second pod has proved that it serves.
    Passed,
    /// The static pod that was started beside a surge's second one has proved that too.
    Relieved,
    /// How one of the user's containers ended.
    Failed(String),
    /// Why the node cannot run a second pod.
    Unsafe(String),
    /// We have had it ended, and keep it for its log.
    Stopped,
}
