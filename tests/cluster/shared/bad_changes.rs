//! A bad change reaches no node if that can be known beforehand, and otherwise one.

use crate::support::*;

#[test]
fn an_invalid_template_is_refused_with_its_field_and_touches_no_node() {
    let web = lab().set("invalid").rolled_out("v1");
    let pod_with = |change: Value| {
        let mut template = web.spec["template"].clone();
        api::merge(&mut template["spec"], change);
        template
    };
    let from_secret = json!([{"name": "A", "valueFrom": {"secretKeyRef": {"name": "a", "key": "a"}}}]);
    let cases = [
        (web.template_with(json!({"volumeMounts": [{"name": "absent", "mountPath": "/a"}]})), "volumeMounts"),
        (web.template_with(json!({"env": from_secret})), "env[0]"),
        (web.template_with(json!({"ports": "eighty"})), "ports"),
        (pod_with(json!({"serviceAccountName": "default"})), "serviceAccountName"),
        (pod_with(json!({"restartPolicy": "Never"})), "restartPolicy"),
    ];

    for (template, field) in cases {
        match api::request("PATCH", &web.path(), &json!({"spec": {"template": template}})) {
            Err(refusal) => assert!(refusal.contains(field), "{refusal}"),
            Ok(_) => {
                web.says("Degraded", &[field]);
                let good = pod_with(json!({}));
                web.edit(json!({"template": {"spec": {"serviceAccountName": null, "restartPolicy": null}}}));
                web.edit(json!({"template": good}));
                web.becomes("Degraded", "False");
            }
        }
    }

    web.is_untouched();
}

#[test]
fn a_namespace_that_is_missing_or_refuses_the_mirror_pod_is_named() {
    let lab = lab();
    let volumes = json!([{"name": "config", "emptyDir": {}}, {"name": "state", "emptyDir": {}}]);
    let template = json!({"metadata": {"namespace": "nowhere"}, "spec": {"volumes": volumes}});
    let homeless = lab.set("homeless").with(json!({"template": template})).created();
    let strict = lab.set("strict");
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    api::patch(&format!("/api/v1/namespaces/{}", strict.name), json!({"metadata": {"labels": labels}}));
    let strict = strict.created();

    homeless.is_degraded("PodRefused", &["nowhere"]);
    strict.is_degraded("PodRefused", &["PodSecurity"]);

    strict.is_untouched();
    assert!(NODES.iter().all(|node| !homeless.manifest(node).exists() && !strict.manifest(node).exists()));
}

#[test]
fn an_unknown_field_is_a_warning_and_reaches_the_kubelet() {
    let web = lab().set("unknown").on_one_node().with_container(json!({"fromTheFuture": true})).rolled_out("v1");

    web.warns_of("fromTheFuture");
    assert!(web.manifest_text("node-1").contains("fromTheFuture"));
    assert!(web.never_was("Degraded"));
}

#[test]
fn broken_sets_say_why_and_the_others_carry_on() {
    let lab = lab();
    let config_map = |name: &str| json!({"name": name, "configMap": {"name": name}});
    let missing = lab.set("missing").mounting(config_map("absent"), json!({"mountPath": "/absent"})).created();
    let malformed =
        lab.set("malformed").with_container(json!({"readinessProbe": {"periodSeconds": "often"}})).created();
    let mut huge = lab.set("huge");
    for name in ["first", "second"] {
        api::create(&huge.own("configmaps"), json!({"metadata": {"name": name}, "data": {"a": "x".repeat(700_000)}}));
        huge = huge.mounting(config_map(name), json!({"mountPath": format!("/{name}")}));
    }
    let huge = huge.created();

    missing.is_degraded("InputMissing", &["ConfigMap", "absent"]);
    malformed.says("Degraded", &["periodSeconds"]);
    huge.is_degraded("TooLarge", &[]);
    lab.set("healthy").rolled_out("v1");

    for broken in [&missing, &malformed, &huge] {
        assert!(NODES.iter().all(|node| !broken.manifest(node).exists()));
        assert_eq!(broken.condition("Stalled")["status"], "True");
    }
    api::create(&missing.own("configmaps"), json!({"metadata": {"name": "absent"}}));
    missing.serves_everywhere("v1");
}

