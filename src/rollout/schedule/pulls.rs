//! Gets new images to a node before its pod is touched.

use super::Scheduler;
use crate::{
    api::Pull,
    rollout::{
        Action,
        desired::Proposal,
        jobs::{self, PULLER},
        members::Member,
    },
};

impl Scheduler<'_, '_> {
    pub(super) fn pull(&mut self, member: &mut Member, proposal: &Proposal) {
        let (Some(target), images) = (&proposal.target, proposal.images_to_pull(self.scene, member)) else { return };
        let earlier = member.record.images.take();
        if earlier.is_none() {
            self.fleet.count_a_pull();
        }
        let earlier = earlier.filter(|pull| pull.digest == target.digest());
        let mut pull =
            earlier.unwrap_or_else(|| Pull { digest: target.digest().into(), job: Some(self.tickets.job()) });
        if let Some(job) = &mut pull.job {
            let next_try = jobs::progress(self.scene, PULLER, member.node, job).next_try;
            self.effects.alarms.extend(next_try);
            if next_try.is_some_and(|time| time <= self.scene.now) {
                let pod = self.next_try(PULLER, member.name(), job);
                self.effects.actions.push(Action::Pull { pod, node: member.name().into(), images });
            }
        }
        member.record.images = Some(pull);
    }
}
