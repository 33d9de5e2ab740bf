//! An API server that does not start, on a node whose kubelet has no other.

use super::*;

#[test]
fn a_node_whose_api_server_gets_a_bad_flag_restores_it_with_no_api() {
    let _lab = lab_alone();
    let api_server = Component::adopted("kube-apiserver");
    let kubelet = std::fs::read_to_string(on_node("node-1", "etc/kubernetes/kubelet.conf")).unwrap();
    assert!(kubelet.contains(&format!("server: https://{}", address(0, API_PORT))));
    let (before, client) = (api_server.process_ids(), client_of_every_server());

    api_server.edit(json!({"nodeTimeoutSeconds": 30}));
    api_server.add_flag("--no-such-flag");

    eventually("the first server is down", || !is_ready(address(0, API_PORT)));
    within(150, "it is back", || is_ready(address(0, API_PORT)));
    api_server.reports_a_fallback(&["node-1", "container kube-apiserver was started", "undone.log"]);
    assert!(undone_log("kube-apiserver", "node-1").contains("unknown flag: --no-such-flag"));
    assert_eq!(api_server.process_ids()[1..], before[1..]);
    assert!(client.lost_nothing() < slowed(10.0));

    let restored = api_server.process_ids();
    api_server.change(|spec| _ = spec["template"]["spec"]["containers"][0]["command"].as_array_mut().unwrap().pop());
    api_server.edit(json!({"nodeTimeoutSeconds": 300}));
    api_server.settles();
    api_server.becomes("Degraded", "False");
    assert_eq!(api_server.process_ids(), restored);
}
