//! The API server, as one operator meets it in one pass.

use super::{
    catalogue,
    checks::{self, Verdict},
    operator::Mishap,
    world::{Job, Work, World},
};
use crate::{
    api::{Order, StaticPodSet, Time, names},
    cluster::{
        client::{Error, Result},
        files::{Keys, Reader},
        listing::Horizon,
        views::{self, SetView},
    },
    controller::{Api, Kind, Object, Verb},
    revision::SourceKind,
    rollout::{Cluster, Event, Peer, Remark, Worker, WorkerState},
};
use k8s_openapi::api::core::v1::Secret;
use kube::api::DynamicObject;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

/// What a quota or a policy can refuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Write {
    CreatePod,
    DeletePod,
    CreateSecret,
    DeleteSecret,
    CreateEvent,
}

pub const REFUSAL: &str = "is forbidden: exceeded quota";

/// A request about a pod, which a frozen operator makes only when it is thawed.
#[derive(Clone, Debug)]
pub enum PodRequest {
    Create(Rc<Job>),
    Delete(String),
    Stop(String),
    Nudge { pod: String, value: String },
}

pub struct ApiServer<'a> {
    pub world: RefCell<&'a mut World>,
    pub operator: usize,
    pub mishap: Mishap,
    /// What the operator knows is as the API has it.
    pub is_well_informed: Cell<bool>,
    pub is_dead: Cell<bool>,
    pub verdict: RefCell<Verdict>,
}

fn refused<T>(code: u16, message: impl Into<String>) -> Result<T> {
    Err(Error::Refused { code, message: message.into() })
}

fn parsed<T: DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).unwrap()
}

fn object(version: u64) -> DynamicObject {
    let metadata = kube::api::ObjectMeta { resource_version: Some(version.to_string()), ..Default::default() };
    DynamicObject { types: None, metadata, data: Value::Null }
}

impl ApiServer<'_> {
    fn alive(&self) -> Result<()> {
        if self.is_dead.get() { Err(Error::Unanswered("the operator is dead".into())) } else { Ok(()) }
    }

    fn dies_if(&self, mishap: Mishap) -> Result<()> {
        self.is_dead.set(self.is_dead.get() || self.mishap == mishap);
        self.alive()
    }

    fn judge(&self, verdict: Verdict) {
        _ = self.verdict.replace_with(|earlier| earlier.clone().and(verdict));
    }

    fn write_pod(&self, world: &mut World, name: &str, verb: Verb) -> Result<DynamicObject> {
        let request = match verb {
            Verb::Create(pod) if pod["metadata"]["labels"][names::COMPONENT] == "guard" => return Ok(object(0)),
            Verb::Create(pod) => {
                let mut job = job(world, name, &pod);
                self.judge(checks::before_launch(world, &mut job));
                world.may(Write::CreatePod, name)?;
                if world.workers.contains_key(name) {
                    return refused(409, "it exists");
                }
                PodRequest::Create(Rc::new(job))
            }
            Verb::Delete | Verb::DeleteWithoutGrace => {
                world.may(Write::DeletePod, name).map(|()| PodRequest::Delete(name.into()))?
            }
            Verb::Patch(patch) if patch["spec"].is_object() => PodRequest::Stop(name.into()),
            Verb::Patch(patch) => {
                PodRequest::Nudge { pod: name.into(), value: parsed(&patch["metadata"]["annotations"][names::NUDGE]) }
            }
            Verb::DryRun { .. } | Verb::PatchStatus(_) => return Ok(object(0)),
        };
        match &mut world.operators[self.operator].frozen {
            Some(held_up) => held_up.push(request),
            None => world.serve(self.operator, request),
        }
        self.dies_if(Mishap::CrashAfterFirstAction).map(|()| object(world.pods_version))
    }
}

