//! The facts that the conditions are made from.

use super::{
    is_behind,
    problems::{has_lasted, holds_from},
};
use crate::{
    api::{Cause, ConditionType, Problem, Reason},
    conditions::{self, Hold, Summary},
    rollout::{
        members::{Member, Role},
        scene::Scene,
    },
};
use std::collections::BTreeMap;

pub(super) fn of<'a>(
    scene: &'a Scene,
    members: &'a [Member],
    halted: bool,
    budget_is_spent: bool,
    of_certificates: &'a [Cause],
) -> Summary<'a> {
    let present = || members.iter().filter(|member| member.role != Role::Deferred);
    let mut at_revision = BTreeMap::new();
    for member in present() {
        *at_revision.entry(member.record.revision_in_place().unwrap_or(0)).or_default() += 1;
    }
    let is_active = |member: &Member| member.node_is_ready() && member.mirror.is_some_and(|mirror| mirror.ready);
    let (status, refused_writes) = (&scene.status, scene.seen.refused_writes.iter());
    let problems = members.iter().filter_map(|member| Some((member.name(), member.record.problem.as_ref()?)));
    // Whoever reads of a failure must hear at once that its rollback is held.
    let degrades = |problem: &Problem| has_lasted(scene, problem) || (halted && problem.cause.reason.is_of_a_guard());
    let unskipped = members.iter().filter(|member| member.role != Role::Skipped);
    let pending = Vec::from_iter(present().filter(|member| !is_done(member)));
    Summary {
        active: members.iter().filter(|member| is_active(member) || is_lone_restart(scene, members)).count(),
        needed: scene.spec.min_available.of(members.iter().filter(|member| member.counts()).count()),
        at_revision,
        complete: status.stable_revision == status.latest_revision || members.is_empty(),
        pending: pending.len(),
        hold: hold(scene, members, halted)
            .or_else(|| outside_a_window(scene, members))
            .or_else(|| only_skipped_nodes(&pending)),
        to_renew: pending.iter().filter(|member| member.record.awaits_a_renewal()).map(|it| it.name()).collect(),
        refusal: status.refusal.as_ref(),
        live_failure: status.live.as_ref().and_then(|live| live.failure.as_ref()),
        refused_writes: refused_writes.filter(|refused| has_lasted(scene, refused)).map(|it| &it.cause).collect(),
        of_certificates,
        waits_for: status.waits_for_its_group(),
        follows: status.waits_for_an_upgrade(),
        failures: unskipped.filter_map(|member| Some((member.name(), member.record.failure.as_ref()?))).collect(),
        problems: problems.map(|(name, problem)| (name, problem, degrades(problem))).collect(),
        output_of: members.iter().any(|member| member.record.output.is_some()).then(|| scene.seen.set.name()),
        budget_is_spent,
        may_skip: budget_is_spent && conditions::may_skip(scene.spec, members.iter().map(|member| &member.record)),
    }
}

fn is_done(member: &Member) -> bool {
    let keeps_crashing = member.record.problem.as_ref().is_some_and(|it| it.cause.reason == Reason::PodNotReady);
    let has_all_it_should = member.has_our_manifest() && member.has_latest() && member.new_live.is_none();
    member.role == Role::Selected
        && has_all_it_should
        && member.is_serving()
        && !keeps_crashing
        && !member.record.restart
        && !member.record.awaits_a_renewal()
}

fn is_lone_restart(scene: &Scene, members: &[Member]) -> bool {
    let [member] = members else { return false };
    let is_planned = member.record.is_being_changed() && member.record.failure.is_none();
    is_planned && member.node_is_ready() && scene.status.is(ConditionType::Available)
}

fn guarded<'m>(scene: &Scene, member: &'m Member) -> Option<(&'m str, &'m Problem)> {
    let problem = member.record.problem.as_ref().filter(|it| holds_from(it).is_some_and(|time| time <= scene.now))?;
    Some((member.name(), problem))
}

fn hold(scene: &Scene, members: &[Member], halted: bool) -> Option<Hold> {
    let behind = || members.iter().filter(|member| is_behind(member));
    let (reason, why) = if let Some(refusal) = &scene.status.refusal {
        let until = if refusal.reason == Reason::WriteRefused { "it can be stored" } else { "the spec is accepted" };
        (Reason::Invalid, format!("no new revision goes out until {until}"))
    } else if halted {
        (Reason::Halted, "the latest revision has failed; publish a fix, or, if the node was at fault, mend it and send a retry request".into())
    } else if let Some((node, Problem { cause, .. })) = members.iter().find_map(|member| guarded(scene, member)) {
        (cause.reason, format!("{node}: {cause}"))
    } else if behind().next().is_none() {
        return None;
    } else if scene.spec.paused {
        (Reason::Paused, "unset spec.paused to go on".into())
    } else if behind().any(|member| member.role == Role::Selected && !member.withheld) {
        return None;
    } else if behind().any(|member| member.role == Role::Selected) {
        (Reason::Canary, "raise or unset spec.strategy.maxUpdatedNodes to go on".into())
    } else {
        let skipped: Vec<_> = behind().map(Member::name).collect();
        (Reason::NodesSkipped, format!("spec.strategy.skipNodes leaves {} behind", conditions::some_of(&skipped)))
    };
    Some(Hold { reason, why })
}

/// Nothing is under way, and nobody knows whether those nodes are well.
fn only_skipped_nodes(pending: &[&Member]) -> Option<Hold> {
    let names = Vec::from_iter(pending.iter().map(|member| member.name()));
    (!pending.is_empty() && pending.iter().all(|member| member.role == Role::Skipped)).then(|| Hold {
        reason: Reason::NodesSkipped,
        why: format!("spec.strategy.skipNodes leaves {} out", conditions::some_of(&names)),
    })
}

fn outside_a_window(scene: &Scene, members: &[Member]) -> Option<Hold> {
    let is_at_work = |Member { record, .. }: &Member| {
        record.is_being_changed() || record.is_preparing() || record.renewal().is_some()
    };
    let opens = String::from(scene.status.waits_for_a_window().filter(|_| !members.iter().any(is_at_work))?);
    let why = format!("no change starts until the next of spec.strategy.windows opens, at {opens}");
    Some(Hold { reason: Reason::OutsideWindow, why })
}
