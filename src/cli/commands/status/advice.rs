//! What a set waits for, and what a person can do about it. Nothing is offered for now that could
//! spread a failing change, spend a quorum's last spare or lose data, which the simulator checks.

use super::remedy::Remedy;
use crate::{
    api::{
        Change, ConditionType, Installer, Job, NodeState, NodeStatus, OnFailure, Problem, Reason, RenewalStep, Run,
        StaticPodSet, Status, Step, Time, Trial, Tryout, Wait, seconds,
    },
    conditions, programs,
};

#[derive(Clone, Debug, Default)]
pub struct Advice {
    pub node: Option<String>,
    pub what: String,
    /// When something happens by itself, and what.
    pub deadline: Option<(Time, &'static str)>,
    /// Each is safe with the fault still there.
    pub now: Vec<Remedy>,
    /// What has to be so first, and what to do then.
    pub later: Option<(&'static str, Remedy)>,
    /// `logs` has what the run that failed printed.
    pub has_output: bool,
}

impl Advice {
    pub fn new(what: impl Into<String>, now: impl IntoIterator<Item = Remedy>) -> Self {
        Self { what: what.into(), now: now.into_iter().collect(), ..Self::default() }
    }

    pub fn for_the_api(refusal: &str) -> Self {
        Self::new(format!("{refusal}. Lift that, and the operator goes on by itself."), [])
    }

    fn until(self, time: Time, then: &'static str) -> Self {
        Self { deadline: Some((time.whole_seconds(), then)), ..self }
    }

    fn with_output(self, has_output: bool) -> Self {
        Self { has_output, ..self }
    }

    fn once(self, condition: &'static str, remedy: Remedy) -> Self {
        Self { later: Some((condition, remedy)), ..self }
    }
}

/// The most urgent first.
pub fn advice(set: &StaticPodSet, now: Time) -> Vec<Advice> {
    let status = set.known();
    let is_in_the_way = status.waits.iter().any(|waiting| waiting.wait.is_for_the_budget());
    let may_skip = is_in_the_way && conditions::may_skip(&set.spec, status.nodes.iter());
    let reading = Reading { set, status, now, may_skip };
    // Two sets can be in each other's way, and each must still be told what to do about a fault of its own.
    let is_harm =
        |problem: &Problem| problem.is_caused_by_other_than(set.name()) && problem.cause.reason != Reason::GroupBlocked;
    let suffers = |node: &NodeStatus| node.problem.as_ref().is_some_and(is_harm);
    let mut nodes: Vec<_> = status.nodes.iter().map(|node| (node, NodeState::of(node, &set.spec, status))).collect();
    nodes.sort_by_key(|(node, state)| (!suffers(node), *state));
    let all = nodes.iter().flat_map(|(node, state)| reading.of_node(node, *state)).chain(reading.of_set());
    // Whatever is done to this set meanwhile only adds a second change to the first.
    match status.nodes.iter().any(suffers) {
        true => all.map(|advice| Advice { now: Vec::new(), later: None, ..advice }).collect(),
        false => all.collect(),
    }
}

struct Reading<'a> {
    set: &'a StaticPodSet,
    status: &'a Status,
    now: Time,
    may_skip: bool,
}

impl Reading<'_> {
    /// Under Halt the old revision may not read the new one's data. Under a pin, it is what was gone back from.
    fn undo(&self, node: Option<&NodeStatus>) -> Option<Remedy> {
        let (spec, status) = (&self.set.spec, self.status);
        let is_unsettled =
            status.stable_revision != status.latest_revision || node.is_some_and(|it| it.state.probation().is_some());
        let may_go_back = spec.strategy.on_failure == OnFailure::Rollback && spec.pinned_revision.is_none();
        (is_unsettled && may_go_back && status.last_that_worked(status.revisions.last()).is_some())
            .then_some(Remedy::Undo)
    }

