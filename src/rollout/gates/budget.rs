//! How many more nodes may be taken out of service.

use super::{Fleet, Verdict, group::Group, unless};
use crate::{
    api::{Removal, Task, Wait},
    rollout::{
        certificates,
        desired::Proposal,
        members::{Member, Role},
        scene::Scene,
    },
};
use std::collections::BTreeSet;

pub(super) struct Budget {
    limit: usize,
    /// Nodes that are claimed, or not known to be serving, in this set or in its group.
    out: usize,
    /// Nodes that serve, but are cordoned and so may go down at any moment.
    cordoned: usize,
    /// Of those that are out, the ones whose pods are Ready, and have only failed a check.
    steady: BTreeSet<String>,
    serving: usize,
    /// Deselection leaves at least this many serving.
    floor: usize,
    pub size_before_removal: Option<u32>,
}

impl Budget {
    pub fn of(scene: &Scene, members: &[Member], group: &Group) -> Self {
        let counted = || members.iter().filter(|member| member.counts());
        let (size, serving) = (counted().count(), counted().filter(|member| member.is_in_service()).count());
        // A percentage of the nodes that are left would sink as they go.
        let removing = counted().any(|member| member.role == Role::Leaving(Removal::Remove));
        let before = scene.status.size_before_removal.unwrap_or(0).max(size as u32);
        let shared = counted().filter(|member| !member.is_in_service() && group.out.contains(member.name())).count();
        let is_steady = |member: &&Member| {
            member.is_failed_though_steady(scene) && !member.node.cordoned && !group.out.contains(member.name())
        };
        Self {
            steady: counted().filter(is_steady).map(|member| member.name().into()).collect(),
            limit: scene.spec.strategy.max_unavailable.of(size).max(1),
            out: size - serving + group.out.len() - shared,
            cordoned: counted().filter(|member| member.node.cordoned && member.is_in_service()).count(),
            serving,
            floor: scene.spec.min_available.of(before as usize),
            size_before_removal: removing.then_some(before),
        }
    }

    pub fn spend(&mut self, member: &Member) {
        self.steady.remove(member.name());
        if member.is_in_service() {
            self.serving -= 1;
            self.out += 1;
            self.cordoned -= usize::from(member.node.cordoned);
        }
    }
}

/// Going back is free, and so is any change to a pod that is known to be down, and a renewal that is urgent.
pub(super) fn allows(proposal: &Proposal, member: &Member, Fleet { scene, budget, group, .. }: &Fleet) -> Verdict {
    let task = proposal.task;
    let is_free = !task.disrupts() || task.undoes() || (task == Task::Remove && scene.is_deleting());
    if is_free || member.is_known_down(scene) || certificates::is_urgent(scene, member, proposal) {
        return Ok(());
    }
    let stops = usize::from(member.is_in_service());
    // Cordoned nodes do not block each other, or two of them would wait for ever.
    let cordoned = if member.node.cordoned { 0 } else { budget.cordoned };
    // Nor do failed pods that are Ready: none of them is down, and so none would ever be mended.
    let other_steady = budget.steady.len() - usize::from(budget.steady.contains(member.name()));
    let out = budget.out - if member.record.state.has_failed() { other_steady } else { 0 };
    let is_spent = out + cordoned + stops > budget.limit;
    // Two changes to one node would fit the budget, but either could fail for the other's fault.
    let is_a_peers = group.claimed.contains(member.name());
    let is_out_of_turn = group.is_behind && member.is_in_service();
    if is_spent || is_a_peers || is_out_of_turn {
        return Err(group.obstacle.clone().map_or(Wait::Budget, Wait::Group));
    }
    unless(task == Task::Remove && budget.serving < budget.floor + stops, Wait::MinAvailable)
}
