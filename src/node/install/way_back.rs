//! Records what a change replaces, and restores it: for the operator and the local fallback alike.

use super::{Installer, Next, Present, Write};
use crate::{
    api::{Deployed, Origin},
    node::{
        contents,
        disk::{self, Disk, Entry},
        fallback,
        ledger::{Stage, State, Trial, WayBack, sum},
        live, saved,
    },
    revision::manifest_text,
};
use std::io;

impl<D: Disk> Installer<'_, D> {
    /// A restart, or a return to what was replaced, whoever wrote that, leaves the recorded way back as it is.
    pub(super) fn with_a_way_back(&mut self, present: &Present, mut next: Next) -> io::Result<Next> {
        let (Write::Put(entry), Some(installed)) = (&next.manifest, &next.state.installed) else { return Ok(next) };
        if installed.sum != sum(Some(entry)) {
            return Ok(next);
        }
        let to = Deployed::ours(&installed.digest, next.state.live.clone());
        let previous = saved::previous_file(self.home);
        match &self.order.replaces {
            None => {
                next.state.way_back = None;
                self.disk.remove(&previous)?;
            }
            Some(replaced) if replaced.from.manifest == to.manifest => {}
            Some(replaced) => {
                let overtaken =
                    next.state.way_back.take().filter(|old| old.replaced.from.manifest == replaced.from.manifest);
                let is_in_place = present.found.origin().as_ref() == Some(&replaced.from.manifest);
                let installed = match overtaken.filter(|_| !is_in_place) {
                    Some(overtaken) => overtaken.installed,
                    None => self.ledger.state.installed.clone(),
                };
                next.state.way_back = Some(WayBack { replaced: replaced.clone(), installed });
                let entry = match present.entry.clone().filter(|_| is_in_place) {
                    Some(entry) => Some(entry),
                    // No attempt has this marker, so its pod passes for none's.
                    None => self.manifest_of(&replaced.from.manifest, "previous")?,
                };
                match entry {
                    Some(entry) => self.write_previous(entry, &replaced.from, &to)?,
                    None => return self.disk.remove(&previous).map(|()| next),
                }
                next.state.trial = self.arm(to)?;
            }
        }
        Ok(next)
    }

    /// An administrator's copy of it has to work with no other step, whatever has become of the live volumes.
    fn write_previous(&mut self, entry: Entry, from: &Deployed, to: &Deployed) -> io::Result<()> {
        let entry = match (entry, from.live.as_ref().filter(|_| from.live != to.live)) {
            (Entry::Link(target), _) => Entry::Link(disk::parent(self.path).join(target)),
            (Entry::File(bytes), Some(digest)) => {
                let mut text = String::from_utf8_lossy(&bytes).into_owned();
                for volume in live::volumes_with(self.disk, self.home, digest)? {
                    let pinned = volume.join(live::version(digest));
                    text = text.replace(&format!("{}\"", volume.display()), &format!("{}\"", pinned.display()));
                }
                Entry::File(text.into_bytes())
            }
            (entry, _) => entry,
        };
        disk::put_entry(self.disk, self.home, &saved::previous_file(self.home), &entry)
    }

    fn manifest_of(&mut self, origin: &Origin, marker: &str) -> io::Result<Option<Entry>> {
        match origin {
            Origin::Saved(sum) => saved::find(self.disk, self.home, sum),
            Origin::Ours(digest) => Ok(contents::stored_pod(self.disk, self.home, digest)?
                .map(|pod| Entry::File(manifest_text(pod, marker).into_bytes()))),
        }
    }

    /// The manifest and the live volumes go back together. If a part of them is gone, so is that way back.
    pub(super) fn restore(&mut self, present: &Present, to: &Deployed, restart: bool) -> io::Result<Option<Next>> {
        let next = self.stored(present, to, restart)?;
        if next.is_none() {
            self.ledger.state.way_back.take_if(|way_back| way_back.replaced.from == *to);
            self.ledger.state.refreshed.take_if(|refreshed| refreshed.from == *to);
        }
        Ok(next)
    }

    fn stored(&mut self, present: &Present, to: &Deployed, restart: bool) -> io::Result<Option<Next>> {
        let (state, live) = (self.ledger.state.clone(), to.live.clone());
        if let Some(digest) = &live
            && live::volumes_with(self.disk, self.home, digest)?.is_empty()
        {
            return Ok(None);
        }
        if !restart && present.found.origin().as_ref() == Some(&to.manifest) {
            let trial = state.trial.clone().filter(|trial| !matches!(&trial.stage, Stage::Armed { from, .. } if from.live == to.live && from.manifest == trial.to.manifest));
            return Ok(Some(Next { manifest: Write::Leave, state: State { live, trial, ..state } }));
        }
        Ok(match &to.manifest {
            // The new marker tells the restored pod from its earlier run.
            Origin::Ours(digest) => contents::stored_pod(self.disk, self.home, digest)?
                .map(|pod| self.ours(digest, manifest_text(pod, &self.order.fence.id), live)),
            Origin::Saved(sum) => saved::find(self.disk, self.home, sum)?.map(|entry| {
                let installed = state.way_back.as_ref().and_then(|way_back| way_back.installed.clone());
                Next {
                    manifest: Write::Put(entry),
                    state: State { installed, live, way_back: state.way_back, ..State::default() },
                }
            }),
        })
    }

    /// Returns once the local fallback runs, if the order asks for one.
    pub(super) fn arm(&mut self, to: Deployed) -> io::Result<Option<Trial>> {
        let (Some(seconds), Some(replaced)) = (self.order.fallback, &self.order.replaces) else { return Ok(None) };
        fallback::start(self.disk, &self.order.place, self.supplies.fallback)?;
        let stage = Stage::Armed { seconds, from: replaced.from.clone() };
        Ok(Some(Trial { attempt: self.order.fence.id.clone(), to, stage }))
    }

    pub(super) fn fall_back(&mut self, present: &Present, account: &str) -> io::Result<Option<Next>> {
        let Some(Trial { attempt, to, stage: Stage::Armed { from, .. } }) = self.ledger.state.trial.clone() else {
            return Ok(None);
        };
        let gone = || io::Error::other(format!("the files to go back to are gone from {}", self.home.display()));
        let mut next = self.restore(present, &from, false)?.ok_or_else(gone)?;
        next.state.trial =
            Some(Trial { attempt, to, stage: Stage::Undone { account: account.into(), stand_in: false } });
        Ok(Some(next))
    }

    /// The manifest that stops the failed pod goes by that pod's digest, so the operator rolls it back.
    pub(super) fn stand_in(&mut self, present: &Present, uid: Option<&str>) -> io::Result<Option<Next>> {
        let (Some(Entry::File(restored)), Some(mut trial)) = (&present.entry, self.ledger.state.trial.clone()) else {
            return Ok(None);
        };
        let (Stage::Undone { stand_in, .. }, Some(digest)) = (&mut trial.stage, trial.to.manifest.digest()) else {
            return Ok(None);
        };
        *stand_in = true;
        let text = fallback::stand_in(self.disk, self.order, restored, uid)?;
        let mut next = self.ours(digest, text, self.ledger.state.live.clone());
        next.state.trial = Some(trial);
        Ok(Some(next))
    }
}
