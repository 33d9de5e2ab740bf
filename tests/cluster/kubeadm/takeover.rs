//! Taking over all four components, and changing them.

use super::*;

const NAMES: [&str; 4] = ["kube-apiserver", "etcd", "kube-controller-manager", "kube-scheduler"];

/// `roll` sets a flag in each component.
fn is_safe(flags: [&str; 4], roll: impl FnOnce([&str; 4]) -> [Component; 4]) {
    let lab = lab_alone();
    let (servers, members) = (Witness::listening(API_PORT, 3), Witness::listening(2379, 3));
    let client = client_of_every_server();

    let components = roll(flags);
    components.iter().zip(flags).for_each(|(component, flag)| component.runs_everywhere_with(flag));

    assert!(client.lost_nothing() < slowed(10.0), "no API server took a write for that long");
    assert_eq!([servers.outages().len(), members.outages().len()], [3, 3]);
    assert_eq!(most_nodes_down([&servers, &members]), 1);
    let rows = lab.oc(&["get", "clusteroperator"]);
    println!("{rows}");
    for component in components {
        component.was_always_healthy();
        assert!(rows.contains(&format!("\n{} ", component.name)));
    }
}

// It must come first by name, to find kubeadm's own manifests.
#[test]
fn kubeadms_control_plane_is_taken_over_with_new_flags_under_a_writing_client() {
    let flags = [
        "--event-ttl=2h",
        "--quota-backend-bytes=4000000000",
        "--terminated-pod-gc-threshold=1000",
        "--profiling=false",
    ];
    is_safe(flags, |flags| {
        std::array::from_fn(|index| {
            let component = Component::named(NAMES[index]).applied_with(&[flags[index]]);
            // The guide's order.
            if component.name == "kube-apiserver" {
                component.settles();
            }
            component
        })
    });
}

#[test]
#[ignore = "slow: four rollouts"]
fn the_four_components_change_at_once_under_a_writing_client() {
    is_safe(["--v=1", "--max-txn-ops=256", "--v=1", "--v=1"], |flags| {
        let components = NAMES.map(Component::adopted);
        components.iter().zip(flags).for_each(|(component, flag)| component.add_flag(flag));
        components
    });
}
