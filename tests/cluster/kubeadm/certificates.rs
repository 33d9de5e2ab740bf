//! kubeadm's certificates under the sets of `takeover`. Each module has a lab of its own, and its tests run by
//! name: each needs the one before.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use super::*;

const NAMES: [&str; 4] = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];

fn pki(node: &str) -> PathBuf {
    on_node(node, "etc/kubernetes/pki")
}

/// kubeadm dates them five minutes back, which counts as a part of their life.
fn have_kubeadm_renew_for(lab: &Lab, validity: &str) {
    let settings = fs::read_to_string(LAB_DIR.join("kubeadm/init.yaml")).unwrap();
    let (file, first) = (LAB_DIR.join("kubeadm/short.yaml"), "kind: ClusterConfiguration");
    fs::write(&file, settings.replace(first, &format!("{first}\ncertificateValidityPeriod: {validity}"))).unwrap();
    for node in nodes() {
        lab.run(&["kubeadm", node, "certs", "renew", "all", "--config", file.to_str().unwrap()]);
    }
}

/// The end of each leaf, by kubeadm's name for it.
fn kubeadms_dates(lab: &Lab, node: &str) -> BTreeMap<String, String> {
    let settings = LAB_DIR.join("kubeadm/init.yaml");
    let said =
        lab.run(&["kubeadm", node, "certs", "check-expiration", "-o", "json", "--config", settings.to_str().unwrap()]);
    let said: Value = serde_json::from_str(&said).unwrap();
    let present = api::items(&said["certificates"]).iter().filter(|it| it["missing"] != true);
    present.map(|it| (text(&it["name"]).into(), text(&it["expirationDate"]).into())).collect()
}

fn our_dates(node: &str) -> BTreeMap<String, String> {
    let all = sh("kubectl staticpod certs -o json").json();
    let leaves = api::items(&all).iter().filter(|it| it["node"] == node && it["authority"] != true);
    let name = |path: &str| {
        Some(path.strip_prefix("/etc/kubernetes/")?.replace("pki/", "").replace('/', "-").replace(".crt", ""))
    };
    leaves.filter_map(|it| Some((name(text(&it["path"]))?, text(&it["notAfter"]).into()))).collect()
}

#[track_caller]
fn kubeadm_agrees(lab: &Lab) {
    for node in nodes() {
        let theirs = kubeadms_dates(lab, node);
        assert!(theirs.len() >= 10, "{theirs:?}");
        within(120, &format!("we list {theirs:?}"), || our_dates(node) == theirs);
    }
}

/// By what the API server and etcd present, and by what they accept of each other and of `admin.conf`.
#[track_caller]
fn the_new_ones_are_in_use(lab: &Lab) {
    for node in nodes() {
        for (port, file) in [(6443, "apiserver.crt"), (2379, "etcd/server.crt"), (2380, "etcd/peer.crt")] {
            let ask = format!(
                "openssl s_client -connect $(hostname -I | cut -d' ' -f1):{port} </dev/null 2>/dev/null | openssl x509"
            );
            assert_eq!(lab.run(&["exec", node, "sh", "-c", &ask]), fs::read_to_string(pki(node).join(file)).unwrap());
        }
        let logs = ["logs", "--namespace", "kube-system", "--tail", "1", &format!("etcd-{node}")];
        lab.run(&[&["exec", node, "kubectl", "--kubeconfig", "/etc/kubernetes/admin.conf"], &logs[..]].concat());
        lab.run(&["etcdctl", node, "endpoint", "health"]);
    }
}

/// It needs the controller manager and the scheduler.
#[track_caller]
fn a_job_gets_a_pod_and_a_node() {
    let job = format!("job-{}", fastrand::u32(..));
    let pod = json!({"restartPolicy": "Never", "hostNetwork": true, "tolerations": [{"operator": "Exists"}],
        "containers": [{"name": "it", "image": "localhost/busybox:1", "command": ["true"]}]});
    api::create(
        "/apis/batch/v1/namespaces/default/jobs",
        json!({"metadata": {"name": job}, "spec": {"template": {"spec": pod}}}),
    );
    within(180, "it has run", || {
        api::get(&format!("/apis/batch/v1/namespaces/default/jobs/{job}"))["status"]["succeeded"] == 1
    });
}