fn job(world: &World, name: &str, pod: &Value) -> Job {
    let (labels, spec) = (&pod["metadata"]["labels"], &pod["spec"]);
    let secret = |name: &str| {
        let volume = spec["volumes"].as_array()?.iter().find(|volume| volume["name"] == name)?;
        Some(parsed(&volume["secret"]["secretName"]))
    };
    let variables = &spec["containers"][0]["env"];
    let (node, role): (String, String) = (parsed(&spec["nodeName"]), parsed(&labels[names::COMPONENT]));
    let work = match variables[0]["value"].as_str() {
        Some(order) => Work::Install {
            task: parsed(&labels[names::ACTION]),
            order: Box::new(serde_json::from_str::<Order>(order).unwrap()),
            secrets: ["revision", "live"].map(secret),
            has_fallback: variables[1].is_object(),
        },
        None if role == names::PULLER => Work::Pull(parsed(&spec["containers"][0]["image"])),
        None => {
            let is_live = world.set.known().node(&node).is_some_and(|it| it.tryouts.as_ref().is_some_and(|it| it.live));
            Work::Try { fate: world.fate_of(&role, &node, is_live), role, created: world.now }
        }
    };
    Job { pod: name.into(), node, set_uid: parsed(&labels[names::SET_UID]), work, launch: Default::default() }
}

impl World {
    fn may(&self, write: Write, name: &str) -> Result<()> {
        if self.refused.contains(&write) { refused(403, format!("\"{name}\" {REFUSAL}")) } else { Ok(()) }
    }

    pub fn serve(&mut self, operator: usize, request: PodRequest) {
        match request {
            PodRequest::Create(job) => {
                self.log(|_| format!("operator {operator} creates {}", job.pod));
                let state = WorkerState::Pending("Pending".into());
                let worker = Worker { set_uid: job.set_uid.clone(), deleting: false, state };
                self.workers.entry(job.pod.clone()).or_insert((Arc::new(worker), job));
            }
            PodRequest::Delete(pod) => drop(self.workers.remove(&pod)),
            PodRequest::Stop(pod) => self.set_worker(&pod, WorkerState::Stopped),
            PodRequest::Nudge { pod, value } => {
                for machine in self.machines.iter_mut().filter(|machine| pod.ends_with(machine.name())) {
                    machine.mirror.iter_mut().for_each(|mirror| Arc::make_mut(mirror).nudge = Some(value.clone()));
                    if machine.is_connected() {
                        machine.back_off = machine.back_off.map(|_| self.now);
                    }
                }
            }
        }
        self.notify();
    }

    pub fn view(&self) -> Option<SetView> {
        (!self.gone).then(|| view_of(self.set.clone()))
    }

    fn compare(&self, version: Option<&str>) -> Result<()> {
        match version == self.set.metadata.resource_version.as_deref() {
            _ if self.gone => refused(404, "the set is gone"),
            true => Ok(()),
            false => refused(409, "the object has been modified"),
        }
    }

    fn write_finalizers(&mut self, metadata: &Value) -> Result<DynamicObject> {
        self.compare(metadata["resourceVersion"].as_str())?;
        let finalizers: Vec<String> = parsed(&metadata["finalizers"]);
        self.gone = finalizers.is_empty() && self.set.metadata.deletion_timestamp.is_some();
        self.change_set(|set| set.metadata.finalizers = Some(finalizers));
        Ok(parsed(&json!(*self.set)))
    }

    fn write_secret(&mut self, name: &str, verb: Verb) -> Result<()> {
        match verb {
            Verb::Create(_) if self.secrets.contains_key(name) => return refused(409, "it exists"),
            Verb::Create(secret) => {
                self.may(Write::CreateSecret, name)?;
                let data = Secret::deserialize(secret).unwrap().data.unwrap();
                let keys = data.into_iter().map(|(key, bytes)| (key, bytes.0)).collect();
                self.secrets.insert(name.into(), Rc::new(keys));
            }
            _ => drop(self.may(Write::DeleteSecret, name).map(|()| self.secrets.remove(name))?),
        }
        self.notify();
        Ok(())
    }

    /// The version and the content of the ConfigMap or the Secret that the set mounts.
    pub fn input(&self, kind: SourceKind) -> Option<usize> {
        if kind == SourceKind::Secret { self.pair } else { (!self.spec_is_refused).then_some(self.published.min(3)) }
    }
}

