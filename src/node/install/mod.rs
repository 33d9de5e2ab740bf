//! Carries out one order. Interrupted anywhere, it leaves the old manifest or the new one, each
//! with all of its files. Run again, it finishes or changes nothing. The caller holds the lock.

mod content;
mod trial;

use super::{
    contents,
    disk::{self, Access, Disk},
    duplicates, fallback,
    ledger::{Installed, Ledger, Stage, Sum, Swap, Trial, sum},
    live,
};
use crate::{
    api::{Content, Found, Goal, Order, Report, names},
    revision::{Blueprint, manifest_text},
};
use std::{io, path::Path};

/// What an installer's pod brings besides the order.
#[derive(Clone, Copy, Default)]
pub struct Supplies<'a> {
    pub revision: Option<&'a Blueprint>,
    pub live: Option<&'a Blueprint>,
    /// The local fallback's manifest.
    pub fallback: Option<&'a str>,
}

pub fn carry_out(disk: &mut impl Disk, order: &Order, supplies: Supplies) -> Report {
    let (home, path) = (names::home(&order.set), Path::new(&order.manifest_path));
    Ledger::read(disk, &home)
        .and_then(|ledger| Installer { disk, order, supplies, home: &home, path, ledger }.run())
        .unwrap_or_else(|error| Report::Failed(error.to_string()))
}

struct Installer<'a, D> {
    disk: &'a mut D,
    order: &'a Order,
    supplies: Supplies<'a>,
    home: &'a Path,
    path: &'a Path,
    ledger: Ledger,
}

/// What the manifest's path is about to hold, and the ledger to say of it.
#[derive(Default)]
struct Next {
    bytes: Option<Vec<u8>>,
    installs: Option<Installed>,
    trial: Option<Trial>,
}

fn supplied<T>(supply: Option<T>) -> io::Result<T> {
    supply.ok_or_else(|| io::Error::other("the installer's pod lacks what its order needs"))
}

