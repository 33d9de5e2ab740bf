//! The other sets of a group: the nodes that they have out of service, and whose turn it is.
//!
//! No compare-and-swap covers two sets. So a set stores its claim first, and creates the installer
//! in a later pass, from a fresh read of its peers. Of two that claim at once, at least one sees the
//! other and withdraws. Turns only keep them from doing that for ever.

use crate::{
    api::{GroupWait, Status},
    conditions::NAMED,
    rollout::{Observation, Peer, members, scene::Scene},
};
use std::collections::BTreeSet;

#[derive(Default)]
pub(super) struct Group<'a> {
    /// The nodes on which a peer's pod is not known to be serving.
    pub out: BTreeSet<&'a str>,
    /// Those of them that a peer is changing.
    pub claimed: BTreeSet<&'a str>,
    /// A peer asked for its turn before we did.
    pub is_behind: bool,
    /// The peer to name, if we have to wait.
    pub obstacle: Option<GroupWait>,
}

impl<'a> Group<'a> {
    pub fn of(scene: &Scene<'a>) -> Self {
        let mut group = Self::default();
        let ours = (scene.status.turn.unwrap_or(scene.now), scene.seen.set.name());
        for peer in scene.seen.peers {
            let (status, out) = (peer.set.status.as_ref(), out_of_service(scene, peer));
            let ahead = status.and_then(|status| status.turn).is_some_and(|turn| (turn, peer.set.name()) < ours);
            if (ahead || !out.is_empty()) && !group.obstacle.as_ref().is_some_and(|wait| wait.troubled) {
                group.obstacle = Some(GroupWait {
                    set: peer.set.name().into(),
                    nodes: out.iter().take(NAMED).map(|node| (*node).into()).collect(),
                    troubled: status.is_some_and(is_troubled),
                });
            }
            group.is_behind |= ahead;
            let at_work = peer.set.known().nodes.iter().filter(|node| node.is_being_changed());
            group.claimed.extend(at_work.map(|node| node.name.as_str()).filter(|name| out.contains(name)));
            group.out.extend(out);
        }
        group
    }
}

fn is_troubled(status: &Status) -> bool {
    status.nodes.iter().any(|node| node.problem.is_some() || node.failure.is_some()) || status.latest_revision.is_none()
}

/// As the peer's own budget counts them, but for the nodes that we are told to skip.
fn out_of_service<'a>(scene: &Scene<'a>, peer: &'a Peer) -> BTreeSet<&'a str> {
    let seen = Observation { set: &peer.set, cluster: &peer.cluster, ..scene.seen.clone() };
    let (members, _) = members::gather(&seen, peer.set.known().nodes.clone());
    let out = members.iter().filter(|member| member.counts() && !member.is_serving());
    out.filter(|member| !scene.spec.strategy.skip_nodes.contains(&member.node.facts.name)).map(|it| it.name()).collect()
}
