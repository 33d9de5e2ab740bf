//! A node's state, and the change that it is going through. They are stored in status, so later
//! releases must still read them, but they are no interface for other programs.

use super::{Cause, Deployed, Second, Task, Time, status::is_default};
use serde::{Deserialize, Serialize};

/// `docs/architecture.md` draws the transitions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum State {
    /// Nothing is under way. The node's `manifest` says whose file it has.
    #[default]
    Settled,
    Changing(Box<Change>),
    /// The verdict is in. Until it is undone, the pod is still watched and may yet recover.
    Failed(Box<Change>),
    /// Its last change can still fail, until then. Only the node keeps what that change replaced:
    /// every node of a fleet can be in this state at once, and status has no room for that.
    #[serde(untagged)]
    OnProbation(Second),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Change {
    /// What it replaces, whoever wrote that. A change that overtakes another takes its `from`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<Deployed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<Deployed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<Claim>,
    /// Why a Ready pod is not proof enough.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirmation: Option<Confirmation>,
    /// The end of the probation of `from`, which goes on if the node is left with that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probation: Option<Second>,
    pub step: Step,
}

/// The node may have been taken out of service, by this change or by one that it overtook.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Claim {
    /// The pod is stopped.
    Restart {
        /// The outgoing pod's grace period, in seconds.
        grace: u32,
        /// The outgoing pod was serving, so any bad news on its mirror pod is of this change's.
        #[serde(default, skip_serializing_if = "is_default")]
        served: bool,
    },
    /// Its live volumes change while it serves.
    Live {},
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Confirmation {
    /// We lost sight of the node before its new pod showed, so that pod may be of a hand edit.
    Unwitnessed,
    /// No node has run this revision yet. If it kills this one, the API shows a Ready pod for most of a minute more.
    FirstTrial,
    /// The local fallback is armed, and from about this time may have undone the change.
    Fallback(Time),
}

/// While a step has an installer, that may write at any moment. Only word from the node ends such a step.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Step {
    Install(Installer),
    /// The node is fenced, and the kubelet has yet to show the result.
    Verify(Trial),
    /// The pod has passed its trial, and the change awaits its confirmation.
    Verified,
}

/// One attempt at one task.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Installer {
    pub task: Task,
    /// Its place at the node's fence.
    pub number: i64,
    #[serde(flatten)]
    pub job: Job,
}

/// Work for a disposable pod, which is created as often as it takes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Job {
    pub id: String,
    pub tries: u32,
    /// When the last try began. Absent while the next one is due at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launched: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setback: Option<Cause>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Trial {
    pub since: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steady: Option<Steady>,
}

/// One unbroken stretch of readiness, timed by our clock and not by the node's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Steady {
    pub since: Time,
    /// Changes if the pod restarted or lost readiness, even while we were not looking.
    pub stretch: i64,
}

impl State {
    pub fn change(&self) -> Option<&Change> {
        match self {
            Self::Changing(change) | Self::Failed(change) => Some(change),
            Self::Settled | Self::OnProbation(_) => None,
        }
    }

    pub fn change_mut(&mut self) -> Option<&mut Change> {
        match self {
            Self::Changing(change) | Self::Failed(change) => Some(change),
            Self::Settled | Self::OnProbation(_) => None,
        }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self, Self::Failed(_))
    }

    pub fn probation(&self) -> Option<Second> {
        match self {
            Self::Settled => None,
            Self::OnProbation(until) => Some(*until),
            Self::Changing(change) | Self::Failed(change) => change.probation,
        }
    }

    pub fn at_rest(probation: Option<Second>) -> Self {
        probation.map_or(Self::Settled, Self::OnProbation)
    }

    pub fn installer(&self) -> Option<&Installer> {
        if let Step::Install(installer) = &self.change()?.step { Some(installer) } else { None }
    }

    pub fn installer_mut(&mut self) -> Option<&mut Installer> {
        if let Step::Install(installer) = &mut self.change_mut()?.step { Some(installer) } else { None }
    }

    pub fn trial(&self) -> Option<Trial> {
        if let Step::Verify(trial) = self.change()?.step { Some(trial) } else { None }
    }

    pub fn claim(&self) -> Option<Claim> {
        self.change()?.claim
    }
}

impl Change {
    pub fn is_live(&self) -> bool {
        self.claim == Some(Claim::Live {})
    }

    pub fn grace(&self) -> u32 {
        if let Some(Claim::Restart { grace, .. }) = self.claim { grace } else { 0 }
    }

    pub fn stopped_a_serving_pod(&self) -> bool {
        matches!(self.claim, Some(Claim::Restart { served: true, .. }))
    }

    /// When the local fallback may undo the change, if it is armed.
    pub fn fallback(&self) -> Option<Time> {
        if let Some(Confirmation::Fallback(time)) = self.confirmation { Some(time) } else { None }
    }

    /// It puts another manifest in the place of one, unlike a first install, a restart or a live update.
    pub fn replaces_a_manifest(&self) -> bool {
        self.from.as_ref().zip(self.to.as_ref()).is_some_and(|(from, to)| from.manifest != to.manifest)
    }

    /// What undoing it would restore.
    pub fn way_back(&self) -> Option<&Deployed> {
        self.from.as_ref().filter(|_| self.replaces_a_manifest() || (self.is_live() && self.from != self.to))
    }
}
