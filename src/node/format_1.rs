//! Opens a `state.json` of format 1, in which the way back was whatever `previous.yaml` held.

use super::{
    disk::Disk,
    ledger::{self, FORMAT, Installed, Ledger, Sum, WayBack, short, sum},
    saved,
};
use crate::api::{Deployed, Fence, Origin, Replaced, Time};
use serde::Deserialize;
use std::{
    io,
    path::{Path, PathBuf},
};

#[derive(Deserialize)]
pub(super) struct Stored {
    fence: Fence,
    installed: Option<Installed>,
    swap: Option<Swap>,
    /// What `installed` was when `previous.yaml` was the manifest.
    previous: Option<Installed>,
    live: Option<String>,
    trial: Option<Trial>,
}

#[derive(Deserialize)]
struct Swap {
    from: Sum,
    to: Sum,
    installs: Option<Installed>,
    trial: Option<Trial>,
}

#[derive(Deserialize)]
struct Trial {
    attempt: String,
    /// The manifest's, or for an update of the live volumes, theirs.
    digest: String,
    stage: Stage,
}

#[derive(Deserialize)]
enum Stage {
    Armed { seconds: u32, live: Option<String> },
    Undone { account: String, stand_in: bool },
}

pub(super) fn migrate(stored: Stored, disk: &mut impl Disk, home: &Path) -> io::Result<Ledger> {
    let Stored { fence, installed, swap, previous, live, trial } = stored;
    let origin = sum(disk.entry(&saved::previous_file(home))?.as_ref()).map(|sum| match &previous {
        Some(ours) if ours.sum.as_ref() == Some(&sum) => Origin::Ours(ours.digest.clone()),
        _ => Origin::Saved(short(&sum)),
    });
    let contents = disk.list(&home.join("contents"))?;
    let state = |installed: Option<Installed>, trial: Option<Trial>| {
        // The number of an attempt is its time.
        let at = installed.as_ref().filter(|ours| ours.marker == fence.id).map(|_| Time(fence.number));
        let way_back = origin.clone().map(|manifest| WayBack {
            replaced: Replaced { from: Deployed { manifest, live: live.clone() }, at },
            installed: previous.clone(),
        });
        let trial = trial.and_then(|trial| trial.migrate(installed.as_ref(), &live, way_back.as_ref(), &contents));
        ledger::State { installed, live: live.clone(), way_back, refreshed: None, trial }
    };
    let swap = swap.map(|swap| ledger::Swap { from: swap.from, to: swap.to, then: state(swap.installs, swap.trial) });
    let state = state(installed, trial);
    Ok(Ledger { format: FORMAT, fence, state, swap, ..Ledger::default() })
}

impl Trial {
    fn migrate(
        self,
        installed: Option<&Installed>,
        live: &Option<String>,
        way_back: Option<&WayBack>,
        contents: &[PathBuf],
    ) -> Option<ledger::Trial> {
        let of_the_manifest = Deployed::ours(&self.digest, live.clone());
        let with = |live| Some(Deployed::ours(&installed?.digest, live));
        let (to, stage) = match self.stage {
            Stage::Armed { seconds, live: None } => {
                (of_the_manifest, ledger::Stage::Armed { seconds, from: way_back?.replaced.from.clone() })
            }
            Stage::Armed { seconds, live: before } => {
                (with(Some(self.digest))?, ledger::Stage::Armed { seconds, from: with(before)? })
            }
            Stage::Undone { account, stand_in } => {
                let is_of_a_manifest = contents.iter().any(|name| *name == *self.digest);
                let to = if is_of_a_manifest { of_the_manifest } else { with(Some(self.digest))? };
                (to, ledger::Stage::Undone { account, stand_in })
            }
        };
        Some(ledger::Trial { attempt: self.attempt, to, stage })
    }
}
