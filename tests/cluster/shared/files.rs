//! ConfigMaps, Secrets and per-node values, as the pod sees them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

/// Lists each file's mode, owner and content, and each mount that can be written to.
const SURVEY: &str = r#"for file in $(find -L /v -type f ! -path '*/..*' | sort); do
  echo "$file $(stat -Lc '%a %u:%g' $file) $(md5sum <$file)"
done >/out/draft 2>&1
for folder in /v/*/; do touch $folder/new 2>/dev/null && echo "$folder is writable"; done >>/out/draft
mv /out/draft /out/$WHO
trap 'exit 0' TERM; sleep 1d & wait"#;

fn reads_what_a_daemon_set_reads(security_context: Value) {
    let web = lab().set("files").on_one_node();
    let data = json!({"a.conf": "one\r\n", "b": "", ".hidden": "é $(node.name)"});
    api::create(
        &web.own("configmaps"),
        json!({"metadata": {"name": "c"}, "data": data, "binaryData": {"bin": "AP8KgA=="}}),
    );
    api::create(&web.own("secrets"), json!({"metadata": {"name": "s"}, "stringData": {"key": "k", "crt": "c"}}));
    let items = json!([{"key": "a.conf", "path": "deep/er/a", "mode": 0o755}, {"key": "bin", "path": "bin"}]);
    let sources = json!([{"configMap": {"name": "c", "items": items}}, {"secret": {"name": "s"}},
        {"secret": {"name": "absent", "optional": true}}]);
    let volumes = json!([
        {"name": "plain", "configMap": {"name": "c"}},
        {"name": "items", "configMap": {"name": "c", "items": items, "defaultMode": 0o444}},
        {"name": "private", "secret": {"secretName": "s", "defaultMode": 0o400}},
        {"name": "absent", "configMap": {"name": "absent", "optional": true}},
        {"name": "partial", "secret": {"secretName": "s", "optional": true,
            "items": [{"key": "key", "path": "key"}, {"key": "absent", "path": "absent"}]}},
        {"name": "projected", "projected": {"defaultMode": 0o440, "sources": sources}},
    ]);
    let mut volumes = api::items(&volumes).to_vec();
    let mut mounts: Vec<_> = volumes
        .iter()
        .map(|it| json!({"name": it["name"], "mountPath": format!("/v/{}", text(&it["name"]))}))
        .collect();
    mounts.push(json!({"name": "plain", "mountPath": "/v/one-file", "subPath": "a.conf"}));
    mounts.push(json!({"name": "items", "mountPath": "/v/one-folder", "subPath": "deep"}));
    mounts.push(json!({"name": "state", "mountPath": "/out"}));
    volumes.push(web.spec["template"]["spec"]["volumes"][1].clone());
    let out = web.state_file("node-1", "");
    fs::create_dir_all(&out).unwrap();
    fs::set_permissions(&out, fs::Permissions::from_mode(0o777)).unwrap();
    let pod = |who: &str| {
        let script = SURVEY.replace("/out/draft", "/out/draft-$WHO");
        json!({"securityContext": security_context, "volumes": volumes, "containers": [{
            "name": "survey", "image": "localhost/busybox:1", "command": ["sh", "-c", script],
            "env": [{"name": "WHO", "value": who}], "volumeMounts": mounts}]})
    };
    let (labels, mut ordinary) = (json!({"app": "survey"}), pod("ordinary"));
    ordinary["nodeSelector"] = json!({"kubernetes.io/hostname": "node-1"});

    api::create(
        &format!("/apis/apps/v1/namespaces/{}/daemonsets", web.name),
        json!({"metadata": {"name": "survey"},
            "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": ordinary}}}),
    );
    let web = web.with(json!({"template": {"spec": pod("static")}})).created();

    let survey = |who| eventually("the pod has looked", || fs::read_to_string(web.state_file("node-1", who)).ok());
    assert_eq!(survey("ordinary").lines().count(), 15);
    assert_eq!(survey("static"), survey("ordinary"));
    assert_eq!(fs::metadata(web.folder("node-1")).unwrap().permissions().mode() & 0o077, 0);
}

#[test]
fn a_root_pod_reads_its_files_as_under_a_daemon_set() {
    reads_what_a_daemon_set_reads(json!({}));
}

#[test]
fn a_pod_with_an_fs_group_reads_its_files_as_under_a_daemon_set() {
    reads_what_a_daemon_set_reads(json!({"runAsUser": 1000, "runAsGroup": 1000, "fsGroup": 2000}));
}

#[test]
fn a_key_that_is_not_mounted_restarts_nothing() {
    let mut web = lab().set("unmounted").on_one_node();
    let items = json!([{"key": "page", "path": "page"}, {"key": "prelude", "path": "prelude"}]);
    web.spec["template"]["spec"]["volumes"][0]["configMap"]["items"] = items;
    let web = web.rolled_out("v1");

    api::patch(&web.own("configmaps/config"), json!({"data": {"other": "x"}}));

    web.is_untouched();
    assert_eq!(web.status()["latestRevision"], 1);
}

#[test]
fn per_node_values_stay_text_whatever_they_hold() {
    let hostile = r#"a" , "b': {c: [*d]} # \n `id` $HOME é"#;
    let web = lab().set("values").with(json!({"renderedVolumes": ["config"]}));
    let (key, lab) = (format!("test.staticpod.dev/{}", web.name), web.lab.clone());
    let value = format!("$(node.annotations['{key}'])");
    for (node, text) in NODES.into_iter().zip([hostile, "$(node.name)", "plain"]) {
        lab.mark_node(node, "annotations", &key, text);
    }
    let env = json!([{"name": "PORT", "value": web.port.to_string()}, {"name": "VALUE", "value": value}]);
    let web = web.with_container(json!({"env": env}));
    web.publish_with(&format!("$(node.name) $(node.host) $$(node.ip) {value}"), r#"printf %s "$VALUE" >/state/value"#);
    let web = web.created();

    let first = format!("node-1 10.231.0.11 $(node.ip) {hostile}");
    let second = "node-2 10.231.0.12 $(node.ip) $(node.name)";
    web.serves([&first, second, "node-3 10.231.0.13 $(node.ip) plain"]);
    assert_eq!(fs::read_to_string(web.state_file("node-1", "value")).unwrap(), hostile);
    web.becomes("Ready", "True");

    web.count_restarts_from_now();
    lab.mark_node("node-3", "annotations", &key, "changed");
    web.serves([&first, second, "node-3 10.231.0.13 $(node.ip) changed"]);
    assert_eq!(web.restarts_per_node(), [0, 0, 1]);
}

#[test]
fn a_value_that_is_missing_or_holds_a_line_break_blocks_only_its_node() {
    let web = lab().set("no-value").impatient();
    let key = format!("test.staticpod.dev/{}", web.name);
    web.lab.mark_node("node-1", "annotations", &key, "fine");
    web.lab.mark_node("node-2", "annotations", &key, "two\nlines");
    let web = web.with_container(json!({"args": [format!("$(node.annotations['{key}'])")]})).created();

    web.is_degraded("NodeValueInvalid", &["node-2", "node-3", &key]);

    web.serves(["v1", "", ""]);
    assert!(!web.manifest("node-2").exists() && !web.manifest("node-3").exists());
}

#[test]
fn each_node_gets_its_own_key_of_a_secret_and_no_other() {
    let web = lab().set("own-key");
    let keys = json!({"node-1.crt": "one", "node-2.crt": "two", "node-3.crt": "three"});
    api::create(&web.own("secrets"), json!({"metadata": {"name": "tls"}, "stringData": keys}));
    let volume =
        json!({"name": "tls", "secret": {"secretName": "tls", "items": [{"key": "$(node.name).crt", "path": "crt"}]}});

    let web = web.mounting(volume, json!({"mountPath": "/tls"})).rolled_out("v1");

    let held = NODES.map(|node| fs::read_to_string(web.folder(node).join("current/tls/crt")).unwrap());
    assert_eq!(held, ["one", "two", "three"]);
    assert!(!web.folder("node-1").join("current/tls/node-2.crt").exists());
}
