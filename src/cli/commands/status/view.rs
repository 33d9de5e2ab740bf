//! What a set's status means: whether its rollout has ended, what it waits for, and what to type.

use crate::{
    api::{
        self, Change, ConditionType, NodeState, NodeStatus, Problem, Reason, StaticPodSet, Status, Step, Time, Trial,
        names, seconds,
    },
    cli::commands::undo::unpin,
    conditions,
};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum State {
    Underway,
    Ready,
    Held,
    Degraded,
}

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct View {
    pub set: String,
    pub state: State,
    pub latest_revision: Option<u32>,
    /// How many nodes have it.
    pub current: usize,
    pub nodes: Vec<Row>,
    pub waits: Vec<Wait>,
    /// Until then, a node that fails goes back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probation_ends: Option<Time>,
    pub warnings: Vec<String>,
}

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub name: String,
    pub state: NodeState,
    pub current_revision: Option<u32>,
    pub target_revision: Option<u32>,
}

#[derive(Clone, Default, PartialEq, Serialize)]
pub struct Wait {
    pub node: Option<String>,
    pub what: String,
    pub until: Option<Time>,
    /// What happens at that time.
    pub then: Option<&'static str>,
    /// Each would get past it.
    pub commands: Vec<String>,
    pub caution: Option<&'static str>,
}

impl Wait {
    fn new(what: impl Into<String>, commands: impl IntoIterator<Item = String>) -> Self {
        Self { what: what.into(), commands: commands.into_iter().collect(), ..Self::default() }
    }

    fn until(self, time: Time, then: &'static str) -> Self {
        Self { until: Some(time.whole_seconds()), then: Some(then), ..self }
    }

    fn for_the_api(refusal: &str) -> Self {
        Self::new(format!("{refusal}. Lift that, and the operator goes on by itself."), [])
    }

    fn for_the_operator(what: &str) -> Self {
        Self::new(
            format!(
                "Waiting for the operator to take up {what}. If this lasts, look at its pods in the namespace {}.",
                names::OPERATOR
            ),
            [],
        )
    }
}

struct Reading<'a> {
    set: &'a StaticPodSet,
    status: &'a Status,
    flags: &'a str,
}

impl View {
    pub fn of(set: &StaticPodSet, flags: &str) -> Self {
        let status = set.known();
        let reading = Reading { set, status, flags };
        let row = |node: &NodeStatus| Row {
            name: node.name.clone(),
            state: NodeState::of(node, &set.spec, status),
            current_revision: node.current_revision,
            target_revision: node.target_revision,
        };
        let nodes: Vec<_> = status.nodes.iter().map(row).collect();
        let unread = set.metadata.generation != Some(status.observed_generation)
            || names::REQUESTS.iter().any(|kind| set.unread_request(kind));
        let state = if unread || nodes.iter().any(|node| node.state.is_work()) {
            State::Underway
        } else if status.is(ConditionType::Ready) {
            State::Ready
        } else if status.is(ConditionType::Degraded) || reading.reason() == Reason::NoNodesSelected {
            State::Degraded
        } else if set.spec.paused || matches!(reading.reason(), Reason::Canary | Reason::NodesSkipped) {
            State::Held
        } else {
            State::Underway
        };
        let mut urgent_first: Vec<_> = status.nodes.iter().zip(&nodes).collect();
        urgent_first.sort_by_key(|(_, row)| row.state);
        let of_nodes = urgent_first.into_iter().flat_map(|(node, row)| reading.of_node(node, row.state));
        let pin = set.spec.pinned_revision.as_ref().map(|name| {
            Wait::new(format!("The set is pinned to {name}, so its template has no effect"), [unpin(set.name(), flags)])
        });
        let waits = match unread {
            true => vec![Wait::for_the_operator("the last change")],
            false => of_nodes.chain(reading.of_set()).chain(pin).collect(),
        };
        Self {
            set: set.name().into(),
            state,
            latest_revision: status.latest_revision,
            current: nodes.iter().filter(|node| node.state == NodeState::Current).count(),
            nodes,
            waits,
            probation_ends: status.nodes.iter().filter_map(|node| node.state.probation()).max().map(Time::from),
            warnings: status.warnings.clone(),
        }
    }

    pub fn await_inputs(&mut self, unseen: Vec<String>) {
        if !unseen.is_empty() {
            (self.state, self.waits) = (State::Underway, vec![Wait::for_the_operator(&unseen.join(", "))]);
        }
    }

