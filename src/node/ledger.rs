//! `state.json`: the fence, and enough about our manifest to tell it from any other after a crash.

use super::disk::{self, Access, Disk};
use crate::api::{Fallback, Fence, Found, Survey};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::{io, path::Path};

const FORMAT: u32 = 1;
const FILE: &str = "state.json";

/// The hash of the file at the manifest's path; `None` if there is none.
pub(super) type Sum = Option<String>;

pub(super) fn sum(manifest: Option<&[u8]>) -> Sum {
    manifest.map(|bytes| hex::encode(Sha256::digest(bytes)))
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Ledger {
    format: u32,
    pub fence: Fence,
    pub installed: Option<Installed>,
    /// Written before the manifest is touched. Without it, the attempt at the fence is over.
    pub swap: Option<Swap>,
    /// What `installed` was when `previous.yaml` was the manifest.
    pub previous: Option<Installed>,
    /// The digest of the live volumes. Their links follow it.
    pub live: Option<String>,
    pub trial: Option<Trial>,
}

/// A change that the local fallback watches over.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Trial {
    pub attempt: String,
    pub digest: String,
    pub stage: Stage,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Stage {
    /// To undo it is to go back to this live content, or with none, to `previous.yaml`.
    Armed {
        seconds: u32,
        live: Option<String>,
    },
    Undone {
        account: String,
        stand_in: bool,
    },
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
    pub installs: Option<Installed>,
    pub trial: Option<Trial>,
}

impl Ledger {
    pub fn read(disk: &mut impl Disk, home: &Path) -> io::Result<Self> {
        let path = home.join(FILE);
        let Some(bytes) = disk.read(&path)? else { return Ok(Self { format: FORMAT, ..Self::default() }) };
        let refuse = |why: &str| io::Error::other(format!("{} {why}", path.display()));
        let state: serde_json::Value = serde_json::from_slice(&bytes).unwrap_or_default();
        if state["format"].as_u64().is_some_and(|format| format > FORMAT.into()) {
            return Err(refuse("was written by a later release; upgrade the operator"));
        }
        serde_json::from_value(state)
            .map_err(|_| refuse("is damaged; delete it, and let the set adopt its manifest again"))
    }

    pub fn write(&self, disk: &mut impl Disk, home: &Path) -> io::Result<()> {
        disk::put(disk, home, &home.join(FILE), &serde_json::to_vec(self)?, Access::PRIVATE_FILE)
    }

    /// Closes an interrupted swap by what is on disk. True if it never happened and still can.
    pub fn settle(&mut self, on_disk: &Sum) -> bool {
        let Some(swap) = self.swap.take() else { return false };
        if swap.to == *on_disk {
            (self.installed, self.trial) = (swap.installs, swap.trial);
            return false;
        }
        swap.from == *on_disk
    }

    pub fn stage(&self) -> Option<&Stage> {
        self.trial.as_ref().map(|trial| &trial.stage)
    }

    /// Such an attempt is over. Refusing it as fenced would have it issued, and installed, again.
    pub fn has_undone(&self, attempt: &Fence) -> bool {
        let undone = |trial: &Trial| trial.attempt == attempt.id && matches!(trial.stage, Stage::Undone { .. });
        self.swap.is_none() && self.trial.as_ref().is_some_and(undone)
    }

    pub fn survey(&self, on_disk: &Sum, blocker: Option<String>) -> Survey {
        let fallback = match self.trial.clone() {
            None => Fallback::Idle,
            Some(Trial { stage: Stage::Armed { .. }, .. }) => Fallback::Armed,
            Some(Trial { digest, stage: Stage::Undone { account, .. }, .. }) => Fallback::Undone { digest, account },
        };
        Survey { found: self.classify(on_disk), blocker, live: self.live.clone(), fallback }
    }

    pub fn classify(&self, on_disk: &Sum) -> Found {
        match (&self.installed, on_disk) {
            (Some(ours), _) if ours.sum == *on_disk => {
                Found::Ours { digest: ours.digest.clone(), marker: ours.marker.clone() }
            }
            (Some(_), Some(_)) => Found::Edited,
            (Some(_), None) => Found::Deleted,
            (None, Some(_)) => Found::Foreign,
            (None, None) => Found::Absent,
        }
    }
}
