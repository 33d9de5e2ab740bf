//! Sets that share a budget.

use crate::support::*;

fn two_of_a_group(purpose: &str) -> (Set, Set) {
    let lab = lab();
    let first = lab.set(purpose);
    let group = json!({"strategy": {"group": first.name, "onFailure": "Halt"}, "degradedAfterSeconds": 5});
    (first.with(group.clone()).rolled_out("v1"), lab.set(purpose).with(group).rolled_out("v1"))
}

#[test]
fn two_sets_that_change_at_once_never_have_two_nodes_down_between_them() {
    let (first, second) = two_of_a_group("turns");

    first.publish("v2");
    second.publish("v2");

    first.updates_once_and_in_turn_to("v2");
    second.updates_once_and_in_turn_to("v2");
    assert_eq!(most_nodes_down([&first.witness, &second.witness]), 1);
}

#[test]
fn a_halted_set_is_named_by_the_one_that_waits_for_it() {
    let (halted, waiting) = two_of_a_group("halted");
    halted.publish_with("bad", CRASHES);
    halted.is_degraded("RevisionFailed", &[]);

    waiting.publish("v2");

    waiting.is_degraded("GroupBlocked", &[&halted.name, "node-1"]);
    assert_eq!(waiting.restarts_per_node()[1..], [0, 0]);
    halted.publish("v2");
    halted.serves_everywhere("v2");
    waiting.updates_once_and_in_turn_to("v2");
    assert_eq!(most_nodes_down([&halted.witness, &waiting.witness]), 1);
}
