//! Whom a fault is put down to, and what a person is told to do.

use super::*;
use crate::{
    api::{StaticPodSet, Time},
    cli::{Advice, Remedy, advice},
    rollout::Peer,
};
use serde_json::{Value, json};

impl Story {
    fn advice(&self) -> Vec<Advice> {
        advice(&self.0.set, self.0.now)
    }

    fn remedies(&self) -> Vec<Remedy> {
        self.advice().into_iter().flat_map(|advice| advice.now).collect()
    }

    fn sees(&mut self, others: &[(&str, &Story)]) -> &mut Self {
        let peer = |(name, other): &(&str, &Story)| {
            let mut set = (*other.0.set).clone();
            set.metadata.name = Some((*name).into());
            for problem in set.status.iter_mut().flat_map(|it| &mut it.nodes).filter_map(|it| it.problem.as_mut()) {
                problem.caused_by = problem.caused_by.take().map(|set| if set == "web" { (*name).into() } else { set });
            }
            Peer { set: Arc::new(set), cluster: other.0.cluster() }
        };
        self.0.peers = others.iter().map(peer).collect();
        self.0.notify();
        self
    }
}

fn of_the_control_plane(spec: &mut Spec) {
    (spec.strategy.group, spec.strategy.local_fallback) = (Some("control-plane".into()), Some(true));
}

fn silenced_by_its_change() -> Story {
    let mut story = settled(of_the_control_plane);
    story.then(Publish(NEVER_READY)).wait(50).then(NoticeNodes).wait(1);
    story
}

#[test]
fn a_node_that_falls_silent_just_after_a_change_is_put_down_to_it() {
    let mut story = silenced_by_its_change();
    let (due, then) = story.advice()[0].deadline.unwrap();
    let words = format!(
        "node-1: the node is not Ready: it fell silent just after it got revision 2, which is the likely cause; its local fallback undoes that by itself at about {} UTC",
        due.clock()
    );
    assert!(story.message(Progressing).contains(&words), "{}", story.message(Progressing));
    assert_eq!((story.remedies(), then), (vec![Remedy::Undo], "the node goes back by itself"));
    story.until(|world| world.machines[0].manifest.as_ref().unwrap().index() == Some(0));
    assert!(story.0.now.since(due) + due.since(story.0.now) < seconds(3));
}

#[test]
fn a_revision_that_is_undone_as_advised_is_still_known_to_have_failed() {
    let mut story = silenced_by_its_change();
    story.then(Pin(Some(1))).wait(500);
    assert_eq!((story.condition(Ready).0, story.serving()), (true, vec![Some(0); 3]));
    assert_eq!(story.0.status().revision(2).unwrap().outcome, Some(crate::api::Outcome::Failed));
    assert!(story.0.history.events.iter().any(|it| it.reason == "FellBack" && it.message.contains("undone.log")));
}

#[test]
fn with_no_fallback_it_says_how_to_go_back_by_hand_and_a_later_silence_is_nobodys_doing() {
    let mut story = settled(|_| {});
    story.then(Publish(1)).wait(40).then(PowerOff(0, 0)).then(NoticeNodes).wait(1);
    let by_hand = format!(
        "unless you copy {HOME}/previous.yaml to {MANIFEST} there (an edit, which will need an overwrite request)"
    );
    assert!(story.message(Ready).contains(&by_hand));
    story.then(PowerOn(0)).wait(200).then(PowerOff(0, 0)).then(NoticeNodes).wait(1);
    assert!(story.message(Ready).ends_with("node-1: the node is not Ready: Kubelet stopped posting node status."));
}

#[test]
fn the_sets_that_suffer_name_the_set_that_changed_and_it_does_not_name_them() {
    let mut api = silenced_by_its_change();
    let [mut etcd, mut scheduler] = [(); 2].map(|()| settled(of_the_control_plane));
    for victim in [&mut etcd, &mut scheduler] {
        victim.wait(50).sees(&[("api", &api)]).then(PowerOff(0, 0)).then(NoticeNodes).then(Publish(1)).wait(1);
    }
    scheduler.sees(&[("a-etcd", &etcd), ("api", &api)]).wait(1);
    api.sees(&[("etcd", &etcd), ("scheduler", &scheduler)]).wait(1);

    for victim in [&etcd, &scheduler] {
        let told = victim.advice();
        assert!(told[0].what.contains("the likely cause is a change by the set api,"), "{told:?}");
        assert!(told.iter().all(|it| it.now.is_empty() && it.later.is_none() && !it.what.contains("etcd")), "{told:?}");
    }
    assert!(
        !["etcd", "scheduler", "skip"].iter().any(|word| api.message(Ready).contains(word)),
        "{}",
        api.message(Ready)
    );
}

#[test]
fn a_pod_that_goes_down_with_another_sets_change_names_it_until_that_is_over() {
    let (mut etcd, mut api) = (settled(|_| {}), settled(|_| {}));
    etcd.then(Publish(NEVER_READY)).wait(20);
    api.wait(20).sees(&[("etcd", &etcd)]).then(Sicken(0, true)).then(Sicken(1, true)).wait(300);
    assert!(api.advice()[0].what.contains("a change by the set etcd") && api.remedies().is_empty());
    assert_eq!(api.0.status().nodes[1].problem.as_ref().unwrap().caused_by, None);

    api.sees(&[("etcd", etcd.wait(400))]).wait(20);
    assert_eq!(api.remedies(), ["node-1", "node-2"].map(|node| Remedy::Restart(node.into())));
}

#[test]
fn a_set_that_only_waits_for_another_is_still_told_of_its_own_fault() {
    let [mut one, mut other] = [(); 2].map(|()| settled(of_the_control_plane));
    other.then(Sicken(2, true)).wait(700);
    one.wait(700).sees(&[("other", &other)]).then(Sicken(0, true)).then(Request("restart", Some(1))).wait(60);
    assert_eq!((one.problem(1), one.remedies()), (Some(Reason::GroupBlocked), vec![Remedy::Restart("node-1".into())]));
}

#[test]
fn undo_is_not_advised_for_a_change_that_cannot_be_undone() {
    for (policy, remedies) in [(OnFailure::Rollback, vec![Remedy::Undo]), (OnFailure::Halt, vec![])] {
        let mut story = settled(|spec| spec.strategy.on_failure = policy);
        assert_eq!(story.then(Publish(NEVER_READY)).wait(400).remedies(), remedies);
    }
}

#[test]
fn a_skip_is_advised_only_if_a_quorum_keeps_a_spare_and_no_change_is_suspect() {
    let offers_a_skip = |size: usize, first: Value| {
        let mut nodes: Vec<_> = (0..size).map(|index| json!({"name": index.to_string(), "uid": ""})).collect();
        nodes[0]["problem"] = json!({"reason": "NodeNotReady", "message": "", "since": Time(0), "causedBy": first});
        let status = json!({"nodes": nodes, "waits": [{"node": "1", "wait": "Budget"}]});
        let set = json!({"metadata": {"name": "etcd"}, "spec": {"nodeSelector": {}, "template": {}}, "status": status});
        let set: StaticPodSet = serde_json::from_value(set).unwrap();
        advice(&set, Time(0))[0].now == [Remedy::Skip("0".into())]
    };
    assert_eq!([3, 5, 6, 7, 100].map(|size| offers_a_skip(size, Value::Null)), [false, false, false, true, true]);
    assert!(!offers_a_skip(100, json!("etcd")) && !offers_a_skip(100, json!("other")));
}
