//! Prometheus, Argo CD, Kustomize, Helm's templates and the roles, each with the real program.

use std::collections::BTreeSet;
use std::fs;

use crate::support::*;

#[test]
fn prometheus_scrapes_the_operator_and_answers_every_query_of_the_dashboard() {
    let web = lab().set("metrics").on_one_node().with(json!({"nodeTimeoutSeconds": 15})).rolled_out("v1");
    let folder = tempfile::tempdir().unwrap();
    // Debian builds Prometheus without its discovery for Kubernetes.
    let service = api::get("/api/v1/namespaces/static-pod-operator/endpoints/static-pod-operator")["subsets"][0].take();
    let target = |address: &Value| format!("{}:{}", text(&address["ip"]), service["ports"][0]["port"]);
    let targets: Vec<_> = api::items(&service["addresses"]).iter().map(target).collect();
    let job = json!({"job_name": "operator", "scrape_interval": "1s", "static_configs": [{"targets": targets}]});
    fs::write(folder.path().join("config"), json!({"scrape_configs": [job]}).to_string()).unwrap();
    let inside = "exec nsenter --net=/run/netns/spo-control";
    let _server = start(
        &format!(
            "cd {}; {inside} prometheus --config.file config --storage.tsdb.path data --web.listen-address 127.0.0.1:9090 2>log",
            folder.path().display()
        ),
        "",
    );
    let values = |query: &str| {
        let answer = sh_with(
            &format!("{inside} promtool query instant -o json http://127.0.0.1:9090 \"$(cat)\""),
            query.replace("$set", &web.name),
        );
        let series: Value = serde_json::from_str(&answer.out).unwrap_or_default();
        api::items(&series).iter().map(|each| text(&each["value"][1]).to_owned()).collect::<Vec<_>>()
    };
    let becomes = |query: &str, value: &str| eventually(&format!("{query} is {value}"), || values(query) == [value]);
    becomes("sum(up)", "2");
    becomes(r#"staticpod_nodes{set="$set", state="Current"}"#, "1");

    let frozen = web.freeze_installers("node-1");
    web.publish_with("bad", CRASHES);
    api::force_delete_pod(&web.installer_on("node-1", &["Running"]));
    becomes(r#"staticpod_installers_recreated_total{set="$set"}"#, "1");
    drop(frozen);

    becomes(r#"staticpod_condition{set="$set", condition="Degraded", reason="RevisionFailed"}"#, "1");
    for (name, value) in [("rollbacks", "1"), ("rollouts_started", "2"), ("rollouts_completed", "1")] {
        becomes(&format!(r#"staticpod_{name}_total{{set="$set"}}"#), value);
    }
    let dashboard: Value = serde_json::from_str(include_str!("../../../deploy/monitoring/dashboard.json")).unwrap();
    for target in api::items(&dashboard["panels"]).iter().flat_map(|panel| api::items(&panel["targets"])) {
        let found = values(text(&target["expr"]));
        assert!(!found.is_empty() && !found.contains(&"NaN".into()), "{target}: {found:?}");
    }
    web.delete("Background");
    becomes(r#"absent({set="$set"})"#, "1");
}

#[test]
fn the_alerts_pass_their_tests() {
    sh("promtool test rules tests/packaging/alerts.yaml").says(0, &["SUCCESS"]);
}

fn as_lua(value: &Value) -> String {
    let table = |entries: Vec<String>| format!("{{{}}}", entries.join(","));
    match value {
        Value::Null => "nil".into(),
        Value::String(text) => format!("[====[{text}]====]"),
        Value::Array(items) => table(items.iter().map(as_lua).collect()),
        Value::Object(fields) => {
            table(fields.iter().map(|(key, field)| format!("[{key:?}]={}", as_lua(field))).collect())
        }
        scalar => scalar.to_string(),
    }
}

/// What kstatus, and so Flux and Helm, make of an object with no rules of its own.
fn kstatus(set: &Value) -> &'static str {
    let is = |kind| condition_of(set, kind)["status"] == "True";
    match set["status"]["observedGeneration"] == set["metadata"]["generation"] && !is("Reconciling") {
        true if is("Stalled") => "Failed",
        true if is("Ready") => "Current",
        _ => "InProgress",
    }
}

#[test]
fn argo_cd_and_flux_see_each_stage_and_the_operator_never_writes_the_spec() {
    let web = lab().set("gitops").on_one_node().with(json!({"removalPolicy": {"whenDeleted": "Remove"}}));
    let states = Watch::named(api::SETS, &web.name);
    let created = web.try_create().unwrap();
    web.becomes("Ready", "True");
    let fields = api::get(&web.path())["metadata"]["managedFields"].take();
    assert_eq!(api::items(&fields).iter().filter(|owner| owner["fieldsV1"]["f:spec"].is_object()).count(), 1);
    assert_eq!(api::get(&web.path())["spec"], created["spec"]);
    web.edit(json!({"paused": true}));
    web.publish("v2");
    web.is_held("Paused");
    api::delete(&web.own("configmaps/config"));
    web.is_degraded("InputMissing", &[]);
    eventually("the watch has that", || kstatus(&states.now()[0]) == "Failed");

    // Argo CD gives a script no libraries.
    let argo = |set: &Value| {
        let check = format!(
            "print(setfenv(loadfile('deploy/gitops/argocd/health.lua'), {{ipairs = ipairs, obj = {}}})().status)",
            as_lua(set)
        );
        sh_with("lua5.1 -", check).ok().trim().to_owned()
    };
    let mut stages: Vec<_> =
        [created].iter().chain(&states.ever()).map(|set| format!("{} {}", argo(set), kstatus(set))).collect();
    stages.dedup();
    assert_eq!(stages[..3], ["Progressing InProgress", "Healthy Current", "Progressing InProgress"]);
    assert_eq!(stages[stages.len() - 2..], ["Suspended InProgress", "Degraded Failed"]);
}

fn kustomized(kustomization: &str, files: &[(&str, String)]) -> String {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    std::os::unix::fs::symlink(env!("CARGO_MANIFEST_DIR"), folder.path().join("static-pod-operator")).unwrap();
    for (name, content) in files.iter().chain([&("kustomization.yaml", kustomization.into())]) {
        fs::write(folder.path().join(name), content).unwrap();
    }
    sh(&format!("kubectl kustomize {}", folder.path().display())).ok()
}

#[test]
fn kustomize_generates_a_sets_files_and_sets_its_image() {
    let web = lab().set("kustomize").on_one_node().with_container(json!({"image": "busybox"}));
    let mut set = web.as_written();
    api::merge(&mut set, json!({"spec": {"template": {"metadata": null}}}));
    let kustomization = from_the_manual("docs/gitops.md", "configMapGenerator")
        .replace("kube-system", &web.name)
        .replace("registry.example.com", "localhost")
        .replace("1.37", "1");

    let built = kustomized(
        &kustomization,
        &[("set.yaml", set.to_string()), ("page", "generated".into()), ("prelude", String::new())],
    );
    sh_with("kubectl apply -f -", built).ok();

    web.serves(["generated", "", ""]);
}

#[test]
fn the_health_check_joins_argo_cds_own_settings() {
    let theirs =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "argocd-cm"}, "data": {"url": "kept"}});
    let built = kustomized(
        "{resources: [cm.yaml], components: [static-pod-operator/deploy/gitops/argocd]}",
        &[("cm.yaml", theirs.to_string())],
    );
    let built: Value = serde_saphyr::from_str(&built).unwrap();
    let check = include_str!("../../../deploy/gitops/argocd/health.lua");
    assert_eq!(
        built["data"],
        json!({"url": "kept", "resource.customizations.health.staticpod.dev_StaticPodSet": check})
    );
    assert_eq!(built["metadata"]["name"], "argocd-cm");
}

#[test]
fn the_chart_makes_the_same_objects_as_kustomize() {
    let objects = |text: String| {
        let normal = |mut object: Value| {
            if object["kind"] == "CustomResourceDefinition" {
                let annotations = object["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
                let keeps = |key: &String| {
                    ["helm.sh/resource-policy", "argocd.argoproj.io/sync-options"].contains(&key.as_str())
                };
                object["metadata"]["annotations"] = annotations.into_iter().filter(|(key, _)| !keeps(key)).collect();
            }
            object.to_string()
        };
        serde_saphyr::from_multiple(&text).unwrap().into_iter().map(normal).collect::<BTreeSet<_>>()
    };
    let image = format!("images: [{{name: static-pod-operator, newTag: {}}}]", env!("CARGO_PKG_VERSION"));
    sh("helm lint --strict deploy/helm").ok();
    for (values, folder, more) in [
        ("replicas=2", "kubernetes", ""),
        ("openshift=true", "openshift", ""),
        ("hostNetwork=true", "kubernetes", "components: [static-pod-operator/deploy/host-network]"),
    ] {
        let theirs =
            objects(kustomized(&format!("resources: [static-pod-operator/deploy/{folder}]\n{image}\n{more}"), &[]));
        let ours = objects(sh(&format!("helm template any deploy/helm --set {values}")).ok());
        assert!(
            ours.len() > 10 && ours == theirs,
            "{values}: {:#?}",
            Vec::from_iter(ours.symmetric_difference(&theirs))
        );
    }
}

#[test]
fn the_charts_folder_alone_renders_the_same_before_and_after_an_install() {
    let (_lab, folder) = (lab(), tempfile::tempdir().unwrap());
    let chart = folder.path().join("chart").display().to_string();
    // Flux leaves links out, and Argo CD tells Helm what the cluster serves.
    sh(&format!("cp -a deploy/helm {chart} && find {chart} -type l -delete")).ok();
    let served = sh("kubectl api-versions; kubectl api-resources --no-headers | awk '{print $(NF-2) \"/\" $NF}'").ok();
    assert!(served.contains("staticpod.dev/v1alpha1/ClusterOperator"), "{served}");

    let before = sh(&format!("helm template any {chart}")).ok();
    let after =
        sh(&format!("helm template any {chart} --api-versions {}", Vec::from_iter(served.lines()).join(","))).ok();

    assert!(before.contains("name: clusteroperators.staticpod.dev") && before.contains("kind: Deployment"), "{before}");
    assert_eq!(before, after);
}

#[test]
fn a_viewer_can_only_look_and_a_restarter_cannot_edit_the_template() {
    let web = lab().set("roles").on_one_node().rolled_out("v1");
    let [viewer, restarter] = ["viewer", "restarter"].map(|role| {
        web.lab.bind(&format!("staticpod-{role}"), &format!("{}-{role}", web.name));
        format!("--as {}-{role}", web.name)
    });
    web.plugin("status", &viewer).says(0, &["is Ready"]);
    web.plugin("history", &viewer).says(0, &["Complete"]);
    web.plugin("restart", &viewer).says(2, &["forbidden"]);

    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": "none", "uid": "1"});
    for patch in [
        json!({"spec": {"template": web.template_with(json!({"image": "other"}))}}),
        json!({"spec": {"template": {"spec": {"hostPID": true}}}}),
        json!({"spec": {"template": {"metadata": {"labels": {"a": "b"}}}}}),
        json!({"spec": {"paused": true}}),
        json!({"metadata": {"annotations": {"staticpod.dev/overwrite": "1"}}}),
        json!({"metadata": {"labels": {"a": "b"}}}),
        json!({"metadata": {"finalizers": ["example.com/never"]}}),
        json!({"metadata": {"ownerReferences": [owner]}}),
    ] {
        sh_with(&format!("kubectl patch sps {} --type merge -p \"$(cat)\" {restarter}", web.name), patch)
            .says(1, &["orbidden"]);
    }
    web.plugin("retry", &restarter).ok();
    web.plugin("restart", &restarter).ok();
    web.plugin("status", &format!("{restarter} --timeout 90s")).ok();
    assert_eq!(web.restarts_per_node(), [1, 0, 0]);
}
