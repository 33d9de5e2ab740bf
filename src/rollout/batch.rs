//! Status is one object, so a write for each node's news would cost the square of the nodes. A plan
//! that waits is as safe as a slow operator: nothing is claimed or done until it is stored.

use crate::api::{NodeStatus, Seen, State, Status};
use std::{collections::BTreeMap, time::Duration};

const PER_SET: Duration = Duration::from_secs(1);
const PER_NODE: Duration = Duration::from_millis(3);
/// With fewer nodes at work, a write is cheap enough to record each new pod as it arrives.
const MANY: usize = 10;
/// A write, and the fresh read before it, cost as much as the fleet is large. For this share of it that is worth while.
const ONE_NODE_IN: usize = 40;

/// How long `next` may wait for more news. It waits no longer once nine in ten of the nodes at work
/// have some, or so many that the budget which they free should not lie idle.
pub fn linger(stored: &Status, next: &Status) -> Duration {
    let is_at_work = |node: &&NodeStatus| node.state.change().is_some() || node.is_preparing();
    let before: BTreeMap<_, _> = stored.nodes.iter().filter(is_at_work).map(|node| (&node.uid, node)).collect();
    let has_news = |node: &&NodeStatus| {
        let is_minor = is_starting(node) && (node.seen == Seen::Awaited || before.len() >= MANY);
        before.get(&node.uid).is_some_and(|was| was != node) && !is_minor
    };
    let edition = |status: &Status| (status.observed_generation, status.latest_revision);
    let news = next.nodes.iter().filter(has_news).count();
    let enough = news * 10 >= before.len() * 9 || news >= MANY.max(stored.nodes.len() / ONE_NODE_IN);
    if enough || stored == next || edition(stored) != edition(next) {
        return Duration::ZERO;
    }
    PER_SET + PER_NODE * stored.nodes.len() as u32
}

/// That frees no budget, and starts no clock that a rollout waits for.
fn is_starting(node: &NodeStatus) -> bool {
    matches!(node.state, State::Changing(_)) && node.state.trial().is_some_and(|trial| trial.steady.is_none())
}

/// The pause between two passes. Each looks at every node, and a fleet has news all the time.
pub fn rest(status: &Status) -> Duration {
    Duration::from_micros(100) * status.nodes.len() as u32
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    /// A thousand nodes, of which the first have these states.
    fn fleet(states: &[(usize, &Value)]) -> Status {
        let mut states = states.iter().flat_map(|(count, attempt)| std::iter::repeat_n(*attempt, *count));
        let nodes: Vec<_> =
            (0..1000).map(|uid| json!({"name": "", "uid": uid.to_string(), "state": states.next().unwrap_or(&json!("Settled")), "seen": "Awaited"})).collect();
        serde_json::from_value(json!({"nodes": nodes})).unwrap()
    }

    #[test]
    fn a_write_waits_until_enough_of_the_nodes_at_work_have_news_that_counts() {
        let time = "2020-01-01T00:00:00Z";
        let installing =
            &json!({"Changing": {"step": {"Install": {"task": "Replace", "number": 1, "id": "", "tries": 1}}}});
        let starting = &json!({"Changing": {"step": {"Verify": {"since": time}}}});
        let (stored, done) = (fleet(&[(100, installing)]), &json!("Settled"));
        let waits = |next: &[(usize, &Value)]| linger(&stored, &fleet(next)).as_millis();

        assert_eq!(waits(&[(100, installing)]), 0);
        assert_eq!(waits(&[(100, starting)]), 4000);
        assert_eq!(waits(&[(24, done), (76, starting), (24, installing)]), 4000);
        assert_eq!(waits(&[(25, done), (75, installing)]), 0);
        for (count, wait) in [(17, 4000), (18, 0)] {
            assert_eq!(
                linger(&fleet(&[(20, installing)]), &fleet(&[(count, done), (20 - count, installing)])).as_millis(),
                wait
            );
        }
        for (count, wait) in [(9, 0), (10, 4000)] {
            let mut shown = fleet(&[(count, starting)]);
            assert_eq!(linger(&fleet(&[(count, installing)]), &shown).as_millis(), 4000);
            shown.nodes.iter_mut().for_each(|node| node.seen = Seen::Pod("hash".into()));
            assert_eq!(linger(&fleet(&[(count, installing)]), &shown).as_millis(), wait);
        }
        assert_eq!(linger(&stored, &Status { observed_generation: 2, ..stored.clone() }), Duration::ZERO);
        assert_eq!(linger(&stored, &Status { latest_revision: Some(2), ..stored.clone() }), Duration::ZERO);
        assert_eq!(linger(&fleet(&[]), &stored), Duration::ZERO);
        assert_eq!(rest(&stored).as_millis(), 100);
    }
}
