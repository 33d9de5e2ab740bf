//! What status says is true.

use super::{Verdict, in_play, looks_ready, own_mirror};
use crate::{
    api::{ConditionType::*, Origin, Outcome, StaticPodSet},
    simulator::{catalogue::KNOWN, machine::Machine, world::World},
};

/// A status that was planned from a stale cache is held only to what cannot go stale.
pub fn after_status(world: &mut World, before: &StaticPodSet, is_well_informed: bool) -> Verdict {
    undo_has_somewhere_to_go(world)?;
    let (world, status) = (&*world, world.status());
    require!(
        world.history.is_rough || !status.is(Degraded),
        "Degraded in a rollout that meets its deadlines: {:?}",
        status.condition(Degraded)
    );
    require!(
        status.revisions.len() <= world.set.spec.revision_history_limit as usize + 3 + 2 * status.nodes.len(),
        "revisions pile up"
    );
    if !is_well_informed {
        return Ok(());
    }
    for record in &status.nodes {
        let machine =
            world.machines.iter().find(|machine| machine.name() == record.name && machine.node.uid == record.uid);
        require!(machine.is_some(), "status has a record of {}, which is gone", record.uid);
        require!(
            record.current_revision.is_none_or(|number| status.revision(number).is_some()),
            "{}'s revision is pruned",
            record.name
        );
        let ran =
            |origin: &Origin| origin.digest().is_none_or(|digest| machine.unwrap().record.has_run.contains(digest));
        require!(
            // A new set can only go by what a change replaced.
            record.digest.as_ref().is_none_or(ran) || world.set.id() != "set-0",
            "status says that {} has run {:?}",
            record.name,
            record.digest
        );
    }
    for machine in in_play(world) {
        let Some((earlier, record)) = before.known().node(machine.name()).zip(status.node(machine.name())) else {
            continue;
        };
        let nothing_new_has_worked = record.failure.is_some() && record.digest == earlier.digest;
        require!(
            !nothing_new_has_worked || earlier.output.is_none() || record.output.is_some(),
            "the log of {}'s failure is forgotten while that stands",
            record.name
        );
    }
    let listed =
        || world.machines.iter().filter(|machine| status.nodes.iter().any(|record| record.name == machine.name()));
    let active = listed().filter(|machine| looks_ready(machine)).count();
    let lone_restart =
        status.nodes.len() == 1 && status.nodes[0].state.change().is_some() && status.nodes[0].failure.is_none();
    let needed = world.set.spec.min_available.of(status.nodes.len());
    require!(
        status.is(Available) == (active >= needed) || lone_restart,
        "Available is {}, with {active} active",
        status.is(Available)
    );

    let latest = status.revisions.last().map(|entry| KNOWN[&entry.name].index);
    let shows_latest = |machine: &Machine| {
        looks_ready(machine)
            && machine.mirror.as_ref().and_then(|mirror| mirror.digest.as_ref()).map(|digest| KNOWN[digest].index)
                == latest
    };
    require!(
        !status.is(Ready) || in_play(world).all(shows_latest),
        "Ready, but a node does not show the latest revision"
    );
    if status.version != before.known().version && status.stable_revision == status.latest_revision {
        let has_run_latest =
            |machine: &Machine| machine.record.has_run.iter().any(|digest| Some(KNOWN[digest].index) == latest);
        require!(
            listed().all(|machine| has_run_latest(machine) || own_mirror(machine).is_none()),
            "the version changes while an older pod is left"
        );
    }
    Ok(())
}

/// The revision that reached every node before the last one to do so is still listed.
fn undo_has_somewhere_to_go(world: &mut World) -> Verdict {
    let (revisions, completed) = (&world.set.known().revisions, &mut world.history.completed);
    let has_failed =
        |name: &String| revisions.iter().any(|entry| entry.name == *name && entry.outcome == Some(Outcome::Failed));
    if completed.iter().any(has_failed) {
        completed.clear();
    }
    if let Some(latest) = revisions.last().filter(|latest| latest.outcome == Some(Outcome::Complete)) {
        completed.retain(|name| *name != latest.name);
        completed.push(latest.name.clone());
    }
    let is_listed = |name: &String| revisions.iter().any(|entry| entry.name == *name);
    require!(
        world.set.spec.revision_history_limit == 0 || completed.iter().nth_back(1).is_none_or(is_listed),
        "the last revision that was complete is pushed out, so undo cannot reach it"
    );
    Ok(())
}
