//! Nodes that are down, changed by hand, or no longer wanted.

use super::*;

#[test]
fn a_node_that_is_down_holds_the_rollout_and_degrades_after_five_times_the_usual() {
    let mut story = settled(|_| {});
    story.then(PowerOff(2, 0)).then(NoticeNodes).then(Publish(1));
    assert_eq!((story.time_until(degraded), story.starts()), (600, vec![1; 3]));
    assert!(
        story.message(Degraded).starts_with("NodeControllerDegraded: node-3: the node is not Ready: Kubelet stopped")
    );
    for kind in [Progressing, Degraded] {
        assert!(story.message(kind).ends_with("the rollout waits for node-3, and then goes on by itself"));
    }
    assert_eq!(story.then(PowerOn(2)).wait(0).condition(Degraded), FINE);
    assert_eq!(story.wait(100).serving(), [Some(1); 3]);
}

#[test]
fn cordoned_nodes_go_first_do_not_block_each_other_and_hold_up_the_rest() {
    let mut story = settled(|_| {});
    assert_eq!(story.then(Cordon(1, true)).then(Cordon(2, true)).wait(1000).problem(1), None);
    story.then(Publish(1)).wait(200);
    assert_eq!(
        (story.serving(), story.condition(Degraded)),
        (vec![Some(0), Some(1), Some(1)], (true, Reason::NodeCordoned))
    );
}

#[test]
fn a_cordoned_node_is_counted_once() {
    let mut story = begun(4, |spec| spec.strategy.max_unavailable = Amount::Count(2));
    let attempts = |world: &World| world.status().nodes.iter().filter(|node| node.state.change().is_some()).count();
    story.wait(100).then(Cordon(3, true)).then(Request("restart", None)).until(|world| attempts(world) > 0);
    assert_eq!(attempts(&story.0), 2);
    assert_eq!(story.wait(5).starts(), [2, 1, 1, 2]);
}

#[test]
fn a_deferred_node_is_left_out_and_catches_up_and_only_then_the_version_changes() {
    let mut story = settled(|spec| spec.strategy.unavailable_nodes = UnavailableNodes::Defer);
    story.then(PowerOff(0, 0)).then(NoticeNodes).then(Publish(1)).wait(1000);
    assert_eq!(
        (story.0.is(Ready), story.condition(Progressing), story.0.status().version.as_deref()),
        (true, FINE, Some("1"))
    );
    assert_eq!(story.then(PowerOn(0)).wait(5).condition(Progressing), FINE);
    assert_eq!(story.condition(Ready), (false, Reason::NodesPending));
    assert_eq!((story.wait(100).serving(), story.0.status().version.as_deref()), (vec![Some(1); 3], Some("2")));
}

#[test]
fn pods_that_are_known_to_be_down_are_updated_first_and_together() {
    let mut story = settled(|_| {});
    story.then(Sicken(1, true)).then(Sicken(2, true)).then(Publish(1));
    assert_eq!(story.wait(9).starts(), [1, 1, 1]);
    assert_eq!(story.wait(3).starts(), [1, 2, 2]);
}

#[test]
fn a_pod_that_stays_unready_degrades_the_set() {
    let mut story = settled(|_| {});
    assert_eq!(story.then(Sicken(1, true)).time_until(degraded), 120);
    assert_eq!(
        (story.message(Degraded), story.events()),
        ("StaticPodsDegraded: node-2: the pod is not Ready: container web is not ready", vec!["PodNotReady"])
    );
    let version = story.0.version;
    Arc::make_mut(story.0.machines[1].mirror.as_mut().unwrap()).complaint = Some("container web exited".into());
    story.0.notify();
    assert_eq!(story.wait(10).0.version, version);
}

#[test]
fn missing_mirror_pods_make_no_node_free() {
    let mut story = settled(|_| {});
    story.then(LoseMirror(0)).then(LoseMirror(1)).then(LoseMirror(2)).then(Publish(1)).wait(200);
    assert_eq!((story.starts(), story.condition(Degraded)), (vec![1; 3], (true, Reason::MirrorPodMissing)));
    story.0.machines[0].change_disk(|disk| disk.edit(MANIFEST, None));
    assert_eq!(story.wait(100).then(Request("retry", None)).wait(100).serving()[0], Some(1));
}