    fn of_set(&self) -> Vec<Advice> {
        let (spec, status) = (&self.set.spec, self.status);
        let ready = status.condition(ConditionType::Ready);
        let refused_write = ready.filter(|ready| ready.reason == Reason::WriteRefused && status.refusal.is_none());
        let live_failure = status.live.as_ref().and_then(|live| live.failure.as_ref());
        let is_held_by = |reason| status.condition(ConditionType::Progressing).is_some_and(|it| it.reason == reason);
        let is_degraded_by = |reason| status.condition(ConditionType::Degraded).is_some_and(|it| it.reason == reason);
        let advice = [
            self.set
                .metadata
                .deletion_timestamp
                .as_ref()
                .map(|_| Advice::new("The set is being deleted, once its pods are removed", [])),
            status.refusal.as_ref().map(|why| match why.reason {
                Reason::WriteRefused => Advice::for_the_api(&why.message),
                _ => Advice::new(format!("The spec is refused: {why}"), [Remedy::Edit]),
            }),
            refused_write.map(|ready| Advice::for_the_api(&ready.message)),
            live_failure.map(|cause| {
                let has_output = status.nodes.iter().any(|node| node.output.is_some());
                Advice::new(&cause.message, []).once(NODE_AT_FAULT, Remedy::Retry(None)).with_output(has_output)
            }),
            status.waits_for_its_group().map(|wait| Advice::new(conditions::group_wait(wait), [])),
            status.waits_for_an_upgrade().map(|set| Advice::new(conditions::upgrade_wait(set), [])),
            status.waits_for_a_window().map(|opens| {
                let what = format!("None of spec.strategy.windows is open before {}", String::from(opens));
                Advice::new(format!("{what}; to go on sooner, add one"), self.undo(None))
                    .until(opens, "the change or the renewal starts")
            }),
            status.nodes.iter().find_map(|node| {
                let failure = node.certificates.as_ref()?.failure.as_ref()?;
                let advice =
                    Advice::new(failure.cause.to_string(), []).once(MENDED, Remedy::Retry(Some(node.name.clone())));
                let advice = Advice { node: Some(node.name.clone()), ..advice.with_output(node.output.is_some()) };
                Some(if failure.retry_at <= self.now {
                    advice
                } else {
                    advice.until(failure.retry_at, "it is tried again")
                })
            }),
            is_degraded_by(Reason::CertificateExpiring)
                .then(|| Advice::new("A certificate is near its end; its warning says who has to renew it", [])),
            spec.paused.then(|| self.going_on("The set is paused", Remedy::Resume)),
            is_held_by(Reason::Canary).then(|| self.of_canary()),
            ready
                .filter(|it| it.reason == Reason::NoNodesSelected)
                .map(|_| Advice::new("spec.nodeSelector matches no node", [Remedy::Edit])),
            spec.pinned_revision.as_ref().map(|name| {
                Advice::new(format!("The set is pinned to {name}, so its template has no effect"), [])
                    .once("Once the template is one that should go out", Remedy::Unpin)
            }),
        ];
        advice.into_iter().flatten().collect()
    }

    /// A hold is lifted only while nothing speaks against the revision, also on a node that is skipped.
    fn going_on(&self, what: &str, remedy: Remedy) -> Advice {
        let is_in_doubt = |node: &NodeStatus| {
            let is_new = node.state.probation().is_some() || node.is_busy();
            node.failure.is_some() || (is_new && (node.problem.is_some() || node.crashes.is_some()))
        };
        match self.status.nodes.iter().any(is_in_doubt) {
            true => Advice::new(what, []).once("Once the revision is mended, or the nodes that have it are", remedy),
            false => Advice::new(what, [remedy]),
        }
    }

    fn of_canary(&self) -> Advice {
        let what = "The canary nodes have the revision, and spec.strategy.maxUpdatedNodes holds the rest";
        let mut advice = self.going_on(what, Remedy::Promote);
        advice.now.extend(self.undo(None));
        advice
    }

    fn of_node(&self, node: &NodeStatus, state: NodeState) -> Vec<Advice> {
        let failure = node.failure.as_ref().filter(|failure| !failure.cause.message.is_empty()).map(|failure| {
            let what = format!("revision {} failed: {}", failure.revision, failure.cause);
            let advice = Advice::new(what, self.undo(None))
                .once(NODE_AT_FAULT, Remedy::Retry(None))
                .with_output(node.output.is_some());
            let is_due = self.set.spec.paused || failure.retry_at <= self.now;
            if is_due { advice } else { advice.until(failure.retry_at, "it is tried again") }
        });
        let advice = match (&node.problem, node.state.change()) {
            _ if state == NodeState::Skipped => {
                [None, Some(self.going_on("it is skipped", Remedy::Unskip(node.name.clone())))]
            }
            (Some(problem), _) => [failure, Some(self.of_problem(node, problem))],
            (None, _) if let Some(run) = node.tryout() => [failure, Some(self.of_tryout(run))],
            (None, Some(change)) if state.is_work() => [failure, Some(self.of_change(change, state))],
            _ if node.question().is_some() => {
                [failure, Some(Advice::new("asking etcd whether it can spare this member", self.undo(None)))]
            }
            _ if let Some(renewal) = node.renewal() => {
                let what = match renewal.step {
                    RenewalStep::Write(_) => "writing its new certificates",
                    RenewalStep::Watch => "the pod must stay Ready with its new certificates",
                    RenewalStep::Restart(_) => "the pod has to be restarted, to read its new certificates",
                    RenewalStep::Prove => "checking that the pod has its new certificates",
                    RenewalStep::PutBack(_) | RenewalStep::Recover(_) => "going back to its old certificates",
                };
                [failure, Some(Advice::new(what, []))]
            }
            _ if state == NodeState::Pulling => [
                failure,
                Some(Advice::new("checking that it can get the images, while the old pod runs on", self.undo(None))),
            ],
            _ => [failure, None],
        };
        advice.into_iter().flatten().map(|advice| Advice { node: Some(node.name.clone()), ..advice }).collect()
    }

