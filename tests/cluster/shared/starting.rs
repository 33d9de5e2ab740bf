//! How soon a new pod starts, and how soon it is given up when it cannot.

use crate::support::*;

#[test]
fn a_container_that_is_never_made_fails_as_soon_as_one_that_crashes() {
    let lab = lab();
    // containerd gives the first reason for a container with no command, as CRI-O does for a wrong one.
    let faults = [
        (json!({"command": null}), ["could not start: CreateContainerError", "no command specified"]),
        (
            json!({"securityContext": {"runAsNonRoot": true}}),
            ["could not start: CreateContainerConfigError", "runAsNonRoot"],
        ),
    ];
    let sets = faults.each_ref().map(|_| lab.set("unmade").on_one_node().with_the_default_times().created());
    for (web, (container, _)) in sets.iter().zip(&faults) {
        web.becomes("Ready", "True");
        web.edit_container(container.clone());
    }

    for (web, (_, words)) in sets.iter().zip(&faults) {
        web.is_degraded("RevisionFailed", words);
        web.serves(["v1", "", ""]);
    }
}

#[test]
fn a_kubelet_that_hears_no_nudge_from_the_api_is_spared_its_back_off_all_the_same() {
    let web = lab()
        .set("unheard")
        .with(json!({"strategy": {"localFallback": true}, "driftPolicy": "Report"}))
        .rolled_out("v1");
    let is_a_nudge =
        format!("request.namespace == '{}' && !request.userInfo.username.startsWith('system:node:')", web.name);
    web.lab.deny(&web.name, ("UPDATE", "pods"), &is_a_nudge, "unheard");

    web.publish("v2");

    within(180, "the rollout ends", || web.nodes_serving("v2") == 3);
    web.updates_once_and_in_turn_to("v2");
    let shortest = web.witness.outages().iter().map(|(_, down, up)| *up - *down).min().unwrap();
    assert!(shortest < Duration::from_secs(9), "each node waited out the back-off: {shortest:?}");
    // The manifest that was written again is still ours, and an edit of it still shows.
    assert!(web.never_was("Degraded"));
    web.write_manifest("node-1", &web.manifest_text("node-1").replace(r#""labels": {"#, r#""labels": {"by": "hand","#));
    web.says("Ready", &["node-1", "was edited"]);
}
