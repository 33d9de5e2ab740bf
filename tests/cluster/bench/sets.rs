//! One set's rollout on three simulated nodes, alone and among many.

use super::*;

#[test]
#[ignore = "a benchmark"]
fn two_hundred_sets_do_not_slow_one_down() {
    let (mut fleet, operator) = (Fleet::of(3), LocalOperator::of_a_fleet());
    let seconds_with = |fleet: &mut Fleet, names: &[String]| {
        names.iter().for_each(|name| fleet.publish(Kind::Set, name));
        names.iter().for_each(|name| fleet.settles(Kind::Set, name));
        pause(3.0);
        median([(); 5].map(|()| fleet.roll_out(Kind::Set, "agent")))
    };
    let alone = seconds_with(&mut fleet, &["agent".into()]);
    fleet.add_a_stuck_set();
    let crowded = seconds_with(&mut fleet, &Vec::from_iter((0..198).map(|index| format!("agent{index}"))));

    println!(
        "Alone: {alone:.2} s. Among 200 sets, one of them stuck: {crowded:.2} s, {:.1} MiB",
        operator.peak_memory()
    );
    judge(&[("A rollout among 200 sets, against one alone", crowded / alone, 1.2)]);
}
