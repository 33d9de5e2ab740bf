//! The cluster, and the steps that it takes when nothing goes wrong.

use super::{
    api_server::Write,
    catalogue::{self, KNOWN, MISSING_IMAGE, NODE_NAMES},
    checks::{self, Before, Launch, Verdict},
    machine::{MANIFEST, Machine},
    operator::{Mishap, Operator},
};
use crate::{
    api::{ConditionType, Order, Report, Spec, StaticPodSet, Status, Task, Time},
    cluster::files::Keys,
    node::{Supplies, carry_out, rewrite},
    revision::{Blueprint, Snapshot, SourceKind},
    rollout::{Cluster, Peer, Remark, Worker, WorkerState},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

/// What a worker pod was created to do.
#[derive(Clone, Debug, Hash)]
pub struct Job {
    pub pod: String,
    pub node: String,
    pub set_uid: String,
    pub work: Work,
    pub launch: Launch,
}

#[derive(Clone, Debug, Hash)]
pub enum Work {
    /// It mounts the Secrets of a revision and of the live volumes.
    Install {
        task: Task,
        order: Box<Order>,
        secrets: [Option<String>; 2],
        has_fallback: bool,
    },
    Pull(String),
    Try {
        role: String,
        created: Time,
        fate: WorkerState,
    },
}

impl Job {
    pub fn order(&self) -> Option<(Task, &Order)> {
        if let Work::Install { task, order, .. } = &self.work { Some((*task, order)) } else { None }
    }

    fn secrets(&self) -> [Option<&String>; 2] {
        if let Work::Install { secrets, .. } = &self.work { secrets.each_ref().map(Option::as_ref) } else { [None; 2] }
    }
}

/// An installer that has started. It runs even if its pod is deleted.
#[derive(Clone, Debug, Hash)]
pub struct Process {
    pub job: Rc<Job>,
    pub mounts: [Option<Rc<Keys>>; 2],
    pub frozen: bool,
    pub report: Option<Report>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Reconcile(usize),
    StartWorker(usize),
    RunInstaller(usize),
    Kubelet(usize),
    Fallback(usize),
    Publish(usize),
}

#[derive(Clone)]
pub struct World {
    pub now: Time,
    pub set: Arc<StaticPodSet>,
    /// The set's resourceVersion.
    pub version: u64,
    /// That of the nodes and the pods.
    pub pods_version: u64,
    /// That of the ConfigMap, and that of the Secret.
    pub input_versions: [u64; 2],
    /// The catalogue entry of the template and the ConfigMap.
    pub published: usize,
    /// The content of the Secret, if the set has a live volume.
    pub pair: Option<usize>,
    /// The operator's own.
    pub secrets: BTreeMap<String, Rc<Keys>>,
    /// The kubelet's last warning.
    pub remark: Option<Remark>,
    /// The other set of its group, as the operator last saw it.
    pub peers: Vec<Peer>,
    /// The ConfigMap is missing.
    pub spec_is_refused: bool,
    pub machines: Vec<Machine>,
    pub workers: BTreeMap<String, (Arc<Worker>, Rc<Job>)>,
    pub processes: Vec<Process>,
    pub operators: Vec<Operator>,
    pub api_is_up: bool,
    pub refused: BTreeSet<Write>,
    /// The set's deletion is complete.
    pub gone: bool,
    pub backup: Option<Rc<World>>,
    pub serial: u64,
    pub history: checks::History,
    /// Kept only when a failure is replayed, or a test reads it.
    pub trace: Option<Vec<String>>,
}

impl World {
    pub fn new(nodes: usize, configure: impl FnOnce(&mut Spec)) -> Self {
        let now = Time(1_800_000_000_000);
        let mut set = catalogue::set(0, false);
        configure(&mut set.spec);
        Self {
            now,
            set: Arc::new(set),
            version: 1,
            pods_version: 0,
            input_versions: [0; 2],
            published: 0,
            secrets: BTreeMap::new(),
            remark: None,
            pair: None,
            peers: Vec::new(),
            spec_is_refused: false,
            machines: NODE_NAMES[..nodes].iter().map(|name| Machine::new(name, format!("uid-{name}"), now)).collect(),
            workers: BTreeMap::new(),
            processes: Vec::new(),
            operators: vec![Operator::new(now)],
            api_is_up: true,
            refused: BTreeSet::new(),
            gone: false,
            backup: None,
            serial: 0,
            history: checks::History::default(),
            trace: None,
        }
    }

    pub fn give_it_a_live_volume(&mut self) {
        let spec = &mut Arc::make_mut(&mut self.set).spec;
        (spec.template, spec.live_volumes, self.pair) = (catalogue::template(0, true), vec!["tls".into()], Some(0));
    }

    /// The catalogue entry that the spec asks for.
    pub fn wanted(&self) -> usize {
        self.set.spec.pinned_revision.as_ref().map_or(self.published, |name| KNOWN[name].index)
    }

    pub fn input_version(&self, kind: SourceKind) -> String {
        self.input_versions[usize::from(kind == SourceKind::Secret)].to_string()
    }

    pub fn log(&mut self, line: impl FnOnce(&Self) -> String) {
        if let Some(mut trace) = self.trace.take() {
            trace.push(format!("{:8.2}s {}", (self.now.0 % 100_000_000) as f64 / 1000.0, line(self)));
            self.trace = Some(trace);
        }
    }

    pub fn status(&self) -> &Status {
        self.set.status.as_ref().unwrap()
    }

    pub fn is(&self, kind: ConditionType) -> bool {
        self.set.status.as_ref().is_some_and(|status| status.is(kind))
    }

    pub fn cluster(&self) -> Cluster {
        Cluster {
            nodes: self.machines.iter().map(|machine| machine.node.clone()).collect(),
            mirrors: self
                .machines
                .iter()
                .filter_map(|machine| Some((machine.name().into(), machine.mirror.clone()?)))
                .collect(),
            workers: self.workers.iter().map(|(name, (worker, _))| (name.clone(), worker.clone())).collect(),
            ..Cluster::default()
        }
    }

    /// Something in the API has changed.
    pub fn notify(&mut self) {
        self.pods_version += 1;
        self.operators.iter_mut().for_each(|operator| operator.has_news = true);
    }

    pub fn change_set(&mut self, change: impl FnOnce(&mut StaticPodSet)) {
        let set = Arc::make_mut(&mut self.set);
        change(set);
        self.version += 1;
        set.metadata.resource_version = Some(self.version.to_string());
        self.operators.iter_mut().for_each(|operator| operator.has_news = true);
    }

    pub fn change_spec(&mut self, change: impl FnOnce(&mut Spec)) {
        self.change_set(|set| {
            change(&mut set.spec);
            *set.metadata.generation.as_mut().unwrap() += 1;
        });
    }

    pub fn machine_of(&self, job: &Job) -> Option<usize> {
        self.machines.iter().position(|machine| machine.name() == job.node)
    }

    pub fn steps(&self) -> Vec<Step> {
        let (api, machines) = (self.api_is_up, || self.machines.iter().enumerate());
        let connected = |job: &Job| self.machine_of(job).is_some_and(|index| self.machines[index].is_connected());
        let can_mount = |job: &Job| job.secrets().into_iter().flatten().all(|name| self.secrets.contains_key(name));
        let may_start = |(worker, job): &(Arc<Worker>, Rc<Job>)| {
            matches!(worker.state, WorkerState::Pending(_)) && connected(job) && can_mount(job)
        };
        let mut steps = Vec::new();
        steps.extend(
            self.processes
                .iter()
                .enumerate()
                .filter(|(_, it)| !it.frozen && (it.report.is_none() || (api && connected(&it.job))))
                .map(|(i, _)| Step::RunInstaller(i)),
        );
        steps.extend(
            self.workers.values().enumerate().filter(|(_, it)| api && may_start(it)).map(|(i, _)| Step::StartWorker(i)),
        );
        steps.extend(machines().filter(|(_, it)| it.kubelet_has_work(self.now)).map(|(i, _)| Step::Kubelet(i)));
        steps.extend(machines().filter(|(_, it)| it.fallback_has_work(self.now)).map(|(i, _)| Step::Fallback(i)));
        steps.extend(
            machines().filter(|(_, it)| api && it.is_connected() && it.mirror_is_stale).map(|(i, _)| Step::Publish(i)),
        );
        steps.extend(
            self.operators
                .iter()
                .enumerate()
                .filter(|(_, it)| api && it.is_due(self.now))
                .map(|(i, _)| Step::Reconcile(i)),
        );
        steps
    }

    /// The next time at which anything happens by itself. The operator has only the alarms that it set.
    pub fn next_timer(&self) -> Option<Time> {
        let alarms = self.operators.iter().filter_map(|operator| operator.wake).filter(|_| self.api_is_up);
        alarms
            .chain(self.machines.iter().flat_map(|machine| [machine.next_timer(), machine.fallback_timer()]).flatten())
            .filter(|timer| *timer > self.now)
            .min()
    }

    pub fn take(&mut self, step: Step) -> Verdict {
        match step {
            Step::Reconcile(operator) => self.reconcile(operator, Mishap::None)?,
            Step::StartWorker(index) => self.start_worker(index),
            Step::RunInstaller(index) if self.processes[index].report.is_none() => self.run_installer(index, None)?,
            Step::RunInstaller(index) => {
                let Process { job, report, .. } = self.processes.remove(index);
                self.set_worker(&job.pod, WorkerState::Reported(report.unwrap()));
            }
            Step::Kubelet(index) => {
                let machine = &mut self.machines[index];
                machine.kubelet(self.now);
                machine.record.is_down &= !machine.serves();
                self.log(|world| {
                    format!(
                        "{} runs {:?}",
                        world.machines[index].name(),
                        world.machines[index].pod.as_ref().map(|pod| (pod.declared.index(), pod.ready))
                    )
                });
            }
            Step::Fallback(index) => self.run_fallback(index, None)?,
            Step::Publish(index) => {
                self.machines[index].set_readiness(true, self.now);
                self.machines[index].publish();
                self.update_the_surges(index);
                self.notify();
            }
        }
        Ok(())
    }

    pub fn set_worker(&mut self, pod: &str, state: WorkerState) {
        if let Some((worker, _)) = self.workers.get_mut(pod) {
            Arc::make_mut(worker).state = state;
            self.notify();
        }
    }

    fn start_worker(&mut self, index: usize) {
        let job = self.workers.values().nth(index).unwrap().1.clone();
        let state = match &job.work {
            Work::Pull(image) if image == MISSING_IMAGE => WorkerState::CannotPull("ErrImagePull".into()),
            Work::Pull(_) => WorkerState::Pulled,
            Work::Try { fate, .. } => fate.clone(),
            Work::Install { .. } => {
                let mounts = job.secrets().map(|name| Some(self.secrets[name?].clone()));
                self.processes.push(Process { job: job.clone(), mounts, frozen: false, report: None });
                WorkerState::Running
            }
        };
        self.set_worker(&job.pod, state);
    }

    /// With a fuse, the installer gets only so far.
    pub fn run_installer(&mut self, index: usize, fuse: Option<u32>) -> Verdict {
        let job = self.processes[index].job.clone();
        let (Work::Install { task, order, has_fallback, .. }, Some(machine)) = (&job.work, self.machine_of(&job))
        else {
            unreachable!()
        };
        let mounted =
            |keys: &Rc<Keys>| Blueprint::new(Snapshot::decode(|key| keys.get(key).cloned()).unwrap()).unwrap();
        let [revision, live] = self.processes[index].mounts.each_ref().map(|keys| keys.as_ref().map(mounted));
        let fallback = Vec::from_iter(has_fallback.then(|| r#"{"metadata":{"annotations":{}}}"#.to_owned()));
        let log = order.failed_on.as_ref().map(|_| &b"log"[..]);
        let supplies = Supplies { revision: revision.as_ref(), live: live.as_ref(), fallback: &fallback, log };
        let before = Before::of(&self.machines[machine]);
        let (report, has_nudged) = self.machines[machine].change_disk(|disk| {
            disk.fuse = fuse;
            let (old, report) = (disk.at(MANIFEST), carry_out(disk, order, supplies));
            let nudges = order.nudge.is_some() && matches!(report, Report::Done(_)) && disk.at(MANIFEST) != old;
            let nudged = if nudges { rewrite(disk, order, 1, || false) } else { Ok(false) };
            disk.fuse = None;
            nudged.map_or_else(|error| (Report::Failed(error.to_string()), false), |nudged| (report, nudged))
        });
        self.machines[machine].is_nudged |= has_nudged;
        self.log(|_| format!("{} {task:?} -> {report:?}", job.pod));
        self.processes[index].report = Some(report.clone());
        // Only a pod that replaces one which ran well is taken for the node's way to the API.
        let node = &mut self.machines[machine];
        node.severed |= self.set.spec.strategy.local_fallback == Some(true)
            && before.served
            && order.fallback.is_some()
            && node.manifest.as_ref().is_some_and(|now| now.behaviour() == catalogue::Behaviour::NeverReady);
        checks::after_installer(self, machine, &job, &before, &report)
    }

    /// For when nothing else can happen.
    pub fn pass_time(&mut self, until: Time) -> Verdict {
        self.now = self.now.max(until);
        checks::failures_go_back_in_time(self)
    }

    /// Lets everything happen that would, for this long.
    pub fn run_for(&mut self, span: Duration) -> Verdict {
        let end = self.now + span;
        for _ in 0..20_000 {
            match (self.steps().first(), self.next_timer().filter(|timer| *timer <= end)) {
                (Some(step), _) => {
                    let version = self.version;
                    self.take(*step)?;
                    // Two leaders count each wait from their own start, and overwrite each other's status
                    // until it is over for both. That would never come if their writes took no time.
                    if *step == Step::Reconcile(1) && self.version != version {
                        self.now = self.now + Duration::from_millis(10);
                    }
                }
                (None, Some(timer)) => self.pass_time(timer)?,
                (None, None) => return self.pass_time(end),
            }
        }
        Err("the cluster never comes to rest".into())
    }
}
