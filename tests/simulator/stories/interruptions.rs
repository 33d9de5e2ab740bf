//! Installers and operators that are cut off.

use super::*;
use crate::simulator::operator::Watches;

#[test]
fn the_power_may_fail_at_each_step_of_an_install() {
    for fuse in 0..50 {
        for luck in [0, u64::MAX, 0x5555, 0xaaaa] {
            let mut story = settled(|_| {});
            story
                .then(Publish(1))
                .until_an_installer_runs()
                .then(CutPowerInInstaller(0, fuse, luck))
                .then(PowerOn(0))
                .wait(200);
            assert_eq!(story.serving(), [Some(1); 3], "after {fuse} steps");
        }
    }
}

#[test]
fn an_installer_may_be_killed_at_each_step_and_the_pod_restarts_once() {
    for fuse in 0..50 {
        let mut story = settled(|_| {});
        story.then(Publish(1)).until_an_installer_runs().then(KillInstaller(0, fuse)).wait(50);
        assert_eq!((story.serving(), story.starts()), (vec![Some(1); 3], vec![2; 3]), "after {fuse} steps");
    }
}

#[test]
fn the_operator_may_die_around_each_of_its_writes() {
    for mishap in [Mishap::CrashBeforeWrite, Mishap::LostReply, Mishap::CrashAfterFirstAction] {
        for writes in 0..12 {
            let mut story = settled(|_| {});
            let version = story.then(Publish(NEW_IMAGE)).0.version + writes;
            story.until(|world| world.version >= version && world.steps().contains(&Step::Reconcile(0)));
            story.then(Interrupt(0, mishap)).wait(100);
            assert_eq!(
                (story.serving(), story.starts()),
                (vec![Some(NEW_IMAGE); 3], vec![2; 3]),
                "{mishap:?} at write {writes}"
            );
        }
    }
}

fn dies_if_it_writes(story: &mut Story) -> bool {
    let writes = story.0.plan(&story.0.cluster()).status != *story.0.status();
    story.then(Interrupt(0, if writes { Mishap::LostReply } else { Mishap::None })).0.history.is_rough = true;
    writes
}

#[test]
fn an_operator_that_dies_after_every_write_of_status_still_gets_there() {
    let mut story = settled(|_| {});
    story.then(Publish(1));
    for _ in 0..12 {
        story.until(|world| world.steps().first().is_none_or(|step| *step == Step::Reconcile(0)));
        story.0.now = story.0.now + std::time::Duration::from_millis(100);
        story.0.operators[0].cache.since = story.0.now;
        dies_if_it_writes(&mut story);
    }
    assert_eq!(
        (story.0.machines[0].manifest.as_ref().unwrap().index(), story.count("InstallerRecreated")),
        (Some(1), 0)
    );
}

#[test]
fn a_deleted_installer_is_back_within_a_second() {
    let mut story = settled(|_| {});
    story.then(Publish(1)).until(|world| !world.workers.is_empty()).then(DeleteWorker(0));
    assert_eq!((story.time_until(|world| !world.workers.is_empty()), story.count("InstallerRecreated")), (1, 1));
}

#[test]
fn installers_that_keep_disappearing_are_tried_less_often_and_reported() {
    let mut story = settled(|_| {});
    story.then(Publish(1)).until(|world| !world.workers.is_empty());
    let mut lose =
        || (story.then(DeleteWorker(0)).time_until(|world| !world.workers.is_empty()), story.problem(0).is_some());
    let tries: Vec<_> = (0..11).map(|_| lose()).collect();
    assert_eq!(
        tries[..8],
        [(1, false), (1, false), (2, true), (4, true), (8, true), (16, true), (30, true), (30, true)]
    );
    assert_eq!(story.condition(Degraded), (true, Reason::InstallerDisappearing));
    assert_eq!(story.wait(100).condition(Degraded), FINE);
}

#[test]
fn an_installer_that_never_starts_or_never_ends_is_replaced_at_the_deadline() {
    for starts in [false, true] {
        let mut story = settled(|_| {});
        story.0.machines[0].powered = starts;
        story.then(Publish(1));
        if starts {
            story.until_an_installer_runs().0.processes[0].frozen = true;
        }
        assert_eq!(story.time_until(|world| world.status().nodes[0].problem.is_some()), 300);
        assert_eq!(story.problem(0), Some(Reason::InstallerStuck));
        story.ends_well();
    }
}

#[test]
fn a_failing_installer_is_reported_and_fails_no_revision() {
    let mut story = settled(|_| {});
    story.then(Publish(1));
    for _ in 0..10 {
        story.until(|world| world.processes.iter().any(|process| process.report.is_none())).then(FailInstaller(0, 3));
    }
    assert_eq!(
        (story.condition(Degraded), story.0.workers.len(), story.count("RevisionFailed")),
        ((true, Reason::InstallerFailed), 1, 0)
    );
    assert!(story.message(Degraded).contains("node-1: the installer failed: no space left"));
    story.wait(0).then(Request("retry", None));
    assert_eq!(story.time_until(|world| !world.processes.is_empty()), 0);
}

