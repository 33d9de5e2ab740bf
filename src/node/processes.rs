//! The processes that use a set's folder on a node: the installer, the local fallback, and the printer of a saved log.

use super::{
    disk::Disk,
    fallback::PRESENCE,
    host::Host,
    install::{Supplies, carry_out},
    nudge,
    pod_logs::{Endings, POD_LOGS, PodLogs, Restarted, as_printed},
    process_table::ProcessTable,
    saved,
    watchdog::{LastRun, Watchdog},
};
use crate::{
    api::{Found, Goal, LocalNudge, Order, Place, Report, names, one_line, seconds},
    revision::{Blueprint, Snapshot, entries},
};
use serde::de::DeserializeOwned;
use serde_json::Value;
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
pub(super) const TERMINATION_LOG: &str = "/dev/termination-log";
/// After the end of the outgoing pod, which takes the kubelet a second or two to notice and clear away.
const NUDGES: [Duration; 3] = [Duration::from_millis(1800), Duration::from_secs(4), Duration::from_secs(8)];

pub(super) fn parse<T: DeserializeOwned>(order: &str) -> Result<T, String> {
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
    let log = order
        .failed_on
        .as_ref()
        .map(|node| logs_of_the_manifest(&order.place, node).map_or(Vec::new(), |it| it.ends()));
    let supplies =
        Supplies { revision: revision.as_ref(), live: live.as_ref(), fallback: &fallback, log: log.as_deref() };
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
        let round = |_held| watchdog.next(&mut host(), &place, start.elapsed(), last_run(&place, node));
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
    let logs = logs_of_the_manifest(place, node)?;
    let pod: Value = serde_saphyr::from_slice(&fs::read(&place.manifest_path).ok()?).ok()?;
    let names = entries(&pod["spec"]["initContainers"]).iter().filter_map(|container| container["name"].as_str());
    let restarted = logs.most_started(&logs.done_with(&Vec::from_iter(names.map(String::from))));
    // Another runtime may run it where the node's process table does not show it.
    let is_visible = pod["spec"]["runtimeClassName"].is_null();
    let has_ended = |it: &Restarted| ProcessTable::of_the_node().runs(&logs.uid, &it.container) == Some(false);
    let is_down = is_visible && restarted.as_ref().is_some_and(|it| it.starts > 1 && has_ended(it));
    Some(LastRun { restarted, is_down, log: logs.ends(), uid: logs.uid })
}

pub fn print(set: &str) -> io::Result<()> {
    let log = host().read(&saved::log_file(&names::home(set)))?.unwrap_or_default();
    io::stdout().write_all(&as_printed(&log))
}
