//! Status is one object, which etcd bounds. These limits keep it under 1.25 MiB.

use super::members::Member;

pub(super) const MAX_NODES: usize = 5000;
pub(super) const MAX_PULLS: usize = 100;
/// Probation can fail a whole fleet, and it takes only one failure to halt the rollout.
const MAX_LATE_FAILURES: usize = 100;
const MAX_CRASH_RECORDS: usize = 100;

/// How many more of each kind of record fit.
#[derive(Clone, Copy)]
pub(super) struct Room {
    pub changes: usize,
    pub late_failures: usize,
    pub crash_records: usize,
}

impl Room {
    pub fn beside(members: &[Member]) -> Self {
        let changes = if members.len() > 4500 { 300 } else { 500 };
        let empty = Self { changes, late_failures: MAX_LATE_FAILURES, crash_records: MAX_CRASH_RECORDS };
        members.iter().map(Self::taken_by).fold(empty, Self::less)
    }

    pub fn taken_by(member: &Member) -> Self {
        let record = &member.record;
        Self {
            changes: usize::from(member.counts() && (record.state.change().is_some() || record.looks.is_some())),
            late_failures: record.failure.is_some().into(),
            crash_records: record.crashes.is_some().into(),
        }
    }

    pub fn less(self, taken: Self) -> Self {
        Self {
            changes: self.changes.saturating_sub(taken.changes),
            late_failures: self.late_failures.saturating_sub(taken.late_failures),
            crash_records: self.crash_records.saturating_sub(taken.crash_records),
        }
    }
}
