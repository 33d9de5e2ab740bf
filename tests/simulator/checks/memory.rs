//! What the checks remember: what has run, what a person has asked for, and which faults excuse what.

use crate::{
    api::{Manifest, NodeStatus, Time, UnavailableNodes},
    rollout::Event,
    simulator::{
        catalogue::{BAD_PAIR, BEHAVIOURS},
        faults::Fault::{self, *},
        machine::{Declared, MANIFEST},
        operator::Mishap,
        world::World,
    },
};
use std::collections::{BTreeMap, BTreeSet};

/// Of one machine.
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
    /// The catalogue entries that it has had.
    pub has_had: BTreeSet<usize>,
    /// Those that are older than what a change has replaced, and that nobody has asked for since.
    pub outdated: BTreeSet<usize>,
    /// What a person has put at the manifest's path is drift: it took the place of a manifest of the present set's.
    pub is_drift: bool,
    /// That happened before the present set had heard from the node.
    pub predates_contact: bool,
    /// Its manifest replaced a pod that worked, and nothing has happened that rightly loses that.
    pub has_a_way_back: bool,
    /// Since when its manifest's failure has been there to see.
    pub failing_since: Option<Time>,
}

impl Record {
    pub fn started(&mut self, declared: Option<&Declared>) {
        self.starts += u32::from(declared.is_some());
        self.has_run.extend(declared.and_then(|declared| declared.digest.clone()));
    }