pub fn view_of(set: Arc<StaticPodSet>) -> SetView {
    SetView {
        version: views::version(&set.metadata),
        generation: set.metadata.generation,
        observed: None,
        set: Ok(set),
    }
}

impl Reader for ApiServer<'_> {
    async fn keys(&self, namespace: &str, kind: SourceKind, name: &str) -> Result<Option<(String, Keys)>> {
        let world = self.alive().map(|()| self.world.borrow())?;
        if namespace == names::OPERATOR {
            return Ok(world.secrets.get(name).map(|keys| (String::new(), (**keys).clone())));
        }
        let keys = if kind == SourceKind::Secret { catalogue::secret } else { catalogue::config_map };
        Ok(world.input(kind).map(|index| (world.input_version(kind), keys(index))))
    }
}

impl Api for ApiServer<'_> {
    fn now(&self) -> Time {
        self.world.borrow().now
    }

    fn uptime(&self) -> Duration {
        self.now().since(Time(0))
    }

    fn entropy(&self) -> u64 {
        self.world.borrow().serial << 4
    }

    async fn set(&self, _: &str) -> Result<Option<SetView>> {
        self.alive().map(|()| self.world.borrow().view())
    }

    async fn version_of_set(&self, name: &str) -> Result<u64> {
        self.set(name).await?.map_or_else(|| refused(404, "the set is gone"), |view| Ok(view.version))
    }

    async fn fresh_read(&self, _: &str, _: &StaticPodSet) -> Result<(Cluster, Vec<Peer>, Horizon)> {
        let world = self.alive().map(|()| self.world.borrow())?;
        self.is_well_informed.set(true);
        let horizon = Horizon { nodes: world.pods_version, pods: world.pods_version };
        Ok((world.cluster(), world.peers.clone(), horizon))
    }

    async fn server_version(&self) -> Result<Option<crate::api::Release>> {
        self.alive().map(|()| None)
    }

    async fn remarks(&self, _: &str, _: &str) -> Result<Vec<(Time, Remark)>> {
        Ok(self.world.borrow().remark.iter().map(|remark| (self.now(), remark.clone())).collect())
    }

    async fn write_status(&self, set: &StaticPodSet) -> Result<StaticPodSet> {
        self.dies_if(Mishap::CrashBeforeWrite)?;
        let world = &mut **self.world.borrow_mut();
        let (before, status) = (world.set.clone(), set.known());
        // Its IDs are used up, whether or not the write succeeds.
        let has_new_ids = status.last_attempt != before.known().last_attempt
            || status.nodes.iter().any(|node| node.images.is_some() || node.tryouts.is_some() || node.output.is_some());
        world.serial += u64::from(has_new_ids);
        world.compare(set.metadata.resource_version.as_deref())?;
        world.change_set(|stored| stored.status.clone_from(&set.status));
        self.judge(checks::after_status(world, &before, self.is_well_informed.get()));
        self.dies_if(Mishap::LostReply).map(|()| (*world.set).clone())
    }

    async fn write(&self, Object { kind, name, .. }: Object<'_>, verb: Verb) -> Result<DynamicObject> {
        if !matches!(verb, Verb::DryRun { .. }) {
            self.dies_if(Mishap::CrashBeforeWrite)?;
        }
        let world = &mut **self.world.borrow_mut();
        match (kind, verb) {
            (Kind::Pod, verb) => return self.write_pod(world, name, verb),
            (Kind::Set, Verb::Patch(patch)) => return world.write_finalizers(&patch["metadata"]),
            (Kind::Secret, verb) => world.write_secret(name, verb)?,
            (Kind::Event, Verb::Create(event)) => {
                world.may(Write::CreateEvent, name)?;
                let (reason, message): (String, String) = (parsed(&event["reason"]), parsed(&event["message"]));
                world.log(|_| format!("operator {}: {reason}: {message}", self.operator));
                let event = Event { warning: event["type"] == "Warning", reason, message };
                world.history.events.extend(world.trace.is_some().then_some(event));
            }
            (Kind::DisruptionBudget, _) => {}
            _ => unreachable!("the model has no such write of a {kind:?}"),
        }
        Ok(object(0))
    }
}
