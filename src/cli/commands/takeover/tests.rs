use super::*;
use crate::api::names;

/// What kubeadm writes that a takeover has to think about. The node's number ends its address.
fn kubeadms(program: Program, number: usize, network: &str) -> Value {
    let (node, ip) = (format!("node-{number}"), format!("{network}{number}"));
    let host = if ip.contains(':') { format!("[{ip}]") } else { ip.clone() };
    let mut command = vec![program.name().to_owned()];
    let flags = match program {
        Program::ApiServer => {
            format!("--advertise-address={ip} --etcd-servers=https://127.0.0.1:2379 --oidc-issuer-url=https://10.0.0.1")
        }
        Program::Etcd => {
            let joined = if number > 1 { ",node-1=https://10.0.0.1:2380 --initial-cluster-state=existing" } else { "" };
            format!(
                "--advertise-client-urls=https://{host}:2379 --initial-advertise-peer-urls=https://{host}:2380 --initial-cluster={node}=https://{host}:2380{joined} --name={node}"
            )
        }
        _ => "--leader-elect=true".into(),
    };
    command.extend(flags.split(' ').map(String::from));
    let probe = json!({"httpGet": {"host": if program == Program::ApiServer { &ip } else { "127.0.0.1" }, "path": "/livez", "port": 1}});
    let version = if program == Program::Etcd { "3.5.21-0" } else { "v1.33.4" };
    let container = json!({"name": "it", "image": format!("r.io/{}:{version}", program.name()), "command": command,
        "livenessProbe": probe, "terminationMessagePolicy": "File"});
    json!({"metadata": {"name": format!("{}-{node}", program.name()), "namespace": "kube-system", "annotations": {names::MIRROR: "1"}},
        "spec": {"nodeName": node, "hostNetwork": true, "dnsPolicy": "ClusterFirst", "containers": [container]}})
}

fn node(number: usize, network: &str) -> Node {
    let (name, ip) = (format!("node-{number}"), Some(format!("{network}{number}")));
    Node {
        facts: Facts { name, ip, labels: [(CONTROL_PLANE.into(), String::new())].into(), ..Facts::default() },
        ..Node::default()
    }
}

fn cluster(size: usize, network: &str) -> Survey {
    let pods = ORDER.into_iter().flat_map(|program| (1..=size).map(move |number| kubeadms(program, number, network)));
    Survey {
        nodes: (1..=size).map(|number| node(number, network)).collect(),
        pods: pods.collect(),
        sets: Vec::new(),
        kubeadms: json!({"etcd": {"local": {}}}),
    }
}

fn command(draft: &Draft) -> String {
    programs::words(&draft.object["spec"]["template"]["spec"]["containers"][0]).join(" ")
}

fn obstacles(survey: &Survey) -> String {
    drafts(survey, false).err().unwrap().join("\n")
}

#[test]
fn one_node_or_three_give_sets_that_suit_a_node_which_joins_later() {
    for (size, network) in [(1, "10.0.0."), (3, "10.0.0."), (1, "fd00::"), (3, "fd00::")] {
        let drafts = drafts(&cluster(size, network), false).unwrap();
        assert_eq!(Vec::from_iter(drafts.iter().map(|it| it.name)), ORDER.map(Program::name));
        assert!(
            drafts.iter().all(|it| it.nodes.len() == size && it.nodes.iter().all(|node| node.annotations.is_empty()))
        );
        assert_eq!(
            command(&drafts[1]),
            "etcd --advertise-client-urls=https://$(node.host):2379 --initial-advertise-peer-urls=https://$(node.host):2380 \
             --initial-cluster=$(node.name)=https://$(node.host):2380 --name=$(node.name) --initial-cluster-state=existing"
        );
        let server = command(&drafts[0]);
        assert!(
            server.contains("--advertise-address=$(node.ip) ") && server.contains("issuer-url=https://10.0.0.1 "),
            "{server}"
        );
        assert_eq!(server.matches(":2379").count(), if size == 1 { 1 } else { 4 });
        assert!(
            server.contains("--permit-port-sharing=true") && drafts[0].added.concat().contains("--permit-port-sharing")
        );
        assert!(!drafts[3].object.to_string().contains("ClusterFirst"));
    }
}

#[test]
fn a_lone_nodes_other_address_is_never_given_to_a_node_that_joins() {
    let survey = Survey { nodes: vec![node(1, "172.16.0.")], ..cluster(1, "10.0.0.") };
    for draft in &drafts(&survey, false).unwrap()[..2] {
        assert!(!command(draft).replace("issuer-url=https://10.0.0.1", "").contains("10.0.0.1"), "{}", command(draft));
        assert_eq!(Vec::from_iter(draft.nodes[0].annotations.values()), ["10.0.0.1"]);
    }
}

#[test]
fn an_external_etcd_and_a_flag_that_is_set_are_left_alone() {
    let mut survey = cluster(3, "10.0.0.");
    survey.pods.retain(|pod| !pod["metadata"]["name"].as_str().unwrap().starts_with("etcd"));
    assert!(obstacles(&survey).starts_with("etcd: no node shows its static pod"));
    survey.kubeadms = json!({"etcd": {"external": {}}});
    survey
        .pods
        .iter_mut()
        .take(3)
        .for_each(|pod| flags::put(&mut pod["spec"]["containers"][0], "shutdown-delay-duration", "70s"));
    let drafts = drafts(&survey, false).unwrap();
    assert_eq!((drafts.len(), command(&drafts[0]).matches(":2379").count()), (3, 1));
    assert!(command(&drafts[0]).contains("=70s") && !command(&drafts[0]).contains("=3s"));
}

#[test]
fn what_one_set_cannot_express_is_named_and_no_set_is_made() {
    let changed = |change: &dyn Fn(&mut Survey)| {
        let mut survey = cluster(3, "10.0.0.");
        change(&mut survey);
        obstacles(&survey)
    };
    let mount = changed(&|it| it.pods[1]["spec"]["volumes"] = json!([{"name": "audit", "hostPath": {"path": "/a"}}]));
    assert!(mount.contains("kube-apiserver: one set cannot express") && mount.contains("volumes"), "{mount}");
    assert!(
        changed(&|it| it.pods[11]["spec"]["containers"][0]["image"] = json!("r.io/kube-scheduler:v1.34.3"))
            .contains("node-3 has r.io")
    );
    assert!(changed(&|it| drop(it.pods.remove(4))).contains("etcd: node-2 shows no such static pod"));
    assert!(changed(&|it| it.nodes[0].not_ready = Some(String::new())).contains("node-1 is not Ready"));
    assert!(
        changed(&|it| flags::put(&mut it.pods[3]["spec"]["containers"][0], "force-new-cluster", "true"))
            .contains("drop the other")
    );
    assert!(changed(&|it| it.nodes.clear()).contains("no node has the label"));
}
