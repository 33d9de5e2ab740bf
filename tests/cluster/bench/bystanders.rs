//! What the rest of a busy cluster costs the controller.

use super::*;

#[test]
#[ignore = "a benchmark"]
fn unrelated_pods_and_secrets_cost_little_memory_and_no_reconcile() {
    let (mut fleet, operator) = (Fleet::of(3), LocalOperator::of_a_fleet());
    fleet.publish(Kind::Set, "agent");
    fleet.settles(Kind::Set, "agent");
    let (seconds, alone) = (fleet.roll_out(Kind::Set, "agent"), operator.peak_memory());

    let before = operator.reconciles();
    fleet.add_bystanders(10_000, 2000);
    fleet.churn_bystanders(200);
    fleet.heartbeats();
    pause(6.0);
    let (reconciles, watching) = (operator.reconciles() - before, operator.peak_memory());

    operator.crash();
    let operator = LocalOperator::of_a_fleet();
    fleet.roll_out(Kind::Set, "agent");
    let (crowded, listing) = (fleet.roll_out(Kind::Set, "agent"), operator.peak_memory());

    println!("Alone: {alone:.1} MiB. Watching them arrive: {watching:.1} MiB. Starting among them: {listing:.1} MiB");
    println!("A rollout: {seconds:.1} s alone, {crowded:.1} s among them");
    judge(&[
        ("Memory added by 10,000 pods and 2,000 Secrets, in MiB", watching.max(listing) - alone, 10.0),
        ("Reconciles caused by them and by heartbeats", reconciles, 0.0),
    ]);
}
