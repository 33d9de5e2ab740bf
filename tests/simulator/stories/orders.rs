//! What reaches a node: what an installer may write over, and when the kubelet is nudged.

use super::*;
use crate::{
    api::{Permit, Task},
    simulator::{catalogue::BAD_PAIR, machine::Machine},
};
use std::time::Duration;

impl Story {
    fn permit_of_the_next(&mut self, wanted: Task) -> Permit {
        let permit = |world: &World| {
            let mut orders = world.workers.values().filter_map(|(_, job)| job.order());
            orders.find(|(task, _)| *task == wanted).map(|(_, order)| order.over.clone())
        };
        permit(&self.until(|world| permit(world).is_some()).0).unwrap()
    }

    /// When the first node is nudged in the next minute, in milliseconds from now.
    fn nudges(&mut self) -> Vec<i64> {
        let (start, mut times) = (self.0.now.0, Vec::new());
        for _ in 0..1200 {
            self.0.notify();
            self.0.run_for(Duration::from_millis(50)).unwrap();
            let value = self.0.machines[0].mirror.as_ref().and_then(|mirror| mirror.nudge.as_ref());
            times.extend(value.map(|value| value.parse::<i64>().unwrap() - start));
        }
        times.dedup();
        times
    }

    fn with_its_installer_stalled(&mut self) -> &mut Self {
        self.until_an_installer_runs().0.processes[0].frozen = true;
        self
    }
}

#[test]
fn an_update_lands_though_the_manifest_or_the_whole_disk_was_lost_after_the_claim() {
    for whole_disk in [false, true] {
        let mut story = settled(|_| {});
        story.then(Publish(1)).until_an_installer_runs().then(DeleteManifest(0));
        if whole_disk {
            story.0.machines[0].disk = Machine::new("node-1", String::new(), story.0.now).disk;
        }
        story.0.take(Step::RunInstaller(0)).unwrap();
        assert_eq!(story.0.machines[0].manifest.as_ref().and_then(|manifest| manifest.index()), Some(1));
    }
}

#[test]
fn a_set_that_adopts_may_not_write_over_a_foreign_file_that_it_has_not_seen() {
    let mut story = settled(|spec| spec.existing_manifest = Some(ExistingManifest::Adopt));
    assert!(story.then(Publish(1)).permit_of_the_next(Task::Replace).theirs.is_none());
}

#[test]
fn a_bad_pair_is_taken_back_under_an_edited_manifest_too() {
    let mut story = begun(1, |spec| spec.drift_policy = Some(DriftPolicy::Report));
    story.0.give_it_a_live_volume();
    story.wait(100).then(PublishPair(BAD_PAIR)).permit_of_the_next(Task::Revert);
    let edited = [&story.0.machines[0].disk.file(MANIFEST).unwrap()[..], b"# edited\n"].concat();
    story.0.machines[0].change_disk(|disk| disk.edit(MANIFEST, Some(&edited)));
    assert_eq!(story.wait(100).0.machines[0].pair(), Some([Some(0); 2]));
}

#[test]
fn a_deselected_node_whose_manifest_was_deleted_by_hand_is_let_go() {
    let mut story = settled(|spec| {
        (spec.removal_policy.when_deselected, spec.drift_policy) = (Removal::Remove, Some(DriftPolicy::Report));
    });
    assert_eq!(story.then(DeleteManifest(0)).wait(100).then(Select(0, false)).wait(100).0.status().nodes.len(), 2);
}

#[test]
fn the_kubelet_is_nudged_often_at_first_and_not_past_its_own_retry() {
    let expected: Vec<_> = (1200..4200).step_by(300).chain((4900..=46_200).step_by(1000)).collect();
    assert_eq!(settled(|_| {}).then(Publish(1)).with_its_installer_stalled().nudges(), expected);
}

#[test]
fn no_nudge_goes_to_a_pod_that_is_not_being_replaced() {
    let mut looked_at = settled(|_| {});
    assert_eq!(looked_at.then(RecreateSet).with_its_installer_stalled().nudges(), [0; 0]);

    let mut denied = settled(|_| {});
    assert_eq!(denied.then(DenyCreation(true)).then(Publish(1)).nudges(), [0; 0]);

    let mut starting = settled(|_| {});
    assert_eq!(starting.then(Publish(SLOW)).wait(1).nudges(), [0; 0]);

    let mut dead = settled(|_| {});
    dead.then(Publish(1)).with_its_installer_stalled().0.machines[0].set_readiness(false, Default::default());
    assert_eq!(dead.nudges(), [0; 0]);
}

#[test]
fn installers_that_are_issued_together_have_different_ids() {
    let mut story = begun(2, |_| {});
    let markers = story.wait(10).0.machines.iter().map(|machine| &machine.manifest.as_ref().unwrap().marker);
    assert_eq!(markers.collect::<std::collections::BTreeSet<_>>().len(), 2);
}

#[test]
fn only_a_restart_in_a_group_waits_until_its_claim_is_stored() {
    let is_created_with_its_claim = |story: &mut Story| {
        story.until(|world| world.set.known().nodes.iter().any(|node| node.state.installer().is_some()));
        !story.0.workers.is_empty()
    };
    for (group, expected) in [(None, true), (Some("both".to_owned()), false)] {
        let mut story = begun(1, |spec| spec.strategy.group = group);
        assert!(is_created_with_its_claim(&mut story));
        assert_eq!(is_created_with_its_claim(story.wait(100).then(Publish(1))), expected);
    }
}

#[test]
fn a_fresh_read_precedes_any_number_of_restarts_and_no_verdict_that_took_no_time() {
    let needs_a_fresh_read = |story: &Story| story.0.plan(&story.0.cluster()).needs_a_fresh_read;
    for at_once in [1, 2] {
        let mut story = settled(|spec| spec.strategy.max_unavailable = Amount::Count(at_once));
        assert!(needs_a_fresh_read(story.then(Request("restart", None))));
    }
    let mut story = begun(1, |spec| spec.min_ready_seconds = Some(0));
    story.until(|world| world.machines[0].mirror.as_ref().is_some_and(|mirror| mirror.ready));
    assert!(!needs_a_fresh_read(&story));
}

#[test]
fn the_installer_nudges_a_kubelet_that_ignores_its_mirror_pods_updates() {
    for (kubelet, is_local) in [("1.36.4", false), ("1.37.0", true)] {
        let mut story = settled(|_| {});
        story
            .0
            .machines
            .iter_mut()
            .for_each(|it| std::sync::Arc::make_mut(&mut it.node).kubelet = kubelet.parse().ok());
        story.then(Publish(1)).with_its_installer_stalled();
        let (_, order) = story.0.workers.values().find_map(|(_, job)| job.order()).unwrap();
        assert_eq!((order.nudge.is_some(), story.nudges().is_empty()), (is_local, is_local), "{kubelet}");
    }
}
