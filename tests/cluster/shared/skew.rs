//! Versions, against an API server that is no static pod.

use crate::support::*;

#[test]
fn a_scheduler_that_is_newer_than_the_labs_own_api_server_is_not_installed() {
    let lab = lab();
    let pod = json!({"containers": [{"name": "it", "image": "localhost/kube-scheduler:v1.99.0"}]});
    let spec = json!({"nodeSelector": {}, "template": {"spec": pod}});
    lab.create(api::SETS, json!({"apiVersion": "staticpod.dev/v1alpha1", "kind": "StaticPodSet", "metadata": {"name": "too-new"}, "spec": spec}));
    let set = Observed::new("too-new", "kube-system");

    set.is_held("VersionSkew");

    set.says("Progressing", &["an API server that is no static pod runs 1."]);
    assert!(NODES.iter().all(|node| !on_node(node, "etc/kubernetes/manifests/too-new.yaml").exists()));
    let settings = set.status()["settings"].take();
    assert_eq!([&settings["program"], &settings["group"]], ["Scheduler", "control-plane"]);
}
