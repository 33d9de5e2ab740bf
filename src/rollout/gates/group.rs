//! The other sets of a group: the nodes that they have out of service, and whose turn it is.
//!
//! No compare-and-swap covers two sets. So a set stores its claim first, and creates the installer
//! in a later pass, from a fresh read of its peers. Of two that claim at once, at least one sees the
//! other and withdraws. Turns only keep them from doing that for ever.

use crate::{
    api::{GroupWait, Problem, StaticPodSet},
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
    /// A peer is renewing certificates, or has claimed a node for that and has its turn first.
    pub is_renewing: bool,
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
            let its_own: Vec<_> = out.iter().filter(|node| !is_anothers_doing(scene, peer, node)).collect();
            if (ahead || !its_own.is_empty()) && !group.obstacle.as_ref().is_some_and(|wait| wait.troubled) {
                group.obstacle = Some(GroupWait {
                    set: peer.set.name().into(),
                    nodes: its_own.iter().take(NAMED).map(|node| (**node).into()).collect(),
                    troubled: status.is_some() && is_troubled(&peer.set),
                });
            }
            group.is_behind |= ahead;
            let at_work = peer.set.known().nodes.iter().filter(|node| node.is_being_changed());
            group.claimed.extend(at_work.map(|node| node.name.as_str()).filter(|name| out.contains(name)));
            let is_ready =
                |name: &str| peer.cluster.nodes.iter().any(|it| it.facts.name == name && it.not_ready.is_none());
            let mut renewals =
                peer.set.known().nodes.iter().filter_map(|node| node.renewal().filter(|_| is_ready(&node.name)));
            group.is_renewing |= renewals.any(|renewal| ahead || !renewal.is_only_claimed());
            group.out.extend(out);
        }
        group
    }
}

/// It has a fault of its own, and does not just suffer from another set's.
fn is_troubled(set: &StaticPodSet) -> bool {
    let is_its_own = |problem: &Problem| !problem.is_caused_by_other_than(set.name());
    let status = set.known();
    status.nodes.iter().any(|node| node.problem.as_ref().is_some_and(is_its_own) || node.failure.is_some())
        || status.latest_revision.is_none()
}

/// The peer is not the set to name for a node that another of the group has taken down.
fn is_anothers_doing(scene: &Scene, peer: &Peer, node: &str) -> bool {
    let has_taken_it_down = |set: &StaticPodSet| {
        let is_named = |problem: &Problem| problem.caused_by.as_deref() == Some(set.name());
        set.known().node(node).is_some_and(|it| it.state.claim().is_some() || it.problem.as_ref().is_some_and(is_named))
    };
    let mut group = scene.seen.peers.iter().map(|peer| &*peer.set).chain([scene.seen.set]);
    !has_taken_it_down(&peer.set) && group.any(has_taken_it_down)
}

/// As the peer's own budget counts them, but for the nodes that we are told to skip.
fn out_of_service<'a>(scene: &Scene<'a>, peer: &'a Peer) -> BTreeSet<&'a str> {
    let seen = Observation { set: &peer.set, cluster: &peer.cluster, ..scene.seen.clone() };
    let (members, _) = members::gather(&seen, peer.set.known().nodes.clone());
    let out = members.iter().filter(|member| member.counts() && !member.is_in_service());
    out.filter(|member| !scene.spec.strategy.skip_nodes.contains(&member.node.facts.name)).map(|it| it.name()).collect()
}