#[test]
fn a_new_revision_goes_to_one_node_before_a_batch() {
    let mut story = begun(4, |spec| spec.strategy.max_unavailable = Amount::Count(2));
    assert_eq!(story.wait(100).then(Publish(1)).wait(5).starts(), [2, 1, 1, 1]);
    assert_eq!(story.wait(10).starts(), [2, 2, 2, 1]);
}

#[test]
fn a_replaced_node_frees_its_claim_and_joins_a_held_rollout_on_the_stable_revision() {
    let mut story = settled(|_| {});
    story.then(Publish(SLOW)).wait(10).then(Pause(true)).then(ReplaceNode(0)).wait(100);
    assert_eq!(story.serving(), [Some(0); 3]);
}

#[test]
fn a_changed_value_updates_its_node_only_and_a_missing_one_blocks_it() {
    let mut story = settled(|_| {});
    assert_eq!(story.then(Relabel(1)).wait(100).starts(), [1, 2, 1]);
    Arc::make_mut(&mut story.0.machines[1].node).facts.labels.remove("zone");
    story.then(Publish(1)).wait(100);
    assert_eq!((story.starts(), story.problem(1)), (vec![2, 2, 2], Some(Reason::NodeValueInvalid)));
}

#[test]
fn a_mirror_pod_of_another_node_under_our_name_is_a_collision() {
    let mut story = settled(|_| {});
    Arc::make_mut(story.0.machines[0].mirror.as_mut().unwrap()).node = "other".into();
    story.0.history.is_rough = true;
    story.0.machines[0].mirror.iter_mut().for_each(|mirror| Arc::make_mut(mirror).ready = false);
    story.then(Publish(1)).wait(200);
    assert_eq!((story.condition(Degraded), story.starts()), ((true, Reason::NameCollision), vec![1; 3]));
}

#[test]
fn a_stray_file_stops_its_node_only_until_it_is_gone() {
    let mut story = settled(|_| {});
    story.then(StrayFile(0, true)).then(Publish(1)).wait(1000);
    assert_eq!(
        (story.serving(), story.condition(Degraded)),
        (vec![Some(0), Some(1), Some(1)], (true, Reason::DuplicateManifest))
    );
    assert!(story.message(Degraded).contains("web.yaml.bak declares the same pod"));
    assert!(story.0.trace.iter().flatten().filter(|line| line.contains("Inspect ->")).count() < 30);
    assert_eq!(story.then(StrayFile(0, false)).wait(80).serving(), [Some(1); 3]);
}

#[test]
fn drift_is_repaired_unless_the_set_is_paused() {
    let mut story = settled(|_| {});
    story.then(EditManifest(0)).then(DeleteManifest(1)).then(Pause(true)).wait(200);
    assert!(story.message(Degraded).contains("node-2: the manifest was deleted; unset spec.paused"));
    assert!(story.then(Pause(false)).wait(100).0.is(Ready));
    assert_eq!(story.serving(), [Some(0); 3]);
}

fn over_foreign_manifests(policy: ExistingManifest) -> Story {
    let mut story = begun(3, |spec| spec.existing_manifest = Some(policy));
    story.0.history.is_rough = true;
    story.0.machines.iter_mut().for_each(|machine| machine.change_disk(|disk| disk.edit(MANIFEST, Some(FOREIGN))));
    story
}

#[test]
fn a_foreign_manifest_is_refused_by_default() {
    let mut story = over_foreign_manifests(ExistingManifest::Refuse);
    assert_eq!((story.wait(200).condition(Degraded), story.starts()), ((true, Reason::ForeignManifest), vec![1; 3]));
}

#[test]
fn an_adopted_manifest_is_the_first_rollback_target() {
    let mut story = over_foreign_manifests(ExistingManifest::Adopt);
    story.then(Publish(NEVER_READY)).wait(500);
    assert_eq!((story.starts(), story.count("NodeRolledBack")), (vec![3, 1, 1], 1));
    assert_eq!(**story.0.machines[0].disk.file(MANIFEST).unwrap(), *FOREIGN);
}

