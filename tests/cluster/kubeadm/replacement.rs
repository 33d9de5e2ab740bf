//! A control-plane node is emptied and registered anew, before kubeadm has joined it.

use super::*;

#[test]
#[ignore = "slow: a node is replaced"]
fn etcd_is_not_installed_on_an_empty_node_before_kubeadm_has_made_it_a_member() {
    let lab = lab_alone();
    let etcd = Component::adopted("etcd");
    etcd.edit(json!({"degradedAfterSeconds": 5}));
    let client = Client::writing_through([0, 1].map(|node| address(node, API_PORT)));
    let members = || lab.run(&["etcdctl", "node-1", "member", "list"]);
    eventually("etcd is healthy enough to lose a member", || members().matches(", started,").count() == 3);
    // With no answer from the API, `kubeadm reset` only warns, and leaves the member in etcd.
    the_api_is_back(120);

    lab.run(&["kubeadm-empty", "node-3"]);
    assert_eq!(members().lines().count(), 2);

    etcd.is_degraded("AwaitingManifest", &["node-3", "kubeadm join"]);
    throughout(5, "the node has no etcd", || !etcd.manifest("node-3").exists());

    lab.run(&["kubeadm-join", "node-3"]);
    let etcd = Component::named("etcd");
    etcd.runs_everywhere_with("--initial-cluster-state=existing");
    assert!(std::fs::read_to_string(etcd.manifest("node-3")).unwrap().contains("staticpod.dev/digest"));
    api::list(api::SETS).iter().for_each(|set| Component::named(name_of(set)).settles());
    assert_eq!(members().matches(", started,").count(), 3);
    client.lost_nothing();
}
