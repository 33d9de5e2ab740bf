//! What status says is wrong with a node, and since when.

use super::*;

#[test]
fn a_problem_follows_the_kubelets_words_until_it_has_lasted() {
    let mut story = settled(|_| {});
    story.then(Sicken(1, true)).wait(60);
    Arc::make_mut(story.0.machines[1].mirror.as_mut().unwrap()).complaint = Some("container web exited".into());
    story.0.notify();
    assert!(story.until(degraded).message(Degraded).ends_with("container web exited"));
}

#[test]
fn a_node_that_is_back_from_a_long_outage_gets_the_usual_time_to_start_its_pod() {
    let mut story = settled(|_| {});
    story.then(Sicken(0, true)).until(degraded).then(PowerOff(0, 0)).then(NoticeNodes).wait(1000);
    assert_eq!(story.condition(Degraded), (true, Reason::NodeNotReady));
    assert_eq!(story.then(PowerOn(0)).wait(0).time_until(degraded), 120);
    assert_eq!(story.condition(Degraded), (true, Reason::PodNotReady));
}

#[test]
fn a_set_that_begins_paused_misses_no_pod_but_reports_one_that_it_finds_down() {
    let mut story = begun(2, |spec| (spec.paused, spec.existing_manifest) = (true, Some(ExistingManifest::Adopt)));
    story.0.machines[1].change_disk(|disk| disk.edit(MANIFEST, Some(FOREIGN)));
    story.wait(10).then(Sicken(1, true)).wait(200);
    assert_eq!([story.problem(0), story.problem(1)], [None, Some(Reason::PodNotReady)]);
}

#[test]
fn an_edit_that_will_be_repaired_asks_for_no_overwrite() {
    assert_eq!(settled(|_| {}).then(Pause(true)).then(EditManifest(0)).wait(200).problem(0), None);
}

#[test]
fn a_lone_pod_that_a_person_removed_is_no_planned_restart() {
    let mut story = begun(1, |_| {});
    assert!(!story.wait(100).then(DeleteManifest(0)).until(|world| !world.workers.is_empty()).0.is(Available));
}

#[test]
fn a_deferred_node_with_no_mirror_pod_still_holds_the_version_back() {
    let mut story = settled(|spec| spec.strategy.unavailable_nodes = UnavailableNodes::Defer);
    story.then(PowerOff(0, 0)).then(NoticeNodes).then(LoseMirror(0)).then(Publish(1)).wait(1000);
    assert_eq!((story.0.status().stable_revision, story.0.status().version.as_deref()), (Some(2), Some("1")));
}

#[test]
fn a_missing_mirror_pod_is_not_blamed_on_a_pause() {
    let mut story = settled(|_| {});
    story.then(Pause(true)).then(LoseMirror(0)).until(degraded);
    assert!(story.message(Degraded).contains("the kubelet shows no mirror pod"));
}