#[test]
fn reported_drift_waits_for_an_overwrite_and_a_required_manifest_for_its_author() {
    let mut story = over_foreign_manifests(ExistingManifest::Require);
    story.wait(100).then(RewriteManifest(0)).wait(100).then(Publish(1)).wait(200);
    assert_eq!(
        (story.serving(), story.condition(Degraded)),
        (vec![None, Some(1), Some(1)], (true, Reason::ManifestDrifted))
    );
    assert_eq!(story.then(Request("overwrite", Some(0))).wait(5).0.status().requests["overwrite"].done, None);
    assert!(story.wait(100).0.is(Ready) && story.0.status().requests["overwrite"].done.is_some());
    assert_eq!(story.then(DeleteManifest(0)).wait(100).problem(0), Some(Reason::ManifestDrifted));
    assert_eq!((story.then(Join).wait(100).problem(3), story.starts()[3]), (Some(Reason::AwaitingManifest), 0));
}

#[test]
fn deselection_spends_the_budget_and_stops_at_a_percentage_of_what_there_was() {
    let mut story = begun(4, |spec| {
        (spec.removal_policy.when_deselected, spec.min_available) = (Removal::Remove, Amount::Percent("50%".into()))
    });
    story.wait(100);
    (0..4).for_each(|node| _ = story.then(Select(node, false)));
    story.wait(1000);
    assert_eq!(
        (story.serving(), story.condition(Degraded)),
        (vec![None, None, Some(0), Some(0)], (true, Reason::RemovalBlocked))
    );
    assert!(story.0.machines[0].disk.below(&format!("{HOME}/contents")).is_empty());
}

#[test]
fn a_wide_budget_removes_no_more_at_once_than_min_available_allows() {
    let mut story = begun(4, |spec| {
        (spec.removal_policy.when_deselected, spec.min_available) = (Removal::Remove, Amount::Count(3));
        spec.strategy.max_unavailable = Amount::Count(4);
    });
    story.wait(100);
    (0..4).for_each(|node| _ = story.then(Select(node, false)));
    assert_eq!(story.wait(1000).serving(), [None, Some(0), Some(0), Some(0)]);
    assert_eq!(story.count("InstallerWithdrawn"), 0);
}

#[test]
fn a_deselected_pod_that_is_known_to_be_down_is_removed_even_below_min_available() {
    let mut story =
        settled(|spec| (spec.removal_policy.when_deselected, spec.min_available) = (Removal::Remove, Amount::Count(3)));
    story.then(Sicken(0, true)).wait(20).then(Select(0, false)).wait(100);
    assert!(story.0.machines[0].manifest.is_none());
}

#[test]
fn deselection_removes_an_edited_manifest_only_if_drift_is_repaired() {
    for (policy, stays) in [(DriftPolicy::Repair, false), (DriftPolicy::Report, true)] {
        let mut story = settled(|spec| {
            (spec.removal_policy.when_deselected, spec.drift_policy) = (Removal::Remove, Some(policy));
        });
        story.then(Pause(true)).then(EditManifest(0)).wait(100).then(Select(0, false)).then(Pause(false)).wait(100);
        assert_eq!((story.0.machines[0].manifest.is_some(), story.0.status().nodes.len()), (stays, 2));
    }
}

#[test]
fn a_required_manifest_is_adopted_as_soon_as_its_author_writes_it() {
    let mut story = begun(1, |spec| spec.existing_manifest = Some(ExistingManifest::Require));
    story.0.history.is_rough = true;
    assert_eq!(story.wait(100).problem(0), Some(Reason::AwaitingManifest));
    story.0.machines[0].change_disk(|disk| disk.edit(MANIFEST, Some(FOREIGN)));
    assert_eq!(story.wait(60).serving(), [Some(0)]);
}

