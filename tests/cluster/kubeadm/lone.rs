//! Changes to a cluster's only control plane, with the sets that `import` prints. The tests run by
//! name, and the first needs kubeadm's own manifests.

use std::fs;
use std::time::Instant;

use super::mistakes::{self, MISTAKES, POLICY};
use super::*;

const SHARES: &str = "--permit-port-sharing=true";
const LEASES: &str = "/apis/coordination.k8s.io/v1/leases?limit=0";

fn imported(name: &str) -> Value {
    serde_saphyr::from_str(&sh(&format!("kubectl staticpod import --from-pods {name}")).ok()).unwrap()
}

fn command_of(set: &mut Value) -> &mut Vec<Value> {
    set["spec"]["template"]["spec"]["containers"][0]["command"].as_array_mut().unwrap()
}

/// The rehearsal then starts in full, and goes on for as long as the test wants to watch it.
fn never_ready(template: &mut Value) {
    template["spec"]["containers"][0]["readinessProbe"] = json!({"tcpSocket": {"port": 9}});
}

/// As `import` prints it, with a shared port. Gives the seconds for which there was no process, if this took it over.
fn api_server() -> (Component, Option<f64>) {
    let server = Component::named("kube-apiserver");
    if !api::get(&server.path()).is_null() {
        return (server, None);
    }
    eventually("kubeadm's server is Ready", || {
        condition_of(&api::get(&server.mirror_pod("node-1")), "Ready")["status"] == "True"
    });
    let (mut set, processes) = (imported("kube-apiserver"), processes_of("kube-apiserver", 0.05));
    command_of(&mut set).push(json!(SHARES));
    let cannot_surge = ["the surge's second pod is left out", "lacks --permit-port-sharing"];
    sh_with("kubectl staticpod diff -f -", &set).says(1, &cannot_surge);
    api::create(api::SETS, set);
    server.runs_everywhere_with(SHARES);
    server.warns_of(cannot_surge[1]);
    (server, Some(processes.outages().iter().map(|(_, down, up)| (*up - *down).as_secs_f64()).sum()))
}

fn template_of(server: &Component) -> Value {
    api::get(&server.path())["spec"]["template"].take()
}

fn give(server: &Component, template: &Value) {
    let mut set = api::get(&server.path());
    set["spec"]["template"] = template.clone();
    api::request("PUT", &server.path(), &set).unwrap();
}

/// The requests that failed, and the longest time to Degraded.
pub fn make_every_mistake() -> (usize, f64) {
    let (server, caller) = (api_server().0, Caller::of_the_api_server());
    let (sound, before, mut longest) = (template_of(&server), server.process_ids(), 0.0_f64);
    for mistake in MISTAKES {
        let (template, start) = (mistake.made_in(&sound), Instant::now());
        give(&server, &template);
        server.is_degraded("RehearsalFailed", &["node-1", "nothing was changed"]);
        longest = longest.max(start.elapsed().as_secs_f64());
        println!("{:5.1} s  {}", start.elapsed().as_secs_f64(), mistake.name);
        server.plugin("logs", "").says(0, &[mistake.cause]);
    }
    server.says("Degraded", &["/etc/kubernetes/audit.yaml is not a file"]);
    give(&server, &sound);
    server.settles();
    assert_eq!(server.process_ids(), before);
    (caller.failures(), longest)
}

/// The requests that failed.
pub fn make_a_good_change() -> usize {
    let (server, caller) = (api_server().0, Caller::of_the_api_server());
    let flag = format!("--event-ttl={}m", fastrand::u32(61..1000));
    server.add_flag(&flag);
    server.runs_everywhere_with(&flag);
    eventually("the second server is gone", || server.workers("surge").is_empty());
    assert!(server.status()["warnings"].is_null(), "{}", server.status()["warnings"]);
    server.was_always_healthy();
    within(15, "the server is in the Endpoints", || endpoints().to_string().contains(&address(0, 0).ip().to_string()));
    caller.failures()
}

pub fn take_the_server_over() -> f64 {
    api_server().1.unwrap()
}

fn endpoints() -> Value {
    api::get("/api/v1/namespaces/default/endpoints/kubernetes")["subsets"].take()
}

fn holders(leases: &Watch) -> std::collections::BTreeSet<String> {
    leases.ever().iter().map(|lease| format!("{} {}", name_of(lease), lease["spec"]["holderIdentity"])).collect()
}

