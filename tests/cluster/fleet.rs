//! The counts that must not grow, on simulated nodes. `bench` has the times.

use crate::support::*;

#[test]
fn a_fleet_is_updated_past_a_stuck_set_with_fewer_writes_than_nodes_and_then_left_in_peace() {
    let (mut fleet, operator) = (Fleet::of(100), LocalOperator::of_a_fleet());
    fleet.add_bystanders(20, 20);
    fleet.publish(Kind::Set, "agent");
    fleet.settles(Kind::Set, "agent");
    fleet.add_a_stuck_set();
    let installers = |set| api::list(&format!("/api/v1/pods?labelSelector=staticpod.dev/set%3D{set}")).len();
    eventually("only the stuck set has installers", || installers("agent") == 0 && installers("stuck") == fleet.size);

    let audit = Audit::from_now();
    fleet.roll_out(Kind::Set, "agent");
    let work = audit.work();
    // One is the mirror pod's dry run.
    assert_eq!((work["create pods"], work["create secrets"]), (fleet.size + 1, 1), "{work:?}");
    assert!(work["update staticpodsets/status"] < fleet.size, "{work:?}");

    eventually("the rollout's installers are gone", || installers("agent") == 0);
    pause(1.0);
    let (audit, reconciles) = (Audit::from_now(), operator.reconciles());
    fleet.heartbeats();
    fleet.churn_bystanders(20);
    // Longer than a watch lasts.
    pause(6.0);
    assert_eq!((audit.work(), operator.reconciles()), (Default::default(), reconciles));
    assert!(audit.requests().contains(&"watch pods".into()), "the audit log shows nothing");
}
