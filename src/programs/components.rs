//! What the API server, the controller manager and the scheduler have in common, and how the last two are rehearsed.

use super::{
    Ports,
    command_line::{self as flags, is_true},
};
use serde_json::Value;

pub(super) fn secure_port(container: &Value, usual: u16) -> Result<u16, String> {
    let port = flags::value(container, "secure-port").map_or(Some(usual), |port| port.parse().ok());
    port.filter(|port| *port > 0).ok_or_else(|| "its --secure-port is no port's number".into())
}

pub(super) fn move_to_another_port(container: &mut Value, usual: u16, wanted: Option<u16>) -> Result<Ports, String> {
    if flags::value(container, "secure-port").is_some_and(|it| !it.contains("$(") && it.parse::<u16>().is_err()) {
        // The program refuses it, which is what a rehearsal is there to show.
        return Ok(Ports(Vec::new()));
    }
    let own = secure_port(container, usual)?;
    let port = wanted.unwrap_or(Ports::moved(own));
    flags::add(container, [format!("--secure-port={port}")]);
    // A wrapper's or klog's file is the serving pod's.
    flags::replace(container, "log-file", "/dev/null");
    Ok(Ports(vec![(own, port)]))
}

/// Only those that are named, because a version that does not know a gate refuses it.
pub(super) fn turn_off_where_named(container: &mut Value, gates: &[&str]) {
    let named = flags::values(container, "feature-gates").into_iter().flat_map(|list| list.split(','));
    let on = named.filter_map(|setting| setting.split_once('=')).filter(|(_, value)| is_true(value.trim()));
    let off = on.filter(|(gate, _)| gates.iter().any(|it| gate.ends_with(it)));
    let off: Vec<_> = off.map(|(gate, _)| format!("--feature-gates={gate}=false")).collect();
    flags::add(container, off);
}

/// No Lease can have this name, so it starts as a standby does, and never leads.
pub(super) fn stand_by_for_ever(container: &mut Value) {
    flags::add(container, ["--leader-elect=true", "--leader-elect-resource-name=A_rehearsal_never_leads"]);
    turn_off_where_named(container, &["CoordinatedLeaderElection"]);
}