#[test]
fn an_image_that_cannot_be_pulled_leaves_the_old_pod_untouched() {
    let web = lab().set("unpullable").impatient().rolled_out("v1");

    web.edit_container(json!({"image": "localhost/absent:1"}));

    web.is_degraded("ImagePullFailed", &["localhost/absent:1"]);
    web.is_untouched();
    web.edit_container(json!({}));
    web.becomes("Degraded", "False");
}

#[test]
fn a_new_image_with_no_shell_is_pulled_ahead_and_rolled_out() {
    let web = lab().set("no-shell").on_one_node().rolled_out("v1");
    let mut template = web.spec["template"].clone();
    let image = "localhost/static-pod-operator:1";
    template["spec"]["initContainers"] = json!([{"name": "first", "image": image, "args": ["--version"]}]);

    web.edit(json!({"template": template}));

    web.becomes("Ready", "True");
    assert_eq!(web.restarts_per_node(), [1, 0, 0]);
}

#[test]
fn a_template_that_cannot_fit_is_stopped_before_the_old_pod_is_touched() {
    let web = lab().set("greedy").impatient().rolled_out("v1");
    let cores = api::get("/api/v1/nodes/node-1")["status"]["allocatable"]["cpu"].take();

    web.edit_container(json!({"resources": {"requests": {"cpu": "4000"}}}));

    web.is_degraded("DoesNotFit", &["cpu", "4", text(&cores)]);
    web.is_untouched();
}

/// With a budget that would allow every node at once.
fn bold(purpose: &str) -> Set {
    lab().set(purpose).with(json!({"strategy": {"maxUnavailable": 3}}))
}

#[track_caller]
fn one_node_is_rolled_back(web: &Set, cause: &[&str]) -> &'static str {
    web.is_degraded("RevisionFailed", cause);
    let node = NODES[web.witness.outages()[0].0];
    eventually("the node is back", || web.starts(node).last().unwrap() == "v1" && web.nodes_serving("v1") == 3);
    web.says("Degraded", &[node]);
    web.is_held("Halted");
    web.stays_as_it_is();
    assert_eq!(web.nodes_restarted(), [node]);
    node
}

#[test]
fn a_crashing_revision_is_rolled_back_retried_on_request_and_overtaken_by_a_fix() {
    let web = bold("crash").with(json!({"nodeTimeoutSeconds": 20})).rolled_out("v1");

    web.publish_with("bad", &format!("echo start $(grep -c bad /state/starts); {CRASHES}"));
    let node = one_node_is_rolled_back(&web, &["code 7"]);
    web.plugin("status", "--watch=false").says(1, &[&format!("staticpod logs {}", web.name)]);
    // The kubelet deletes the logs of earlier runs.
    assert!(web.plugin("logs", "").ok().ends_with("start 2\n"));
    let status = web.status();
    let failed = api::items(&status["nodes"]).iter().find(|entry| entry["name"] == node).unwrap();
    let retry: k8s_openapi::jiff::Timestamp = text(&failed["failure"]["retryAt"]).parse().unwrap();
    assert!((500..=600).contains(&(retry.as_second() - k8s_openapi::jiff::Timestamp::now().as_second())));

    web.request("retry", "once-more");
    eventually("the same node tries again", || web.starts(node).last().unwrap() == "bad");
    eventually("status echoes the request", || web.status()["requests"]["retry"]["done"] == "once-more");
    assert_eq!(web.nodes_restarted(), [node]);

    web.publish("fixed");
    web.serves_everywhere("fixed");
    web.becomes("Degraded", "False");
}

#[test]
fn a_revision_that_never_becomes_ready_is_rolled_back() {
    let web = bold("unready").with(json!({"nodeTimeoutSeconds": 20})).rolled_out("v1");

    web.publish_with("bad", NEVER_READY);

    one_node_is_rolled_back(&web, &["probe"]);
}

#[test]
fn a_failing_probe_of_the_outgoing_pod_is_not_held_against_the_new_one() {
    let web = lab().set("outgoing").on_one_node().rolled_out("v1");
    web.edit(json!({"nodeTimeoutSeconds": 20, "strategy": {"onFailure": "Halt"}}));
    web.make_unready("node-1");

    web.edit_container(json!({"readinessProbe": {"initialDelaySeconds": 600}}));

    web.is_degraded("RevisionFailed", &["container web is running, but is not ready"]);
    assert!(!text(&web.condition("Degraded")["message"]).contains("probe"));
    assert!(json!(api::list(&web.own("events"))).to_string().contains("Readiness probe failed"));
}

