//! The budget holds: by what could be known when an installer is created, and by the truth.

use super::{Verdict, in_play, is_skipped, looks_ready};
use crate::{
    api::{Amount, Content, Goal, Task},
    simulator::{
        catalogue::{BEHAVIOURS, Behaviour, KNOWN, ZONES},
        machine::Machine,
        world::{Job, Work, World},
    },
};

/// What the API showed when an installer was created.
#[derive(Clone, Debug, Default, Hash)]
pub struct Launch {
    pub is_free: bool,
    pub is_retry: bool,
    /// The API showed no pod that serves, or status says that a tryout was left out.
    pub is_untried: bool,
    /// The catalogue entry that the spec asked for, and the one that a canary left nodes on.
    pub asked_for: [Option<usize>; 2],
}

fn limit(world: &World) -> usize {
    let Amount::Count(limit) = world.set.spec.strategy.max_unavailable else { unreachable!() };
    limit
}

pub fn before_launch(world: &mut World, Job { node, work, launch, .. }: &mut Job) -> Verdict {
    let Work::Install { task, order, secrets, .. } = work else { return Ok(()) };
    let readable = secrets.iter().flatten().filter_map(|name| world.secrets.get(name)).flat_map(|keys| keys.values());
    require!(
        readable.filter(|file| ZONES.iter().any(|zone| zone.as_bytes() == *file)).count() <= 1,
        "{node} can read the key of another zone"
    );
    let (node, status) = (&*node, world.set.known());
    let record = status.nodes.iter().find(|record| record.name == *node);
    let claim = record.and_then(|record| record.state.installer());
    require!(
        claim.is_some_and(|it| it.number == order.fence.number),
        "an installer for {node} is created with no claim in status"
    );
    launch.is_retry = record.is_some_and(|record| record.failure.is_some());
    let stable = status.stable_revision.filter(|_| world.set.spec.strategy.max_updated_nodes.is_some());
    launch.asked_for = [Some(world.wanted()), stable.map(|number| KNOWN[&status.revision(number).unwrap().name].index)];
    let Some(machine) = world.machines.iter().find(|machine| machine.name() == node) else { return Ok(()) };
    require!(!is_skipped(world, machine), "{node} is skipped, and gets an installer");
    let looks_down = machine.node.not_ready.is_none() && machine.mirror.as_ref().is_some_and(|mirror| !mirror.ready);
    launch.is_free =
        looks_down || matches!(task, Task::RollBack | Task::Revert) || world.set.metadata.deletion_timestamp.is_some();
    launch.is_untried = !looks_ready(machine) || !status.left_out.is_empty();
    if matches!(task, Task::Inspect | Task::Create | Task::Confirm) || launch.is_free {
        return Ok(());
    }
    let in_the_way = |other: &&Machine| {
        other.name() != node && (!looks_ready(other) || (other.node.cordoned && !machine.node.cordoned))
    };
    let skipped_as_told =
        world.machines.iter().filter(|it| world.history.skipped_as_told.as_deref() == Some(it.name()));
    let out: Vec<_> = in_play(world).chain(skipped_as_told).filter(in_the_way).map(Machine::name).collect();
    require!(out.len() < limit(world), "{node} is claimed while {out:?} are not known to be serving");

    if let Goal::Install { content: Content { digest, .. }, .. } = &order.goal
        && KNOWN[digest].index == world.wanted()
        && matches!(
            BEHAVIOURS[world.wanted()],
            Behaviour::NeverReady | Behaviour::Flapping | Behaviour::Invisible | Behaviour::Refused
        )
        && machine.serves()
        && !launch.is_retry
        && !world.history.mirrors_may_lie
    {
        // A run from an earlier publication of the same content does not count.
        let ran_it = |other: &&Machine| {
            let before = world.history.victims.get(other.name());
            before.is_some_and(|starts| other.record.starts > *starts) && other.record.has_run.contains(digest)
        };
        let earlier: Vec<_> =
            world.machines.iter().filter(ran_it).map(Machine::name).filter(|victim| victim != node).collect();
        require!(earlier.is_empty(), "a bad revision goes to {node} after {earlier:?}");
        world.history.victims.entry(node.clone()).or_insert(machine.record.starts);
    }
    Ok(())
}

pub fn down_by_our_doing(world: &World) -> impl Iterator<Item = &str> {
    world.machines.iter().filter(|machine| machine.record.is_down && !machine.record.is_excused).map(Machine::name)
}

pub(super) fn taken_down(world: &mut World, index: usize) -> Verdict {
    world.machines[index].record.is_down = true;
    let down: Vec<_> = down_by_our_doing(world).collect();
    require!(down.len() <= limit(world), "{down:?} are all down by our doing");
    Ok(())
}
