//! Takes in what etcd has answered.

use super::Machine;
use crate::{
    api::{Health, SavedSnapshot, SnapshotResult, names::INQUIRY},
    rollout::{WorkerState, effects::Finding, jobs},
};

impl Machine<'_, '_> {
    pub(super) fn follow_the_inquiry(&mut self) {
        let (scene, node, record) = (self.scene, self.member.node, &mut self.member.record);
        let Some(inquiry) = &mut record.inquiry else { return };
        let Some(job) = &mut inquiry.job else { return };
        let worker = jobs::worker(scene, INQUIRY, &node.facts.name, job);
        let Some(WorkerState::Answered(answer)) = worker.map(|worker| &worker.state) else {
            job.setback = jobs::progress(scene, INQUIRY, node, job).setback;
            return;
        };
        if let Some(SnapshotResult::Saved { path, before_revision }) = answer.snapshot.clone() {
            self.effects.tell("SnapshotTaken", format!("{} has a checked snapshot of etcd in {path}", record.name));
            let saved =
                SavedSnapshot { node: record.name.clone(), path, time: scene.now.whole_seconds(), before_revision };
            self.effects.findings.push(Finding::Snapshot(saved));
        }
        record.leads = matches!(&answer.health, Health::Known(membership) if membership.leads);
        // There is no telling the age of an answer that came while we were away.
        let was_awaited = job.launched >= Some(scene.seen.watching_since);
        (inquiry.job, inquiry.last) = (None, was_awaited.then(|| (scene.now, (**answer).clone())));
    }
}
