//! Nothing gets stuck.

use super::{Verdict, advice, is_selected};
use crate::{
    api::{Amount, ConditionType::*, DriftPolicy, ExistingManifest, OnFailure, Reason, Removal, seconds},
    cli::Remedy,
    simulator::{
        api_server::{REFUSAL, Write},
        catalogue::{BAD_PAIR, BEHAVIOURS, Behaviour, FIX, FIXED_PAIR, KNOWN},
        faults::Fault,
        machine::{FALLBACK, Machine},
        world::World,
    },
};

/// While nothing holds the operator up, no node stays on a failed revision if it had a pod that worked.
pub fn failures_go_back_in_time(world: &World) -> Verdict {
    let spec = &world.set.spec;
    if world.history.is_disturbed
        || spec.strategy.on_failure == OnFailure::Halt
        || spec.probation_seconds < 600
        || world.set.metadata.deletion_timestamp.is_some()
    {
        return Ok(());
    }
    // An installer that was under way at the skip may still write, and nothing follows it.
    let is_skipped = |machine: &Machine| spec.strategy.skip_nodes.iter().any(|name| name == machine.name());
    for machine in world.machines.iter().filter(|machine| machine.record.has_a_way_back && !is_skipped(machine)) {
        let (Some(since), Some(manifest)) = (machine.record.failing_since, &machine.manifest) else { continue };
        // A set that is created again gives each pod a whole trial, and so does new live content.
        let has_had_one_trial = world.set.id() == "set-0" && world.input_versions[1] == 0;
        let limit = if manifest.behaviour().fails_late() && has_had_one_trial { 180 } else { 500 };
        require!(
            world.now <= since.max(world.history.calm_since.unwrap_or(since)) + seconds(limit),
            "{} is not back from a revision that is {:?} after {limit} s",
            machine.name(),
            manifest.behaviour()
        );
    }
    Ok(())
}

fn runs_wanted(world: &World, machine: &Machine) -> bool {
    // A revision that only the nodes have cannot be made again with other values.
    let has_its_values =
        |digest: &String| KNOWN[digest].page.ends_with(&machine.node.facts.labels["zone"]) || spec_cannot_be_met(world);
    let is_wanted = |digest: &String| KNOWN[digest].index == world.wanted() && has_its_values(digest);
    machine.serves()
        && machine.pair() == world.pair.map(|index| [Some(index); 2])
        && machine.disk.file(FALLBACK).is_none()
        && machine
            .manifest
            .as_ref()
            .is_some_and(|it| !it.by_hand && it.behaviour().works() && it.digest.as_ref().is_some_and(is_wanted))
}

fn is_converged(world: &World) -> bool {
    let removes = world.set.spec.removal_policy.when_deselected == Removal::Remove;
    let as_wanted = |machine: &Machine| {
        if is_selected(machine) {
            runs_wanted(world, machine)
        } else {
            !removes || world.status().nodes.iter().all(|record| record.name != machine.name())
        }
    };
    world.machines.iter().all(as_wanted) && (!world.has_workers() || world.refused.contains(&Write::DeletePod))
}

/// Left alone, the set converges or says why not. Once a person has done as told, it converges.
pub fn settles(world: &mut World) -> Verdict {
    world.heal()?;
    for _ in 0..5 {
        world.run_for(seconds(500))?;
        if world.next_timer().is_none() {
            break;
        }
    }
    if world.set.metadata.deletion_timestamp.is_some() {
        require!(world.gone, "the set's deletion never ends");
        return Ok(());
    }
    live_files_are_rotated(world)?;
    if !is_converged(world) || !world.refused.is_empty() || !world.is(Ready) && is_excused_from_ready(world) {
        says_why_not(world)?;
        do_as_told(world)?;
        require!(is_converged(world), "the set is stuck after a person did as told: {:?}", world.status().conditions);
    }
    if world.machines.iter().any(is_selected) {
        let truth = [Ready, Progressing, Degraded, Upgradeable, Reconciling, Stalled].map(|kind| world.is(kind));
        require!(
            truth == [true, false, false, true, false, false],
            "converged, but the conditions are {:?}",
            world.status().conditions
        );
        require!(
            world.status().requests.values().all(|request| request.done.as_ref() == Some(&request.accepted)),
            "a request is never done"
        );
    }
    world.run_for(seconds(2000))?;
    let version = world.version;
    world.operators[0].wake = Some(world.now);
    world.run_for(seconds(20_000))?;
    require!(world.version == version, "status is written with nothing changing");
    Ok(())
}

fn is_told_to_wait(world: &World) -> bool {
    let spec = &world.set.spec;
    spec.paused || spec.strategy.max_updated_nodes.is_some() || !spec.strategy.skip_nodes.is_empty()
}

/// The user has asked for what cannot be had: a missing input, or a revision that no Secret holds.
fn spec_cannot_be_met(world: &World) -> bool {
    let is_stored = |pin: &String| world.secrets.keys().any(|secret| secret.starts_with(pin));
    world.set.spec.pinned_revision.as_ref().map_or(world.spec_is_refused, |pin| !is_stored(pin))
}

