//! The examples, the guards and the upgrade, on a control plane that kubeadm wrote. `tests/run` says which modules share a lab.

mod balancer;
mod certificates;
mod drift;
mod encryption;
mod etcd_versions;
mod external_etcd;
mod fallback;
mod guards;
pub mod lone;
mod mistakes;
mod one_node;
mod replacement;
mod restart_times;
mod restore;
mod takeover;
pub mod upgrade;

use std::net::SocketAddr;

use crate::support::*;

const API_PORT: u16 = 6443;

fn api_servers() -> impl Iterator<Item = SocketAddr> {
    (0..nodes().len()).map(|node| address(node, API_PORT))
}

/// The tests ask through the lab's balancer, which learns up to a second late that a server is ready.
#[track_caller]
fn the_balancer_knows() {
    eventually("the balancer knows", || sh("kubectl get sps").code == 0);
}

#[track_caller]
fn the_api_is_back(seconds: u64) {
    within(seconds, "every API server is ready", || api_servers().all(is_ready));
    the_balancer_knows();
}

fn client_of_every_server() -> Client {
    Client::writing_through(api_servers())
}

fn rewrite_kubeadms_settings(rewrite: impl FnOnce(&str) -> String) {
    let path = "/api/v1/namespaces/kube-system/configmaps/kubeadm-config";
    let settings = rewrite(text(&api::get(path)["data"]["ClusterConfiguration"]));
    api::patch(path, json!({"data": {"ClusterConfiguration": settings}}));
}
