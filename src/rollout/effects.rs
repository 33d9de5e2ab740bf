//! All that a plan brings about besides its status.

use super::{Action, Event};
use crate::api::{Cause, SavedSnapshot, Time, Tryout};
use std::fmt::Display;

#[derive(Default)]
pub(super) struct Effects {
    pub actions: Vec<Action>,
    pub events: Vec<Event>,
    pub findings: Vec<Finding>,
    /// The simulator never polls, so a wait that sets no alarm shows there as a stuck set.
    pub alarms: Vec<Time>,
    /// A stale cache could make this plan harmful.
    pub needs_a_fresh_read: bool,
}

/// What one node has shown about the set's revisions.
pub(super) enum Finding {
    LatestWorks,
    /// This revision failed on the probation that began then.
    FailedLate {
        revision: Option<u32>,
        passed: Time,
    },
    LiveFailed(Cause),
    LeftOut {
        node: String,
        tryout: Tryout,
        why: String,
    },
    /// A warning about a member that is stopped in this rollout.
    Caveat(String),
    Snapshot(SavedSnapshot),
}

impl Effects {
    pub fn tell(&mut self, reason: impl Display, message: String) {
        self.events.push(Event { warning: false, reason: reason.to_string(), message });
    }

    pub fn warn(&mut self, reason: impl Display, message: String) {
        self.events.push(Event { warning: true, reason: reason.to_string(), message });
    }

    pub fn absorb(&mut self, other: Self) {
        self.actions.extend(other.actions);
        self.events.extend(other.events);
        self.findings.extend(other.findings);
        self.alarms.extend(other.alarms);
        self.needs_a_fresh_read |= other.needs_a_fresh_read;
    }
}
