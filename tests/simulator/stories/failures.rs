//! Revisions that do not work.

use super::*;

#[test]
fn a_failed_revision_is_rolled_back_and_retried_after_ten_minutes_doubling_to_two_hours() {
    let mut story = settled(|spec| spec.strategy.max_unavailable = Amount::Count(3));
    assert_eq!(story.then(Publish(NEVER_READY)).time_until(degraded), u64::from(300 + GRACE));
    assert_eq!(
        story.message(Degraded),
        "NodeInstallerDegraded: 1 node is failing on revision 2:\nNodeInstallerDegraded: node-1: container web is not ready\n\
         NodeInstallerDegraded: to see what it printed, run: kubectl staticpod logs web"
    );
    for (count, pause) in (1..).zip([600, 1200, 2400, 4800, 7200, 7200]) {
        let start = story.0.now;
        assert_eq!(story.wait(100).serving(), [Some(0); 3]);
        story.until(|world| world.status().nodes[0].target_revision == Some(2));
        assert_eq!(
            (story.0.now.since(start).as_secs(), story.condition(Degraded)),
            (pause, (true, Reason::RevisionFailed))
        );
        story.until(|world| world.status().nodes[0].failure.as_ref().unwrap().count > count);
    }
    assert_eq!(story.starts()[1..], [1, 1]);
    assert_eq!(
        [Progressing, Upgradeable].map(|kind| story.condition(kind)),
        [(false, Reason::Halted), (true, Reason::AsExpected)]
    );
    assert_eq!((story.count("RollingBack"), story.count("NodeRolledBack"), story.problem(0)), (7, 6, None));
}

#[test]
fn under_halt_the_node_is_left_and_a_retry_request_restarts_it() {
    let mut story = settled(|spec| spec.strategy.on_failure = OnFailure::Halt);
    story.then(Publish(NEVER_READY)).wait(500);
    assert_eq!((story.serving(), story.problem(0)), (vec![None, Some(0), Some(0)], None));
    assert_eq!(story.condition(Upgradeable), (false, Reason::Halted));
    assert_eq!(story.then(Request("retry", None)).wait(100).starts(), [3, 1, 1]);
    assert_eq!(story.then(Publish(FIX)).wait(1).condition(Degraded), FINE);
    assert_eq!(story.wait(40).serving(), [Some(FIX); 3]);
}

#[test]
fn a_failure_still_halts_the_rollout_when_its_node_loses_a_value() {
    let mut story = settled(|_| {});
    story.then(Publish(NEVER_READY)).until(degraded).wait(100);
    Arc::make_mut(&mut story.0.machines[0].node).facts.labels.remove("zone");
    assert_eq!(story.then(Cordon(0, false)).wait(100).starts()[1..], [1, 1]);
    assert_eq!(story.then(Publish(FIX)).wait(100).serving(), [Some(0), Some(FIX), Some(FIX)]);
}

#[test]
fn the_first_node_to_try_a_revision_does_not_wait_for_itself_when_its_values_change() {
    let mut story = settled(|_| {});
    story.then(Publish(INVISIBLE)).wait(20).then(Relabel(0)).wait(20);
    assert_eq!(story.starts(), [3, 1, 1]);
    assert_eq!(story.until(degraded).condition(Degraded), (true, Reason::ManifestNotPickedUp));
}

#[test]
fn a_pod_that_keeps_crashing_fails_before_the_deadline() {
    assert!(settled(|_| {}).then(Publish(FLAPPING)).time_until(degraded) < 40);
}

#[test]
fn a_refusal_on_the_outgoing_mirror_pod_fails_its_revision_at_once_and_not_the_fix() {
    let mut story = settled(|spec| spec.strategy.on_failure = OnFailure::Halt);
    assert_eq!(story.then(Publish(REFUSED)).time_until(degraded), 0);
    assert!(story.message(Degraded).contains("node-1: NodePorts\n"));
    assert_eq!((story.then(Publish(FIX)).wait(100).serving(), story.count("RevisionFailed")), (vec![Some(FIX); 3], 1));
}

#[test]
fn a_pod_that_is_ready_by_the_deadline_may_serve_out_its_min_ready_seconds() {
    let mut story = settled(|spec| spec.min_ready_seconds = Some(1000));
    story.wait(1000).then(Publish(1)).wait(3100);
    assert_eq!((story.serving(), story.count("RevisionFailed")), (vec![Some(1); 3], 0));
}

#[test]
fn a_manifest_that_the_kubelet_never_shows_has_a_reason_of_its_own() {
    let mut story = settled(|_| {});
    assert_eq!(story.then(Publish(INVISIBLE)).until(degraded).condition(Degraded), (true, Reason::ManifestNotPickedUp));
}

#[test]
fn an_image_that_cannot_be_pulled_touches_nothing_and_writes_nothing_more() {
    let mut story = settled(|_| {});
    assert_eq!(story.then(Publish(UNPULLABLE)).time_until(degraded), 121);
    let version = story.0.version;
    assert_eq!((story.wait(5000).condition(Degraded), story.starts()), ((true, Reason::ImagePullFailed), vec![1; 3]));
    assert_eq!((story.0.version, story.0.workers.len()), (version, 3));
}

