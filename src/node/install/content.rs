//! Puts a revision's files, and those of the live volumes, on the node, and keeps the way back.

use super::{Installer, Next, supplied};
use crate::{
    api::{Content, Found},
    node::{
        contents,
        disk::{self, Access, Disk},
        ledger::{Installed, sum},
        live,
    },
    revision::manifest_text,
};
use std::io;

impl<D: Disk> Installer<'_, D> {
    pub(super) fn install(&mut self, found: &Found, manifest: Option<&[u8]>, content: &Content) -> io::Result<Next> {
        let blueprint = supplied(self.supplies.revision)?;
        let running = if let Found::Ours { digest, .. } = found { Some(digest.as_str()) } else { None };
        let previous = self.ledger.previous.as_ref().map(|previous| previous.digest.as_str());
        // There is no telling which files a manifest uses once someone else has had it.
        if running.is_some() || *found == Found::Absent {
            contents::prune(
                self.disk,
                self.home,
                &[running, previous, self.order.keep.as_deref(), Some(&content.digest)],
            )?;
        }
        self.provide_live_volumes(&blueprint.snapshot.live_volumes)?;
        let pod = contents::write(self.disk, self.home, blueprint, content)?;
        self.save(found, manifest)?;

        // What never ran well, and what only restarts, is nothing to go back to.
        let ran_well =
            running.is_none_or(|running| self.order.keep.as_deref() == Some(running) && running != content.digest);
        match manifest {
            None => self.forget_previous()?,
            Some(bytes) if ran_well => {
                self.set_previous(bytes, self.ledger.installed.clone())?;
            }
            Some(_) => self.rebuild_previous(content)?,
        }
        let has_previous = self.disk.read(&contents::previous_file(self.home))?.is_some();
        let trial = if has_previous { self.arm(&content.digest, None)? } else { None };
        Ok(Next { trial, ..self.ours(&content.digest, manifest_text(pod, &self.order.fence.id)) })
    }

    fn set_previous(&mut self, manifest: &[u8], installed: Option<Installed>) -> io::Result<()> {
        self.ledger.previous = installed;
        disk::put(self.disk, self.home, &contents::previous_file(self.home), manifest, Access::PRIVATE_FILE)
    }

    /// A manifest that a person deleted could not be copied, but the content that last ran well is still here.
    fn rebuild_previous(&mut self, content: &Content) -> io::Result<()> {
        if let Some(digest) = self.order.keep.clone().filter(|keep| *keep != content.digest)
            && self.disk.read(&contents::previous_file(self.home))?.is_none()
            && let Some(pod) = contents::stored_pod(self.disk, self.home, &digest)?
        {
            // No attempt has this marker, so its pod passes for none's.
            let marker = "previous".to_owned();
            let text = manifest_text(pod, &marker);
            self.set_previous(text.as_bytes(), Some(Installed { sum: sum(Some(text.as_bytes())), digest, marker }))?;
        }
        Ok(())
    }

    pub(super) fn forget_previous(&mut self) -> io::Result<()> {
        self.ledger.previous = None;
        self.disk.remove(&contents::previous_file(self.home))
    }

    fn provide_live_volumes(&mut self, volumes: &[String]) -> io::Result<()> {
        for volume in volumes {
            if let Some(content) = &self.order.live
                && (self.ledger.live.is_none() || !live::has_files(self.disk, self.home, volume)?)
            {
                live::stage(self.disk, self.home, supplied(self.supplies.live)?, content)?;
                self.ledger.live.get_or_insert(content.digest.clone());
            }
            if !live::has_files(self.disk, self.home, volume)? {
                return Err(io::Error::other(format!(
                    "the live volume {volume} has no content; name it in spec.liveVolumes"
                )));
            }
        }
        Ok(())
    }

    pub(super) fn refresh(&mut self) -> io::Result<()> {
        let content = supplied(self.order.live.as_ref())?;
        if self.ledger.live.as_ref() != Some(&content.digest) {
            live::stage(self.disk, self.home, supplied(self.supplies.live)?, content)?;
            if let Some(before) = self.ledger.live.replace(content.digest.clone()) {
                self.ledger.trial = self.arm(&content.digest, Some(before))?.or(self.ledger.trial.take());
            }
        }
        Ok(())
    }
}