fn taken_over() -> [Component; 4] {
    sh("timeout 1500 kubectl staticpod takeover --apply --yes").says(0, &["is taken over"]);
    NAMES.map(Component::named)
}

fn ids(components: &[Component; 4]) -> [Vec<String>; 4] {
    components.each_ref().map(Component::process_ids)
}

mod alone {
    use super::*;

    const KEYS: [&str; 3] = ["ca.key", "etcd/ca.key", "front-proxy-ca.key"];

    fn expire_the_kubelets() {
        let folder = on_node("node-1", "var/lib/kubelet/pki");
        let subject = "/O=system:nodes/CN=system:node:node-1";
        Authority::of(&pki("node-1")).issue(&folder.join("old"), Key::P384, subject, -365 * DAY..-DAY);
        let current = r#""$(basename "$(readlink kubelet-client-current.pem)")""#;
        sh(&format!("cd {}; cat old.crt old.key >{current}", folder.display())).ok();
    }

    fn rescue() -> Ran {
        let command = from_the_manual("docs/certificates.md", "images mount").replace("sudo ", "");
        sh_with("tests/lab/lab exec node-1 bash -e", command.replace("IMAGE", "localhost/static-pod-operator:1"))
    }

    #[test]
    #[ignore = "slow: two lives of a certificate"]
    fn a_short_lived_certificates_are_renewed_twice_with_no_failed_request() {
        let lab = lab_alone();
        have_kubeadm_renew_for(&lab, "13m");
        let first = kubeadms_dates(&lab, "node-1");
        let components = taken_over();
        let (caller, client, before) = (Caller::of_the_api_server(), client_of_every_server(), ids(&components));
        assert_eq!(kubeadms_dates(&lab, "node-1"), first, "the client came too late");

        let mut dates = first;
        for _ in 0..2 {
            dates = within(900, "each has been renewed", || {
                pause(5.0);
                Some(kubeadms_dates(&lab, "node-1")).filter(|new| new.iter().all(|(name, end)| *end > dates[name]))
            });
            kubeadm_agrees(&lab);
            components.iter().for_each(Component::settles);
            the_new_ones_are_in_use(&lab);
        }

        assert_eq!(caller.failures(), 0);
        client.lost_nothing();
        let has_restarted = Vec::from_iter(ids(&components).iter().zip(&before).map(|(now, before)| now != before));
        assert_eq!(has_restarted, [false, false, true, true]);
        components.iter().for_each(Component::was_always_healthy);
        a_job_gets_a_pod_and_a_node();
        assert!(components[1].events().iter().any(|it| text(&it["message"]).contains("copies of admin.conf")));
        sh("kubectl staticpod certs").says(0, &["apiserver-loopback-client", "front-proxy-ca.crt (CA)"]);
    }

    #[test]
    #[ignore = "slow: it needs the one before"]
    fn b_with_no_ca_key_nothing_is_written_and_each_set_says_what_to_do_in_time() {
        let (lab, components) = (lab_alone(), NAMES.map(Component::named));
        have_kubeadm_renew_for(&lab, "5m");
        KEYS.iter()
            .for_each(|key| fs::rename(pki("node-1").join(key), pki("node-1").join(format!("{key}.away"))).unwrap());
        let files = || {
            sh(&format!(
                "find {}/.. -maxdepth 3 -name '*.crt' -o -name '*.conf' | sort | xargs cat",
                pki("node-1").display()
            ))
            .ok()
        };
        let (before, end) = (files(), end_of(&pki("node-1").join("apiserver.crt")));

        for component in &components {
            within(240, "it warns", || {
                component.status()["warnings"].to_string().contains("whoever has that must sign")
            });
        }
        assert!(components.iter().all(|it| it.condition("Degraded")["status"] == "False"));
        for component in &components {
            within(200, "it is Degraded", || component.condition("Degraded")["reason"] == "CertificateExpiring");
            component.says("Degraded", &["node-1", "expires at", "its CA's key is not on the node"]);
        }

        println!("Each was Degraded {} s before the end", end - now());
        assert!(now() < end && files() == before);
    }

