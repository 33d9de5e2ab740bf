//! From kubeadm's control plane to a new minor version of Kubernetes, with the plugin and the default
//! settings. Its lab starts at the older version, with three nodes or with one. The tests run by name, and each needs the one before.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use super::*;

pub const OLD: &str = "1.33.4";
pub const NEW: &str = "1.34.3";
const NAMES: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
const EMULATES: &str = "--emulated-version=1.33";

/// Asks the running programs themselves.
#[track_caller]
fn all_run(lab: &Lab, components: &[Component], version: &str, emulating: bool) {
    for component in components {
        for (node, process) in nodes().into_iter().zip(component.process_ids()) {
            assert!(lab.run(&["exec", node, &format!("/proc/{process}/exe"), "--version"]).contains(version));
        }
        assert!(component.processes.pages().iter().all(|process| process.contains(EMULATES) == emulating));
        assert_eq!(component.reported_version(), version);
    }
}

/// Each set's last process starts before the next one's first.
#[track_caller]
fn went_in_order<'a>(components: impl Iterator<Item = &'a Component>, since: Instant) {
    let starts =
        |it: &Component| Vec::from_iter(it.processes.changes().iter().map(|it| it.at).filter(|at| *at > since));
    let starts: Vec<_> = components.map(starts).collect();
    assert!(starts.iter().all(|it| it.len() >= nodes().len()));
    assert!(starts.windows(2).all(|pair| pair[0].iter().max() < pair[1].iter().min()), "{starts:?}");
}

/// Runs `upgrade`, ends it as a closed terminal would, and runs it again. Meanwhile the first try of
/// each installer is deleted, and the operator is killed at every fourth.
#[track_caller]
fn upgrade_under_fire(components: &[Component], arguments: &str) {
    let (command, has_ended) = (format!("kubectl staticpod upgrade {arguments} --yes"), AtomicBool::new(false));
    let mut deleted = BTreeSet::new();
    let ran = std::thread::scope(|scope| {
        let runs = scope.spawn(|| {
            let (first, second) = (sh(&format!("timeout 20 {command}")), sh(&format!("timeout 1500 {command}")));
            has_ended.store(true, Relaxed);
            first.says(124, &["carries on if this command ends"]);
            second
        });
        within(1600, "the command ends", || {
            for pod in components.iter().flat_map(|it| it.installers()).filter(|pod| name_of(pod).ends_with("-1")) {
                let is_deleted = !deleted.contains(name_of(&pod)) && api::force_delete_pod(&pod);
                if is_deleted && deleted.insert(name_of(&pod).to_owned()) && deleted.len() % 4 == 1 {
                    // With the pod goes the kubelet's back-off, which doubles at each kill.
                    api::force_delete_pod(&INSTALLED.kill_the_leader());
                }
            }
            has_ended.load(Relaxed)
        });
        runs.join().unwrap()
    });
    ran.says(0, &["(already set)"]);
    assert!(deleted.len() >= 3 * nodes().len(), "only these were deleted: {deleted:?}");
}

/// Every object of every kind that can be listed, but those which come and go.
fn objects() -> BTreeSet<String> {
    let kinds = "kubectl api-resources --verbs list -o name | grep -vE '^(events|componentstatuses|pods|leases|certificatesigning)'";
    let all = sh(&format!("kubectl get --all-namespaces -o name \"$({kinds} | paste -sd,)\"")).ok();
    // Revisions are pruned, and a 1.34 server deletes two of its own default FlowSchemas.
    let is_passing = |name: &&str| {
        name.starts_with("secret/kube-")
            || ["/endpoint-controller", "/workload-leader-election"]
                .iter()
                .any(|it| name.starts_with("flowschema") && name.ends_with(it))
    };
    all.lines().filter(|name| !is_passing(name)).map(String::from).collect()
}

pub fn take_the_control_plane_over() {
    let (client, start) = (client_of_every_server(), Instant::now());
    sh("kubectl staticpod takeover --apply").says(2, &["add --yes"]);
    assert!(api::list(api::SETS).is_empty());
    sh("timeout 15 kubectl staticpod takeover --apply --yes").says(124, &["+ --permit-port-sharing=true"]);
    // With one node there is no API to ask while that restarts.
    let servers = processes_of("kube-apiserver", 0.5);
    eventually("the first server is back", || {
        servers.pages()[0].contains("port-sharing") && is_ready(address(0, API_PORT))
    });
    the_balancer_knows();
    sh("timeout 1500 kubectl staticpod takeover --apply --yes").says(0, &["is a set already", "is taken over"]);
    println!("The takeover took {:.0?}", start.elapsed());
    client.lost_nothing();
}

/// kubeadm leaves the add-ons alone in a cluster that was made without them.
fn install_the_add_ons(lab: &Lab) {
    lab.run(&[
        "kubeadm",
        "node-1",
        "init",
        "phase",
        "addon",
        "all",
        "--config",
        &format!("{}/kubeadm/init.yaml", LAB_DIR.display()),
    ]);
    rewrite_kubeadms_settings(|settings| settings.replace("disabled: true", "disabled: false"));
}

