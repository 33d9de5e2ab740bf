//! The plugin's reading of files, held against kubectl, the API and real nodes.

use std::fs;

use crate::support::*;

#[test]
fn diff_foretells_the_order_with_a_readers_rights_and_render_the_files() {
    let web = lab().set("foretell").rolled_out("v1");
    let rule = json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]});
    web.lab.create(&format!("{}/clusterroles", api::RBAC), json!({"metadata": {"name": web.name}, "rules": [rule]}));
    web.lab.bind(&web.name, &web.name);
    let command = format!("kubectl staticpod diff -f - --as {}", web.name);
    let diff = |file: &str| sh_with(&command, file);
    diff(&web.as_written().to_string()).says(0, &["nothing would change"]);

    let web =
        web.with(json!({"strategy": {"maxUnavailable": 2, "skipNodes": ["node-1"]}, "renderedVolumes": ["config"]}));
    let config = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "config", "namespace": web.name},
        "data": {"page": "at $(node.ip)", "prelude": ""}});
    let file = format!("{}\n{config}", web.as_written());
    diff(&file).says(
        1,
        &[
            "+at $(node.ip)",
            "+  maxUnavailable: 2",
            "  1. node-2 restarts\n  2. node-3 restarts\n",
            "leaves node-1 behind",
        ],
    );

    web.plugin("pause", "").ok();
    sh_with("kubectl apply -f -", &file).ok();
    diff(&file).says(0, &["Paused"]);
    web.plugin("resume", "").ok();
    web.followed().says(3, &[]);
    assert_eq!(web.witness.outages().iter().map(|(node, ..)| *node).collect::<Vec<_>>(), [1, 2]);
    let marker = web.status()["nodes"][2]["manifest"].take();
    let files = sh_with("kubectl staticpod render - --node node-3 -o json", web.as_written()).json();
    assert_eq!(files[1]["text"], "at 10.231.0.13");
    for file in api::items(&files) {
        let real = fs::read_to_string(on_node("node-3", &text(&file["path"])[1..])).unwrap();
        assert_eq!(real.replace(text(&marker), "MARKER"), file["text"]);
    }
}

#[test]
fn diff_compares_with_what_is_applied_though_no_revision_has_it() {
    let web = lab().set("unrecorded").on_one_node().rolled_out("v1");
    let config = |page| json!({"kind": "ConfigMap", "metadata": {"name": "config", "namespace": web.name}, "data": {"page": page, "prelude": ""}});
    let (good, mut refused) = (web.as_written(), web.as_written());
    refused["spec"]["template"] = web.template_with(json!({"imagePullPolicy": "Sometimes"}));
    web.edit(refused["spec"].clone());
    web.says("Degraded", &["imagePullPolicy"]);
    web.publish("v2");

    let diff = |set: &Value, page| sh_with("kubectl staticpod diff -f -", format!("{set}\n{}", config(page)));

    diff(&refused, "v2").ok();
    diff(&good, "v1").says(1, &["imagePullPolicy: Sometimes", "\n-v2\n", "\n+v1\n", "no pod would restart"]);
    assert_eq!(web.status()["latestRevision"], 1);
}

#[test]
fn scalars_are_read_and_written_as_kubectl_reads_them() {
    let scalars = "yes, No, on, OFF, y, n, True, ~, null, 0644, 0o644, 0x1F, 0b11, 089, 1_000, 1e3, 1.0, 1.5, .5, +1, -0, 1:30, 2001-01-01, 1.2.3, 10.0.0.1, =, <<";
    let as_text: Vec<_> = scalars.split(", ").collect();
    let pod = format!(
        "{{apiVersion: v1, kind: Pod, metadata: {{name: a}}, spec: {{containers: [{{name: a, image: a, args: {}}}],\n  odd: [{scalars}], keys: {{on: 1, 010: 2, 1.5: 3}}}}}}",
        json!(as_text)
    );
    let kubectl =
        |file: &str| sh_with("kubectl patch --local -f - --type merge -p '{}' -o json", format!("---\n{file}")).json();

    let imported = sh_with("kubectl staticpod import -", &pod).ok();

    assert_eq!(kubectl(&imported)["spec"]["template"]["spec"], kubectl(&pod)["spec"]);
}

#[test]
fn lint_refuses_the_settings_that_the_api_refuses_and_no_other() {
    let web = lab().set("lint");
    let paths = ["/a/b.yaml", "/.a/b", "/a/.b", "/b", "a/b", "/a/../b", "/a//b", "/a/b c", "/a/-b"]
        .map(|path| json!({"manifestPath": path}));
    let amounts = [
        json!(0),
        json!(2),
        json!("0%"),
        json!("100%"),
        json!("101%"),
        json!("05%"),
        json!("2"),
        json!(-1),
        json!(1.5),
    ];
    let others = [
        json!({"strategy": {"localFallback": true, "onFailure": "Halt"}}),
        json!({"strategy": {"group": ""}}),
        json!({"revisionHistoryLimit": 101}),
        json!({"driftPolicy": "Ignore"}),
        json!({"pause": true}),
        json!({"nodeSelector": {"app": "web"}}),
    ];
    for change in
        paths.into_iter().chain(amounts.map(|amount| json!({"strategy": {"maxUnavailable": amount}}))).chain(others)
    {
        let mut set = web.as_written();
        api::merge(&mut set["spec"], change.clone());
        let verdict = api::request("POST", &format!("{}?dryRun=All&fieldValidation=Strict", api::SETS), &set);
        let linted = sh_with("kubectl-staticpod lint -", set);
        assert_eq!(linted.code, i32::from(verdict.is_err()), "{change}: {verdict:?} {linted:?}");
    }
}

#[test]
fn the_first_set_of_the_manual_works() {
    let web = lab().set_named("web");
    let file =
        from_the_manual("docs/getting-started.md", "kind: StaticPodSet").replace("busybox:1.37", "localhost/busybox:1");
    web.lab.afterwards(|| _ = api::delete("/api/v1/namespaces/kube-system/configmaps/web"));

    sh_with("kubectl apply -f -", file.replace("minReadySeconds: 5", "minReadySeconds: 0")).ok();
    web.followed().ok();

    assert_eq!(web.lab.run(&["get", "node-2", "8000"]), "Hello from node-2");
}
