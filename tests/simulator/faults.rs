//! Everything that users, operators, nodes and the API can do to a rollout.

use super::{
    catalogue::{CATALOGUE, NODE_NAMES, ZONES},
    checks::{self, Verdict},
    machine::{BACKUP, FOREIGN, HOLD, MANIFEST, Machine},
    operator::{Mishap, Operator, Stale},
    world::{Process, World},
};
use crate::{
    api::{Amount, Report, seconds},
    rollout::WorkerState,
};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use std::{rc::Rc, sync::Arc};

/// A number picks a machine, an operator, a worker or a process, modulo how many there are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Publish(usize),
    PublishPair(usize),
    Pause(bool),
    Canary(Option<usize>),
    Skip(usize),
    Unskip,
    RefuseSpec(bool),
    Request(&'static str, Option<usize>),
    RecreateSet,
    DeleteSet,

    DeleteWorker(usize),
    /// Its pod is deleted, and it runs only when the faults end.
    FreezeInstaller(usize),
    DuplicateInstaller(usize),
    KillInstaller(usize, u32),
    FailInstaller(usize, u32),
    /// The number of disk operations before the cut, and which unsynced ones survive it.
    CutPowerInInstaller(usize, u32, u64),
    CutPowerInFallback(usize, u32, u64),
    Thaw,
    DenyCreation(bool),

    Interrupt(usize, Mishap),
    StallWatches(usize),
    SecondOperator,
    Api(bool),
    BackUpEtcd,
    RestoreEtcd,
    Idle(u32),

    PowerOff(usize, u64),
    /// The node controller notices which machines are off.
    NoticeNodes,
    PowerOn(usize),
    Cordon(usize, bool),
    Sicken(usize, bool),
    LoseMirror(usize),
    Relabel(usize),
    Select(usize, bool),
    ReplaceNode(usize),
    DeleteNode(usize),
    Join,
    EditManifest(usize),
    RewriteManifest(usize),
    DeleteManifest(usize),
    StrayFile(usize, bool),
    Hold(usize, bool),
}

