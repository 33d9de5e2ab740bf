//! With UPDATE_FIXTURES set, keeps what the release has stored for `tests/stored`, which needs no release.

use std::fs;
use std::path::Path;

use crate::support::*;

pub fn record(sets: &[&Set]) {
    if std::env::var_os("UPDATE_FIXTURES").is_none() {
        return;
    }
    let key = api::get("/api/v1/namespaces/kube-system/secrets/static-pod-operator-digest-key");
    for set in sets {
        let mut object = api::get(&set.path());
        api::merge(&mut object, json!({"metadata": {"managedFields": null}}));
        let secrets = api::list(&set.revision_secrets());
        let secrets: Value = secrets.iter().map(|secret| (name_of(secret), secret["data"].clone())).collect();
        let (mut files, root) = (json!({}), on_node("node-1", ""));
        let manifests = set.manifests_on("node-1").into_iter().map(|name| set.manifest("node-1").with_file_name(name));
        manifests.chain([set.folder("node-1")]).for_each(|path| collect(&root, &path, &mut files));
        let fixture = json!({"set": object, "key": key["data"]["key"], "secrets": secrets, "node-1": files});
        let path = format!("{}/tests/stored/format-1/{}.json", env!("CARGO_MANIFEST_DIR"), set.name);
        fs::write(path, format!("{fixture}\n")).unwrap();
    }
}

fn collect(root: &Path, path: &Path, files: &mut Value) {
    let name = path.strip_prefix(root).unwrap().to_str().unwrap();
    if let Ok(target) = fs::read_link(path) {
        files[name] = json!({"link": target});
    } else if path.is_dir() {
        fs::read_dir(path).unwrap().for_each(|entry| collect(root, &entry.unwrap().path(), files));
    } else {
        files[name] = json!(fs::read_to_string(path).unwrap());
    }
}