#[test]
fn a_deselected_node_is_let_go_when_it_fails_on_a_manifest_that_is_not_ours_to_remove() {
    let mut story = over_foreign_manifests(ExistingManifest::Adopt);
    story.0.change_spec(|spec| {
        (spec.removal_policy.when_deselected, spec.drift_policy) = (Removal::Remove, Some(DriftPolicy::Repair));
    });
    story.then(Publish(NEVER_READY)).until(degraded).then(Sicken(0, true)).wait(20).then(Select(0, false)).wait(500);
    assert!(story.0.status().nodes.iter().all(|node| node.name != "node-1"));
    assert_eq!(story.count("Removing"), 0);
    assert_eq!(**story.0.machines[0].disk.file(MANIFEST).unwrap(), *FOREIGN);
}

#[test]
fn by_default_a_deselected_node_keeps_its_pod_and_is_first_rolled_back() {
    let mut story = settled(|_| {});
    story.then(Publish(NEVER_READY)).wait(10);
    (0..3).for_each(|node| _ = story.then(Select(node, false)));
    story.wait(500);
    assert_eq!((story.serving(), story.0.status().nodes.len()), (vec![Some(0); 3], 0));
    assert_eq!([Available, Ready].map(|kind| story.condition(kind)), [(false, Reason::NoNodesSelected); 2]);
}

#[test]
fn deletion_gives_up_on_a_dead_node_at_the_deadline_and_names_it() {
    let mut story = settled(|spec| spec.removal_policy.when_deleted = Removal::Remove);
    story.then(PowerOff(2, 0)).then(NoticeNodes).then(Pause(true)).then(DeleteSet);
    assert_eq!((story.time_until(|world| world.gone), story.serving()), (300, vec![None; 3]));
    assert!(
        story.0.history.events.iter().any(|event| event.warning && event.message.starts_with("gave up on node-3;"))
    );
    assert_eq!(
        settled(|spec| spec.removal_policy.when_deleted = Removal::Remove)
            .then(DeleteSet)
            .time_until(|world| world.gone),
        1
    );
}

#[test]
fn a_skipped_node_that_is_deselected_is_forgotten_unless_it_has_a_claim() {
    for (delay, left) in [(5, 3), (100, 2)] {
        let mut story = settled(|_| {});
        story.then(Publish(1)).wait(delay).then(Skip(0)).then(Select(0, false)).wait(1);
        assert_eq!(story.0.status().nodes.len(), left);
    }
}

#[test]
fn defer_puts_off_a_deselected_nodes_removal_but_not_its_release_or_the_sets_deletion() {
    let cordoned = |removal| {
        let mut story = settled(|spec| {
            spec.strategy.unavailable_nodes = UnavailableNodes::Defer;
            (spec.removal_policy.when_deselected, spec.removal_policy.when_deleted) = (removal, removal);
        });
        story.then(Cordon(0, true)).then(Select(0, false)).wait(100);
        story
    };
    assert_eq!(cordoned(Removal::Retain).0.status().nodes.len(), 2);
    let mut story = cordoned(Removal::Remove);
    assert_eq!(story.serving(), [Some(0); 3]);
    assert_eq!(story.then(DeleteSet).wait(100).serving(), [None; 3]);
}

#[test]
fn a_deselected_node_that_is_left_on_a_failed_revision_is_let_go_or_loses_its_pod() {
    for (removal, stays) in [(Removal::Retain, true), (Removal::Remove, false)] {
        let mut story = settled(|spec| {
            (spec.strategy.on_failure, spec.removal_policy.when_deselected) = (OnFailure::Halt, removal)
        });
        story.then(Publish(NEVER_READY)).until(degraded).then(Select(0, false)).wait(100);
        assert_eq!((story.0.status().nodes.len(), story.0.machines[0].manifest.is_some()), (2, stays));
    }
}

#[test]
fn the_mirror_pod_of_a_replaced_machine_does_not_count_for_the_new_one() {
    let mut story = settled(|_| {});
    story.then(ReplaceNode(0)).0.take(Step::Reconcile(0)).unwrap();
    assert!(story.message(Available).starts_with("2 nodes are active"));
}

#[test]
fn a_cordoned_node_is_the_first_to_try_a_revision() {
    let mut story = settled(|spec| spec.strategy.max_unavailable = Amount::Count(2));
    assert_eq!(story.then(Cordon(2, true)).then(Publish(1)).wait(5).starts(), [1, 1, 2]);
}