impl<D: Disk> Installer<'_, D> {
    fn run(mut self) -> io::Result<Report> {
        let repeated = self.ledger.fence == self.order.fence || self.ledger.has_undone(&self.order.fence);
        if !repeated && self.ledger.fence.number >= self.order.fence.number {
            return Ok(Report::Fenced(self.ledger.fence.number));
        }
        // An installer that was killed may have left renames that a power cut would still undo.
        self.disk.sync(disk::parent(self.path))?;
        self.disk.sync(self.home)?;

        let manifest = self.disk.read(self.path)?;
        let mut on_disk = sum(manifest.as_deref());
        let interrupted = self.ledger.swap.is_some();
        let unfinished = self.ledger.settle(&on_disk);
        let found = self.ledger.classify(&on_disk);
        let blocker = self.blocker(&found)?;
        self.show_live()?;
        if !repeated || interrupted {
            self.ledger.fence = self.order.fence.clone();
            self.disk.make_folder(self.home, Access::PRIVATE_FOLDER)?;
            let may_write = (!repeated || unfinished) && blocker.is_none();
            if may_write
                && self.order.over.covers(&found)
                && let Some(next) = self.prepare(&found, manifest.as_deref())?
            {
                on_disk = self.swap(on_disk, next)?;
            } else {
                self.leave_the_manifest(&found, may_write)?;
            }
            self.ledger.write(self.disk, self.home)?;
            self.show_live()?;
        }
        let survey = self.ledger.survey(&on_disk, blocker);
        fallback::tidy(self.disk, self.order, &self.ledger, &survey.found)?;
        Ok(Report::Done(survey))
    }

    fn blocker(&mut self, found: &Found) -> io::Result<Option<String>> {
        let hold = names::hold(&self.order.set);
        if self.disk.list(self.home)?.iter().any(|name| self.home.join(name) == hold) {
            return Ok(Some(hold.to_string_lossy().into_owned()));
        }
        duplicates::find(self.disk, self.order, found)
    }

    fn show_live(&mut self) -> io::Result<()> {
        self.ledger.live.iter().try_for_each(|digest| live::show(self.disk, self.home, digest))
    }

    /// Puts everything in place but the manifest. `None` if the manifest is to stay as it is.
    fn prepare(&mut self, found: &Found, manifest: Option<&[u8]>) -> io::Result<Option<Next>> {
        let running = if let Found::Ours { digest, .. } = found { Some(digest.as_str()) } else { None };
        let next = match &self.order.goal {
            Goal::Inspect | Goal::Confirm => None,
            Goal::Remove => Some(Next::default()),
            Goal::Install { content: Content { digest, .. }, restart: false } | Goal::Restore { digest }
                if running == Some(digest) =>
            {
                None
            }
            Goal::Install { content, .. } => return self.install(found, manifest, content).map(Some),
            Goal::Restore { digest } if digest == names::ADOPTED => self
                .disk
                .read(&contents::adopted_file(self.home))?
                .map(|bytes| Next { bytes: Some(bytes), ..Next::default() }),
            Goal::Restore { digest } => self.stored(digest)?,
            Goal::Refresh => return self.refresh().map(|()| None),
            Goal::Revert { digest } => {
                self.ledger.live = Some(digest.clone());
                self.ledger.trial.take_if(|trial| matches!(trial.stage, Stage::Armed { live: Some(_), .. }));
                None
            }
            Goal::Undo { account } => self.undo(account)?,
            Goal::StandIn { uid } => return self.stand_in(manifest, uid.as_deref()),
        };
        if next.is_some() {
            self.save(found, manifest)?;
        }
        Ok(next)
    }

    fn leave_the_manifest(&mut self, found: &Found, may_write: bool) -> io::Result<()> {
        let is_armed = |trial: &mut Trial| matches!(trial.stage, Stage::Armed { .. });
        match (&self.order.goal, found) {
            // What a person has put there is not the fallback's to undo.
            (Goal::Confirm, _) | (Goal::Undo { .. }, Found::Edited | Found::Deleted) => {
                self.ledger.trial.take_if(is_armed);
            }
            // A removed pod may read its files until it has stopped, so they go at the next look.
            (Goal::Inspect, Found::Absent) if may_write => {
                self.forget_previous()?;
                contents::prune(self.disk, self.home, &[])?;
                self.disk.remove(&self.home.join(names::LIVE))?;
                self.ledger.live = None;
            }
            _ => {}
        }
        contents::make_current(self.disk, self.home, self.ledger.installed.as_ref().map(|ours| ours.digest.as_str()))
    }

    fn ours(&self, digest: &str, text: String) -> Next {
        let installs =
            Installed { sum: sum(Some(text.as_bytes())), digest: digest.into(), marker: self.order.fence.id.clone() };
        Next { bytes: Some(text.into_bytes()), installs: Some(installs), trial: None }
    }

    fn stored(&mut self, digest: &str) -> io::Result<Option<Next>> {
        let pod = contents::stored_pod(self.disk, self.home, digest)?;
        Ok(pod.map(|pod| self.ours(digest, manifest_text(pod, &self.order.fence.id))))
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

    fn swap(&mut self, from: Sum, Next { bytes, installs, trial }: Next) -> io::Result<Sum> {
        let (to, digest) = (sum(bytes.as_deref()), installs.as_ref().map(|ours| ours.digest.clone()));
        // The dot hides it from the kubelet.
        let staging = self.path.with_file_name(format!(".{}.staging", self.order.set));
        if let Some(bytes) = &bytes {
            disk::stage(self.disk, &staging, bytes, Access::PRIVATE_FILE)?;
        }
        self.ledger.swap = Some(Swap { from, to: to.clone(), installs, trial });
        self.ledger.write(self.disk, self.home)?;
        // The links go first: once the kubelet shows the new pod, nobody runs this order again.
        self.show_live()?;
        contents::make_current(self.disk, self.home, digest.as_deref())?;
        match bytes {
            Some(_) => self.disk.rename(&staging, self.path)?,
            None => self.disk.remove(self.path)?,
        }
        self.disk.sync(disk::parent(self.path))?;
        self.ledger.settle(&to);
        Ok(to)
    }
}
