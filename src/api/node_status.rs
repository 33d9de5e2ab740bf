//! One node's record in status.

use super::{
    Blocker, Cause, Claim, Deployed, Inquiry, Job, NodeCertificates, Origin, Output, Problem, Release, Renewal, Run,
    State, Surge, Time, Tryout, Tryouts, names, status::is_default,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

// The schema leaves the internal fields open, so that the API keeps those of any format until they are read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct NodeStatus {
    /// The Node's name.
    pub name: String,
    /// The Node's UID. A new Node of the same name starts afresh.
    pub uid: String,
    /// The revision that the node last ran well.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_revision: Option<u32>,
    /// Names the files that the node last ran well, which a rollback returns to.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub digest: Option<Origin>,
    /// Names the files in the node's live volumes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub live: Option<String>,
    /// The revision that the node is getting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_revision: Option<u32>,
    /// The marker of our manifest on the node, or else Absent, Foreign, Edited or Deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub manifest: Manifest,
    /// A requested restart is still to come.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restart: bool,
    /// A requested overwrite is still to come.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overwrite: bool,
    /// The latest revision failed here, which stops the rollout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// A fault that may pass. Degraded shows it after `degradedAfterSeconds`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<Problem>,

    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(skip)]
    pub state: State,
    /// A foreign or edited manifest, with the live files that it finds.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub theirs: Option<Deployed>,
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(skip)]
    pub seen: Seen,
    /// It touches nothing that runs, so it goes on beside any state.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub images: Option<Pull>,
    /// They write nothing to the node either.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub tryouts: Option<Box<Tryouts>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub surge: Option<Box<Surge>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub output: Option<Box<Output>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub inquiry: Option<Box<Inquiry>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub certificates: Option<Box<NodeCertificates>>,
    /// Its member led etcd when it was last asked, so it goes last.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(skip)]
    pub leads: bool,
    /// The version that its last change replaced, if that was another.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub ran: Option<Release>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub blocked: Option<Blocker>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub looks: Option<Looks>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub crashes: Option<Crashes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub rejected: Option<Rejected>,
}

/// What an installer last found at the manifest's path.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Manifest {
    #[default]
    Unknown,
    Absent,
    Foreign,
    Edited,
    Deleted,
    /// Ours, with this marker.
    #[serde(untagged)]
    Ours(String),
}

/// What the kubelet showed when the manifest was last known. Any other pod calls for a look.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Seen {
    #[default]
    NoPod,
    /// The manifest is new, and its pod has yet to show.
    Awaited,
    /// The same for someone else's that was restored: any pod without this marker is its.
    After(String),
    /// The node is to be looked at, whatever it shows.
    Outdated,
    /// The mirror pod with this config hash.
    #[serde(untagged)]
    Pod(String),
}

/// Gets a content's images to the node before its pod is touched.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Pull {
    pub digest: String,
    /// Absent once the images are on the node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<Job>,
}

/// The node has something in the way whose end nothing in the API would show, so it is looked at again and again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Looks {
    pub count: u32,
    pub last: Time,
}

/// The recent times that the pod crashed and became Ready again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Crashes {
    pub count: u32,
    pub last: Time,
}

/// Content that failed here and is not the latest revision's. It stops nothing but its own return.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Rejected {
    pub digest: String,
    pub until: Time,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    /// The revision that failed.
    pub revision: u32,
    /// Names the files that failed.
    pub digest: String,
    #[serde(flatten)]
    pub cause: Cause,
    /// How many times it has failed here.
    pub count: u32,
    /// When it will be tried again.
    pub retry_at: Time,
    /// It failed on probation, so the rollout stays halted until a retry has passed its probation too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub late: bool,
}

impl NodeStatus {
    /// What it last ran well.
    pub fn proven(&self) -> Option<Deployed> {
        Some(Deployed { manifest: self.digest.clone()?, live: self.live.clone() })
    }

    /// The manifest that it has or is getting.
    pub fn origin(&self) -> Option<&Origin> {
        self.state.change().and_then(|change| change.to.as_ref()).map(|to| &to.manifest).or(self.digest.as_ref())
    }

    /// The content of ours that it has or is getting.
    pub fn content(&self) -> Option<&str> {
        self.origin()?.digest()
    }

    /// It was changed, the verdict was against it, and nothing is being done about that.
    pub fn is_left_failed(&self) -> bool {
        self.state.has_failed() && self.state.installer().is_none()
    }

    /// Something is under way here that has not yet run out of time.
    pub fn is_busy(&self) -> bool {
        self.state.change().is_some() && !self.is_left_failed()
    }

    pub fn is_being_changed(&self) -> bool {
        self.state.claim().is_some() && self.is_busy()
    }

    pub fn is_being_restarted(&self) -> bool {
        matches!(self.state.claim(), Some(Claim::Restart { .. })) && self.is_busy()
    }

    pub fn is_on_live_trial(&self) -> bool {
        self.state.change().is_some_and(|change| change.is_live() && change.from != change.to)
    }

    /// A node that is left on a failed revision is at that one.
    pub fn revision_in_place(&self) -> Option<u32> {
        if self.is_left_failed() { self.target_revision } else { self.current_revision }
    }

    pub fn puller(&self) -> Option<&Job> {
        self.images.as_ref()?.job.as_ref()
    }

    pub fn tryout(&self) -> Option<&Run> {
        self.tryouts.as_ref()?.run.as_ref()
    }

    pub fn question(&self) -> Option<&Job> {
        self.inquiry.as_ref()?.job.as_ref()
    }

    pub fn renewal(&self) -> Option<&Renewal> {
        self.certificates.as_ref()?.renewal.as_ref()
    }

    /// One is under way, or has been asked for.
    pub fn awaits_a_renewal(&self) -> bool {
        self.certificates.as_ref().is_some_and(|it| it.renewal.is_some() || it.asked.is_some())
    }

    /// The work that pods of ours should be doing on this node, each with its pod's role.
    pub fn work(&self) -> impl Iterator<Item = (&'static str, &Job)> {
        let work = [
            self.state.installer().map(|installer| (names::INSTALLER, &installer.job)),
            self.puller().map(|job| (names::PULLER, job)),
            self.question().map(|job| (names::INQUIRY, job)),
            self.certificates.as_ref().and_then(|it| it.work()),
            self.tryout().map(|run| (run.tryout.role(), &run.job)),
            self.surge.as_ref().map(|surge| (Tryout::Surge.role(), &surge.job)),
        ];
        work.into_iter().flatten()
    }

    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.work().map(|(_, job)| job)
    }

    /// Something is under way that touches nothing that runs.
    pub fn is_preparing(&self) -> bool {
        self.puller().is_some() || self.tryout().is_some() || self.question().is_some()
    }
}
