//! The two processes that run on a node: the installer, and the local fallback.

use super::{
    contents,
    fallback::{PRESENCE, Watch, next_order},
    host::Host,
    install::{Supplies, carry_out},
    pod_logs::{POD_LOGS, PodLogs},
};
use crate::{
    api::{Fallback, Goal, Order, Report, Survey, names, one_line, seconds},
    revision::{Blueprint, Snapshot},
};
use std::{
    error::Error,
    fs,
    io::{self, Write},
    path::Path,
    process::ExitCode,
    thread::sleep,
    time::{Duration, Instant},
};

pub const ORDER_VARIABLE: &str = "STATIC_POD_ORDER";
pub const FALLBACK_VARIABLE: &str = "STATIC_POD_FALLBACK";
pub const REVISION_MOUNT: &str = "/run/revision";
pub const LIVE_MOUNT: &str = "/run/live";
const TERMINATION_LOG: &str = "/dev/termination-log";
/// A kubelet that works has by then read the folder again, and has stopped a removed pod.
const STOPPED_WITHIN: Duration = Duration::from_secs(25);

fn parse(order: &str) -> Result<Order, String> {
    serde_json::from_str(order).map_err(|error| format!("{ORDER_VARIABLE} is not an order: {error}"))
}

fn host() -> Host {
    Host { root: "/".into() }
}

fn lock(order: &Order, name: &str) -> io::Result<fs::File> {
    host().lock(&names::home(&order.set).join(name))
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
    let order = parse(order)?;
    let mounted = |mount: &str| Blueprint::new(Snapshot::decode(|key| fs::read(Path::new(mount).join(key)).ok())?);
    let revision = matches!(order.goal, Goal::Install { .. }).then(|| mounted(REVISION_MOUNT)).transpose()?;
    let live = order.live.is_some().then(|| mounted(LIVE_MOUNT)).transpose()?;
    let _lock = lock(&order, "lock")?;
    Ok(carry_out(&mut host(), &order, Supplies { revision: revision.as_ref(), live: live.as_ref(), fallback }))
}

/// Runs until the kubelet stops it. It times each trial from when it first sees it, so a wrong
/// clock does not matter, and a pod gets its full time again after a reboot.
pub fn fallback(place: &str, node: &str) -> Result<(), Box<dyn Error>> {
    let place = parse(place)?;
    let _presence = lock(&place, PRESENCE)?;
    let mut watched = None;
    loop {
        if let Err(error) = keep_watch(&place, node, &mut watched) {
            eprintln!("will try again: {error}");
        }
        sleep(Duration::from_secs(1));
    }
}

fn keep_watch(place: &Order, node: &str, watched: &mut Option<(Watch, Instant)>) -> io::Result<()> {
    let held = lock(place, "lock")?;
    let Some(watch) = Watch::current(&mut host(), place)? else { return Ok(()) };
    watched.take_if(|(known, _)| *known != watch);
    let (watch, since) = watched.get_or_insert((watch, Instant::now()));
    if since.elapsed() < seconds(watch.seconds) || names::hold(&place.set).exists() {
        return Ok(());
    }
    let written = fs::metadata(&place.manifest_path).and_then(|manifest| manifest.modified()).ok();
    let pod = names::mirror_pod(&place.set, node);
    let logs = written.and_then(|since| PodLogs::newest(Path::new(POD_LOGS), &place.namespace, &pod, since));
    let before = give(place, Goal::Inspect)?;
    let undone = give(place, Goal::Undo { account: account(place, logs.as_ref()) })?;
    drop(held);
    if undone.found == before.found {
        return Ok(());
    }
    // Our own manifest is gone by now. To outlive it shows that the kubelet replaces no pods.
    sleep(STOPPED_WITHIN);
    let _held = lock(place, "lock")?;
    let now = give(place, Goal::Inspect)?;
    if now == undone && matches!(now.fallback, Fallback::Undone { .. }) {
        give(place, Goal::StandIn { uid: logs.map(|logs| logs.uid) })?;
    }
    Ok(())
}

fn give(place: &Order, goal: Goal) -> io::Result<Survey> {
    let order = next_order(&mut host(), place, goal)?;
    let report = carry_out(&mut host(), &order, Supplies::default());
    println!("{:?}: {report:?}", order.goal);
    if let Report::Done(survey) = report { Ok(survey) } else { Err(io::Error::other(format!("{report:?}"))) }
}

/// The log stays on the node: it may hold a Secret, and the kubelet is about to delete it.
fn account(place: &Order, logs: Option<&PodLogs>) -> String {
    let Some((container, starts, tail)) = logs.and_then(PodLogs::most_started) else {
        return "its kubelet has no log of the pod".into();
    };
    let home = names::home(&place.set);
    let path = home.join("saved/undone.log");
    let times = if starts == 1 { "once".into() } else { format!("{starts} times") };
    match contents::save(&mut host(), &home, &path, &tail) {
        Ok(()) => format!("container {container} was started {times}, and its last log is in {} there", path.display()),
        Err(_) => format!("container {container} was started {times}"),
    }
}
