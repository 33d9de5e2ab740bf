//! Carries out one order. Interrupted anywhere, it leaves the old manifest or the new one, each
//! with all of its files. Run again, it finishes or changes nothing. The caller holds the lock.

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

    fn install(&mut self, found: &Found, manifest: Option<&[u8]>, content: &Content) -> io::Result<Next> {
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

    fn forget_previous(&mut self) -> io::Result<()> {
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

    fn refresh(&mut self) -> io::Result<()> {
        let content = supplied(self.order.live.as_ref())?;
        if self.ledger.live.as_ref() != Some(&content.digest) {
            live::stage(self.disk, self.home, supplied(self.supplies.live)?, content)?;
            if let Some(before) = self.ledger.live.replace(content.digest.clone()) {
                self.ledger.trial = self.arm(&content.digest, Some(before))?.or(self.ledger.trial.take());
            }
        }
        Ok(())
    }

    fn arm(&mut self, digest: &str, live: Option<String>) -> io::Result<Option<Trial>> {
        let Some(seconds) = self.order.fallback else { return Ok(None) };
        fallback::start(self.disk, self.order, supplied(self.supplies.fallback)?)?;
        Ok(Some(Trial {
            attempt: self.order.fence.id.clone(),
            digest: digest.into(),
            stage: Stage::Armed { seconds, live },
        }))
    }

    fn undo(&mut self, account: &str) -> io::Result<Option<Next>> {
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
    fn stand_in(&mut self, restored: Option<&[u8]>, uid: Option<&str>) -> io::Result<Option<Next>> {
        let (Some(restored), Some(mut trial)) = (restored, self.ledger.trial.clone()) else { return Ok(None) };
        let Stage::Undone { stand_in, .. } = &mut trial.stage else { return Ok(None) };
        *stand_in = true;
        let text = fallback::stand_in(self.disk, self.order, restored, uid)?;
        let next = self.ours(&trial.digest, text);
        Ok(Some(Next { trial: Some(trial), ..next }))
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
