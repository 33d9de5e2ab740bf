//! What `diff -f` foretells, against what then happens.

use super::*;
use crate::rollout::{self, Effect};

/// The steps, as in "1 2+3", and what comes after. The nodes that it names must be those that then start a pod.
fn foretold(story: &mut Story) -> (String, String) {
    let world = &story.0;
    let forecast = world.observe(&world.cluster(), rollout::forecast);
    let starts = |node: usize| {
        let effects = forecast.steps.iter().filter_map(|step| step.get(&format!("node-{}", node + 1)));
        effects.filter(|effect| matches!(effect, Effect::Start | Effect::Restart)).count() as u32
    };
    let expected: Vec<_> = story.starts().iter().enumerate().map(|(node, before)| before + starts(node)).collect();
    assert_eq!(story.wait(500).starts(), expected, "{forecast:?}");
    let steps: Vec<_> = forecast.steps.iter().map(|step| Vec::from_iter(step.keys().cloned()).join("+")).collect();
    let then = forecast.then.unwrap_or_default();
    (steps.join(" ").replace("node-", ""), then.split(':').next().unwrap().into())
}

#[test]
fn the_order_follows_the_budget_and_the_state_of_the_nodes() {
    for (faults, steps, then) in [
        (&[][..], "", ""),
        (&[Publish(1)], "1 2 3", ""),
        (&[Publish(NEW_IMAGE)], "1 2 3", ""),
        (&[Cordon(2, true), Publish(1)], "3", "NodeCordoned"),
        (&[Canary(Some(1)), Publish(1)], "1", "Canary"),
        (&[Skip(1), Publish(1)], "1 3", "NodesSkipped"),
        (&[Pause(true), Publish(1)], "", "Paused"),
        (&[Request("restart", Some(1))], "2", ""),
    ] {
        let mut story = settled(|_| ());
        faults.iter().for_each(|fault| _ = story.then(*fault));
        assert_eq!(foretold(&mut story), (steps.into(), then.into()), "{faults:?}");
    }
}

#[test]
fn empty_nodes_start_together_and_a_batch_follows_one_node() {
    let mut story =
        begun(5, |spec| (spec.strategy.max_unavailable, spec.strategy.local_fallback) = (Amount::Count(2), Some(true)));
    assert_eq!(foretold(&mut story).0, "1+2+3+4+5");
    assert_eq!(foretold(story.then(Publish(1))).0, "1 2+3 4+5");
}

#[test]
fn deselected_nodes_lose_their_pods_down_to_min_available() {
    let mut story = settled(|spec| spec.removal_policy.when_deselected = Removal::Remove);
    story.then(Select(0, false)).then(Select(1, false)).then(Select(2, false));
    assert_eq!(foretold(&mut story).0, "1 2");
    assert_eq!(story.serving(), [None, None, Some(0)]);
}
