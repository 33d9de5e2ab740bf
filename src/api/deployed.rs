//! What a node has: the one value that a change replaces, and that every way back restores.

use serde::{Deserialize, Serialize};
use std::fmt;

/// How the name of someone else's manifest begins.
const SAVED: &str = "saved-";

/// Names a manifest, with the files that it mounts.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Origin {
    /// A revision's content for this node, by its digest.
    Ours(String),
    /// Someone else's file or link, by its checksum. It is saved on the node before it is replaced.
    Saved(String),
}

/// All that a pod needs to run. It is stored as one short string, because a fleet's status has many.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Deployed {
    pub manifest: Origin,
    /// The digest of the live volumes.
    pub live: Option<String>,
}

impl Origin {
    pub fn digest(&self) -> Option<&str> {
        match self {
            Self::Ours(digest) => Some(digest),
            Self::Saved(_) => None,
        }
    }

    pub fn sum(&self) -> Option<&str> {
        if let Self::Saved(sum) = self { Some(sum) } else { None }
    }
}

impl Deployed {
    pub fn ours(digest: &str, live: Option<String>) -> Self {
        Self { manifest: Origin::Ours(digest.into()), live }
    }
}

impl From<String> for Origin {
    fn from(text: String) -> Self {
        match text.strip_prefix(SAVED) {
            Some(sum) => Self::Saved(sum.into()),
            None => Self::Ours(text),
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ours(digest) => f.write_str(digest),
            Self::Saved(sum) => write!(f, "{SAVED}{sum}"),
        }
    }
}

impl From<Origin> for String {
    fn from(origin: Origin) -> Self {
        origin.to_string()
    }
}

impl From<String> for Deployed {
    fn from(text: String) -> Self {
        match text.split_once('+') {
            Some((manifest, live)) => Self { manifest: manifest.to_owned().into(), live: Some(live.into()) },
            None => Self { manifest: text.into(), live: None },
        }
    }
}

impl From<Deployed> for String {
    fn from(Deployed { manifest, live }: Deployed) -> Self {
        live.map_or_else(|| manifest.to_string(), |live| format!("{manifest}+{live}"))
    }
}
