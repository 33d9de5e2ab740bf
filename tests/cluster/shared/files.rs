//! ConfigMaps, Secrets and per-node values, as the pod sees them.

use std::fs;

use crate::support::*;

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
fn a_mistyped_value_is_warned_of_and_a_set_that_would_fill_a_disk_is_refused() {
    let web =
        lab().set("mistyped").on_one_node().with_container(json!({"args": ["$(node.hostname)"]})).rolled_out("v1");
    web.warns_of(
        "args[0]: $(node.hostname) is no per-node value, and reaches the node as text; did you mean $(node.name)?",
    );

    api::create(&web.own("configmaps"), json!({"metadata": {"name": "large"}, "data": {"a": "x".repeat(500_000)}}));
    let items: Vec<_> = (0..3000).map(|index| json!({"key": "a", "path": index.to_string()})).collect();
    let web = web.mounting(
        json!({"name": "large", "configMap": {"name": "large", "items": items}}),
        json!({"mountPath": "/large"}),
    );
    web.edit(web.spec.clone());

    web.is_degraded("TooLarge", &["a node would get 1500"]);
    assert_eq!(web.restarts_per_node(), [0, 0, 0]);
}
