//! `state.json`: the fence, enough about our manifest to tell it from any other after a crash, and
//! what the last change replaced.

use super::{
    disk::{self, Access, Disk, Entry},
    format_1,
};
use crate::api::{Blocker, Contact, Deployed, Fallback, Fence, Found, Origin, Replaced, Survey};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::{collections::BTreeMap, io, path::Path};

pub const FORMAT: u32 = 2;
const FILE: &str = "state.json";

/// The hash of what is at the manifest's path; `None` if nothing is.
pub(super) type Sum = Option<String>;

pub(super) fn sum(entry: Option<&Entry>) -> Sum {
    let hash = match entry? {
        Entry::File(bytes) => Sha256::digest(bytes),
        // No manifest starts with a NUL.
        Entry::Link(target) => Sha256::digest([b"\0", target.as_os_str().as_encoded_bytes()].concat()),
        Entry::Other => Sha256::digest(b"\0"),
    };
    Some(hex::encode(hash))
}

/// As much of a sum as goes into status.
pub(super) fn short(sum: &str) -> String {
    sum.chars().take(12).collect()
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Ledger {
    pub format: u32,
    pub fence: Fence,
    #[serde(flatten)]
    pub state: State,
    /// Written before the manifest is touched. Without it, the attempt at the fence is over.
    pub swap: Option<Swap>,
    /// The last edit that a set has been told of.
    pub reported: Sum,
    /// For each content on the node, the name of the revision that it came with.
    pub revisions: BTreeMap<String, String>,
}

/// All that changes in one step with the manifest.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct State {
    pub installed: Option<Installed>,
    /// The digest of the live volumes. Their links follow it.
    pub live: Option<String>,
    pub way_back: Option<WayBack>,
    /// What an update of the live volumes has replaced since the manifest was written.
    pub refreshed: Option<Replaced>,
    pub trial: Option<Trial>,
}

/// What the last change of the manifest replaced.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct WayBack {
    pub replaced: Replaced,
    /// What `installed` was then, so that a restored edit is an edit again, and no file to adopt.
    pub installed: Option<Installed>,
}

/// A change that the local fallback watches over.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Trial {
    pub attempt: String,
    pub to: Deployed,
    pub stage: Stage,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Stage {
    Armed { seconds: u32, from: Deployed },
    Undone { account: String, stand_in: bool },
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Installed {
    pub sum: Sum,
    pub digest: String,
    pub marker: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Swap {
    pub from: Sum,
    pub to: Sum,
    pub then: State,
}

impl Trial {
    pub fn is_armed(&self) -> bool {
        matches!(self.stage, Stage::Armed { .. })
    }
}

impl Ledger {
    pub fn read(disk: &mut impl Disk, home: &Path) -> io::Result<Self> {
        let path = home.join(FILE);
        let Some(bytes) = disk.read(&path)? else { return Ok(Self { format: FORMAT, ..Self::default() }) };
        let refuse = |why: &str| io::Error::other(format!("{} {why}", path.display()));
        let damaged = |_| refuse("is damaged; delete it, and let the set adopt its manifest again");
        let stored: serde_json::Value = serde_json::from_slice(&bytes).map_err(damaged)?;
        match stored["format"].as_u64() {
            Some(1) => format_1::migrate(serde_json::from_value(stored).map_err(damaged)?, disk, home),
            Some(later) if later > FORMAT.into() => Err(refuse("was written by a later release; upgrade the operator")),
            _ => serde_json::from_value(stored).map_err(damaged),
        }
    }

    pub fn write(&self, disk: &mut impl Disk, home: &Path) -> io::Result<()> {
        disk::put(disk, home, &home.join(FILE), &serde_json::to_vec(self)?, Access::PRIVATE_FILE)
    }

    /// Closes an interrupted swap by what is on disk. True if it never happened and still can.
    pub fn settle(&mut self, on_disk: &Sum) -> bool {
        let Some(swap) = self.swap.take() else { return false };
        if swap.to == *on_disk {
            self.state = swap.then;
            return false;
        }
        swap.from == *on_disk
    }

    /// What an earlier set installed is nothing to a new one, once someone else has replaced it. But
    /// drift that was left alone on purpose must not be adopted, just because its set was made again.
    pub fn meet(&mut self, contact: Contact, on_disk: &Sum) {
        let Contact::First { adopts } = contact else { return };
        let is_known_drift = adopts && (on_disk.is_none() || self.reported == *on_disk);
        self.state.installed.take_if(|ours| ours.sum != *on_disk && !is_known_drift);
    }

    pub fn stage(&self) -> Option<&Stage> {
        self.state.trial.as_ref().map(|trial| &trial.stage)
    }

    /// Such an attempt is over. Refusing it as fenced would have it issued, and installed, again.
    pub fn has_undone(&self, attempt: &Fence) -> bool {
        let undone = |trial: &Trial| trial.attempt == attempt.id && !trial.is_armed();
        self.swap.is_none() && self.state.trial.as_ref().is_some_and(undone)
    }

    pub fn survey(&self, on_disk: &Sum, blocker: Option<Blocker>) -> Survey {
        let State { live, way_back, refreshed, trial, .. } = self.state.clone();
        let fallback = match trial {
            None => Fallback::Idle,
            Some(Trial { stage: Stage::Armed { .. }, .. }) => Fallback::Armed,
            Some(Trial { to, stage: Stage::Undone { account, stand_in }, .. }) => {
                Fallback::Undone { change: to, account, stand_in }
            }
        };
        let found = self.classify(on_disk);
        let ours = found.origin().filter(|origin| matches!(origin, Origin::Ours(_)));
        let replaced = way_back
            .map(|way_back| way_back.replaced)
            .filter(|replaced| ours.as_ref().is_some_and(|ours| *ours != replaced.from.manifest));
        let refreshed = refreshed.filter(|refreshed| ours.is_some() && refreshed.from.live != live);
        Survey { found, blocker, live, fallback, replaced, refreshed, revisions: self.revisions.clone() }
    }

    pub fn classify(&self, on_disk: &Sum) -> Found {
        match (&self.state.installed, on_disk) {
            (Some(ours), _) if ours.sum == *on_disk => {
                Found::Ours { digest: ours.digest.clone(), marker: ours.marker.clone() }
            }
            (Some(_), Some(sum)) => Found::Edited { sum: short(sum) },
            (Some(_), None) => Found::Deleted,
            (None, Some(sum)) => Found::Foreign { sum: short(sum) },
            (None, None) => Found::Absent,
        }
    }
}
