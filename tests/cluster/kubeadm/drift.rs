//! kubeadm writes a manifest that a set has adopted.

use std::fs;

use super::*;

#[test]
#[ignore = "slow: several rollouts"]
fn a_manifest_that_kubeadm_upgrade_rewrote_is_left_alone_until_it_is_overwritten() {
    let lab = lab_alone();
    let scheduler = Component::adopted("kube-scheduler");
    api::create(&scheduler.own("secrets"), json!({"metadata": {"name": "extra"}, "stringData": {"token": "one"}}));
    scheduler.edit(json!({"degradedAfterSeconds": 5}));
    scheduler.mount_secret("extra", &[]);
    scheduler.settles();
    let token =
        |node| fs::read_to_string(on_node(node, "var/lib/static-pod-operator/kube-scheduler/current/extra/token"));

    lab.run(&["kubeadm-upgrade", "node-2"]);
    let kubeadms = fs::read_to_string(scheduler.manifest("node-2")).unwrap();
    assert!(!kubeadms.contains("staticpod.dev"));
    api::patch(&scheduler.own("secrets/extra"), json!({"stringData": {"token": "two"}}));

    scheduler.is_degraded("ManifestDrifted", &["node-2", "into the template", "staticpod.dev/overwrite"]);
    within(200, "the other nodes have the change", || {
        ["node-1", "node-3"].iter().all(|it| token(it).unwrap() == "two")
    });
    throughout(10, "kubeadm's file stays", || fs::read_to_string(scheduler.manifest("node-2")).unwrap() == kubeadms);

    let sets: Vec<_> = api::list(api::SETS).iter().map(|set| Component::named(name_of(set))).collect();
    sets.iter().for_each(|set| set.request("overwrite", "after-the-upgrade"));
    sets.iter().for_each(Component::settles);
    assert_eq!(token("node-2").unwrap(), "two");
}
