//! A quota in the operator's namespace, which every set shares.

use crate::support::*;

#[test]
fn a_quota_that_refuses_a_revision_degrades_the_set_and_what_runs_is_still_repaired() {
    let web = lab_alone().set("quota").with_the_default_times().with(json!({"minReadySeconds": 1})).rolled_out("v1");
    let limit = json!({"secrets": "0"});
    let quota = json!({"metadata": {"name": "full"}, "spec": {"hard": limit}});
    let quota = web.lab.create("/api/v1/namespaces/static-pod-operator/resourcequotas", quota);
    api::patch(&format!("{quota}/status"), json!({"status": {"hard": limit, "used": limit}}));
    pause(1.0);

    web.publish("v2");

    web.is_degraded("WriteRefused", &["exceeded quota: full"]);
    assert_eq!(web.condition("Ready")["status"], "False");
    web.followed().says(1, &["exceeded quota"]);
    std::fs::remove_file(web.manifest("node-2")).unwrap();
    eventually("the manifest is put back", || web.starts("node-2") == ["v1", "v1"]);
    api::delete(&quota);
    web.serves_everywhere("v2");
}
