//! A kubelet that lets a pod use an image only if that pod could have pulled it, as all do from 1.35.

use std::fs;

use crate::support::*;

/// containerd speaks plain HTTP to its own machine only.
const REGISTRY: &str = "127.0.0.1:5000";
const ON_THE_NODE: &str = "exec nsenter --net=/run/netns/spo-node-1";
/// The user lab, with the password lab.
const USERS: &str = "lab:$2b$04$UpxAb8dhw8NElyzZq3X5MOMsau0gVR8TY8aIRgYGibeAXo2U7TisO";
const OURS: &str = "/api/v1/namespaces/static-pod-operator";

fn check_pull_rights(lab: &Lab) {
    let flags = on_node("node-1", "kubelet-flags");
    lab.afterwards_run(&["signal", "node-1", "kubelet", "TERM"]);
    fs::write(&flags, "--feature-gates=KubeletInUserNamespace=true,KubeletEnsureSecretPulledImages=true\n").unwrap();
    lab.afterwards(move || fs::remove_file(flags).unwrap());
    lab.run(&["signal", "node-1", "kubelet", "TERM"]);
}

/// Gives a pull secret for it.
fn private_registry(lab: &Lab) -> Value {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("users"), USERS).unwrap();
    let config = json!({"version": 0.1, "http": {"addr": REGISTRY}, "storage": {"inmemory": {}},
        "auth": {"htpasswd": {"realm": "lab", "path": folder.path().join("users")}}});
    let server = start(&format!("{ON_THE_NODE} docker-registry serve /dev/stdin &>/dev/null"), &config.to_string());
    lab.afterwards(move || drop((server, folder)));
    eventually("the registry listens", || sh(&format!("{ON_THE_NODE} busybox wget -qO- http://{REGISTRY}/")).code == 0);
    for (archive, name) in [("operator", "operator"), ("localhost-busybox-1", "busybox")] {
        let copy = "skopeo --insecure-policy copy --dest-tls-verify=false --dest-creds lab:lab";
        sh(&format!("{ON_THE_NODE} {copy} docker-archive:$LAB_DIR/images/{archive}.tar docker://{REGISTRY}/{name}:1"))
            .ok();
    }
    let logins = json!({"auths": {REGISTRY: {"username": "lab", "password": "lab"}}});
    json!({"metadata": {"name": "registry"}, "type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": logins.to_string()}})
}

#[test]
fn an_image_that_came_with_a_pull_secret_neither_replaces_a_serving_pod_nor_stops_the_fallback() {
    let lab = lab_alone();
    let (secret, secrets) = (private_registry(&lab), json!([{"name": "registry"}]));
    check_pull_rights(&lab);
    lab.create(&format!("{OURS}/secrets"), secret);
    // As on OpenShift, every pod of the namespace that names no pull secret is given this one.
    let account = format!("{OURS}/serviceaccounts/default");
    api::patch(&account, json!({"imagePullSecrets": secrets}));
    lab.afterwards(move || drop(api::patch(&account, json!({"imagePullSecrets": null}))));
    let run_as = |pod: Value| {
        let deployment = "--namespace static-pod-operator deployment/static-pod-operator";
        let patch = json!({"spec": {"template": {"spec": pod}}});
        sh_with(&format!("kubectl patch {deployment} -p \"$(cat)\"; kubectl rollout status {deployment}"), patch).ok();
        // That does not wait for the old replicas to end, and one that still leads gives installers its own image.
        INSTALLED.settles();
    };
    let operator = |image: &str| json!([{"name": "operator", "image": image}]);
    lab.afterwards(move || {
        run_as(json!({"nodeName": null, "imagePullSecrets": null, "containers": operator("localhost/static-pod-operator:1")}))
    });
    run_as(
        json!({"nodeName": "node-1", "imagePullSecrets": secrets, "containers": operator(&format!("{REGISTRY}/operator:1"))}),
    );

    let plain = lab.set("private").on_one_node().impatient().created();
    let guarded = lab
        .set("guarded")
        .on_one_node()
        .with(json!({"nodeTimeoutSeconds": 300, "strategy": {"localFallback": true}}))
        .rolled_out("v1");
    guarded.publish("v2");
    let fallback = guarded.manifest("node-1").with_extension("fallback.yaml");
    eventually("the fallback borrows the pod's image", || {
        fs::read_to_string(&fallback).is_ok_and(|it| it.contains("busybox"))
    });
    guarded.serves(["v2", "", ""]);
    guarded.becomes("Ready", "True");
    assert!(!fallback.exists() && !guarded.folder("node-1").join("fallback").exists());

    // The kubelet now knows that this very image came with a secret, under any of its names.
    let private = format!("{REGISTRY}/busybox:1");
    let spec = json!({"nodeName": "node-1", "hostNetwork": true, "restartPolicy": "Never", "imagePullSecrets": secrets,
        "containers": [{"name": "a", "image": private, "command": ["true"]}]});
    let pod = lab.create(&format!("{OURS}/pods"), json!({"metadata": {"name": "with-a-secret"}, "spec": spec}));
    eventually("a pod with the secret has run", || api::get(&pod)["status"]["phase"] == "Succeeded");
    [&plain, &guarded].iter().for_each(|set| set.count_restarts_from_now());
    plain.edit_container(json!({"image": private}));
    guarded.edit(json!({"degradedAfterSeconds": 2}));
    guarded.publish("v3");

    for (set, page) in [(&plain, "v1"), (&guarded, "v2")] {
        set.is_degraded("ImagePullFailed", &["node-1", "the puller cannot get its image"]);
        assert_eq!((set.witness.pages()[0].as_str(), set.restarts_per_node()), (page, [0; 3]));
    }
}