#[test]
fn a_denied_installer_does_not_go_ahead_once_another_node_is_down() {
    let mut story = settled(|_| {});
    story.then(DenyCreation(true)).then(Publish(1)).until(degraded);
    assert!(
        story
            .message(Degraded)
            .contains("node-1: the API refuses to create the installer: \"installer\" is forbidden: exceeded quota")
    );
    story.then(PowerOff(2, 0)).then(NoticeNodes).wait(1).then(DenyCreation(false)).wait(1000);
    assert_eq!((story.starts(), story.count("InstallerWithdrawn")), (vec![1; 3], 1));
    assert_eq!(story.then(PowerOn(2)).wait(100).serving(), [Some(1); 3]);
}

#[test]
fn a_frozen_installer_that_wakes_after_a_newer_one_changes_nothing() {
    let mut story = settled(|_| {});
    story
        .then(Publish(1))
        .until_an_installer_runs()
        .then(FreezeInstaller(0))
        .wait(100)
        .then(Publish(2))
        .wait(100)
        .then(Thaw)
        .wait(100);
    assert_eq!((story.serving(), story.starts()), (vec![Some(2); 3], vec![3; 3]));
}

#[test]
fn a_claim_is_issued_again_above_a_fence_from_the_future() {
    let mut story = begun(3, |_| {});
    story.wait(0).0.change_set(|set| set.status.as_mut().unwrap().last_attempt = Some(1 << 60));
    story.then(Publish(1)).wait(100).then(RecreateSet).wait(100).then(Publish(2)).wait(100);
    assert_eq!(story.serving(), [Some(2); 3]);
}

#[test]
fn stalled_watches_hide_no_outage_from_the_budget() {
    let mut story = settled(|_| {});
    story.then(Publish(1)).wait(5).then(StallWatches(0, NodesAndPods)).then(Sicken(2, true)).wait(9);
    assert_eq!(story.starts()[..2], [2, 1]);
}

#[test]
fn a_recreated_set_restarts_nothing_and_repeats_no_request() {
    let mut story = settled(|_| {});
    story.then(Request("restart", None)).wait(100).then(RecreateSet).wait(100);
    assert_eq!((story.starts(), story.0.is(Ready)), (vec![2; 3], true));
}

#[test]
fn an_edit_that_keeps_our_marker_while_nobody_watches_proves_no_revision() {
    let absences = [([Api(false); 2], Api(true)), ([PowerOff(0, u64::MAX), NoticeNodes], PowerOn(0))];
    for (leave, come_back) in absences {
        let mut story = settled(|spec| spec.drift_policy = Some(DriftPolicy::Report));
        story.then(Publish(1)).until(|world| world.processes.iter().any(|process| process.report.is_some()));
        story.then(leave[0]).then(leave[1]).wait(60).0.history.is_rough = true;
        let edited = [&story.0.machines[0].disk.file(MANIFEST).unwrap()[..], b"# repaired\n"].concat();
        story.0.machines[0].change_disk(|disk| disk.edit(MANIFEST, Some(&edited)));
        story.wait(60).then(Pause(true)).then(come_back).wait(100);
        assert_eq!(story.problem(0), Some(Reason::ManifestDrifted), "after {leave:?}");
        assert!(!story.0.status().revision(2).unwrap().proven);
    }
}

#[test]
fn two_leaders_do_not_fight_over_status_when_one_has_stalled_watches() {
    let mut story = settled(|_| {});
    story
        .then(Sicken(0, true))
        .wait(20)
        .then(SecondOperator)
        .then(StallWatches(1, NodesAndPods))
        .then(DeleteNode(2))
        .wait(3);
    let version = story.0.version;
    assert_eq!((story.wait(400).0.version, story.0.is(Degraded)), (version + 1, true));
    assert_eq!(story.0.status().nodes.len(), 2);
}

#[test]
fn a_whole_rollout_ends_though_each_operator_lives_for_one_write() {
    let mut story = settled(|spec| spec.min_ready_seconds = Some(0));
    story.then(Publish(1));
    let (mut passes, mut deaths) = (0, 0);
    while story.0.status().stable_revision != Some(2) {
        passes += 1;
        story.until(|world| world.steps().first() == Some(&Step::Reconcile(0)));
        if dies_if_it_writes(&mut story) {
            story.0.now = story.0.now + seconds(1);
            story.0.operators[0].cache.since = story.0.now;
            deaths += 1;
        }
        assert!(deaths < 50 && passes < 1000, "the rollout gets nowhere");
    }
    assert_eq!((story.serving(), story.starts()), (vec![Some(1); 3], vec![2; 3]));
}

