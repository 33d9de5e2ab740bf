//! The same change to a thousand simulated nodes, by the operator and by the real DaemonSet controller.

use super::*;

const SIZE: usize = 1000;

/// Of all the cores together, by the kernel's count.
fn idle_seconds() -> f64 {
    std::fs::read_to_string("/proc/uptime").unwrap().split_whitespace().nth(1).unwrap().parse().unwrap()
}

fn seconds_of(fleet: &mut Fleet, kind: Kind, name: &str) -> f64 {
    let (audit, idle, start) = (Audit::from_now(), idle_seconds(), std::time::Instant::now());
    let seconds = fleet.roll_out(kind, name);
    let cores = std::thread::available_parallelism().unwrap().get() as f64;
    let busy = start.elapsed().as_secs_f64() * cores - (idle_seconds() - idle);
    println!("{kind:?}: {seconds:.1} s, with {busy:.1} s of processor time. {:?}", audit.work());
    pause(3.0);
    seconds
}

fn median_of_three(fleet: &mut Fleet, kind: Kind, name: &str) -> f64 {
    fleet.publish(kind, name);
    fleet.settles(kind, name);
    pause(10.0);
    median([(); 3].map(|()| seconds_of(fleet, kind, name)))
}

#[test]
#[ignore = "a benchmark"]
fn a_set_keeps_up_with_a_daemon_set() {
    let (mut fleet, operator) = (Fleet::of(SIZE), LocalOperator::of_a_fleet());
    let (ours, memory) = (median_of_three(&mut fleet, Kind::Set, "agent"), operator.peak_memory());
    // It watches every pod, which the DaemonSet must not pay for.
    drop(operator);

    verb(&["fleet-controllers", "--kube-api-qps=100000", "--kube-api-burst=100000"]);
    let unlimited = median_of_three(&mut fleet, Kind::DaemonSet, "daemon");
    verb(&["fleet-controllers"]);
    pause(15.0);
    let usual = seconds_of(&mut fleet, Kind::DaemonSet, "daemon");

    judge(&[
        ("1,000 nodes, against a DaemonSet with the default rate limits", ours / usual, 1.0),
        ("1,000 nodes, against a DaemonSet with its rate limits lifted", ours / unlimited, 1.2),
        ("The controller's peak memory on 1,000 nodes, in MiB", memory, 64.0),
    ]);
}
