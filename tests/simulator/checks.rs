//! The rules, judged from the model's disks and pods. None of this shares code with the planner.

use super::{
    catalogue::{BAD_PAIR, Behaviour, CATALOGUE, CONTENTS, FIX, FIXED_PAIR},
    faults::Fault,
    machine::{BACKUP, Declared, FALLBACK, HOLD, HOME, Machine},
    world::{Job, World},
};
use crate::{
    api::{
        Amount, ConditionType::*, Content, Goal, OnFailure, Phase, Removal, Report, StaticPodSet, Task,
        UnavailableNodes, seconds,
    },
    rollout::{Action, Event, Mirror},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

pub type Verdict = Result<(), String>;

macro_rules! require {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err(format!($($message)+));
        }
    };
}

/// What the checks remember of one machine.
#[derive(Clone, Debug, Default, Hash)]
pub struct Record {
    /// An installer stopped its serving pod, and none has served since.
    pub is_down: bool,
    /// A person has taken it out of the operator's count, so its outage is theirs.
    pub is_excused: bool,
    pub highest_attempt: i64,
    pub has_run: BTreeSet<String>,
    pub starts: u32,
    pub restarts_asked: u32,
    pub overwrite_asked: bool,
}

impl Record {
    pub fn started(&mut self, declared: Option<&Declared>) {
        self.starts += u32::from(declared.is_some());
        self.has_run.extend(declared.and_then(|declared| declared.digest.clone()));
    }
}

#[derive(Clone, Default)]
pub struct History {
    /// The serving nodes that the wanted revision was sent to, while it is a bad one, and their starts until then.
    pub victims: BTreeMap<String, u32>,
    /// Something happened that may rightly make the set Degraded, or lose track of a failure.
    pub is_rough: bool,
    /// A dead node, or one whose manifest a person replaced, leaves a Ready mirror pod to vouch for a revision.
    pub mirrors_may_lie: bool,
    pub lost_installers: u32,
    pub events: Vec<Event>,
}

/// What the API showed when an installer was decided on.
#[derive(Clone, Debug, Hash)]
pub struct Launch {
    pub set_uid: String,
    pub is_free: bool,
    pub is_retry: bool,
}

fn limit(world: &World) -> usize {
    let Amount::Count(limit) = world.set.spec.strategy.max_unavailable else { unreachable!() };
    limit
}

fn is_skipped(world: &World, machine: &Machine) -> bool {
    world.set.spec.strategy.skip_nodes.iter().any(|name| name == machine.name())
}

fn is_selected(machine: &Machine) -> bool {
    machine.node.facts.labels["role"] == "web"
}

fn is_deferred(world: &World, machine: &Machine) -> bool {
    world.set.spec.strategy.unavailable_nodes == UnavailableNodes::Defer
        && (machine.node.not_ready.is_some() || machine.node.cordoned)
}

/// A new machine may still have the mirror pod of the one that it replaced.
fn own_mirror(machine: &Machine) -> Option<&Mirror> {
    machine.mirror.as_deref().filter(|mirror| mirror.node_uid.as_ref() == Some(&machine.node.uid))
}

fn looks_ready(machine: &Machine) -> bool {
    machine.node.not_ready.is_none() && own_mirror(machine).is_some_and(|mirror| mirror.ready)
}

fn in_play(world: &World) -> impl Iterator<Item = &Machine> {
    world
        .machines
        .iter()
        .filter(|machine| is_selected(machine) && !is_skipped(world, machine) && !is_deferred(world, machine))
}

