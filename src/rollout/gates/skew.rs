//! The gate that keeps versions within their rules, and an upgrade in its order.

use super::{Fleet, Verdict};
use crate::{
    api::{Cause, Reason, Release, Wait},
    programs::skew::{Move, Party},
    rollout::{
        allowance,
        desired::Proposal,
        members::Member,
        versions::{self, Course, Versions},
    },
};

/// Why a step has to wait, and the set that is about to end that wait.
type Obstacle<'v> = (String, Option<&'v Course>);

pub(super) fn is_within_the_policy(proposal: &Proposal, member: &Member, fleet: &Fleet) -> Verdict {
    let (Some(versions), Some(step)) = (&fleet.versions, versions::step(fleet.scene, member, proposal)) else {
        return Ok(());
    };
    // A node that joins must not be left empty, and makes nothing worse by running what the others do.
    if step.from.is_none() && other_members(versions, member).contains(&step.to) {
        return Ok(());
    }
    // One that a person has to clear comes first.
    let obstacle = obstacles(&step, proposal, member, versions).into_iter().min_by_key(|(_, course)| course.is_some());
    let Some((why, course)) = obstacle else { return Ok(()) };
    let verb = if step.is_a_rollback { "go back to" } else { "get" };
    let cause =
        Cause::new(Reason::VersionSkew, format!("it cannot {verb} {} {}: {why}", step.to.program.name(), step.to));
    allowance::unless_allowed(fleet.scene, member, proposal, cause)
        .map_err(|objection| course.map_or(objection, |course| Wait::Upgrade(course.set.clone())))
}

/// Whether the node could take the step back by itself, once it has taken this one.
pub fn could_be_undone(proposal: &Proposal, member: &Member, fleet: &Fleet) -> bool {
    let reversed = |step: Move| Some(Move { from: Some(step.to), to: step.from?, is_a_rollback: true });
    let back = versions::step(fleet.scene, member, proposal).and_then(reversed);
    back.zip(fleet.versions.as_ref()).is_none_or(|(back, all)| back.is_too_far(&other_members(all, member)).is_none())
}

fn other_members(versions: &Versions, member: &Member) -> Vec<Release> {
    versions.members.iter().filter(|(node, _)| node != member.name()).map(|(_, release)| *release).collect()
}

fn obstacles<'v>(step: &Move, proposal: &Proposal, member: &Member, versions: &'v Versions) -> Vec<Obstacle<'v>> {
    // An `undo` of a change that has not passed its trial does what a rollback would.
    let replaced = member.record.state.change().and_then(|change| change.from.as_ref()?.manifest.digest());
    let is_an_undo = proposal.target.as_ref().is_some_and(|target| Some(target.digest()) == replaced);
    let alone = Move { is_a_rollback: step.is_a_rollback || is_an_undo, ..*step };
    let mut found = Vec::from_iter(alone.is_too_far(&other_members(versions, member)).map(|why| (why, None)));
    for sighting in &versions.around {
        let Some(rule) = step.breaks_against(sighting.party) else { continue };
        let course = versions.courses.iter().find(|course| Some(&course.set) == sighting.set.as_ref());
        let ends_it =
            |course: &&Course| course.is_on_its_way && step.breaks_against(Party::Component(course.to)).is_none();
        found.push((sighting.in_the_way(rule), course.filter(ends_it)));
    }
    let goes_first = |course: &&Course| course.is_of_our_group && course.steps.iter().any(|other| step.follows(other));
    found.extend(versions.courses.iter().filter(goes_first).map(|course| {
        let why = format!("the set {} has to reach {} first, and is held; its status says why", course.set, course.to);
        (why, course.is_on_its_way.then_some(course))
    }));
    found
}
