//! A new minor version of Kubernetes. Its lab starts at the older one.

use std::collections::BTreeSet;

use super::*;

const OLD: &str = "1.33.4";
const NEW: &str = "1.34.3";

/// Asks the running programs themselves.
fn versions(lab: &Lab, component: &Component) -> Vec<String> {
    let ask = |(node, process)| lab.run(&["exec", node, &format!("/proc/{process}/exe"), "--version"]);
    NODES.into_iter().zip(component.process_ids()).map(ask).collect()
}

#[test]
#[ignore = "slow: six rollouts"]
fn kubernetes_is_upgraded_while_installers_are_deleted_and_a_client_writes() {
    let lab = lab_alone();
    let components = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"].map(Component::adopted);
    lab.run(&["load-kubernetes", NEW]);
    let (servers, client) = (Witness::listening(API_PORT, 3), client_of_every_server());

    for component in &components {
        assert_eq!(component.reported_version(), OLD);
        assert!(versions(&lab, component).iter().all(|version| version.contains(OLD)));
        component.change(|spec| {
            spec["version"] = json!(NEW);
            spec["template"]["spec"]["containers"][0]["image"] = json!(format!("localhost/{}:v{NEW}", component.name));
        });

        let mut deleted = BTreeSet::new();
        within(400, "the row has the new version", || {
            // The first try of each attempt, so that the rollout can end.
            for pod in component.installers().iter().filter(|pod| name_of(pod).ends_with("-1")) {
                if !deleted.contains(name_of(pod)) && api::force_delete_pod(pod) {
                    deleted.insert(name_of(pod).to_owned());
                }
            }
            component.reported_version() == NEW
        });

        assert!(versions(&lab, component).iter().all(|version| version.contains(NEW)));
        assert!(deleted.len() >= 3, "only these were deleted: {deleted:?}");
        component.settles();
    }

    assert!(client.lost_nothing() < Duration::from_secs(10));
    assert_eq!(servers.outages().len(), 0);
    components.iter().for_each(Component::was_always_healthy);
    println!("{}", lab.oc(&["get", "clusteroperator"]));
}
