use super::*;
use crate::{
    api::{Check, Rehearsal, When},
    programs::{command_line as flags, words},
    revision::entries,
};
use serde_json::json;

const SERVING: Serving = Serving { hash: "abcd", shared_port: Some(6443) };

fn pod(command: &[&str]) -> Value {
    let container = json!({
        "name": "main", "image": "all:1", "command": command,
        "ports": [{"name": "probe", "containerPort": 6443}],
        "livenessProbe": {"httpGet": {"port": "probe", "path": "/livez"}, "initialDelaySeconds": 10},
        "resources": {"requests": {"cpu": "250m", "memory": "1Gi"}, "limits": {"memory": "2Gi"}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": "data", "mountPath": "/data"}, {"name": "pki", "mountPath": "/pki", "readOnly": true}],
    });
    let volumes = ["data", "pki", "unused"].map(|name| json!({"name": name, "hostPath": {"path": format!("/{name}")}}));
    let spec = json!({"hostNetwork": true, "priorityClassName": "system-node-critical", "containers": [container], "volumes": volumes});
    json!({"metadata": {"namespace": "kube-system"}, "spec": spec})
}

fn rehearsed(command: &[&str]) -> Value {
    rehearsal(&pod(command), None, &SERVING).unwrap().spec["containers"][0].take()
}

fn a_check() -> Check {
    let command = vec!["true".into()];
    Check { name: "a".into(), when: When::Before, command, container: None, image: None, timeout_seconds: 1 }
}

#[test]
fn no_copy_declares_a_port_or_puts_its_output_into_its_status() {
    let pod = pod(&["kube-apiserver", "--permit-port-sharing"]);
    for draft in [check(&pod, &a_check()), rehearsal(&pod, None, &SERVING), surge(&pod, false, &SERVING)] {
        let container = draft.unwrap().spec["containers"][0].take();
        assert_eq!((&container["ports"], &container["terminationMessagePolicy"]), (&Value::Null, &json!("File")));
    }
}

#[test]
fn a_check_has_only_its_containers_volumes_and_asks_the_node_for_nothing() {
    let spec = check(&pod(&["web"]), &a_check()).unwrap().spec;
    assert_eq!(Vec::from_iter(entries(&spec["volumes"]).iter().map(|it| &it["name"])), ["data", "pki"]);
    assert_eq!(spec["containers"][0]["resources"], json!({"limits": {"memory": "2Gi"}, "requests": {"memory": "0"}}));
    assert!(check(&pod(&["web"]), &Check { container: Some("other".into()), ..a_check() }).is_err());
}

#[test]
fn a_rehearsal_is_probed_on_its_own_port_and_can_evict_nothing() {
    for (command, port) in [(&["kube-apiserver"][..], 16443), (&["kube-apiserver", "--secure-port", "443"], 10443)] {
        let Draft { spec, needs } = rehearsal(&pod(command), None, &SERVING).unwrap();
        let container = &spec["containers"][0];
        assert_eq!(flags::value(container, "secure-port"), Some(port.to_string().as_str()));
        assert!(needs.unwrap().free.contains(&port) && spec["priorityClassName"].is_null());
        // A probe of the wrong port stays wrong.
        assert_eq!(container["readinessProbe"]["httpGet"]["port"], 16443);
        assert_eq!(container["resources"]["requests"], json!({"cpu": "0.05", "memory": "1Gi"}));
        assert!(entries(&container["volumeMounts"]).iter().all(|mount| mount["readOnly"] == true));
    }
}

#[test]
fn only_an_audit_log_that_would_work_is_sent_nowhere() {
    for (path, rehearsed_with) in [("/data/audit.log", "/dev/null"), ("/pki/audit.log", "/pki/audit.log"), ("-", "-")] {
        let container = rehearsed(&["kube-apiserver", &format!("--audit-log-path={path}")]);
        assert_eq!(flags::value(&container, "audit-log-path"), Some(rehearsed_with));
    }
}

#[test]
fn a_rehearsed_etcd_knows_neither_its_data_nor_its_peers() {
    let mut pod = pod(&["etcd", "--name=a", "--data-dir=/data", "--listen-peer-urls=https://192.0.2.1:2380"]);
    pod["spec"]["containers"][0]["env"] =
        json!([{"name": "ETCD_INITIAL_CLUSTER", "value": "b=https://192.0.2.2:2380"}]);
    let container = rehearsal(&pod, None, &SERVING).unwrap().spec["containers"][0].take();
    assert_eq!(
        ["name", "data-dir", "listen-peer-urls", "listen-client-urls"].map(|it| flags::value(&container, it).unwrap()),
        ["rehearsal", "/static-pod-rehearsal/data", "https://192.0.2.1:12380", "http://localhost:12379"]
    );
    assert!(!container.to_string().contains("192.0.2.2") && container["volumeMounts"][0]["readOnly"] == true);
}

#[test]
fn a_rehearsed_etcds_ports_count_up_from_the_one_that_is_asked_for() {
    let pod = pod(&["etcd", "--listen-client-urls=https://127.0.0.1:2379,https://192.0.2.1:2379"]);
    let settings = Rehearsal { port: Some(7000), ..Rehearsal::default() };
    let container = rehearsal(&pod, Some(&settings), &SERVING).unwrap().spec["containers"][0].take();
    assert_eq!(
        ["listen-client-urls", "listen-peer-urls"].map(|it| flags::value(&container, it).unwrap()),
        ["https://127.0.0.1:7000,https://192.0.2.1:7000", "http://localhost:7001"]
    );
}

#[test]
fn a_rehearsed_server_has_no_proxy_to_its_peers_if_its_version_knows_of_one() {
    for (image, is_turned_off) in [("all:v1.36.0", true), ("all:latest", true), ("all:v1.27.9", false)] {
        let mut pod = pod(&["kube-apiserver", "--peer-ca-file", "/pki/ca.crt", "--peer-advertise-port=6443"]);
        pod["spec"]["containers"][0]["image"] = json!(image);
        let line = words(&rehearsal(&pod, None, &SERVING).unwrap().spec["containers"][0]).join(" ");
        assert_eq!(line.contains("UnknownVersionInteroperabilityProxy=false"), is_turned_off, "{line}");
        assert!(!line.contains("--peer-") && !line.contains("ca.crt"), "{line}");
    }
}

#[test]
fn a_second_server_has_an_audit_log_of_its_own_where_the_folder_is_the_nodes() {
    for (path, own) in [
        ("/data/audit.log", "/data/audit.surge.log"),
        ("/data/audit", "/data/audit.surge"),
        ("/data", "/data"),
        ("-", "-"),
    ] {
        let pod = pod(&["kube-apiserver", "--permit-port-sharing", &format!("--audit-log-path={path}")]);
        assert_eq!(
            flags::value(&surge(&pod, false, &SERVING).unwrap().spec["containers"][0], "audit-log-path"),
            Some(own)
        );
    }
}

#[test]
fn what_cannot_be_kept_harmless_is_not_rehearsed_even_on_request() {
    for (command, why) in [
        (&["sh", "-c", "exec kube-apiserver --v=2"][..], "with no script"),
        (&["etcd", "--config-file=/data/etcd.yaml"], "--config-file"),
        (&["etcd", "--listen-client-urls=unix://socket"], "cannot be moved"),
        (&["etcd", "--listen-client-urls=$(URLS)"], "cannot be moved"),
        (&["kube-scheduler", "--secure-port=0"], "no port's number"),
    ] {
        assert!(rehearsal(&pod(command), Some(&Rehearsal::default()), &SERVING).unwrap_err().contains(why));
    }
}

#[test]
fn a_mistyped_port_is_rehearsed_as_it_is() {
    for (program, flag, value) in [
        ("etcd", "listen-peer-urls", "https://192.0.2.1:238000"),
        ("etcd", "listen-client-urls", "https://192.0.2.1"),
        ("kube-apiserver", "secure-port", "644443"),
    ] {
        assert_eq!(flags::value(&rehearsed(&[program, &format!("--{flag}={value}")]), flag), Some(value));
    }
}

#[test]
fn an_unknown_program_gets_an_empty_folder_for_each_that_it_could_write_to() {
    let settings = Rehearsal { enabled: None, args: vec!["--port=81".into()], port: Some(81) };
    let spec = rehearsal(&pod(&["web"]), Some(&settings), &SERVING).unwrap().spec;
    let (container, scratch) = (&spec["containers"][0], &spec["volumes"][3]);
    assert!(container["volumeMounts"][0]["name"] == scratch["name"] && scratch["emptyDir"].is_object());
    assert_eq!((words(container), &container["volumeMounts"][1]["name"]), (vec!["web", "--port=81"], &json!("pki")));
    assert_eq!(container["readinessProbe"]["httpGet"]["port"], 81);
}

#[test]
fn the_defaults_follow_the_program_and_a_field_wins() {
    let off = Rehearsal { enabled: Some(false), ..Rehearsal::default() };
    for (command, defaults) in [
        (&["kube-apiserver"][..], (true, false)),
        (&["kube-apiserver", "--permit-port-sharing"], (true, true)),
        (&["kube-apiserver", "--permit-port-sharing", "--permit-port-sharing=false"], (true, false)),
        (&["kube-scheduler", "--permit-port-sharing"], (true, false)),
        (&["haproxy"], (false, false)),
    ] {
        let spec = &pod(command)["spec"];
        assert_eq!((is_rehearsed(spec, None), surges(spec, None)), defaults, "{command:?}");
        assert!(!is_rehearsed(spec, Some(&off)) && !surges(spec, Some(false)));
    }
}

#[test]
fn etcd_never_surges_and_a_server_only_if_both_share_the_port() {
    let (plain, sharing) = (pod(&["kube-apiserver"]), pod(&["kube-apiserver", "--permit-port-sharing"]));
    assert!(surge(&pod(&["etcd"]), true, &SERVING).unwrap_err().contains("one identity"));
    assert!(surge(&plain, true, &SERVING).unwrap_err().starts_with("the new server lacks"));
    assert!(surge(&sharing, true, &Serving { shared_port: None, ..SERVING }).unwrap_err().contains("runs now lacks"));
}
