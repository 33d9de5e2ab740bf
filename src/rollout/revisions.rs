//! The list of revisions: when one is added, and when one may go.

use super::{live, members::Member, pass::Pass};
use crate::{
    api::{ConditionType, Outcome, Reason, RevisionEntry, Status},
    revision::Revision,
};
use std::collections::BTreeSet;

/// Inputs may overtake a rollout this often. After that they wait for its end, or the first node
/// would restart for ever and the others never get a turn.
const MAX_OVERTAKINGS: u32 = 2;

pub(super) fn advance<'a>(pass: &mut Pass<'a>, members: &mut [Member<'a>]) {
    pass.status.warnings = pass.seen.warnings.clone();
    if let (Ok(wanted), None) = (&pass.seen.wanted, &pass.refusal) {
        let live_files_are_current = live::follow(pass, members);
        if follow(pass, wanted, members) && live_files_are_current {
            pass.status.inputs = pass.seen.inputs.clone();
        }
    }
    let Some(latest) = pass.status.latest_revision else { return };
    for member in members {
        live::render(pass, member);
        match member.target(pass, latest) {
            Some(Ok(target)) => member.latest = Some(target),
            Some(Err(cause)) => member.obstacle = member.obstacle.take().or(Some(cause)),
            None => {}
        }
    }
}

/// Returns whether the latest revision is now the wanted one.
fn follow(pass: &mut Pass, wanted: &Revision, members: &[Member]) -> bool {
    if pass.latest_entry().is_none_or(|latest| latest.name != wanted.name) {
        let churn = churn(pass, wanted);
        let moving = members.iter().any(|member| {
            member.counts() && member.state.problem.is_none() && (member.is_busy() || is_pulling(member))
        });
        if churn > MAX_OVERTAKINGS && moving && pass.status.is(ConditionType::Progressing) {
            wait_for_the_rollout(pass);
            return false;
        }
        let number = pass.status.latest_revision.unwrap_or(0).saturating_add(1);
        let (name, version) = (wanted.name.clone(), wanted.snapshot().version.clone());
        pass.tell("RevisionCreated", format!("revision {number} is {name}"));
        // The next one is counted from the limit, so that the rollout of this one is left to finish.
        let churn = churn.min(MAX_OVERTAKINGS);
        pass.status.revisions.push(RevisionEntry {
            number,
            name,
            version,
            created: pass.now.whole_seconds(),
            proven: false,
            outcome: None,
            churn,
        });
        pass.status.latest_revision = Some(number);
    }
    true
}

fn is_pulling(member: &Member) -> bool {
    member.state.pull.as_ref().is_some_and(|pull| pull.errand.is_some())
}

/// How many changes of inputs in a row came during a rollout, with this one.
fn churn(pass: &Pass, wanted: &Revision) -> u32 {
    let Some(latest) = pass.latest_entry() else { return 0 };
    let same_spec = pass.seen.set.metadata.generation == Some(pass.status.observed_generation);
    let same_template =
        pass.revision(latest.number).is_some_and(|latest| latest.snapshot().template == wanted.snapshot().template);
    let rolling = pass
        .status
        .condition(ConditionType::Progressing)
        .is_some_and(|condition| condition.reason == Reason::RollingOut);
    let waited = latest.churn > MAX_OVERTAKINGS;
    if same_spec && same_template && (rolling || waited) { latest.churn + 1 } else { 0 }
}

fn wait_for_the_rollout(pass: &mut Pass) {
    if let Some(latest) = pass.status.revisions.last_mut() {
        latest.churn = MAX_OVERTAKINGS + 1;
    }
    for input in pass.seen.inputs.iter().filter(|input| !pass.status.inputs.contains(input)) {
        let warning =
            format!("{} {} keeps changing; its changes now wait for each rollout to end", input.kind, input.name);
        pass.status.warnings.push(warning);
    }
}

pub(super) fn record_outcome(status: &mut Status, halted: bool) {
    let complete = status.stable_revision == status.latest_revision;
    if let Some(latest) = status.revisions.last_mut().filter(|_| complete || halted) {
        latest.outcome = Some(if complete { Outcome::Complete } else { Outcome::Failed });
    }
}

pub(super) fn prune(status: &mut Status, limit: u32) {
    let in_use = status.revisions_in_use();
    let unused = status.revisions.iter().rev().map(|entry| entry.number).filter(|number| !in_use.contains(number));
    let surplus: BTreeSet<_> = unused.skip(limit as usize).collect();
    status.revisions.retain(|entry| !surplus.contains(&entry.number));
}
