//! Bringing in an encryption key, which takes two edits in strict order.

use super::*;

fn providers(order: [&str; 2]) -> Value {
    let provider = |name| match name {
        "identity" => json!({"identity": {}}),
        key => {
            json!({"secretbox": {"keys": [{"name": key, "secret": "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="}]}})
        }
    };
    let resources = json!([{"resources": ["secrets"], "providers": order.map(provider)}]);
    let config =
        json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration", "resources": resources});
    json!({"metadata": {"name": "encryption"}, "stringData": {"config.yaml": config.to_string()}})
}

/// Runs the guide's own commands.
fn await_the_edit() {
    sh(&from_the_manual("docs/kubeadm.md", ".status.inputs")).ok();
}

#[test]
#[ignore = "slow: three rollouts"]
fn a_script_can_wait_for_a_new_key_to_reach_every_server_before_it_promotes_it() {
    let lab = lab_alone();
    let api_server = Component::adopted("kube-apiserver");
    let secret = api_server.own("secrets/encryption");
    api::create(&api_server.own("secrets"), providers(["identity", "old"]));
    api_server.mount_secret("encryption", &["--encryption-provider-config=/etc/encryption/config.yaml"]);
    api_server.settles();
    let (generation, before) =
        (api::get(&api_server.path())["metadata"]["generation"].take(), api_server.process_ids());

    api::patch(&secret, providers(["identity", "new"]));
    await_the_edit();

    for ((node, process), earlier) in NODES.iter().zip(api_server.process_ids()).zip(before) {
        let config = lab.run(&["exec", node, "cat", &format!("/proc/{process}/root/etc/encryption/config.yaml")]);
        assert!(process != earlier && config.contains(r#""name":"new""#), "{node} lacks the key");
    }
    api::patch(&secret, providers(["new", "identity"]));
    await_the_edit();
    api::create("/api/v1/namespaces/default/secrets", json!({"metadata": {"name": "sealed"}}));
    assert!(
        lab.run(&["etcdctl", "node-1", "get", "/registry/secrets/default/sealed"]).contains("k8s:enc:secretbox:v1:new")
    );
    assert_eq!(api::get(&api_server.path())["metadata"]["generation"], generation);
}
