//! Which nodes `maxUpdatedNodes` leaves on the stable revision.

use super::{
    members::{Member, Role},
    scene::Scene,
    target::Target,
};

pub(super) fn choose(scene: &Scene, members: &mut [Member]) {
    let (stable, latest) = (scene.status.stable_revision, scene.status.latest_revision);
    let Some(limit) = scene.spec.strategy.max_updated_nodes.as_ref().filter(|_| stable != latest) else { return };
    let mut places = limit.of(members.len());
    for member in members.iter_mut() {
        let on_stable = stable.and_then(|number| Target::of(scene, member, number)?.ok());
        let (on_stable, record) = (on_stable.as_ref().map(Target::digest), &member.record);
        let newest = record.current_revision.max(record.target_revision);
        let has_left = (newest > stable && record.content() != on_stable) || record.failure.is_some();
        let unaffected = on_stable.is_some() && on_stable == member.latest.as_ref().map(Target::digest);
        places = places.saturating_sub(has_left.into());
        // In a first install an empty node has nothing to stay on, and a quorum may need it.
        let has_a_choice = stable.is_some() || record.digest.is_some();
        member.withheld = has_a_choice && !has_left && !unaffected;
    }
    for member in members.iter_mut().filter(|member| member.withheld && member.role == Role::Selected).take(places) {
        member.withheld = false;
    }
}
