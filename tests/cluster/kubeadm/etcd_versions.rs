//! A new minor version of etcd. Its lab starts at 3.4.

use super::*;

#[test]
#[ignore = "slow: a lab of its own"]
fn etcd_moves_one_minor_version_and_does_not_go_back_over_its_data() {
    let lab = lab_alone();
    let (_server, etcd) = (Component::adopted("kube-apiserver"), Component::adopted("etcd"));
    let newer = sh("unset LAB_ETCD; tests/lab/lab load-etcd").ok();
    let give = |image: &str| etcd.change(|spec| spec["template"]["spec"]["containers"][0]["image"] = json!(image));
    let (members, client) = (Witness::listening(2379, 3), client_of_every_server());

    give("localhost/etcd:3.6.5");
    etcd.is_held("VersionSkew");
    etcd.says("Progressing", &["3.5 has to reach every member first"]);
    give(newer.trim());
    etcd.settles();
    assert_eq!(lab.run(&["etcdctl", "node-1", "endpoint", "status", "--cluster"]).matches(", 3.5.").count(), 3);

    assert_eq!(etcd.status()["snapshot"]["beforeRevision"], etcd.status()["latestRevision"]);
    assert!(text(&etcd.status()["snapshot"]["path"]).contains("before-upgrade"));

    etcd.plugin("undo", "").ok();
    etcd.is_held("VersionSkew");
    etcd.says("Progressing", &["no member is left on etcd 3.4"]);
    assert_eq!((members.outages().len(), members.most_down_at_once()), (3, 1));
    client.lost_nothing();
}
