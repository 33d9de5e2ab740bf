//! A person does what the plugin says, and nothing else.

use super::Verdict;
use crate::{
    api::{NodeStatus, OnFailure, UnavailableNodes, names, seconds},
    cli::{Advice, Remedy, advice},
    simulator::{catalogue::BEHAVIOURS, faults::Fault, machine::Machine, world::World},
};

/// None while the plugin would only wait for the operator.
pub(super) fn given(world: &World) -> Vec<Advice> {
    let is_current = world.set.metadata.generation == Some(world.set.known().observed_generation)
        && !names::REQUESTS.iter().any(|kind| world.set.unread_request(kind));
    let is_there = world.api_is_up && world.set.metadata.deletion_timestamp.is_none();
    if is_current && is_there { advice(&world.set, world.now) } else { Vec::new() }
}

pub(super) fn follow(world: &mut World, remedy: &Remedy) -> Verdict {
    let status = world.set.known();
    let on = |node: &String| world.machines.iter().position(|machine| machine.name() == node);
    let fault = match remedy {
        Remedy::Undo => {
            let target = status.last_that_worked(status.revisions.last().filter(|_| status.refusal.is_none()));
            Some(Fault::Pin(status.revisions.iter().rev().position(|entry| Some(entry) == target)))
        }
        Remedy::Unpin => Some(Fault::Pin(None)),
        Remedy::Resume => Some(Fault::Pause(false)),
        Remedy::Promote => Some(Fault::Canary(None)),
        Remedy::Edit => None,
        Remedy::Retry(node) => Some(Fault::Request("retry", node.as_ref().and_then(on))),
        Remedy::Restart(node) => on(node).map(|index| Fault::Request("restart", Some(index))),
        Remedy::Overwrite(node) => on(node).map(|index| Fault::Request("overwrite", Some(index))),
        Remedy::Skip(node) => on(node).map(Fault::Skip),
        Remedy::Unskip(_) => Some(Fault::Unskip),
        Remedy::Uncordon(node) => on(node).map(|index| Fault::Cordon(index, false)),
    };
    fault.into_iter().try_for_each(|fault| world.inject(fault))
}

/// Each promise is checked as ever. Besides, what goes worse than with no advice is held against it.
pub fn first_advice_is_safe(world: &mut World) -> Verdict {
    let Some(remedy) = given(world).into_iter().flat_map(|advice| advice.now).next() else { return Ok(()) };
    let mut unadvised = World { trace: None, ..world.clone() };
    let (spec, wanted) = (world.set.spec.clone(), world.wanted());
    let has_shown_it = |record: &NodeStatus| {
        let is_on_it = |machine: &Machine| machine.name() == record.name && runs(machine) == Some(wanted);
        let is_down = || world.machines.iter().any(|machine| is_on_it(machine) && !machine.serves());
        record.failure.is_some() || (record.problem.is_some() && is_down())
    };
    let is_failing = !BEHAVIOURS[wanted].works() && world.set.known().nodes.iter().any(has_shown_it);

    world.log(|_| format!("FAULT: as told, {remedy:?}"));
    follow(world, &remedy)?;
    if let (Remedy::Skip(node), UnavailableNodes::Wait) = (&remedy, spec.strategy.unavailable_nodes) {
        world.history.skipped_as_told = Some(node.clone());
    }
    let before = unadvised.machines.clone();
    unadvised.run_for(seconds(500))?;
    world.run_for(seconds(500))?;
    world.history.skipped_as_told = None;

    for ((machine, otherwise), before) in world.machines.iter().zip(&unadvised.machines).zip(&before) {
        let (name, has_had_it) = (machine.name(), |it: &Machine| it.record.has_had.contains(&wanted));
        require!(
            !(is_failing && before.serves() && has_had_it(machine) && !has_had_it(otherwise)),
            "{remedy:?} takes a failing revision to {name}"
        );
        let is_an_edit = |it: &Machine| it.record.is_drift && it.manifest.as_ref().is_some_and(|it| it.by_hand);
        require!(
            !is_an_edit(otherwise)
                || is_an_edit(machine)
                || crate::programs::settings(&spec).repairs_drift()
                || before.record.overwrite_asked
                || before.record.predates_contact,
            "{remedy:?} loses a person's edit on {name}"
        );
        let goes_back = runs(before) == Some(wanted)
            && runs(otherwise) == Some(wanted)
            && runs(machine).is_some_and(|it| it != wanted);
        require!(
            !(goes_back && spec.strategy.on_failure == OnFailure::Halt && spec.strategy.max_updated_nodes.is_none()),
            "{remedy:?} takes {name} back from a change that cannot be undone"
        );
    }
    Ok(())
}

fn runs(machine: &Machine) -> Option<usize> {
    machine.manifest.as_ref().filter(|manifest| !manifest.by_hand)?.index()
}
