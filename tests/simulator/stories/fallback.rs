//! Changes that cut a node off from the API, and an administrator who has none.

use super::*;
use crate::{
    api::{Output, State},
    simulator::machine::{FALLBACK, HOLD},
};

const PATIENCE: u32 = 300 + 10 + GRACE + 20;

fn with_fallback(spec: &mut Spec) {
    spec.strategy.local_fallback = Some(true);
}

impl Story {
    fn has_fallback(&self, node: usize) -> bool {
        self.0.machines[node].disk.file(FALLBACK).is_some()
    }
}

#[test]
fn a_good_change_is_confirmed_before_the_next_node_and_leaves_no_fallback() {
    let mut story = settled(with_fallback);
    assert!(story.then(Publish(1)).wait(5).has_fallback(0));
    story.then(DenyCreation(true)).wait(60);
    assert_eq!((story.serving(), story.count("NodeUpdated")), (vec![Some(1), Some(0), Some(0)], 0));
    story.then(DenyCreation(false)).wait(1000);
    assert_eq!((story.starts(), story.has_fallback(0), story.condition(Degraded)), (vec![2; 3], false, FINE));
}

#[test]
fn a_node_that_shows_no_pod_under_a_fallback_is_not_blamed_on_the_manifests_path() {
    let mut story = settled(with_fallback);
    story.then(Publish(INVISIBLE)).until(degraded);
    assert!(story.message(Degraded).contains("may have cut it off from the API"));
}

#[test]
fn a_node_that_is_cut_off_goes_back_by_itself_and_the_set_then_says_why() {
    for nodes in [1, 3] {
        let mut story = begun(nodes, with_fallback);
        story.wait(100).then(Publish(NEVER_READY)).wait(60).then(NoticeNodes).then(Api(false));
        assert_eq!(story.wait(PATIENCE - 61).serving()[0], None);
        assert_eq!(story.wait(20).serving(), vec![Some(0); nodes]);
        assert_eq!(story.then(Api(true)).wait(1).condition(Degraded), (true, Reason::FellBack));
        assert!(story.message(Degraded).contains("undid the change by itself; container web was started once, and its last log is in /var/lib/static-pod-operator/web/saved/undone.log there\n"));
        story.wait(500);
        assert_eq!((story.starts()[0], story.count("NodeRolledBack"), story.count("FellBack")), (3, 1, 1));
        assert_eq!(story.wait(600).0.status().nodes[0].failure.as_ref().unwrap().count, 2);
    }
}

#[test]
fn the_pod_that_a_fallback_stopped_is_not_taken_for_one_that_crashed() {
    let mut story = settled(with_fallback);
    story.then(Publish(NEVER_READY)).until(|world| world.machines[0].severed).0.machines[0].severed = false;
    let mut stopped = story.wait(20).0.machines[0].mirror.clone().unwrap();
    assert!(!stopped.ready && story.0.status().nodes[0].state.trial().is_some());
    assert_eq!(story.then(Api(false)).wait(PATIENCE + 20).serving()[0], Some(0));

    // A kubelet that started with no API shows it so: one end is the reboot's, and one the fallback's.
    std::sync::Arc::make_mut(&mut stopped).crashes = 2;
    (story.0.machines[0].mirror, story.0.machines[0].mirror_is_stale) = (Some(stopped), false);

    assert_eq!(story.then(Api(true)).until(degraded).condition(Degraded), (true, Reason::FellBack));
}

#[test]
fn the_log_of_what_a_fallback_undid_is_kept_until_something_new_has_worked() {
    for is_overtaken in [false, true] {
        let mut story = settled(with_fallback);
        story.then(Publish(NEVER_READY)).wait(60).then(NoticeNodes).then(Api(false)).wait(PATIENCE);
        if is_overtaken {
            story.then(Publish(0));
        }
        let output = |story: &Story| story.0.status().nodes[0].output.as_deref().cloned();
        assert!(matches!(output(story.then(Api(true)).wait(100)), Some(Output::Saved(Some(_)))), "{is_overtaken}");
        assert_eq!(output(story.then(Publish(1)).wait(100)), None);
    }
}

