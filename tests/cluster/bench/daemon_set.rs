//! The same change to a thousand simulated nodes, by the operator and by the real DaemonSet controller.

use super::*;

const SIZE: usize = 1000;

/// Of all the cores together, by the kernel's count.
fn idle_seconds() -> f64 {
    std::fs::read_to_string("/proc/uptime").unwrap().split_whitespace().nth(1).unwrap().parse().unwrap()
}

fn timed(who: &str, roll_out: impl FnOnce() -> f64) -> f64 {
    let (audit, idle, start) = (Audit::from_now(), idle_seconds(), std::time::Instant::now());
    let seconds = roll_out();
    let cores = std::thread::available_parallelism().unwrap().get() as f64;
    let busy = start.elapsed().as_secs_f64() * cores - (idle_seconds() - idle);
    println!("{who}: {seconds:.1} s, with {busy:.1} s of processor time. {:?}", audit.work());
    pause(3.0);
    seconds
}

fn median_of_three(who: &str, mut roll_out: impl FnMut() -> f64) -> f64 {
    pause(10.0);
    median([(); 3].map(|()| timed(who, &mut roll_out)))
}

#[test]
#[ignore = "a benchmark"]
fn a_set_keeps_up_with_a_daemon_set() {
    let (mut fleet, operator) = (Fleet::of(SIZE), LocalOperator::of_a_fleet());
    fleet.publish(Kind::Set, "agent");
    fleet.settles(Kind::Set, "agent");
    let (ours, memory) =
        (median_of_three("The operator", || fleet.roll_out(Kind::Set, "agent")), operator.peak_memory());
    // It watches every pod, which the others must not pay for.
    drop(operator);
    let floor = median_of_three("Installers with no operator", || fleet.roll_out_with_no_operator("agent"));

    verb(&["fleet-controllers", "--kube-api-qps=100000", "--kube-api-burst=100000"]);
    fleet.publish(Kind::DaemonSet, "daemon");
    fleet.settles(Kind::DaemonSet, "daemon");
    let unlimited = median_of_three("A DaemonSet with no rate limit", || fleet.roll_out(Kind::DaemonSet, "daemon"));
    verb(&["fleet-controllers"]);
    pause(15.0);
    let usual = timed("A DaemonSet", || fleet.roll_out(Kind::DaemonSet, "daemon"));

    println!(
        "Installers with no operator take {:.2} times as long as a DaemonSet with no rate limit",
        floor / unlimited
    );
    judge(&[
        ("1,000 nodes, against a DaemonSet with the default rate limits", ours / usual, 1.0),
        ("1,000 nodes, against a DaemonSet with its rate limits lifted", ours / unlimited, 1.2),
        ("The controller's peak memory on 1,000 nodes, in MiB", memory, 64.0),
    ]);
}
