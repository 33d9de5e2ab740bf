//! Pauses, canaries, skips, requests, and inputs that do not hold still.

use super::*;

#[test]
fn a_pause_finishes_what_has_started_and_starts_nothing() {
    let mut story = settled(|_| {});
    story.then(Publish(1)).until(|world| !world.workers.is_empty()).then(DeleteWorker(0)).then(Pause(true)).wait(1000);
    assert_eq!(story.serving(), [Some(1), Some(0), Some(0)]);
    assert_eq!([Progressing, Upgradeable, Ready].map(|kind| story.condition(kind)), [(false, Reason::Paused); 3]);
    assert_eq!([Degraded, Reconciling].map(|kind| story.condition(kind)), [FINE; 2]);
}

#[test]
fn later_edits_go_to_the_same_canary() {
    let mut story = settled(|_| {});
    story.then(Skip(0)).then(Canary(Some(1))).then(Publish(1)).wait(100).then(Unskip).then(Publish(2));
    assert_eq!(story.wait(5).condition(Progressing), (true, Reason::RollingOut));
    assert_eq!(
        (story.wait(100).serving(), story.condition(Progressing)),
        (vec![Some(0), Some(2), Some(0)], (false, Reason::Canary))
    );
    assert_eq!(story.then(Join).wait(100).serving()[3], Some(0));
    assert!(story.then(Publish(0)).wait(100).0.is(Ready));
}

#[test]
fn a_canary_limits_an_adoption_but_not_an_install_on_empty_nodes() {
    let mut story = begun(4, |spec| {
        (spec.strategy.max_updated_nodes, spec.existing_manifest) =
            (Some(Amount::Count(1)), Some(ExistingManifest::Adopt))
    });
    let mut empty = Story(story.0.clone());
    assert_eq!(empty.wait(200).serving(), [Some(0); 4]);
    story.0.machines.iter_mut().for_each(|machine| machine.change_disk(|disk| disk.edit(MANIFEST, Some(FOREIGN))));
    story.wait(200).then(Publish(1)).wait(200);
    assert_eq!((story.serving(), story.condition(Degraded)), (vec![Some(1), None, None, None], FINE));
}

#[test]
fn a_rollout_that_skips_a_node_is_not_complete() {
    let mut story = settled(|_| {});
    story.then(PowerOff(1, 0)).then(NoticeNodes).then(Skip(1)).then(Publish(1)).wait(1000);
    assert_eq!((story.serving(), story.0.status().stable_revision), (vec![Some(1), None, Some(1)], Some(1)));
    assert_eq!([Progressing, Degraded].map(|kind| story.condition(kind)), [(false, Reason::NodesSkipped), FINE]);
    assert!(story.message(Progressing).ends_with("skipNodes leaves node-2 behind"));
}

#[test]
fn skipping_a_failed_node_lets_the_rollout_go_on() {
    let mut story = settled(|_| {});
    story.then(Sicken(0, true)).wait(20).then(Publish(1)).wait(400).then(Skip(0)).wait(100);
    assert_eq!((&story.serving()[1..], story.condition(Degraded)), (&[Some(1); 2][..], FINE));
}

#[test]
fn a_restart_reaches_the_nodes_that_it_names_once_and_is_echoed_when_they_are_back() {
    let mut story = settled(|_| {});
    assert_eq!(story.then(Request("restart", Some(1))).wait(5).0.status().requests["restart"].done, None);
    assert!(story.wait(100).0.status().requests["restart"].done.is_some());
    assert_eq!((story.starts(), story.events()), (vec![1, 2, 1], vec!["RequestAccepted", "Restarting", "NodeUpdated"]));
    assert!(!story.then(Pause(true)).then(Request("restart", None)).wait(100).0.is(Ready));
    assert_eq!(story.then(Pause(false)).wait(100).starts(), [2, 3, 2]);
}

#[test]
fn a_request_for_a_stranger_or_of_great_length_gets_one_warning() {
    for (value, warning) in [("1@node-9".to_owned(), "names node-9"), ("x".repeat(4097), "over 4096 bytes")] {
        let mut story = settled(|_| {});
        story.0.change_set(|set| set.metadata.annotations = Some([("staticpod.dev/restart".into(), value)].into()));
        assert!(story.wait(1).then(Cordon(0, true)).wait(100).0.status().warnings[0].contains(warning));
        assert_eq!((story.count("Warning"), story.starts()), (1, vec![1; 3]));
    }
}

#[test]
fn three_edits_during_a_slow_start_take_the_node_to_the_newest() {
    let mut story = settled(|_| {});
    story.then(Publish(1)).wait(5).then(Publish(2)).wait(5).then(Publish(3)).wait(100);
    assert_eq!((story.serving(), story.starts()), (vec![Some(3); 3], vec![4, 2, 2]));
}

#[test]
fn an_input_that_keeps_changing_is_coalesced_and_named() {
    let mut story = settled(|_| {});
    for index in [1, 2, 3].into_iter().cycle().take(60) {
        story.then(Publish(index)).wait(2);
    }
    let starts = story.starts();
    assert!(starts[2] >= 3 && starts[0] <= starts[2] + 3, "{starts:?}");
    assert!(
        story
            .0
            .history
            .events
            .iter()
            .any(|event| event.warning && event.message.starts_with("ConfigMap www keeps changing"))
    );
    assert_eq!((story.wait(200).serving(), story.0.status().warnings.len()), (vec![Some(3); 3], 0));
    assert_eq!(story.0.status().inputs[0].resource_version.as_deref(), Some("60"));
}