    pub fn went_down_by_itself(&mut self, now: Time) {
        self.failing_since.get_or_insert(now);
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
    /// A fault may be holding the operator up, or may be what keeps a pod down.
    pub is_disturbed: bool,
    /// When it was last held up.
    pub calm_since: Option<Time>,
    pub lost_installers: u32,
    /// A person has deleted a revision's Secret.
    pub lost_a_revision: bool,
    /// The names of the revisions that have reached every node, and not failed since. The last is the newest.
    pub completed: Vec<String>,
    /// A person who only follows advice has not chosen to do without this node.
    pub skipped_as_told: Option<String>,
    pub events: Vec<Event>,
}

impl History {
    pub fn calm_down(&mut self, now: Time) {
        (self.is_disturbed, self.calm_since) = (false, Some(now));
    }
}

fn ask_for(world: &mut World, index: usize) {
    world.machines.iter_mut().for_each(|machine| _ = machine.record.outdated.remove(&index));
}

pub fn after_pin(world: &mut World) {
    ask_for(world, world.wanted());
    world.history.is_rough |= !BEHAVIOURS[world.wanted()].works();
}

pub fn before_fault(world: &mut World, fault: Fault) {
    note_on_machines(world, fault);
    match fault {
        Publish(index) => ask_for(world, index),
        // Time itself goes back.
        RestoreEtcd => world.machines.iter_mut().for_each(|machine| machine.record.outdated.clear()),
        _ => {}
    }
    let is_pinned = world.set.spec.pinned_revision.is_some();
    let history = &mut world.history;
    match fault {
        Publish(index) => history.is_rough |= !BEHAVIOURS[index].works(),
        PublishPair(index) => history.is_rough |= index == BAD_PAIR,
        DeleteWorker(_) | KillInstaller(..) | FailInstaller(..) | FreezeInstaller(_) | Interrupt(..) => {
            history.lost_installers += 1;
            history.is_rough |= history.lost_installers > 2 || matches!(fault, Interrupt(_, Mishap::Freeze));
        }
        RecreateSet => history.is_rough |= is_pinned,
        DuplicateInstaller(_)
        | Thaw
        | SecondOperator
        | Api(_)
        | Idle(_)
        | Pause(_)
        | Request(..)
        | Relabel(_)
        | BackUpEtcd
        | Pin(_) => {}
        _ => history.is_rough = true,
    }
    history.is_disturbed |= disturbs(fault);
    if !matches!(fault, Idle(_)) {
        history.calm_since = Some(world.now);
    }
    if matches!(
        fault,
        Publish(_)
            | Pin(_)
            | Skip(_)
            | Select(..)
            | RecreateSet
            | RestoreEtcd
            | ReplaceNode(_)
            | DeleteNode(_)
            | Relabel(_)
    ) {
        history.victims.clear();
    }
    if matches!(fault, RecreateSet | RestoreEtcd) {
        history.completed.clear();
    }
    history.mirrors_may_lie |= matches!(fault, PowerOff(..)) || fault.is_by_hand();
    history.lost_a_revision |= matches!(fault, DeleteRevision(_));
}

/// It may hold a rollback up for as long as it lasts, or make a pod's failure look like another's.
fn disturbs(fault: Fault) -> bool {
    match fault {
        Publish(_) | Pin(_) | Pause(_) | Canary(_) | RefuseSpec(_) | Request(..) | RecreateSet | Relabel(_)
        | Idle(_) => false,
        DeleteWorker(_) | KillInstaller(..) | FailInstaller(..) | DuplicateInstaller(_) | Thaw | BackUpEtcd | Join => {
            false
        }
        Refuse(..) | DeleteRevision(_) | RewriteAll | Unskip => false,
        PublishPair(index) => index == BAD_PAIR,
        _ => !fault.is_by_hand(),
    }
}

fn note_on_machines(world: &mut World, fault: Fault) {
    let (spec, wanted, size) = (&world.set.spec, world.wanted(), world.machines.len());
    let defers = spec.strategy.unavailable_nodes == UnavailableNodes::Defer;
    for (index, machine) in world.machines.iter_mut().enumerate() {
        let (record, aimed) = (&mut machine.record, fault.machine().is_some_and(|target| target % size == index));
        let addressed = |node: Option<usize>| node.is_none_or(|target| target % size == index);
        let is_ours = machine.manifest.as_ref().is_some_and(|manifest| !manifest.by_hand);
        let fails_late = machine.manifest.as_ref().is_some_and(|manifest| manifest.behaviour().fails_late());
        let is_known = |it: &NodeStatus| it.uid == machine.node.uid && it.manifest != Manifest::Unknown;
        let is_known = world.set.known().nodes.iter().any(is_known);
        // A new set that hears from the node only much later cannot tell a failed trial from an old pod's outage.
        let is_forgotten = !is_known && world.history.is_disturbed;
        record.has_a_way_back &= !(is_forgotten || fails_late && disturbs(fault));
        match fault {
            Skip(_) | Select(_, false) if aimed => (record.is_excused, record.has_a_way_back) = (true, false),
            _ if aimed && fault.is_by_hand() => {
                (record.is_down, record.has_a_way_back) = (false, false);
                record.is_drift |= is_ours;
                record.predates_contact = record.predates_contact && !is_ours || !is_known;
                match matches!(fault, DeleteManifest(_)) || crate::programs::settings(spec).repairs_drift() {
                    true => record.outdated.clear(),
                    false => record.outdated.clone_from(&record.has_had),
                }
            }
            // The claims are forgotten, and nothing can tell the operator of an installer that still runs.
            RestoreEtcd => {
                (record.is_excused, record.restarts_asked) = (true, record.restarts_asked + 1);
                (record.has_a_way_back, record.is_drift) = (false, !record.has_had.is_empty());
                record.predates_contact = true;
            }
            RecreateSet => {
                // A new set has no claims, and may defer a node that the old one took down.
                (record.is_excused, record.predates_contact) = (record.is_excused || defers, true);
                record.is_drift &= is_ours || machine.disk.at(MANIFEST).is_none();
                record.outdated.retain(|index| *index != wanted);
            }
            Request("restart", node) if addressed(node) => record.restarts_asked += 1,
            Request("overwrite", node) if addressed(node) => {
                record.overwrite_asked = true;
                record.outdated.remove(&wanted);
            }
            // A restart that the disk forgets is made again.
            PowerOff(..) if aimed => record.restarts_asked += 1,
            _ => {}
        }
    }
}