impl World {
    pub fn inject(&mut self, fault: Fault) -> Verdict {
        self.log(|_| format!("FAULT {fault:?}"));
        checks::before_fault(self, fault);
        let (now, size) = (self.now, self.machines.len());
        match fault {
            Fault::Publish(index) => {
                self.wanted = index;
                if self.set.spec.template != CATALOGUE[index].template {
                    self.change_spec(|spec| spec.template = CATALOGUE[index].template.clone());
                }
            }
            Fault::PublishPair(index) => self.pair = self.pair.and(Some(index)),
            Fault::Pause(paused) => self.change_spec(|spec| spec.paused = paused),
            Fault::Canary(limit) => self.change_spec(|spec| spec.strategy.max_updated_nodes = limit.map(Amount::Count)),
            Fault::Skip(index) => {
                let name = self.machines[index % size].name().to_owned();
                self.change_spec(|spec| spec.strategy.skip_nodes.push(name));
            }
            Fault::Unskip => self.change_spec(|spec| spec.strategy.skip_nodes.clear()),
            Fault::RefuseSpec(refused) => self.spec_is_refused = refused,
            Fault::Request(kind, node) => {
                let token = node.map_or(self.version.to_string(), |index| {
                    format!("{}@{}", self.version, self.machines[index % size].name())
                });
                self.change_set(|set| {
                    drop(
                        set.metadata.annotations.get_or_insert_default().insert(format!("staticpod.dev/{kind}"), token),
                    )
                });
            }
            Fault::RecreateSet => {
                let uid = format!("set-{}", self.version);
                self.change_set(|set| (set.status, set.metadata.uid) = (None, Some(uid)));
            }
            Fault::DeleteSet => self
                .change_set(|set| set.metadata.deletion_timestamp = Timestamp::from_millisecond(now.0).ok().map(Time)),

            Fault::DeleteWorker(index) => {
                if let Some(pod) = self.workers.keys().nth(index % self.workers.len().max(1)).cloned() {
                    self.workers.remove(&pod);
                }
            }
            Fault::FreezeInstaller(index) | Fault::DuplicateInstaller(index) => {
                if let Some(index) = index.checked_rem(self.processes.len()) {
                    let job = self.processes[index].job.clone();
                    if matches!(fault, Fault::FreezeInstaller(_)) {
                        self.processes.remove(index);
                        self.workers.remove(&job.pod);
                    }
                    self.processes.push(Process { job, frozen: true, report: None });
                }
            }
            Fault::KillInstaller(index, fuse)
            | Fault::FailInstaller(index, fuse)
            | Fault::CutPowerInInstaller(index, fuse, _) => {
                let Some(index) =
                    index.checked_rem(self.processes.len()).filter(|index| self.processes[*index].report.is_none())
                else {
                    return Ok(());
                };
                self.run_installer(index, Some(fuse))?;
                let job = self.processes[index].job.clone();
                match fault {
                    Fault::KillInstaller(..) => drop((self.processes.remove(index), self.workers.remove(&job.pod))),
                    Fault::CutPowerInInstaller(.., luck) => {
                        self.inject(Fault::PowerOff(self.machine_of(&job).unwrap(), luck))?
                    }
                    _ => {}
                }
            }
            Fault::CutPowerInFallback(index, fuse, luck) => {
                if let Some(due) = self.machines[index % size].fallback_timer() {
                    self.run_for(due.since(now).saturating_sub(seconds(1)))?;
                    self.now = self.now + seconds(1);
                    if self.machines[index % size].fallback_has_work(self.now) {
                        self.run_fallback(index % size, Some(fuse))?;
                        self.inject(Fault::PowerOff(index, luck))?;
                    }
                }
            }
            Fault::Thaw => {
                self.processes.iter_mut().for_each(|process| process.frozen = false);
                for operator in 0..self.operators.len() {
                    self.operators[operator].stale = None;
                    if let Some(actions) = self.operators[operator].frozen.take() {
                        self.perform(operator, actions);
                        self.operators[operator].watching_since = now;
                    }
                }
            }
            Fault::DenyCreation(denied) => self.creation_is_denied = denied,

            Fault::Interrupt(index, mishap) => {
                let operator = index % self.operators.len();
                if self.api_is_up && !self.gone && self.operators[operator].frozen.is_none() {
                    self.reconcile(operator, mishap)?;
                }
            }
            Fault::StallWatches(index) => {
                let stale = Stale { set: self.set.clone(), version: self.version, cluster: Rc::new(self.cluster()) };
                let operator = index % self.operators.len();
                self.operators[operator].stale.get_or_insert(stale);
            }
            Fault::SecondOperator => self.operators.resize(2, Operator::new(now)),
            Fault::Api(up) => {
                if std::mem::replace(&mut self.api_is_up, up) != up {
                    self.operators
                        .iter_mut()
                        .for_each(|operator| (operator.watching_since, operator.stale) = (now, None));
                }
            }
            Fault::BackUpEtcd => self.backup = Some((self.set.clone(), self.wanted)),
            Fault::RestoreEtcd => {
                if let Some((set, wanted)) = self.backup.clone() {
                    self.wanted = wanted;
                    self.change_set(|current| *current = (*set).clone());
                    self.workers.clear();
                    self.operators.fill(Operator::new(now));
                }
            }
            Fault::Idle(span) => self.run_for(seconds(span))?,

            Fault::NoticeNodes => {
                self.machines.iter_mut().for_each(|machine| machine.set_readiness(machine.is_connected(), now))
            }
            Fault::ReplaceNode(index) | Fault::DeleteNode(index) => {
                let old = self.machines.remove(index % size);
                self.processes.retain(|process| process.job.node() != old.name());
                self.workers.retain(|_, (_, job)| job.node() != old.name());
                if matches!(fault, Fault::ReplaceNode(_)) || size == 1 {
                    let mut new = self.new_machine(old.name());
                    // The garbage collector is slow.
                    (new.mirror, new.mirror_is_stale) = (old.mirror, true);
                    // A request goes by name, so one that the operator has yet to read is for the new machine.
                    let asked = self.set.metadata.annotations.as_ref().and_then(|all| all.get("staticpod.dev/restart"));
                    let read = self.set.status.as_ref().and_then(|status| status.requests.get("restart"));
                    if asked != read.map(|request| &request.accepted) {
                        new.record.restarts_asked = old.record.restarts_asked.min(1);
                    }
                    self.machines.insert(index % size, new);
                }
            }
            Fault::Join => {
                if let Some(name) =
                    NODE_NAMES.iter().find(|name| self.machines.iter().all(|machine| machine.name() != **name))
                {
                    let machine = self.new_machine(name);
                    self.machines.push(machine);
                    self.machines.sort_by(|a, b| a.name().cmp(b.name()));
                }
            }
            _ => self.inject_into_machine(fault)?,
        }
        self.notify();
        Ok(())
    }

    fn new_machine(&mut self, name: &str) -> Machine {
        self.serial += 1;
        let mut machine = Machine::new(name, format!("uid-{}", self.serial), self.now);
        // Installers are bound to a name, so one for the old node may yet land here.
        machine.record.is_excused = true;
        machine
    }