#[test]
fn only_a_new_image_is_pulled_and_the_nodes_keep_their_order() {
    let pulls = |index| {
        settled(|_| {})
            .then(Publish(index))
            .wait(100)
            .0
            .trace
            .iter()
            .flatten()
            .filter(|line| line.contains("creates puller"))
            .count()
    };
    assert_eq!((pulls(1), pulls(NEW_IMAGE)), (0, 3));

    let mut story = settled(|_| {});
    story.then(Publish(NEW_IMAGE)).until(|world| world.workers.len() == 3);
    for step in [Step::StartWorker(2), Step::StartWorker(1), Step::Reconcile(0)] {
        story.0.take(step).unwrap();
    }
    assert_eq!(story.count("Installing"), 0);
}

#[test]
fn time_without_the_api_or_the_node_is_not_held_against_the_pod() {
    let mut story = settled(|_| {});
    story.then(Publish(SLOW)).wait(10).then(Api(false)).wait(2000).then(Api(true)).wait(20);
    story.then(PowerOff(1, 0)).then(NoticeNodes).wait(500).then(PowerOn(1)).wait(600);
    assert_eq!((story.serving(), story.count("RevisionFailed")), (vec![Some(SLOW); 3], 0));
}

#[test]
fn an_overtaken_revision_is_no_failure() {
    let mut story = settled(|_| {});
    story.then(Publish(NEVER_READY)).wait(5).then(Publish(UNPULLABLE)).wait(500);
    assert_eq!((story.serving(), story.count("RevisionFailed"), story.count("RollingBack")), (vec![Some(0); 3], 0, 1));
}

#[test]
fn a_node_whose_earlier_files_are_gone_halts_where_it_is() {
    let mut story = settled(|_| {});
    let pod = format!("{HOME}/contents/{}/pod.json", story.0.status().nodes[0].digest.as_ref().unwrap());
    story.0.machines[0].change_disk(|disk| disk.edit(&pod, None));
    story.then(Publish(NEVER_READY)).wait(5).0.machines[0].record.has_a_way_back = false;
    story.wait(800);
    assert_eq!(
        (story.count("RollingBack"), story.count("RevisionFailed"), &story.0.status().nodes[0].digest),
        (1, 1, &None)
    );
}

#[test]
fn thirty_bad_revisions_leave_little_behind_and_the_good_one_among_it() {
    let mut story = settled(|spec| spec.revision_history_limit = 2);
    for index in [NEVER_READY, FLAPPING, INVISIBLE].into_iter().cycle().take(30) {
        story.then(Publish(index)).wait(3);
    }
    let numbers: Vec<_> = story.wait(400).0.status().revisions.iter().map(|entry| entry.number).collect();
    assert_eq!((numbers, story.serving()), (vec![1, 29, 30, 31], vec![Some(0); 3]));
    assert!(story.0.machines[0].disk.below(HOME).iter().filter(|path| path.ends_with("pod.json")).count() <= 3);
}

#[test]
fn a_refused_spec_is_degraded_at_once_and_told_once() {
    let mut story = settled(|_| {});
    assert_eq!(story.then(RefuseSpec(true)).then(Publish(1)).time_until(degraded), 0);
    story.then(Cordon(0, true)).wait(1000).then(Cordon(0, false)).then(Request("restart", None)).wait(100);
    assert_eq!((story.count("InputMissing"), story.starts(), story.serving()), (1, vec![2; 3], vec![Some(0); 3]));
    assert_eq!(
        [Progressing, Stalled, Reconciling].map(|kind| story.condition(kind)),
        [(false, Reason::Invalid), (true, Reason::InputMissing), FINE]
    );
}

#[test]
fn the_kubelets_alternating_words_about_a_pull_cause_no_write() {
    let mut story = settled(|_| {});
    let version = story.then(Publish(UNPULLABLE)).wait(10).0.version;
    let pod = story.0.workers.keys().next().unwrap().clone();
    story.0.set_worker(&pod, crate::rollout::WorkerState::CannotPull("ImagePullBackOff".into()));
    assert_eq!(story.wait(10).0.version, version);
}

/// The cause of the failure of a revision, if the kubelet last warned of the pod that it shows, or of another.
fn cause_with_a_warning(story: &mut Story, about_the_shown_pod: bool) -> crate::api::Cause {
    let mut story = Story(story.0.clone());
    let hash = if about_the_shown_pod { story.0.cluster().mirrors["node-1"].hash.clone() } else { "another".into() };
    story.0.remark = Some(crate::rollout::Remark { hash, words: "the probe got 503".into() });
    story.until(degraded).0.status().nodes[0].failure.clone().unwrap().cause
}

#[test]
fn a_failure_has_the_kubelets_last_warning_if_it_is_about_the_new_pod() {
    let mut story = settled(|_| {});
    story.then(Publish(NEVER_READY)).wait(299 + GRACE);
    assert_eq!(cause_with_a_warning(&mut story, true).message, "container web is not ready; the probe got 503");
    assert_eq!(cause_with_a_warning(&mut story, false).message, "container web is not ready");
}

#[test]
fn a_warning_about_the_outgoing_pod_is_not_held_against_a_new_one_that_does_not_show() {
    let mut story = settled(|_| {});
    let outgoing = story.0.cluster().mirrors["node-1"].clone();
    story.then(Publish(INVISIBLE)).wait(299 + GRACE);
    story.0.machines[0].mirror = Some(outgoing);
    assert_eq!(cause_with_a_warning(&mut story, true).reason, Reason::ManifestNotPickedUp);
    assert_eq!(cause_with_a_warning(&mut story, false).reason, Reason::RevisionFailed);
}
