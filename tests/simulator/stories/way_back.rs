//! What a change goes back to.

use super::*;
use crate::simulator::{api_server::Write, catalogue::STOPS_SERVING, operator::Watches};

fn upgraded_by_another_tool(configure: impl FnOnce(&mut Spec)) -> Story {
    let mut story = settled(|spec| {
        spec.drift_policy = Some(DriftPolicy::Report);
        configure(spec);
    });
    story.then(RewriteAll).wait(100);
    story
}

impl Story {
    pub(super) fn entries(&self) -> Vec<Option<crate::node::Entry>> {
        self.0.machines.iter().map(|machine| machine.disk.at(MANIFEST)).collect()
    }
}

#[test]
fn an_overwrite_that_fails_in_any_way_gives_their_file_back() {
    for (revision, local_fallback) in [(NEVER_READY, false), (NEVER_READY, true), (STOPS_SERVING, false)] {
        let mut story = upgraded_by_another_tool(|spec| spec.strategy.local_fallback = Some(local_fallback));
        let theirs = story.entries();
        story.then(Publish(revision)).then(Request("overwrite", None)).wait(500);
        assert_eq!((story.entries(), story.0.is(Degraded)), (theirs.clone(), true));
        assert_eq!(story.message(Degraded).contains("has that edit back"), revision == STOPS_SERVING);
        assert_ne!(story.0.status().nodes[0].current_revision, Some(2));
        assert_eq!(story.then(Pin(Some(1))).wait(2000).entries(), theirs);
    }
}

#[test]
fn an_overwrite_waits_for_a_spec_that_can_be_met() {
    let mut story = upgraded_by_another_tool(|_| {});
    let theirs = story.entries();
    assert_eq!(story.then(RefuseSpec(true)).then(Request("overwrite", None)).wait(500).entries(), theirs);
    assert_eq!(story.then(Publish(1)).then(RefuseSpec(false)).wait(100).serving(), [Some(1); 3]);
}

#[test]
fn an_overwrite_is_for_the_inputs_as_they_are_though_their_watch_lags() {
    let mut story = upgraded_by_another_tool(|_| {});
    story.then(StallWatches(0, Watches::Inputs)).then(Publish(1)).then(Request("overwrite", None));
    assert_eq!((story.wait(100).serving(), story.starts()), (vec![Some(1); 3], vec![3; 3]));
}

#[test]
fn a_link_is_present_wherever_it_leads_and_comes_back_as_a_link() {
    for policy in [ExistingManifest::Refuse, ExistingManifest::Adopt] {
        let mut story = begun(3, |spec| spec.existing_manifest = Some(policy));
        story
            .then(LinkManifest(0, true))
            .then(LinkManifest(1, true))
            .then(LinkManifest(2, true))
            .then(Publish(NEVER_READY));
        let theirs = story.entries();
        assert_eq!(story.wait(500).entries(), theirs);
        assert_eq!(story.count("NodeRolledBack"), usize::from(policy == ExistingManifest::Adopt));
    }
    let mut story = begun(2, |_| {});
    let theirs = story.then(LinkManifest(0, false)).then(UnreadableManifest(1)).entries();
    assert_eq!(story.wait(200).entries(), theirs);
    assert_eq!([story.problem(0), story.problem(1)], [Some(Reason::ForeignManifest); 2]);
}

#[test]
fn links_that_lead_nowhere_are_named_and_their_removal_is_noticed() {
    for (policy, reason) in
        [(ExistingManifest::Refuse, Reason::ForeignManifest), (ExistingManifest::Adopt, Reason::MirrorPodMissing)]
    {
        let mut story = begun(2, |spec| spec.existing_manifest = Some(policy));
        story.then(LinkManifest(0, false)).then(LinkManifest(1, false)).wait(400);
        assert!(story.condition(Degraded) == (true, reason) && story.message(Degraded).contains(MANIFEST));
        assert!(story.then(DeleteManifest(0)).then(DeleteManifest(1)).wait(80).0.is(Ready));
    }
}

