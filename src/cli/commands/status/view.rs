//! A set as `status` shows it: whether its rollout has ended, and its advice in words.

use super::{
    advice::{Advice, advice},
    remedy::Remedy,
};
use crate::api::{ConditionType, NodeState, NodeStatus, Reason, Settings, StaticPodSet, Time, names};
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<Settings>,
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
    /// Each would get past it, and is safe now.
    pub commands: Vec<String>,
    pub caution: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub afterwards: Option<Afterwards>,
    /// The command that shows what the failed run printed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logs: Option<String>,
}

/// A command that is safe only under a condition.
#[derive(Clone, PartialEq, Serialize)]
pub struct Afterwards {
    pub condition: &'static str,
    pub command: String,
}

impl Wait {
    fn of(Advice { node, what, deadline, now, later, has_output }: Advice, set: &str, flags: &str) -> Self {
        let skips = now.iter().any(|remedy| matches!(remedy, Remedy::Skip(_)));
        let on_node = node.as_ref().map(|node| format!(" --node {node}")).unwrap_or_default();
        Self {
            logs: has_output.then(|| format!("kubectl staticpod logs {set}{on_node}{flags}")),
            node,
            what,
            until: deadline.map(|(until, _)| until),
            then: deadline.map(|(_, then)| then),
            commands: now.iter().map(|remedy| remedy.command(set, flags)).collect(),
            caution: skips.then_some("A skip lets one more node go down."),
            afterwards: later.map(|(condition, remedy)| Afterwards { condition, command: remedy.command(set, flags) }),
        }
    }

    fn new(what: impl Into<String>) -> Self {
        Self { what: what.into(), ..Self::default() }
    }

    fn for_the_operator(what: &str) -> Self {
        Self::new(format!(
            "Waiting for the operator to take up {what}. If this lasts, look at its pods in the namespace {}.",
            names::OPERATOR
        ))
    }
}

impl View {
    pub fn of(set: &StaticPodSet, flags: &str) -> Self {
        let status = set.known();
        let reason = status.condition(ConditionType::Ready).map_or(Reason::NodesPending, |ready| ready.reason);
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
        } else if status.is(ConditionType::Degraded) || reason == Reason::NoNodesSelected {
            State::Degraded
        } else if set.spec.paused
            || reason.is_of_a_guard()
            || matches!(reason, Reason::Canary | Reason::NodesSkipped | Reason::OutsideWindow)
        {
            State::Held
        } else {
            State::Underway
        };
        let waits = match unread {
            true => vec![Wait::for_the_operator("the last change")],
            false => advice(set, Time::now()).into_iter().map(|advice| Wait::of(advice, set.name(), flags)).collect(),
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
            settings: status.settings.clone(),
        }
    }

    pub fn await_inputs(&mut self, unseen: Vec<String>) {
        if !unseen.is_empty() {
            (self.state, self.waits) = (State::Underway, vec![Wait::for_the_operator(&unseen.join(", "))]);
        }
    }

    pub fn status_is_refused(&mut self, why: &str) {
        (self.state, self.waits) = (State::Degraded, vec![Wait::new(Advice::for_the_api(why).what)]);
    }

    pub fn out_of_date(&self) -> Self {
        Self {
            waits: vec![Wait::new(
                "Waiting for the API, which does not answer. The rollout does not need this command",
            )],
            ..self.clone()
        }
    }
}
