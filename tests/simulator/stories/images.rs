//! When a node has to show that it can get an image.

use super::*;

#[test]
fn a_serving_pods_own_image_is_checked_again_where_the_kubelet_may_refuse_it() {
    for (checks_pull_rights, local_fallback, pulls) in [(false, false, false), (true, false, true), (false, true, true)]
    {
        let mut story = settled(|spec| spec.strategy.local_fallback = Some(local_fallback));
        story.0.machines.iter_mut().for_each(|it| Arc::make_mut(&mut it.node).checks_pull_rights = checks_pull_rights);
        story.then(Publish(1)).until(|world| !world.workers.is_empty());
        assert_eq!(story.0.workers.keys().all(|pod| pod.starts_with("puller")), pulls);
        assert_eq!(story.wait(100).serving(), [Some(1); 3]);
    }
}

#[test]
fn an_empty_node_waits_for_its_image_until_the_deadline() {
    let mut story = begun(1, |_| {});
    assert_eq!(story.then(Publish(UNPULLABLE)).time_until(degraded), 300);
}
