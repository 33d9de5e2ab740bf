//! Two sets of one group on the same three nodes, each in a world of its own. A set's view of the
//! other may be as old as its own last write, which is all that a fresh read promises.

use super::{
    catalogue::{GOOD, NEVER_READY},
    checks::{self, Verdict},
    faults::Fault,
    histories::{account, setting},
    operator::Mishap,
    world::World,
};
use crate::{
    api::{ConditionType::*, OnFailure, Reason, Time, seconds},
    rollout::Peer,
};
use fastrand::Rng;
use std::sync::Arc;

struct Pair([World; 2]);

impl Pair {
    fn settled(on_failure: OnFailure) -> Self {
        let mut world =
            World::new(3, |spec| (spec.strategy.group, spec.strategy.on_failure) = (Some("both".into()), on_failure));
        world.run_for(seconds(100)).unwrap();
        world.trace = Some(Vec::new());
        Self([world.clone(), world])
    }

    /// Each is called web to itself, so the names that break a tie are given here.
    fn look(&mut self, side: usize) {
        let mut set = (*self.0[1 - side].set).clone();
        set.metadata.name = Some(["x", "a"][side].into());
        let peer = Peer { set: Arc::new(set), cluster: self.0[1 - side].cluster() };
        if self.0[side]
            .peers
            .first()
            .is_none_or(|known| known.set.status != peer.set.status || known.cluster != peer.cluster)
        {
            self.0[side].peers = vec![peer];
            self.0[side].notify();
        }
    }

    /// False if nothing happens before `end`.
    fn step(&mut self, rng: &mut Rng, end: Time) -> Result<bool, String> {
        if rng.u8(..4) == 0 || self.0.iter().all(|world| world.steps().is_empty()) {
            (0..2).for_each(|side| self.look(side));
        }
        let steps: Vec<_> =
            (0..2).flat_map(|side| self.0[side].steps().into_iter().map(move |step| (side, step))).collect();
        let Some((side, step)) = rng.choice(steps) else {
            let timer = self.0.iter().filter_map(World::next_timer).min().filter(|timer| *timer <= end);
            self.0.iter_mut().for_each(|world| world.now = timer.unwrap_or(end));
            return Ok(timer.is_some());
        };
        let version = self.0[side].version;
        self.0[side].take(step)?;
        if self.0[side].version != version {
            self.look(side);
        }
        let down: Vec<_> = self.0.iter().flat_map(checks::down_by_our_doing).collect();
        if down.len() > 1 { Err(format!("{down:?} are down between the two sets")) } else { Ok(true) }
    }

    fn run_for(&mut self, rng: &mut Rng, span: u32) -> Verdict {
        let end = self.0[0].now + seconds(span);
        for _ in 0..20_000 {
            if !self.step(rng, end)? {
                return Ok(());
            }
        }
        Err("the two sets never come to rest".into())
    }

    fn play(&mut self, rng: &mut Rng) -> Verdict {
        self.0.iter_mut().try_for_each(|world| world.inject(Fault::Publish(1)))?;
        for _ in 0..rng.usize(..120) {
            let (side, any) = (rng.usize(..2), rng.usize(..60));
            let faults =
                [Fault::Publish(GOOD[any % 4]), Fault::DeleteWorker(any), Fault::FreezeInstaller(any), Fault::Thaw];
            match rng.usize(..60) {
                index @ 0..4 => self.0[side].inject(faults[index])?,
                4 => self.0[side].inject(Fault::Interrupt(0, Mishap::LostReply)).map(|()| self.look(side))?,
                _ => drop(self.step(rng, self.0[0].now + seconds(20))?),
            }
        }
        self.0.iter_mut().try_for_each(World::heal)?;
        self.run_for(rng, 500)?;
        if self.0.iter().all(|world| world.is(Ready) && world.status().turn.is_none()) {
            Ok(())
        } else {
            Err("a set is stuck".into())
        }
    }
}

#[test]
fn two_sets_of_a_group_never_have_two_pods_down_between_them() {
    let settled = Pair::settled(OnFailure::Rollback);
    for seed in 0..setting("SIM_HISTORIES").unwrap_or(if cfg!(debug_assertions) { 300 } else { 10_000 }) / 10 {
        let mut pair = Pair(settled.0.clone());
        if let Err(broken) = pair.play(&mut Rng::with_seed(seed)) {
            panic!("seed {seed}: {broken}\n{}\n\n{}", account(&pair.0[0]), account(&pair.0[1]));
        }
    }
}

fn versions(pair: &Pair) -> [Option<&str>; 2] {
    pair.0.each_ref().map(|world| world.status().version.as_deref())
}

#[test]
fn the_set_that_asked_first_goes_first_and_the_other_says_that_it_waits() {
    let (mut pair, rng) = (Pair::settled(OnFailure::Rollback), &mut Rng::with_seed(0));
    for side in [1, 0] {
        pair.0[side].inject(Fault::Publish(1)).and_then(|()| pair.run_for(rng, 1)).unwrap();
    }
    assert!(
        pair.0[0].status().condition(Progressing).unwrap().message.contains("it waits for x, a set of the same group")
    );
    pair.run_for(rng, 32).unwrap();
    assert_eq!(versions(&pair), [Some("1"), Some("2")]);
    pair.run_for(rng, 40).unwrap();
    assert_eq!(versions(&pair), [Some("2"); 2]);
}

#[test]
fn a_halted_set_frees_its_turn_and_is_named_while_its_pod_is_down() {
    for (on_failure, version, degraded) in
        [(OnFailure::Rollback, "2", Reason::AsExpected), (OnFailure::Halt, "1", Reason::GroupBlocked)]
    {
        let (mut pair, rng) = (Pair::settled(on_failure), &mut Rng::with_seed(0));
        pair.0[0].history.is_rough = true;
        pair.0[1].inject(Fault::Publish(NEVER_READY)).and_then(|()| pair.run_for(rng, 1)).unwrap();
        pair.0[0].inject(Fault::Publish(1)).and_then(|()| pair.run_for(rng, 500)).unwrap();
        let condition = pair.0[0].status().condition(Degraded).unwrap();
        assert_eq!((versions(&pair)[0], condition.reason), (Some(version), degraded));
        assert_eq!(
            condition.message.contains("x, a set of the same group, which is not known to serve on node-1"),
            version == "1"
        );
    }
}

#[test]
fn a_set_that_has_the_turn_holds_the_others_though_all_its_pods_serve() {
    let Pair([mut world, _]) = Pair::settled(OnFailure::Rollback);
    let peer = |name: &str, turn| {
        let mut set = (*world.set).clone();
        (set.metadata.name, set.status.as_mut().unwrap().turn) = (Some(name.into()), turn);
        Peer { set: Arc::new(set), cluster: world.cluster() }
    };
    world.peers = vec![peer("pulling", Some(Time(0))), peer("resting", None)];
    world.inject(Fault::Publish(1)).and_then(|()| world.run_for(seconds(500))).unwrap();
    let message = &world.status().condition(Progressing).unwrap().message;
    assert!(message.ends_with("it waits for pulling, a set of the same group, which has its turn"), "{message}");
    assert!(world.machines.iter().all(|machine| machine.record.starts == 1));
}