#[test]
fn a_third_installer_is_not_taken_for_lost_while_it_may_be_on_its_way_to_our_cache() {
    let mut story = settled(|_| {});
    story.then(Publish(1));
    for _ in 0..3 {
        story.until(|world| !world.workers.is_empty()).then(DeleteWorker(0));
    }
    assert_eq!((story.wait(1).problem(0), story.wait(1).count("InstallerDisappearing")), (None, 1));
}

#[test]
fn a_deleted_puller_is_not_told_as_a_deleted_installer() {
    let mut story = settled(|_| {});
    story.then(Publish(NEW_IMAGE)).until(|world| !world.workers.is_empty()).then(DeleteWorker(0)).wait(100);
    assert_eq!((story.serving(), story.count("InstallerRecreated")), (vec![Some(NEW_IMAGE); 3], 0));
}

#[test]
fn a_gap_in_our_sight_costs_an_installer_only_if_the_pod_arrived_in_it() {
    for (arrived_before, looks) in [(true, 0), (false, 1)] {
        let mut story = settled(|_| {});
        // The first node's trial is confirmed in any case.
        story.then(Publish(1)).until(|world| world.status().nodes[1].state.installer().is_some());
        story.0.trace = Some(Vec::new());
        story.until(|world| world.machines[1].manifest.as_ref().and_then(|manifest| manifest.index()) == Some(1));
        if arrived_before {
            story.wait(5);
        }
        story.then(Api(false)).wait(20).then(Api(true)).wait(100);
        assert_eq!(story.0.trace.iter().flatten().filter(|line| line.contains("Confirm ->")).count(), looks);
    }
}

#[test]
fn the_mirror_pod_stands_in_for_a_lost_report_with_the_live_files_and_the_fallback() {
    let mut story = begun(1, |spec| spec.strategy.local_fallback = Some(true));
    story.0.give_it_a_live_volume();
    story.wait(100).then(Publish(1)).until(|world| world.processes.iter().any(|process| process.report.is_some()));
    // The next try is due before the kubelet can show the new pod, and would bring a report of its own.
    story.then(DenyCreation(true)).then(DeleteWorker(0)).until(|world| {
        let state = &world.status().nodes[0].state;
        state.trial().is_some() && state.change().is_some_and(|change| change.fallback().is_some())
    });
    assert!(story.0.status().nodes[0].live.is_some(), "{}", account(&story.0));
    assert_eq!((story.then(DenyCreation(false)).wait(1000).serving(), story.starts()), (vec![Some(1)], vec![2]));
}

#[test]
fn stalled_watches_hide_no_crash_from_the_verdict() {
    let mut story = begun(1, |_| {});
    story.wait(100).then(Publish(1)).wait(5).then(StallWatches(0, NodesAndPods)).then(Sicken(0, true)).wait(20);
    assert_eq!(story.0.status().stable_revision, Some(1));
}

#[test]
fn a_new_operator_creates_no_installer_again_that_it_can_see() {
    let mut story = settled(|_| {});
    story.then(Publish(1)).until_an_installer_runs().0.processes[0].frozen = true;
    story.0.now = story.0.now + std::time::Duration::from_millis(100);
    story.then(Interrupt(0, Mishap::CrashBeforeWrite));
    let plan = story.0.plan(&story.0.cluster());
    assert_eq!(plan.actions_given(Some(&plan.status)), []);
}

#[test]
fn a_new_operator_knows_its_own_first_installer_for_lost() {
    let mut story = begun(1, |_| {});
    assert_eq!(
        story.until(|world| !world.workers.is_empty()).then(DeleteWorker(0)).wait(2).count("InstallerRecreated"),
        1
    );
}

#[test]
fn a_revision_whose_first_node_dies_in_its_trial_goes_no_further_though_the_api_is_slow_to_notice() {
    let mut story = settled(|_| {});
    story.then(Publish(1)).until(|world| world.status().nodes[0].state.trial().is_some_and(|it| it.steady.is_some()));
    assert_eq!(story.then(PowerOff(0, 0)).wait(45).serving(), [None, Some(0), Some(0)]);
    story.then(NoticeNodes).wait(60).ends_well();
}

#[test]
fn two_leaders_of_which_one_has_missed_a_changed_input_agree_on_one_revision() {
    let mut story = settled(|_| {});
    story.then(SecondOperator).wait(10).then(StallWatches(0, Watches::Inputs)).then(Publish(1)).wait(100);
    assert_eq!((story.0.status().latest_revision, story.serving()), (Some(2), vec![Some(1); 3]));
}
