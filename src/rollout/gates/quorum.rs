//! The gates that keep etcd's quorum, whatever the budget says. The kubelets' word is the first
//! test, and etcd's own the last before a member is stopped.

use super::{Fleet, Verdict, unless};
use crate::{
    api::{Cause, Manifest, Objection, Reason, Wait},
    programs::quorum::lacks_a_spare,
    rollout::{
        allowance,
        desired::Proposal,
        inquiries,
        members::{Member, Role},
        scene::Scene,
    },
};
use std::collections::BTreeSet;

/// The set's nodes, taken for the members.
pub(super) struct Quorum {
    size: usize,
    down: BTreeSet<String>,
    /// Those that are being changed, or are next.
    taken: BTreeSet<String>,
}

impl Quorum {
    pub fn of(scene: &Scene, members: &[Member]) -> Option<Self> {
        scene.settings.program.filter(|program| program.has_a_quorum())?;
        let is_a_member = |member: &&Member| {
            let was_never_one = matches!(member.record.manifest, Manifest::Unknown | Manifest::Absent);
            member.role != Role::Skipped && (member.mirror.is_some() || !was_never_one)
        };
        let names = |holds: fn(&Member) -> bool| {
            members.iter().filter(is_a_member).filter(|it| holds(it)).map(|it| it.name().to_owned()).collect()
        };
        Some(Self {
            size: members.iter().filter(is_a_member).count(),
            down: names(|it| !(it.node_is_ready() && it.mirror.is_some_and(|pod| pod.ready))),
            taken: names(|it| (it.record.is_being_changed() || it.record.renewal().is_some()) && it.node_is_ready()),
        })
    }

    pub fn count(&mut self, member: &Member) {
        self.taken.insert(member.name().into());
    }
}

pub(super) fn has_a_spare(proposal: &Proposal, member: &Member, Fleet { scene, quorum, .. }: &Fleet) -> Verdict {
    let is_guarded = inquiries::stops_a_member(scene, proposal) && !inquiries::is_down(scene, member);
    let Some(quorum) = quorum.as_ref().filter(|_| is_guarded) else { return Ok(()) };
    let is_another = |name: &&String| *name != member.name();
    // An answer is about one moment, so it is good for one member.
    unless(!proposal.has_begun && quorum.taken.iter().any(|name| is_another(&name)), Wait::Budget)?;

    // Where the probe fails on a member that votes, it tells nothing of the others either.
    let down = quorum.down.iter().filter(is_another).filter(|_| !inquiries::looks_down(scene, member));
    let by_the_kubelets = lacks_a_spare(quorum.size, &down.map(String::as_str).collect::<Vec<_>>());
    let objection = by_the_kubelets.map(|why| Cause::new(Reason::QuorumAtRisk, why));
    if let Some(cause) = objection.or_else(|| inquiries::objection(scene, member)) {
        allowance::unless_allowed(scene, member, proposal, cause)?;
    }
    let failure = inquiries::snapshot_failure(scene, member, proposal);
    failure.map_or(Ok(()), |cause| Err(Wait::Guard(Objection { cause, allow: None })))
}

pub(super) fn has_just_been_asked(proposal: &Proposal, member: &Member, fleet: &Fleet) -> Verdict {
    unless(inquiries::is_due(fleet.scene, member, proposal), Wait::Inquiry)
}
