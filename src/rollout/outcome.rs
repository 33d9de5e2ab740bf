//! Sums the nodes up into the set's status, and tidies away what is no longer needed.

use super::{
    Action, Plan,
    aim::Rollout,
    errand::{self, INSTALLER, PULLER},
    guards, live,
    members::{Member, Role},
    orders,
    pass::Pass,
    problems, requests, revisions,
};
use crate::{
    api::{ConditionType, Manifest, Reason, Removal, Time},
    conditions::{self, Hold, Summary},
};
use std::collections::{BTreeMap, BTreeSet};

pub(super) fn conclude(mut pass: Pass, rollout: &Rollout, members: Vec<Member>, budget_is_spent: bool) -> Plan {
    members.iter().filter(|member| member.counts()).for_each(|member| orders::nudge(&mut pass, member));
    delete_idle_workers(&mut pass, &members);
    mark_completion(&mut pass, &members);
    revisions::record_outcome(&mut pass.status, rollout.halted);
    live::mark_completion(&mut pass, &members);
    requests::echo(&mut pass.status, &members);
    announce_news(&mut pass);
    let released = pass.is_deleting() && removal_is_over(&mut pass, &members);

    let guards = guards::guards(&pass, &members);
    let summary = summarise(&pass, rollout, &members, budget_is_spent);
    pass.status.conditions = conditions::conditions(&summary, &pass.status.conditions, pass.now);
    pass.status.observed_generation = pass.seen.set.metadata.generation.unwrap_or(0);
    pass.status.nodes = members.into_iter().map(|member| member.state).collect();
    revisions::prune(&mut pass.status, pass.spec.revision_history_limit);
    let Pass { status, actions, events, needs_live_view, wake, .. } = pass;
    Plan { status, actions, events, guards, wake: wake.get(), needs_live_view, released }
}

fn delete_idle_workers(pass: &mut Pass, members: &[Member]) {
    let mut needed = BTreeSet::new();
    for member in members.iter().filter(|member| member.counts()) {
        let pulling = member.state.pull.as_ref().and_then(|pull| pull.errand.as_ref());
        let errands = [(INSTALLER, member.installing().map(|(_, errand)| errand)), (PULLER, pulling)];
        needed.extend(
            errands.into_iter().filter_map(|(role, errand)| Some(errand::pod_name(pass, role, member.name(), errand?))),
        );
    }
    let idle = pass.seen.cluster.workers.iter().filter(|(pod, worker)| !worker.deleting && !needed.contains(*pod));
    pass.actions.extend(idle.map(|(pod, _)| Action::DeleteWorker { pod: pod.clone() }));
}

fn is_behind(member: &Member) -> bool {
    matches!(member.role, Role::Selected | Role::Skipped) && !member.has_latest()
}

fn mark_completion(pass: &mut Pass, members: &[Member]) {
    let Some(latest) = pass.latest_entry() else { return };
    let (number, version) = (latest.number, latest.version.clone());
    if !members.iter().any(Member::has_latest) || members.iter().any(is_behind) {
        return;
    }
    if pass.status.stable_revision.replace(number) != Some(number) {
        pass.tell("RolloutComplete", format!("revision {number} has reached every node"));
    }
    let has_no_pod = |member: &Member| member.digest().is_none() && member.mirror.is_none();
    if members.iter().all(|member| member.has_latest() || has_no_pod(member)) {
        pass.status.version = Some(version.unwrap_or_else(|| number.to_string()));
    }
}

/// Each warning and each refusal is one event, when it first appears.
fn announce_news(pass: &mut Pass) {
    let before = pass.seen.set.status.as_ref();
    for warning in pass.status.warnings.clone() {
        if !before.is_some_and(|before| before.warnings.contains(&warning)) {
            pass.warn("Warning", warning);
        }
    }
    if let Some(refusal) = pass.refusal.clone()
        && !pass
            .status
            .condition(ConditionType::Degraded)
            .is_some_and(|degraded| degraded.message.contains(&refusal.message))
    {
        pass.warn(refusal.reason, refusal.message);
    }
}

