//! The guards, against edits that no command has checked.

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::*;

const SNAPSHOTS: &str = "/var/lib/static-pod-operator/etcd/snapshots";

fn give_the_image(component: &Component, image: &str) {
    component.change(|spec| spec["template"]["spec"]["containers"][0]["image"] = json!(image));
}

#[track_caller]
fn is_held(component: &Component, reason: &str, naming: &[&str]) -> Ran {
    component.says("Ready", naming);
    component.is_held(reason);
    let status = component.plugin("status", "--timeout 30s");
    assert!([1, 3].contains(&status.code) && status.out.contains(naming[0]), "{status:?}");
    status
}

fn leader(lab: &Lab) -> usize {
    let leads = |node: &&str| {
        let status: Value =
            serde_json::from_str(&lab.run(&["etcdctl", node, "endpoint", "status", "-w", "json"])).unwrap();
        status[0]["Status"]["leader"] == status[0]["Status"]["header"]["member_id"]
    };
    NODES.iter().position(leads).unwrap()
}

#[test]
fn a_scheduler_that_tries_to_go_first_is_held_until_it_is_allowed() {
    let (lab, scheduler) = (lab_alone(), Component::adopted("kube-scheduler"));
    let (before, sound) = (scheduler.process_ids(), api::get(&scheduler.path())["spec"]["template"].take());
    let (image, newer) = (text(&sound["spec"]["containers"][0]["image"]), "localhost/kube-scheduler:v1.99.0");
    lab.run(&["exec", "node-1", "ctr", "--namespace", "k8s.io", "images", "tag", "--force", image, newer]);
    scheduler.edit(json!({"strategy": {"maxUpdatedNodes": 1}}));

    give_the_image(&scheduler, newer);

    let status =
        is_held(&scheduler, "VersionSkew", &["never newer than an API server", "kube-apiserver-node-1 runs 1."]);
    assert_eq!((scheduler.process_ids(), scheduler.installers.ever().len()), (before.clone(), 0));
    let allow = status.out.lines().find_map(|line| line.split_once("at your own risk: ")).unwrap().1;
    sh(allow).ok();
    scheduler.is_held("Canary");
    within(90, "the canary has it", || scheduler.process_ids()[0] != before[0]);

    scheduler.edit(json!({"template": sound, "strategy": {"maxUpdatedNodes": null}}));
    scheduler.settles();
}

#[test]
fn a_budget_of_three_takes_one_member_at_a_time_and_none_that_etcd_cannot_spare() {
    let (lab, etcd) = (lab_alone(), Component::adopted("etcd"));
    let (members, client) = (Witness::listening(2379, 3), client_of_every_server());
    for node in NODES {
        lab.run(&["exec", node, "sh", "-c", "mkdir -p $0 && mount -t tmpfs -o size=64m none $0", SNAPSHOTS]);
    }
    // Only etcd knows of this one, and it never starts.
    let add = format!("tests/lab/lab etcdctl node-1 member add absent --peer-urls https://{}", address(8, 2380));
    let added = eventually("etcd takes a fourth member", || Some(sh(&add)).filter(|it| it.code == 0)).out;
    let absent = added.split_whitespace().nth(1).unwrap();

    etcd.edit(json!({"strategy": {"maxUnavailable": 3}}));
    etcd.add_flag("--max-request-bytes=2000000");

    is_held(&etcd, "QuorumAtRisk", &["would leave 2 of 4", absent]);
    lab.run(&["etcdctl", "node-1", "member", "remove", absent]);
    is_held(&etcd, "SnapshotFailed", &["MiB free", SNAPSHOTS]);
    assert!(members.outages().is_empty());
    let leader = leader(&lab);
    NODES.iter().for_each(|node| drop(lab.run(&["exec", node, "umount", "--lazy", SNAPSHOTS])));

    etcd.runs_everywhere_with("--max-request-bytes=2000000");
    assert_eq!((members.outages().len(), members.most_down_at_once(), members.outages()[2].0), (3, 1, leader));
    assert!(client.lost_nothing() < Duration::from_secs(10));
    let (status, saved) = (etcd.status(), etcd.status()["snapshot"].take());
    let file = on_node(text(&saved["node"]), &text(&saved["path"])[1..]);
    let access =
        [file.parent().unwrap(), &file].map(|it| fs::metadata(it).map(|it| (it.uid(), it.mode() & 0o777)).unwrap());
    assert_eq!((access, &saved["beforeRevision"]), ([(0, 0o700), (0, 0o600)], &status["latestRevision"]));
    etcd.edit(json!({"strategy": {"maxUnavailable": 1}}));
}

#[test]
fn with_a_member_down_no_other_is_stopped_and_that_one_can_be_mended() {
    let (_lab, etcd) = (lab_alone(), Component::adopted("etcd"));
    let (members, client, manifest) = (Witness::listening(2379, 3), client_of_every_server(), etcd.manifest("node-3"));
    write_by_rename(&manifest, &fs::read_to_string(&manifest).unwrap().replace("--snapshot-count", "--no-such-flag"));
    eventually("its member is down", || !members.outages().is_empty());

    etcd.edit(json!({"strategy": {"maxUnavailable": 3}}));
    etcd.request("restart", "now@node-1");

    is_held(&etcd, "QuorumAtRisk", &["node-3 is down"]);
    etcd.says("Ready", &["was edited"]);
    assert_eq!(members.outages().len(), 1);
    etcd.request("overwrite", "now@node-3");
    within(240, "the restart has followed", || etcd.status()["requests"]["restart"]["done"] == "now@node-1");
    etcd.settles();
    assert_eq!((members.outages().len(), members.most_down_at_once()), (2, 1));
    client.lost_nothing();
    etcd.edit(json!({"strategy": {"maxUnavailable": 1}}));
}
