//! Operators that crash, freeze, or see the API through a bad connection.

use crate::support::*;

fn behind_a_proxy(purpose: &str) -> (Set, Proxy, LocalOperator) {
    let lab = lab_alone();
    let (proxy, operator) = LocalOperator::instead_of_the_installed_one(&lab, Fault::None);
    (lab.set(purpose).rolled_out("v1"), proxy, operator)
}

#[test]
fn an_operator_killed_around_its_writes_causes_no_extra_restart() {
    let (web, proxy, mut operator) = behind_a_proxy("killed");
    let done = || web.nodes_serving("v2") == 3 && web.condition("Ready")["status"] == "True";
    proxy.inject(Fault::Hang { writes: 0, after: false });
    web.publish("v2");

    // Each life makes one write. It dies in turn just after that one, and just before the next.
    let mut deaths = 0;
    while eventually("a write, or the end", || (proxy.strikes() > 0 || done()).then(|| !done())) {
        pause(0.1);
        operator.crash();
        deaths += 1;
        assert!(deaths < 200, "the rollout gets nowhere");
        proxy.inject(Fault::Hang { writes: deaths % 2, after: deaths % 2 == 0 });
        operator = LocalOperator::behind(&proxy);
    }

    assert!(deaths >= 9, "only {deaths} writes were interrupted");
    web.updates_once_and_in_turn_to("v2");
}

#[test]
fn lost_replies_and_throttling_cause_no_extra_restart() {
    let (web, proxy, _operator) = behind_a_proxy("flaky-api");

    for (fault, page) in [(Fault::LoseReplies, "v2"), (Fault::Throttle, "v3")] {
        web.count_restarts_from_now();
        proxy.inject(fault);
        web.publish(page);

        web.updates_once_and_in_turn_to(page);
        assert!(proxy.strikes() > 3);
    }
}

#[test]
fn the_budget_holds_when_watches_lag() {
    let (web, proxy, _operator) = behind_a_proxy("lag");
    proxy.inject(Fault::Lag { pods: 5, others: 1 });

    // The change reaches the operator while its watches still show the node as serving.
    web.make_unready("node-3");
    web.publish("v2");

    within(180, "the rollout ends", || web.nodes_serving("v2") == 3);
    web.updates_once_and_in_turn_to("v2");
}

#[test]
fn a_watch_that_stalls_without_closing_is_noticed_within_a_minute() {
    let (web, proxy, _operator) = behind_a_proxy("stall");
    proxy.stall_open_watches();

    web.make_unready("node-3");
    web.publish("v2");

    within(60, "the change is noticed", || web.status()["latestRevision"] == 2);
    web.updates_once_and_in_turn_to("v2");
}

#[test]
fn a_leader_frozen_past_its_lease_does_no_harm_when_it_wakes() {
    let (web, proxy, sleeper) = behind_a_proxy("two-leaders");
    let (_, frozen) = web.publish_frozen("v2");
    sleeper.signal("STOP");
    drop(frozen);

    let _successor = LocalOperator::behind(&proxy);
    eventually("the successor goes on", || web.nodes_restarted().len() == 2);
    sleeper.signal("CONT");

    web.updates_once_and_in_turn_to("v2");
}

#[test]
fn the_installer_ends_the_back_off_of_a_kubelet_that_is_too_new_to_heed_its_mirror_pod() {
    let lab = lab_alone();
    let _operator = LocalOperator::instead_of_the_installed_one(&lab, Fault::Kubelets("1.37.0"));
    let web = lab.set("deaf").rolled_out("v1");

    web.publish("v2");

    web.updates_once_and_in_turn_to("v2");
    for node in NODES {
        assert!(web.manifest_text(node).contains("staticpod.dev/nudge"), "{node}");
    }
    // The back-off is 10 s or more.
    assert!(web.witness.outages().iter().all(|(_, down, up)| *up - *down < Duration::from_secs(8)));
}
