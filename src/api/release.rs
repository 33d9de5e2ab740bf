//! Which program a pod runs, and at which version. What follows from that is for `programs` to say.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr};

/// In the order in which a control plane gets a new version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Program {
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
    /// A proxy in front of the API, or what keeps its address.
    Balancer,
}

/// A release series, such as 1.34.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Minor(pub u16, pub u16);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Version {
    pub minor: Minor,
    /// A tag may name only the series.
    pub patch: Option<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Release {
    /// Etcd, ApiServer, ControllerManager or Scheduler.
    #[schemars(with = "String")]
    pub program: Program,
    /// From the image's tag, or else from `spec.version`.
    #[schemars(with = "String")]
    pub version: Version,
    /// The older minor version that it acts as, under `--emulated-version`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub emulates: Option<Minor>,
}

impl Release {
    /// The version whose APIs and stored formats it has.
    pub fn acts_as(&self) -> Minor {
        self.emulates.unwrap_or(self.version.minor)
    }
}

impl Minor {
    pub fn next(self) -> Self {
        Self(self.0, self.1.saturating_add(1))
    }

    /// By how many minor versions it is the newer one; negative if it is the older.
    pub fn ahead_of(self, other: Self) -> i64 {
        let place = |Self(major, minor): Self| i64::from(major) << 16 | i64::from(minor);
        place(self) - place(other)
    }
}

/// Takes a leading `v`, and any suffix after a `-`, `+` or `_`.
impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let core = text.strip_prefix('v').unwrap_or(text).split(['-', '+', '_']).next().unwrap_or_default();
        match core.split('.').map(|part| part.parse().ok()).collect::<Option<Vec<u16>>>().as_deref() {
            Some(&[major, minor]) => Ok(Self { minor: Minor(major, minor), patch: None }),
            Some(&[major, minor, patch]) => Ok(Self { minor: Minor(major, minor), patch: Some(patch) }),
            _ => Err("a version looks like 1.34.3".into()),
        }
    }
}

impl fmt::Display for Minor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.minor).and_then(|()| self.patch.map_or(Ok(()), |patch| write!(f, ".{patch}")))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.version).and_then(|()| self.emulates.map_or(Ok(()), |it| write!(f, " (emulating {it})")))
    }
}

impl TryFrom<String> for Version {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl TryFrom<String> for Minor {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Ok(text.parse::<Version>()?.minor)
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

impl From<Minor> for String {
    fn from(minor: Minor) -> Self {
        minor.to_string()
    }
}
