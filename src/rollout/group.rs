//! The other sets of a group: the nodes that they have out of service, and whose turn it is.
//!
//! No compare-and-swap covers two sets. So a set stores its claim first, and creates the installer
//! in a later pass, from a live read of its peers. Of two that claim at once, at least one sees the
//! other and withdraws. Turns only keep them from doing that for ever.

use super::{Observation, Peer, members, pass::Pass};
use crate::{
    api::Status,
    conditions::{GROUP_WAIT, some_of},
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
    pub obstacle: Option<Wait>,
}

#[derive(Clone)]
pub(super) struct Wait {
    pub why: String,
    /// The peer is not simply at work, so the wait may never end.
    pub troubled: bool,
}

pub(super) fn survey<'a>(pass: &Pass<'a>) -> Group<'a> {
    let mut group = Group::default();
    let ours = (pass.status.turn.unwrap_or(pass.now), pass.seen.set.name());
    for peer in pass.seen.peers {
        let status = peer.set.status.as_ref();
        let out = out_of_service(pass, peer);
        let ahead = status.and_then(|status| status.turn).is_some_and(|turn| (turn, peer.set.name()) < ours);
        let troubled = status.is_some_and(is_troubled);
        if (ahead || !out.is_empty()) && !group.obstacle.as_ref().is_some_and(|wait| wait.troubled) {
            let what =
                if out.is_empty() { "has its turn".into() } else { format!("is not serving on {}", some_of(&out)) };
            group.obstacle = Some(Wait {
                why: format!("{GROUP_WAIT}{}, a set of the same group, which {what}", peer.set.name()),
                troubled,
            });
        }
        group.is_behind |= ahead;
        let at_work = status.iter().flat_map(|status| &status.nodes).filter(|node| node.is_being_changed());
        group.claimed.extend(at_work.map(|node| node.name.as_str()).filter(|name| out.contains(name)));
        group.out.extend(out);
    }
    group
}

fn is_troubled(status: &Status) -> bool {
    status.nodes.iter().any(|node| node.problem.is_some() || node.failure.is_some()) || status.latest_revision.is_none()
}

/// As the peer's own budget counts them, but for the nodes that we are told to skip.
fn out_of_service<'a>(pass: &Pass<'a>, peer: &'a Peer) -> Vec<&'a str> {
    let seen = Observation { set: &peer.set, cluster: &peer.cluster, ..pass.seen.clone() };
    let members = members::gather(&mut Pass::new(&seen, pass.now));
    let out: BTreeSet<_> =
        members.iter().filter(|member| member.counts() && !member.is_serving()).map(|member| member.name()).collect();
    let names = peer.cluster.nodes.iter().map(|node| &node.facts.name);
    names
        .filter(|name| out.contains(name.as_str()) && !pass.spec.strategy.skip_nodes.contains(name))
        .map(String::as_str)
        .collect()
}
