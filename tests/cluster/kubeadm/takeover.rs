//! Taking over all four components, and changing them. The tests run by name, and the first two need
//! kubeadm's own manifests.

use super::*;

const NAMES: [&str; 4] = ["kube-apiserver", "etcd", "kube-controller-manager", "kube-scheduler"];

/// `roll` sets a flag in each component. Only a server that shares its port already can surge.
fn is_safe(flags: [&str; 4], surges: bool, roll: impl FnOnce([&str; 4]) -> [Component; 4]) {
    let lab = lab_alone();
    let (servers, members) = (Witness::listening(API_PORT, 3), Witness::listening(2379, 3));
    let (client, processes) = (client_of_every_server(), processes_of("kube-apiserver", 0.25));

    let components = roll(flags);
    components.iter().zip(flags).for_each(|(component, flag)| component.runs_everywhere_with(flag));

    assert!(client.lost_nothing() < Duration::from_secs(10), "no API server took a write for that long");
    assert_eq!([servers.outages().len(), members.outages().len()], [if surges { 0 } else { 3 }, 3]);
    assert_eq!(most_nodes_down([&servers, &members]), 1);
    // With its own server gone, a kubelet hears no nudge from the API, and its back-off is 10 s or more.
    let gaps: Vec<_> = processes.outages().iter().map(|(_, down, up)| *up - *down).collect();
    println!("With no API server's process: {gaps:.1?}");
    assert!(gaps.iter().sum::<Duration>() < Duration::from_secs(24), "{gaps:?}");
    trusts_the_nodes_public_cas(&lab, &components[0]);
    let rows = lab.oc(&["get", "clusteroperator"]);
    println!("{rows}");
    for component in components {
        component.was_always_healthy();
        assert!(!component.status()["warnings"].to_string().contains("the rehearsal is left out"));
        assert!(rows.contains(&format!("\n{} ", component.name)));
    }
}

/// Each link of the node's /etc/ssl/certs leads to a file inside the container too.
fn trusts_the_nodes_public_cas(lab: &Lab, server: &Component) {
    let root = format!("/proc/{}/root", server.process_ids()[0]);
    let script = r#"for link in /etc/ssl/certs/*; do
        file=$(realpath "$link"); [ -e "$0$file" ] && echo "found $file" || echo "lacks $file"; done"#;
    let files = lab.run(&["exec", "node-1", "sh", "-c", script, &root]);
    assert!(files.contains("found /usr/") && !files.contains("lacks"), "{files}");
}

#[test]
fn imported_manifests_and_mirror_pods_render_to_the_pods_that_kubeadm_wrote() {
    let _lab = lab_alone();
    for name in NAMES {
        let files =
            NODES.map(|node| on_node(node, &format!("etc/kubernetes/manifests/{name}.yaml")).display().to_string());
        let written = files
            .each_ref()
            .map(|file| serde_saphyr::from_str::<Value>(&std::fs::read_to_string(file).unwrap()).unwrap());
        let mirrors = NODES.map(|node| api::get(&format!("/api/v1/namespaces/kube-system/pods/{name}-{node}")));
        for (source, pods) in [(files.join(" "), written), (format!("--from-pods {name}"), mirrors)] {
            let set = sh(&format!("kubectl staticpod import {source}")).says(0, &["existingManifest: Require"]).out;
            sh(&set.lines().filter_map(|line| line.strip_prefix("#   ")).collect::<Vec<_>>().join("\n")).ok();
            for (node, mut pod) in NODES.into_iter().zip(pods) {
                let files = sh_with(&format!("kubectl-staticpod render - --node {node} -o json"), &set).json();
                let rendered: Value = serde_saphyr::from_str(text(&files[0]["text"])).unwrap();
                api::merge(&mut pod, json!({"spec": {"nodeName": null}}));
                assert_eq!(rendered["spec"], pod["spec"], "{name} on {node}");
                for (key, value) in pod["metadata"]["annotations"].as_object().into_iter().flatten() {
                    assert!(
                        key.starts_with("kubernetes.io/config.") || rendered["metadata"]["annotations"][key] == *value
                    );
                }
            }
        }
    }
}

#[test]
fn kubeadms_control_plane_is_taken_over_with_new_flags_under_a_writing_client() {
    let flags = [
        "--event-ttl=2h",
        "--quota-backend-bytes=4000000000",
        "--terminated-pod-gc-threshold=1000",
        "--profiling=false",
    ];
    is_safe(flags, false, |flags| {
        std::array::from_fn(|index| {
            let component = Component::named(NAMES[index]).applied_with(&[flags[index]]);
            // The guide's order.
            if component.name == "kube-apiserver" {
                let behind_it = "nsenter --net=/run/netns/spo-control kubectl staticpod status kube-apiserver --server 10.231.0.11:6443";
                sh(&format!("{behind_it} --timeout 10m")).says(0, &["Waiting for the API", "is Ready: 3 of 3"]);
            }
            component
        })
    });
}

#[test]
#[ignore = "slow: four rollouts"]
fn the_four_components_change_at_once_under_a_writing_client() {
    is_safe(["--v=1", "--max-txn-ops=256", "--v=1", "--v=1"], true, |flags| {
        let components = NAMES.map(Component::adopted);
        components.iter().zip(flags).for_each(|(component, flag)| component.add_flag(flag));
        components
    });
}
