//! Writes that the API keeps refusing.

use crate::support::*;

#[test]
fn a_refused_write_degrades_the_set_in_the_apis_words_and_holds_no_rollout_up() {
    let web = lab().set("refused").on_one_node().impatient().with(json!({"revisionHistoryLimit": 0})).rolled_out("v1");
    let writes =
        [("DELETE", "pods"), ("CREATE", "events"), ("UPDATE", "clusteroperators/status"), ("DELETE", "secrets")];
    let ours =
        format!("request.name.contains('{}') && request.userInfo.username.endsWith(':static-pod-operator')", web.name);
    let deny = |(index, write): (usize, (&str, &str))| {
        web.lab.deny(&format!("{}-{index}", web.name), write, &ours, &format!("hands off {}", write.1))
    };
    let denials: Vec<_> = writes.into_iter().enumerate().map(deny).collect();

    for page in ["v2", "v3"] {
        web.publish(page);
        web.serves([page, "", ""]);
        pause(4.0);
    }

    web.is_degraded(
        "WriteRefused",
        &["hands off pods", "hands off events", "hands off clusteroperators", "hands off secrets"],
    );
    assert_eq!(web.condition("Ready")["status"], "False");
    denials.iter().for_each(|denial| assert!(api::delete(denial)));
    web.becomes("Ready", "True");
    assert!(json!(web.events()).to_string().contains("revision 3 has reached every node"));
}

#[test]
fn a_refused_status_is_told_in_an_event_and_the_cluster_operator() {
    let web = lab().set("mute").on_one_node().rolled_out("v1");
    let ours = format!("request.name == '{}'", web.name);
    let denial = web.lab.deny(&web.name, ("UPDATE", "staticpodsets/status"), &ours, "no status today");

    web.publish("v2");

    let degraded = || condition_of(&api::get(&format!("{}/{}", api::CLUSTER_OPERATORS, web.name)), "Degraded").clone();
    eventually("the ClusterOperator says why", || text(&degraded()["message"]).contains("no status today"));
    assert!(json!(web.events()).to_string().contains("no status today"));
    web.followed().says(1, &["no status today"]);
    web.is_untouched();
    api::delete(&denial);
    web.serves(["v2", "", ""]);
    eventually("it is well again", || degraded()["status"] == "False");
}
