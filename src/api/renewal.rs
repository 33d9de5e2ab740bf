//! What status keeps of one node's certificates: the last look at them, and their renewal.

use super::{Cause, Inventory, Job, Listing, Manifest, Time, names};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NodeCertificates {
    #[serde(flatten)]
    pub inventory: Inventory,
    /// When that was taken, and since when the pod had run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub looked: Option<(Time, Option<Time>)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub look: Option<Look>,
    /// The time of a request that is still to be carried out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asked: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renewal: Option<Renewal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<RenewalFailure>,
}

/// Two pods in turn: one lists the files, and one reads them.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Look {
    pub since: Time,
    pub pod_started: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listing: Option<Listing>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<Job>,
}

/// While it lasts, the node counts as out of service.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Renewal {
    pub began: Time,
    /// When its step began.
    pub since: Time,
    pub step: RenewalStep,
    /// The pod was serving, so it is held against the renewal if it stops.
    pub served: bool,
    /// A certificate is near its end, so waiting is the greater risk.
    pub is_urgent: bool,
    /// Why it will end as a failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<Cause>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum RenewalStep {
    Write(Option<Job>),
    /// The pod has read the files again, and must stay Ready.
    Watch,
    /// It cannot, so it is restarted. This is the manifest that it ran from.
    Restart(Manifest),
    /// A look has to show that the new pod has the new certificates.
    Prove,
    PutBack(Option<Job>),
    /// The restart failed, so the pod is restarted again with the old ones.
    Recover(Manifest),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RenewalFailure {
    pub cause: Cause,
    pub count: u32,
    pub retry_at: Time,
}

impl NodeCertificates {
    /// The work that a pod of ours should be doing, with its role.
    pub fn work(&self) -> Option<(&'static str, &Job)> {
        match self.renewal.as_ref().map(|renewal| &renewal.step) {
            Some(RenewalStep::Write(job) | RenewalStep::PutBack(job)) => Some((names::RENEWER, job.as_ref()?)),
            _ => Some((names::EXAMINER, self.look.as_ref()?.job.as_ref()?)),
        }
    }
}

impl Renewal {
    /// No pod has been made for it, so it can still be withdrawn.
    pub fn is_only_claimed(&self) -> bool {
        self.step == RenewalStep::Write(None)
    }

    pub fn go_to(&mut self, step: RenewalStep, now: Time) {
        (self.step, self.since) = (step, now);
    }
}
