//! What a rollout would do: the planner, run again and again on nodes where every change works at once.

use super::{Action, Cluster, Mirror, Observation, Worker, WorkerState, plan};
use crate::api::{
    Answer, ConditionType, Deployed, EtcdMember, Found, Goal, Health, Manifest, Membership, NodeStatus, Order, Origin,
    Question, SnapshotOrder, SnapshotResult, Survey, Time, Tryout, seconds,
};
use crate::programs;
use serde::Serialize;
use std::{collections::BTreeMap, sync::Arc};

/// A node takes under ten passes. So many with no effect mean that the set waits for something else.
const IDLE_PASSES: usize = 30;
/// Passes times nodes. It bounds the time at a few seconds.
const MOST_WORK: usize = 1_000_000;
/// The planner's short waits are sat out. Its deadlines are not, as if the cluster stood still.
const PATIENCE_SECONDS: u32 = 120;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Effect {
    Start,
    Restart,
    Stop,
    UpdateLiveVolumes,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    /// The nodes of one step go together.
    pub steps: Vec<BTreeMap<String, Effect>>,
    /// Why the set would not be Ready after them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub then: Option<String>,
    /// What it would go without, such as a surge.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

pub fn forecast(seen: &Observation, mut now: Time) -> Forecast {
    let (mut set, mut cluster) = (seen.set.clone(), Cluster { workers: BTreeMap::new(), ..seen.cluster.clone() });
    // Renewals come in their own time, whatever the spec.
    cluster.mirrors.values_mut().for_each(|mirror| Arc::make_mut(mirror).certificates = None);
    let records = set.known().nodes.iter();
    let mut disks: BTreeMap<_, _> = records.filter_map(|node| Some((node.name.clone(), as_recorded(node)?))).collect();
    let (mut steps, mut idle) = (Vec::new(), 0);
    let patience = seconds(programs::settings(&set.spec).min_ready_seconds.saturating_add(PATIENCE_SECONDS));

    for pass in 0..MOST_WORK / cluster.nodes.len().max(100) {
        let entropy = seen.entropy.wrapping_add(pass as u64 * 10_007);
        let plan = plan(&Observation { set: &set, cluster: &cluster, entropy, ..seen.clone() }, now);
        let mut step = BTreeMap::new();
        let mut at_rest = set.status.as_ref() == Some(&plan.status);
        for action in &plan.actions {
            let (pod, state) = match action {
                Action::Install { pod, node, order, .. } => {
                    let disk = disks.entry(node.clone()).or_insert_with(|| as_shown(cluster.mirrors.get(node)));
                    if let Some(effect) = obey(order, disk) {
                        step.insert(node.clone(), effect);
                        show(&mut cluster, node, &disk.found, effect, now);
                    }
                    (pod, WorkerState::Reported(disk.clone().into()))
                }
                Action::Pull { pod, .. } => (pod, WorkerState::Pulled),
                Action::Try { pod, role, .. } => {
                    idle = 0;
                    (pod, if *role == Tryout::Surge.role() { WorkerState::Relieved } else { WorkerState::Passed })
                }
                Action::Ask { pod, question, .. } => (pod, WorkerState::Answered(Box::new(all_is_well(question)))),
                Action::Print { pod, .. } => (pod, WorkerState::Passed),
                Action::DeleteWorker { pod, .. } => {
                    cluster.workers.remove(pod);
                    continue;
                }
                Action::Nudge { .. } | Action::Stop { .. } | Action::Examine { .. } => continue,
            };
            cluster.workers.insert(pod.clone(), Arc::new(Worker { set_uid: set.id().into(), deleting: false, state }));
            at_rest = false;
        }
        idle = if step.is_empty() { idle + 1 } else { 0 };
        steps.extend(Some(step).filter(|step| !step.is_empty()));
        let wake = plan.wake.filter(|wake| *wake <= now + patience);
        if idle > IDLE_PASSES || (at_rest && wake.is_none()) {
            let ready = plan.status.condition(ConditionType::Ready).filter(|_| !plan.status.is(ConditionType::Ready));
            let then = ready.map(|ready| format!("{}: {}", ready.reason, ready.message));
            let warnings = if steps.is_empty() { Vec::new() } else { plan.status.left_out };
            return Forecast { steps, then, warnings };
        }
        now = wake.filter(|_| at_rest).unwrap_or(now);
        set.status = Some(plan.status);
    }
    let (then, warnings) =
        (Some("the rollout goes on, further than is worked out here".into()), set.known().left_out.clone());
    Forecast { steps, then, warnings }
}

/// Only etcd itself knows its leader, which goes last.
fn all_is_well(question: &Question) -> Answer {
    let member = EtcdMember { name: String::new(), is_a_learner: false, is_healthy: true, alarm: None };
    let saved = |it: &SnapshotOrder| SnapshotResult::Saved { path: String::new(), before_revision: it.before_revision };
    let membership = Membership { own: member.clone(), leads: false, others: vec![member; 2] };
    Answer { health: Health::Known(membership), snapshot: question.snapshot.as_ref().map(saved) }
}

fn as_recorded(node: &NodeStatus) -> Option<Survey> {
    let on_trial =
        node.state.change().filter(|_| node.state.installer().is_none()).and_then(|change| change.to.clone());
    let has = on_trial.or(node.proven());
    let sum = || Some(node.theirs.as_ref()?.manifest.sum()?.to_owned());
    let found = match &node.manifest {
        Manifest::Unknown => return None,
        Manifest::Absent => Found::Absent,
        Manifest::Foreign => Found::Foreign { sum: sum()? },
        Manifest::Edited => Found::Edited { sum: sum()? },
        Manifest::Deleted => Found::Deleted,
        Manifest::Ours(marker) => {
            Found::Ours { digest: has.as_ref()?.manifest.digest()?.into(), marker: marker.clone() }
        }
    };
    let blocker = node.blocked.clone();
    Some(Survey { blocker, live: has.and_then(|has| has.live), ..found.into() })
}

fn as_shown(mirror: Option<&Arc<Mirror>>) -> Survey {
    match mirror.map(|mirror| (mirror.digest.clone().zip(mirror.marker.clone()), mirror.hash.clone())) {
        None => Found::Absent,
        Some((None, sum)) => Found::Foreign { sum },
        Some((Some((digest, marker)), _)) => Found::Ours { digest, marker },
    }
    .into()
}

fn obey(order: &Order, disk: &mut Survey) -> Option<Effect> {
    if disk.blocker.is_some() || !order.over.covers(&disk.found) {
        return None;
    }
    let live = order.live.as_ref().map(|content| content.digest.clone()).or(disk.live.clone());
    let (to, restart) = match &order.goal {
        Goal::Install { content, restart, .. } => (Deployed::ours(&content.digest, live), *restart),
        Goal::Restore { to, restart } => (to.clone(), *restart),
        Goal::Remove => {
            disk.found = Found::Absent;
            return Some(Effect::Stop);
        }
        Goal::Refresh => {
            disk.live = live;
            return Some(Effect::UpdateLiveVolumes);
        }
        _ => return None,
    };
    let effect = match disk.found.origin() {
        Some(has) if has == to.manifest && !restart => return None,
        Some(_) => Effect::Restart,
        None => Effect::Start,
    };
    disk.live = to.live;
    disk.found = match to.manifest {
        Origin::Ours(digest) => Found::Ours { digest, marker: order.fence.id.clone() },
        Origin::Saved(sum) => Found::Edited { sum },
    };
    Some(effect)
}

fn show(cluster: &mut Cluster, node: &str, found: &Found, effect: Effect, now: Time) {
    match (effect, found.clone()) {
        (Effect::UpdateLiveVolumes, _) => {}
        (_, Found::Ours { digest, marker }) => {
            let (hash, digest, marker) = (marker.clone(), Some(digest), Some(marker));
            let mirror =
                Mirror { node: node.into(), hash, digest, marker, ready: true, since: now, ..Mirror::default() };
            cluster.mirrors.insert(node.into(), Arc::new(mirror));
        }
        _ => drop(cluster.mirrors.remove(node)),
    }
}
