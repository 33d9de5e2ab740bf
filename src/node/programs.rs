//! The two processes that run on a node: the installer, and the local fallback.

use super::{
    fallback::PRESENCE,
    host::Host,
    install::{Supplies, carry_out},
    pod_logs::{POD_LOGS, PodLogs},
    watchdog::{LastRun, Watchdog},
};
use crate::{
    api::{Goal, Order, Place, Report, names, one_line},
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
    time::{Duration, Instant},
};

pub const ORDER_VARIABLE: &str = "STATIC_POD_ORDER";
pub const FALLBACK_VARIABLE: &str = "STATIC_POD_FALLBACK";
pub const REVISION_MOUNT: &str = "/run/revision";
pub const LIVE_MOUNT: &str = "/run/live";
const TERMINATION_LOG: &str = "/dev/termination-log";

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
    let _lock = lock(&order.place, "lock")?;
    Ok(carry_out(&mut host(), &order, Supplies { revision: revision.as_ref(), live: live.as_ref(), fallback }))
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

fn last_run(place: &Place, node: &str) -> Option<LastRun> {
    let written = fs::metadata(&place.manifest_path).and_then(|manifest| manifest.modified()).ok()?;
    let logs = PodLogs::newest(Path::new(POD_LOGS), &place.namespace, &names::mirror_pod(&place.set, node), written)?;
    Some(LastRun { container: logs.most_started(), uid: logs.uid })
}
