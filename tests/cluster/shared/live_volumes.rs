//! Certificates that change under a running pod.

use std::fs;

use crate::support::*;

/// Notes each pair that the pod can read, as a server that reloads its certificate would read it.
const RELOADS: &str = r#"while sleep 0.1; do
  cd -P /state/tls/..data && read -r crt <crt && read -r key <key || continue
  [ "$crt $key" = "$last" ] || echo "$crt $key" >>/state/pairs
  last="$crt $key"
done &"#;

fn pair(number: u32) -> Value {
    json!({"crt": format!("crt-{number}\n"), "key": format!("key-{number}\n"), "healthy": "yes"})
}

/// Its probe fails while the Secret lacks the key `healthy`.
fn with_certificate(purpose: &str) -> Set {
    let web = lab()
        .set(purpose)
        .with(json!({"liveVolumes": ["tls"]}))
        .mounting(json!({"name": "tls", "secret": {"secretName": "tls"}}), json!({"mountPath": "/state/tls"}))
        .with_container(json!({"readinessProbe": {"httpGet": {"path": "/tls/healthy"}, "failureThreshold": 1}}));
    api::create(&web.own("secrets"), json!({"metadata": {"name": "tls"}, "stringData": pair(1)}));
    web.publish_with("v1", RELOADS);
    let web = web.created();
    web.serves_everywhere("v1");
    web.count_restarts_from_now();
    web
}

fn pairs_read(web: &Set) -> [String; 3] {
    NODES.map(|node| fs::read_to_string(web.state_file(node, "pairs")).unwrap_or_default())
}

#[test]
fn a_certificate_and_its_key_change_in_one_step_with_no_restart_even_while_paused() {
    let web = with_certificate("rotate");
    web.edit(json!({"paused": true}));

    api::patch(&web.own("secrets/tls"), json!({"stringData": pair(2)}));

    eventually("each pod has read both pairs", || pairs_read(&web) == ["crt-1 key-1\ncrt-2 key-2\n"; 3]);
    web.becomes("Ready", "True");
    web.is_untouched();
    assert_eq!(web.status()["latestRevision"], 1);
}

#[test]
fn a_certificate_that_makes_the_pod_unready_reaches_one_node_and_is_taken_back() {
    let web = with_certificate("poison");
    let mut bad = pair(2);
    bad.as_object_mut().unwrap().remove("healthy");

    api::patch(&web.own("secrets/tls"), json!({"stringData": bad, "data": {"healthy": null}}));

    web.is_degraded("LiveUpdateFailed", &["node-1"]);
    let taken_back = ["crt-1 key-1\ncrt-2 key-2\ncrt-1 key-1\n", "crt-1 key-1\n", "crt-1 key-1\n"];
    eventually("the node has its earlier pair", || pairs_read(&web) == taken_back);
    web.is_untouched();
    assert_eq!(pairs_read(&web), taken_back);

    api::patch(&web.own("secrets/tls"), json!({"stringData": pair(3)}));
    eventually("the fix is everywhere", || pairs_read(&web).iter().all(|read| read.ends_with("crt-3 key-3\n")));
    web.becomes("Degraded", "False");
}
