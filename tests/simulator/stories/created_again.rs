//! Sets that are created again, and have only the nodes' files to go by.

use super::*;
use crate::simulator::catalogue::{CRASHES_LATER, STOPS_SERVING};

#[test]
fn a_failing_revision_goes_back_at_whatever_moment_the_set_is_created_again() {
    for revision in [NEVER_READY, FLAPPING, INVISIBLE, STOPS_SERVING, CRASHES_LATER] {
        for moment in [0, 1, 5, 14, 20, 45, 70, 320] {
            let mut story = settled(|_| {});
            story.then(Publish(revision)).wait(moment).then(RecreateSet).until(degraded).wait(300);
            assert_eq!(story.serving(), [Some(0); 3], "{revision} after {moment} s\n{}", account(&story.0));
        }
    }
}

#[test]
fn files_that_were_replaced_between_two_sets_are_foreign() {
    let mut story = settled(|_| {});
    let theirs = story.then(RewriteAll).then(RecreateSet).entries();
    assert_eq!((story.wait(200).entries(), story.condition(Degraded)), (theirs, (true, Reason::ForeignManifest)));
}

#[test]
fn drift_that_was_reported_is_not_adopted_by_the_next_set() {
    let mut story = settled(|spec| spec.existing_manifest = Some(ExistingManifest::Adopt));
    let theirs = story.then(RewriteManifest(0)).wait(100).then(RecreateSet).entries();
    assert_eq!((story.wait(200).entries(), story.problem(0)), (theirs, Some(Reason::ManifestDrifted)));
}

#[test]
fn a_pinned_set_carries_on_from_its_nodes_and_says_which_node_lacks_the_revision() {
    let mut story = begun(3, |_| {});
    story.0.give_it_a_live_volume();
    story.wait(100).then(Publish(1)).wait(100).then(Pin(Some(1))).wait(100).then(RecreateSet).wait(100);
    assert_eq!((story.starts(), story.0.is(Ready)), (vec![3; 3], true));
    assert_eq!(story.then(PublishPair(1)).wait(100).0.machines[2].pair(), Some([Some(1); 2]));
    assert_eq!(story.then(Join).wait(200).problem(3), Some(Reason::RevisionNotFound));
    assert_eq!(story.then(Pin(None)).wait(100).serving(), [Some(1); 4]);
}
