//! Carries out one order. Interrupted anywhere, it leaves the old manifest or the new one, each
//! with all of its files. Run again, it finishes or changes nothing. The caller holds the lock.

mod content;
mod way_back;

use super::{
    contents,
    disk::{self, Disk, Entry},
    duplicates, fallback,
    ledger::{Installed, Ledger, Stage, State, Sum, Swap, sum},
    live, saved,
};
use crate::{
    api::{Blocker, Deployed, Found, Goal, Order, Report, names},
    revision::Blueprint,
};
use std::{io, path::Path};

/// What an installer's pod brings besides the order.
#[derive(Clone, Copy, Default)]
pub struct Supplies<'a> {
    pub revision: Option<&'a Blueprint>,
    pub live: Option<&'a Blueprint>,
    /// The local fallback's manifests, to be tried in turn.
    pub fallback: &'a [String],
    /// The end of the log of a pod that has failed.
    pub log: Option<&'a [u8]>,
}

pub fn carry_out(disk: &mut impl Disk, order: &Order, supplies: Supplies) -> Report {
    let (home, path) = (names::home(&order.place.set), Path::new(&order.place.manifest_path));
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

/// What is at the manifest's path when the order begins.
struct Present {
    entry: Option<Entry>,
    found: Found,
}

/// What the node is about to have, once all of its files are in place.
struct Next {
    manifest: Write,
    state: State,
}

enum Write {
    Leave,
    Put(Entry),
    Remove,
}

fn supplied<T>(supply: Option<T>) -> io::Result<T> {
    supply.ok_or_else(|| io::Error::other("the installer's pod lacks what its order needs"))
}

impl Present {
    fn digest(&self) -> Option<&str> {
        if let Found::Ours { digest, .. } = &self.found { Some(digest) } else { None }
    }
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

        let entry = self.disk.entry(self.path)?;
        let mut on_disk = sum(entry.as_ref());
        let interrupted = self.ledger.swap.is_some();
        let unfinished = self.ledger.settle(&on_disk);
        if !repeated {
            self.ledger.meet(self.order.contact, &on_disk);
        }
        let present = Present { entry, found: self.ledger.classify(&on_disk) };
        let blocker = self.blocker(&present)?;
        self.show_live()?;
        if !repeated || interrupted {
            self.ledger.fence = self.order.fence.clone();
            self.disk.make_folder(self.home, disk::Access::PRIVATE_FOLDER)?;
            let may_write = (!repeated || unfinished) && blocker.is_none();
            if may_write
                && (self.order.over.covers(&present.found) || matches!(self.order.goal, Goal::Revert { .. }))
                && let Some(next) = self.prepare(&present)?
            {
                on_disk = self.apply(&present, next)?;
            } else {
                self.leave_as_it_is(&present.found, may_write)?;
            }
            if matches!(self.ledger.classify(&on_disk), Found::Edited { .. }) {
                self.ledger.reported.clone_from(&on_disk);
            }
            self.ledger.write(self.disk, self.home)?;
            self.show_live()?;
        }
        let survey = self.ledger.survey(&on_disk, blocker);
        let (place, falls_back) = (&self.order.place, matches!(self.order.goal, Goal::FallBack { .. }));
        fallback::tidy(self.disk, place, &self.ledger, &survey.found, self.supplies.fallback, falls_back)?;
        Ok(survey.into())
    }

    fn blocker(&mut self, present: &Present) -> io::Result<Option<Blocker>> {
        if self.disk.entry(&names::hold(&self.order.place.set))?.is_some() {
            return Ok(Some(Blocker::Hold));
        }
        if present.entry == Some(Entry::Other) {
            return Ok(Some(Blocker::Unreadable));
        }
        duplicates::find(self.disk, &self.order.place, &present.found)
    }

    fn show_live(&mut self) -> io::Result<()> {
        self.ledger.state.live.iter().try_for_each(|digest| live::show(self.disk, self.home, digest))
    }

    /// Writes all that no pod sees yet. `None` if the node is to stay as it is.
    fn prepare(&mut self, present: &Present) -> io::Result<Option<Next>> {
        match &self.order.goal {
            Goal::Inspect | Goal::Confirm => Ok(None),
            Goal::Install { content, restart: false, .. } if present.digest() == Some(&content.digest) => Ok(None),
            Goal::Install { revision, content, live, .. } => self.install(present, revision, content, live.clone()),
            Goal::Refresh => self.refresh(present),
            Goal::Remove => {
                let state = State { live: self.ledger.state.live.clone(), ..State::default() };
                Ok(Some(Next { manifest: Write::Remove, state }))
            }
            Goal::Restore { to, restart } => {
                self.restore(present, to, *restart)?.map(|next| self.with_a_way_back(present, next)).transpose()
            }
            Goal::Revert { live } => match present.found.origin() {
                Some(manifest) => self.restore(present, &Deployed { manifest, live: Some(live.clone()) }, false),
                None => Ok(None),
            },
            Goal::FallBack { account } => self.fall_back(present, account),
            Goal::StandIn { uid } => self.stand_in(present, uid.as_deref()),
        }
    }

    fn leave_as_it_is(&mut self, found: &Found, may_write: bool) -> io::Result<()> {
        match (&self.order.goal, found) {
            // What a person has put there is not the fallback's to undo.
            (Goal::Confirm, _)
            | (Goal::FallBack { .. }, Found::Edited { .. } | Found::Foreign { .. } | Found::Deleted | Found::Absent) => {
                self.ledger.state.trial.take_if(|trial| trial.is_armed());
            }
            // A removed pod may read its files until it has stopped, so they go at the next look.
            (Goal::Inspect, Found::Absent) if may_write => {
                self.disk.remove(&saved::previous_file(self.home))?;
                self.disk.remove(&saved::log_file(self.home))?;
                contents::prune(self.disk, self.home, |_| false)?;
                self.disk.remove(&self.home.join(names::LIVE))?;
                (self.ledger.state, self.ledger.revisions) = Default::default();
            }
            _ => {}
        }
        let installed = self.ledger.state.installed.as_ref();
        contents::make_current(self.disk, self.home, installed.map(|ours| ours.digest.as_str()))
    }

    /// Our manifest, with this attempt's marker in its text.
    fn ours(&self, digest: &str, text: String, live: Option<String>) -> Next {
        let entry = Entry::File(text.into_bytes());
        let installed =
            Installed { sum: sum(Some(&entry)), digest: digest.into(), marker: self.order.fence.id.clone() };
        let way_back = self.ledger.state.way_back.clone();
        Next {
            manifest: Write::Put(entry),
            state: State { installed: Some(installed), live, way_back, ..State::default() },
        }
    }

    /// Returns the sum of what is then at the manifest's path.
    fn apply(&mut self, present: &Present, Next { manifest, state }: Next) -> io::Result<Sum> {
        let from = sum(present.entry.as_ref());
        let entry = match manifest {
            Write::Leave => {
                self.ledger.state = state;
                return Ok(from);
            }
            Write::Put(entry) => Some(entry),
            Write::Remove => None,
        };
        if let Some(old) = &present.entry {
            saved::keep(self.disk, self.home, self.order.fence.number, &present.found, old)?;
        }
        // After the local fallback, the saved log is the failed pod's already.
        if let Some(log) = self.supplies.log.filter(|_| !matches!(self.ledger.stage(), Some(Stage::Undone { .. }))) {
            saved::keep_the_log(self.disk, self.home, log);
        }
        let staging = disk::staging_beside(&self.order.place);
        if let Some(entry) = &entry {
            disk::stage_entry(self.disk, &staging, entry)?;
        }
        let to = sum(entry.as_ref());
        self.ledger.swap = Some(Swap { from, to: to.clone(), then: state.clone() });
        self.ledger.write(self.disk, self.home)?;
        // The links go first: once the kubelet shows the new pod, nobody runs this order again.
        if let Some(new) = &state.live {
            live::bridge(self.disk, self.home, self.ledger.state.live.as_deref(), new)?;
        }
        contents::make_current(self.disk, self.home, state.installed.as_ref().map(|ours| ours.digest.as_str()))?;
        match entry {
            Some(_) => self.disk.rename(&staging, self.path)?,
            None => self.disk.remove(self.path)?,
        }
        self.disk.sync(disk::parent(self.path))?;
        self.ledger.settle(&to);
        Ok(to)
    }
}
