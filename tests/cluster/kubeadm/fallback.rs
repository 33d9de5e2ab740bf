//! An API server that does not start, on a node whose kubelet has no other.

use super::*;

/// A draining server fails its probe. The kubelet sees that only now and then, so the test says it each time.
fn warn_of_the_outgoing_server(api_server: &Component) {
    eventually("the warning is stored", || {
        let mirror = api::get(&api_server.mirror_pod("node-1"));
        let uid = mirror["metadata"]["annotations"]["kubernetes.io/config.hash"].as_str()?;
        let event = json!({
            "metadata": {"generateName": "draining-"},
            "involvedObject": {"kind": "Pod", "namespace": "kube-system", "name": name_of(&mirror), "uid": uid},
            "type": "Warning",
            "reason": "Unhealthy",
            "message": "Readiness probe failed: HTTP probe failed with statuscode: 500",
            "lastTimestamp": k8s_openapi::jiff::Timestamp::now().to_string(),
        });
        api::request("POST", &api_server.own("events"), &event).ok()
    });
}

#[test]
fn a_node_whose_api_server_gets_a_bad_flag_restores_it_with_no_api() {
    let _lab = lab_alone();
    let api_server = Component::adopted("kube-apiserver");
    let kubelet = std::fs::read_to_string(on_node("node-1", "etc/kubernetes/kubelet.conf")).unwrap();
    assert!(kubelet.contains(&format!("server: https://{}", address(0, API_PORT))));
    let (before, client) = (api_server.process_ids(), client_of_every_server());

    api_server.change_nothing_beside_it();
    api_server.add_flag("--no-such-flag");

    eventually("the first server is down", || !is_ready(address(0, API_PORT)));
    warn_of_the_outgoing_server(&api_server);
    within(60, "it is back", || is_ready(address(0, API_PORT)));
    api_server.reports_a_fallback(&["node-1", "container kube-apiserver was started", "undone.log"]);
    eventually("the restored server has passed its trial", || !api_server.status()["nodes"][0]["state"].is_object());
    api_server.plugin("logs", "").says(0, &["unknown flag: --no-such-flag"]);
    assert_eq!(api_server.process_ids()[1..], before[1..]);
    assert!(client.lost_nothing() < Duration::from_secs(10));

    let restored = api_server.process_ids();
    api_server.change(|spec| _ = spec["template"]["spec"]["containers"][0]["command"].as_array_mut().unwrap().pop());
    api_server.edit(json!({"strategy": {"rehearsal": null, "surge": null}}));
    api_server.settles();
    api_server.becomes("Degraded", "False");
    assert_eq!(api_server.process_ids(), restored);
}
