//! Other ways to install. They have a lab of one node to themselves, whose operator Helm has installed.

use crate::support::*;

#[test]
#[ignore = "slow: it has a lab of its own"]
fn helm_upgrades_and_uninstalls_with_no_restart() {
    let web = lab().set("helm").rolled_out("v1");
    let install = |values: &str| web.lab.run(&["install-with-helm", "--set", values]);
    let uninstall = || sh("helm uninstall static-pod-operator --namespace kube-system --wait").ok();
    let row = format!("{}/{}", api::CLUSTER_OPERATORS, web.name);
    eventually("the set has its row", || api::get(&row).is_object());

    install("logFormat=json");
    eventually("the log is JSON", || {
        sh("kubectl logs -n static-pod-operator deployment/static-pod-operator | jq -e .level").code == 0
    });
    uninstall();
    assert!(api::get("/api/v1/namespaces/static-pod-operator").is_null());
    assert!(api::get(&web.path()).is_object() && api::get(&row).is_object());

    install("replicas=1");
    install("logLevel=debug");
    web.becomes("Ready", "True");
    web.is_untouched();
}

#[test]
#[ignore = "slow: it has a lab of its own"]
fn a_node_pulls_the_image_that_skopeo_pushed_to_a_registry() {
    let lab = lab();
    // containerd speaks plain HTTP to its own machine only.
    let (on_the_node, image) = ("exec nsenter --net=/run/netns/spo-node-1", "127.0.0.1:5000/static-pod-operator:0.1.0");
    let folder = tempfile::tempdir().unwrap();
    let config = json!({"version": 0.1, "http": {"addr": "127.0.0.1:5000"}, "storage": {"filesystem": {"rootdirectory": folder.path()}}});
    let _registry = start(&format!("{on_the_node} docker-registry serve /dev/stdin &>/dev/null"), &config.to_string());
    eventually("the registry listens", || {
        sh(&format!("{on_the_node} busybox wget -qO- http://127.0.0.1:5000/v2/")).code == 0
    });

    sh(&format!("{on_the_node} skopeo --insecure-policy copy --dest-tls-verify=false docker-archive:$OPERATOR_ARCHIVE docker://{image}")).ok();
    let container = json!({"name": "pulled", "image": image, "imagePullPolicy": "Always", "args": ["--version"]});
    let spec = json!({"hostNetwork": true, "restartPolicy": "Never", "containers": [container]});
    let pod = lab.create("/api/v1/namespaces/default/pods", json!({"metadata": {"name": "pulled"}, "spec": spec}));

    eventually("it has run", || api::get(&pod)["status"]["phase"] == "Succeeded");
    sh("kubectl logs pulled").says(0, &[concat!("static-pod-operator ", env!("CARGO_PKG_VERSION"))]);
}

#[test]
#[ignore = "slow: two builds"]
fn cargo_installs_working_programs_from_git_and_from_a_package() {
    let folder = tempfile::tempdir().unwrap();
    let (root, name) = (folder.path().display(), concat!("static-pod-operator-", env!("CARGO_PKG_VERSION")));
    // With no optimisation, the dependencies are those that `cargo test` has built.
    let install = format!("cargo install --locked --debug --target-dir {}/..", env!("CARGO_TARGET_TMPDIR"));
    sh(&format!("{install} --root {root}/git --git \"file://$PWD\" --rev \"$(git rev-parse HEAD)\"")).ok();
    sh(&format!("cargo package --locked --allow-dirty --no-verify --target-dir {root}; tar -xf {root}/package/{name}.crate -C {root}")).ok();
    sh(&format!("{install} --root {root}/crate --path {root}/{name}; rm -r {root}/{name}")).ok();

    for source in ["git", "crate"] {
        let there = |command: &str| format!("cd {root}/{source}; PATH=$PWD/bin:$PATH; {command}");
        sh_with(&there("kubectl staticpod lint -"), include_str!("../../deploy/examples/etcd.yaml"))
            .says(0, &["0 errors"]);
        sh(&there("kubectl staticpod status")).ok();
        assert_eq!(
            sh(&there("static-pod-operator crds .; cat staticpodsets.yaml")).ok(),
            include_str!("../../crds/staticpodsets.yaml")
        );
    }
}
