//! The shapes that volumes and mounts can have, held against a DaemonSet.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

/// Lists each file's mode, owner and content, and each folder, with whether it can be written to.
const SURVEY: &str = r#"for file in $(find -L /v -type f ! -path '*/..*' | sort); do
  echo "$file $(stat -Lc '%a %u:%g' $file) $(md5sum <$file)"
done >/out/draft 2>&1
for folder in $(find -L /v -type d ! -path '*/..*' | sort); do
  touch $folder/new 2>/dev/null && echo "$folder is writable" || echo "$folder is not"
done >>/out/draft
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
    let namespace = json!({"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}});
    let volumes = json!([
        {"name": "plain", "configMap": {"name": "c"}},
        {"name": "items", "configMap": {"name": "c", "items": items, "defaultMode": 0o444}},
        {"name": "private", "secret": {"secretName": "s", "defaultMode": 0o400}},
        {"name": "absent", "configMap": {"name": "absent", "optional": true}},
        {"name": "partial", "secret": {"secretName": "s", "optional": true,
            "items": [{"key": "key", "path": "key"}, {"key": "absent", "path": "absent"}]}},
        {"name": "projected", "projected": {"defaultMode": 0o440, "sources": sources}},
        {"name": "downward", "projected": {"sources": [{"downwardAPI": {"items": [namespace]}}]}},
        {"name": "scratch", "emptyDir": {}},
    ]);
    let mut volumes = api::items(&volumes).to_vec();
    volumes
        .extend(["app", "tls", "inner"].map(|name| json!({"name": name, "configMap": {"name": "c", "items": items}})));
    volumes.push(json!({"name": "keys", "secret": {"secretName": "s"}}));
    let mut mounts: Vec<_> = volumes
        .iter()
        .filter(|it| !["tls", "inner", "keys"].contains(&text(&it["name"])))
        .map(|it| json!({"name": it["name"], "mountPath": format!("/v/{}", text(&it["name"]))}))
        .collect();
    mounts.push(json!({"name": "plain", "mountPath": "/v/one-file", "subPath": "a.conf"}));
    mounts.push(json!({"name": "items", "mountPath": "/v/one-folder", "subPath": "deep"}));
    for (name, path) in [
        ("keys", "/v/app/keys/"),
        ("scratch", "/v/app/var/cache"),
        ("tls", "/v/app/tls"),
        ("inner", "/v/app/tls/inner"),
        ("keys", "/v/projected/keys"),
        ("keys", "/v/private/itself"),
        ("keys", "/v/absent/keys"),
        ("inner", "/v/scratch/inner"),
    ] {
        mounts.push(json!({"name": name, "mountPath": path}));
    }
    mounts.push(json!({"name": "keys", "mountPath": "/v/by-a-variable", "subPathExpr": "$(KEY)"}));
    mounts.push(json!({"name": "state", "mountPath": "/out"}));
    volumes.push(web.spec["template"]["spec"]["volumes"][1].clone());
    let out = web.state_file("node-1", "");
    fs::create_dir_all(&out).unwrap();
    fs::set_permissions(&out, fs::Permissions::from_mode(0o777)).unwrap();
    let pod = |who: &str| {
        let script = SURVEY.replace("/out/draft", "/out/draft-$WHO");
        json!({"securityContext": security_context, "volumes": volumes, "containers": [{
            "name": "survey", "image": "localhost/busybox:1", "command": ["sh", "-c", script],
            "env": [{"name": "WHO", "value": who}, {"name": "KEY", "value": "crt"}], "volumeMounts": mounts}]})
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
    assert!(
        ["/v/app/tls/inner/bin 644", "/v/app/keys/key 644", "/v/app/var/cache is writable"]
            .iter()
            .all(|it| survey("ordinary").contains(it))
    );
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
fn a_mount_inside_a_live_volume_outlasts_an_update_and_a_rollback() {
    let web = lab().set("nested").on_one_node().with(json!({"liveVolumes": ["app"], "nodeTimeoutSeconds": 20}));
    api::create(&web.own("configmaps"), json!({"metadata": {"name": "app"}, "data": {"conf": "one"}}));
    api::create(&web.own("secrets"), json!({"metadata": {"name": "tls"}, "stringData": {"key": "k"}}));
    let secret = |name| json!({"name": name, "secret": {"secretName": "tls"}});
    // A DaemonSet cannot have the last two, which are files.
    let web = web
        .mounting(json!({"name": "app", "configMap": {"name": "app"}}), json!({"mountPath": "/app"}))
        .mounting(secret("folder"), json!({"mountPath": "/app/pki/tls"}))
        .mounting(secret("file"), json!({"mountPath": "/app/key", "subPath": "key"}))
        .mounting(secret("other"), json!({"mountPath": "/config/key", "subPath": "key"}));
    let reads = "while sleep 0.2; do cat /app/conf /app/pki/tls/key /app/key /config/key >/state/read 2>&1; done &";
    let sees = |web: &Set, wanted: &str| {
        let file = web.state_file("node-1", "read");
        _ = fs::remove_file(&file);
        eventually(&format!("the pod reads {wanted}"), || fs::read_to_string(&file).is_ok_and(|read| read == wanted));
    };
    web.publish_with("v1", reads);
    let web = web.created();
    sees(&web, "onekkk");

    for content in ["two", "three"] {
        api::patch(&web.own("configmaps/app"), json!({"data": {"conf": content}}));
        sees(&web, &format!("{content}kkk"));
        web.followed().ok();
    }
    assert_eq!(web.starts("node-1"), ["v1"]);

    web.publish_with("bad", NEVER_READY);
    web.is_degraded("RevisionFailed", &[]);
    web.serves(["v1", "", ""]);
    sees(&web, "threekkk");
}
