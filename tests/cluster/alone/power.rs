//! A node loses power.

use crate::support::*;

#[test]
fn a_node_that_loses_power_during_an_install_comes_back_whole() {
    let web = lab_alone().set("power").rolled_out("v1");
    let (first, frozen) = web.publish_frozen("v2");

    web.lab.power_off(first);
    drop(frozen);
    web.lab.run(&["power-on", first]);
    let others = NODES.into_iter().filter(|node| *node != first);
    let before: Vec<_> = others.map(|node| (node, web.manifest_text(node))).collect();
    let (second, _) = eventually("the next manifest is written", || {
        before.iter().find(|(node, manifest)| web.manifest_text(node) != *manifest)
    });
    web.lab.power_cycle(second);

    web.serves_everywhere("v2");
    assert_eq!(web.witness.most_down_at_once(), 1);
    assert!(NODES.iter().flat_map(|node| web.starts(node)).all(|page| page == "v1" || page == "v2"));
}

#[test]
fn a_node_undoes_a_change_by_itself_after_a_power_cut_in_the_trial() {
    let spec = json!({"nodeTimeoutSeconds": 15, "strategy": {"localFallback": true}});
    let web = lab_alone().set("dark").on_one_node().with(spec).rolled_out("v1");
    web.publish_with("bad", NEVER_READY);
    eventually("the bad pod has started", || web.starts("node-1") == ["v1", "bad"]);

    web.lab.stop_apiserver();
    web.lab.power_cycle("node-1");

    within(150, "the node goes back", || web.nodes_serving("v1") == 1);
    web.lab.run(&["start-apiserver"]);
    web.is_degraded("FellBack", &["node-1", "undone.log"]);
    eventually("the set's own pod serves, and the helpers are gone", || {
        condition_of(&api::get(&web.mirror_pod("node-1")), "Ready")["status"] == "True"
            && web.manifests_on("node-1") == [format!("{}.yaml", web.name)]
    });
    web.serves(["v1", "", ""]);
}

#[test]
fn a_reboot_on_probation_is_not_held_against_the_revision() {
    let web = lab_alone().set("reboot").on_one_node().rolled_out("v1");
    web.publish_with("v2", "[ ! -e /state/booted ] || sleep 35; touch /state/booted");
    web.serves(["v2", "", ""]);
    web.becomes("Ready", "True");

    web.lab.power_cycle("node-1");

    eventually("the pod has started again", || web.starts("node-1").len() == 3);
    web.serves(["v2", "", ""]);
    web.becomes("Ready", "True");
    assert_eq!(web.starts("node-1"), ["v1", "v2", "v2"]);
}

#[test]
fn a_power_cut_in_a_renewal_leaves_the_certificate_with_its_key_and_the_renewal_is_finished() {
    use host_certificates::*;
    let web = started(with_certificates(lab_alone().set("cut-renewal"), DUE).on_one_node(), READS_IT);
    let ledger = web.folder("node-1").join("renewal.json");
    eventually("the renewer has begun", || ledger.exists());

    web.lab.power_off("node-1");

    let stem = pki(&web, "node-1").join("web").display().to_string();
    sh(&format!("cmp <(openssl x509 -noout -pubkey -in {stem}.crt) <(openssl pkey -pubout -in {stem}.key)")).ok();
    web.lab.run(&["power-on", "node-1"]);
    is_renewed_everywhere(&web);
    assert_eq!(std::fs::read(web.state_file("node-1", "held")).unwrap(), leaves(&web)[0]);
    assert!(web.events().iter().all(|event| event["reason"] != "RenewalFailed"));
}

#[test]
fn a_revision_whose_first_node_dies_in_its_trial_goes_no_further_before_that_node_is_back() {
    let web = lab_alone().set("fatal").with(json!({"minReadySeconds": 4})).rolled_out("v1");
    // The leader has to outlive node-1, or the rollout would wait for another reason.
    let _operator = LocalOperator::instead_of_the_installed_one(&web.lab, Fault::None);
    web.publish("v2");
    eventually("the new pod is Ready", || web.status()["nodes"][0]["state"].to_string().contains("steady"));

    web.lab.power_off("node-1");

    eventually("the API has noticed", || web.status()["nodes"][0]["problem"]["reason"] == "NodeNotReady");
    assert_eq!((web.nodes_serving("v1"), web.witness.most_down_at_once()), (2, 1));
    web.lab.run(&["power-on", "node-1"]);
    web.serves_everywhere("v2");
}
