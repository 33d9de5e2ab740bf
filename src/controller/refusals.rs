//! The writes that the API refuses. None of them holds up another, and each is tried again.

use crate::{
    api::{Cause, Problem, Reason, STATUS_IS_REFUSED, Time},
    cluster::client::{Error, Result},
};
use std::{collections::BTreeMap, time::Duration};

/// A quota, a webhook or a role can change with nothing for us to watch.
pub(super) const TRY_AGAIN: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subject {
    Finalizer,
    Status,
    NewSecret,
    LostSecret,
    OldSecret,
    Worker,
    Guard,
    ClusterOperator,
    Event,
}

impl Subject {
    pub fn cause(self, error: &Error) -> Cause {
        let what = match self {
            Self::Finalizer => "the set's finalizer",
            Self::Status => {
                let advice = "so nothing is changed; if a field is unknown, apply this release's CRDs";
                return Cause::new(Reason::WriteRefused, format!("{STATUS_IS_REFUSED}, {advice}: {error}"));
            }
            Self::NewSecret => "the Secret of a new revision or of new live content",
            Self::LostSecret => "to store a deleted revision again",
            Self::OldSecret => "to delete an old revision",
            Self::Worker => "to delete or to end one of the operator's pods",
            Self::Guard => "a guard of spec.drainGuard",
            Self::ClusterOperator => "the ClusterOperator",
            Self::Event => "the set's events",
        };
        Cause::new(Reason::WriteRefused, format!("the API refuses {what}: {error}"))
    }
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Refusals(BTreeMap<Subject, Problem>);

impl Refusals {
    /// Takes in how the writes of one subject went. It passes on only what is no refusal.
    pub fn note(&mut self, subject: Subject, result: Result<()>, now: Time) -> Result<()> {
        match result {
            Ok(()) => drop(self.0.remove(&subject)),
            // The first words stand, because they may hold a name that is new at each try.
            Err(error @ Error::Refused { .. }) if !error.has_code(409) => {
                self.0.entry(subject).or_insert_with(|| {
                    tracing::warn!("{}", subject.cause(&error));
                    Problem { cause: subject.cause(&error), since: now, caused_by: None }
                });
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    pub fn of(&self, subject: Subject) -> Option<&Problem> {
        self.0.get(&subject)
    }

    pub fn problems(&self) -> Vec<Problem> {
        self.0.values().cloned().collect()
    }

    /// When the next pass is due, after one that began with `before`.
    pub fn next_pass(&self, before: &Self) -> Option<Duration> {
        if self == before { (!self.0.is_empty()).then_some(TRY_AGAIN) } else { Some(Duration::ZERO) }
    }
}
