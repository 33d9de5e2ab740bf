//! A rollout's summary -> conditions -> a ClusterOperator. Nothing here does I/O.
//! No message holds anything that changes by itself, because each change is a write.

mod cluster_operator;
mod skipping;

pub use cluster_operator::{is_mere_progress, operator_status};
pub use skipping::may_skip;

use crate::api::{Cause, Condition, ConditionType, Failure, GroupWait, Problem, Reason, Time, Truth};
use std::collections::BTreeMap;

/// How many nodes a message names.
pub const NAMED: usize = 5;

pub struct Summary<'a> {
    /// Nodes that are Ready and show a Ready pod.
    pub active: usize,
    pub needed: usize,
    /// How many nodes are at each revision; 0 stands for none of ours.
    pub at_revision: BTreeMap<u32, usize>,
    /// The latest revision has reached every node.
    pub complete: bool,
    /// Nodes that are not available with the wanted content.
    pub pending: usize,
    pub hold: Option<Hold>,
    /// Nodes whose certificates are being renewed, or have been asked to be.
    pub to_renew: Vec<&'a str>,
    pub refusal: Option<&'a Cause>,
    pub live_failure: Option<&'a Cause>,
    /// Those that have lasted long enough for Degraded.
    pub refused_writes: Vec<&'a Cause>,
    /// Renewals that have failed, and certificates that are about to end.
    pub of_certificates: &'a [Cause],
    pub failures: Vec<(&'a str, &'a Failure)>,
    /// Each with whether it has lasted long enough for Degraded.
    pub problems: Vec<(&'a str, &'a Problem, bool)>,
    /// The set's name, if what a failed run printed can be read.
    pub output_of: Option<&'a str>,
    pub budget_is_spent: bool,
    pub may_skip: bool,
    /// Another set of the group, which is at work.
    pub waits_for: Option<&'a GroupWait>,
    /// Another set, whose new version goes first.
    pub follows: Option<&'a str>,
}

pub struct Hold {
    pub reason: Reason,
    pub why: String,
}

type Verdict = (bool, Reason, String);

pub fn conditions(summary: &Summary, before: &[Condition], now: Time) -> Vec<Condition> {
    let spread = spread(summary);
    let degraded = degraded(summary);
    let ready = ready(summary, &degraded, &spread);
    let working = !ready.0 && !degraded.0 && summary.hold.is_none() && summary.pending > 0;
    let reconciling =
        if working { (true, ready.1, ready.2.clone()) } else { (false, Reason::AsExpected, String::new()) };
    let verdicts = [
        (ConditionType::Available, available(summary, &spread)),
        (ConditionType::Progressing, progressing(summary, &spread)),
        (ConditionType::Degraded, degraded.clone()),
        (ConditionType::Upgradeable, upgradeable(summary, &spread)),
        (ConditionType::Ready, ready),
        (ConditionType::Reconciling, reconciling),
        (ConditionType::Stalled, degraded),
    ];
    dated(verdicts, before, now)
}

/// The conditions of a set for which no plan can be made or stored.
pub fn stalled(before: &[Condition], cause: &Cause, now: Time) -> Vec<Condition> {
    use ConditionType::{Degraded, Ready, Reconciling, Stalled};
    let truths = [(Degraded, true), (Ready, false), (Reconciling, false), (Stalled, true)];
    let others = before.iter().filter(|earlier| truths.iter().all(|(kind, _)| *kind != earlier.kind));
    let verdicts = truths.map(|(kind, holds)| (kind, (holds, cause.reason, cause.message.clone())));
    others.cloned().chain(dated(verdicts, before, now)).collect()
}

