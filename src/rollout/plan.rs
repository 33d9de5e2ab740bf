//! What the planner answers. It leaves the executor nothing to decide.

use crate::{
    api::{CertificateOrder, Content, Order, Question, Status, Task, Time, Values},
    revision::{Images, Revision},
    tryout::Draft,
};

#[derive(Debug)]
pub struct Plan {
    /// To be written with the observed resourceVersion.
    pub status: Status,
    pub(super) actions: Vec<Action>,
    pub events: Vec<Event>,
    pub guards: Option<Guards>,
    /// The next time at which the same observation would give another plan.
    pub wake: Option<Time>,
    /// A stale cache could make this plan harmful. It counts only if made from a fresh read.
    pub needs_a_fresh_read: bool,
    /// A set that is being deleted has nothing left to wait for.
    pub released: bool,
}

impl Plan {
    /// Claim, then act: there is nothing to do unless the API holds this plan's status.
    pub fn actions_given(&self, stored: Option<&Status>) -> &[Action] {
        if stored == Some(&self.status) { &self.actions } else { &[] }
    }

    /// They rest on nothing in this plan's status, so they go on while that waits to be stored.
    pub fn early_actions(&self) -> Vec<Action> {
        let is_early = |action: &&Action| {
            matches!(action, Action::Nudge { .. } | Action::DeleteWorker { stage: Stage::Outlived, .. })
        };
        self.actions.iter().filter(is_early).cloned().collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// `revision` and `live` name what to mount.
    Install {
        pod: String,
        node: String,
        task: Task,
        order: Box<Order>,
        revision: Option<String>,
        live: Option<String>,
        loan: Option<Loan>,
    },
    Pull {
        pod: String,
        node: String,
        images: Images,
    },
    /// `files` are those that the node does not have yet. The pod is ended after `lifetime` seconds.
    Try {
        pod: String,
        node: String,
        role: &'static str,
        id: String,
        draft: Draft,
        files: Vec<Supply>,
        lifetime: u32,
    },
    Ask {
        pod: String,
        node: String,
        question: Question,
    },
    /// Run an examiner or a renewer of certificates.
    Examine {
        pod: String,
        node: String,
        role: &'static str,
        order: Box<CertificateOrder>,
    },
    /// End a worker's containers, and keep their logs.
    Stop {
        pod: String,
    },
    /// Run a pod that prints the log which the node has saved.
    Print {
        pod: String,
        node: String,
    },
    DeleteWorker {
        pod: String,
        stage: Stage,
    },
    /// Annotate the node's outgoing mirror pod.
    Nudge {
        node: String,
        value: String,
    },
}

/// How far a worker that is no longer needed has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stage {
    MayRun,
    /// It needs no grace period, in which its kubelet would go on writing its status.
    Ended,
    /// It has ended, and the mirror pod tells all that its report does.
    Outlived,
}

/// One node's files of a revision, or of the live volumes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Supply {
    pub name: String,
    pub values: Values,
}

impl From<(&Revision, &Content)> for Supply {
    fn from((revision, content): (&Revision, &Content)) -> Self {
        Self { name: revision.name.clone(), values: content.values.clone() }
    }
}

/// The image of the pod that is replaced, for a local fallback that may not be let use ours.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Loan {
    pub image: String,
    pub is_likely_needed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub warning: bool,
    pub reason: String,
    pub message: String,
}

/// A pod on each node, and a disruption budget over those that stand for a serving one.
#[derive(Debug, PartialEq, Eq)]
pub struct Guards {
    pub min_serving: usize,
    pub pods: Vec<Guard>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Guard {
    pub pod: String,
    pub node: String,
    pub serving: bool,
    /// Whether to make it if it is missing. A drain would never end if its guard came back.
    pub create: bool,
}
