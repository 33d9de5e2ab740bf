//! What must never reach anyone else: a Secret that a pod prints, and another node's key.

use std::fs;

use crate::support::*;

/// Each request of the kubelet's gets what is printed here, as the whole answer.
fn answering(port: u16, answer: &str) -> Value {
    let script = format!("while true; do printf '{answer}' \"$(cat /keys/key)\" | nc -l -p {port} >/dev/null; done");
    json!({"command": ["sh", "-c", script]})
}

#[test]
fn a_secret_that_a_pod_prints_by_any_means_is_passed_on_nowhere() {
    let (lab, mark) = (lab(), format!("marked{:08x}", fastrand::u32(..)));
    let exec = |script: &str| json!({"exec": {"command": ["sh", "-c", format!("{script}; exit 1")]}});
    let probe = |script: &str| json!({"httpGet": null, "exec": exec(script)["exec"]});
    let ends_in_the_secret = json!([{"name": "keys", "mountPath": "/key", "subPath": "key"}]);
    let means: [&dyn Fn(u16) -> Value; 7] = [
        &|_| json!({"lifecycle": {"postStart": exec("cat /keys/key"), "preStop": exec("cat /keys/key")}}),
        &|_| json!({"command": ["sh", "-c", "cat /keys/key; exit 1"], "terminationMessagePolicy": "FallbackToLogsOnError"}),
        &|_| json!({"command": ["sh", "-c", "cat /keys/key >/dev/termination-log; exit 1"]}),
        &|_| json!({"command": ["/absent"], "terminationMessagePath": "/key", "volumeMounts": ends_in_the_secret}),
        &|_| json!({"readinessProbe": probe(r#"echo "dial tcp $(cat /keys/key)""#)}),
        &|port| answering(port, r"%s\r\n\r\n"),
        &|port| {
            let mut container = answering(port, r"HTTP/1.0 300 Which\r\n\r\n%s");
            container["livenessProbe"] =
                json!({"httpGet": {"port": port}, "periodSeconds": 1, "failureThreshold": 100});
            container["readinessProbe"] = json!({"httpGet": {"port": port + 5000}, "periodSeconds": 100});
            container
        },
    ];
    let sets = means.map(|container| {
        let web = lab.set("leak").on_one_node().with(json!({"nodeTimeoutSeconds": 30}));
        api::create(&web.own("secrets"), json!({"metadata": {"name": "keys"}, "stringData": {"key": mark}}));
        let web =
            web.mounting(json!({"name": "keys", "secret": {"secretName": "keys"}}), json!({"mountPath": "/keys"}));
        let (mirrors, port) = (Watch::new(format!("{}?limit=0", web.own("pods"))), web.port);
        (web.with_container(container(port)).created(), mirrors)
    });

    for (index, (web, mirrors)) in sets.iter().enumerate() {
        web.is_degraded("RevisionFailed", &["node-1"]);
        let by_the_kubelet = json!([mirrors.ever(), api::list(&web.own("events"))]).to_string();
        assert!(by_the_kubelet.contains(&mark), "means {index} never reached the API");
        let row = api::get(&format!("{}/{}", api::CLUSTER_OPERATORS, web.name));
        let shown = [("status", "--watch=false"), ("status", "--watch=false -o json"), ("history", ""), ("diff", "")];
        let shown = shown.map(|(verb, rest)| format!("{:?}", web.plugin(verb, rest)));
        let ours = json!([web.states_ever(), web.events(), row, shown]).to_string();
        assert!(!ours.contains(&mark), "means {index}: {ours}");
    }
    sets[0].0.says("Degraded", &["PostStartHook"]);
    let output = INSTALLED.output();
    assert!(output.contains(&sets[0].0.name) && !output.contains(&mark));
}

/// All of the set's Secrets that this node's kubelet may read, decoded.
fn readable_by(web: &Set, node: &str) -> String {
    let read = |secret: &Value| {
        let get = format!("kubectl get secret {} -n static-pod-operator -o json", name_of(secret));
        sh(&format!("{get} --as system:node:{node} --as-group system:nodes | jq -r '.data[] | @base64d'")).out
    };
    api::list(&web.revision_secrets()).iter().map(read).collect()
}

#[test]
fn a_kubelet_can_read_its_own_keys_and_no_other_nodes() {
    let mut web = lab().set("own-key").with(json!({"liveVolumes": ["live"], "nodeTimeoutSeconds": 40}));
    let keys = |name: &str, round: u8| {
        let keys = NODES.map(|node| (format!("{node}.key"), json!(format!("{name}-{round}-of-{node}"))));
        json!({"metadata": {"name": name}, "stringData": Value::from_iter(keys)})
    };
    for name in ["fixed", "live"] {
        api::create(&web.own("secrets"), keys(name, 1));
        let items = json!([{"key": "$(node.name).key", "path": "key"}]);
        let volume = json!({"name": name, "secret": {"secretName": name, "items": items}});
        web = web.mounting(volume, json!({"mountPath": format!("/{name}")}));
    }
    let web = web.rolled_out("v1");
    let holds = |name: &str, round: u8| {
        let key = |node| fs::read_to_string(web.folder(node).join(format!("current/{name}/key"))).unwrap_or_default();
        NODES.into_iter().all(|node| key(node) == format!("{name}-{round}-of-{node}"))
    };
    assert!(holds("fixed", 1) && holds("live", 1));

    let (node, frozen) = web.publish_frozen("v2");
    let readable = readable_by(&web, node);
    assert!(["fixed", "live"].iter().all(|name| readable.contains(&format!("{name}-1-of-{node}"))), "{readable}");
    assert_eq!(readable.matches("-of-node-").count(), 2, "{readable}");
    drop(frozen);
    web.updates_once_and_in_turn_to("v2");

    api::patch(&web.own("secrets/live"), keys("live", 2));
    eventually("each node has its new live key", || holds("live", 2));
    web.becomes("Ready", "True");
    web.create_again();
    web.becomes("Ready", "True");
    assert_eq!(web.restarts_per_node(), [1, 1, 1]);
    let shares = format!("{},app.kubernetes.io/component%3Dshare", web.revision_secrets());
    eventually("no share outlasts its installer", || api::list(&shares).is_empty());
}