fn dated(
    verdicts: impl IntoIterator<Item = (ConditionType, Verdict)>,
    before: &[Condition],
    now: Time,
) -> Vec<Condition> {
    let condition = |(kind, (holds, reason, message)): (ConditionType, Verdict)| {
        let status = if holds { Truth::True } else { Truth::False };
        let unchanged = before.iter().find(|earlier| earlier.kind == kind && earlier.status == status);
        Condition {
            kind,
            status,
            reason,
            message,
            last_transition_time: unchanged.map_or(now.whole_seconds(), |earlier| earlier.last_transition_time),
        }
    };
    verdicts.into_iter().map(condition).collect()
}

fn nodes_are(count: usize) -> String {
    if count == 1 { "1 node is".into() } else { format!("{count} nodes are") }
}

pub fn some_of(names: &[&str]) -> String {
    match names.split_at_checked(NAMED) {
        Some((named, rest)) if !rest.is_empty() => format!("{} and {} more", named.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

pub fn group_wait(GroupWait { set, nodes, .. }: &GroupWait) -> String {
    let what =
        if nodes.is_empty() { "has its turn".into() } else { format!("is not known to serve on {}", nodes.join(", ")) };
    format!("it waits for {set}, a set of the same group, which {what}")
}

pub fn upgrade_wait(set: &str) -> String {
    format!("it waits for {set}, whose new version has to go first")
}

fn spread(summary: &Summary) -> String {
    if summary.at_revision.is_empty() {
        return "no node is selected".into();
    }
    let newest = summary.at_revision.iter().skip(summary.at_revision.len().saturating_sub(NAMED));
    newest
        .map(|(revision, count)| format!("{} at revision {revision}", nodes_are(*count)))
        .collect::<Vec<_>>()
        .join("; ")
}

/// The spread, and a line for each thing that is being waited for.
fn waiting(summary: &Summary, spread: &str) -> String {
    let mut lines = vec![spread.to_owned()];
    lines.extend(summary.hold.iter().map(|hold| hold.why.clone()));
    let problems = summary.problems.iter().take(NAMED).map(|(node, it, _)| format!("{node}: {}", it.cause));
    lines.extend(problems.filter(|line| summary.hold.as_ref().is_none_or(|hold| hold.why != *line)));
    if !summary.to_renew.is_empty() {
        lines.push(format!("the renewal of certificates has not ended on {}", some_of(&summary.to_renew)));
    }
    lines.extend(summary.waits_for.map(group_wait));
    lines.extend(summary.follows.map(upgrade_wait));
    lines.extend(way_past(summary));
    lines.join("\n")
}

fn way_past(summary: &Summary) -> Option<String> {
    let in_the_way = |cause: &Cause| {
        !cause.reason.is_of_a_guard()
            && !matches!(
                cause.reason,
                Reason::ImagePullFailed | Reason::DoesNotFit | Reason::NodeValueInvalid | Reason::GroupBlocked
            )
    };
    let nodes: Vec<_> =
        summary.problems.iter().filter(|(_, it, _)| in_the_way(&it.cause)).map(|(node, ..)| *node).collect();
    let unseen = summary.problems.iter().filter(|(_, it, _)| it.cause.reason == Reason::MirrorPodMissing).count();
    let way = match (summary.may_skip, unseen) {
        // Each keeps the others from being updated, and nothing that we see can end that.
        (_, 2..) => {
            "; once you have seen there that no pod runs, raise spec.strategy.maxUnavailable until they are updated"
        }
        (true, _) => "; to go on without a node, add it to spec.strategy.skipNodes",
        _ if summary.problems.iter().any(|(_, problem, _)| problem.caused_by.is_some()) => "",
        (false, _) => ", and then goes on by itself",
    };
    (summary.budget_is_spent && !nodes.is_empty()).then(|| format!("the rollout waits for {}{way}", some_of(&nodes)))
}

fn available(summary: &Summary, spread: &str) -> Verdict {
    let enough = summary.active >= summary.needed;
    let reason = match (enough, summary.at_revision.is_empty()) {
        (true, _) => Reason::AsExpected,
        (false, true) => Reason::NoNodesSelected,
        (false, false) => Reason::TooFewAvailable,
    };
    (enough, reason, format!("{} active; {spread}", nodes_are(summary.active)))
}

fn progressing(summary: &Summary, spread: &str) -> Verdict {
    match &summary.hold {
        Some(hold) => (false, hold.reason, format!("{spread}\n{}", hold.why)),
        None if summary.complete => (false, Reason::AsExpected, spread.into()),
        None => (true, Reason::RollingOut, waiting(summary, spread)),
    }
}

fn degraded(summary: &Summary) -> Verdict {
    let mut lines = Vec::new();
    lines.extend(summary.refusal.iter().map(|refusal| format!("RevisionControllerDegraded: {refusal}")));
    if let Some((_, first)) = summary.failures.first() {
        lines.push(format!(
            "NodeInstallerDegraded: {} failing on revision {}:",
            nodes_are(summary.failures.len()),
            first.revision
        ));
        lines.extend(
            summary
                .failures
                .iter()
                .take(NAMED)
                .map(|(node, failure)| format!("NodeInstallerDegraded: {node}: {}", failure.cause)),
        );
    }
    lines.extend(summary.live_failure.iter().map(|failure| format!("NodeInstallerDegraded: {failure}")));
    if let Some(set) = summary.output_of.filter(|_| !summary.failures.is_empty() || summary.live_failure.is_some()) {
        lines.push(format!("NodeInstallerDegraded: to see what it printed, run: kubectl staticpod logs {set}"));
    }
    let lasting: Vec<_> = summary.problems.iter().filter(|(.., lasted)| *lasted).take(NAMED).collect();
    lines.extend(lasting.iter().map(|(node, it, _)| format!("{}: {node}: {}", area(it.cause.reason), it.cause)));
    lines
        .extend(way_past(summary).filter(|_| !lasting.is_empty()).map(|line| format!("NodeInstallerDegraded: {line}")));
    lines.extend(summary.refused_writes.iter().map(|cause| format!("RevisionControllerDegraded: {cause}")));
    lines.extend(summary.of_certificates.iter().map(|cause| format!("CertRotationDegraded: {cause}")));
    let first = summary
        .refusal
        .or(summary.failures.first().map(|(_, failure)| &failure.cause))
        .or(summary.live_failure)
        .or(lasting.iter().map(|(_, problem, _)| &problem.cause).min_by_key(|cause| !cause.reason.is_of_a_guard()))
        .or(summary.refused_writes.first().copied())
        .or(summary.of_certificates.first());
    (first.is_some(), first.map_or(Reason::AsExpected, |cause| cause.reason), lines.join("\n"))
}

/// The prefixes that OpenShift's administrators search for.
fn area(reason: Reason) -> &'static str {
    match reason {
        Reason::NodeNotReady | Reason::NodeCordoned => "NodeControllerDegraded",
        Reason::PodNotReady | Reason::MirrorPodMissing => "StaticPodsDegraded",
        _ => "NodeInstallerDegraded",
    }
}

fn upgradeable(summary: &Summary, spread: &str) -> Verdict {
    match &summary.hold {
        Some(hold) if summary.at_revision.len() > 1 => (false, hold.reason, format!("{spread}\n{}", hold.why)),
        _ => (true, Reason::AsExpected, String::new()),
    }
}

fn ready(summary: &Summary, degraded: &Verdict, spread: &str) -> Verdict {
    let reason = match &summary.hold {
        _ if degraded.0 => return (false, degraded.1, degraded.2.clone()),
        _ if summary.at_revision.is_empty() && summary.needed > 0 => Reason::NoNodesSelected,
        _ if summary.pending == 0 => return (true, Reason::AsExpected, spread.into()),
        Some(hold) => hold.reason,
        None if summary.complete => Reason::NodesPending,
        None => Reason::RollingOut,
    };
    (false, reason, waiting(summary, spread))
}