#[test]
fn a_deletion_neither_waits_for_a_restored_pod_of_theirs_nor_advises_deleting_its_file() {
    let mut story = begun(1, |spec| {
        (spec.existing_manifest, spec.removal_policy.when_deleted) = (Some(ExistingManifest::Adopt), Removal::Remove);
    });
    let theirs = story.then(RewriteAll).then(Publish(NEVER_READY)).entries();
    story.until(degraded).then(Sicken(0, true)).wait(20).then(DeleteSet);
    assert_eq!(
        (story.time_until(|world| world.gone), story.entries(), story.count("RemovalAbandoned")),
        (0, theirs, 0)
    );
}

#[test]
fn the_manifest_and_its_live_files_go_back_together_whenever_the_power_fails() {
    for local_fallback in [false, true] {
        let mut before = begun(1, |spec| spec.strategy.local_fallback = Some(local_fallback));
        before.0.give_it_a_live_volume();
        before.wait(100).then(PublishPair(1)).then(Publish(NEVER_READY)).until_an_installer_runs();
        for (fuse, luck) in (0..140).step_by(3).flat_map(|fuse| [0, 0x5555].map(|luck| (fuse, luck))) {
            let mut story = Story(before.0.clone());
            story.then(CutPowerInInstaller(0, fuse, luck)).then(PowerOn(0)).until(degraded).wait(100);
            assert_eq!(
                (story.serving(), story.0.machines[0].pair()),
                (vec![Some(0)], Some([Some(1); 2])),
                "after {fuse} steps"
            );
        }
    }
}

#[test]
fn revisions_that_never_completed_do_not_push_out_the_last_that_did() {
    let mut story = settled(|spec| spec.revision_history_limit = 2);
    [1, NEW_IMAGE, 2, SLOW, 3, FIX].iter().for_each(|index| _ = story.then(Publish(*index)).wait(3));
    let numbers: Vec<_> = story.wait(1000).0.status().revisions.iter().map(|entry| entry.number).collect();
    assert_eq!((numbers, story.0.secrets.len()), (vec![1, 6, 7], 3));
}

#[test]
fn a_refused_secret_degrades_the_set_at_once_and_holds_up_no_rollback() {
    let mut story = settled(|_| {});
    story.then(Publish(NEVER_READY)).wait(5).then(Refuse(Write::CreateSecret, true)).then(Publish(1));
    assert_eq!((story.time_until(degraded), story.condition(Ready)), (0, (false, Reason::WriteRefused)));
    assert!(story.message(Degraded).ends_with("is forbidden: exceeded quota"));
    assert_eq!(story.wait(400).serving(), [Some(0); 3]);
    assert_eq!(story.then(Refuse(Write::CreateSecret, false)).wait(50).serving(), [Some(1); 3]);
}

#[test]
fn any_other_write_that_keeps_being_refused_degrades_the_set_and_holds_up_nothing() {
    for write in [Write::DeletePod, Write::DeleteSecret, Write::CreateEvent] {
        let mut story = settled(|spec| (spec.revision_history_limit, spec.probation_seconds) = (0, 0));
        story.then(Refuse(write, true)).then(Publish(1)).wait(100);
        assert_eq!((story.serving(), story.condition(Degraded)), (vec![Some(1); 3], FINE));
        assert_eq!(story.wait(100).condition(Degraded), (true, Reason::WriteRefused), "{write:?}");
        assert!(story.then(Refuse(write, false)).wait(6).0.is(Ready));
    }
}

#[test]
fn under_a_refused_spec_what_runs_is_still_rotated_and_repaired() {
    let mut story = begun(3, |_| {});
    story.0.give_it_a_live_volume();
    story
        .wait(100)
        .then(RefuseSpec(true))
        .then(Publish(NEW_IMAGE))
        .then(PublishPair(1))
        .then(DeleteManifest(1))
        .wait(200);
    assert_eq!(story.serving(), [Some(0); 3]);
    assert!(story.0.machines.iter().all(|machine| machine.pair() == Some([Some(1); 2])));
}
