//! When it is sound to suggest going on without a node.

use crate::api::{MAX_CAUSES, NodeStatus, Spec, UnavailableNodes};

/// A skipped node leaves the budget and takes its failure along, so one more node goes down, and gets
/// the change. That change must be above suspicion, and a quorum must still have a spare meanwhile.
pub fn may_skip<'a>(spec: &Spec, nodes: impl Iterator<Item = &'a NodeStatus>) -> bool {
    let (mut total, mut troubled, mut out) = (0, 0, spec.strategy.skip_nodes.len());
    for node in nodes {
        let is_suspect =
            node.problem.as_ref().is_some_and(|it| it.caused_by.is_some() || node.state.probation().is_some());
        if is_suspect || node.failure.is_some() {
            return false;
        }
        total += 1;
        troubled += usize::from(node.problem.is_some());
        out += usize::from(node.problem.is_some() || node.state.change().is_some());
    }
    let quorum = total / 2 + 1;
    let keeps_a_spare = total > quorum + out + spec.strategy.max_unavailable.of(total);
    // Past that many, status does not tell how many are down.
    spec.strategy.unavailable_nodes == UnavailableNodes::Defer || (keeps_a_spare && troubled < MAX_CAUSES)
}
