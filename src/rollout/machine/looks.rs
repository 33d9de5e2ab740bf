//! Takes in what an examiner has found of a node's certificates.

use super::Machine;
use crate::{
    api::{CertificateReport, Inventory, Job, Look, Time, names, one_line},
    rollout::{WorkerState, certificates, jobs},
};

/// In a larger set, a node keeps only what comes next.
const MOST_NODES_IN_FULL: usize = 20;

impl<'a> Machine<'_, 'a> {
    pub(super) fn report_of(&self, role: &str, job: &Job) -> Option<&'a CertificateReport> {
        let worker = jobs::worker(self.scene, role, self.member.name(), job)?;
        if let WorkerState::Examined(report) = &worker.state { Some(report) } else { None }
    }

    pub(super) fn follow_the_look(&mut self) {
        let (scene, member) = (self.scene, &mut self.member);
        let has_no_use =
            member.mirror.is_some_and(|pod| pod.certificates.is_none()) || !certificates::fit_into_status(scene);
        member.record.certificates.take_if(|_| has_no_use);
        let Some(mut look) = member.record.certificates.as_mut().and_then(|it| it.look.take()) else { return };
        let deadline = scene.deadline(look.since.max(member.node.since));
        match look.job.as_ref().and_then(|job| self.report_of(names::EXAMINER, job)) {
            Some(CertificateReport::Read(inventory)) => return self.take_in_the_inventory(inventory, look.pod_started),
            Some(CertificateReport::Listed(listing)) => (look.listing, look.job) = (Some(listing.clone()), None),
            _ if self.wait_until(deadline) => return self.give_the_look_up(&look),
            _ => {}
        }
        if let Some(job) = &mut look.job {
            job.setback = jobs::progress(scene, names::EXAMINER, self.member.node, job).setback;
        }
        self.member.record.certificates.get_or_insert_default().look = Some(look);
    }

    /// What was known stands, and its end is still told of.
    fn give_the_look_up(&mut self, look: &Look) {
        let setback = look.job.as_ref().and_then(|job| job.setback.as_ref());
        let why =
            setback.map_or("the examiner did not run in time; check that the pod's folders exist", |it| &it.message);
        let state = self.member.record.certificates.get_or_insert_default();
        state.inventory.faults = vec![one_line(&format!("its certificates cannot be looked at: {why}"), 300)];
        state.looked = Some((self.scene.now, look.pod_started));
    }

    pub(super) fn take_in_the_inventory(&mut self, found: &Inventory, pod_started: Option<Time>) {
        let mut inventory = found.clone();
        if self.scene.seen.set.known().nodes.len() > MOST_NODES_IN_FULL {
            let next_due = found.certificates.iter().filter(|it| it.due().is_some()).min_by_key(|it| it.due());
            let next_to_end = found.certificates.iter().filter(|it| it.due().is_none()).min_by_key(|it| it.warns_at());
            inventory.certificates = next_due.into_iter().chain(next_to_end).cloned().collect();
            inventory.references.truncate(1);
            inventory.faults.truncate(1);
        }
        let state = self.member.record.certificates.get_or_insert_default();
        let has_more_to_read = state.inventory.references.is_empty() && !inventory.references.is_empty();
        state.looked = (!has_more_to_read).then_some((self.scene.now, pod_started));
        state.inventory = inventory;
    }
}