    #[test]
    #[ignore = "slow: it needs the one before"]
    fn c_a_cluster_that_was_off_past_its_expiry_is_rescued_by_the_manuals_command() {
        let (lab, folder) = (lab_alone(), pki("node-1"));
        lab.power_off("node-1");
        KEYS.iter().for_each(|key| fs::rename(folder.join(format!("{key}.away")), folder.join(key)).unwrap());
        expire_the_kubelets();
        _ = fs::remove_file(on_node("node-1", "etc/kubernetes/bootstrap-kubelet.conf"));
        within(300, "all have expired", || now() > end_of(&folder.join("apiserver.crt")) + 10);
        lab.run(&["power-on", "node-1"]);
        throughout(20, "there is no API", || !is_ready(address(0, API_PORT)));

        println!("{}", rescue().says(0, &["kubelet-client-current.pem", "admin.conf"]).out);

        the_api_is_back(240);
        a_job_gets_a_pod_and_a_node();
        NAMES.map(Component::named).iter().for_each(Component::settles);
        kubeadm_agrees(&lab);
        the_new_ones_are_in_use(&lab);
    }

    #[test]
    #[ignore = "slow: it needs the one before"]
    fn d_the_rescue_of_a_running_node_ends_only_what_holds_an_old_certificate() {
        let (lab, components) = (lab_alone(), NAMES.map(Component::named));
        components.iter().for_each(|component| component.edit(json!({"paused": true})));
        components.iter().for_each(Component::settles);
        have_kubeadm_renew_for(&lab, "8760h");
        let (old, file) = (pki("node-1").join("old"), on_node("node-1", "etc/kubernetes/scheduler.conf"));
        Authority::of(&pki("node-1")).issue(&old, Key::Rsa, "/CN=system:kube-scheduler", -365 * DAY..-DAY);
        let (old, file) = (old.display(), file.display());
        sh(&format!("kubectl --kubeconfig {file} config set-credentials system:kube-scheduler --embed-certs --client-certificate {old}.crt --client-key {old}.key")).ok();
        expire_the_kubelets();
        let kubelet = || lab.run(&["exec", "node-1", "cat", "/run/kubelet.pid"]);
        let before = (ids(&components), kubelet());

        rescue().says(0, &["Ending the pod kube-scheduler", "Ending the kubelet"]);

        eventually("both run again", || kubelet() != before.1 && components[3].process_ids() != before.0[3]);
        a_job_gets_a_pod_and_a_node();
        assert_eq!(ids(&components)[..3], before.0[..3]);
    }
}

mod three {
    use super::*;

    #[test]
    #[ignore = "slow: a takeover and twelve renewals"]
    fn every_set_renews_on_request_one_node_at_a_time_with_no_failed_request() {
        let (lab, components) = (lab_alone(), taken_over());
        kubeadm_agrees(&lab);
        let (dates, before) = (NODES.map(|node| kubeadms_dates(&lab, node)), ids(&components));
        let (caller, client) = (Caller::behind_the_balancer(), client_of_every_server());
        let sets = Watch::new(format!("{}?limit=0", api::SETS));

        components.iter().for_each(|component| _ = component.plugin("renew", "").ok());

        components.iter().for_each(|component| _ = component.plugin("status", "--timeout 20m").says(0, &["is Ready"]));
        assert_eq!(caller.failures(), 0);
        client.lost_nothing();
        for (node, old) in NODES.into_iter().zip(dates) {
            assert!(kubeadms_dates(&lab, node).iter().all(|(name, end)| *end > old[name]));
        }
        kubeadm_agrees(&lab);
        the_new_ones_are_in_use(&lab);
        assert_eq!(ids(&components)[..2], before[..2]);
        components.iter().for_each(Component::was_always_healthy);
        // A claim that is withdrawn has no pod.
        let mut at_work = BTreeMap::new();
        for set in sets.ever() {
            let steps = api::items(&set["status"]["nodes"]).iter().map(|it| &it["certificates"]["renewal"]["step"]);
            let count = steps.filter(|step| !step.is_null() && **step != json!({"Write": null})).count();
            at_work.insert(name_of(&set).to_owned(), count);
            assert!(at_work.values().sum::<usize>() <= 1, "{at_work:?}");
        }
    }
}
