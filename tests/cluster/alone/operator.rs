//! The operator's own life: starting, stopping, upgrading, and having nothing to do.

use crate::support::*;

const OUR_CRD: &str = "clusteroperators.staticpod.dev";
const OPENSHIFTS_ROWS: &str = "/apis/config.openshift.io/v1/clusteroperators";

#[test]
fn with_nothing_changing_the_operator_writes_only_its_lease() {
    let lab = lab_alone();
    let invalid =
        lab.set("idle-invalid").with_container(json!({"volumeMounts": [{"name": "absent", "mountPath": "/a"}]}));
    let _invalid = invalid.try_create();
    let failed = lab.set("idle-failed").with(json!({"nodeTimeoutSeconds": 10})).rolled_out("v1");
    failed.publish_with("bad", NEVER_READY);
    let healthy = lab.set("idle").rolled_out("v1");
    failed.is_degraded("RevisionFailed", &[]);
    failed.serves(["v1"; 3]);
    failed.says("Available", &["3 nodes are active; 3 nodes are at revision 1"]);
    eventually("no installer is left", || failed.installers().is_empty() && healthy.installers().is_empty());
    pause(4.0);

    let audit = Audit::from_now();
    // Longer than its watches last.
    pause(25.0);

    let is_write = |request: &String| !["get ", "list ", "watch "].iter().any(|verb| request.starts_with(verb));
    let (leases, others): (Vec<_>, Vec<_>) =
        audit.requests().into_iter().filter(is_write).partition(|request| request.ends_with(" leases"));
    assert!(!leases.is_empty(), "the audit log shows nothing");
    assert_eq!(others, [""; 0]);
}

#[test]
fn the_operator_starts_on_tainted_nodes_spreads_out_and_hands_over_in_seconds() {
    let lab = lab_alone();
    INSTALLED.stop(&lab);
    for node in NODES {
        lab.taint(node, "node-role.kubernetes.io/control-plane");
    }

    INSTALLED.start();
    INSTALLED.settles();
    let pods = INSTALLED.pods();
    assert_ne!(pods[0]["spec"]["nodeName"], pods[1]["spec"]["nodeName"]);
    let budgets = "/apis/policy/v1/namespaces/static-pod-operator/poddisruptionbudgets";
    eventually("one replica may be evicted", || api::list(budgets)[0]["status"]["disruptionsAllowed"] == 1);

    let leader = INSTALLED.leader().unwrap();
    let pods = "/api/v1/namespaces/static-pod-operator/pods";
    let states = Watch::named(pods, name_of(&leader));
    eventually("the leader is watched", || !states.now().is_empty());
    let deleted = std::time::Instant::now();
    api::delete(&format!("{pods}/{}", name_of(&leader)));

    eventually("another leads", || INSTALLED.leader().is_some_and(|pod| name_of(&pod) != name_of(&leader)));
    assert!(deleted.elapsed().as_secs() < 10, "it left the Lease to run out");
    let exit_code = |pod: &Value| pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"].as_i64();
    let code = eventually("the leader has exited", || states.ever().iter().find_map(exit_code));
    assert_eq!(code, 0, "it waited to be killed");
}

#[test]
fn a_rollout_ends_once_every_pod_stops_being_deleted() {
    let web = lab_alone().set("storm").rolled_out("v1");

    web.publish("v2");
    for _ in 0..8 {
        pause(1.0);
        api::list("/api/v1/pods").iter().for_each(|pod| _ = api::force_delete_pod(pod));
    }

    within(150, "the rollout ends", || web.nodes_serving("v2") == 3);
    web.updates_once_and_in_turn_to("v2");
}

#[test]
fn a_new_operator_image_causes_no_extra_restart_at_rest_or_mid_rollout() {
    let lab = lab_alone();
    let (resting, rolling) = (lab.set("resting").rolled_out("v1"), lab.set("rolling").rolled_out("v1"));
    let (_, frozen) = rolling.publish_frozen("v2");

    lab.disturb(&["install-operator", "2"], &["install-operator"]);
    INSTALLED.settles();
    drop(frozen);
    eventually("an installer has the new image", || {
        rolling
            .installers()
            .iter()
            .any(|pod| pod["spec"]["containers"][0]["image"] == "localhost/static-pod-operator:2")
    });

    rolling.updates_once_and_in_turn_to("v2");
    assert_eq!(resting.restarts_per_node(), [0, 0, 0]);
}