fn kubeadm_does_the_rest(lab: &Lab, said: &str, sets: &[Component]) {
    install_the_add_ons(lab);
    let before: Vec<_> = sets.iter().map(Component::process_ids).collect();
    let commands: Vec<_> = said.lines().filter_map(|line| line.strip_prefix("    kubeadm ")).collect();
    let [apply, other] = commands[..] else { panic!("{said}") };
    assert!(said.contains("The operator renews the certificates"), "{said}");
    let others = nodes().into_iter().skip(1).map(|node| (node, other));
    for (node, command) in [("node-1", apply)].into_iter().chain(others) {
        sh(&format!("LAB_KUBERNETES={NEW} tests/lab/lab kubeadm {node} {command}")).ok();
    }
    let kept = sh("kubectl -n kube-system get configmap/kubeadm-config daemonset/kube-proxy -o yaml");
    kept.says(0, &[&format!("kubernetesVersion: v{NEW}"), &format!("image: localhost/kube-proxy:v{NEW}")]);
    sh("kubectl -n kube-system delete daemonset/kube-proxy deployment/coredns").ok();
    throughout(5, "no pod is touched", || sets.iter().map(Component::process_ids).eq(before.iter().cloned()));
}

fn a_node_that_joins_is_taken_over(sets: &[Component]) {
    let node = format!("node-{}", nodes().len() + 1);
    sh(&format!("LAB_KUBERNETES={NEW} tests/lab/lab kubeadm-join {node}")).ok();
    INSTALLED.start();
    for set in sets {
        let is_ours =
            || std::fs::read_to_string(set.manifest(&node)).is_ok_and(|it| it.contains("staticpod.dev/digest"));
        within(600, &format!("{} is taken over on {node}", set.name), is_ours);
    }
    sets.iter().for_each(Component::settles);
    assert!(!std::fs::read_to_string(sets[3].manifest(&node)).unwrap().contains(&address(0, 0).ip().to_string()));
}

#[test]
#[ignore = "slow: four rollouts with the default timers"]
fn a_control_plane_is_taken_over_with_one_command() {
    let _lab = lab_alone();
    take_the_control_plane_over();
    let etcd = api::get(&format!("{}/etcd", api::SETS))["status"].take();
    assert_eq!([&etcd["settings"]["minReadySeconds"], &etcd["snapshot"]["beforeRevision"]], [30, 1]);
    assert_eq!(etcd["warnings"].to_string().contains("no spare"), nodes().len() == 1);

    sh(&format!("kubectl staticpod upgrade {NEW} --yes")).says(1, &["node-1 cannot get an image"]);
    assert!(!sh("kubectl get sps -o yaml").ok().contains(NEW));
}

#[test]
#[ignore = "slow: thirteen rollouts with the default timers"]
fn it_is_upgraded_taken_back_upgraded_again_and_finalized() {
    let lab = lab_alone();
    let sets = [NAMES[0], NAMES[1], NAMES[2], "etcd"].map(Component::named);
    let (components, generations) = (&sets[..3], || sh("kubectl get sps -o jsonpath='{..generation}'").ok());

    let before = generations();
    lab.run(&["kubeadm-images", NEW]);
    sh("kubectl staticpod upgrade 1.35.0 --yes").says(1, &["upgrade to 1.34 first"]);
    sh(&format!("kubectl staticpod upgrade {NEW} --dry-run")).says(0, &["1.34.3 (emulating 1.33)"]);
    sh(&format!("kubectl staticpod upgrade {NEW}")).says(2, &["add --yes"]);
    assert_eq!(generations(), before);

    let (stored, client) = (objects(), client_of_every_server());
    for (arguments, version, emulating) in
        [(NEW, NEW, true), ("--undo", OLD, false), (NEW, NEW, true), ("--finalize", NEW, false)]
    {
        let (caller, start) = (Caller::behind_the_balancer(), Instant::now());
        upgrade_under_fire(components, arguments);
        println!("upgrade {arguments} took {:.0?}", start.elapsed());
        assert_eq!(caller.failures(), 0);
        all_run(&lab, components, version, emulating);
        if version == OLD {
            went_in_order(components.iter().rev(), start)
        } else {
            went_in_order(components.iter(), start)
        }
        assert_eq!(Vec::from_iter(stored.difference(&objects())), Vec::<&String>::new());
    }
    client.lost_nothing();
    sets.iter().for_each(Component::was_always_healthy);
    sh("kubectl staticpod upgrade --undo --yes").says(1, &["no way back"]);

    // As a revert in Git would.
    let (server, before) = (&sets[0], sets[0].process_ids());
    let give = |version| {
        server.change(|spec| {
            spec["template"]["spec"]["containers"][0]["image"] = json!(format!("localhost/kube-apiserver:v{version}"))
        })
    };
    give(OLD);
    server.is_held("VersionSkew");
    server.says("Progressing", &["may not read what is stored now"]);
    give(NEW);
    server.settles();
    assert_eq!(server.process_ids(), before);
}

#[test]
#[ignore = "slow: it follows the upgrade"]
fn kubeadm_then_does_the_rest_and_a_node_that_joins_is_taken_over() {
    let (lab, sets) = (lab_alone(), [NAMES[0], NAMES[1], NAMES[2], "etcd"].map(Component::named));
    kubeadm_does_the_rest(&lab, &sh("kubectl staticpod upgrade --finalize --yes").ok(), &sets);
    a_node_that_joins_is_taken_over(&sets);
}
