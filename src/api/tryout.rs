//! A tryout is a pod that is made from the new one and runs beside the one that serves: a check, a
//! rehearsal, or the second pod of a surge. This is what a user writes about them, and what status keeps.

use super::{Deployed, Job, Reason, Time, status::is_default};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    /// Names it in messages: lower-case letters, digits and dashes.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// `Before` runs while the old pod still serves. `After` runs once the new pod has been Ready for `minReadySeconds`.
    pub when: When,
    /// The program and its arguments, with no shell. Exit code 0 passes. It may hold per-node values.
    #[schemars(length(min = 1, max = 128), inner(length(max = 16384)))]
    pub command: Vec<String>,
    /// The container whose image, variables, mounts and rights it gets; by default the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub container: Option<String>,
    /// Takes the place of that container's image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub image: Option<String>,
    /// It fails if it runs for longer.
    #[serde(default = "super::spec::number::<60>")]
    #[schemars(range(min = 1, max = 3600))]
    pub timeout_seconds: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum When {
    Before,
    After,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Rehearsal {
    /// True unless it is set to false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// Added to the first container's arguments, to move it to another port and keep it from having any effect. They may hold per-node values.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 128), inner(length(max = 4096)))]
    pub args: Vec<String>,
    /// The port that its probes ask. A Kubernetes component is moved there; by default to its own port plus 10000.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 65535))]
    pub port: Option<u16>,
}

/// In the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Tryout {
    /// By its place in `spec.checks`.
    Check(usize),
    Rehearsal,
    Surge,
}

/// How far one node has got with the tryouts before a change, or with those after it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tryouts {
    pub of: Deployed,
    pub when: When,
    /// The change is to the live volumes alone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub live: bool,
    /// The last that has passed, or was left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub past: Option<Tryout>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Run>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Run {
    pub tryout: Tryout,
    pub job: Job,
    /// When a check was first seen running, or since when a rehearsal has been Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
}

/// A surge's second pod, which has proved that it serves.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Surge {
    pub digest: String,
    pub job: Job,
}

/// Where to read what the node's last failed run printed. The text itself is never in status.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Output {
    /// In the log of the static pod, which is still in place.
    StaticPod,
    /// In the log of a tryout's pod, which is kept.
    Tryout { tryout: Tryout, job: Job },
    /// The static pod has gone back, and its log was saved on the node. A pod of ours prints it.
    Saved(Option<Job>),
}

/// What our own containers in a rehearsal's or a surge's pod are told.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Preconditions {
    /// How the UID of the serving pod begins. The node must have room for as much memory again.
    pub beside: String,
    /// Ports that nothing may listen on.
    pub free: Vec<u16>,
    /// The port that the serving pod must share.
    pub shared: Option<SharedPort>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SharedPort {
    pub port: u16,
    /// The pod's own readiness probe, if that is a request.
    pub request: Option<ProbeRequest>,
    /// It is an API server's, so we choose which process gets a connection.
    pub is_steered: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProbeRequest {
    pub scheme: String,
    /// The node's address if absent.
    pub host: Option<String>,
    pub path: String,
    pub headers: BTreeMap<String, String>,
}

impl Tryout {
    /// Its pod's component label, and the start of its name.
    pub fn role(self) -> &'static str {
        match self {
            Self::Check(_) => "check",
            Self::Rehearsal => "rehearsal",
            Self::Surge => "surge",
        }
    }

    pub fn reason(self) -> Reason {
        if matches!(self, Self::Check(_)) { Reason::CheckFailed } else { Reason::RehearsalFailed }
    }

    pub fn in_words(self, checks: &[Check]) -> String {
        match self {
            Self::Check(index) => checks.get(index).map_or("a check".into(), |it| format!("the check {}", it.name)),
            Self::Rehearsal => "the rehearsal".into(),
            Self::Surge => "the surge's second pod".into(),
        }
    }
}

impl Output {
    pub const ROLE: &str = "output";

    /// The role and the job of the pod of ours whose log has it.
    pub fn worker(&self) -> Option<(&'static str, &Job)> {
        match self {
            Self::StaticPod | Self::Saved(None) => None,
            Self::Tryout { tryout, job } => Some((tryout.role(), job)),
            Self::Saved(Some(job)) => Some((Self::ROLE, job)),
        }
    }
}