fn awaits_a_retry(world: &World) -> bool {
    let status = world.status();
    status.nodes.iter().any(|record| record.failure.is_some())
        || status.live.as_ref().is_some_and(|live| live.failure.is_some())
}

fn is_excused_from_ready(world: &World) -> bool {
    is_told_to_wait(world) || spec_cannot_be_met(world) || awaits_a_retry(world)
}

fn says_why_not(world: &World) -> Verdict {
    let degraded = world.status().condition(Degraded).unwrap();
    let blames_the_api = degraded.message.contains(REFUSAL);
    require!(!blames_the_api || !world.refused.is_empty(), "Degraded blames an API that refuses nothing");
    require!(
        degraded.reason != Reason::InputMissing || world.spec_is_refused,
        "Degraded misses an input that is there"
    );
    if is_converged(world) {
        return Ok(());
    }
    require!(is_told_to_wait(world) || world.is(Degraded), "the set is stuck, and Degraded does not say so");
    let is_sound = BEHAVIOURS[world.wanted()].works() && world.pair != Some(BAD_PAIR) && !blames_the_api;
    let needs_a_person = |machine: &Machine| {
        let hides = |behaviour| matches!(behaviour, Behaviour::Invisible | Behaviour::Refused);
        machine.manifest.as_ref().is_none_or(|it| it.by_hand || hides(it.behaviour())) || !is_selected(machine)
    };
    require!(
        !is_sound || is_excused_from_ready(world) || world.machines.iter().any(needs_a_person),
        "a sound spec does not converge: {degraded:?}"
    );
    Ok(())
}

/// Whatever has become of the spec.
fn live_files_are_rotated(world: &World) -> Verdict {
    let is_well = |machine: &Machine| {
        is_selected(machine)
            && machine.serves()
            && machine.mirror.is_some()
            && machine.manifest.as_ref().is_some_and(|it| !it.by_hand && it.behaviour().works())
    };
    let (status, spec) = (world.status(), &world.set.spec);
    let is_known =
        |number: Option<u32>| number.and_then(|number| status.revision(number)).is_some_and(|it| !it.only_on_nodes);
    let may_rotate = world.machines.iter().all(is_well)
        && status.nodes.iter().all(|record| is_known(record.current_revision))
        && status.live.as_ref().is_none_or(|live| live.failure.is_none())
        && spec.strategy.skip_nodes.is_empty()
        && !world.refused.contains(&Write::CreateSecret)
        && !world.history.lost_a_revision;
    let stale = world.machines.iter().find(|machine| machine.pair() != world.pair.map(|index| [Some(index); 2]));
    require!(!may_rotate || stale.is_none(), "{}'s live files are not rotated", stale.unwrap().name());
    Ok(())
}

/// Mends the causes, and then does only what status and the plugin say.
fn do_as_told(world: &mut World) -> Verdict {
    world.refused.clear();
    let mendings = [Fault::RefuseSpec(false), Fault::Publish(FIX), Fault::PublishPair(FIXED_PAIR)];
    mendings.into_iter().try_for_each(|fault| world.inject(fault))?;
    for _ in 0..10 {
        world.run_for(seconds(700))?;
        let remedies =
            advice::given(world).into_iter().flat_map(|it| it.now.into_iter().chain(it.later.map(|(_, it)| it)));
        // Those are for a cause that is not mended.
        let remedies: Vec<_> = remedies.filter(|remedy| !matches!(remedy, Remedy::Undo | Remedy::Skip(_))).collect();
        if remedies.is_empty() && is_converged(world) {
            break;
        }
        let message = world.status().condition(Degraded).unwrap().message.clone();
        for remedy in &remedies {
            advice::follow(world, remedy)?;
            world.run_for(seconds(1))?;
        }
        if message.contains("set spec.existingManifest to Adopt") {
            let drift = if crate::programs::settings(&world.set.spec).repairs_drift() {
                DriftPolicy::Repair
            } else {
                DriftPolicy::Report
            };
            world.change_spec(|spec| {
                (spec.existing_manifest, spec.drift_policy) = (Some(ExistingManifest::Adopt), Some(drift))
            });
        }
        for index in 0..world.machines.len() {
            let machine = &world.machines[index];
            let says = |words| message.lines().any(|line| line.contains(machine.name()) && line.contains(words));
            if machine.manifest.is_none() && says("remove it") {
                world.inject(Fault::DeleteManifest(index))?;
            } else if says("let kubeadm join write it") {
                world.inject(Fault::RewriteManifest(index))?;
            }
        }
        if message.contains("lower spec.minAvailable") {
            world.change_spec(|spec| spec.min_available = Amount::Count(0));
        }
        if message.contains("raise spec.strategy.maxUnavailable") {
            world.change_spec(|spec| spec.strategy.max_unavailable = Amount::Count(5));
        }
    }
    Ok(())
}