#[test]
fn a_revision_that_crashes_soon_after_it_is_ready_is_rolled_back() {
    let web = bold("late-crash").with(json!({"nodeTimeoutSeconds": 25, "minReadySeconds": 10})).rolled_out("v1");

    web.publish_with("bad", CRASHES_LATER);

    one_node_is_rolled_back(&web, &["code 9"]);
}

#[test]
fn a_revision_refused_for_a_host_port_is_rolled_back() {
    let web = bold("port");
    let ports = json!([{"containerPort": web.port + 10_000, "hostPort": web.port + 10_000}]);
    // Critical, or the static pod would evict it.
    let holder = web.lab.set("holder").with_container(json!({"ports": ports}));
    let (_holder, web) = (holder.rolled_out("v1"), web.rolled_out("v1"));

    web.edit_container(json!({"ports": ports}));

    one_node_is_rolled_back(&web, &["port"]);
}

#[test]
fn a_failed_node_is_left_as_it_is_under_halt() {
    let policy = json!({"nodeTimeoutSeconds": 20, "strategy": {"onFailure": "Halt"}});
    let web = bold("halt").with(policy).rolled_out("v1");

    web.publish_with("bad", NEVER_READY);

    web.is_degraded("RevisionFailed", &[]);
    web.stays_as_it_is();
    assert_eq!((web.nodes_serving("v1"), web.nodes_restarted().len()), (2, 1));
    assert_eq!(web.condition("Upgradeable")["status"], "False");
    web.publish("fixed");
    web.serves_everywhere("fixed");
}

#[test]
fn edits_during_a_slow_start_overtake_it_and_are_no_failure() {
    let web = lab().set("overtaken").rolled_out("v1");

    for page in ["v2", "v3"] {
        web.publish_with(page, "sleep 30 & wait");
        pause(5.0);
    }
    web.publish("v4");

    web.serves_everywhere("v4");
    assert!(web.never_was("Degraded"));
    assert_eq!(web.witness.most_down_at_once(), 1);
    assert_eq!(web.restarts_per_node().iter().filter(|restarts| **restarts == 1).count(), 2);
}

fn secret(value: &str) -> Value {
    json!({"metadata": {"name": "keys"}, "stringData": {"key": value}})
}

fn with_a_secret(purpose: &str) -> Set {
    let web = lab().set(purpose);
    api::create(&web.own("secrets"), secret("first"));
    web.mounting(json!({"name": "keys", "secret": {"secretName": "keys"}}), json!({"mountPath": "/keys"}))
        .rolled_out("v1")
}

#[test]
fn a_secret_that_returns_unchanged_or_is_only_annotated_restarts_nothing() {
    let web = with_a_secret("same-secret");

    api::delete(&web.own("secrets/keys"));
    web.is_degraded("InputMissing", &["Secret", "keys"]);
    api::create(&web.own("secrets"), secret("first"));
    web.becomes("Degraded", "False");
    let annotated = api::patch(&web.own("secrets/keys"), json!({"metadata": {"annotations": {"a": "b"}}}));
    eventually("status shows the input", || {
        api::items(&web.status()["inputs"])
            .iter()
            .any(|it| it["resourceVersion"] == annotated["metadata"]["resourceVersion"])
    });

    web.is_untouched();
    assert_eq!(web.status()["latestRevision"], 1);
}

#[test]
fn a_secret_that_keeps_changing_is_named_and_starves_no_node() {
    let web = with_a_secret("restless");

    let mut rewrites = 0;
    within(120, "every node has had its turn", || {
        rewrites += 1;
        api::patch(&web.own("secrets/keys"), secret(&format!("hunter2-{rewrites}")));
        pause(1.5);
        web.nodes_restarted().len() == 3
    });

    let warned = |set: &Value| set["status"]["warnings"].to_string().contains("keys");
    assert!(web.history().iter().any(warned));
    assert!(web.status()["latestRevision"].as_u64().unwrap() < rewrites);
    assert!(web.witness.most_down_at_once() <= 1);
    assert!(!json!([web.history(), web.events()]).to_string().contains("hunter2"));
}
