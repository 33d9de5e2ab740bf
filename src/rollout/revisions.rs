//! The list of revisions: when one is added, what became of it, and when it may go.

use super::{
    effects::{Effects, Finding},
    live,
    members::Member,
    scene::Scene,
    target,
};
use crate::{
    api::{ConditionType, Manifest, Outcome, Reason, RevisionEntry, Spec, State, Status, one_line},
    programs,
    revision::Revision,
};
use std::collections::BTreeSet;

/// Inputs may overtake a rollout this often. After that they wait for its end, or the first node
/// would restart for ever and the others never get a turn.
const MAX_OVERTAKINGS: u32 = 2;
const MOST_LEFT_OUT: usize = 10;

pub(super) fn follow_the_spec<'a>(scene: &mut Scene<'a>, members: &mut [Member<'a>], effects: &mut Effects) {
    scene.is_up_to_date = match (&scene.seen.wanted, &scene.status.refusal) {
        (Ok(wanted), None) => follow(scene, wanted, members, effects),
        (Err(cause), Some(refusal)) if cause == refusal && cause.reason == Reason::RevisionNotFound => {
            follow_a_pin_on_the_nodes(scene, members)
        }
        _ => false,
    };
    if live::follow(scene, members) && scene.is_up_to_date {
        scene.status.inputs = scene.seen.inputs.clone();
    }
    note_the_versions(scene);
    members.iter_mut().for_each(|member| target::render(scene, member));
}

/// For the other sets' guards, which cannot read our revisions.
fn note_the_versions(scene: &mut Scene) {
    for entry in &mut scene.status.revisions {
        if let Some(snapshot) = scene.seen.stored.get(&entry.name).map(|revision| revision.snapshot()) {
            entry.runs = programs::release(&snapshot.template["spec"], snapshot.version.as_deref());
        }
    }
}

/// Returns whether the latest revision is now the wanted one.
fn follow(scene: &mut Scene, wanted: &Revision, members: &mut [Member], effects: &mut Effects) -> bool {
    for entry in scene.status.revisions.iter_mut().filter(|entry| entry.name == wanted.name) {
        (entry.only_on_nodes, entry.version) = (false, wanted.snapshot().version.clone());
    }
    if scene.latest_entry().is_some_and(|latest| latest.name == wanted.name) {
        return true;
    }
    let churn = churn(scene, wanted);
    let is_moving = |member: &Member| {
        let record = &member.record;
        member.counts() && record.problem.is_none() && (record.is_busy() || record.is_preparing())
    };
    if churn > MAX_OVERTAKINGS && members.iter().any(is_moving) && scene.status.is(ConditionType::Progressing) {
        wait_for_the_rollout(scene);
        return false;
    }
    let entry = add(scene, &wanted.name, members);
    // The next one is counted from the limit, so that the rollout of this one is left to finish.
    (entry.version, entry.churn) = (wanted.snapshot().version.clone(), churn.min(MAX_OVERTAKINGS));
    effects.tell("RevisionCreated", format!("revision {} is {}", entry.number, entry.name));
    true
}

fn add<'s>(scene: &'s mut Scene, name: &str, members: &mut [Member]) -> &'s mut RevisionEntry {
    let status = &mut scene.status;
    let earlier = status.revision_named(name).cloned();
    if earlier.is_some() {
        // Whoever asked for an overwrite did not mean an older revision to take the place of that file.
        members.iter_mut().for_each(|member| member.record.overwrite = false);
    }
    let number = status.latest_revision.unwrap_or(0).saturating_add(1);
    (status.latest_revision, status.left_out) = (Some(number), Vec::new());
    let entry = RevisionEntry {
        number,
        name: name.into(),
        version: None,
        runs: None,
        created: scene.now.whole_seconds(),
        proven: false,
        outcome: None,
        churn: 0,
        live: earlier.and_then(|earlier| earlier.live),
        completed: None,
        only_on_nodes: false,
    };
    status.revisions.push_mut(entry)
}

/// A set that is created with a pin has lost that revision's Secret, but its nodes may still run it.
fn follow_a_pin_on_the_nodes(scene: &mut Scene, members: &mut [Member]) -> bool {
    let Some(pin) = &scene.spec.pinned_revision else { return false };
    let revisions = &scene.status.revisions;
    if !revisions.is_empty() && !revisions.iter().any(|entry| entry.name == *pin && entry.only_on_nodes) {
        return false;
    }
    let may_run_it = |member: &Member| {
        let numbers = [member.record.current_revision, member.record.target_revision];
        member.record.manifest == Manifest::Unknown || numbers.iter().any(|number| scene.name_of(*number) == Some(pin))
    };
    if !members.iter().any(may_run_it) {
        if let [RevisionEntry { outcome: None, .. }] = revisions[..] {
            (scene.status.revisions, scene.status.latest_revision) = Default::default();
        }
        return false;
    }
    if scene.latest_entry().is_none_or(|latest| latest.name != *pin) {
        add(scene, pin, members).only_on_nodes = true;
    }
    scene.status.refusal = None;
    true
}

