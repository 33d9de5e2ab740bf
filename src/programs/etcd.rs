//! What we know of etcd.

use super::{Ports, Program, command_line as flags, words};
use crate::{
    api::Door,
    revision::{containers, entries, mount_around, push},
};
use serde_json::{Value, json};
use std::path::Path;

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

/// How to reach the member that runs in this pod, or why its spec does not tell.
pub fn door(pod: &Value) -> Result<Door, String> {
    let container = &pod["containers"][Program::Etcd.container_in(pod).ok_or("no container runs etcd")?];
    if pod["hostNetwork"] != true {
        return Err("it is not on the host's network".into());
    }
    if !flags::takes_more_flags(container, "etcd") || setting(container, "config-file").is_some() {
        return Err("its settings are in a script or a file".into());
    }
    let listed = |flag| setting(container, flag).into_iter().flat_map(|urls| urls.split(',')).map(str::trim);
    let listens = setting(container, "listen-client-urls").map(|_| listed("listen-client-urls").collect());
    let urls = listed("listen-client-http-urls").chain(listens.unwrap_or(vec!["http://localhost:2379"]));
    let urls = urls.chain(listed("advertise-client-urls")).filter(|url| url.starts_with("http") && !url.contains("$("));
    let reachable = |url: &str| url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:");
    let urls: Vec<_> = urls.map(reachable).take(4).collect();
    if urls.is_empty() {
        return Err("its flags give no URL for clients".into());
    }
    let file = |flag| {
        let found = setting(container, flag).map(|path| on_the_node(pod, container, path));
        found.map(|path| path.ok_or(format!("its --{flag} is no file of the node's"))).transpose()
    };
    let identity = file("cert-file")?.zip(file("key-file")?).map(Into::into);
    Ok(Door { urls, authority: file("trusted-ca-file")?, identity })
}

/// The node's own path for a file that the container sees through a mount.
fn on_the_node(pod: &Value, container: &Value, file: &str) -> Option<String> {
    let (mount, rest) = mount_around(container, file)?;
    let volume = entries(&pod["volumes"]).iter().find(|volume| volume["name"] == mount["name"])?;
    let path =
        Path::new(volume["hostPath"]["path"].as_str()?).join(mount["subPath"].as_str().unwrap_or_default()).join(rest);
    Some(path.to_str()?.trim_end_matches('/').to_owned())
        .filter(|it| !it.contains("$(") && mount["subPathExpr"].is_null())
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
fn on_another_port(url: &str, first: Option<u16>, ports: &mut Vec<(u16, u16)>) -> Option<String> {
    let (start, port) = url.trim().rsplit_once(':').unwrap_or(("", url));
    if url.is_empty() || start.starts_with("unix") || port.contains("$(") {
        return None;
    }
    let Ok(port) = port.parse() else { return Some(url.into()) };
    if ports.iter().all(|(own, _)| *own != port) {
        let next = |first: u16| first.checked_add(ports.len().try_into().ok()?);
        ports.push((port, first.map_or(Some(Ports::moved(port)), next)?));
    }
    ports.iter().find(|(own, _)| *own == port).map(|(_, ours)| format!("{start}:{ours}"))
}

/// It founds an empty cluster of its own, in memory, and knows no address of the real one.
/// Its ports count up from `first`, if that is given.
pub(super) fn rehearse(pod: &mut Value, first: Option<u16>) -> Result<Ports, String> {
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
        let urls: Option<Vec<_>> = urls.split(',').map(|url| on_another_port(url, first, &mut ports)).collect();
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_is_reached_with_the_nodes_own_copies_of_its_files() {
        let mut pod = json!({"hostNetwork": true,
            "containers": [{
                "command": ["etcd", "--listen-client-urls=https://0.0.0.0:2379", "--cert-file=/pki/a.crt", "--key-file=/pki/key"],
                "env": [{"name": "ETCD_ADVERTISE_CLIENT_URLS", "value": "https://$(IP):2379,https://a.example:2379"}],
                "volumeMounts": [{"name": "pki", "mountPath": "/pki"}, {"name": "keys", "mountPath": "/pki/key", "subPath": "a.key"}]}],
            "volumes": [{"name": "pki", "hostPath": {"path": "/etc/pki"}}, {"name": "keys", "hostPath": {"path": "/keys"}}]});
        let urls = vec!["https://127.0.0.1:2379".into(), "https://a.example:2379".into()];
        let identity = Some(["/etc/pki/a.crt".into(), "/keys/a.key".into()]);
        assert_eq!(door(&pod), Ok(Door { urls, authority: None, identity }));

        flags::add(&mut pod["containers"][0], ["--trusted-ca-file=/in/the/image"]);
        assert_eq!(door(&pod), Err("its --trusted-ca-file is no file of the node's".into()));
    }
}