pub fn before_fault(world: &mut World, fault: Fault) {
    use Fault::*;
    let (size, defers) = (world.machines.len(), world.set.spec.strategy.unavailable_nodes == UnavailableNodes::Defer);
    for (index, machine) in world.machines.iter_mut().enumerate() {
        let (record, aimed) = (&mut machine.record, fault.machine().is_some_and(|target| target % size == index));
        let addressed = |node: Option<usize>| node.is_none_or(|target| target % size == index);
        match fault {
            Skip(_) | Select(_, false) if aimed => record.is_excused = true,
            EditManifest(_) | RewriteManifest(_) | DeleteManifest(_) if aimed => record.is_down = false,
            // The claims are forgotten, and nothing can tell the operator of an installer that still runs.
            RestoreEtcd => (record.is_excused, record.restarts_asked) = (true, record.restarts_asked + 1),
            // A new set has no claims, and may defer a node that the old one took down.
            RecreateSet => record.is_excused |= defers,
            Request("restart", node) if addressed(node) => record.restarts_asked += 1,
            Request("overwrite", node) if addressed(node) => record.overwrite_asked = true,
            // A restart that the disk forgets is made again.
            PowerOff(..) if aimed => record.restarts_asked += 1,
            _ => {}
        }
    }
    let history = &mut world.history;
    match fault {
        Publish(index) => history.is_rough |= !matches!(CATALOGUE[index].behaviour, Behaviour::Good | Behaviour::Slow),
        PublishPair(index) => history.is_rough |= index == BAD_PAIR,
        DeleteWorker(_) | KillInstaller(..) | FailInstaller(..) | FreezeInstaller(_) | Interrupt(..) => {
            history.lost_installers += 1;
            history.is_rough |=
                history.lost_installers > 2 || matches!(fault, Interrupt(_, super::operator::Mishap::Freeze));
        }
        DuplicateInstaller(_)
        | Thaw
        | SecondOperator
        | Api(_)
        | Idle(_)
        | Pause(_)
        | Request(..)
        | Relabel(_)
        | BackUpEtcd
        | RecreateSet => {}
        _ => history.is_rough = true,
    }
    if matches!(
        fault,
        Publish(_) | Skip(_) | Select(..) | RecreateSet | RestoreEtcd | ReplaceNode(_) | DeleteNode(_) | Relabel(_)
    ) {
        history.victims.clear();
    }
    history.mirrors_may_lie |= matches!(fault, PowerOff(..) | EditManifest(_) | RewriteManifest(_) | DeleteManifest(_));
}

