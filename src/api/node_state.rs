//! A node's record in one word, as the plugin and the metrics give it.

use super::{NodeStatus, Spec, Status, Step, Task};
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
    Renewing,
    Skipped,
    Waiting,
    Current,
}

use NodeState::*;

impl NodeState {
    pub const ALL: [Self; 11] =
        [Failed, Troubled, RollingBack, Pulling, Checking, Installing, Verifying, Renewing, Skipped, Waiting, Current];

    pub fn of(node: &NodeStatus, spec: &Spec, status: &Status) -> Self {
        let task = node.state.installer().map(|installer| installer.task);
        let is_past_a_failure = node.failure.as_ref().is_some_and(|failure| {
            node.content() != Some(&failure.digest) || node.state.has_failed() && task == Some(Task::Inspect)
        });
        match node.state.change().map(|change| &change.step) {
            _ if spec.strategy.skip_nodes.contains(&node.name) => Skipped,
            _ if node.problem.is_some() => Troubled,
            Some(_) if node.is_left_failed() => Failed,
            Some(_) if task.is_some_and(Task::undoes) || is_past_a_failure => RollingBack,
            Some(_) if task == Some(Task::Inspect) => Checking,
            Some(Step::Install(_)) if task != Some(Task::Confirm) => Installing,
            Some(_) => Verifying,
            None if node.renewal().is_some() => Renewing,
            None if node.puller().is_some() => Pulling,
            None if node.tryouts.is_some() || node.question().is_some() => Checking,
            None if node.failure.is_some() => Failed,
            None if node.restart || node.overwrite || node.awaits_a_renewal() || node.current_revision.is_none() => {
                Waiting
            }
            None if node.current_revision == status.latest_revision => Current,
            None => Waiting,
        }
    }

    /// It will end by itself.
    pub fn is_work(self) -> bool {
        matches!(self, RollingBack | Pulling | Checking | Installing | Verifying | Renewing)
    }
}
