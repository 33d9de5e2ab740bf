//! The size of status and the time of a plan, up to the most nodes that a set may have.

use super::*;
use crate::{
    api::{Certificate, CertificateKind, CertificateReport, Found, Holds, Inventory, Life, Survey, Time},
    rollout::{Action, Cluster, Mirror, Node, Worker, WorkerState},
    simulator::catalogue::facts,
};

const LIMIT: usize = 1_310_720;

fn fleet(size: usize) -> Cluster {
    let node = |index| {
        Arc::new(Node { uid: format!("{index:036}"), facts: facts(&format!("{index:045}"), "east"), ..Node::default() })
    };
    Cluster { nodes: (0..size).map(node).collect(), ..Cluster::default() }
}

/// Plans until nothing more is installed, with each pod showing as `pod` does. Returns the largest status.
fn run(world: &mut World, cluster: &mut Cluster, pod: impl Fn(&str) -> Mirror) -> usize {
    let (mut largest, mut idle) = (0, 0);
    while idle < 2 {
        world.serial += 1000;
        let plan = world.plan(cluster);
        largest = largest.max(serde_json::to_string(&plan.status).unwrap().len());
        cluster.workers.clear();
        for action in plan.actions_given(Some(&plan.status)) {
            if let Action::Examine { pod, .. } = action {
                let state = WorkerState::Examined(Box::new(CertificateReport::Read(largest_inventory(world.now))));
                let worker = Worker { set_uid: world.set.id().into(), deleting: false, state };
                cluster.workers.insert(pod.clone(), Arc::new(worker));
            }
            let Action::Install { pod: name, node, order, .. } = action else { continue };
            let crate::api::Goal::Install { content, .. } = &order.goal else { continue };
            let (digest, marker) = (content.digest.clone(), order.fence.id.clone());
            let shown = Mirror {
                node: node.clone(),
                hash: marker.clone(),
                digest: Some(digest.clone()),
                marker: Some(marker.clone()),
                grace: 30,
                ..pod(node)
            };
            cluster.mirrors.insert(node.clone(), Arc::new(shown));
            let live = order.live.as_ref().map(|live| live.digest.clone());
            let state = WorkerState::Reported(Survey { live, ..Found::Ours { digest, marker }.into() }.into());
            cluster
                .workers
                .insert(name.clone(), Arc::new(Worker { set_uid: world.set.id().into(), deleting: false, state }));
        }
        idle = if cluster.workers.is_empty() { idle + 1 } else { 0 };
        world.change_set(|set| set.status = Some(plan.status));
        world.now = Time(world.now.0 + 1234);
    }
    largest
}

#[test]
fn five_thousand_nodes_fit_when_installed_and_when_as_many_fail_as_can() {
    let mut world = World::new(0, |spec| {
        (spec.min_ready_seconds, spec.strategy.max_unavailable) = (Some(0), Amount::Percent("100%".into()));
        spec.strategy.on_failure = OnFailure::Halt;
    });
    world.give_it_a_live_volume();
    let mut cluster = fleet(5000);
    let healthy = |_: &str| Mirror { ready: true, images: vec!["web:1".into()], ..Mirror::default() };
    let installing = run(&mut world, &mut cluster, healthy);
    assert!(world.is(Ready) && installing < LIMIT, "{installing} bytes");

    world.inject(Publish(1)).unwrap();
    let broken = Mirror { crash_looping: true, complaint: Some("long ".repeat(1000)), ..Mirror::default() };
    let failing =
        run(&mut world, &mut cluster, |node| if node == format!("{:045}", 0) { healthy(node) } else { broken.clone() });
    let failures = world.status().nodes.iter().filter(|node| node.failure.is_some()).count();
    assert!(failures >= 300 && failing < LIMIT, "{failures} failures in {failing} bytes");
    let causes = world.status().nodes.iter().filter_map(|node| Some(&node.failure.as_ref()?.cause));
    assert_eq!(causes.filter(|cause| !cause.message.is_empty()).count(), 20);
    assert!(world.status().conditions.iter().all(|condition| condition.message.len() < 8000));
    println!("{installing} bytes while installing, {failing} while failing");
}

