//! What an installer or the local fallback may do to a node.

use super::{Verdict, budget::taken_down};
use crate::{
    api::{Report, Task},
    node::Entry,
    simulator::{
        catalogue::{Behaviour, KNOWN},
        machine::{BACKUP, Declared, HOLD, HOME, MANIFEST, Machine},
        world::{Job, World},
    },
};
use std::rc::Rc;

pub struct Before {
    entry: Option<Entry>,
    manifest: Option<Rc<Declared>>,
    pub served: bool,
}

impl Before {
    pub fn of(machine: &Machine) -> Self {
        Self { entry: machine.disk.at(MANIFEST), manifest: machine.manifest.clone(), served: machine.serves() }
    }

    fn is_theirs(&self) -> bool {
        self.entry.is_some() && self.manifest.as_ref().is_none_or(|manifest| manifest.by_hand)
    }
}

pub fn after_installer(world: &mut World, index: usize, job: &Job, before: &Before, report: &Report) -> Verdict {
    let (task, order) = job.order().unwrap();
    let machine = &mut world.machines[index];
    let (name, highest) = (machine.name().to_owned(), machine.record.highest_attempt);
    let (wrote, done) = (machine.disk.at(MANIFEST) != before.entry, matches!(report, Report::Done(_)));
    if wrote || done {
        machine.record.highest_attempt = highest.max(order.fence.number);
    }
    files_are_whole(machine)?;
    if !wrote {
        return Ok(());
    }
    if let Some(digest) =
        machine.manifest.as_ref().filter(|now| done && !now.by_hand).and_then(|now| now.digest.as_ref())
    {
        let current = machine.disk.link_target(&format!("{HOME}/current"));
        require!(
            current.is_some_and(|link| link.iter().any(|part| part == digest.as_str())),
            "{name}: current is not {digest}"
        );
    }
    require!(order.fence.number >= highest, "{name}: attempt {} writes after attempt {highest}", order.fence.number);
    require!(
        machine.disk.file(BACKUP).is_none(),
        "{name}: a manifest is written beside a file that declares the same pod"
    );
    require!(machine.disk.file(HOLD).is_none(), "{name}: a manifest is written under a hold");
    let replaces = matches!(task, Task::Replace | Task::Restart | Task::RollBack | Task::Remove);
    require!(before.entry.is_none() || replaces, "{name}: {task:?} replaces what is at the manifest's path");
    let digests = [&before.manifest, &machine.manifest].map(|manifest| manifest.as_ref()?.digest.clone());
    if !before.is_theirs()
        && digests[0].is_some()
        && digests[0] == digests[1]
        && !job.launch.is_retry
        && task != Task::RollBack
    {
        require!(machine.record.restarts_asked > 0, "{name}: the pod restarts without a reason");
        machine.record.restarts_asked -= 1;
    }
    let unpullable = machine.manifest.as_ref().is_some_and(|after| after.behaviour() == Behaviour::Unpullable);
    require!(
        !(before.served && unpullable) || task == Task::RollBack,
        "{name}: a serving pod is replaced by one whose image cannot be pulled"
    );
    let is_tried_out = world.set.spec.strategy.rehearsal.is_some() || world.set.spec.strategy.surge.is_some();
    let is_new = digests[1].as_ref().is_some_and(|digest| !machine.record.has_run.contains(digest));
    let would_show = machine
        .manifest
        .as_ref()
        .is_some_and(|it| matches!(it.behaviour(), Behaviour::NeverReady | Behaviour::Flapping));
    require!(
        !(is_tried_out && before.served && is_new && would_show) || job.launch.is_untried,
        "{name}: a serving pod is replaced by one that a rehearsal would have found out"
    );
    if before.is_theirs() {
        only_with_leave(world, index, job, before)?;
    }
    nothing_older(world, index, before, job.launch.asked_for)?;
    remember(world, index, before, task == Task::RollBack);
    if before.served && !job.launch.is_free && world.machines[index].manifest.is_some() {
        return taken_down(world, index);
    }
    Ok(())
}

/// The fallback cannot know the budget, but it goes back only from our manifest to one that has run.
pub fn after_fallback(world: &mut World, index: usize, before: &Before) -> Verdict {
    let machine = &world.machines[index];
    files_are_whole(machine)?;
    if machine.disk.at(MANIFEST) == before.entry || machine.fallback.outlives_its_manifest {
        return Ok(());
    }
    require!(
        before.entry.is_some() && !before.is_theirs(),
        "{}: the fallback undoes a person's change",
        machine.name()
    );
    let restored = machine.manifest.as_ref().filter(|now| !now.by_hand).and_then(|now| now.digest.as_ref());
    require!(
        restored.is_none_or(|digest| machine.record.has_run.contains(digest)),
        "{}: the fallback restores what never ran",
        machine.name()
    );
    nothing_older(world, index, before, [None; 2])?;
    remember(world, index, before, true);
    Ok(())
}

