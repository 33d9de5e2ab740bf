//! A surge or a rehearsal, with the operator, the installer or the node taken from under it.

use std::fs;

use crate::{shared::rehearsals::rehearsed, support::*};

/// Takes a rollout to each step in turn, and calls `fault` there.
fn at_each_step(web: &Set, fault: impl Fn()) {
    for step in 0..4 {
        let page = format!("step-{step}");
        let starts = || web.starts("node-1").iter().filter(|it| **it == page).count();
        let (signal, frozen) = (web.state_file("node-1", "go"), (step == 1).then(|| web.freeze_installers("node-1")));
        _ = fs::remove_file(&signal);
        let waits = ["true", "false", "[ $START != 1 ]", "false"][step];
        web.publish_with(&page, &format!("if {waits}; then {AWAITS_A_SIGNAL}; fi"));
        match step {
            0 => eventually("the second pod is starting", || starts() == 1),
            1 => drop(web.installer_on("node-1", &["Running"])),
            2 => eventually("the new pod is starting", || starts() == 2),
            _ => eventually("both pods serve", || web.processes() == [page.as_str(); 2]),
        }

        fault();
        drop(frozen);
        fs::write(&signal, "").unwrap();

        web.serves([&page, "", ""]);
        web.becomes("Ready", "True");
        web.ends_with_one_pod(&page);
    }
}

#[test]
fn no_request_fails_if_the_operator_is_killed_and_the_installer_deleted_at_any_step() {
    let web = lab_alone().sharing_set("surge-killed").with(json!({"minReadySeconds": 3})).rolled_out("v1");
    let caller = Caller::of_port(web.port);

    at_each_step(&web, || {
        INSTALLED.kill_the_leader();
        web.installers().iter().for_each(|pod| _ = api::force_delete_pod(pod));
    });

    assert_eq!(caller.failures(), 0);
}

#[test]
fn a_node_that_is_rebooted_at_any_step_ends_with_one_pod() {
    let web = lab_alone().sharing_set("surge-reboot").with(json!({"minReadySeconds": 3})).rolled_out("v1");

    at_each_step(&web, || web.lab.power_cycle("node-1"));

    assert!(web.never_was("Degraded"));
}

#[test]
fn a_node_with_no_memory_to_spare_gets_no_rehearsal_and_loses_no_pod_to_one() {
    let lab = lab_alone();
    let all = api::get("/api/v1/nodes/node-1")["status"]["allocatable"]["memory"].take();
    let share = text(&all).trim_end_matches("Ki").parse::<u64>().unwrap() * 2 / 5;
    let resources = json!({"requests": {"memory": format!("{share}Ki")}});
    let web = rehearsed("no-memory", &lab).0.with_container(json!({"resources": resources})).rolled_out("v1");
    let container = json!({"name": "idle", "image": "localhost/pause:1", "resources": resources});
    let spec = json!({"nodeName": "node-1", "hostNetwork": true, "containers": [container]});
    let bystander = lab.create(&web.own("pods"), json!({"metadata": {"name": "bystander"}, "spec": spec}));
    eventually("the bystander runs", || api::get(&bystander)["status"]["phase"] == "Running");

    web.publish("v2");

    web.warns_of("the rehearsal is left out: the node has no room for a second pod (OutOfmemory)");
    assert_eq!(api::get(&bystander)["status"]["phase"], "Running");
    web.serves(["v2", "", ""]);
}
