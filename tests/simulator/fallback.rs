//! The local fallback's process. It runs while its manifest is on a node with power, and starts again when that changes.

use super::{
    checks::{self, Before, Verdict},
    machine::{FALLBACK, MANIFEST, Machine},
    world::World,
};
use crate::{
    api::{Place, Time, seconds},
    node::{LastRun, Restarted, Watchdog},
};

#[derive(Clone, Debug, Default, Hash)]
pub struct Process {
    pub must_look: bool,
    /// The kubelet does not stop it when its manifest is changed or gone.
    pub outlives_its_manifest: bool,
    watchdog: Watchdog,
    next_round: Option<Time>,
}

impl Machine {
    fn runs_a_fallback(&self) -> bool {
        self.powered && (self.disk.file(FALLBACK).is_some() || self.fallback.outlives_its_manifest)
    }

    pub fn fallback_timer(&self) -> Option<Time> {
        self.fallback.next_round.filter(|_| self.runs_a_fallback())
    }

    pub fn fallback_has_work(&self, now: Time) -> bool {
        self.runs_a_fallback() && (self.fallback.must_look || self.fallback_timer().is_some_and(|due| due <= now))
    }
}

impl World {
    /// With a fuse, a round gets only so far.
    pub fn run_fallback(&mut self, index: usize, fuse: Option<u32>) -> Verdict {
        let (now, machine) = (self.now, &mut self.machines[index]);
        let place = Place { set: "web".into(), namespace: "kube-system".into(), manifest_path: MANIFEST.into() };
        let pod = machine.pod.clone().filter(|pod| Some(&pod.declared) == machine.manifest.as_ref());
        let last_run = pod.map(|pod| {
            let is_down = pod.crashed.is_some() && !pod.ready;
            let restarted = Some(Restarted { container: "web".into(), starts: pod.restarts + u32::from(!is_down) });
            LastRun { uid: "uid".into(), restarted, is_down, log: Vec::new() }
        });
        let started_from = machine.disk.file(FALLBACK).cloned();
        let (before, watchdog) = (Before::of(machine), machine.fallback.watchdog.clone());
        let is_overdue = machine.fallback.next_round.is_some_and(|due| due <= now);
        let next = machine.change_disk(|disk| {
            disk.fuse = fuse;
            let next = watchdog.next(disk, &place, now.since(Time(0)), last_run);
            disk.fuse = None;
            next
        });
        let watchdog = next.unwrap_or(watchdog);
        let due = watchdog.due().map(|due| Time(0) + due);
        let next_round = due.map(|due| if due <= now { now + seconds(30) } else { due });
        if machine.disk.file(FALLBACK) == started_from.as_ref() || machine.fallback.outlives_its_manifest {
            machine.fallback = Process { must_look: false, watchdog, next_round, ..machine.fallback };
        }
        if is_overdue {
            self.history.is_rough = true;
            self.log(|world| format!("{}'s fallback is due", world.machines[index].name()));
        }
        checks::after_fallback(self, index, &before)
    }
}
