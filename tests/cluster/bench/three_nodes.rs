//! Rollouts to three real nodes, beside a plain rename of the manifest.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant, UNIX_EPOCH};

use super::*;

const STAGES: [&str; 5] = [
    "the change, or the last node's Ready pod, to the installer's creation",
    "to the manifest in place",
    "to the old pod's last answer",
    "to the new pod's first answer",
    "to its Ready mirror pod",
];

struct Rollout {
    seconds: f64,
    outages: Vec<f64>,
    requests: usize,
    stages: Vec<[f64; 5]>,
}

fn witness_of(web: &Set) -> Witness {
    let witness = Witness::start(web.port, NODES.len(), Duration::from_millis(25));
    eventually("the witness sees every node", || witness.changes().len() == NODES.len());
    witness
}

fn outages(witness: &Witness) -> Vec<f64> {
    let outages = witness.outages();
    assert!(outages.len() == NODES.len() && witness.most_down_at_once() == 1, "each node should be down once, in turn");
    outages.iter().map(|(_, from, to)| (*to - *from).as_secs_f64()).collect()
}

/// When the first of these pods on a node arrived, of those that were created after `since`.
fn arrival(pods: &Watch, node: &str, since: Instant, wanted: impl Fn(&Value) -> bool) -> Option<Instant> {
    let (old, new): (Vec<_>, Vec<_>) = pods.with_times().into_iter().partition(|(time, _)| *time < since);
    let is_new = |pod: &Value| old.iter().all(|(_, old)| old["metadata"]["uid"] != pod["metadata"]["uid"]);
    new.iter().find(|(_, pod)| pod["spec"]["nodeName"] == node && is_new(pod) && wanted(pod)).map(|(time, _)| *time)
}

fn is_ready(pod: &Value) -> bool {
    condition_of(pod, "Ready")["status"] == "True"
}

fn mirrors_of(web: &Set) -> Watch {
    let mirrors = Watch::new(web.own("pods?"));
    eventually("the mirror pods are Ready", || mirrors.now().iter().filter(|pod| is_ready(pod)).count() == NODES.len());
    mirrors
}

fn by_the_operator(web: &Set, page: &str, meanwhile: impl FnOnce()) -> Rollout {
    put_the_kubelets_out_of_step();
    let (witness, mirrors, audit, start) = (witness_of(web), mirrors_of(web), Audit::from_now(), Instant::now());
    web.publish(page);
    meanwhile();
    web.serves_everywhere(page);
    let seconds = start.elapsed().as_secs_f64();
    pause(2.0);

    let mut last = start;
    let stages = witness.outages().into_iter().map(|(node, down, up)| {
        let file = fs::metadata(web.manifest(NODES[node])).unwrap();
        let renamed = UNIX_EPOCH + Duration::new(file.ctime() as u64, file.ctime_nsec() as u32);
        let created = arrival(&web.installers, NODES[node], start, |_| true).unwrap();
        let ready = arrival(&mirrors, NODES[node], start, is_ready).unwrap();
        [created, Instant::now() - renamed.elapsed().unwrap(), down, up, ready]
            .map(|time| (time - std::mem::replace(&mut last, time)).as_secs_f64())
    });
    let (stages, work) = (stages.collect(), audit.work());
    println!("{page}: {seconds:.2} s, {work:?}");
    Rollout { seconds, outages: outages(&witness), requests: work.values().sum(), stages }
}

/// With nudges, and no installer to wait for, it takes only what the kubelets do.
fn by_rename(plain: &Set, page: &str, nudges: bool) -> (f64, Vec<f64>) {
    put_the_kubelets_out_of_step();
    let (witness, mirrors, start) = (witness_of(plain), mirrors_of(plain), Instant::now());
    for node in NODES {
        plain.write_manifest(node, &plain.foreign_manifest(page));
        eventually("the new pod is Ready", || {
            if nudges && arrival(&mirrors, node, start, |_| true).is_none() {
                let nudge = json!({"metadata": {"annotations": {"nudge": format!("{:?}", start.elapsed())}}});
                _ = api::request("PATCH", &plain.mirror_pod(node), &nudge);
            }
            arrival(&mirrors, node, start, is_ready)
        });
    }
    let seconds = start.elapsed().as_secs_f64();
    pause(0.5);
    (seconds, outages(&witness))
}

/// Its folder in /proc.
fn leader() -> PathBuf {
    let node = INSTALLED.leader().unwrap()["spec"]["nodeName"].take();
    let processes = fs::read_dir(format!("{}/proc", verb(&["root", text(&node)]).trim())).unwrap();
    let mut folders = processes.flatten().map(|process| process.path());
    folders
        .find(|folder| fs::read(folder.join("cmdline")).is_ok_and(|line| line == b"/static-pod-operator\0run\0"))
        .unwrap()
}

#[test]
#[ignore = "a benchmark"]
fn a_rollout_runs_at_the_kubelets_own_speed() {
    let lab = lab_alone();
    let web = lab.set("bench").with(json!({"minReadySeconds": 0})).rolled_out("v0");
    pause(3.0);
    let ours = Vec::from_iter((1..=20).map(|round| by_the_operator(&web, &format!("v{round}"), || ())));
    let lose_an_installer = || assert!(api::force_delete_pod(&web.installer_on("node-2", &["Pending"])));
    let disturbed =
        median((21..=29).map(|round| by_the_operator(&web, &format!("v{round}"), lose_an_installer).seconds));

    // The operator has nothing to do with this pod, so these are its idle minutes.
    let (plain, idle, since) = (lab.set("rename").preceded_by("v0"), Audit::from_now(), Instant::now());
    let (renames, their_outages): (Vec<_>, Vec<_>) =
        (1..=5).map(|round| by_rename(&plain, &format!("v{round}"), false)).unzip();
    let floor = median((6..=14).map(|round| by_rename(&plain, &format!("v{round}"), true).0));
    assert!(since.elapsed().as_secs() >= 120);

    let (rollout, rename) = (median(ours.iter().map(|it| it.seconds)), median(renames));
    let outages = || ours.iter().flat_map(|it| it.outages.clone());
    let (outage, theirs) = (median(outages()), median(their_outages.concat()));
    println!("\nA rollout: {rollout:.2} s, and {rename:.2} s by rename. An outage: {outage:.2} s, and {theirs:.2} s");
    println!("A rename with nudges, and no installer: {floor:.2} s, or {:.3} of a plain one", floor / rename);
    for (index, stage) in STAGES.iter().enumerate() {
        println!("{:5.2} s {stage}", median(ours.iter().flat_map(|it| &it.stages).map(|stages| stages[index])));
    }
    let late = ours.iter().flat_map(|it| &it.stages).filter(|stages| stages[4] > 1.0).count();
    println!("{late} of {} pods were Ready a round late", outages().count());
    judge(&[
        ("A rollout, against a rename", rollout / rename, 0.18),
        ("A node's outage, against a rename", outage / theirs, 0.125),
        ("The worst of 60 outages, in seconds", outages().fold(0.0, f64::max), 3.0),
        ("Seconds added by a deleted installer", disturbed - rollout, 2.0),
        ("Requests in a rollout", median(ours.iter().map(|it| it.requests as f64)), 40.0),
        ("Requests in over two idle minutes", idle.work().values().sum::<usize>() as f64, 0.0),
        ("The controller's peak memory, in MiB", peak_memory(&leader()), 16.0),
        ("The binary in the image, in MB", fs::metadata(leader().join("exe")).unwrap().len() as f64 / 1e6, 15.0),
    ]);
}
