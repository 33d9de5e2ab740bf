//! Every order of events for three nodes, two edits and a bounded number of faults (SIM_FAULTS).
//! Time passes only when nothing else can happen. Each path ends in the check that the set settles.

use super::{
    catalogue::{GOOD, NEVER_READY},
    checks::{self, Verdict},
    faults::Fault,
    histories::{account, setting},
    operator::Mishap,
    world::{Step, World},
};
use crate::api::seconds;
use std::{
    collections::HashSet,
    hash::{DefaultHasher, Hash, Hasher},
};

#[derive(Clone, Copy, Debug)]
enum Move {
    Step(Step),
    Fault(Fault),
    Edit(usize),
    Wait,
}

#[derive(Clone)]
struct State {
    world: World,
    edits: &'static [usize],
    faults: u64,
}

impl State {
    fn fingerprint(&self) -> u64 {
        let (world, mut hasher) = (&self.world, DefaultHasher::new());
        (
            self.edits,
            self.faults,
            world.now,
            world.published,
            &world.set.status,
            &world.machines,
            &world.workers,
            &world.processes,
        )
            .hash(&mut hasher);
        world.operators.iter().for_each(|it| (it.has_news, it.wake, it.cache.since).hash(&mut hasher));
        hasher.finish()
    }

    fn moves(&self) -> Vec<Move> {
        let (world, steps) = (&self.world, self.world.steps());
        let mut moves: Vec<_> = steps.iter().copied().map(Move::Step).collect();
        // A failed revision's retries would go on for ever.
        if steps.is_empty() && world.next_timer().is_some_and(|timer| timer < world.now + seconds(400)) {
            moves.push(Move::Wait);
        }
        moves.extend(self.edits.first().copied().map(Move::Edit));
        if world.processes.iter().any(|process| process.frozen) {
            moves.push(Move::Fault(Fault::Thaw));
        }
        if self.faults > 0 {
            let unrun = || (0..world.processes.len()).filter(|index| world.processes[*index].report.is_none());
            let mut faults: Vec<_> = (0..world.workers.len()).map(Fault::DeleteWorker).collect();
            faults.extend(unrun().flat_map(|index| [Fault::FreezeInstaller(index), Fault::KillInstaller(index, 0)]));
            if steps.contains(&Step::Reconcile(0)) {
                faults.push(Fault::Interrupt(0, Mishap::LostReply));
            }
            moves.extend(faults.into_iter().map(Move::Fault));
        }
        moves
    }

    fn make(&mut self, next: Move) -> Verdict {
        match next {
            Move::Step(step) => self.world.take(step),
            Move::Fault(fault) => {
                self.faults -= u64::from(fault != Fault::Thaw);
                self.world.inject(fault)
            }
            Move::Edit(index) => {
                self.edits = &self.edits[1..];
                self.world.inject(Fault::Publish(index))
            }
            Move::Wait => {
                self.world.now = self.world.next_timer().unwrap();
                Ok(())
            }
        }
    }
}

fn search(state: &State, seen: &mut HashSet<u64>, path: &mut Vec<Move>) -> Verdict {
    let moves = state.moves();
    if moves.is_empty() {
        return checks::settles(&mut state.world.clone());
    }
    if path.len() > 1000 {
        return Err("this path never ends".into());
    }
    for next in moves {
        let mut state = state.clone();
        path.push(next);
        state.make(next)?;
        if seen.insert(state.fingerprint()) {
            search(&state, seen, path)?;
        }
        path.pop();
    }
    Ok(())
}

fn explore(edits: &'static [usize]) {
    let mut world = World::new(3, |spec| spec.min_ready_seconds = Some(0));
    world.run_for(seconds(100)).unwrap();
    let faults = setting("SIM_FAULTS").unwrap_or(if cfg!(debug_assertions) { 0 } else { 1 });
    let mut state = State { world, edits, faults };
    let (mut seen, mut path) = (HashSet::new(), Vec::new());
    if let Err(broken) = search(&state, &mut seen, &mut path) {
        state.world.trace = Some(Vec::new());
        let _ = path.into_iter().try_for_each(|next| state.make(next)).and_then(|()| checks::settles(&mut state.world));
        panic!("{broken}\n{}", account(&state.world));
    }
    println!("{} states with up to {faults} faults", seen.len());
}

#[test]
fn every_order_of_two_good_edits_keeps_the_rules() {
    explore(&[GOOD[1], GOOD[2]]);
}

#[test]
fn every_order_of_a_bad_edit_and_its_undoing_keeps_the_rules() {
    explore(&[NEVER_READY, GOOD[0]]);
}
