//! Seeded random histories. SIM_HISTORIES sets how many; SIM_SEED replays one; SIM_FAILURES
//! looks for that many different failures; SIM_TRACE sets the length of a trace.

use super::{
    api_server::Write,
    catalogue::{BAD_PAIR, FIX, GOOD, NEW_IMAGE, SLOW},
    checks::{self, Verdict},
    faults::Fault,
    machine::{FOREIGN, MANIFEST},
    operator::{Mishap, Watches},
    tryouts::{with_a_rehearsal, with_a_surge, with_checks},
    world::World,
};
use crate::api::{Amount, DriftPolicy, ExistingManifest, OnFailure, Removal, UnavailableNodes, seconds};
use fastrand::Rng;
use std::{
    collections::BTreeMap,
    iter::repeat_with,
    mem::discriminant,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn some_world(rng: &mut Rng) -> World {
    let mut world = World::new(pick(rng, &[1, 2, 3, 3, 3, 4]), |spec| {
        spec.strategy.max_unavailable = Amount::Count(pick(rng, &[1, 1, 2]));
        spec.strategy.on_failure = pick(rng, &[OnFailure::Rollback, OnFailure::Rollback, OnFailure::Halt]);
        spec.strategy.unavailable_nodes =
            pick(rng, &[UnavailableNodes::Wait, UnavailableNodes::Wait, UnavailableNodes::Defer]);
        spec.existing_manifest = Some(pick(
            rng,
            &[ExistingManifest::Refuse, ExistingManifest::Refuse, ExistingManifest::Adopt, ExistingManifest::Require],
        ));
        spec.drift_policy = pick(rng, &[None, None, Some(DriftPolicy::Repair), Some(DriftPolicy::Report)]);
        spec.removal_policy.when_deselected = pick(rng, &[Removal::Retain, Removal::Remove]);
        spec.removal_policy.when_deleted = Removal::Remove;
        spec.revision_history_limit = pick(rng, &[0, 1, 5]);
        spec.strategy.local_fallback = Some(spec.strategy.on_failure == OnFailure::Rollback && rng.u8(..3) == 0);
        [with_checks, with_a_rehearsal, with_a_surge].iter().filter(|_| rng.u8(..5) == 0).for_each(|add| add(spec));
    });
    if rng.u8(..3) == 0 {
        world.give_it_a_live_volume();
    }
    if crate::programs::settings(&world.set.spec).adopts() {
        world.machines.iter_mut().for_each(|machine| machine.change_disk(|disk| disk.edit(MANIFEST, Some(FOREIGN))));
    }
    world
}

/// A calm history has only the faults that must never show in Degraded.
fn some_fault(rng: &mut Rng, calm: bool) -> Fault {
    use Fault::*;
    let (any, mostly, fuse, luck) = (rng.usize(..60), rng.u8(..3) > 0, rng.u32(..60), rng.u64(..));
    let mishap =
        pick(rng, &[Mishap::CrashBeforeWrite, Mishap::LostReply, Mishap::CrashAfterFirstAction, Mishap::Freeze]);
    let request = Request(pick(rng, &["restart", "retry", "overwrite"]), mostly.then_some(any));
    let gentle = [
        Publish(pick(rng, &GOOD)),
        Publish(pick(rng, &[NEW_IMAGE, SLOW])),
        DeleteWorker(any),
        FreezeInstaller(any),
        DuplicateInstaller(any),
        KillInstaller(any, fuse),
        FailInstaller(any, fuse),
        Interrupt(any, mishap),
        Thaw,
        SecondOperator,
        Api(!mostly),
        Api(true),
        Idle(pick(rng, &[1, 15, 400])),
        request,
        Relabel(any),
        PublishPair(any % BAD_PAIR),
        RecreateSet,
        Pin(mostly.then_some(any)),
    ];
    let harsh = [
        Publish(any % FIX),
        Publish(SLOW + any % (FIX - SLOW)),
        Pause(mostly),
        Canary(mostly.then_some(any % 3)),
        Skip(any),
        Unskip,
        RefuseSpec(mostly),
        CutPowerInInstaller(any, fuse, luck),
        DenyCreation(mostly),
        StallWatches(any, Watches::NodesAndPods),
        StallWatches(any, pick(rng, &[Watches::NodesAndPods, Watches::Sets, Watches::Inputs])),
        BackUpEtcd,
        RestoreEtcd,
        PowerOff(any, luck),
        NoticeNodes,
        NoticeNodes,
        PowerOn(any),
        Cordon(any, mostly),
        Sicken(any, mostly),
        LoseMirror(any),
        Select(any, !mostly),
        ReplaceNode(any),
        DeleteNode(any),
        Join,
        EditManifest(any),
        RewriteManifest(any),
        RewriteAll,
        LinkManifest(any, mostly),
        UnreadableManifest(any),
        Refuse(
            pick(
                rng,
                &[Write::CreateSecret, Write::CreateSecret, Write::DeleteSecret, Write::DeletePod, Write::CreateEvent],
            ),
            mostly,
        ),
        DeleteRevision(any),
        DeleteManifest(any),
        StrayFile(any, mostly),
        Hold(any, mostly),
        PublishPair(BAD_PAIR),
        CutPowerInFallback(any, fuse / 2, luck),
    ];
    if calm || rng.u8(..5) < 2 { pick(rng, &gentle) } else { pick(rng, &harsh) }
}

fn play(world: &mut World, rng: &mut Rng) -> Verdict {
    if rng.u8(..4) > 0 {
        world.run_for(seconds(100))?;
        world.inject(Fault::Publish(rng.usize(1..FIX)))?;
    }
    let (calm, fault_in) = (rng.u8(..5) == 0, pick(rng, &[3, 6, 12]));
    // Faults lie where features cross, so half of the histories keep to a few kinds, and cross those often.
    let few: Vec<_> =
        (0..4).map(|_| discriminant(&some_fault(rng, calm))).chain([discriminant(&Fault::Publish(0))]).collect();
    let keeps_to_few = rng.bool();
    for _ in 0..rng.usize(10..90) {
        let steps = world.steps();
        if rng.u8(..fault_in) == 0 {
            let fault =
                repeat_with(|| some_fault(rng, calm)).find(|fault| !keeps_to_few || few.contains(&discriminant(fault)));
            world.inject(fault.unwrap())?;
            if keeps_to_few && rng.bool() {
                world.run_for(seconds(pick(rng, &[1, 5, 20, 60])))?;
            }
        } else if steps.is_empty() {
            world.pass_time(world.next_timer().unwrap_or(world.now))?;
        } else {
            world.now = world.now + Duration::from_millis(rng.u64(..300));
            world.take(pick(rng, &steps))?;
        }
    }
    if rng.u8(..3) == 0 {
        // A person looks at once, or when the set has had time to say that something is wrong.
        world.inject(Fault::NoticeNodes)?;
        world.run_for(seconds(pick(rng, &[0, 20, 60, 400])))?;
        checks::first_advice_is_safe(world)?;
    } else if rng.u8(..20) == 0 {
        world.inject(Fault::DeleteSet)?;
    }
    checks::settles(world)
}

fn history(seed: u64, traced: bool) -> Verdict {
    let mut rng = Rng::with_seed(seed);
    let mut world = some_world(&mut rng);
    world.trace = traced.then(Vec::new);
    let verdict = catch_unwind(AssertUnwindSafe(|| play(&mut world, &mut rng))).unwrap_or(Err("a panic".into()));
    verdict.map_err(|broken| format!("{broken}\n{}", account(&world)))
}

/// Every fault, and the last steps.
pub fn account(world: &World) -> String {
    let trace = world.trace.as_deref().unwrap_or_default();
    let recent = trace.len().saturating_sub(setting("SIM_TRACE").unwrap_or(30) as usize);
    let lines: Vec<_> = trace
        .iter()
        .enumerate()
        .filter(|(index, line)| *index >= recent || line.contains("FAULT"))
        .map(|(_, line)| line.as_str())
        .collect();
    let mut spec = serde_json::json!(world.set.spec);
    spec["template"].take();
    format!(
        "{spec}\n{}\n{}",
        lines.join("\n"),
        serde_json::json!(world.set.status.as_ref().map(|status| &status.nodes))
    )
}

pub fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

#[test]
fn every_history_keeps_the_rules() {
    let by_default = if cfg!(debug_assertions) { 300 } else { 10_000 };
    let (first, count) =
        setting("SIM_SEED").map_or((0, setting("SIM_HISTORIES").unwrap_or(by_default)), |seed| (seed, 1));
    let (next, enough) = (AtomicU64::new(first), setting("SIM_FAILURES").unwrap_or(1) as usize);
    // The seeds that break each rule. Two causes may break the same one.
    let failures = Mutex::new(BTreeMap::<_, Vec<u64>>::new());
    let work = || {
        let seeds = repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for seed in seeds.take_while(|seed| *seed < first + count && failures.lock().unwrap().len() < enough) {
            if let Err(broken) = history(seed, false) {
                let rule: String =
                    broken.lines().next().unwrap().chars().filter(|c| c.is_alphabetic()).take(24).collect();
                failures.lock().unwrap().entry(rule).or_default().push(seed);
            }
        }
    };
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().unwrap().get()).for_each(|_| drop(scope.spawn(work)))
    });
    let replay = |seeds: Vec<u64>| {
        format!("SIM_SEED={}: {}\nThese break that rule: {seeds:?}", seeds[0], history(seeds[0], true).unwrap_err())
    };
    let accounts: Vec<_> = failures.into_inner().unwrap().into_values().map(replay).collect();
    assert!(accounts.is_empty(), "{}", accounts.join("\n\n"));
    println!("{count} histories");
}
