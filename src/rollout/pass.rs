//! The state of one pass of the planner.

use super::{Action, Event, Observation};
use crate::{
    api::{Cause, RevisionEntry, Spec, Status, Time, seconds},
    revision::Revision,
};
use std::{cell::Cell, fmt::Display};

const CONFIRMING_SECONDS: u32 = 20;

pub(super) struct Pass<'a> {
    pub seen: &'a Observation<'a>,
    pub spec: &'a Spec,
    pub now: Time,
    /// The next status. Its nodes are in the members until the end.
    pub status: Status,
    /// Why the spec gives no revision.
    pub refusal: Option<Cause>,
    pub actions: Vec<Action>,
    pub events: Vec<Event>,
    pub needs_live_view: bool,
    /// The set of our group that a node waits for.
    pub waits_for: Option<String>,
    pub wake: Cell<Option<Time>>,
    ids_used: u64,
}

impl<'a> Pass<'a> {
    pub fn new(seen: &'a Observation<'a>, now: Time) -> Self {
        Self {
            seen,
            spec: &seen.set.spec,
            now,
            status: seen.set.known().clone(),
            refusal: seen.wanted.as_ref().err().cloned(),
            actions: Vec::new(),
            events: Vec::new(),
            needs_live_view: false,
            waits_for: None,
            wake: Cell::new(None),
            ids_used: 0,
        }
    }

    /// The only way to ask about time, so that no wait can forget to set its alarm.
    pub fn reached(&self, time: Time) -> bool {
        if time > self.now {
            self.wake.set(Some(self.wake.get().map_or(time, |wake| wake.min(time))));
        }
        time <= self.now
    }

    /// When `nodeTimeoutSeconds` runs out, counting only time with the API.
    pub fn deadline(&self, start: Time) -> Time {
        start.max(self.seen.watching_since) + seconds(self.spec.node_timeout_seconds)
    }

    /// How long the local fallback waits: past our own verdict, so that it acts only if we cannot.
    pub fn fallback_seconds(&self, grace: u32) -> u32 {
        [self.spec.node_timeout_seconds, self.spec.min_ready_seconds, CONFIRMING_SECONDS]
            .into_iter()
            .fold(grace, u32::saturating_add)
    }

    pub fn new_id(&mut self) -> String {
        self.ids_used += 1;
        format!("{:08x}", self.seen.entropy.wrapping_add(self.ids_used) as u32)
    }

    /// The clock keeps the number rising across a re-created set and a restored etcd.
    pub fn new_number(&mut self, above: i64) -> i64 {
        let number = self.status.last_attempt.unwrap_or(0).max(above).saturating_add(1).max(self.now.0);
        self.status.last_attempt = Some(number);
        number
    }

    pub fn latest_entry(&self) -> Option<&RevisionEntry> {
        self.status.revisions.last()
    }

    pub fn revision(&self, number: u32) -> Option<&'a Revision> {
        self.seen.stored.get(&self.status.revision(number)?.name).map(AsRef::as_ref)
    }

    pub fn is_deleting(&self) -> bool {
        self.seen.set.metadata.deletion_timestamp.is_some()
    }

    pub fn tell(&mut self, reason: impl Display, message: String) {
        self.events.push(Event { warning: false, reason: reason.to_string(), message });
    }

    pub fn warn(&mut self, reason: impl Display, message: String) {
        self.events.push(Event { warning: true, reason: reason.to_string(), message });
    }
}
