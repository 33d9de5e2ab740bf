//! A control plane whose etcd is no static pod. Its lab has one node.

use super::*;

#[test]
#[ignore = "slow: a lab of its own, with the default timers"]
fn three_sets_take_over_a_control_plane_with_an_external_etcd() {
    let (lab, stacked) = (lab_alone(), Component::named("etcd"));
    let manifest: Value =
        serde_saphyr::from_str(&std::fs::read_to_string(stacked.manifest("node-1")).unwrap()).unwrap();
    let flags = api::items(&manifest["spec"]["containers"][0]["command"])[1..].iter().map(text);
    std::fs::remove_file(stacked.manifest("node-1")).unwrap();
    eventually("the pod has ended", || stacked.processes.pages() == [""]);
    // It is a process of the node, and ends with that.
    let start = ["exec", "node-1", "sh", "-c", r#"setsid "$LAB_ETCD" "$@" >/dev/null 2>&1 &"#, "sh"];
    lab.run(&Vec::from_iter(start.into_iter().chain(flags)));
    within(120, "its mirror pod is gone", || sh("kubectl get -n kube-system pod etcd-node-1").err.contains("NotFound"));
    sh("kubectl staticpod takeover --apply --yes").says(1, &["no node shows its static pod", "etcd.external"]);
    assert!(api::list(api::SETS).is_empty());
    rewrite_kubeadms_settings(|settings| {
        let mut settings: Value = serde_saphyr::from_str(settings).unwrap();
        settings["etcd"] = json!({"external": {"endpoints": ["https://127.0.0.1:2379"]}});
        settings.to_string()
    });
    let client = client_of_every_server();

    sh("timeout 900 kubectl staticpod takeover --apply --yes").says(0, &["is left alone", "is taken over"]);

    assert_eq!(api::list(api::SETS).len(), 3);
    client.lost_nothing();
}
