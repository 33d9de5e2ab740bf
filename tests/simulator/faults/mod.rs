//! Everything that users, operators, nodes and the API can do to a rollout.

mod machines;

use super::{
    api_server::Write,
    catalogue::{self, NODE_NAMES},
    checks::{self, Verdict},
    machine::Machine,
    operator::{Mishap, Operator, Watches},
    world::{Process, World},
};
use crate::api::{Amount, seconds};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use std::rc::Rc;

/// A number picks a machine, an operator, a worker or a process, modulo how many there are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Publish(usize),
    PublishPair(usize),
    /// One of the listed revisions, counted from the latest.
    Pin(Option<usize>),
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
    /// Unlike the other faults, this lasts until a person ends it.
    Refuse(Write, bool),
    DeleteRevision(usize),

    Interrupt(usize, Mishap),
    StallWatches(usize, Watches),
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
    /// Another tool's manifest is a link, which may lead nowhere.
    LinkManifest(usize, bool),
    UnreadableManifest(usize),
    /// Another tool upgrades every node.
    RewriteAll,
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
                self.input_versions[0] += u64::from(self.published.min(3) != index.min(3));
                self.published = index;
                let template = catalogue::template(index, self.pair.is_some());
                if self.set.spec.template != template {
                    self.change_spec(|spec| spec.template = template);
                }
            }
            Fault::PublishPair(index) => {
                self.input_versions[1] += 1;
                self.pair = self.pair.and(Some(index));
            }
            Fault::Pin(back) => {
                let pin = back.and_then(|back| self.set.known().revisions.iter().rev().cycle().nth(back));
                let pin = pin.map(|entry| entry.name.clone());
                self.change_spec(|spec| spec.pinned_revision = pin);
                checks::after_pin(self);
            }
            Fault::Pause(paused) => self.change_spec(|spec| spec.paused = paused),
            Fault::Canary(limit) => self.change_spec(|spec| spec.strategy.max_updated_nodes = limit.map(Amount::Count)),
            Fault::Skip(index) => {
                let name = self.machines[index % size].name().to_owned();
                self.change_spec(|spec| spec.strategy.skip_nodes.push(name));
            }
            Fault::Unskip => self.change_spec(|spec| spec.strategy.skip_nodes.clear()),
            Fault::RefuseSpec(refused) => {
                self.input_versions[0] += 1;
                self.spec_is_refused = refused;
            }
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
                self.change_set(|set| {
                    (set.status, set.metadata.uid, set.metadata.finalizers) = (None, Some(uid), None)
                });
                self.secrets.clear();
            }
            Fault::DeleteSet => {
                self.gone = self.set.metadata.finalizers.as_ref().is_none_or(Vec::is_empty);
                self.change_set(|set| {
                    set.metadata.deletion_timestamp = Timestamp::from_millisecond(now.0).ok().map(Time)
                });
            }

            Fault::DeleteWorker(index) => {
                if let Some(pod) = self.workers.keys().nth(index % self.workers.len().max(1)).cloned() {
                    self.workers.remove(&pod);
                }
            }
            Fault::FreezeInstaller(index) | Fault::DuplicateInstaller(index) => {
                if let Some(index) = index.checked_rem(self.processes.len()) {
                    let Process { job, mounts, .. } = self.processes[index].clone();
                    if matches!(fault, Fault::FreezeInstaller(_)) {
                        self.processes.remove(index);
                        self.workers.remove(&job.pod);
                    }
                    self.processes.push(Process { job, mounts, frozen: true, report: None });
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
                    self.operators[operator].stalled.clear();
                    if let Some(requests) = self.operators[operator].frozen.take() {
                        requests.into_iter().for_each(|request| self.serve(operator, request));
                        self.operators[operator].regain_sight(now);
                    }
                }
            }
            Fault::DenyCreation(refused) => self.refuse(Write::CreatePod, refused),
            Fault::Refuse(write, refused) => self.refuse(write, refused),
            Fault::DeleteRevision(index) => {
                let name = self.secrets.keys().cycle().nth(index).cloned();
                self.secrets.retain(|other, _| Some(other) != name.as_ref());
            }
            Fault::RewriteAll => (0..size).try_for_each(|index| self.inject(Fault::RewriteManifest(index)))?,

            Fault::Interrupt(index, mishap) => {
                let operator = index % self.operators.len();
                if self.api_is_up && !self.gone && self.operators[operator].frozen.is_none() {
                    self.reconcile(operator, mishap)?;
                }
            }
            Fault::StallWatches(index, watches) => {
                let operator = index % self.operators.len();
                if self.api_is_up {
                    self.inform(operator);
                    self.operators[operator].stalled.push(watches);
                }
            }
            Fault::SecondOperator => self.operators.resize(2, Operator::new(now)),
            Fault::Api(up) => {
                if std::mem::replace(&mut self.api_is_up, up) != up {
                    self.operators.iter_mut().for_each(|operator| operator.regain_sight(now));
                }
            }
            Fault::BackUpEtcd => self.backup = Some(Rc::new(World { backup: None, trace: None, ..self.clone() })),
            Fault::RestoreEtcd => {
                if let Some(backup) = self.backup.clone() {
                    (self.published, self.secrets) = (backup.published, backup.secrets.clone());
                    self.input_versions[0] += 1;
                    self.change_set(|current| *current = (*backup.set).clone());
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
                self.processes.retain(|process| process.job.node != old.name());
                self.workers.retain(|_, (_, job)| job.node != old.name());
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
        // Each leader knows only of its own refused writes, so it takes the Lease to end their dispute.
        if self.refused.iter().any(|write| *write != Write::CreatePod) {
            self.operators.truncate(1);
        }
        self.notify();
        Ok(())
    }

    fn refuse(&mut self, write: Write, refused: bool) {
        self.refused.retain(|other| *other != write);
        self.refused.extend(refused.then_some(write));
    }

    fn new_machine(&mut self, name: &str) -> Machine {
        self.serial += 1;
        let mut machine = Machine::new(name, format!("uid-{}", self.serial), self.now);
        // Installers are bound to a name, so one for the old node may yet land here.
        machine.record.is_excused = true;
        machine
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
        self.history.calm_down(self.now);
        self.log(|_| "THE FAULTS END".into());
        Ok(())
    }
}

impl Fault {
    /// A person puts something at the manifest's path, or takes it away.
    pub fn is_by_hand(self) -> bool {
        use Fault::*;
        matches!(
            self,
            EditManifest(_) | RewriteManifest(_) | LinkManifest(..) | UnreadableManifest(_) | DeleteManifest(_)
        )
    }

    pub fn machine(self) -> Option<usize> {
        use Fault::*;
        match self {
            PowerOff(index, _)
            | Cordon(index, _)
            | Sicken(index, _)
            | Select(index, _)
            | LinkManifest(index, _)
            | StrayFile(index, _)
            | Hold(index, _) => Some(index),
            PowerOn(index) | LoseMirror(index) | Relabel(index) | Skip(index) => Some(index),
            EditManifest(index) | RewriteManifest(index) | DeleteManifest(index) | UnreadableManifest(index) => {
                Some(index)
            }
            _ => None,
        }
    }
}
