//! Whose change is the likely cause of a node's fault. It explains, and only ever keeps a check from being skipped.

use crate::{
    api::{NodeStatus, OnFailure, Spec, StaticPodSet, Step, Time, names, seconds},
    programs,
    rollout::{members::Member, scene::Scene},
};
use std::time::Duration;

/// A change may be heard of this much later than its effect.
const LATE_NEWS: Duration = Duration::from_secs(60);
/// A node turns NotReady about 50 s after its last word.
const JUST_AFTER: Duration = Duration::from_secs(120);

/// Whether a fault that showed at `since` came just after the node's last change.
fn follows_a_change(record: &NodeStatus, spec: &Spec, since: Time) -> bool {
    let (changed, grace) = match record.state.change().filter(|change| change.claim.is_some()) {
        Some(change) => match &change.step {
            Step::Install(installer) => {
                (installer.job.launched.filter(|_| installer.job.setback.is_none()), change.grace())
            }
            Step::Verify(trial) => (Some(trial.since), change.grace()),
            Step::Verified => (Some(since), 0),
        },
        None => (record.state.probation().map(|until| Time::from(until) - seconds(spec.probation_seconds)), 0),
    };
    changed.is_some_and(|changed| (changed - LATE_NEWS..=changed + seconds(grace) + JUST_AFTER).contains(&since))
}

/// `named` is the set that the node's problem has named so far. That stands while its change lasts.
fn is_suspect(set: &StaticPodSet, record: &NodeStatus, since: Time, named: Option<&str>) -> bool {
    follows_a_change(record, &set.spec, since) || (named == Some(set.name()) && record.state.claim().is_some())
}

fn others<'a>(scene: &Scene<'a>, member: &Member) -> impl Iterator<Item = (&'a StaticPodSet, &'a NodeStatus)> {
    let others = scene.seen.sets.iter().filter(|set| set.name() != scene.seen.set.name());
    others.filter_map(|set| Some((&**set, set.known().node(member.name())?)))
}

/// For a node that is not Ready.
pub(super) fn of_the_node<'a>(scene: &Scene<'a>, member: &Member, named: Option<&str>) -> Option<&'a str> {
    let rank = |(set, record): (&'a StaticPodSet, &NodeStatus)| {
        is_suspect(set, record, member.node.since, named).then(|| (set.name(), record.state.claim().is_none()))
    };
    let suspects = rank((scene.seen.set, &member.record)).into_iter().chain(others(scene, member).filter_map(rank));
    suspects.min_by_key(|(_, is_over)| *is_over).map(|(set, _)| set)
}

/// For a pod that is not Ready: another set that it may depend on has its own pod down on that node.
pub(super) fn of_the_pod<'a>(scene: &Scene<'a>, member: &Member, named: Option<&str>) -> Option<&'a str> {
    let (ours, since) = (scene.seen.set, member.current_mirror().filter(|pod| !pod.ready)?.since);
    let is_related =
        |set: &StaticPodSet| set.pod_namespace() == ours.pod_namespace() || programs::are_of_one_group(ours, set);
    let mut at_work = others(scene, member).filter(|(set, record)| record.state.claim().is_some() && is_related(set));
    at_work.find(|(set, record)| is_suspect(set, record, since, named)).map(|(set, _)| set.name())
}

pub(super) fn blame_on(set: &str) -> String {
    format!("the likely cause is a change by the set {set}, whose status says what happens next")
}

/// What becomes of a node that our own change has silenced.
pub(super) fn outlook(scene: &Scene, Member { record, .. }: &Member) -> String {
    let (change, set) = (record.state.change(), scene.seen.set);
    if change.is_some_and(|change| change.from == change.to && !record.state.has_failed()) {
        return "it fell silent just after its pod was restarted, which is the likely cause; it should be back when that pod is".into();
    }
    let what = match record.target_revision.or(record.current_revision) {
        _ if record.is_on_live_trial() => "its live volumes changed".into(),
        Some(number) => format!("it got revision {number}"),
        None => "its pod was changed".into(),
    };
    let home = names::home(set.name());
    let may_go_back = scene.spec.strategy.on_failure == OnFailure::Rollback
        && change
            .is_none_or(|change| change.replaces_a_manifest() || (!change.is_live() && change.probation.is_some()));
    let by_hand = may_go_back.then(|| {
        let (previous, manifest) = (home.join(names::PREVIOUS), set.manifest_path());
        format!("you copy {} to {manifest} there (an edit, which will need an overwrite request)", previous.display())
    });
    let next = match (change.and_then(|change| change.fallback()), by_hand) {
        (Some(time), by_hand) => format!(
            "its local fallback undoes that by itself at about {} UTC, or sooner if the pod keeps crashing{}, and the node may take two minutes more to report",
            time.clock(),
            by_hand.map(|step| format!(" or {step}")).unwrap_or_default(),
        ),
        (None, Some(step)) => format!("nothing undoes that until the node is back, unless {step}"),
        (None, None) => "nothing undoes that, and the node is judged when it is back".into(),
    };
    format!("it fell silent just after {what}, which is the likely cause; {next}")
}
