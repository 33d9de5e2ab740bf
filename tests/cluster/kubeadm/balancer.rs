//! haproxy and keepalived in front of the API servers.

use std::net::SocketAddr;

use super::*;

const BALANCER_PORT: u16 = 8443;

fn balancer(lab: &Lab) -> [Component; 2] {
    lab.run(&["load-balancer-images"]);
    ["haproxy", "keepalived"].map(Component::adopted)
}

fn reconfigure(component: &Component, key: &str, from: &str, to: &str) {
    let path = component.own(&format!("configmaps/{}", component.name));
    let config = text(&api::get(&path)["data"][key]).to_owned();
    assert!(config.contains(from));
    api::patch(&path, json!({"data": {key: config.replace(from, to)}}));
}

#[test]
#[ignore = "slow: four rollouts"]
fn a_client_of_the_virtual_ip_writes_on_while_both_configurations_change() {
    let lab = lab_alone();
    let components = balancer(&lab);
    let virtual_ip = SocketAddr::from(([10, 231, 0, 100], BALANCER_PORT));
    eventually("the virtual IP answers", || is_ready(virtual_ip));
    let (before, client) = (components.each_ref().map(Component::process_ids), Client::writing_through([virtual_ip]));

    reconfigure(&components[0], "haproxy.cfg", "maxconn 4000", "maxconn 3000");
    reconfigure(&components[1], "keepalived.conf", "timeout 3", "timeout 4");

    for (component, before) in components.iter().zip(before) {
        within(400, "each process is a new one", || component.process_ids().iter().zip(&before).all(|(a, b)| a != b));
        component.settles();
        assert!(component.never_was("Degraded"));
    }
    assert!(client.lost_nothing() < Duration::from_secs(10));
}

#[test]
#[ignore = "slow: it waits for the fallback"]
fn a_node_whose_kubelet_is_behind_a_broken_haproxy_restores_it_with_no_api() {
    let lab = lab_alone();
    let [haproxy, _] = balancer(&lab);
    for node in NODES {
        lab.run(&["point-kubelet", node, &format!("127.0.0.1:{BALANCER_PORT}")]);
    }
    pause(10.0);
    haproxy.settles();
    let before = haproxy.process_ids();

    reconfigure(&haproxy, "haproxy.cfg", "mode tcp", "mode nonsense");
    haproxy.is_degraded("CheckFailed", &["node-1"]);
    assert_eq!(haproxy.process_ids(), before);
    haproxy.edit(json!({"checks": null}));

    eventually("the first balancer is down", || !is_ready(address(0, BALANCER_PORT)));
    within(150, "it is back", || is_ready(address(0, BALANCER_PORT)));
    haproxy.reports_a_fallback(&["node-1", "undone.log"]);
    haproxy.plugin("logs", "").says(0, &["unknown proxy mode 'nonsense'"]);
    assert_eq!(haproxy.process_ids()[1..], before[1..]);
    haproxy.applied().becomes("Degraded", "False");
}