/// What is not ours is written over only where the spec or a request says so, and is saved first.
fn only_with_leave(world: &World, index: usize, job: &Job, before: &Before) -> Verdict {
    let (spec, machine) = (&world.set.spec, &world.machines[index]);
    let (name, record) = (machine.name(), &machine.record);
    // An earlier set's installer was sent for what that set knew.
    if record.is_drift || job.set_uid != world.set.id() {
        require!(
            crate::programs::settings(spec).repairs_drift()
                || record.overwrite_asked
                || crate::programs::settings(spec).adopts() && !record.is_drift
                || crate::programs::settings(spec).adopts() && record.predates_contact,
            "{name}: a reported edit is overwritten"
        );
    } else {
        require!(crate::programs::settings(spec).adopts(), "{name}: what is not ours is overwritten under Refuse");
    }
    let saved = machine.disk.below(&format!("{HOME}/saved"));
    require!(
        saved.iter().any(|path| machine.disk.at(path) == before.entry),
        "{name}: a person's manifest is overwritten and not saved"
    );
    Ok(())
}

fn nothing_older(world: &World, index: usize, before: &Before, asked_for: [Option<usize>; 2]) -> Verdict {
    let machine = &world.machines[index];
    let Some(now) = machine.manifest.as_ref().filter(|now| !now.by_hand).and_then(|now| now.index()) else {
        return Ok(());
    };
    let is_a_restart = before.manifest.as_ref().is_some_and(|it| !it.by_hand && it.index() == Some(now));
    require!(
        !machine.record.outdated.contains(&now) || asked_for.contains(&Some(now)) || is_a_restart,
        "{}: it gets entry {now}, which is older than what a change replaced",
        machine.name()
    );
    Ok(())
}

fn remember(world: &mut World, index: usize, before: &Before, goes_back: bool) {
    let (now, machine) = (world.now, &mut world.machines[index]);
    let proven =
        world.set.known().nodes.iter().find(|record| record.uid == machine.node.uid).and_then(|it| it.digest.as_ref());
    let [old, new] =
        [&before.manifest, &machine.manifest].map(|it| it.as_ref().filter(|it| !it.by_hand).and_then(|it| it.index()));
    let ran_well = old.is_some()
        && proven.and_then(|it| it.digest()) == before.manifest.as_ref().and_then(|it| it.digest.as_deref());
    let record = &mut machine.record;
    if ran_well && !goes_back && old != new {
        record.outdated.extend(record.has_had.iter().filter(|index| Some(**index) != old));
    }
    record.has_had.extend(new);
    record.outdated.retain(|index| Some(*index) != new && machine.disk.at(MANIFEST).is_some());
    // A file that was given back is drift again if it was before, and the set may be another by now.
    record.is_drift |= goes_back
        && machine.manifest.as_ref().is_none_or(|now| now.by_hand)
        && crate::programs::settings(&world.set.spec).repairs_drift();

    let worked = before.served
        && before.manifest.as_ref().is_some_and(|it| it.behaviour().works())
        && (ran_well || before.is_theirs());
    let behaviour = machine.manifest.as_ref().map_or(Behaviour::Good, |now| now.behaviour());
    let overtakes = record.has_a_way_back
        && before.manifest.as_ref().is_some_and(|it| !it.behaviour().works() && !it.behaviour().fails_late());
    record.has_a_way_back =
        !goes_back && (worked || overtakes) && !(behaviour.fails_late() && world.history.is_disturbed);
    record.failing_since = (!behaviour.works() && !behaviour.fails_late()).then_some(now);
}

/// Whatever manifest is in place finds all of its files.
pub fn files_are_whole(machine: &Machine) -> Verdict {
    let Some(manifest) = &machine.manifest else { return Ok(()) };
    require!(
        machine.pair().is_none_or(|[crt, key]| crt.is_some() && crt == key),
        "{}: the manifest finds the live files {:?}",
        machine.name(),
        machine.pair()
    );
    require!(
        machine.disk.through_links(MANIFEST).is_some_and(|bytes| !bytes.is_empty()),
        "{}: the manifest is empty",
        machine.name()
    );
    let Some(digest) = &manifest.digest else { return Ok(()) };
    let page = machine.disk.file(&format!("{HOME}/contents/{digest}/volumes/www/page"));
    require!(
        page.is_some_and(|page| **page == *KNOWN[digest].page.as_bytes()),
        "{}: the manifest's file is {page:?}",
        machine.name()
    );
    Ok(())
}
