//! Changes that keep to `strategy.windows`.

use crate::support::*;

/// For an hour, from the whole minute that is at most so many seconds away. Its zone is not a whole hour off UTC.
pub fn opening_in(seconds: i64) -> Value {
    let start = jiff::Timestamp::from_second(now() + seconds).unwrap().in_tz("Asia/Kathmandu").unwrap();
    let [day, time] = ["%A", "%H:%M"].map(|format| start.strftime(format).to_string());
    json!({"days": [day], "start": time, "duration": "1h", "timeZone": "Asia/Kathmandu"})
}

fn close(web: &Set) {
    web.edit(json!({"strategy": {"windows": [opening_in(DAY / 2)]}}));
}

#[test]
fn a_change_waits_for_its_window_and_then_goes_by_itself() {
    let web = lab().set("window").impatient().rolled_out("v1");
    let opens = (now() + 80) / 60 * 60;
    web.edit(json!({"strategy": {"windows": [opening_in(opens - now() + 30)]}}));

    web.publish("v2");

    web.is_held("OutsideWindow");
    let time = jiff::Timestamp::from_second(opens).unwrap().to_string();
    web.says("Progressing", &[&time]);
    web.followed().says(3, &[&time]);
    within(120, "the first pod restarts", || web.restarts_per_node() != [0; 3]);
    assert!(now() >= opens);
    web.updates_once_and_in_turn_to("v2");
    assert!(web.never_was("Degraded"));
}

#[test]
fn what_has_started_is_finished_and_an_undo_and_a_pod_that_is_down_do_not_wait() {
    let web = lab().set("closing").rolled_out("v1");
    let (_, frozen) = web.publish_frozen("v2");

    close(&web);
    drop(frozen);

    web.is_held("OutsideWindow");
    web.serves(["v2", "v1", "v1"]);
    web.make_unready("node-3");
    web.serves(["v2", "v1", "v2"]);
    web.plugin("undo", "").ok();
    web.serves_everywhere("v1");
    assert_eq!(web.restarts_per_node(), [2, 0, 2]);
}

#[test]
fn a_rollback_does_not_wait() {
    let web = lab().set("window-back").rolled_out("v1");
    web.publish_with("v2", CRASHES);
    web.node_that_starts("v2");

    close(&web);

    web.is_degraded("RevisionFailed", &["node-1"]);
    web.serves(["v1"; 3]);
}
