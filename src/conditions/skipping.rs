//! When it is sound to suggest going on without a node.

use crate::api::{MAX_CAUSES, NodeStatus, Spec, UnavailableNodes};

/// A skipped node leaves the budget and takes its failure along, so one more node goes down, and gets
/// the change. That change must be above suspicion, and a quorum must still have a spare meanwhile.
pub fn may_skip<'a>(spec: &Spec, nodes: impl Iterator<Item = &'a NodeStatus>) -> bool {
    let (mut total, mut troubled, mut out) = (0, 0, spec.strategy.skip_nodes.len());
    for node in nodes {
        let has_an_unproven_pod = node.state.probation().is_some() || node.state.trial().is_some();
        let is_suspect = node.problem.as_ref().is_some_and(|it| it.caused_by.is_some() || has_an_unproven_pod);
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

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_node_whose_pod_is_on_trial_is_not_skipped_whatever_its_problem_is() {
        let spec = json!({"nodeSelector": {}, "template": {}, "strategy": {"unavailableNodes": "Defer"}});
        let (spec, time) = (serde_json::from_value(spec).unwrap(), "2020-01-01T00:00:00Z");
        let problem = json!({"reason": "DuplicateManifest", "message": "", "since": time});
        for (state, may) in
            [(json!("Settled"), true), (json!({"Changing": {"step": {"Verify": {"since": time}}}}), false)]
        {
            let node = json!({"name": "a", "uid": "a", "state": state, "problem": problem});
            assert_eq!(may_skip(&spec, [serde_json::from_value(node).unwrap()].iter()), may);
        }
    }
}