    pub fn status_is_refused(&mut self, why: &str) {
        (self.state, self.waits) = (State::Degraded, vec![Wait::for_the_api(why)]);
    }

    pub fn out_of_date(&self) -> Self {
        Self {
            waits: vec![Wait::new(
                "Waiting for the API, which does not answer. The rollout does not need this command",
                [],
            )],
            ..self.clone()
        }
    }
}

impl Reading<'_> {
    fn command(&self, verb: &str, rest: &str) -> String {
        format!("kubectl staticpod {verb} {}{rest}{}", self.set.name(), self.flags)
    }

    fn reason(&self) -> Reason {
        self.status.condition(ConditionType::Ready).map_or(Reason::NodesPending, |ready| ready.reason)
    }

    /// Only where there is something to go back to.
    fn undo(&self) -> Option<String> {
        self.status
            .stable_revision
            .filter(|stable| Some(*stable) != self.status.latest_revision)
            .map(|_| self.command("undo", ""))
    }

    fn of_set(&self) -> Vec<Wait> {
        let (name, flags, spec) = (self.set.name(), self.flags, &self.set.spec);
        let refused_write = self.status.condition(ConditionType::Ready);
        let refused_write =
            refused_write.filter(|ready| ready.reason == Reason::WriteRefused && self.status.refusal.is_none());
        let live_failure = self.status.live.as_ref().and_then(|live| live.failure.as_ref());
        let hold = match self.reason() {
            _ if spec.paused => Some(Wait::new("The set is paused", [self.command("resume", "")])),
            Reason::Canary => Some(Wait::new(
                "The canary nodes have the revision, and spec.strategy.maxUpdatedNodes holds the rest",
                [format!(r#"kubectl patch sps {name} --type merge -p '{{"spec":{{"strategy":{{"maxUpdatedNodes":null}}}}}}'{flags}"#)].into_iter().chain(self.undo()),
            )),
            Reason::NoNodesSelected => Some(Wait::new("spec.nodeSelector matches no node", [format!("kubectl edit sps {name}{flags}")])),
            _ => None,
        };
        let waits = [
            self.set
                .metadata
                .deletion_timestamp
                .as_ref()
                .map(|_| Wait::new("The set is being deleted, once its pods are removed", [])),
            self.status.refusal.as_ref().map(|why| match why.reason {
                Reason::WriteRefused => Wait::for_the_api(&why.message),
                _ => Wait::new(format!("The spec is refused: {why}"), [format!("kubectl edit sps {name}{flags}")]),
            }),
            refused_write.map(|ready| Wait::for_the_api(&ready.message)),
            live_failure.map(|cause| Wait::new(&cause.message, [self.command("retry", "")])),
            self.status.waits_for_its_group().map(|wait| Wait::new(conditions::group_wait(wait), [])),
            hold,
        ];
        waits.into_iter().flatten().collect()
    }

    fn of_node(&self, node: &NodeStatus, state: NodeState) -> Vec<Wait> {
        let failure = node.failure.as_ref().filter(|failure| !failure.cause.message.is_empty()).map(|failure| {
            let commands = self.undo().into_iter().chain([self.command("retry", "")]);
            let wait = Wait::new(format!("revision {} failed: {}", failure.revision, failure.cause), commands);
            let is_due = self.set.spec.paused || failure.retry_at <= Time::now();
            if is_due { wait } else { wait.until(failure.retry_at, "it is tried again") }
        });
        let waits = match (&node.problem, node.state.change()) {
            _ if state == NodeState::Skipped => {
                [None, Some(Wait::new("it is skipped", [self.command("unskip", &format!(" {}", node.name))]))]
            }
            (Some(problem), None)
                if problem.cause.reason == Reason::PodNotReady && node.state.probation().is_some() =>
            {
                [failure, Some(self.of_probation(&node.name, problem))]
            }
            (Some(problem), _) => [failure, Some(self.of_problem(&node.name, problem))],
            (None, Some(change)) if state.is_work() => [failure, Some(self.of_change(change, state))],
            _ if state == NodeState::Pulling => {
                [failure, Some(Wait::new("pulling the new images, while the old pod runs on", self.undo()))]
            }
            _ => [failure, None],
        };
        waits.into_iter().flatten().map(|wait| Wait { node: Some(node.name.clone()), ..wait }).collect()
    }

    /// It never suggests a skip: the node is likely down, and the next would go with it.
    fn of_change(&self, change: &Change, state: NodeState) -> Wait {
        let going_back = state == NodeState::RollingBack;
        let undo = self.undo().filter(|_| !going_back);
        let (patience, proof) = (seconds(self.set.spec.node_timeout_seconds), self.set.spec.min_ready_seconds);
        match &change.step {
            Step::Install(api::Installer { job: api::Job { launched: Some(launched), .. }, .. }) => {
                Wait::new("waiting for its installer", undo).until(*launched + patience, "a new one is made")
            }
            Step::Install(_) | Step::Verified => Wait::new("waiting for its installer", undo),
            Step::Verify(Trial { steady: Some(steady), .. }) if !change.is_live() => {
                Wait::new("the pod is Ready, and must stay so", [])
                    .until(steady.since + seconds(proof), "the node is done")
            }
            Step::Verify(Trial { since, .. }) => {
                let what = if change.is_live() {
                    "the pod must stay Ready with its new files"
                } else {
                    "waiting for the pod to be Ready"
                };
                Wait::new(what, undo).until(
                    *since + patience + seconds(change.grace()),
                    if going_back { "the node counts as down" } else { "the change fails" },
                )
            }
        }
    }

    /// It suggests no restart, which would give the pod a whole trial, and so put the verdict off.
    fn of_probation(&self, node: &str, problem: &Problem) -> Wait {
        let wait = Wait::new(format!("on probation, {}", problem.cause), [self.command("undo", "")]);
        let verdict = self.status.waits.iter().find_map(|waiting| match waiting.wait {
            api::Wait::Verdict { until } if waiting.node == node => Some(until),
            _ => None,
        });
        verdict.map_or(wait.clone(), |time| wait.until(time, "the revision fails, unless other pods share the fault"))
    }

    fn of_problem(&self, node: &str, problem: &Problem) -> Wait {
        let request = |verb| Some(self.command(verb, &format!(" --node {node}")));
        let reason = problem.cause.reason;
        let remedies = match reason {
            Reason::ImagePullFailed => vec![self.undo(), request("retry")],
            Reason::InstallerDenied
            | Reason::InstallerFailed
            | Reason::InstallerDisappearing
            | Reason::InstallerStuck
            | Reason::MirrorPodMissing
            | Reason::DuplicateManifest
            | Reason::NodeHeld => vec![request("retry")],
            Reason::PodNotReady => vec![request("restart")],
            Reason::ManifestDrifted => vec![request("overwrite")],
            Reason::NodeCordoned => vec![Some(format!("kubectl uncordon {node}{}", self.flags))],
            _ => Vec::new(),
        };
        let mut wait = Wait::new(&problem.cause.message, remedies.into_iter().flatten());
        if !matches!(reason, Reason::ImagePullFailed | Reason::GroupBlocked) {
            wait.commands.push(self.command("skip", &format!(" {node}")));
            wait.caution = Some("A skip lets one more node go down, which a quorum may not survive.");
        }
        match self.status.is(ConditionType::Degraded) {
            true => wait,
            false => wait.until(problem.degrades_at(&self.set.spec), "the set is Degraded"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn wait_for(mut node: Value) -> Wait {
        (node["name"], node["uid"]) = (json!("a"), json!("1"));
        let set = json!({"metadata": {"name": "etcd", "generation": 1}, "spec": {"nodeSelector": {}, "template": {}},
            "status": {"observedGeneration": 1, "latestRevision": 1, "nodes": [node]}});
        View::of(&serde_json::from_value(set).unwrap(), " --context c").waits.remove(0)
    }

    #[test]
    fn a_skip_is_suggested_only_for_a_fault_and_with_a_caution() {
        let since = Time(0);
        let updating =
            wait_for(json!({"state": {"Changing": {"step": {"Verify": {"since": since}}, "claim": {"grace": 30}}}}));
        assert_eq!((updating.commands.len(), updating.until), (0, Some(since + seconds(330))));

        let down = wait_for(json!({"problem": {"reason": "NodeNotReady", "message": "", "since": since}}));
        assert_eq!(down.commands, ["kubectl staticpod skip etcd a --context c"]);
        assert_eq!((down.caution.is_some(), down.until), (true, Some(since + seconds(600))));
    }
}
