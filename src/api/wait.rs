//! Why a node may not be changed now. The planner's gate says so, status stores it, and words are
//! made from it last.

use super::{Blocker, Cause, Time};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Wait {
    NodeNotReady,
    /// Status has no room for another change.
    Room,
    Blocked(Blocker),
    ForeignManifest,
    AwaitingManifest,
    /// The drift is only reported, and no overwrite request covers it.
    Drifted,
    /// Only the revision that the spec asks for now may replace someone else's file.
    NotTheLatest,
    /// The node cannot have the revision.
    Unfit(Cause),
    SpecRefused,
    Paused,
    /// The latest revision has failed on a node.
    Halted,
    Canary,
    /// None of the set's windows is open.
    Window {
        opens: Time,
    },
    /// This content has failed on this node.
    Retry {
        until: Time,
    },
    /// The latest content of the live volumes has failed.
    LiveHalted,
    /// A renewal has failed on another node.
    RenewalHalted,
    /// The node's own pod first has to pass its trial.
    OwnTrial,
    /// Another node is trying the change out.
    OtherTrial,
    PullFailed,
    /// Too many other nodes are pulling.
    PullQueue,
    Pulling,
    /// A check, a rehearsal or a surge's second pod has yet to pass.
    Tryout,
    /// etcd has yet to say whether it can spare the member.
    Inquiry,
    /// The change would break a rule of versions, or put etcd's quorum or data at risk.
    Guard(Objection),
    /// This set has a new version to roll out first, and is doing so.
    Upgrade(String),
    Budget,
    Group(GroupWait),
    /// A removal would leave too few pods.
    MinAvailable,
    /// Its pod is down on probation, and has until then to recover.
    Verdict {
        until: Time,
    },
    /// Its pod is down on probation, but the revision is not to blame.
    SharedFault(Sharer),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Sharer {
    OtherNodes,
    /// A static pod beside it.
    Pod(String),
    /// A set of its group.
    Set(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Objection {
    pub cause: Cause,
    /// The value of an `allow` request that would get past it.
    pub allow: Option<String>,
}

/// The set of the group that is in the way.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct GroupWait {
    pub set: String,
    /// The first few nodes on which its pod is not serving. With none, it only has the turn.
    pub nodes: Vec<String>,
    /// It is not simply at work, so the wait may never end.
    pub troubled: bool,
}

/// A wait, and the first node that has it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Waiting {
    pub node: String,
    pub wait: Wait,
}

impl Wait {
    /// When it ends by itself.
    pub fn deadline(&self) -> Option<Time> {
        if let Self::Retry { until } | Self::Verdict { until } | Self::Window { opens: until } = self {
            Some(*until)
        } else {
            None
        }
    }

    /// Other nodes are out of service.
    pub fn is_for_the_budget(&self) -> bool {
        matches!(self, Self::Budget | Self::Group(_))
    }

    /// The change will go ahead when its turn comes, so its images are worth pulling meanwhile.
    pub fn is_for_its_turn(&self) -> bool {
        self.is_for_the_budget()
            || matches!(self, Self::OwnTrial | Self::OtherTrial | Self::PullFailed)
            || self.keeps_its_place()
    }

    /// Its turn has come, and the node is getting ready.
    pub fn keeps_its_place(&self) -> bool {
        matches!(self, Self::Pulling | Self::Tryout | Self::Inquiry)
    }
}
