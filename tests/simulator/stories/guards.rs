//! What a drain is told.

use super::*;

impl Story {
    /// How many guards must stay, and for each whether it counts and whether it would be made.
    fn guards(&self) -> Option<(usize, Vec<(bool, bool)>)> {
        let guards = self.0.plan(&self.0.cluster()).guards?;
        Some((guards.min_serving, guards.pods.iter().map(|guard| (guard.serving, guard.create)).collect()))
    }
}

#[test]
fn a_guard_counts_while_its_pod_serves_and_is_not_made_on_a_cordoned_node() {
    assert_eq!(settled(|_| {}).guards(), None);
    let mut story = settled(|spec| spec.drain_guard = true);
    story.then(Publish(1)).wait(1).then(Cordon(1, true));
    assert_eq!(story.guards(), Some((2, vec![(false, true), (true, false), (true, true)])));
    assert_eq!(story.then(DeleteNode(0)).guards().unwrap().0, 1);
    assert_eq!(story.then(DeleteSet).guards(), None);
}

#[test]
fn under_defer_a_cordoned_node_keeps_its_guard_and_a_dead_or_skipped_one_does_not() {
    let mut story =
        settled(|spec| (spec.drain_guard, spec.strategy.unavailable_nodes) = (true, UnavailableNodes::Defer));
    story.then(Cordon(0, true)).then(PowerOff(1, 0)).then(NoticeNodes).then(Skip(2));
    assert_eq!(story.guards(), Some((0, vec![(true, false)])));
}
