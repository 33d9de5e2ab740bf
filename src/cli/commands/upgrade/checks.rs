//! What has to be so in the cluster before its sets are changed.

use super::plan::{Component, Plan, Step};
use crate::{
    api::{ConditionType, Program, StaticPodSet},
    cli::{commands::status::Remedy, ending::Result, remote::Remote},
    cluster::{client::ask, landscape},
    programs::{
        self, emulation,
        skew::{Move, Party},
    },
    rollout,
};
use axum::http::Request;
use serde_json::Value;
use std::collections::BTreeSet;

/// Why the components cannot emulate the version that they run.
pub(super) async fn hindrance(components: &[Component], remote: Option<&Remote>) -> Option<String> {
    let has_gates = components.iter().any(|it| !emulation::gates_turned_on(it.container()).is_empty());
    let metrics = match remote.filter(|_| has_gates).zip(Request::get("/metrics").body(Vec::new()).ok()) {
        Some((remote, request)) => ask(remote.client.request_text(request)).await.unwrap_or_default(),
        None => String::new(),
    };
    components.iter().find_map(|it| emulation::hindrance(it.release, it.container(), &metrics))
}

/// What would keep an edit of the files from taking effect, and what the cluster cannot tell of them.
pub(super) fn of_the_files(plan: &Plan, in_the_cluster: Option<&[StaticPodSet]>) -> Vec<String> {
    let unchecked = "note: no cluster is configured, so its health, its skew and the images are not checked.";
    let mut remarks = Vec::from_iter(in_the_cluster.is_none().then(|| unchecked.to_owned()));
    for Step { set, before, .. } in plan.edits() {
        if in_the_cluster.is_some_and(|sets| sets.iter().all(|it| it.name() != set)) {
            remarks.push(format!(
                "warning: the cluster has no set {set}, so its health and its image are not checked; check the context."
            ));
        }
        for field in ["paused", "pinnedRevision"] {
            if !matches!(before["spec"][field], Value::Null | Value::Bool(false)) {
                remarks.push(format!("warning: {set} will not change until you take spec.{field} out of its file."));
            }
        }
    }
    remarks
}

/// An upgrade begins from a control plane that is well. Going back is for one that is not.
pub(super) fn of_health(plan: &Plan, sets: &[StaticPodSet], remote: &Remote) -> Vec<String> {
    let mut obstacles = Vec::new();
    let is_of_the_plan = |set: &StaticPodSet| plan.steps.iter().any(|step| step.set == set.name());
    for set in sets {
        let (name, status) = (set.name(), set.known());
        let (planned, step) = (plan.steps.iter().find(|it| it.set == name), plan.edits().find(|it| it.set == name));
        let is_its_etcd = programs::settings(&set.spec).program == Some(Program::Etcd)
            && plan.edits().next().is_some()
            && sets.iter().any(|other| is_of_the_plan(other) && programs::are_of_one_group(set, other));
        let is_ready = status.is(ConditionType::Ready) && set.metadata.generation == Some(status.observed_generation);
        let pinned = set.spec.pinned_revision.as_ref().map(|pin| status.revision_named(pin));
        let is_pinned_elsewhere =
            planned.zip(pinned).is_some_and(|(step, entry)| entry.and_then(|it| it.runs) != Some(step.to));
        obstacles.extend(if is_pinned_elsewhere {
            let unpin = Remedy::Unpin.command(name, &remote.flags);
            Some(format!("{name} is pinned, so its template has no effect; once that should go out, run: {unpin}"))
        } else if step.is_some() && set.spec.paused {
            Some(format!("{name} is paused; first run: {}", remote.command(&format!("resume {name}"))))
        } else if (step.is_some() || is_its_etcd) && !is_ready && !plan.goes_back() {
            let reason = status.condition(ConditionType::Ready).map_or("it is new".into(), |it| it.reason.to_string());
            Some(format!("{name} is not Ready ({reason}); see: {}", remote.command(&format!("status {name}"))))
        } else {
            None
        });
    }
    obstacles
}

/// Against the cluster as it will be when the plan has been carried out.
pub(super) async fn of_skew(plan: &Plan, sets: &[StaticPodSet], remote: &Remote) -> Result<Vec<String>> {
    let mut around = rollout::sightings(&landscape::fresh(&remote.client).await?, &Vec::from_iter(sets));
    for sighting in &mut around {
        let step = plan.steps.iter().find(|step| sighting.set.as_ref() == Some(&step.set));
        step.into_iter().for_each(|step| sighting.party = Party::Component(step.to));
    }
    let mut obstacles = BTreeSet::new();
    for step in plan.edits() {
        let taken = Move { from: Some(step.from), to: step.to, is_a_rollback: false };
        obstacles.extend(around.iter().filter_map(|it| Some(it.in_the_way(taken.breaks_against(it.party)?))));
    }
    Ok(obstacles.into_iter().collect())
}