/// Rule 1, by what could be known: the budget holds when an installer is decided on.
pub fn before_action(world: &mut World, action: &Action) -> Result<Launch, String> {
    let mut launch = Launch { set_uid: world.set.id().into(), is_free: true, is_retry: false };
    let Action::Install { node, task, order, .. } = action else { return Ok(launch) };
    let record = world.set.status.iter().flat_map(|status| &status.nodes).find(|record| record.name == *node);
    let claimed = record.and_then(|record| record.attempt.as_ref()).is_some_and(
        |attempt| matches!(attempt.phase, Phase::Installing { number, .. } if number == order.fence.number),
    );
    require!(claimed, "an installer for {node} is created with no claim in status");
    launch.is_retry = record.is_some_and(|record| record.failure.is_some());
    let Some(machine) = world.machines.iter().find(|machine| machine.name() == node) else { return Ok(launch) };
    require!(!is_skipped(world, machine), "{node} is skipped, and gets an installer");
    let looks_down = machine.node.not_ready.is_none() && machine.mirror.as_ref().is_some_and(|mirror| !mirror.ready);
    launch.is_free =
        looks_down || matches!(task, Task::RollBack | Task::Revert) || world.set.metadata.deletion_timestamp.is_some();
    if matches!(task, Task::Inspect | Task::Create | Task::Confirm) || launch.is_free {
        return Ok(launch);
    }
    let in_the_way = |other: &&Machine| {
        other.name() != node && (!looks_ready(other) || (other.node.cordoned && !machine.node.cordoned))
    };
    let out: Vec<_> = in_play(world).filter(in_the_way).map(Machine::name).collect();
    require!(out.len() < limit(world), "{node} is claimed while {out:?} are not known to be serving");

    if let Goal::Install { content: Content { digest, .. }, .. } = &order.goal
        && CONTENTS[digest].0 == world.wanted
        && matches!(
            CATALOGUE[world.wanted].behaviour,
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
    Ok(launch)
}

/// Rules 1 to 3, by the truth.
pub fn after_installer(
    world: &mut World,
    index: usize,
    job: &Job,
    (before, served): (Option<Rc<Declared>>, bool),
    report: &Report,
) -> Verdict {
    let (task, order) = job.order().unwrap();
    let spec = &world.set.spec;
    let machine = &mut world.machines[index];
    let (name, highest) = (machine.name().to_owned(), machine.record.highest_attempt);
    let (wrote, done) = (machine.manifest != before, matches!(report, Report::Done(_)));
    if wrote || done {
        machine.record.highest_attempt = highest.max(order.fence.number);
    }
    files_are_whole(machine)?;
    if let Some(digest) =
        machine.manifest.as_ref().filter(|now| done && wrote && !now.by_hand).and_then(|now| now.digest.as_ref())
    {
        require!(
            machine
                .disk
                .link_target(&format!("{HOME}/current"))
                .is_some_and(|link| link.iter().any(|part| part == digest.as_str())),
            "{name}: current is not {digest}"
        );
    }
    if !wrote {
        return Ok(());
    }
    require!(order.fence.number >= highest, "{name}: attempt {} writes after attempt {highest}", order.fence.number);
    require!(
        machine.disk.file(BACKUP).is_none(),
        "{name}: a manifest is written beside a file that declares the same pod"
    );
    require!(machine.disk.file(HOLD).is_none(), "{name}: a manifest is written under a hold");
    let replaces = matches!(task, Task::Replace | Task::Restart | Task::RollBack | Task::Remove);
    require!(before.is_none() || replaces, "{name}: {task:?} replaces a manifest");
    if before.as_ref().is_some_and(|before| before.by_hand) {
        let never_ours = machine.record.has_run.is_empty();
        require!(
            spec.repairs_drift() || spec.adopts() && never_ours || machine.record.overwrite_asked || order.over.foreign,
            "{name}: a reported edit is overwritten"
        );
        require!(
            !machine.disk.below(&format!("{HOME}/saved")).is_empty(),
            "{name}: a person's manifest is overwritten and not saved"
        );
    } else if before
        .as_ref()
        .zip(machine.manifest.as_ref())
        .is_some_and(|(before, after)| before.digest == after.digest)
        && !job.launch.is_retry
    {
        require!(machine.record.restarts_asked > 0, "{name}: the pod restarts without a reason");
        machine.record.restarts_asked -= 1;
    }
    let unpullable = machine.manifest.as_ref().is_some_and(|after| after.behaviour() == Behaviour::Unpullable);
    require!(!(served && unpullable), "{name}: a serving pod is replaced by one whose image cannot be pulled");
    if served && !job.launch.is_free && machine.manifest.is_some() {
        return taken_down(world, index);
    }
    Ok(())
}

pub fn down_by_our_doing(world: &World) -> impl Iterator<Item = &str> {
    world.machines.iter().filter(|machine| machine.record.is_down && !machine.record.is_excused).map(Machine::name)
}

fn taken_down(world: &mut World, index: usize) -> Verdict {
    world.machines[index].record.is_down = true;
    let down: Vec<_> = down_by_our_doing(world).collect();
    require!(down.len() <= limit(world), "{down:?} are all down by our doing");
    Ok(())
}

/// The fallback cannot know the budget, but it goes back only from our manifest to one that has run.
pub fn after_fallback(world: &mut World, index: usize, (before, _): (Option<Rc<Declared>>, bool)) -> Verdict {
    let machine = &world.machines[index];
    files_are_whole(machine)?;
    if machine.manifest != before {
        require!(
            before.is_some_and(|before| !before.by_hand),
            "{}: the fallback undoes a person's change",
            machine.name()
        );
        let has_run =
            |now: &Rc<Declared>| now.digest.as_ref().is_none_or(|digest| machine.record.has_run.contains(digest));
        require!(
            machine.manifest.as_ref().is_some_and(has_run),
            "{}: the fallback restores what never ran",
            machine.name()
        );
    }
    Ok(())
}

/// Rule 2.
pub fn files_are_whole(machine: &Machine) -> Verdict {
    let Some(manifest) = &machine.manifest else { return Ok(()) };
    require!(
        machine.pair().is_none_or(|[crt, key]| crt.is_some() && crt == key),
        "{}: the pair is {:?}",
        machine.name(),
        machine.pair()
    );
    require!(
        machine.disk.file(super::machine::MANIFEST).is_some_and(|bytes| !bytes.is_empty()),
        "{}: the manifest is empty",
        machine.name()
    );
    let Some(digest) = &manifest.digest else { return Ok(()) };
    let page = machine.disk.file(&format!("{HOME}/contents/{digest}/volumes/www/page"));
    require!(
        page.is_some_and(|page| **page == *CONTENTS[digest].1.as_bytes()),
        "{}: the manifest's file is {page:?}",
        machine.name()
    );
    Ok(())
}

/// Rule 4. A status that was planned from a stale cache is held only to what cannot go stale.
pub fn after_status(world: &World, before: &StaticPodSet, live: bool) -> Verdict {
    let status = world.status();
    require!(
        world.history.is_rough || !status.is(Degraded),
        "Degraded in a rollout that meets its deadlines: {:?}",
        status.condition(Degraded)
    );
    require!(
        status.revisions.len() <= world.set.spec.revision_history_limit as usize + 2 + 2 * status.nodes.len(),
        "revisions pile up"
    );
    if !live {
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
        let ran = |digest: &String| digest == "adopted" || machine.unwrap().record.has_run.contains(digest);
        require!(
            record.digest.as_ref().is_none_or(ran),
            "status says that {} has run {:?}",
            record.name,
            record.digest
        );
    }
    let listed =
        || world.machines.iter().filter(|machine| status.nodes.iter().any(|record| record.name == machine.name()));
    let active = listed().filter(|machine| looks_ready(machine)).count();
    let lone_restart =
        status.nodes.len() == 1 && status.nodes[0].attempt.is_some() && status.nodes[0].failure.is_none();
    let needed = world.set.spec.min_available.of(status.nodes.len());
    require!(
        status.is(Available) == (active >= needed) || lone_restart,
        "Available is {}, with {active} active",
        status.is(Available)
    );

    let latest =
        status.revisions.last().and_then(|entry| CATALOGUE.iter().position(|known| known.revision.name == entry.name));
    let shows_latest = |machine: &Machine| {
        looks_ready(machine)
            && machine.mirror.as_ref().and_then(|mirror| mirror.digest.as_ref()).map(|digest| CONTENTS[digest].0)
                == latest
    };
    require!(
        !status.is(Ready) || in_play(world).all(shows_latest),
        "Ready, but a node does not show the latest revision"
    );
    if status.version != before.status.as_ref().and_then(|status| status.version.clone()) {
        let has_run_latest =
            |machine: &Machine| machine.record.has_run.iter().any(|digest| Some(CONTENTS[digest].0) == latest);
        require!(
            listed().all(|machine| has_run_latest(machine) || own_mirror(machine).is_none()),
            "the version changes while an older pod is left"
        );
    }
    Ok(())
}

fn runs_wanted(world: &World, machine: &Machine) -> bool {
    let text = format!("page {} in {}", world.wanted, machine.node.facts.labels["zone"]);
    machine.serves()
        && machine.pair() == world.pair.map(|index| [Some(index); 2])
        && machine.disk.file(FALLBACK).is_none()
        && machine
            .manifest
            .as_ref()
            .is_some_and(|it| !it.by_hand && it.digest.as_ref().is_some_and(|digest| CONTENTS[digest].1 == text))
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
    world.machines.iter().all(as_wanted) && world.workers.is_empty()
}

/// Rule 5. Left alone, the set converges or says why not. Once a person has done as told, it converges.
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
    if !is_converged(world) {
        let spec = &world.set.spec;
        let told_to_wait =
            spec.paused || spec.strategy.max_updated_nodes.is_some() || !spec.strategy.skip_nodes.is_empty();
        // A retry of a slow pod, or of the way back, may be under way.
        require!(told_to_wait || world.is(Degraded), "the set is stuck, and Degraded does not say so");
        let is_sound = matches!(CATALOGUE[world.wanted].behaviour, Behaviour::Good | Behaviour::Slow)
            && !world.spec_is_refused
            && world.pair != Some(BAD_PAIR);
        let needs_a_person = world.machines.iter().any(|machine| {
            machine
                .manifest
                .as_ref()
                .is_none_or(|it| it.by_hand || matches!(it.behaviour(), Behaviour::Invisible | Behaviour::Refused))
                || !is_selected(machine)
        });
        let awaits_retry = world.status().nodes.iter().any(|record| record.failure.is_some())
            || world.status().live.as_ref().is_some_and(|live| live.failure.is_some());
        require!(
            told_to_wait || !is_sound || needs_a_person || awaits_retry,
            "a sound spec does not converge: {:?}",
            world.status().condition(Degraded)
        );
        goes_back(world)?;
        do_as_told(world)?;
        require!(is_converged(world), "the set is stuck after a person did as told: {:?}", world.status().conditions);
    }
    if !world.spec_is_refused
        && world.set.spec.strategy.skip_nodes.is_empty()
        && !world.set.spec.paused
        && world.machines.iter().any(is_selected)
    {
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
    let version = world.version;
    world.notify();
    world.run_for(seconds(20_000))?;
    require!(world.version == version, "status is written with nothing changing");
    Ok(())
}

/// No node is left on a failed revision if it has a good one to go back to.
fn goes_back(world: &World) -> Verdict {
    for record in
        world.status().nodes.iter().filter(|record| !world.set.spec.strategy.skip_nodes.contains(&record.name))
    {
        let left = record.attempt.as_ref().is_some_and(|attempt| {
            matches!(attempt.phase, Phase::Verifying { failed: true, .. }) && attempt.digest != record.digest
        });
        require!(
            !left || record.digest.is_none() || world.set.spec.strategy.on_failure == OnFailure::Halt,
            "{} is not rolled back",
            record.name
        );
    }
    Ok(())
}

fn do_as_told(world: &mut World) -> Verdict {
    let faults = [
        Fault::RefuseSpec(false),
        Fault::Publish(FIX),
        Fault::PublishPair(FIXED_PAIR),
        Fault::Pause(false),
        Fault::Canary(None),
        Fault::Unskip,
    ];
    faults.into_iter().try_for_each(|fault| world.inject(fault))?;
    for _ in 0..4 {
        world.run_for(seconds(700))?;
        let message = world.status().condition(Degraded).unwrap().message.clone();
        if message.contains("staticpod.dev/overwrite") {
            world.inject(Fault::Request("overwrite", None))?;
        }
        if message.contains("set spec.existingManifest to Adopt") {
            let drift = if world.set.spec.repairs_drift() {
                crate::api::DriftPolicy::Repair
            } else {
                crate::api::DriftPolicy::Report
            };
            world.change_spec(|spec| {
                (spec.existing_manifest, spec.drift_policy) = (crate::api::ExistingManifest::Adopt, Some(drift))
            });
        }
        if message.contains("lower spec.minAvailable") {
            world.change_spec(|spec| spec.min_available = Amount::Count(0));
        }
        if message.contains("shows no mirror pod") && message.contains("spec.strategy.maxUnavailable") {
            world.change_spec(|spec| spec.strategy.max_unavailable = Amount::Count(5));
        }
    }
    Ok(())
}
