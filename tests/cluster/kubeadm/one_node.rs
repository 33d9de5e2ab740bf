//! A cluster with one API server and one etcd. The tests run by name, and the first needs kubeadm's own manifests.

use super::*;

fn recovers_from_a_bad_flag(flag: &str, during_the_trial: impl FnOnce(&Lab)) {
    let lab = lab_alone();
    let api_server = Component::adopted("kube-apiserver");
    let answers = || Witness::listening(API_PORT, 1);

    api_server.change_nothing_beside_it();
    let server = answers();
    api_server.add_flag(flag);
    eventually("the API is gone", || !server.outages().is_empty());
    during_the_trial(&lab);

    within(240, "the API is back", || server.pages() == ["up"] && is_ready(address(0, API_PORT)));
    api_server.reports_a_fallback(&["node-1", "undone.log"]);
    api_server.plugin("logs", "").says(0, &[&format!("unknown flag: {flag}")]);
    api_server.applied().settles();
}

#[test]
#[ignore = "slow: a lab of its own"]
fn an_imported_etcd_starts_once_though_its_kubelet_hangs_on_the_api_meanwhile() {
    let (_lab, etcd) = (lab_alone(), Component::named("etcd"));
    let starts = || {
        let log = log_of("node-1");
        let is_a_start = |line: &&str| line.contains("RunPodSandbox for") && line.contains("returns sandbox id");
        log.lines().filter(is_a_start).filter(|line| line.contains("Name:etcd-node-1,")).count()
    };
    let (before, member) = (starts(), Witness::listening(2379, 1));

    let set = sh("kubectl staticpod import --from-pods etcd").says(0, &["localFallback: true"]).out;
    sh_with("kubectl apply -f -", &set).ok();

    etcd.settles();
    println!("Away: {:.1?}", Vec::from_iter(member.outages().iter().map(|(_, down, up)| *up - *down)));
    assert_eq!(starts() - before, 1);
}

#[test]
#[ignore = "slow: a lab of its own"]
fn the_only_api_server_is_restored() {
    recovers_from_a_bad_flag("--no-such-flag", |_| ());
}

#[test]
#[ignore = "slow: a lab of its own"]
fn the_only_api_server_is_restored_after_a_power_cut_in_the_trial() {
    recovers_from_a_bad_flag("--nor-this-flag", |lab| lab.power_cycle("node-1"));
}
