//! Carries out one order. Interrupted anywhere, it leaves the old manifest or the new one, each
//! with all of its files. Run again, it finishes or changes nothing. The caller holds the lock.

use super::{
    contents,
    disk::{self, Access, Disk},
    duplicates,
    ledger::{Installed, Ledger, Sum, Swap, sum},
};
use crate::{
    api::{Found, Goal, Order, Report, names},
    revision::{Blueprint, manifest_text},
};
use std::{io, path::Path};

pub fn carry_out(disk: &mut impl Disk, order: &Order, blueprint: Option<&Blueprint>) -> Report {
    let home = names::home(&order.set);
    let mut installer = Installer { disk, order, home: &home, path: Path::new(&order.manifest_path) };
    installer.run(blueprint).unwrap_or_else(|error| Report::Failed(error.to_string()))
}

struct Installer<'a, D> {
    disk: &'a mut D,
    order: &'a Order,
    home: &'a Path,
    path: &'a Path,
}

/// What the manifest's path is about to hold.
enum Next {
    Ours { digest: String, text: String },
    Adopted(Vec<u8>),
    Nothing,
}

impl<D: Disk> Installer<'_, D> {
    fn run(&mut self, blueprint: Option<&Blueprint>) -> io::Result<Report> {
        let stored = Ledger::read(self.disk, self.home)?;
        let repeated = stored.fence == self.order.fence;
        if !repeated && stored.fence.number >= self.order.fence.number {
            return Ok(Report::Fenced(stored.fence.number));
        }
        // An installer that was killed may have left renames that a power cut would still undo.
        self.disk.sync(disk::parent(self.path))?;
        self.disk.sync(self.home)?;

        let manifest = self.disk.read(self.path)?;
        let mut on_disk = sum(manifest.as_deref());
        let interrupted = stored.swap.is_some();
        let mut ledger = stored;
        ledger.fence = self.order.fence.clone();
        let unfinished = ledger.settle(&on_disk);
        let found = ledger.classify(&on_disk);
        let duplicate = duplicates::find(self.disk, self.order, &found)?;
        if repeated && !interrupted {
            return Ok(Report::Done { found, duplicate });
        }

        self.disk.make_folder(self.home, Access::PRIVATE_FOLDER)?;
        let may_write = (!repeated || unfinished) && duplicate.is_none() && self.order.over.covers(&found);
        if may_write && let Some(next) = self.prepare(&found, blueprint)? {
            self.save(&found, manifest.as_deref())?;
            on_disk = self.swap(&mut ledger, on_disk, next)?;
        } else {
            contents::make_current(self.disk, self.home, ledger.installed.as_ref().map(|ours| ours.digest.as_str()))?;
            // A removed pod may read its files until it has stopped, so they go at the next look.
            if found == Found::Absent && duplicate.is_none() && self.order.goal == Goal::Inspect {
                contents::prune(self.disk, self.home, &[])?;
            }
        }
        ledger.write(self.disk, self.home)?;
        Ok(Report::Done { found: ledger.classify(&on_disk), duplicate })
    }

    /// Puts everything in place but the manifest. `None` if the manifest is to stay as it is.
    fn prepare(&mut self, found: &Found, blueprint: Option<&Blueprint>) -> io::Result<Option<Next>> {
        let running = if let Found::Ours { digest, .. } = found { Some(digest.as_str()) } else { None };
        let (digest, pod) = match &self.order.goal {
            Goal::Inspect => return Ok(None),
            Goal::Remove => return Ok(Some(Next::Nothing)),
            Goal::Install { digest, restart: false, .. } | Goal::Restore { digest } if running == Some(digest) => {
                return Ok(None);
            }
            Goal::Restore { digest } if digest == names::ADOPTED => {
                return Ok(self.disk.read(&contents::adopted_file(self.home))?.map(Next::Adopted));
            }
            Goal::Restore { digest } => (digest, contents::stored_pod(self.disk, self.home, digest)?),
            Goal::Install { digest, values, .. } => {
                let blueprint = blueprint.ok_or_else(|| io::Error::other("the revision is not mounted"))?;
                // There is no telling which files a manifest uses once someone else has had it.
                if running.is_some() || *found == Found::Absent {
                    contents::prune(self.disk, self.home, &[running, self.order.keep.as_deref(), Some(digest)])?;
                }
                (digest, Some(contents::write(self.disk, self.home, blueprint, digest, values)?))
            }
        };
        Ok(pod.map(|pod| Next::Ours { digest: digest.clone(), text: manifest_text(pod, &self.order.fence.id) }))
    }

    fn save(&mut self, found: &Found, manifest: Option<&[u8]>) -> io::Result<()> {
        match (found, manifest) {
            (Found::Foreign, Some(bytes)) => {
                contents::save(self.disk, self.home, &contents::adopted_file(self.home), bytes)
            }
            (Found::Edited, Some(bytes)) => contents::save_edit(self.disk, self.home, self.order.fence.number, bytes),
            _ => Ok(()),
        }
    }

    fn swap(&mut self, ledger: &mut Ledger, from: Sum, next: Next) -> io::Result<Sum> {
        let (bytes, digest) = match &next {
            Next::Ours { digest, text } => (Some(text.as_bytes()), Some(digest.as_str())),
            Next::Adopted(bytes) => (Some(bytes.as_slice()), None),
            Next::Nothing => (None, None),
        };
        let to = sum(bytes);
        let marker = self.order.fence.id.clone();
        let installs = digest.map(|digest| Installed { sum: to.clone(), digest: digest.into(), marker });
        // The dot hides it from the kubelet.
        let staging = self.path.with_file_name(format!(".{}.staging", self.order.set));
        if let Some(bytes) = bytes {
            disk::stage(self.disk, &staging, bytes, Access::PRIVATE_FILE)?;
        }
        ledger.swap = Some(Swap { from, to: to.clone(), installs });
        ledger.write(self.disk, self.home)?;
        // The link goes first: once the kubelet shows the new pod, nobody runs this order again.
        contents::make_current(self.disk, self.home, digest)?;
        match bytes {
            Some(_) => self.disk.rename(&staging, self.path)?,
            None => self.disk.remove(self.path)?,
        }
        self.disk.sync(disk::parent(self.path))?;
        ledger.settle(&to);
        Ok(to)
    }
}
