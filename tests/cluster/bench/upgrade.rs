//! The same upgrade by kubeadm and by us. Each gets a new lab of three nodes, with a client behind its balancer.

use std::time::Instant;

use super::*;
use crate::kubeadm::upgrade::{NEW, take_the_control_plane_over};

/// Gives the requests that failed.
fn measure(what: &str, upgrade: impl FnOnce()) -> usize {
    verb(&["kubeadm-images", NEW]);
    let (caller, start) = (Caller::behind_the_balancer(), Instant::now());
    upgrade();
    let (time, failures) = (start.elapsed(), caller.failures());
    println!("\n{what}: {time:.0?}, and {failures} failed requests");
    failures
}

#[test]
#[ignore = "a benchmark"]
fn by_kubeadm() {
    let _lab = lab_alone();
    within(120, "kubeadm's pods are Ready", || {
        sh("kubectl wait -n kube-system pods --all --for condition=Ready").code == 0
    });
    // Like ours, it leaves etcd as it is.
    let flags =
        format!("--etcd-upgrade=false --certificate-renewal=false --patches {}/kubeadm/patches", LAB_DIR.display());
    let no_coredns = "--ignore-preflight-errors=CoreDNSUnsupportedPlugins,CoreDNSMigration";
    measure("kubeadm upgrade", || {
        for (node, command) in NODES.into_iter().zip([&format!("apply v{NEW} --yes {no_coredns}"), "node", "node"]) {
            sh(&format!("LAB_KUBERNETES={NEW} tests/lab/lab kubeadm {node} upgrade {command} {flags}")).ok();
        }
    });
    assert_eq!(sh("kubectl get -n kube-system pods -o jsonpath='{..spec..image}'").ok().matches(NEW).count(), 9);
}

#[test]
#[ignore = "a benchmark"]
fn by_the_operator() {
    let _lab = lab_alone();
    take_the_control_plane_over();
    let upgrade = || drop(sh(&format!("timeout 1500 kubectl staticpod upgrade {NEW} --yes")).ok());
    judge(&[("An upgrade: failed requests", measure("kubectl staticpod upgrade", upgrade) as f64, 0.0)]);
}
