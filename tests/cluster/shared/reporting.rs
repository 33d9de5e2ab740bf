//! The ClusterOperator, through the real `oc`.

use crate::support::*;

#[test]
fn oc_shows_the_set_and_collects_it_with_its_pods() {
    let web = lab().set("oc").with(json!({"version": "1.2.3"})).rolled_out("v1");

    eventually("oc shows the row", || {
        let table = web.lab.oc(&["get", "co"]);
        let row = |line: &str| line.split_whitespace().take(5).collect::<Vec<_>>().join(" ");
        assert_eq!(row(&table), "NAME VERSION AVAILABLE PROGRESSING DEGRADED");
        table.lines().any(|line| row(line) == format!("{} 1.2.3 True False False", web.name))
    });

    assert!(web.lab.oc(&["get", "clusteroperator", &web.name]).contains("1.2.3"));
    assert!(!web.lab.oc(&["api-versions"]).contains("openshift"), "other software would take this for OpenShift");

    let folder = tempfile::tempdir().unwrap();
    web.lab.inspect(&web.name, folder.path());
    for file in [
        format!("cluster-scoped-resources/staticpod.dev/staticpodsets/{}.yaml", web.name),
        format!("namespaces/{0}/core/pods/{0}-node-1.yaml", web.name),
    ] {
        assert!(folder.path().join(&file).exists(), "oc adm inspect did not collect {file}");
    }
}

#[test]
fn someone_elses_cluster_operator_is_never_touched() {
    let web = lab().set("taken").on_one_node();
    let theirs = json!({"apiVersion": "staticpod.dev/v1alpha1", "kind": "ClusterOperator",
        "metadata": {"name": web.name}, "spec": {}});
    let path = web.lab.create(api::CLUSTER_OPERATORS, theirs);
    let before = api::get(&path);

    let web = web.rolled_out("v1");
    web.warns_of("ClusterOperator");
    web.delete("Background");

    throughout(3, "it is as it was", || api::get(&path) == before);
}

#[test]
fn the_cluster_operator_can_be_turned_off() {
    let web = lab().set("quiet").on_one_node().rolled_out("v1");
    let path = format!("{}/{}", api::CLUSTER_OPERATORS, web.name);
    eventually("it is published", || api::get(&path).is_object());

    web.edit(json!({"clusterOperator": false}));

    eventually("it is withdrawn", || api::get(&path).is_null());
}