#[test]
fn an_edit_of_a_new_manifest_while_the_operator_is_away_is_reported() {
    let lab = lab_alone();
    let web = lab.set("unseen").on_one_node().impatient().with(json!({"driftPolicy": "Report"})).rolled_out("v1");
    let (node, frozen) = web.publish_frozen("v2");
    INSTALLED.stop(&lab);
    drop(frozen);
    web.serves(["v2", "", ""]);

    let ours = web.manifest_text(node);
    let mut pod: Value = serde_json::from_str(&ours[ours.find('{').unwrap()..]).unwrap();
    pod["metadata"]["labels"]["edited"] = json!("yes");
    web.write_manifest(node, &pod.to_string());
    eventually("the kubelet shows the edit", || {
        api::get(&web.mirror_pod(node))["metadata"]["labels"]["edited"] == "yes"
    });
    INSTALLED.start();

    web.is_degraded("ManifestDrifted", &[node]);
    assert_eq!(web.status()["stableRevision"], 1);
}

#[test]
fn uninstalling_and_installing_again_from_a_copy_of_the_chart_restarts_nothing() {
    let web = lab_alone().set("reinstall").rolled_out("v1");
    let render =
        |flags: &str| sh(&format!("helm template static-pod-operator deploy/helm -n kube-system {flags}")).ok();

    web.lab.disturb(&["uninstall-operator"], &["install-operator"]);
    assert!(api::get(&web.path()).is_null());
    let before = render("--dry-run=server");
    web.lab.afterwards(|| drop(sh("kubectl delete secret --namespace kube-system --selector owner=helm")));
    web.lab.run(&["install-with-helm"]);
    web.try_create().unwrap();

    assert!(before.contains(OUR_CRD) && before == render("--dry-run=server") && before == render(""));
    web.serves_everywhere("v1");
    web.is_untouched();
}

fn add_openshifts_group(lab: &Lab, crd: &str) {
    lab.afterwards(|| drop(sh("kubectl delete crd clusteroperators.config.openshift.io --ignore-not-found").ok()));
    sh_with("kubectl create --filename -", crd).ok();
}

#[test]
fn a_set_works_with_no_cluster_operator_crd_and_its_row_is_where_oc_looks_first() {
    let lab = lab_alone();
    lab.afterwards_run(&["install-operator"]);
    lab.oc(&["delete", "crd", OUR_CRD]);

    let web = lab.set("no-crd").on_one_node().rolled_out("v1");
    web.publish("v2");
    web.serves(["v2", "", ""]);

    let has_a_row = |rows: &str| api::get(&format!("{rows}/{}", web.name))["status"].is_object();
    sh("kubectl apply --server-side --kustomize crds/clusteroperator").ok();
    eventually("it is in our group", || has_a_row(api::CLUSTER_OPERATORS));
    let ours = include_str!("../../../crds/clusteroperator/clusteroperators.yaml");
    add_openshifts_group(&lab, &ours.replace("staticpod.dev", "config.openshift.io").replace("v1alpha1", "v1"));
    eventually("it has moved", || has_a_row(OPENSHIFTS_ROWS) && !has_a_row(api::CLUSTER_OPERATORS));
    sh(&format!("kubectl get clusteroperator {} --cache-dir \"$(mktemp -d -p $LAB_DIR)\"", web.name)).ok();
    assert!(web.never_was("Degraded"));
}

#[test]
#[ignore = "it needs a file of OpenShift's"]
fn the_cluster_operator_is_valid_against_openshifts_own_crd() {
    let crd = std::env::var("OPENSHIFT_CRD").expect("OPENSHIFT_CRD should name a file with that CRD");
    let lab = lab_alone();
    add_openshifts_group(&lab, &std::fs::read_to_string(crd).unwrap());

    let web = lab.set("openshift").on_one_node().with(json!({"version": "4.20"})).rolled_out("v1");

    let path = format!("{OPENSHIFTS_ROWS}/{}", web.name);
    let status = eventually("it is published", || {
        Some(api::get(&path)["status"].take())
            .filter(|it| it["versions"] == json!([{"name": "operator", "version": "4.20"}]))
    });
    assert_eq!(api::items(&status["conditions"]).len(), 4);
    assert!(status["relatedObjects"].to_string().contains("staticpodsets"));
}