#[test]
fn a_fallback_stays_until_the_pod_that_it_restored_has_started() {
    let mut story = settled(with_fallback);
    story.then(Publish(NEVER_READY)).wait(5).then(Api(false));
    let on_trial = story.0.machines[0].manifest.clone();
    story.until(|world| world.machines[0].manifest != on_trial);
    story.until(|world| world.machines[0].pod.is_none() && !world.machines[0].fallback_has_work(world.now));
    assert!(story.has_fallback(0));
    assert_eq!((story.wait(20).serving()[0], story.has_fallback(0)), (Some(0), false));
}

#[test]
fn an_undone_attempt_whose_installer_was_lost_is_not_installed_again() {
    let mut story = settled(with_fallback);
    story.then(Publish(NEVER_READY)).until(|world| world.machines[0].severed).then(DeleteWorker(0)).wait(PATIENCE + 60);
    assert_eq!((story.starts(), story.condition(Degraded)), (vec![3, 1, 1], (true, Reason::FellBack)));
}

#[test]
fn the_power_may_fail_at_each_step_of_a_trial_and_of_its_undoing() {
    let mut before = settled(with_fallback);
    before.then(Publish(NEVER_READY)).until_an_installer_runs();
    for (fuse, luck) in (0..70).flat_map(|fuse| [0, 0x5555, u64::MAX].map(|luck| (fuse, luck))) {
        for cut in [CutPowerInInstaller(0, fuse, luck), CutPowerInFallback(0, fuse, luck)] {
            let mut story = Story(before.0.clone());
            story.wait(u32::from(matches!(cut, CutPowerInFallback(..))) * 50);
            story.then(cut).then(PowerOn(0)).wait(2 * PATIENCE).until(|world| world.machines[0].serves());
            assert_eq!(story.serving(), [Some(0); 3], "{cut:?}");
        }
    }
}

#[test]
fn an_adopted_manifest_comes_back_byte_for_byte() {
    let mut story = begun(1, |spec| {
        (spec.strategy.local_fallback, spec.existing_manifest) = (Some(true), Some(ExistingManifest::Adopt))
    });
    story.0.machines[0].change_disk(|disk| disk.edit(MANIFEST, Some(FOREIGN)));
    story.then(Api(false)).wait(5).then(Publish(NEVER_READY)).then(Api(true)).wait(PATIENCE + 60);
    assert_eq!(
        (&story.0.machines[0].disk.file(MANIFEST).unwrap()[..], story.condition(Degraded)),
        (FOREIGN, (true, Reason::FellBack))
    );
}

#[test]
fn a_lone_pod_of_a_recreated_set_is_proven_first_so_that_it_can_be_gone_back_to() {
    let mut story = begun(1, with_fallback);
    story.wait(100).then(RecreateSet).then(Publish(NEVER_READY)).wait(PATIENCE + 60);
    assert_eq!(story.serving(), [Some(0)]);
}

#[test]
fn a_stand_in_runs_until_the_operator_has_rolled_the_node_back() {
    let mut story = settled(with_fallback);
    story.then(Publish(NEVER_READY)).wait(5).then(Api(false));
    story.0.machines[0].fallback.outlives_its_manifest = true;
    story.until(|world| world.machines[0].disk.file("/etc/kubernetes/manifests/web.restored.yaml").is_some());
    story.0.machines[0].fallback = Default::default();
    let stand_in =
        |story: &Story| story.0.machines[0].disk.file("/etc/kubernetes/manifests/web.restored.yaml").is_some();
    assert!(stand_in(&story));
    story.0.machines[0].record.restarts_asked += 1;
    story.0.machines[0].manifest = story.0.machines[0].pod.as_ref().map(|pod| pod.declared.clone());
    story.then(Api(true)).wait(60);
    assert_eq!((stand_in(&story), story.count("RollingBack"), story.serving()), (false, 1, vec![Some(0); 3]));
}

