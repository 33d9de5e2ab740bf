//! How many more nodes may be taken out of service.

use super::{
    group::Group,
    members::{Member, Role},
    pass::Pass,
};
use crate::api::Removal;

pub(super) struct Budget {
    limit: usize,
    /// Nodes that are claimed, or not known to be serving, in this set or in its group.
    out: usize,
    /// Nodes that serve, but are cordoned and so may go down at any moment.
    cordoned: usize,
    serving: usize,
    /// Deselection leaves at least this many serving.
    floor: usize,
}

impl Budget {
    pub fn new(pass: &mut Pass, members: &[Member], group: &Group) -> Self {
        let counted = || members.iter().filter(|member| member.counts());
        let (size, serving) = (counted().count(), counted().filter(|member| member.is_serving()).count());
        let cordoned = counted().filter(|member| member.is_serving() && member.node.cordoned).count();
        // A percentage of the nodes that are left would sink as they go.
        let removing = counted().any(|member| member.role == Role::Leaving(Removal::Remove));
        let before = pass.status.size_before_removal.unwrap_or(0).max(size as u32);
        pass.status.size_before_removal = removing.then_some(before);
        let limit = pass.spec.strategy.max_unavailable.of(size).max(1);
        let shared = counted().filter(|member| !member.is_serving() && group.out.contains(member.name())).count();
        Self {
            limit,
            out: size - serving + group.out.len() - shared,
            cordoned,
            serving,
            floor: pass.spec.min_available.of(before as usize),
        }
    }

    pub fn allows(&self, pass: &Pass, member: &Member) -> bool {
        // Cordoned nodes do not block each other, or two of them would wait for ever.
        let cordoned = if member.node.cordoned { 0 } else { self.cordoned };
        self.out + cordoned + usize::from(member.is_serving()) <= self.limit || member.is_known_down(pass)
    }

    pub fn leaves_enough_without(&self, pass: &Pass, member: &Member) -> bool {
        self.serving >= self.floor + usize::from(member.is_serving()) || member.is_known_down(pass)
    }

    pub fn spend(&mut self, member: &Member) {
        if member.is_serving() {
            self.serving -= 1;
            self.out += 1;
            self.cordoned -= usize::from(member.node.cordoned);
        }
    }
}