#[test]
fn five_thousand_nodes_fit_on_probation_and_when_they_all_fail_it() {
    let mut world = World::new(0, |spec| {
        (spec.min_ready_seconds, spec.strategy.max_unavailable) = (Some(0), Amount::Percent("100%".into()));
    });
    world.give_it_a_live_volume();
    let mut cluster = fleet(5000);
    let healthy = |_: &str| Mirror { ready: true, images: vec!["web:1".into()], ..Mirror::default() };
    run(&mut world, &mut cluster, healthy);
    world.inject(Publish(1)).unwrap();
    let on_probation = run(&mut world, &mut cluster, healthy);
    assert!(world.status().nodes.iter().all(|node| node.state.probation().is_some()));

    for mirror in cluster.mirrors.values_mut().map(Arc::make_mut) {
        (mirror.ready, mirror.since, mirror.complaint) = (false, world.now, Some("long ".repeat(1000)));
    }
    world.now = world.now + seconds(40);
    let failing = run(&mut world, &mut cluster, healthy);
    assert_eq!(world.status().nodes.iter().filter(|node| node.state.has_failed()).count(), 300);
    assert!(on_probation.max(failing) < LIMIT, "{on_probation} bytes on probation, {failing} while failing");
    println!("{on_probation} bytes on probation, {failing} while failing it");
}

#[test]
#[ignore = "a benchmark"]
fn the_time_of_a_plan() {
    for size in [10, 100, 1000, 5000] {
        let mut world = World::new(0, |spec| spec.strategy.max_unavailable = Amount::Percent("10%".into()));
        world.change_set(|set| set.spec.min_ready_seconds = Some(0));
        let mut cluster = fleet(size);
        run(&mut world, &mut cluster, |_| Mirror { ready: true, images: vec!["web:1".into()], ..Mirror::default() });
        world.inject(Publish(1)).unwrap();
        let mut times = [(); 21].map(|()| {
            let start = std::time::Instant::now();
            assert!(world.plan(&cluster).needs_a_fresh_read);
            start.elapsed()
        });
        times.sort();
        println!("A plan for {size} nodes, at the start of a rollout: {:.2?} (median)", times[10]);
        assert!(size != 1000 || times[10].as_millis() < 10, "the target is 10 ms");
    }
}

#[test]
fn a_set_of_more_nodes_is_refused_and_touches_none() {
    let world = World::new(0, |_| {});
    for size in [5001, 6000] {
        let plan = world.plan(&fleet(size));
        assert_eq!(plan.status.condition(Degraded).unwrap().reason, Reason::TooLarge);
        assert_eq!(plan.actions_given(Some(&plan.status)), []);
    }
}

#[test]
fn twenty_nodes_say_what_is_wrong_with_them() {
    let mut cluster = fleet(25);
    cluster.nodes.iter_mut().for_each(|node| Arc::make_mut(node).not_ready = Some("gone".into()));
    let world = World::new(0, |_| {});
    let nodes = world.plan(&cluster).status.nodes;
    assert_eq!(nodes.iter().filter(|node| node.problem.is_some()).count(), 20);
}

#[test]
fn a_hundred_nodes_pull_at_a_time() {
    let (mut world, mut cluster) = (World::new(0, |spec| spec.min_ready_seconds = Some(0)), fleet(120));
    run(&mut world, &mut cluster, |_| Mirror { ready: true, ..Mirror::default() });
    world.inject(Publish(NEW_IMAGE)).unwrap();
    let nodes = world.plan(&cluster).status.nodes;
    assert_eq!(nodes.iter().filter(|node| node.images.is_some()).count(), 100);
}

#[test]
fn five_hundred_nodes_are_worked_on_at_a_time() {
    let (mut world, cluster) = (World::new(0, |_| {}), fleet(600));
    for _ in 0..2 {
        let status = world.plan(&cluster).status;
        assert_eq!(status.nodes.iter().filter(|node| node.state.change().is_some()).count(), 500);
        world.change_set(|set| set.status = Some(status));
    }
}

fn largest_inventory(now: Time) -> Inventory {
    let life = Life(now.into(), (now + seconds(30_000_000)).into());
    let certificate = |kind| Certificate { path: "p".repeat(128), life, kind, holds: Holds::TheFiles };
    let certificates = [CertificateKind::Renewable, CertificateKind::EndsWithItsAuthority].repeat(8);
    let certificates = certificates.into_iter().map(certificate).collect();
    Inventory { certificates, references: vec!["r".repeat(128); 4], faults: vec!["f".repeat(200); 3] }
}

#[test]
fn the_certificates_of_a_thousand_nodes_fit() {
    let mut world = World::new(0, |spec| spec.min_ready_seconds = Some(0));
    let pod = |_: &str| Mirror { ready: true, certificates: Some(Arc::default()), ..Mirror::default() };
    let largest = run(&mut world, &mut fleet(1000), pod);
    let has_two = |node: &crate::api::NodeStatus| node.certificates.as_ref().unwrap().inventory.certificates.len() == 2;
    assert!(world.status().nodes.iter().all(has_two) && world.status().certificates.len() == 64);
    assert!(largest < LIMIT, "{largest}");
}
