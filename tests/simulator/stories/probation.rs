//! Failures after the trial, and whose fault they are.

use super::*;
use crate::{
    api::{Outcome, State},
    simulator::catalogue::{CRASHES_LATER, STOPS_SERVING},
};

/// Each node is on probation for the second revision.
fn updated(configure: impl FnOnce(&mut Spec)) -> Story {
    let mut story = settled(configure);
    story.then(Publish(1)).wait(60);
    story
}

#[test]
fn a_revision_that_fails_late_goes_back_everywhere_and_is_not_the_stable_one() {
    for revision in [STOPS_SERVING, CRASHES_LATER] {
        let mut story = settled(|_| {});
        assert_eq!(story.then(Publish(revision)).wait(180).serving(), [Some(0); 3]);
        let status = story.0.status();
        assert_eq!((status.stable_revision, status.version.as_deref()), (Some(1), Some("1")));
        assert_eq!(status.revision(2).unwrap().outcome, Some(Outcome::Failed));
        assert_eq!(story.condition(Degraded), (true, Reason::RevisionFailed));
    }
}

#[test]
fn its_retries_go_to_one_node_at_a_time_and_the_set_stays_degraded() {
    let mut story = settled(|_| {});
    story.then(Publish(CRASHES_LATER)).wait(180);
    for _ in 0..400 {
        let old = story.wait(10).serving().iter().filter(|page| **page == Some(0)).count();
        assert!(old >= 2 && story.0.is(Degraded), "{}", account(&story.0));
    }
    assert!(story.starts().iter().sum::<u32>() > 9);
}

#[test]
fn probation_delays_nothing_and_ends_in_one_write() {
    let mut story = updated(|_| {});
    let version = story.0.version;
    assert!(story.0.is(Ready) && story.0.status().nodes.iter().all(|node| node.state.probation().is_some()));
    assert_eq!(story.wait(700).0.version, version + 1);
    assert!(story.0.status().nodes.iter().all(|node| node.state == State::Settled));
}

#[test]
fn only_the_node_that_fails_goes_back_and_under_halt_none_does() {
    for (on_failure, starts) in [(OnFailure::Rollback, [2, 3, 2]), (OnFailure::Halt, [2; 3])] {
        let mut story = updated(|spec| spec.strategy.on_failure = on_failure);
        assert_eq!(story.then(Sicken(1, true)).time_until(degraded), 30);
        assert_eq!((story.wait(100).starts(), story.0.status().stable_revision), (starts.into(), Some(1)));
    }
}

#[test]
fn a_failure_that_was_the_nodes_own_ends_once_a_retry_has_passed_its_probation() {
    let mut story = updated(|_| {});
    story.then(Sicken(1, true)).wait(40).then(Sicken(1, false)).wait(700);
    assert_eq!((story.serving(), story.0.is(Degraded)), (vec![Some(1); 3], true));
    assert_eq!((story.wait(600).0.is(Ready), story.0.status().stable_revision), (true, Some(2)));
}

#[test]
fn a_reboot_and_a_fault_that_every_pod_shares_are_not_held_against_the_revision() {
    let mut rebooted = updated(|_| {});
    rebooted.then(PowerOff(0, u64::MAX)).then(NoticeNodes).wait(100).then(Sicken(0, true)).then(PowerOn(0)).wait(100);
    let mut shared = updated(|_| {});
    shared.then(Sicken(0, true)).then(Sicken(1, true)).wait(3).then(Sicken(2, true)).wait(200);
    assert!(shared.message(Degraded).contains("does not go back, because the set's other pods went down too"));
    assert_eq!(shared.wait(800).condition(Degraded), (true, Reason::PodNotReady));
    for story in [&mut rebooted, &mut shared] {
        (0..3).for_each(|node| _ = story.then(Sicken(node, false)));
        assert_eq!((story.wait(100).serving(), story.count("RevisionFailed")), (vec![Some(1); 3], 0));
    }
}

#[test]
fn a_fault_that_the_older_pods_share_is_not_held_against_the_canary() {
    let mut story = updated(|spec| spec.strategy.max_updated_nodes = Some(Amount::Count(1)));
    (0..3).for_each(|node| _ = story.then(Sicken(node, true)));
    assert_eq!((story.wait(400).starts(), story.count("RevisionFailed")), (vec![2, 1, 1], 0));
}

#[test]
fn a_skipped_pod_that_keeps_crashing_does_not_keep_a_failing_node_from_going_back() {
    for delay in (0..80).step_by(10) {
        let mut story = begun(2, |_| {});
        story.wait(100).then(Publish(CRASHES_LATER)).wait(15).then(Skip(0)).then(Publish(1)).wait(60 + delay);
        story.then(Publish(STOPS_SERVING)).wait(100);
        assert_eq!(story.serving()[1], Some(1), "after {delay} s\n{}", account(&story.0));
    }
}

#[test]
fn after_probation_nothing_goes_back_and_a_pod_that_keeps_crashing_degrades_the_set() {
    let mut story = updated(|_| {});
    story.wait(600).then(Sicken(0, true)).wait(1000);
    assert_eq!((story.starts(), story.condition(Degraded)), (vec![2; 3], (true, Reason::PodNotReady)));

    let mut story = begun(1, |spec| spec.probation_seconds = 0);
    story.wait(100).then(Publish(CRASHES_LATER)).until(degraded).until(|world| world.machines[0].serves());
    assert_eq!((story.wait(5).starts(), story.condition(Degraded)), (vec![2], (true, Reason::PodNotReady)));
}

#[test]
fn a_restart_or_a_pause_is_no_way_out_of_probation() {
    for fault in [Request("restart", Some(0)), Pause(true), RefuseSpec(true)] {
        let mut story = updated(|_| {});
        story.then(fault).wait(30).then(Sicken(0, true)).wait(40).then(Sicken(0, false));
        assert_eq!(story.wait(30).serving(), [Some(0), Some(1), Some(1)], "{fault:?}");
    }
}

#[test]
fn a_node_that_fails_while_the_next_revision_is_held_goes_back_and_halts_nothing() {
    let mut story = updated(|_| {});
    story.then(Pause(true)).then(Publish(2)).then(Sicken(2, true)).wait(40).then(Sicken(2, false));
    assert_eq!(
        (story.wait(30).serving(), story.0.status().stable_revision),
        (vec![Some(1), Some(1), Some(0)], Some(1))
    );
    assert_eq!(story.then(Pause(false)).wait(100).serving(), [Some(2); 3]);
}