#[test]
fn a_pod_that_does_not_fit_its_node_is_not_installed() {
    let mut story = begun(1, |_| {});
    Arc::make_mut(&mut story.0.machines[0].node).facts.name = "n".repeat(253);
    assert_eq!((story.wait(100).problem(0), story.starts()), (Some(Reason::DoesNotFit), vec![0]));
}

#[test]
fn a_node_that_recovers_before_its_installer_starts_leaves_the_trial_to_the_other() {
    let mut story = settled(|spec| spec.strategy.max_unavailable = Amount::Count(3));
    story.then(Sicken(1, true)).then(Sicken(2, true)).wait(20).then(DenyCreation(true)).then(Publish(1)).wait(1);
    story.then(Sicken(1, false)).wait(5).then(DenyCreation(false)).wait(60);
    assert_eq!(story.starts(), [1, 1, 2]);
}

#[test]
fn a_removal_that_has_not_started_is_withdrawn_when_its_node_is_selected_again() {
    let mut story = settled(|spec| spec.removal_policy.when_deselected = Removal::Remove);
    story.then(DenyCreation(true)).then(Select(0, false)).wait(1).then(Select(0, true)).wait(1);
    assert_eq!(story.then(DenyCreation(false)).wait(100).starts(), [1; 3]);
}

#[test]
fn a_pod_that_is_known_to_be_down_tries_a_revision_before_one_that_has_only_just_failed_a_probe() {
    let mut story = settled(|spec| spec.strategy.max_unavailable = Amount::Count(3));
    story.then(Sicken(2, true)).wait(20).then(Sicken(1, true)).wait(1).then(Publish(1));
    assert_eq!(story.wait(3).starts(), [1, 1, 2]);
}

#[test]
fn a_node_on_trial_of_an_overtaken_revision_is_not_waited_for() {
    let mut story = settled(|spec| spec.strategy.max_unavailable = Amount::Count(2));
    story.then(Publish(SLOW)).wait(10);
    Arc::make_mut(&mut story.0.machines[0].node).facts.labels.remove("zone");
    assert_eq!(story.then(Publish(1)).wait(5).starts(), [2, 2, 1]);
}

#[test]
fn no_installer_goes_to_a_node_that_is_dead_or_skipped() {
    for faults in [[PowerOff(2, 0), NoticeNodes], [Skip(2), Idle(0)]] {
        let mut story = settled(|_| {});
        story.then(faults[0]).then(faults[1]).then(RecreateSet).wait(100);
        assert!(story.0.status().nodes[2].state.change().is_none(), "after {faults:?}");
    }
}

#[test]
fn an_install_is_told_and_a_look_for_a_missing_mirror_pod_is_not() {
    let mut story = begun(1, |_| {});
    assert_eq!(story.wait(100).count("Installing"), 1);
    assert_eq!(story.then(LoseMirror(0)).wait(100).count("Installing"), 1);
}

#[test]
fn foreign_pods_are_adopted_with_no_trial_of_their_own_even_if_they_were_copied_with_a_marker() {
    let mut story = over_foreign_manifests(ExistingManifest::Adopt);
    let copied = [FOREIGN, br#"# "staticpod.dev/marker": "0badcafe""#].concat();
    story.0.machines.iter_mut().for_each(|machine| machine.change_disk(|disk| disk.edit(MANIFEST, Some(&copied))));
    assert_eq!((story.wait(100).serving(), story.count("NodeUpdated")), (vec![Some(0); 3], 3));
}

#[test]
fn a_first_install_stays_on_trial_when_its_mirror_pod_is_lost() {
    let mut story = begun(1, |_| {});
    story.then(Publish(SLOW)).wait(20).then(LoseMirror(0)).wait(300);
    assert_eq!((story.count("Installing"), story.count("NodeUpdated")), (1, 1));
}

#[test]
fn a_node_that_is_ahead_of_a_restored_etcd_is_at_no_revision() {
    let mut story = settled(|_| {});
    story.then(BackUpEtcd).then(Publish(1)).wait(100).then(RestoreEtcd).then(Pause(true)).wait(100);
    assert_eq!((story.0.status().nodes[0].current_revision, story.serving()), (None, vec![Some(1); 3]));
}