/// How many changes of inputs in a row came during a rollout, with this one.
fn churn(scene: &Scene, wanted: &Revision) -> u32 {
    let Some(latest) = scene.latest_entry() else { return 0 };
    let same_spec = scene.seen.set.metadata.generation == Some(scene.status.observed_generation);
    let same_template =
        scene.stored(&latest.name).is_some_and(|latest| latest.snapshot().template == wanted.snapshot().template);
    let progressing = scene.status.condition(ConditionType::Progressing);
    let rolling = progressing.is_some_and(|condition| condition.reason == Reason::RollingOut);
    let waited = latest.churn > MAX_OVERTAKINGS;
    if same_spec && same_template && (rolling || waited) { latest.churn + 1 } else { 0 }
}

fn wait_for_the_rollout(scene: &mut Scene) {
    if let Some(latest) = scene.status.revisions.last_mut() {
        latest.churn = MAX_OVERTAKINGS + 1;
    }
    for input in scene.seen.inputs.iter().filter(|input| !scene.status.inputs.contains(input)) {
        let warning =
            format!("{} {} keeps changing; its changes now wait for each rollout to end", input.kind, input.name);
        scene.status.warnings.push(warning);
    }
}

pub(super) fn take_in(Scene { status, spec, .. }: &mut Scene, effects: &mut Effects) {
    for finding in effects.findings.drain(..) {
        match finding {
            Finding::LeftOut { node, tryout, why } => {
                warn_for_this_revision(
                    status,
                    &format!("{node}: {} is left out: {why}", tryout.in_words(&spec.checks)),
                );
            }
            Finding::Caveat(warning) => warn_for_this_revision(status, &warning),
            Finding::Snapshot(saved) => status.snapshot = Some(saved),
            Finding::LatestWorks => status.revisions.last_mut().into_iter().for_each(|latest| latest.proven = true),
            Finding::LiveFailed(cause) => status.live.iter_mut().for_each(|live| live.failure = Some(cause.clone())),
            Finding::FailedLate { revision, passed } => {
                // Whatever reached every node since that trial did so with these files. A revision that
                // was complete before it is not to blame for one node's new values, or its late return.
                let is_to_blame = |entry: &RevisionEntry| match entry.completed {
                    Some(completed) => completed >= passed,
                    None => Some(entry.number) == revision && entry.outcome.is_none(),
                };
                for entry in status.revisions.iter_mut().filter(|entry| is_to_blame(entry)) {
                    (entry.outcome, entry.completed) = (Some(Outcome::Failed), None);
                }
                step_back_from_a_failed_stable_revision(status);
            }
        }
    }
}

fn warn_for_this_revision(status: &mut Status, warning: &str) {
    let warning = one_line(warning, 600);
    if status.left_out.len() < MOST_LEFT_OUT && !status.left_out.contains(&warning) {
        status.left_out.push(warning);
    }
}

fn step_back_from_a_failed_stable_revision(status: &mut Status) {
    let stable = status.stable_revision.and_then(|number| status.revision(number));
    if stable.is_some_and(|entry| entry.outcome == Some(Outcome::Failed)) {
        let before = status.revisions.iter().rfind(|entry| entry.outcome == Some(Outcome::Complete));
        (status.stable_revision, status.version) = before.map(|entry| (entry.number, entry.reported_version())).unzip();
    }
}

pub(super) fn record_outcome(status: &mut Status, halted: bool) {
    let complete = status.stable_revision == status.latest_revision;
    if let Some(latest) = status.revisions.last_mut().filter(|_| complete || halted) {
        latest.outcome = Some(if complete { Outcome::Complete } else { Outcome::Failed });
    }
}

pub(super) fn prune(status: &mut Status, spec: &Spec) {
    let in_use = status.revisions_in_use();
    let stable = status.stable_revision.and_then(|number| status.revision(number)).map(|entry| &entry.name);
    let mut unused: Vec<_> = status.revisions.iter().rev().filter(|entry| !in_use.contains(&entry.number)).collect();
    // It is what `undo` goes back to, and the stable revision again if the present one fails on probation.
    let way_back = unused.iter().position(|it| it.outcome == Some(Outcome::Complete) && Some(&it.name) != stable);
    unused[..way_back.map_or(0, |index| index + 1)].rotate_right(way_back.is_some().into());
    let may_fail = status.nodes.iter().any(|node| node.state != State::Settled);
    let limit = spec.revision_history_limit.max((way_back.is_some() && may_fail).into());
    let surplus: BTreeSet<_> = unused.iter().skip(limit as usize).map(|entry| entry.number).collect();
    status.revisions.retain(|entry| !surplus.contains(&entry.number));
    for entry in status.revisions.iter_mut().filter(|entry| !in_use.contains(&entry.number)) {
        entry.live = None;
    }
}
