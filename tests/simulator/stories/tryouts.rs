//! Checks, rehearsals and surges, and how soon a crashing pod goes back.

use super::*;
use crate::{
    api::Output,
    rollout::WorkerState,
    simulator::{
        catalogue::{BAD_PAIR, STOPS_SERVING},
        tryouts::{with_a_rehearsal, with_a_surge, with_checks},
    },
};

fn runs(role: &'static str) -> impl Fn(&World) -> bool {
    move |world| world.workers.values().any(|(_, job)| job.role() == Some(role))
}

fn is_on_trial(world: &World) -> bool {
    world.status().nodes[0].state.trial().is_some_and(|trial| trial.steady.is_some())
}

#[test]
fn a_change_that_fails_beforehand_is_tried_again_later_and_never_stops_a_pod() {
    for (configure, reason) in [
        (with_checks as fn(&mut Spec), Reason::CheckFailed),
        (with_a_rehearsal, Reason::RehearsalFailed),
        (with_a_surge, Reason::RehearsalFailed),
    ] {
        let mut story = settled(configure);
        assert_eq!(story.then(Publish(FLAPPING)).time_until(degraded), 0);
        assert_eq!(story.wait(2000).condition(Degraded), (true, reason));
        assert_eq!((story.starts(), story.0.status().nodes[0].failure.as_ref().unwrap().count), (vec![1; 3], 3));
        assert_eq!((story.0.workers.len(), story.0.has_workers()), (1, false));
        assert!(story.then(Publish(1)).ends_well().0.workers.is_empty());
    }
}

#[test]
fn each_node_is_tried_out_in_its_turn_and_no_sooner() {
    let mut story = settled(|spec| [with_checks, with_a_rehearsal, with_a_surge].iter().for_each(|it| it(spec)));
    story.0.trace = Some(Vec::new());
    story.then(Publish(1)).wait(100);
    let created =
        story.0.trace.iter().flatten().filter_map(|line| line.split_once("creates ")?.1.rsplitn(3, '-').last());
    let each =
        |node| ["check", "rehearsal", "surge", "installer", "check"].map(|role| format!("{role}-web-node-{node}"));
    let confirmation = vec!["installer-web-node-1".into()];
    assert_eq!(Vec::from_iter(created), [each(1).to_vec(), confirmation, each(2).into(), each(3).into()].concat());
}

#[test]
fn a_rehearsal_that_the_api_refuses_is_left_out_and_a_check_is_waited_for() {
    let mut story = settled(with_a_rehearsal);
    story.then(DenyCreation(true)).then(Publish(1)).wait(20).then(DenyCreation(false)).ends_well();
    assert!(story.0.status().warnings[0].starts_with("node-1: the rehearsal is left out: the API refuses"));
    assert!(story.then(Publish(2)).wait(100).0.status().warnings.is_empty());

    let mut story = settled(with_checks);
    story.then(DenyCreation(true)).then(Publish(FLAPPING)).wait(1000);
    assert_eq!(story.condition(Degraded), (true, Reason::InstallerDenied));
    assert_eq!(story.then(DenyCreation(false)).wait(60).condition(Degraded), (true, Reason::CheckFailed));
}

#[test]
fn however_often_a_rehearsal_is_deleted_it_is_not_left_out() {
    let mut story = settled(with_a_rehearsal);
    story.then(Publish(FLAPPING));
    for _ in 0..6 {
        story.until(runs("rehearsal")).then(DeleteWorker(0));
    }
    assert_eq!((story.wait(100).condition(Degraded), story.starts()), ((true, Reason::RehearsalFailed), vec![1; 3]));
}

#[test]
fn a_pod_that_is_down_is_mended_with_no_check_in_the_way() {
    let mut story = settled(with_checks);
    story.then(Sicken(0, true)).wait(20).0.trace = Some(Vec::new());
    story.then(Publish(1)).wait(1);
    assert!(
        !story.0.trace.iter().flatten().any(|line| line.contains("creates check")) && story.count("Installing") == 1
    );
}

#[test]
fn under_halt_a_pod_that_is_ready_does_not_outlast_its_failed_check() {
    let mut story = settled(|spec| (spec.strategy.on_failure, ()) = (OnFailure::Halt, with_checks(spec)));
    story.then(Publish(STOPS_SERVING)).until(degraded).wait(4);
    assert_eq!((story.condition(Degraded), story.count("NodeUpdated")), ((true, Reason::CheckFailed), 0));
    assert_eq!(story.then(Publish(1)).wait(100).serving(), [Some(1); 3]);
}

#[test]
fn ready_pods_that_have_all_failed_their_check_get_the_fix_one_at_a_time() {
    let mut story = begun(3, with_checks);
    story.then(Publish(STOPS_SERVING)).until(degraded).wait(1);
    assert_eq!(
        (story.condition(Degraded), story.serving()),
        ((true, Reason::CheckFailed), vec![Some(STOPS_SERVING); 3])
    );
    story.then(Publish(1)).until(|world| world.machines[0].record.starts == 2).wait(2);
    assert_eq!(story.serving(), [Some(1), Some(STOPS_SERVING), Some(STOPS_SERVING)]);
    story.ends_well();
}

