//! The local fallback's process: it undoes a change that the operator does not confirm in time. It
//! changes the node as the operator does, by giving the installer's code an order.

use super::{
    disk::{self, Disk, Entry},
    fallback,
    install::{Supplies, carry_out},
    ledger::{Ledger, Stage, sum},
    saved,
};
use crate::api::{Contact, Fallback, Fence, Found, Goal, Order, Permit, Place, Report, Survey, names, seconds};
use std::{io, path::Path, time::Duration};

/// A kubelet that works has by then read the folder again, and has stopped a removed pod.
const STOPPED_WITHIN: Duration = Duration::from_secs(25);

/// What the kubelet's log folders tell of the pod on trial.
pub struct LastRun {
    pub uid: String,
    /// The container that was started most often, how often, and the end of its log.
    pub container: Option<(String, u32, Vec<u8>)>,
}

/// Its times are the process's own uptime. So a wrong clock does not matter, and a pod gets its full
/// time again after a reboot.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Watchdog {
    #[default]
    Idle,
    Watching {
        attempt: String,
        due: Duration,
    },
    /// Its own manifest is gone. To outlive that shows that the kubelet replaces no pods.
    Lingering {
        undone: Box<Survey>,
        uid: Option<String>,
        due: Duration,
    },
}

impl Watchdog {
    #[cfg(test)]
    pub fn due(&self) -> Option<Duration> {
        match self {
            Self::Idle => None,
            Self::Watching { due, .. } | Self::Lingering { due, .. } => Some(*due),
        }
    }

    /// One round. The caller holds the lock.
    pub fn next(
        &self,
        disk: &mut impl Disk,
        place: &Place,
        uptime: Duration,
        last_run: impl FnOnce() -> Option<LastRun>,
    ) -> io::Result<Self> {
        match (self, armed(disk, place)?) {
            (Self::Watching { attempt, due }, Some((on_trial, _))) if *attempt == on_trial => {
                let is_held = disk.entry(&names::hold(&place.set))?.is_some();
                if uptime < *due || is_held { Ok(self.clone()) } else { fall_back(disk, place, uptime, last_run()) }
            }
            (_, Some((attempt, patience))) => Ok(Self::Watching { attempt, due: uptime + patience }),
            (Self::Lingering { due, .. }, None) if uptime < *due => Ok(self.clone()),
            (Self::Lingering { undone, uid, .. }, None) => {
                let now = give(disk, place, Goal::Inspect, Permit::default())?;
                if now == *undone && matches!(now.fallback, Fallback::Undone { .. }) {
                    // What a stand-in replaces is what was restored, whoever wrote it.
                    let theirs =
                        if let Found::Foreign { sum } | Found::Edited { sum } = now.found { Some(sum) } else { None };
                    give(disk, place, Goal::StandIn { uid: uid.clone() }, Permit { theirs, ..only_ours() })?;
                }
                Ok(Self::Idle)
            }
            (_, None) => Ok(Self::Idle),
        }
    }
}

/// The attempt on trial, and its time. With none, the fallback removes its own manifest.
fn armed(disk: &mut impl Disk, place: &Place) -> io::Result<Option<(String, Duration)>> {
    let (home, path) = (names::home(&place.set), Path::new(&place.manifest_path));
    let mut ledger = Ledger::read(disk, &home)?;
    let on_disk = sum(disk.entry(path)?.as_ref());
    if ledger.swap.is_some() {
        // A power cut could still undo the interrupted swap, and bring the trial back.
        disk.sync(disk::parent(path))?;
        ledger.settle(&on_disk);
    }
    disk.sync(&home)?;
    fallback::tidy(disk, place, &ledger, &ledger.classify(&on_disk), &[])?;
    Ok(ledger.state.trial.and_then(|trial| match trial.stage {
        Stage::Armed { seconds: patience, .. } => Some((trial.attempt, seconds(patience))),
        Stage::Undone { .. } => None,
    }))
}

fn only_ours() -> Permit {
    Permit { ours: true, ..Permit::default() }
}

fn fall_back(disk: &mut impl Disk, place: &Place, uptime: Duration, run: Option<LastRun>) -> io::Result<Watchdog> {
    let (uid, container) = run.map(|run| (run.uid, run.container)).unzip();
    let account = account(disk, place, container.flatten());
    let before = give(disk, place, Goal::Inspect, Permit::default())?;
    let undone = give(disk, place, Goal::FallBack { account }, only_ours())?;
    let stopped_a_pod = undone.found != before.found;
    Ok(if stopped_a_pod { Watchdog::Lingering { undone, uid, due: uptime + STOPPED_WITHIN } } else { Watchdog::Idle })
}

/// An order just above the fence.
fn give(disk: &mut impl Disk, place: &Place, goal: Goal, over: Permit) -> io::Result<Box<Survey>> {
    let number = Ledger::read(disk, &names::home(&place.set))?.fence.number.saturating_add(1);
    let fence = Fence { number, id: format!("local-{number:x}") };
    let order = Order {
        place: place.clone(),
        fence,
        contact: Contact::Known,
        goal,
        over,
        replaces: None,
        live: None,
        fallback: None,
        nudge: None,
    };
    match carry_out(disk, &order, Supplies::default()) {
        Report::Done(survey) => Ok(survey),
        other => Err(io::Error::other(format!("{other:?}"))),
    }
}

/// The log stays on the node: it may hold a Secret, and the kubelet is about to delete it.
fn account(disk: &mut impl Disk, place: &Place, container: Option<(String, u32, Vec<u8>)>) -> String {
    const LOG: &str = "undone.log";
    let Some((container, starts, tail)) = container else { return "its kubelet has no log of the pod".into() };
    let home = names::home(&place.set);
    let times = if starts == 1 { "once".into() } else { format!("{starts} times") };
    let started = format!("container {container} was started {times}");
    match saved::put(disk, &home, LOG, &Entry::File(tail)) {
        Ok(()) => format!("{started}, and its last log is in {}/saved/{LOG} there", home.display()),
        Err(_) => started,
    }
}