#[test]
fn a_rehearsed_controller_manager_scheduler_or_etcd_takes_no_part_in_the_cluster() {
    let lab = lab_alone();
    let (leases, members) = (Watch::new(LEASES.into()), lab.run(&["etcdctl", "node-1", "member", "list"]));
    let before = eventually("the Leases are listed", || Some(holders(&leases)).filter(|it| !it.is_empty()));
    for (name, flag, started) in [
        // Nobody holds these, so any rehearsal that could lead would.
        ("kube-controller-manager", "--leader-elect=false", "attempting to acquire leader lease"),
        ("kube-scheduler", "--leader-elect-resource-name=unheld", "attempting to acquire leader lease"),
        ("etcd", "--max-txn-ops=256", "ready to serve client requests"),
    ] {
        let (component, mut set) = (Component::named(name), imported(name));
        let serving = component.process_ids();
        command_of(&mut set).push(json!(flag));
        never_ready(&mut set["spec"]["template"]);
        api::create(api::SETS, set);

        let rehearsal = component.running("rehearsal");
        let log = || sh(&format!("kubectl logs --namespace static-pod-operator {}", name_of(&rehearsal))).out;
        eventually("it has started in full", || log().contains(started));
        throughout(3, "it does not lead", || {
            !log().contains("successfully acquired") && !log().contains("Started controller")
        });
        if name == "etcd" {
            assert!(
                log().contains(r#""data-dir":"/static-pod-rehearsal/data""#)
                    && log().contains(r#""member-initialized":false"#)
            );
        }

        component.add_flag("--no-such-flag");
        component.is_degraded("RehearsalFailed", &["node-1"]);
        component.plugin("logs", "").says(0, &["no-such-flag"]);
        assert_eq!(component.process_ids(), serving);
        component.delete("Background");
    }
    assert_eq!((holders(&leases), lab.run(&["etcdctl", "node-1", "member", "list"])), (before, members));
}

#[test]
fn a_scheduler_that_is_unready_is_not_given_a_bad_flag_either() {
    let (_lab, scheduler, mut set) = (lab_alone(), Component::named("kube-scheduler"), imported("kube-scheduler"));
    let manifest = scheduler.manifest("node-1");
    let sound = fs::read_to_string(&manifest).unwrap();
    write_by_rename(&manifest, &sound.replace("/readyz", "/not-there"));
    within(60, "it runs, and is unready", || {
        let pod = api::get(&scheduler.mirror_pod("node-1"));
        pod["spec"].to_string().contains("/not-there") && pod["status"]["phase"] == "Running"
    });
    // It is known to be down after 10 s.
    pause(11.0);
    let before = scheduler.process_ids();

    command_of(&mut set).push(json!("--no-such-flag"));
    api::create(api::SETS, set);

    scheduler.is_degraded("RehearsalFailed", &["nothing was changed"]);
    assert_eq!(scheduler.process_ids(), before);
    scheduler.delete("Background");
    write_by_rename(&manifest, &sound);
}

#[test]
fn no_mistake_in_a_flag_or_a_file_costs_a_request() {
    let _lab = lab_alone();
    assert_eq!(make_every_mistake().0, 0);
}

#[test]
fn no_request_fails_in_a_good_change() {
    let _lab = lab_alone();
    assert_eq!(make_a_good_change(), 0);
}

#[test]
fn no_request_fails_when_a_change_is_taken_back_in_its_trial() {
    let (_lab, (server, _)) = (lab_alone(), api_server());
    let (sound, caller) = (template_of(&server), Caller::of_the_api_server());
    server.add_flag("--max-requests-inflight=401");
    eventually("the new server is on trial", || server.status()["nodes"].to_string().contains("steady"));

    give(&server, &sound);

    server.settles();
    eventually("one server is left", || server.workers("surge").is_empty());
    assert!(!server.processes.pages()[0].contains("inflight=401"));
    assert_eq!(caller.failures(), 0);
}

#[test]
fn the_second_server_of_a_surge_has_an_audit_log_of_its_own() {
    let (_lab, (server, _)) = (lab_alone(), api_server());
    let sound = template_of(&server);
    let folder = json!({"name": "log", "hostPath": {"path": "/var/log/surged", "type": "DirectoryOrCreate"}});
    let flags = "--audit-policy-file=/etc/extra/config.yaml --audit-log-path=/var/log/surged/audit.log";
    give(&server, &mistakes::with(&mistakes::mounting(&sound, folder, "/var/log/surged"), flags, POLICY));

    for log in ["audit.surge.log", "audit.log"] {
        within(180, &format!("{log} has a request"), || {
            _ = api::request("GET", "/mark", &Value::Null);
            fs::read_to_string(on_node("node-1", &format!("var/log/surged/{log}"))).is_ok_and(|it| it.contains("/mark"))
        });
    }
    server.settles();
    give(&server, &sound);
    server.settles();
}

#[test]
fn the_api_servers_rehearsal_joins_no_endpoints_takes_no_lease_and_writes_no_audit_log() {
    let (lab, (server, _)) = (lab_alone(), api_server());
    let (sound, log) = (template_of(&server), on_node("node-1", "var/log/audit/audit.log"));
    let folder = json!({"name": "log", "hostPath": {"path": "/var/log/audit", "type": "DirectoryOrCreate"}});
    let flags = "--audit-policy-file=/etc/extra/config.yaml --audit-log-path=/var/log/audit/audit.log --advertise-address=10.231.0.99";
    let mut template = mistakes::with(&mistakes::mounting(&sound, folder, "/var/log/audit"), flags, POLICY);
    never_ready(&mut template);
    let [leases, endpoints, services] =
        [LEASES, "/api/v1/namespaces/default/endpoints?limit=0", "/api/v1/namespaces/default/services?limit=0"]
            .map(|it| Watch::new(it.into()));
    let before = eventually("the Leases are listed", || Some(holders(&leases)).filter(|it| !it.is_empty()));

    give(&server, &template);

    within(60, "the rehearsal itself is ready", || is_ready(address(0, API_PORT + 10_000)));
    let mark = format!(
        "nsenter --net=/run/netns/spo-control kubectl --server https://{} get --raw /mark",
        address(0, API_PORT + 10_000)
    );
    sh(&mark).says(1, &["NotFound"]);
    // Longer than a server's rounds for its Lease and its address.
    pause(12.0);
    assert_eq!((holders(&leases), endpoints.ever().len(), services.ever().len()), (before, 1, 1));
    assert!(
        !lab.run(&["etcdctl", "node-1", "get", "--prefix", "--keys-only", "/registry/masterleases"])
            .contains("10.231.0.99")
    );
    assert!(log.parent().unwrap().exists() && fs::read(log).unwrap_or_default().is_empty());
    give(&server, &sound);
    server.settles();
}