#[test]
fn an_overtaken_revision_is_still_checked_before_it_becomes_the_way_back() {
    let mut story = settled(with_checks);
    story.then(Publish(STOPS_SERVING)).wait(5).then(Publish(FLAPPING)).wait(100);
    assert_eq!(story.serving(), [Some(0); 3]);
}

#[test]
fn bad_live_content_is_shown_to_no_pod_and_goes_out_once_the_check_is_removed() {
    let mut story = begun(3, with_checks);
    story.0.give_it_a_live_volume();
    story.wait(100).then(PublishPair(BAD_PAIR)).wait(100);
    assert_eq!((story.condition(Degraded), story.count("UpdatingLiveVolumes")), ((true, Reason::CheckFailed), 0));
    story.0.change_spec(|spec| spec.checks.clear());
    assert_eq!(story.wait(100).condition(Degraded), (true, Reason::LiveUpdateFailed));
}

#[test]
fn a_second_pod_stays_until_the_rollback_has_passed_its_trial() {
    let mut story = settled(with_a_surge);
    story.then(Publish(REFUSED)).until(degraded).until(|world| world.machines[0].serves());
    assert!(runs("surge")(&story.0));
    assert!(!runs("surge")(&story.wait(60).0) && story.count("NodeRolledBack") == 1);
}

#[test]
fn a_change_that_overtakes_a_surge_has_its_own_before_it_stops_a_pod() {
    let mut story = settled(with_a_surge);
    story.then(Publish(1)).until(is_on_trial).then(Publish(FLAPPING)).wait(100);
    assert_eq!(story.condition(Degraded), (true, Reason::RehearsalFailed));
    assert_eq!((story.starts(), story.serving()), (vec![2, 1, 1], vec![Some(1), Some(0), Some(0)]));
}

#[test]
fn a_change_that_is_taken_back_is_complete_only_when_the_earlier_pod_has_passed_its_trial() {
    let mut story = settled(|_| ());
    story.then(Publish(1)).until(is_on_trial).then(Publish(0)).wait(2);
    assert_eq!((story.0.status().stable_revision, story.count("RolloutComplete")), (Some(1), 0));
    assert_eq!((story.wait(100).0.status().stable_revision, story.count("RolloutComplete")), (Some(3), 1));
}

#[test]
fn a_surge_is_taken_back_at_once_behind_its_own_second_pod() {
    let mut story = settled(with_a_surge);
    story.then(Publish(1)).until(is_on_trial).0.trace = Some(Vec::new());
    story.then(Publish(0)).wait(2);
    assert!(runs("surge")(&story.0) && story.serving() == [Some(0); 3]);
    assert!(!story.ends_well().0.trace.iter().flatten().any(|line| line.contains("creates surge")));
}

#[test]
fn a_second_pod_goes_with_an_installer_that_has_written_nothing() {
    let mut story = settled(with_a_surge);
    story.then(Hold(0, true)).then(Publish(1)).until(runs("surge")).wait(60);
    assert!(!story.0.workers.values().any(|(_, job)| job.node == "node-1" && job.role() == Some("surge")));
}

#[test]
fn the_log_of_a_pod_that_went_back_is_printed_until_something_new_has_worked() {
    let mut story = settled(|_| ());
    story.then(Publish(FLAPPING)).until(runs("output")).wait(60).then(DeleteWorker(0)).wait(60);
    assert!(matches!(story.0.status().nodes[0].output.as_deref(), Some(Output::Saved(Some(_)))));
    story.then(Publish(0)).wait(100);
    assert!(story.0.workers.values().map(|(worker, _)| &worker.state).eq([&WorkerState::Passed]));
    assert!(story.then(Publish(1)).wait(100).0.workers.is_empty());
}

#[test]
fn a_serving_pods_successor_may_crash_once_and_once_more_at_each_retry() {
    let mut story = settled(|_| ());
    story.then(Publish(FLAPPING));
    for (failures, crashes) in [(1, 2), (2, 3), (3, 3)] {
        story.until(|world| world.status().nodes[0].failure.as_ref().is_some_and(|it| it.count == failures));
        assert_eq!(story.0.machines[0].pod.as_ref().unwrap().restarts, crashes);
    }
}

#[test]
fn a_node_with_no_api_undoes_a_crashing_pod_soon_and_leaves_a_slow_one_alone() {
    for (revision, served) in [(FLAPPING, 0), (SLOW, SLOW)] {
        let mut story = begun(1, |spec| spec.strategy.local_fallback = Some(true));
        story.wait(100).then(Publish(revision)).wait(1).then(Api(false));
        story.wait(if revision == SLOW { 210 } else { 60 });
        assert_eq!(story.serving(), [Some(served)]);
    }
}

#[test]
fn a_fallback_is_reported_at_once_though_the_pod_on_trial_was_never_shown() {
    let mut story = begun(1, |spec| spec.strategy.local_fallback = Some(true));
    story.wait(100).then(Publish(FLAPPING)).until(|world| world.status().nodes[0].state.trial().is_some());
    story.then(Api(false)).wait(60).then(Api(true)).wait(1);
    assert_eq!(story.condition(Degraded), (true, Reason::FellBack));
}
