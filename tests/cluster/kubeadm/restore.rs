//! The manual's way to restore a snapshot that the operator took.

use super::*;

#[test]
fn the_manuals_commands_restore_the_last_snapshot() {
    let lab = lab_alone();
    // etcd comes last, so that its snapshot has the other sets.
    let [sets @ .., etcd] =
        ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd"].map(Component::adopted);
    let (saved, later) = (etcd.status()["snapshot"].take(), "/api/v1/namespaces/default/configmaps/after-the-snapshot");
    let snapshot = on_node(text(&saved["node"]), &text(&saved["path"])[1..]);
    let cluster = || api::get("/api/v1/namespaces/kube-system")["metadata"]["uid"].take();
    let before = cluster();
    api::create("/api/v1/namespaces/default/configmaps", json!({"metadata": {"name": "after-the-snapshot"}}));
    let members: Vec<_> = (0..3).map(|node| format!("{}=https://{}", NODES[node], address(node, 2380))).collect();
    let on_every_node = |words: &str| {
        for (index, node) in NODES.into_iter().enumerate() {
            let (ip, members) = (address(index, 0).ip(), members.join(","));
            let settings = format!("SNAPSHOT={} NAME={node} ADDRESS={ip} MEMBERS={members}", snapshot.display());
            let script = format!("{settings}\n{}", from_the_manual("docs/etcd.md", words));
            lab.run(&["exec", node, "timeout", "120", "sh", "-ec", &script]);
        }
    };

    on_every_node("touch");
    on_every_node("etcdutl snapshot restore");

    the_api_is_back(180);
    let reply = api::request("GET", later, &Value::Null).unwrap_err();
    assert!(reply.contains("NotFound"), "{reply}");
    assert_eq!(cluster(), before);
    on_every_node("rm /var/lib/static-pod-operator");
    sets.iter().chain([&etcd]).for_each(|set| Component::named(&set.name).settles());
}
