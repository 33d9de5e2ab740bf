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

/// With only what is in that folder: its plugin, and its operator's image and chart. The source is gone by the rollout.
fn is_installed_and_does_a_rollout(source: &str, install_from: &str, folder: &str) {
    let (lab, tag) = (lab(), format!("from-{source}"));
    // With no optimisation, the dependencies are those that `cargo test` has built.
    let there = |command: &str| {
        let cargo = concat!("CARGO_TARGET_DIR=", env!("CARGO_TARGET_TMPDIR"), "/.. IMAGE_PROFILE=dev");
        sh(&format!("cd {folder}; export {cargo} PATH={folder}/installed/bin:$PATH; {command}"))
    };
    there(&format!("cargo install --locked --debug --root installed {install_from}")).ok();
    there(&format!("deploy/build-image $OPERATOR_IMAGE:{tag} {tag}.tar")).ok();
    lab.run(&["load", &format!("{folder}/{tag}.tar")]);
    let values = format!("--set image.repository=$OPERATOR_IMAGE,image.tag={tag},replicas=1");
    there(&format!("helm upgrade --install static-pod-operator deploy/helm --namespace kube-system --wait {values}"))
        .ok();
    eventually("only that operator is left", || {
        INSTALLED.pods().iter().all(|pod| text(&pod["spec"]["containers"][0]["image"]).ends_with(&tag))
    });
    there("cp deploy/examples/etcd.yaml installed").ok();
    sh(&format!("find {folder} -mindepth 1 -maxdepth 1 ! -name installed -exec rm -r {{}} +")).ok();
    there("command -v kubectl-staticpod").says(0, &[folder]);
    there("kubectl staticpod lint installed/etcd.yaml").says(0, &["0 errors"]);
    let crd = there("static-pod-operator crds installed; cat installed/staticpodsets.yaml").ok();
    assert_eq!(crd, include_str!("../../crds/staticpodsets.yaml"));

    let web = lab.set(source).on_one_node().with_the_default_times().rolled_out("v1");
    web.publish("v2");
    there(&format!("kubectl staticpod status {} --timeout 150s", web.name)).says(0, &["is Ready"]);
    web.serves(["v2", "", ""]);
    there(&format!("kubectl staticpod undo {0}; kubectl staticpod status {0} --timeout 150s", web.name)).ok();
    web.serves(["v1", "", ""]);
    let installers = web.installers.ever();
    assert!(
        !installers.is_empty()
            && installers.iter().all(|it| text(&it["spec"]["containers"][0]["image"]).ends_with(&tag))
    );
}

#[test]
#[ignore = "slow: a build"]
fn what_is_installed_from_a_git_url_does_a_rollout() {
    let folder = tempfile::tempdir().unwrap();
    let (clone, url) = (format!("{}/clone", folder.path().display()), concat!("file://", env!("CARGO_MANIFEST_DIR")));
    sh(&format!("git clone --quiet {url} {clone}")).ok();
    is_installed_and_does_a_rollout("git", &format!("--git {url} --rev \"$(git rev-parse HEAD)\""), &clone);
}

#[test]
#[ignore = "slow: a build"]
fn what_is_installed_from_a_package_does_a_rollout() {
    let folder = tempfile::tempdir().unwrap();
    let (root, name) = (folder.path().display(), concat!("static-pod-operator-", env!("CARGO_PKG_VERSION")));
    sh(&format!("cargo package --locked --allow-dirty --no-verify --target-dir {root}; tar -xf {root}/package/{name}.crate -C {root}")).ok();
    is_installed_and_does_a_rollout("package", "--path .", &format!("{root}/{name}"));
}
