//! A node's record in one word, as the plugin and the metrics give it.

use super::{NodeStatus, Phase, Spec, Status, Task};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum NodeState {
    Failed,
    /// It has a fault that may pass.
    Troubled,
    RollingBack,
    Pulling,
    Checking,
    Installing,
    Verifying,
    Skipped,
    Waiting,
    Current,
}

use NodeState::*;

impl NodeState {
    pub const ALL: [Self; 10] =
        [Failed, Troubled, RollingBack, Pulling, Checking, Installing, Verifying, Skipped, Waiting, Current];

    pub fn of(node: &NodeStatus, spec: &Spec, status: &Status) -> Self {
        let attempt = node.attempt.as_ref();
        let going_back = (attempt.and_then(|attempt| attempt.digest.as_ref()).zip(node.failure.as_ref()))
            .is_some_and(|(digest, failure)| *digest != failure.digest);
        match attempt.map(|attempt| &attempt.phase) {
            _ if spec.strategy.skip_nodes.contains(&node.name) => Skipped,
            _ if node.problem.is_some() => Troubled,
            Some(Phase::Verifying { failed: true, .. }) => Failed,
            Some(_) if going_back => RollingBack,
            Some(Phase::Installing { task: Task::Inspect, .. }) => Checking,
            Some(Phase::Installing { task: Task::Confirm, .. } | Phase::Verifying { .. }) => Verifying,
            Some(Phase::Installing { .. }) => Installing,
            None if node.errands().next().is_some() => Pulling,
            None if node.failure.is_some() => Failed,
            None if node.restart || node.overwrite || node.current_revision.is_none() => Waiting,
            None if node.current_revision == status.latest_revision => Current,
            None => Waiting,
        }
    }

    /// It will end by itself.
    pub fn is_work(self) -> bool {
        matches!(self, RollingBack | Pulling | Checking | Installing | Verifying)
    }
}