#[test]
fn a_fix_that_is_coalesced_waits_for_one_verdict_and_an_edit_of_the_spec_ends_the_wait() {
    let mut story = settled(|_| {});
    story.then(Publish(1)).wait(5).then(Publish(2)).wait(5).then(Sicken(0, true)).then(Publish(3)).wait(5);
    assert_eq!(story.then(Publish(0)).wait(20).0.status().latest_revision, Some(4));
    let is_out = |world: &World| world.status().latest_revision == Some(5);
    assert_eq!(Story(story.0.clone()).then(Pause(false)).time_until(is_out), 0);
    assert_eq!(story.time_until(is_out), u64::from(300 + GRACE - 25));
}

#[test]
fn a_change_that_is_undone_in_time_restarts_nothing() {
    let mut story = settled(|_| {});
    story.then(Publish(1)).until(|world| !world.workers.is_empty()).then(DeleteWorker(0)).then(Publish(0)).wait(100);
    assert_eq!((story.starts(), story.0.status().stable_revision), (vec![1; 3], Some(3)));
    assert_eq!(story.0.status().revision(3).unwrap().name, catalogue::revision(0, 0, false).name);
}

#[test]
fn a_restart_of_one_of_two_nodes_on_trial_waits_for_the_verdict() {
    let mut story = settled(|spec| spec.strategy.max_unavailable = Amount::Count(2));
    story.then(Publish(1)).wait(1).then(ReplaceNode(2)).wait(3).then(Request("restart", Some(0))).wait(100);
    assert_eq!((story.starts(), story.count("InstallerWithdrawn")), (vec![3, 2, 1], 0));
}

#[test]
fn a_restart_that_is_asked_during_first_contact_restarts_only_a_pod_that_was_there() {
    let mut recreated = settled(|_| {});
    recreated.then(RecreateSet);
    for (mut story, starts) in [(begun(3, |_| {}), 1), (recreated, 2)] {
        story
            .until(|world| !world.workers.is_empty())
            .then(Request("restart", None))
            .0
            .take(Step::Reconcile(0))
            .unwrap();
        assert_eq!(story.wait(200).starts(), [starts; 3]);
    }
}

#[test]
fn a_node_is_at_the_revision_that_it_runs_though_a_later_one_is_out() {
    for (installed, number) in [(true, 2), (false, 1)] {
        let mut story = settled(|_| {});
        story.then(Publish(1)).until(|world| !world.workers.is_empty());
        if !installed {
            story.then(DeleteWorker(0));
        }
        story.then(Pause(true)).then(Publish(2)).wait(100);
        assert_eq!(story.0.status().nodes[0].current_revision, Some(number));
    }
}

#[test]
fn a_retry_request_sends_no_installer_where_nothing_is_wrong() {
    let mut story = settled(|_| {});
    story.then(Publish(1)).until_an_installer_runs().0.processes[0].frozen = true;
    let before = story.0.status().nodes.clone();
    assert_eq!(story.then(Request("retry", None)).wait(1).0.status().nodes, before);
    assert!(!story.0.trace.iter().flatten().any(|line| line.contains("Inspect ->")));
}

#[test]
fn a_request_of_the_greatest_length_is_accepted() {
    let mut story = settled(|_| {});
    story
        .0
        .change_set(|set| set.metadata.annotations = Some([("staticpod.dev/retry".into(), "x".repeat(4096))].into()));
    assert_eq!(story.wait(1).events(), ["RequestAccepted"]);
}

#[test]
fn a_set_of_a_group_wants_its_turn_while_it_pulls_or_has_a_claim_and_not_for_a_first_install() {
    let mut story = begun(1, |spec| spec.strategy.group = Some("both".into()));
    assert_eq!(story.wait(5).0.status().turn, None);
    story.wait(100).then(Publish(NEW_IMAGE)).until(|world| !world.workers.is_empty());
    assert!(story.0.status().turn.is_some() && story.wait(5).0.status().turn.is_some());
}

/// How many revisions come of these changes, five seconds apart.
fn revisions_from(story: &mut Story, changes: &[usize]) -> usize {
    let before = story.count("RevisionCreated");
    changes.iter().for_each(|index| _ = story.then(Publish(*index)).wait(5));
    story.count("RevisionCreated") - before
}

#[test]
fn changes_wait_for_a_rollout_that_pulls_and_not_for_one_that_is_held_up() {
    let mut pulling = settled(|_| {});
    pulling.then(Publish(NEW_IMAGE)).wait(100).0.machines.iter_mut().for_each(|machine| machine.powered = false);
    assert_eq!(revisions_from(&mut pulling, &[0, 1, 2, 3]), 3);
    assert_eq!(revisions_from(settled(|_| {}).then(PowerOff(2, 0)).then(NoticeNodes), &[1, 2, 3, 1]), 4);
    assert_eq!(revisions_from(settled(|_| {}).then(DenyCreation(true)), &[1, 2, 3, 1]), 4);
}

#[test]
fn overtakings_are_counted_afresh_once_a_rollout_has_ended() {
    let mut story = settled(|_| {});
    assert_eq!(revisions_from(&mut story, &[1, 2, 3]), 3);
    assert_eq!(revisions_from(story.wait(200), &[1, 2, 3]), 3);
}
