//! What holds for the whole set in one plan.

use super::Observation;
use crate::{
    api::{NodeStatus, RevisionEntry, Schedule, Settings, Spec, Status, Time, When, seconds},
    programs,
    revision::Revision,
};

const CONFIRMING_SECONDS: u32 = 20;

pub(super) struct Scene<'a> {
    pub seen: &'a Observation<'a>,
    pub spec: &'a Spec,
    pub settings: Settings,
    pub now: Time,
    pub schedule: Schedule,
    /// The next status, without its nodes.
    pub status: Status,
    /// The latest revision is the one that the spec and its inputs ask for.
    pub is_up_to_date: bool,
}

impl<'a> Scene<'a> {
    pub fn new(seen: &'a Observation<'a>, now: Time) -> (Self, Vec<NodeStatus>) {
        let mut status = seen.set.known().clone();
        let schedule = Schedule::at(now, &seen.set.spec.strategy.windows);
        status.refusal = seen.wanted.as_ref().err().cloned().or(schedule.refusal());
        status.warnings = [seen.warnings.clone(), programs::caveats(&seen.set.spec)].concat();
        let (spec, settings) = (&seen.set.spec, programs::settings(&seen.set.spec));
        status.settings = Some(settings.clone());
        let records = std::mem::take(&mut status.nodes);
        (Self { seen, spec, settings, now, schedule, status, is_up_to_date: false }, records)
    }

    /// When `nodeTimeoutSeconds` runs out, counting only time with the API.
    pub fn deadline(&self, start: Time) -> Time {
        start.max(self.seen.watching_since) + seconds(self.spec.node_timeout_seconds)
    }

    /// How long the local fallback waits: past our own verdict, so that it acts only if we cannot.
    pub fn fallback_seconds(&self, grace: u32) -> u32 {
        let checks = self.spec.checks.iter().filter(|check| check.when == When::After);
        [self.spec.node_timeout_seconds, self.settings.min_ready_seconds, CONFIRMING_SECONDS]
            .into_iter()
            .chain(checks.flat_map(|check| [check.timeout_seconds, CONFIRMING_SECONDS]))
            .fold(grace, u32::saturating_add)
    }

    pub fn latest_entry(&self) -> Option<&RevisionEntry> {
        self.status.revisions.last()
    }

    pub fn stored(&self, name: &str) -> Option<&'a Revision> {
        self.seen.stored.get(name).map(AsRef::as_ref)
    }

    pub fn name_of(&self, number: Option<u32>) -> Option<&String> {
        Some(&self.status.revision(number?)?.name)
    }

    pub fn number_of(&self, name: &str) -> Option<u32> {
        Some(self.status.revision_named(name)?.number)
    }

    pub fn is_deleting(&self) -> bool {
        self.seen.set.metadata.deletion_timestamp.is_some()
    }
}
