//! Arms the local fallback, and carries out its orders.

use super::{Installer, Next, supplied};
use crate::node::{
    contents,
    disk::Disk,
    fallback,
    ledger::{Stage, Trial, sum},
};
use std::io;

impl<D: Disk> Installer<'_, D> {
    pub(super) fn arm(&mut self, digest: &str, live: Option<String>) -> io::Result<Option<Trial>> {
        let Some(seconds) = self.order.fallback else { return Ok(None) };
        fallback::start(self.disk, self.order, supplied(self.supplies.fallback)?)?;
        Ok(Some(Trial {
            attempt: self.order.fence.id.clone(),
            digest: digest.into(),
            stage: Stage::Armed { seconds, live },
        }))
    }

    pub(super) fn undo(&mut self, account: &str) -> io::Result<Option<Next>> {
        let Some(Trial { attempt, digest, stage: Stage::Armed { live, .. } }) = self.ledger.trial.clone() else {
            return Ok(None);
        };
        let trial = Some(Trial { attempt, digest, stage: Stage::Undone { account: account.into(), stand_in: false } });
        if live.is_some() {
            (self.ledger.live, self.ledger.trial) = (live, trial);
            return Ok(None);
        }
        let path = contents::previous_file(self.home);
        let bytes = self.disk.read(&path)?.ok_or_else(|| io::Error::other(format!("{} is gone", path.display())))?;
        let installs = self.ledger.previous.clone();
        // A new marker, where there can be one, tells the restored pod from its earlier run.
        let marked = match installs.as_ref().filter(|previous| previous.sum == sum(Some(&bytes))) {
            Some(previous) => self.stored(&previous.digest)?,
            None => None,
        };
        Ok(Some(Next { trial, ..marked.unwrap_or(Next { bytes: Some(bytes), installs, trial: None }) }))
    }

    /// The manifest that stops the failed pod goes by that pod's digest, so the operator rolls it back.
    pub(super) fn stand_in(&mut self, restored: Option<&[u8]>, uid: Option<&str>) -> io::Result<Option<Next>> {
        let (Some(restored), Some(mut trial)) = (restored, self.ledger.trial.clone()) else { return Ok(None) };
        let Stage::Undone { stand_in, .. } = &mut trial.stage else { return Ok(None) };
        *stand_in = true;
        let text = fallback::stand_in(self.disk, self.order, restored, uid)?;
        let next = self.ours(&trial.digest, text);
        Ok(Some(Next { trial: Some(trial), ..next }))
    }
}
