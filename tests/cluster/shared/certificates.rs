//! Certificates in the nodes' files, under a pod that reads them only as it starts.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use crate::support::host_certificates::*;
use crate::support::*;

#[test]
fn a_leaf_that_is_due_is_renewed_one_node_at_a_time_and_only_the_renewer_can_read_the_key() {
    let web = with_certificates(lab().set("renew"), DUE).with(json!({"strategy": {"maxUnavailable": 3}}));
    chown(leaf(&web, "node-2"), Some(12), Some(34)).unwrap();
    fs::set_permissions(leaf(&web, "node-2"), Permissions::from_mode(0o640)).unwrap();
    let before = NODES.map(|node| described(&leaf(&web, node)));
    let pods = Watch::new(format!(
        "/api/v1/namespaces/static-pod-operator/pods?labelSelector=staticpod.dev/set%3D{}",
        web.name
    ));
    let web = started(web, READS_IT);
    let since = std::time::Instant::now();

    let is_a_renewer = |pod: &Value| name_of(pod).starts_with("renewer");
    api::force_delete_pod(&eventually("a renewer is made", || pods.now().into_iter().find(is_a_renewer)));

    is_renewed_everywhere(&web);
    assert_eq!(web.restarts_per_node(), [1, 1, 1]);
    let outages = Vec::from_iter(web.witness.outages().into_iter().filter(|(_, down, _)| *down > since));
    assert!(outages.windows(2).all(|pair| pair[0].2 < pair[1].1), "{outages:?}");
    for (node, before) in NODES.into_iter().zip(before) {
        Authority::of(&pki(&web, node)).has_signed(&leaf(&web, node));
        assert_eq!(described(&leaf(&web, node)), before);
        assert_eq!(fs::read(web.state_file(node, "held")).unwrap(), fs::read(leaf(&web, node)).unwrap());
    }
    let file = fs::metadata(leaf(&web, "node-2")).unwrap();
    assert_eq!((file.uid(), file.gid(), file.mode() & 0o777), (12, 34, 0o640));
    let examiners = Vec::from_iter(pods.ever().into_iter().filter(|pod| name_of(pod).starts_with("examiner")));
    for spec in examiners.iter().map(|pod| &pod["spec"]) {
        let is_root = spec["containers"][0]["securityContext"]["runAsUser"] == 0;
        assert!(
            !is_root || api::items(&spec["volumes"]).iter().all(|it| text(&it["hostPath"]["path"]).ends_with(".crt"))
        );
    }
    assert!(examiners.len() >= 6 && web.never_was("Degraded"));
    web.plugin("certs", "").says(0, &["node-3", "web.crt", "ca.crt (CA)", "the operator renews it from"]);

    let renewed = leaves(&web);
    web.create_again();
    within(150, "the new set lists them", || listed(&web).len() == 3);
    web.stays_as_it_is();
    assert_eq!((leaves(&web), web.restarts_per_node()), (renewed, [1, 1, 1]));
}

#[test]
fn a_renewal_that_the_pod_cannot_start_with_goes_back_and_no_further() {
    let web = with_certificates(lab().set("pinned"), FRESH);
    NODES.iter().for_each(|node| _ = fs::copy(leaf(&web, node), pki(&web, node).join("pinned")).unwrap());
    let web = started(web, "[ ! -e /pki/pinned ] || cmp /pki/web.crt /pki/pinned || exit 7");
    let before = leaves(&web);

    web.plugin("renew", "").says(0, &["renew requested for every node"]);

    within(200, "it has failed", || web.condition("Degraded")["reason"] == "RenewalFailed");
    web.is_degraded("RenewalFailed", &["node-1", "the old ones are put back"]);
    web.serves(["v1"; 3]);
    assert_eq!((leaves(&web), &web.restarts_per_node()[1..]), (before.clone(), &[0, 0][..]));
    assert_eq!(web.status()["revisions"][0]["outcome"], "Complete");

    NODES.iter().for_each(|node| fs::remove_file(pki(&web, node).join("pinned")).unwrap());
    web.followed().says(1, &["put back"]).follow("retry");
    within(200, "the request is done", || web.status()["requests"]["renew"]["done"].is_string());
    web.becomes("Ready", "True");
    assert!(leaves(&web).iter().zip(&before).all(|(new, old)| new != old));
}