    fn of_tryout(&self, Run { tryout, job, since }: &Run) -> Advice {
        let spec = &self.set.spec;
        let (what, deadline) = match tryout {
            Tryout::Check(index) => ("to end", since.zip(spec.checks.get(*index).map(|check| check.timeout_seconds))),
            _ => ("to be Ready, while the old pod runs on", job.launched.map(|time| (time, spec.node_timeout_seconds))),
        };
        let advice = Advice::new(format!("waiting for {} {what}", tryout.in_words(&spec.checks)), self.undo(None))
            .with_output(true);
        deadline.map_or(advice.clone(), |(start, span)| advice.until(start + seconds(span), "the change fails"))
    }

    fn of_change(&self, change: &Change, state: NodeState) -> Advice {
        let going_back = state == NodeState::RollingBack;
        let undo = self.undo(None).filter(|_| !going_back && !change.is_live());
        let (patience, proof) =
            (seconds(self.set.spec.node_timeout_seconds), programs::settings(&self.set.spec).min_ready_seconds);
        match &change.step {
            Step::Install(Installer { job: Job { launched: Some(launched), .. }, .. }) => {
                Advice::new("waiting for its installer", undo)
                    .until(*launched + patience, "the installer is created again")
            }
            Step::Install(_) | Step::Verified => Advice::new("waiting for its installer", undo),
            Step::Verify(Trial { steady: Some(steady), .. }) if !change.is_live() => {
                Advice::new("the pod is Ready, and must stay so", [])
                    .until(steady.since + seconds(proof), "the node is done")
            }
            Step::Verify(Trial { since, .. }) => {
                let what = if change.is_live() {
                    "the pod must stay Ready with its new files"
                } else {
                    "waiting for the pod to be Ready"
                };
                let then = if going_back { "the node counts as down" } else { "the change fails" };
                Advice::new(what, undo).until(*since + patience + seconds(change.grace()), then)
            }
        }
    }

    fn of_problem(&self, node: &NodeStatus, problem: &Problem) -> Advice {
        let (name, what) = (|| node.name.clone(), &problem.cause.message);
        let retry = Remedy::Retry(Some(name()));
        let mut advice = match problem.cause.reason {
            _ if problem.is_caused_by_other_than(self.set.name()) => Advice::new(what, []),
            Reason::NodeNotReady if problem.caused_by.is_some() => {
                let advice = Advice::new(what, self.undo(Some(node)).filter(|_| !node.is_on_live_trial()));
                let due = node.state.change().and_then(Change::fallback).filter(|due| *due > self.now);
                return due.map_or(advice.clone(), |due| advice.until(due, "the node goes back by itself"));
            }
            Reason::PodNotReady if node.state.change().is_none() && node.state.probation().is_some() => {
                return self.of_probation(node, problem);
            }
            Reason::PodNotReady => Advice::new(what, [Remedy::Restart(name())]).with_output(node.failure.is_none()),
            Reason::MirrorPodMissing if node.overwrite && self.set.spec.strategy.max_updated_nodes.is_some() => {
                Advice::new(what, []).once("Once the revision may go to every node", Remedy::Promote)
            }
            // A skip would hide from the guard what it objects to.
            reason if reason.is_of_a_guard() => return Advice::new(what, []),
            Reason::ImagePullFailed => Advice::new(what, self.undo(None)).once(MENDED, retry),
            Reason::InstallerDenied
            | Reason::InstallerFailed
            | Reason::InstallerDisappearing
            | Reason::InstallerStuck
            | Reason::MirrorPodMissing
            | Reason::DuplicateManifest
            | Reason::RevisionFailed
            | Reason::NodeHeld => Advice::new(what, []).once(MENDED, retry),
            Reason::ManifestDrifted => Advice::new(what, [])
                .once("Once the template has all of that change that should stay", Remedy::Overwrite(name())),
            Reason::NodeCordoned => {
                Advice::new(what, []).once("Once the work on that node is done", Remedy::Uncordon(name()))
            }
            _ => Advice::new(what, []),
        };
        advice
            .now
            .extend((self.may_skip && problem.cause.reason != Reason::ImagePullFailed).then(|| Remedy::Skip(name())));
        match self.status.is(ConditionType::Degraded) {
            true => advice,
            false => advice.until(problem.degrades_at(&self.set.spec), "the set is Degraded"),
        }
    }

    /// It suggests no restart, which would give the pod a whole trial, and so put the verdict off.
    fn of_probation(&self, node: &NodeStatus, problem: &Problem) -> Advice {
        let advice = Advice::new(format!("on probation, {}", problem.cause), self.undo(Some(node)));
        let verdict = self.status.waits.iter().find_map(|waiting| match waiting.wait {
            Wait::Verdict { until } if waiting.node == node.name => Some(until),
            _ => None,
        });
        verdict
            .map_or(advice.clone(), |time| advice.until(time, "the revision fails, unless other pods share the fault"))
    }
}

const NODE_AT_FAULT: &str = "If the node was at fault, once it is mended";
const MENDED: &str = "Once that is mended, to go on without the next pause";
