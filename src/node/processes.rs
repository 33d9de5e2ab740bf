//! The two processes that run on a node: the installer, and the local fallback.

use super::{
    fallback::PRESENCE,
    host::Host,
    install::{Supplies, carry_out},
    nudge,
    pod_logs::{Endings, POD_LOGS, PodLogs},
    watchdog::{LastRun, Watchdog},
};
use crate::{
    api::{Found, Goal, LocalNudge, Order, Place, Report, names, one_line, seconds},
    revision::{Blueprint, Snapshot},
};
use serde::de::DeserializeOwned;
use std::{
    error::Error,
    fs,
    io::{self, Write},
    path::Path,
    process::ExitCode,
    thread::sleep,
    time::{Duration, Instant, UNIX_EPOCH},
};

pub const ORDER_VARIABLE: &str = "STATIC_POD_ORDER";
pub const FALLBACK_VARIABLE: &str = "STATIC_POD_FALLBACK";
pub const REVISION_MOUNT: &str = "/run/revision";
pub const LIVE_MOUNT: &str = "/run/live";
const TERMINATION_LOG: &str = "/dev/termination-log";
/// After the end of the outgoing pod, which takes the kubelet a second or two to notice and clear away.
const NUDGES: [Duration; 3] = [Duration::from_millis(1800), Duration::from_secs(4), Duration::from_secs(8)];

fn parse<T: DeserializeOwned>(order: &str) -> Result<T, String> {
    serde_json::from_str(order).map_err(|error| format!("{ORDER_VARIABLE} is not an order: {error}"))
}

fn host() -> Host {
    Host { root: "/".into() }
}

fn lock(place: &Place, name: &str) -> io::Result<fs::File> {
    host().lock(&names::home(&place.set).join(name))
}

pub fn install(order: &str, fallback: Option<&str>) -> ExitCode {
    let report = match try_to_install(order, fallback).unwrap_or_else(|error| Report::Failed(error.to_string())) {
        // The kubelet keeps 4096 bytes of a termination message.
        Report::Failed(error) => Report::Failed(one_line(&error, 1000)),
        report => report,
    };
    let text = serde_json::json!(report).to_string();
    // If the message cannot be written, the failure makes the kubelet take it from the log.
    let reported = writeln!(io::stdout(), "{text}").and(fs::write(TERMINATION_LOG, &text));
    if reported.is_err() || matches!(report, Report::Failed(_)) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

fn try_to_install(order: &str, fallback: Option<&str>) -> Result<Report, Box<dyn Error>> {
    let order: Order = parse(order)?;
    let mounted = |mount: &str| Blueprint::new(Snapshot::decode(|key| fs::read(Path::new(mount).join(key)).ok())?);
    let revision = matches!(order.goal, Goal::Install { .. }).then(|| mounted(REVISION_MOUNT)).transpose()?;
    let live = order.live.is_some().then(|| mounted(LIVE_MOUNT)).transpose()?;
    let fallback: Vec<String> = fallback.map(parse).transpose()?.unwrap_or_default();
    let held = lock(&order.place, "lock")?;
    // Any but the one in our own image runs a copy of this program.
    if fallback.len() > 1 {
        copy_this_program(&names::fallback_program(&order.place.set))?;
    }
    let outgoing = order.nudge.as_ref().and_then(|nudge| {
        let pod = names::mirror_pod(&order.place.set, &nudge.node);
        Some((nudge, PodLogs::newest(Path::new(POD_LOGS), &order.place.namespace, &pod, UNIX_EPOCH)?.watch()?))
    });
    let supplies = Supplies { revision: revision.as_ref(), live: live.as_ref(), fallback: &fallback };
    let report = carry_out(&mut host(), &order, supplies);
    drop(held);
    if let (Some((nudge, endings)), Report::Done(survey)) = (outgoing, &report)
        && matches!(&survey.found, Found::Ours { marker, .. } if *marker == order.fence.id)
    {
        hasten_the_new_pod(&order, nudge, endings)?;
    }
    Ok(report)
}

/// It is static, so it runs in any image.
fn copy_this_program(path: &Path) -> io::Result<()> {
    let draft = path.with_extension("draft");
    let copied = fs::copy("/proc/self/exe", &draft).and_then(|_| fs::File::open(&draft)?.sync_all());
    let placed = copied.and_then(|()| fs::rename(&draft, path));
    placed.map_err(|error| io::Error::other(format!("cannot write {}: {error}", path.display())))
}

fn hasten_the_new_pod(
    order: &Order,
    LocalNudge { node, patience }: &LocalNudge,
    mut outgoing: Endings,
) -> io::Result<()> {
    let (end, has_started) =
        (Instant::now() + seconds(*patience), || logs_of_the_manifest(&order.place, node).is_some());
    let (mut due, mut round) = (Vec::new(), 0);
    loop {
        let now = Instant::now();
        if outgoing.have_news() && now < end {
            due = NUDGES.iter().rev().map(|pause| now + *pause).collect();
        }
        if has_started() || (due.is_empty() && (outgoing.are_complete() || now >= end)) {
            return Ok(());
        }
        if due.pop_if(|time| *time <= now).is_some() {
            round += 1;
            let _held = lock(&order.place, "lock")?;
            if !nudge::rewrite(&mut host(), order, round, has_started)? {
                return Ok(());
            }
        }
        sleep(Duration::from_millis(50));
    }
}

/// Runs until the kubelet stops it.
pub fn fallback(place: &str, node: &str) -> Result<(), Box<dyn Error>> {
    let place = parse(place)?;
    let _presence = lock(&place, PRESENCE)?;
    let (start, mut watchdog) = (Instant::now(), Watchdog::Idle);
    loop {
        let round = |_held| watchdog.next(&mut host(), &place, start.elapsed(), || last_run(&place, node));
        match lock(&place, "lock").and_then(round) {
            Ok(next) if next == watchdog => {}
            Ok(next) => {
                println!("{next:?}");
                watchdog = next;
            }
            Err(error) => eprintln!("will try again: {error}"),
        }
        sleep(Duration::from_secs(1));
    }
}

/// Those of the pod that the kubelet has started for the manifest in place.
fn logs_of_the_manifest(place: &Place, node: &str) -> Option<PodLogs> {
    let written = fs::metadata(&place.manifest_path).and_then(|manifest| manifest.modified()).ok()?;
    PodLogs::newest(Path::new(POD_LOGS), &place.namespace, &names::mirror_pod(&place.set, node), written)
}

fn last_run(place: &Place, node: &str) -> Option<LastRun> {
    logs_of_the_manifest(place, node).map(|logs| LastRun { container: logs.most_started(), uid: logs.uid })
}
