//! One rollout at each size of a simulated fleet.

use super::*;

fn bytes_written_to_etcd() -> f64 {
    metric("127.0.0.1:2379", "etcd_debugging_mvcc_total_put_size_in_bytes").unwrap()
}

/// Seconds, requests, MB written to etcd, and MiB of memory.
fn cost_at(fleet: &mut Fleet, size: usize) -> [f64; 4] {
    let operator = LocalOperator::of_a_fleet();
    fleet.grow_to(size);
    within(3000, "every node has the pod", || {
        pause(size as f64 / 500.0);
        Kind::Set.is_ready("agent", size)
    });
    pause(3.0);
    let (audit, bytes) = (Audit::from_now(), bytes_written_to_etcd());
    let seconds = fleet.roll_out(Kind::Set, "agent");
    let (work, megabytes) = (audit.work(), (bytes_written_to_etcd() - bytes) / 1e6);
    let (requests, memory) = (work.values().sum::<usize>(), operator.peak_memory());
    println!(
        "{size} nodes: {seconds:.1} s, {requests} requests, {megabytes:.1} MB to etcd, {memory:.1} MiB\n  {work:?}"
    );
    [seconds, requests as f64, megabytes, memory]
}

#[test]
#[ignore = "a benchmark"]
fn costs_grow_no_faster_than_the_fleet() {
    let mut fleet = Fleet::of(0);
    fleet.publish(Kind::Set, "agent");
    let [ten, hundred, thousand] = [10, 100, 1000].map(|size| cost_at(&mut fleet, size));
    let most = cost_at(&mut fleet, 5000);

    let _operator = LocalOperator::of_a_fleet();
    let set = || api::get(&format!("{}/agent", api::SETS));
    let (size, audit) = (set().to_string().len(), Audit::from_now());
    fleet.grow_to(5001);
    eventually("one more node is refused", || condition_of(&set(), "Degraded")["reason"] == "TooLarge");
    pause(3.0);
    assert!(audit.work().get("create pods") <= Some(&1), "more than a dry run");

    let steps = [(ten, hundred, 10.0), (hundred, thousand, 10.0), (thousand, most, 5.0)];
    let growth =
        |cost: usize| steps.iter().map(|(from, to, factor)| to[cost] / from[cost] / factor).fold(0.0, f64::max);
    judge(&[
        ("Time for each node, against the size before, at worst", growth(0), 1.0),
        ("The same for requests", growth(1), 1.0),
        ("The same for bytes written to etcd", growth(2), 1.0),
        ("The same for memory", growth(3), 1.0),
        ("At 1,000 nodes: memory, in MiB", thousand[3], 64.0),
        ("At 5,000 nodes: the settled set, in MiB", size as f64 / 1_048_576.0, 1.25),
    ]);
}
