//! A set whose pod reads a certificate from its node's files as it starts.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use super::*;

pub const DUE: Range<i64> = -300 * DAY..65 * DAY;
pub const FRESH: Range<i64> = -DAY..364 * DAY;
pub const READS_IT: &str = "cp /pki/web.crt /state/held";

pub fn pki(web: &Set, node: &str) -> PathBuf {
    on_node(node, &format!("var/lib/witnessed/{}-pki", web.name))
}

pub fn leaf(web: &Set, node: &str) -> PathBuf {
    pki(web, node).join("web.crt")
}

pub fn leaves(web: &Set) -> [Vec<u8>; 3] {
    NODES.map(|node| fs::read(leaf(web, node)).unwrap())
}

pub fn issue(web: &Set, node: &str, life: Range<i64>) {
    Authority::of(&pki(web, node)).issue(&pki(web, node).join("web"), Key::P384, "/O=team/CN=web", life);
}

/// Each node has its own CA, and the first is RSA.
pub fn with_certificates(web: Set, life: Range<i64>) -> Set {
    for (node, key) in NODES.into_iter().zip([Key::Rsa, Key::P384, Key::P384]) {
        Authority::new(&pki(&web, node), key);
        issue(&web, node, life.clone());
    }
    let owner = web.name.clone();
    using_those_of(web, &owner)
}

pub fn using_those_of(web: Set, owner: &str) -> Set {
    let folder = json!({"name": "pki", "hostPath": {"path": format!("/var/lib/witnessed/{owner}-pki")}});
    let flags = json!(["-", "--cert-file=/pki/web.crt", "--key-file=/pki/web.key", "--signing-key=/pki/ca.key"]);
    web.mounting(folder, json!({"mountPath": "/pki"})).with_container(json!({"args": flags}))
}

/// Renewal is off until the certificates are listed, so that only its restarts are counted.
pub fn started(web: Set, prelude: &str) -> Set {
    web.publish_with("v1", prelude);
    let web = web.with(json!({"certificates": {"renew": false}})).created();
    eventually("the certificates are listed", || !listed(&web).is_empty());
    let nodes = api::items(&web.status()["nodes"]).len();
    within(150, "those of each node", || listed(&web).len() == nodes);
    web.count_restarts_from_now();
    web.edit(json!({"certificates": null}));
    web
}

/// The leaves.
pub fn listed(web: &Set) -> Vec<Value> {
    api::items(&web.status()["certificates"]).iter().filter(|it| it["authority"] != true).cloned().collect()
}

#[track_caller]
pub fn is_renewed_everywhere(web: &Set) {
    let next_year = jiff::Timestamp::from_second(now() + 360 * DAY).unwrap().to_string();
    within(240, "status has the new dates", || listed(web).iter().all(|it| *text(&it["notAfter"]) > *next_year));
    web.becomes("Ready", "True");
}