    fn inject_into_machine(&mut self, fault: Fault) -> Verdict {
        let (now, index) = (self.now, fault.machine().unwrap() % self.machines.len());
        let stamp = format!("# edited at {}\n", now.0 + self.version as i64);
        let settled = self.workers.is_empty() && self.is(crate::api::ConditionType::Ready);
        let machine = &mut self.machines[index];
        match fault {
            Fault::PowerOff(_, luck) => {
                (machine.powered, machine.pod, machine.back_off) = (false, None, None);
                machine.fallback = Default::default();
                machine.change_disk(|disk| disk.cut_power(luck));
                let (killed, others): (Vec<_>, _) =
                    self.processes.drain(..).partition(|process| process.job.node() == machine.name());
                self.processes = others;
                for process in killed {
                    self.set_worker(
                        &process.job.pod,
                        WorkerState::Reported(Report::Failed("it exited with code 255 (Unknown)".into())),
                    );
                }
                checks::files_are_whole(&self.machines[index])?;
            }
            Fault::PowerOn(_) => {
                (machine.powered, machine.mirror_is_stale) = (true, true);
                if !machine.severed {
                    machine.set_readiness(true, now);
                }
            }
            Fault::Cordon(_, cordoned) => Arc::make_mut(&mut machine.node).cordoned = cordoned,
            Fault::Sicken(_, sick) if sick == machine.sick => {}
            Fault::Sicken(_, sick) => {
                machine.sick = sick;
                machine.probe(now);
            }
            // It comes back with the kubelet's next news.
            Fault::LoseMirror(_) => machine.mirror = None,
            Fault::Relabel(_) => {
                let zone = Arc::make_mut(&mut machine.node).facts.labels.get_mut("zone").unwrap();
                *zone = ZONES[usize::from(*zone == ZONES[0])].into();
            }
            Fault::Select(_, selected) => drop(
                Arc::make_mut(&mut machine.node)
                    .facts
                    .labels
                    .insert("role".into(), if selected { "web" } else { "other" }.into()),
            ),
            // An edit that keeps the marker cannot be told from our file before the kubelet has shown ours.
            Fault::EditManifest(_) if settled && machine.serves() && machine.mirror.is_some() => {
                let edited = [&machine.disk.file(MANIFEST).unwrap()[..], stamp.as_bytes()].concat();
                machine.change_disk(|disk| disk.edit(MANIFEST, Some(&edited)));
            }
            Fault::EditManifest(_) | Fault::RewriteManifest(_) => {
                machine.change_disk(|disk| disk.edit(MANIFEST, Some(&[FOREIGN, stamp.as_bytes()].concat())))
            }
            Fault::DeleteManifest(_) => {
                // Whoever does that gives the kubelet another way to the API.
                (machine.severed, machine.mirror_is_stale) = (false, machine.severed || machine.mirror_is_stale);
                machine.change_disk(|disk| disk.edit(MANIFEST, None))
            }
            Fault::StrayFile(_, there) => machine.change_disk(|disk| disk.edit(BACKUP, there.then_some(FOREIGN))),
            Fault::Hold(_, there) => machine.change_disk(|disk| disk.edit(HOLD, there.then_some(b""))),
            other => unreachable!("{other:?}"),
        }
        Ok(())
    }

    /// Ends every fault that would end by itself, or that is nobody's decision.
    pub fn heal(&mut self) -> Verdict {
        let (trace, was_rough) = (self.trace.take(), self.history.is_rough);
        [Fault::Api(true), Fault::DenyCreation(false), Fault::Thaw]
            .into_iter()
            .try_for_each(|fault| self.inject(fault))?;
        for index in 0..self.machines.len() {
            let faults = [
                Fault::PowerOn(index),
                Fault::Cordon(index, false),
                Fault::Sicken(index, false),
                Fault::StrayFile(index, false),
                Fault::Hold(index, false),
            ];
            faults.into_iter().try_for_each(|fault| self.inject(fault))?;
        }
        self.operators.truncate(1);
        (self.trace, self.history.is_rough) = (trace, was_rough);
        self.log(|_| "THE FAULTS END".into());
        Ok(())
    }
}

impl Fault {
    pub fn machine(self) -> Option<usize> {
        use Fault::*;
        match self {
            PowerOff(index, _)
            | Cordon(index, _)
            | Sicken(index, _)
            | Select(index, _)
            | StrayFile(index, _)
            | Hold(index, _) => Some(index),
            PowerOn(index) | LoseMirror(index) | Relabel(index) | Skip(index) => Some(index),
            EditManifest(index) | RewriteManifest(index) | DeleteManifest(index) => Some(index),
            _ => None,
        }
    }
}
