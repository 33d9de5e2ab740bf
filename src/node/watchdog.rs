//! The local fallback's process: it undoes a change that the operator does not confirm in time, or
//! whose pod keeps crashing. It changes the node as the operator does, by giving the installer's code an order.

use super::{
    disk::{self, Disk},
    fallback,
    install::{Supplies, carry_out},
    ledger::{Ledger, Stage, sum},
    pod_logs::Restarted,
    saved,
};
use crate::api::{Contact, Fallback, Fence, Found, Goal, Order, Permit, Place, Report, Survey, names, seconds};
use std::{io, path::Path, time::Duration};

/// A kubelet that works has by then read the folder again, and has stopped a replaced pod.
const STOPPED_WITHIN: Duration = Duration::from_secs(25);

/// The kubelet's back-off puts the third start about 15 s after the first, and the fourth 20 s later still.
const HOPELESS_CRASHES: u32 = 3;
/// A container has a log a moment before it has a process.
const STAYS_DOWN: Duration = Duration::from_secs(3);

/// What the kubelet's log folders and the node's processes tell of the pod on trial.
#[derive(Default)]
pub struct LastRun {
    pub uid: String,
    /// The container that was started most often.
    pub restarted: Option<Restarted>,
    /// That container has no process.
    pub is_down: bool,
    pub log: Vec<u8>,
}

impl LastRun {
    fn starts(&self) -> u32 {
        self.restarted.as_ref().map_or(0, |it| it.starts)
    }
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
        /// How often the pod had been started when this process first looked. A reboot is no crash.
        earlier_starts: u32,
        /// Since when it has been down, after one crash too many.
        hopeless_since: Option<Duration>,
    },
    /// It has changed its own manifest. To outlive that shows that the kubelet replaces no pods.
    Lingering { undone: Box<Survey>, uid: Option<String>, due: Duration },
}

impl Watchdog {
    #[cfg(test)]
    pub fn due(&self) -> Option<Duration> {
        match self {
            Self::Idle => None,
            Self::Watching { due, hopeless_since: Some(since), .. } => Some((*since + STAYS_DOWN).min(*due)),
            Self::Watching { due, .. } | Self::Lingering { due, .. } => Some(*due),
        }
    }

    /// One round. The caller holds the lock.
    pub fn next(
        &self,
        disk: &mut impl Disk,
        place: &Place,
        uptime: Duration,
        run: Option<LastRun>,
    ) -> io::Result<Self> {
        match (self, armed(disk, place, run.is_none())?) {
            (&Self::Watching { ref attempt, due, earlier_starts, hopeless_since }, Some((on_trial, _)))
                if *attempt == on_trial =>
            {
                let is_held = disk.entry(&names::hold(&place.set))?.is_some();
                let is_hopeless =
                    |run: &LastRun| run.is_down && run.starts().saturating_sub(earlier_starts) >= HOPELESS_CRASHES;
                let hopeless_since = run.as_ref().is_some_and(is_hopeless).then(|| hopeless_since.unwrap_or(uptime));
                if !is_held && (uptime >= due || hopeless_since.is_some_and(|since| uptime >= since + STAYS_DOWN)) {
                    return fall_back(disk, place, uptime, attempt, run);
                }
                Ok(Self::Watching { attempt: on_trial, due, earlier_starts, hopeless_since })
            }
            (_, Some((attempt, patience))) => {
                let earlier_starts = run.map_or(0, |run| run.starts());
                Ok(Self::Watching { attempt, due: uptime + patience, earlier_starts, hopeless_since: None })
            }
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

/// The attempt on trial, and its time. With nothing left to do, the fallback removes its own manifest.
fn armed(disk: &mut impl Disk, place: &Place, pod_has_yet_to_start: bool) -> io::Result<Option<(String, Duration)>> {
    let (home, path) = (names::home(&place.set), Path::new(&place.manifest_path));
    let mut ledger = Ledger::read(disk, &home)?;
    let on_disk = sum(disk.entry(path)?.as_ref());
    if ledger.swap.is_some() {
        // A power cut could still undo the interrupted swap, and bring the trial back.
        disk.sync(disk::parent(path))?;
        ledger.settle(&on_disk);
    }
    disk.sync(&home)?;
    fallback::tidy(disk, place, &ledger, &ledger.classify(&on_disk), &[], pod_has_yet_to_start)?;
    Ok(ledger.state.trial.and_then(|trial| match trial.stage {
        Stage::Armed { seconds: patience, .. } => Some((trial.attempt, seconds(patience))),
        Stage::Undone { .. } => None,
    }))
}

fn only_ours() -> Permit {
    Permit { ours: true, ..Permit::default() }
}

fn fall_back(
    disk: &mut impl Disk,
    place: &Place,
    uptime: Duration,
    attempt: &str,
    run: Option<LastRun>,
) -> io::Result<Watchdog> {
    let uid = run.as_ref().map(|run| run.uid.clone());
    let account = account(disk, place, run.unwrap_or_default());
    let before = give(disk, place, Goal::Inspect, Permit::default())?;
    let undone = give(disk, place, Goal::FallBack { account }, only_ours())?;
    let stopped_a_pod = undone.found != before.found;
    if !stopped_a_pod {
        return Ok(Watchdog::Idle);
    }
    fallback::replace_its_pod(disk, place, attempt)?;
    Ok(Watchdog::Lingering { undone, uid, due: uptime + STOPPED_WITHIN })
}

/// An order just above the fence.
fn give(disk: &mut impl Disk, place: &Place, goal: Goal, over: Permit) -> io::Result<Box<Survey>> {
    let number = Ledger::read(disk, &names::home(&place.set))?.fence.number.saturating_add(1);
    let fence = Fence { number, id: names::local_attempt(number) };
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
        failed_on: None,
    };
    match carry_out(disk, &order, Supplies::default()) {
        Report::Done(survey) => Ok(survey),
        other => Err(io::Error::other(format!("{other:?}"))),
    }
}

fn account(disk: &mut impl Disk, place: &Place, LastRun { restarted, log, .. }: LastRun) -> String {
    let home = names::home(&place.set);
    let is_saved = saved::keep_the_log(disk, &home, &log);
    let Some(Restarted { container, starts }) = restarted else { return "its kubelet has no log of the pod".into() };
    let times = if starts == 1 { "once".into() } else { format!("{starts} times") };
    let saved = is_saved.then(|| format!(", and its last log is in {} there", saved::log_file(&home).display()));
    format!("container {container} was started {times}{}", saved.unwrap_or_default())
}