fn removal_is_over(pass: &mut Pass, members: &[Member]) -> bool {
    let left: Vec<_> =
        members.iter().filter(|member| member.role == Role::Leaving(Removal::Remove)).map(Member::name).collect();
    if left.is_empty() {
        return true;
    }
    let asked = pass.seen.set.metadata.deletion_timestamp.as_ref().map_or(pass.now, Time::from);
    let overdue = pass.reached(pass.deadline(asked));
    if overdue {
        let message = format!(
            "gave up on {}; delete {} there by hand",
            conditions::some_of(&left),
            pass.seen.set.manifest_path()
        );
        pass.warn("RemovalAbandoned", message);
    }
    overdue
}

fn summarise<'a>(pass: &Pass, rollout: &Rollout, members: &'a [Member], budget_is_spent: bool) -> Summary<'a> {
    let counted = || members.iter().filter(|member| member.counts());
    let present = || members.iter().filter(|member| member.role != Role::Deferred);
    let mut at_revision = BTreeMap::new();
    for member in present() {
        *at_revision.entry(member.state.revision_in_place().unwrap_or(0)).or_default() += 1;
    }
    let is_active = |member: &&Member| member.node_is_ready() && member.mirror.is_some_and(|mirror| mirror.ready);
    let is_done = |member: &Member| {
        member.role == Role::Selected
            && member.has_latest()
            && member.is_serving()
            && !member.live_is_behind()
            && !member.state.restart
            && matches!(member.state.manifest, Manifest::Ours(_))
    };
    let problems = || members.iter().filter_map(|member| Some((member.name(), member.state.problem.as_ref()?)));
    Summary {
        active: members.iter().filter(is_active).count()
            + usize::from(is_lone_restart(pass, members) && !is_active(&&members[0])),
        needed: pass.spec.min_available.of(counted().count()),
        at_revision,
        complete: pass.status.stable_revision == pass.status.latest_revision || members.is_empty(),
        pending: present().filter(|member| !is_done(member)).count(),
        hold: hold(pass, rollout, members),
        refusal: pass.refusal.clone(),
        live_failure: pass.status.live.as_ref().and_then(|live| live.failure.clone()),
        waits_for: pass.waits_for.clone(),
        failures: members
            .iter()
            .filter(|member| member.role != Role::Skipped)
            .filter_map(|member| Some((member.name(), member.state.failure.as_ref()?)))
            .collect(),
        problems: problems()
            .map(|(name, problem)| (name, &problem.cause, problems::has_lasted(pass, problem)))
            .collect(),
        budget_is_spent,
    }
}

fn is_lone_restart(pass: &Pass, members: &[Member]) -> bool {
    let [member] = members else { return false };
    let planned = member.state.is_being_changed();
    planned && member.node_is_ready() && member.state.failure.is_none() && pass.status.is(ConditionType::Available)
}

fn hold(pass: &Pass, rollout: &Rollout, members: &[Member]) -> Option<Hold> {
    let behind = || members.iter().filter(|member| is_behind(member));
    let skipped: Vec<_> = behind().filter(|member| member.role == Role::Skipped).map(Member::name).collect();
    let (reason, why) = if pass.refusal.is_some() {
        (Reason::Invalid, "nothing new starts until the spec is accepted".into())
    } else if rollout.halted {
        (Reason::Halted, "the latest revision has failed; publish a fix, or send a retry request".into())
    } else if behind().next().is_none() {
        return None;
    } else if pass.spec.paused {
        (Reason::Paused, "unset spec.paused to go on".into())
    } else if behind().any(|member| member.role == Role::Selected && !member.withheld) {
        return None;
    } else if behind().any(|member| member.role == Role::Selected) {
        (Reason::Canary, "raise or unset spec.strategy.maxUpdatedNodes to go on".into())
    } else {
        (Reason::NodesSkipped, format!("spec.strategy.skipNodes leaves {} behind", conditions::some_of(&skipped)))
    };
    Some(Hold { reason, why })
}
