//! Single histories, told step by step: the waits that are too long for the lab, each place at
//! which an install or the operator can be cut off, and what the status says on the way.

use super::{
    catalogue::{self, FIX, FLAPPING, INVISIBLE, NEVER_READY, NEW_IMAGE, REFUSED, SLOW, UNPULLABLE},
    checks,
    faults::Fault::{self, *},
    histories::account,
    machine::{FOREIGN, GRACE, HOME, MANIFEST},
    operator::{Mishap, Watches::NodesAndPods},
    world::{Step, World},
};
use crate::api::{
    Amount,
    ConditionType::{self, *},
    DriftPolicy, ExistingManifest, OnFailure, Reason, Removal, Spec, UnavailableNodes, seconds,
};
use std::sync::Arc;

mod advice;
mod created_again;
mod failures;
mod fallback;
mod forecast;
mod guards;
mod images;
mod interruptions;
mod live;
mod nodes;
mod orders;
mod planner;
mod probation;
mod problems;
mod size;
mod steering;
mod tryouts;
mod way_back;

struct Story(World);

/// Three nodes that have settled on the first revision.
fn settled(configure: impl FnOnce(&mut Spec)) -> Story {
    let mut story = begun(3, configure);
    story.wait(100);
    story.0.history.events.clear();
    story
}

fn begun(nodes: usize, configure: impl FnOnce(&mut Spec)) -> Story {
    let mut world = World::new(nodes, configure);
    world.trace = Some(Vec::new());
    Story(world)
}

impl Story {
    fn check(&mut self, verdict: checks::Verdict) -> &mut Self {
        verdict.unwrap_or_else(|broken| panic!("{broken}\n{}", account(&self.0)));
        self
    }

    fn then(&mut self, fault: Fault) -> &mut Self {
        let verdict = self.0.inject(fault);
        self.check(verdict)
    }

    fn wait(&mut self, span: u32) -> &mut Self {
        let verdict = self.0.run_for(seconds(span));
        self.check(verdict)
    }

    fn until(&mut self, reached: impl Fn(&World) -> bool) -> &mut Self {
        for _ in 0..5000 {
            if reached(&self.0) {
                return self;
            }
            match self.0.steps().first() {
                Some(step) => drop(self.0.take(*step).map_err(|broken| panic!("{broken}"))),
                None => {
                    let timer =
                        self.0.next_timer().unwrap_or_else(|| panic!("nothing more happens\n{}", account(&self.0)));
                    let verdict = self.0.pass_time(timer);
                    self.check(verdict);
                }
            }
        }
        panic!("it never happens\n{}", account(&self.0));
    }

    fn until_an_installer_runs(&mut self) -> &mut Self {
        self.until(|world| !world.processes.is_empty())
    }

    fn ends_well(&mut self) -> &mut Self {
        let verdict = checks::settles(&mut self.0);
        self.check(verdict)
    }

    /// The catalogue entry that each node serves.
    fn serving(&self) -> Vec<Option<usize>> {
        self.0.machines.iter().map(|machine| machine.manifest.as_ref().filter(|_| machine.serves())?.index()).collect()
    }

    fn starts(&self) -> Vec<u32> {
        self.0.machines.iter().map(|machine| machine.record.starts).collect()
    }

    fn condition(&self, kind: ConditionType) -> (bool, Reason) {
        (self.0.is(kind), self.0.status().condition(kind).unwrap().reason)
    }

    fn message(&self, kind: ConditionType) -> &str {
        &self.0.status().condition(kind).unwrap().message
    }

    fn problem(&self, node: usize) -> Option<Reason> {
        self.0.status().nodes[node].problem.as_ref().map(|problem| problem.cause.reason)
    }

    fn events(&self) -> Vec<&str> {
        self.0.history.events.iter().map(|event| event.reason.as_str()).collect()
    }

    fn count(&self, reason: &str) -> usize {
        self.events().iter().filter(|event| **event == reason).count()
    }

    /// How long it takes, in whole seconds.
    fn time_until(&mut self, reached: impl Fn(&World) -> bool) -> u64 {
        let start = self.0.now;
        self.until(reached).0.now.since(start).as_secs()
    }
}

const FINE: (bool, Reason) = (false, Reason::AsExpected);

fn degraded(world: &World) -> bool {
    world.is(Degraded)
}

#[test]
fn a_rollout_tells_each_step_and_spares_each_node_the_kubelets_back_off() {
    let mut story = settled(|_| {});
    story.then(Publish(1)).wait(15);
    assert_eq!(story.message(Available), "3 nodes are active; 2 nodes are at revision 1; 1 node is at revision 2");
    assert_eq!(story.message(Progressing), "2 nodes are at revision 1; 1 node is at revision 2");
    assert_eq!(
        [Progressing, Ready, Reconciling].map(|kind| story.condition(kind)),
        [(true, Reason::RollingOut), (false, Reason::RollingOut), (true, Reason::RollingOut)]
    );
    assert_eq!((story.0.status().version.as_deref(), story.0.status().stable_revision), (Some("1"), Some(1)));

    story.wait(20);
    assert_eq!((story.0.status().version.as_deref(), story.0.status().stable_revision), (Some("2"), Some(2)));
    let node = ["Installing", "NodeUpdated"];
    assert_eq!(story.events(), [&["RevisionCreated"][..], &node, &node, &node, &["RolloutComplete"]].concat());
    assert!(story.0.history.events.iter().all(|event| !event.warning));
    assert_eq!(story.0.status().observed_generation, 1);
}

#[test]
fn a_lone_nodes_planned_restart_keeps_it_available_and_its_failure_does_not() {
    let mut story = begun(1, |_| {});
    assert_eq!(story.wait(0).condition(Available), (false, Reason::TooFewAvailable));
    story.wait(100).then(Publish(NEVER_READY)).wait(100);
    assert!(story.0.is(Available));
    assert!(!story.until(degraded).0.is(Available));
}

#[test]
fn a_condition_keeps_its_transition_time_while_its_status_stands() {
    let mut story = settled(|_| {});
    let times = |story: &Story| {
        [Available, Progressing].map(|kind| story.0.status().condition(kind).unwrap().last_transition_time)
    };
    let before = times(&story);
    let after = times(story.then(Publish(1)).wait(100));
    assert!(after[0] == before[0] && after[1] > before[1]);
}

#[test]
fn a_revision_keeps_its_outcome_and_an_overtaken_one_has_none() {
    use crate::api::Outcome::*;
    let mut story = settled(|_| ());
    story.then(Publish(NEVER_READY)).until(degraded).then(Publish(1)).wait(1).then(Publish(2)).ends_well();
    let outcomes: Vec<_> = story.0.status().revisions.iter().map(|entry| entry.outcome).collect();
    assert_eq!(outcomes, [Some(Complete), Some(Failed), None, Some(Complete)]);
}
