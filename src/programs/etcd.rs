//! What we know of etcd.

use super::{Ports, Program, command_line as flags, words};
use crate::revision::{containers, entries, push};
use serde_json::{Value, json};

const SCRATCH: &str = "/static-pod-rehearsal";

/// The flag is for one start, after the loss of a quorum.
pub fn founds_a_new_etcd(pod: &Value) -> bool {
    let has_the_flag = |word: &str| ["--force-new-cluster", "--force-new-cluster=true"].contains(&word);
    let founds = |container: &Value| {
        words(container).iter().flat_map(|word| word.split_whitespace()).any(has_the_flag)
            || variable(container, "force-new-cluster").is_some_and(|it| it["value"] == "true")
    };
    Program::of(pod) == Some(Program::Etcd) && containers(pod).any(founds)
}

fn variable_name(flag: &str) -> String {
    format!("ETCD_{}", flag.to_uppercase().replace('-', "_"))
}

fn variable<'a>(container: &'a Value, flag: &str) -> Option<&'a Value> {
    entries(&container["env"]).iter().rfind(|variable| variable["name"] == variable_name(flag))
}

fn setting<'a>(container: &'a Value, flag: &str) -> Option<&'a str> {
    flags::value(container, flag).or_else(|| Some(variable(container, flag)?["value"].as_str().unwrap_or_default()))
}

/// etcd refuses a setting that is both a flag and a variable.
fn set(container: &mut Value, flag: &str, value: &str) {
    if let Some(variables) = container.get_mut("env").and_then(Value::as_array_mut) {
        variables.retain(|variable| variable["name"] != variable_name(flag));
    }
    flags::add(container, [format!("--{flag}={value}")]);
}

/// The same address and scheme, so that a wrong one shows and the certificates are read. A URL with no
/// valid port stays as it is, for etcd to refuse. `None` if only the node knows where it leads.
fn on_another_port(url: &str, ports: &mut Vec<(u16, u16)>) -> Option<String> {
    let (start, port) = url.trim().rsplit_once(':').unwrap_or(("", url));
    if url.is_empty() || start.starts_with("unix") || port.contains("$(") {
        return None;
    }
    let Ok(port) = port.parse() else { return Some(url.into()) };
    ports.push((port, Ports::moved(port)));
    Some(format!("{start}:{}", Ports::moved(port)))
}

/// It founds an empty cluster of its own, in memory, and knows no address of the real one.
pub(super) fn rehearse(pod: &mut Value) -> Result<Ports, String> {
    let container = &mut pod["containers"][0];
    let elsewhere = ["config-file", "discovery", "discovery-srv", "discovery-endpoints"];
    if let Some(flag) = elsewhere.iter().find(|flag| setting(container, flag).is_some()) {
        return Err(format!("under --{flag} there is no keeping etcd from its own data and its peers"));
    }
    let mut ports = Vec::new();
    for (flag, usual) in [
        ("listen-client-urls", Some("http://localhost:2379")),
        ("listen-peer-urls", Some("http://localhost:2380")),
        ("listen-metrics-urls", None),
        ("listen-client-http-urls", None),
    ] {
        let Some(urls) = setting(container, flag).or(usual) else { continue };
        let urls: Option<Vec<_>> = urls.split(',').map(|url| on_another_port(url, &mut ports)).collect();
        let urls = urls.ok_or_else(|| format!("its --{flag} cannot be moved to another port"))?;
        set(container, flag, &urls.join(","));
    }
    let scheme =
        if setting(container, "listen-peer-urls").is_some_and(|it| it.starts_with("https")) { "https" } else { "http" };
    // Nobody is ever told of these.
    let nowhere = format!("{scheme}://127.0.0.1:1");
    for (flag, value) in [
        ("name", "rehearsal"),
        ("data-dir", &format!("{SCRATCH}/data")),
        ("wal-dir", &format!("{SCRATCH}/wal")),
        ("advertise-client-urls", &nowhere),
        ("initial-advertise-peer-urls", &nowhere),
        ("initial-cluster", &format!("rehearsal={nowhere}")),
        ("initial-cluster-state", "new"),
        ("initial-cluster-token", "rehearsal"),
    ] {
        set(container, flag, value);
    }
    if setting(container, "log-outputs").is_some_and(|outputs| outputs.contains('/')) {
        set(container, "log-outputs", "stderr");
    }
    if setting(container, "enable-log-rotation").is_some() {
        set(container, "enable-log-rotation", "false");
    }
    push(&mut container["volumeMounts"], json!({"name": "staticpod-scratch", "mountPath": SCRATCH}));
    push(&mut pod["volumes"], json!({"name": "staticpod-scratch", "emptyDir": {"medium": "Memory"}}));
    Ok(Ports(ports))
}
