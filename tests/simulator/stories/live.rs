//! Live volumes.

use super::*;
use crate::simulator::{
    catalogue::{BAD_PAIR, FIXED_PAIR},
    machine::PROBING,
};

fn with_a_pair(configure: impl FnOnce(&mut Spec)) -> Story {
    let mut story = begun(3, configure);
    story.0.give_it_a_live_volume();
    story.wait(100).0.history.events.clear();
    story
}

impl Story {
    fn pairs(&self) -> Vec<usize> {
        self.0.machines.iter().map(|machine| machine.pair().unwrap()[0].unwrap()).collect()
    }
}

#[test]
fn a_new_pair_goes_to_one_node_at_a_time_with_no_restart_whatever_the_budget_or_a_pause() {
    let mut story = with_a_pair(|spec| spec.strategy.max_unavailable = Amount::Count(3));
    story.then(Pause(true)).then(PublishPair(1)).wait(9 + PROBING);
    assert_eq!((story.pairs(), story.0.is(Ready), story.0.is(Progressing)), (vec![1, 0, 0], false, false));
    assert_eq!(story.wait(2).pairs(), [1, 1, 0]);
    story.wait(30);
    assert_eq!(story.events(), ["UpdatingLiveVolumes", "LiveVolumesUpdated"].repeat(3));
    assert_eq!((story.starts(), story.0.status().latest_revision, story.0.is(Ready)), (vec![1; 3], Some(1), true));
}

#[test]
fn a_bad_pair_reaches_one_node_and_goes_back_and_a_node_that_joins_gets_the_stable_one() {
    let mut story = with_a_pair(|_| {});
    story.then(PublishPair(1)).wait(100).then(PublishPair(BAD_PAIR)).wait(2000).then(Join).wait(100);
    assert_eq!((story.pairs(), story.serving(), story.count("UpdatingLiveVolumes")), (vec![1; 4], vec![Some(0); 4], 4));
    assert_eq!(story.condition(Degraded), (true, Reason::LiveUpdateFailed));
    assert_eq!(story.then(Request("retry", None)).wait(100).count("LiveUpdateFailed"), 2);
    story.then(PublishPair(FIXED_PAIR)).wait(100);
    assert_eq!((story.pairs(), story.condition(Degraded), story.starts()), (vec![FIXED_PAIR; 4], FINE, vec![1; 4]));
}

#[test]
fn pods_that_are_all_down_get_a_new_pair_together() {
    let mut story = with_a_pair(|_| {});
    (0..3).for_each(|node| _ = story.then(Sicken(node, true)));
    assert_eq!(story.wait(20).then(PublishPair(1)).wait(1).pairs(), [1; 3]);
    assert_eq!(story.wait(1000).count("RevisionFailed"), 0);
}

#[test]
fn a_new_pair_waits_for_the_budget() {
    let mut story = with_a_pair(|_| {});
    assert_eq!(story.then(PowerOff(2, 0)).then(NoticeNodes).then(PublishPair(1)).wait(100).pairs(), [0; 3]);
}

#[test]
fn a_pair_that_keeps_changing_still_reaches_the_last_node() {
    let mut story = with_a_pair(|_| {});
    let mut seen = Vec::new();
    for index in [1, FIXED_PAIR].into_iter().cycle().take(20) {
        seen.push(story.then(PublishPair(index)).wait(2).pairs()[2]);
    }
    assert!(seen.contains(&1));
}

#[test]
fn the_fallback_takes_back_a_pair_that_is_not_confirmed() {
    let mut story = with_a_pair(|spec| spec.strategy.local_fallback = Some(true));
    story.then(PublishPair(1)).wait(1).then(Api(false));
    assert_eq!((story.pairs(), story.wait(400).pairs()), (vec![1, 0, 0], vec![0; 3]));
    assert_eq!(
        (story.then(Api(true)).wait(100).condition(Degraded), story.starts()),
        ((true, Reason::LiveUpdateFailed), vec![1; 3])
    );
}

#[test]
fn the_power_may_fail_at_each_step_of_an_update() {
    let mut before = with_a_pair(|_| {});
    before.then(PublishPair(1)).until_an_installer_runs();
    for (fuse, luck) in (0..40).flat_map(|fuse| [0, 0x5555, u64::MAX].map(|luck| (fuse, luck))) {
        let mut story = Story(before.0.clone());
        assert_eq!(
            story.then(CutPowerInInstaller(0, fuse, luck)).then(NoticeNodes).wait(1).ends_well().pairs(),
            [1; 3]
        );
    }
}

#[test]
fn status_does_not_claim_an_input_while_a_pair_waits_for_its_round() {
    let mut story = with_a_pair(|_| {});
    story.then(PublishPair(1)).wait(1).then(PublishPair(FIXED_PAIR)).then(Publish(1)).wait(1);
    assert_eq!(story.0.status().inputs[0].resource_version.as_deref(), Some("0"));
}

#[test]
fn a_denied_update_does_not_go_ahead_once_another_node_is_down() {
    let mut story = with_a_pair(|_| {});
    story.then(DenyCreation(true)).then(PublishPair(1)).wait(1).then(PowerOff(2, 0)).then(NoticeNodes).wait(1);
    assert_eq!(story.then(DenyCreation(false)).wait(100).pairs(), [0; 3]);
}

#[test]
fn a_pod_that_recovers_before_its_new_pair_arrives_gets_it_on_trial() {
    let mut story = with_a_pair(|_| {});
    story.then(Sicken(0, true)).wait(20).then(DenyCreation(true)).then(PublishPair(BAD_PAIR)).wait(1);
    story.then(Sicken(0, false)).wait(5).then(DenyCreation(false)).wait(200);
    assert_eq!((story.pairs(), story.count("LiveUpdateFailed")), (vec![0; 3], 1));
}

#[test]
fn a_held_node_is_not_said_to_have_the_new_pair() {
    let mut story = with_a_pair(|_| {});
    story.then(Hold(0, true)).then(PublishPair(1)).wait(100);
    assert_eq!((story.pairs(), story.count("LiveVolumesUpdated")), (vec![0, 1, 1], 2));
}

#[test]
fn a_reboot_during_its_trial_does_not_fail_a_pair() {
    let mut story = with_a_pair(|_| {});
    story.then(PublishPair(1)).wait(2).then(PowerOff(0, u64::MAX)).then(NoticeNodes).wait(5).then(PowerOn(0));
    assert_eq!((story.wait(100).pairs(), story.count("LiveUpdateFailed")), (vec![1; 3], 0));
}
