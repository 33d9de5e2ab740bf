//! Taking over all four components, and changing them.

use super::*;

#[test]
fn the_control_plane_is_taken_over_and_changed_under_a_writing_client() {
    let lab = lab_alone();
    let (servers, members) = (Witness::listening(API_PORT, 3), Witness::listening(2379, 3));
    let client = client_of_every_server();

    let api_server = Component::adopted("kube-apiserver");
    let [etcd, manager, scheduler] =
        ["etcd", "kube-controller-manager", "kube-scheduler"].map(|name| Component::named(name).applied());
    let changes = [
        (&api_server, "--event-ttl=2h"),
        (&etcd, "--quota-backend-bytes=4000000000"),
        (&manager, "--terminated-pod-gc-threshold=1000"),
        (&scheduler, "--profiling=false"),
    ];
    changes.iter().for_each(|(component, _)| component.settles());
    changes.iter().for_each(|(component, flag)| component.add_flag(flag));
    changes.iter().for_each(|(component, flag)| component.runs_everywhere_with(flag));

    assert!(client.lost_nothing() < slowed(10.0), "no API server took a write for that long");
    assert_eq!([servers.outages().len(), members.outages().len()], [6, 6]);
    assert_eq!(most_nodes_down([&servers, &members]), 1);
    let rows = lab.oc(&["get", "clusteroperator"]);
    println!("{rows}");
    for (component, _) in changes {
        component.was_always_healthy();
        assert!(rows.contains(&format!("\n{} ", component.name)));
    }
}