#[test]
fn with_no_key_nothing_is_written_and_the_set_says_who_must_act_until_they_have() {
    let web = with_certificates(lab().set("external"), -900..200).on_one_node();
    let (folder, elsewhere) = (pki(&web, "node-1"), tempfile::tempdir().unwrap());
    sh(&format!("cd {}; cp ca.crt {1}; mv ca.key {1}", folder.display(), elsewhere.path().display())).ok();
    let (web, who) =
        (started(web, READS_IT), "its CA's key is not on the node, so whoever has that must sign a new one");
    let before = leaves(&web);

    web.warns_of(who);
    assert_eq!(web.condition("Degraded")["status"], "False");
    web.plugin("renew", "").says(2, &["no certificate that the operator can renew"]);
    web.plugin("renew", "--node node-1").says(2, &["no certificate that the operator can renew on node-1"]);
    web.is_degraded("CertificateExpiring", &["node-1", "web.crt expires at", who]);
    assert!(now() < end_of(&leaf(&web, "node-1")) && leaves(&web) == before);
    assert_eq!(web.plugin("certs", "-o json").says(1, &[]).json()[0]["renewable"], false);
    let operator = format!("{}:8080", text(&INSTALLED.leader().unwrap()["status"]["podIP"]));
    let page = sh(&format!(
        "nsenter --net=/run/netns/spo-{} curl -s --noproxy '*' {operator}/metrics",
        text(&INSTALLED.leader().unwrap()["spec"]["nodeName"])
    ));
    let end = format!(r#"timestamp_seconds{{set="{}",kind="leaf"}} {}"#, web.name, end_of(&leaf(&web, "node-1")));
    page.says(0, &[&end, &format!(r#"staticpod_certificates_expiring{{set="{}"}} 1"#, web.name)]);

    // Nobody tells the operator, and nobody restarts the pod.
    Authority::of(elsewhere.path()).issue(&folder.join("web"), Key::Rsa, "/CN=web", FRESH);
    is_renewed_everywhere(&web);
    assert_eq!(fs::read(web.state_file("node-1", "held")).unwrap(), leaves(&web)[0]);
}

#[test]
fn a_file_that_two_sets_use_is_renewed_once_and_both_pods_get_it() {
    let web = with_certificates(lab().set("two-a"), FRESH).on_one_node();
    let other = started(using_those_of(web.lab.set("two-b").on_one_node(), &web.name), READS_IT);
    let web = started(web, READS_IT);
    // Only root can see into it now.
    fs::set_permissions(pki(&web, "node-1"), Permissions::from_mode(0o700)).unwrap();
    issue(&web, "node-1", DUE);
    for set in [&web, &other] {
        set.edit(json!({"certificates": {"renew": false}}));
        set.completes_request("restart", "1");
    }
    let this_year = jiff::Timestamp::from_second(now() + 100 * DAY).unwrap().to_string();
    eventually("both have seen it", || {
        [&web, &other].iter().all(|set| *text(&listed(set)[0]["notAfter"]) < *this_year)
    });

    [&web, &other].iter().for_each(|set| set.edit(json!({"certificates": null})));

    for set in [&web, &other] {
        is_renewed_everywhere(set);
        assert_eq!(fs::read(set.state_file("node-1", "held")).unwrap(), leaves(&web)[0]);
    }
    let renewals = [&web, &other].map(|set| set.events()).concat();
    assert_eq!(renewals.iter().filter(|event| event["reason"] == "CertificatesRenewed").count(), 1);
}

#[test]
fn a_skipped_node_holds_its_part_of_a_request_and_the_set_says_so() {
    let web = started(with_certificates(lab().set("renew-skip"), FRESH).on_one_node(), READS_IT);
    let before = leaves(&web);
    web.plugin("skip", "node-1").ok();
    web.followed().says(3, &["it is skipped"]);

    web.plugin("renew", "").says(0, &["a skipped one waits"]);

    web.says("Ready", &["leaves node-1 out", "the renewal of certificates has not ended on node-1"]);
    throughout(3, "it waits", || leaves(&web) == before && web.status()["requests"]["renew"]["done"].is_null());
    web.plugin("unskip", "node-1").ok();
    within(200, "the request is done", || web.status()["requests"]["renew"]["done"].is_string());
    assert_ne!(leaves(&web)[0], before[0]);
}

#[test]
fn a_node_that_has_drifted_is_left_alone_and_says_so() {
    let web = with_certificates(lab().set("drifted"), -340 * DAY..25 * DAY).on_one_node();
    let web = web.with(json!({"driftPolicy": "Report", "certificates": {"renew": false}})).rolled_out("v1");
    web.warns_of("spec.certificates.renew is false");
    web.write_manifest("node-1", &web.manifest_text("node-1").replace("--key-file", "--edited-key-file"));
    web.says("Ready", &["was edited"]);
    let before = leaves(&web);

    web.edit(json!({"certificates": null}));

    web.warns_of("the node is held up");
    throughout(5, "nothing is written", || leaves(&web) == before);
    web.request("overwrite", "1");
    is_renewed_everywhere(&web);
}

#[test]
fn one_in_a_secret_is_told_of_and_left_to_its_owner_and_a_damaged_file_is_named() {
    let web = with_certificates(lab().set("mounted"), -89 * DAY..DAY).on_one_node();
    let secret = |node: &str| json!({"metadata": {"name": "tls"}, "stringData": {"tls.crt": fs::read_to_string(leaf(&web, node)).unwrap()}});
    issue(&web, "node-3", FRESH);
    let (old, new) = (secret("node-2"), secret("node-3"));
    api::create(&web.own("secrets"), old);
    fs::write(leaf(&web, "node-1"), &leaves(&web)[0][..300]).unwrap();

    let web = web.mounting(json!({"name": "tls", "secret": {"secretName": "tls"}}), json!({"mountPath": "/tls"}));
    // A window that is closed does not keep the new one from a pod whose own is about to end.
    let web = web.with(json!({"strategy": {"windows": [super::windows::opening_in(DAY / 2)]}})).created();

    web.is_degraded("CertificateExpiring", &["Secret tls, key tls.crt expires at", "cert-manager"]);
    web.warns_of("web.crt holds a certificate that is damaged or cut short");
    api::patch(&web.own("secrets/tls"), new);
    is_renewed_everywhere(&web);
    web.plugin("certs", "").says(1, &["web.crt holds a certificate that is damaged or cut short"]);
}
