//! Says the budget in the terms that `kubectl drain` understands.

use crate::{
    api::names,
    rollout::{
        Guard, Guards,
        members::{Member, Role},
        scene::Scene,
    },
};

pub(super) fn guards(scene: &Scene, members: &[Member]) -> Option<Guards> {
    if !scene.spec.drain_guard || scene.is_deleting() {
        return None;
    }
    // A drain begins with a cordon, so a node that is deferred for that alone keeps its guard.
    let guarded =
        |member: &&Member| member.role == Role::Selected || (member.role == Role::Deferred && member.node_is_ready());
    let guard = |member: &Member| {
        let id = member.node.uid.get(..8).unwrap_or(&member.node.uid);
        Guard {
            pod: names::worker_pod("guard", scene.seen.set.name(), member.name(), id, 0),
            node: member.name().into(),
            serving: member.is_in_service(),
            create: member.node_is_ready() && !member.node.cordoned,
        }
    };
    let pods: Vec<_> = members.iter().filter(guarded).map(guard).collect();
    Some(Guards { min_serving: pods.len().saturating_sub(scene.spec.strategy.max_unavailable.of(pods.len())), pods })
}
