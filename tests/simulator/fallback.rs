//! The local fallback's loop around its real logic. It runs while its manifest is on a node with power.

use super::{
    checks::{self, Verdict},
    machine::{FALLBACK, HOLD, MANIFEST, Machine},
    world::World,
};
use crate::{
    api::{Goal, Order, Time, seconds},
    node::{Supplies, Watch, carry_out, next_order},
};

#[derive(Clone, Debug, Default, Hash)]
pub struct Process {
    pub must_look: bool,
    watched: Option<(Watch, Time)>,
}

impl Machine {
    fn runs_a_fallback(&self) -> bool {
        self.powered && self.disk.file(FALLBACK).is_some()
    }

    pub fn fallback_timer(&self) -> Option<Time> {
        self.fallback.watched.as_ref().map(|(_, due)| *due).filter(|_| self.runs_a_fallback())
    }

    pub fn fallback_has_work(&self, now: Time) -> bool {
        self.runs_a_fallback() && (self.fallback.must_look || self.fallback_timer().is_some_and(|due| due <= now))
    }

    pub fn give(&mut self, goal: Goal, fuse: Option<u32>) {
        self.change_disk(|disk| {
            let order = next_order(disk, &place(), goal).unwrap();
            disk.fuse = fuse;
            carry_out(disk, &order, Supplies::default());
            disk.fuse = None;
        });
    }
}

fn place() -> Order {
    Order { set: "web".into(), namespace: "kube-system".into(), manifest_path: MANIFEST.into(), ..Order::default() }
}

impl World {
    /// With a fuse, an undo gets only so far.
    pub fn run_fallback(&mut self, index: usize, fuse: Option<u32>) -> Verdict {
        let (now, machine) = (self.now, &mut self.machines[index]);
        let watch = machine.change_disk(|disk| Watch::current(disk, &place())).unwrap();
        let known = machine.fallback.watched.take().filter(|(known, _)| Some(known) == watch.as_ref());
        let watched = known.or(watch.map(|watch| (watch.clone(), now + seconds(watch.seconds))));
        let overdue = watched.as_ref().is_some_and(|(_, due)| *due <= now);
        let before = (machine.manifest.clone(), machine.serves());
        if overdue && machine.disk.file(HOLD).is_none() {
            machine.give(Goal::Undo { account: "its log is saved".into() }, fuse);
            self.history.is_rough = true;
        }
        let watched = watched.map(|(watch, due)| (watch, if overdue { now + seconds(30) } else { due }));
        machine.fallback = Process { must_look: false, watched };
        if overdue {
            self.log(|world| format!("{}'s fallback is due", world.machines[index].name()));
        }
        checks::after_fallback(self, index, before)
    }
}