#[test]
fn a_hold_stops_installers_and_the_fallback_and_is_shown() {
    let mut story = settled(with_fallback);
    story.then(Hold(1, true)).then(Publish(1)).wait(200);
    assert_eq!(
        (story.serving(), story.condition(Degraded)),
        (vec![Some(1), Some(0), Some(1)], (true, Reason::NodeHeld))
    );
    assert!(story.message(Degraded).contains(HOLD));
    story.then(Hold(1, false)).wait(100).then(Publish(NEVER_READY)).wait(5).then(Hold(0, true)).wait(1000);
    assert_eq!(story.serving(), [None, Some(1), Some(1)]);
    assert_eq!(story.then(Hold(0, false)).wait(60).serving(), [Some(1); 3]);
}

#[test]
fn previous_yaml_is_what_last_ran_well_and_has_its_files() {
    let mut story = settled(|spec| {
        (spec.strategy.on_failure, spec.drift_policy) = (OnFailure::Halt, Some(crate::api::DriftPolicy::Report))
    });
    story.then(Publish(1)).wait(100).then(Request("restart", None)).wait(100);
    story.then(Publish(NEVER_READY)).wait(5).then(Publish(FLAPPING)).wait(100);
    let previous = story.0.machines[0].disk.file(&format!("{HOME}/previous.yaml")).unwrap().clone();
    story.0.machines[0].change_disk(|disk| disk.edit(MANIFEST, Some(&previous)));
    checks::files_are_whole(&story.0.machines[0]).unwrap();
    assert_eq!((story.wait(1000).serving(), story.problem(0)), (vec![Some(1); 3], Some(Reason::ManifestDrifted)));
}

#[test]
fn a_node_whose_deleted_manifest_was_only_just_repaired_still_has_a_fallback() {
    let mut story = begun(1, with_fallback);
    story.wait(100).then(DeleteManifest(0)).then(Publish(1)).wait(5);
    assert_eq!(story.serving(), [Some(1)]);
    assert_eq!(story.then(Publish(NEVER_READY)).wait(PATIENCE + 60).serving(), [Some(1)]);
}

#[test]
fn a_restart_of_what_ran_well_gets_no_fallback() {
    let mut story = settled(with_fallback);
    assert!(!story.then(Publish(1)).wait(100).then(Request("restart", Some(0))).wait(5).has_fallback(0));
}

#[test]
fn a_fallback_that_is_held_past_its_time_is_looked_at_rarely() {
    let mut story =
        settled(|spec| (spec.strategy.local_fallback, spec.strategy.on_failure) = (Some(true), OnFailure::Halt));
    story.then(Publish(INVISIBLE)).wait(20).then(Hold(0, true)).wait(1000);
    let looks = story.0.trace.iter().flatten().filter(|line| line.contains("Inspect ->")).count();
    assert!((1..30).contains(&looks), "{looks} looks");
}

#[test]
fn a_fallback_that_beats_the_rollback_is_named_unless_the_kubelet_has_said_more() {
    for (revision, reason) in [(INVISIBLE, Reason::FellBack), (FLAPPING, Reason::RevisionFailed)] {
        let mut story = settled(with_fallback);
        story.then(Publish(revision)).wait(3).then(DenyCreation(true)).wait(PATIENCE + 30);
        let failure = story.then(DenyCreation(false)).wait(40).0.status().nodes[0].failure.clone().unwrap();
        assert_eq!((failure.cause.reason, failure.count), (reason, 1));
    }
}

#[test]
fn an_old_undoing_is_not_held_against_the_next_revision() {
    let mut story = settled(with_fallback);
    story.then(Publish(NEVER_READY)).wait(PATIENCE + 60).then(Hold(0, true)).then(Publish(1)).wait(100);
    assert_eq!((story.serving(), story.count("FellBack")), (vec![Some(0), Some(1), Some(1)], 1));
}

#[test]
fn the_pod_that_a_fallback_restored_has_not_failed() {
    let mut story = settled(with_fallback);
    story.then(Publish(NEVER_READY)).until(degraded);
    let state = &story.0.status().nodes[0].state;
    assert!(matches!(state, State::Changing(_)) && state.trial().is_some(), "{state:?}");
}

#[test]
fn a_confirmation_adds_no_wait_to_a_rollout() {
    let took = |mut story: Story| story.then(Publish(1)).time_until(|world| world.status().stable_revision == Some(2));
    assert_eq!(took(settled(with_fallback)), took(settled(|_| {})));
}
