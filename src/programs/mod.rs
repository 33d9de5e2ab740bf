//! The programs that we know, recognised by a pod's commands and images.

mod api_server;
mod certificate_files;
pub mod command_line;
mod components;
mod defaults;
pub mod emulation;
mod etcd;
mod hardening;
pub mod quorum;
pub mod skew;
mod versions;

pub use crate::api::Program;
pub use api_server::{has_only_a_local_etcd, join_a_server, shared_port};
pub use certificate_files::certificate_usage;
pub use defaults::{are_of_one_group, caveats, settings};
pub use etcd::{door, founds_a_new_etcd};
pub use hardening::harden;
pub use versions::{EMULATION_FLAG, release, split_image};

use crate::revision::{containers, entries};
use serde_json::Value;

use Program::*;

const NAMES: [(&str, Program); 11] = [
    ("etcd", Etcd),
    ("etcd-manager", Etcd),
    ("kube-apiserver", ApiServer),
    ("kube-controller-manager", ControllerManager),
    ("kube-scheduler", Scheduler),
    ("haproxy", Balancer),
    ("keepalived", Balancer),
    ("kube-vip", Balancer),
    ("nginx-proxy", Balancer),
    ("envoy", Balancer),
    ("apiserver-proxy", Balancer),
];

impl Program {
    /// The commands count first, because one image may hold several programs.
    pub fn of(pod: &Value) -> Option<Self> {
        containers(pod).find_map(of_command).or_else(|| containers(pod).find_map(of_image))
    }

    /// A set's or a manifest's name stands in where the pod does not tell.
    pub fn of_or_named(pod: &Value, name: &str) -> Option<Self> {
        Self::of(pod).or(Self::named(name))
    }

    pub fn name(self) -> &'static str {
        NAMES.into_iter().find(|(_, program)| *program == self).map_or("", |(name, _)| name)
    }

    /// The place, among the pod's containers, of the one that runs it.
    pub fn container_in(self, pod: &Value) -> Option<usize> {
        let place =
            |of: fn(&Value) -> Option<Self>| entries(&pod["containers"]).iter().position(|it| of(it) == Some(self));
        place(of_command).or_else(|| place(of_image))
    }

    /// Its pods are the members of a quorum.
    pub fn has_a_quorum(self) -> bool {
        self == Etcd
    }

    fn named(name: &str) -> Option<Self> {
        NAMES.into_iter().find(|(known, _)| *known == name).map(|(_, program)| program)
    }

    /// A kubelet's requests commonly pass through it.
    pub fn is_on_the_api_path(self) -> bool {
        matches!(self, Etcd | ApiServer | Balancer)
    }

    /// While it is down, those requests may hang, where a missing API server refuses them at once.
    pub fn stalls_the_kubelet(self) -> bool {
        matches!(self, Etcd | Balancer)
    }

    pub fn has_a_rehearsal(self) -> bool {
        self != Balancer
    }

    /// Moves the first container to other ports and keeps it from having any effect, or says why it cannot.
    pub fn rehearse(self, pod: &mut Value, port: Option<u16>) -> Result<Ports, String> {
        let (name, container) = (self.name(), &mut pod["containers"][0]);
        let is_first = of_command(container).or(of_image(container)) == Some(self);
        if !is_first || !command_line::takes_more_flags(container, name) {
            return Err(format!("flags can be added only if the first container starts {name} itself, with no script"));
        }
        match self {
            Etcd => etcd::rehearse(pod, port),
            ApiServer => api_server::rehearse(pod, port),
            ControllerManager | Scheduler => {
                components::stand_by_for_ever(container);
                components::move_to_another_port(container, if self == Scheduler { 10259 } else { 10257 }, port)
            }
            Balancer => Ok(Ports(Vec::new())),
        }
    }
}

/// Each port of the serving pod, and the one that a rehearsal listens on in its place.
pub struct Ports(pub Vec<(u16, u16)>);

impl Ports {
    /// For the usual ports, this stays below those of NodePort Services and of outgoing connections.
    fn moved(port: u16) -> u16 {
        port.checked_add(10_000).unwrap_or_else(|| port - 10_000)
    }

    /// A probe that asks the wrong port goes on doing so.
    pub fn in_place_of(&self, port: u16) -> u16 {
        self.0.iter().find(|(own, _)| *own == port).map_or(Self::moved(port), |(_, ours)| *ours)
    }
}

/// A container's whole command line.
pub fn words(container: &Value) -> Vec<&str> {
    ["command", "args"].iter().flat_map(|list| entries(&container[list])).filter_map(Value::as_str).collect()
}

/// A program may come after a wrapper, or in a script. A folder of the same name is none.
fn of_command(container: &Value) -> Option<Program> {
    let of_path = |path: &str| {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        Program::named(name).filter(|_| folder.is_empty() || folder.ends_with("bin"))
    };
    let words = words(container);
    let first = words.first().and_then(|first| Program::named(first.rsplit('/').next()?));
    let is_a_value = |pair: &[&str]| pair[0].starts_with('-') && !pair[0].contains('=') && pair[0] != "--";
    let wrapped = || words.windows(2).filter(|pair| !is_a_value(pair)).find_map(|pair| of_path(pair[1]));
    let started = |line: &str| {
        let mut words = line.split_whitespace();
        let first = words.next()?;
        if first == "exec" { words.find_map(of_path) } else { of_path(first) }
    };
    let scripts = words.iter().filter(|word| word.contains(char::is_whitespace));
    first.or_else(wrapped).or_else(|| scripts.flat_map(|script| script.split(['\n', ';', '&'])).find_map(started))
}

/// Distributions put their own words around the name, as in `hardened-etcd` or `kube-apiserver-amd64`.
fn of_image(container: &Value) -> Option<Program> {
    if words(container).first().is_some_and(|first| first.ends_with("etcdctl") || first.ends_with("etcdutl")) {
        return None;
    }
    let name = split_image(container["image"].as_str()?).0.rsplit('/').next()?;
    let name = ["-amd64", "-arm64", "-slim"].iter().fold(name, |name, ending| name.trim_end_matches(ending));
    NAMES.into_iter().find(|(known, _)| format!("-{name}").ends_with(&format!("-{known}"))).map(|(_, program)| program)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_program_is_known_however_it_is_started() {
        for (image, command, program) in [
            ("busybox", json!(["/opt/etcd/etcd", "--name=a"]), Some(Etcd)),
            ("example.com:5000/hardened-etcd:v3@sha256:1", json!([]), Some(Etcd)),
            ("all", json!(["sh", "-c", "set -e\nexec nice -n -19 ionice -c2 etcd --name=a"]), Some(Etcd)),
            ("all", json!(["/bin/sh", "-c", "mkfifo /tmp/pipe; exec /etcd-manager --v=6"]), Some(Etcd)),
            ("all", json!(["/go-runner", "--log-file=/a", "/usr/local/bin/kube-apiserver"]), Some(ApiServer)),
            ("all", json!(["kube-apiserver", "--etcd-servers=a", "--storage", "etcd"]), Some(ApiServer)),
            ("kube-scheduler-amd64:1", json!([]), Some(Scheduler)),
            ("etcd:3", json!(["etcdctl", "snapshot", "save"]), None),
            ("etcd-backup:1", json!(["backup", "--from", "etcd", "/var/lib/etcd"]), None),
            ("busybox", json!(["sh", "-c", "echo waiting for etcd; ls /var/lib/etcd"]), None),
        ] {
            let pod = json!({"containers": [{"image": image, "command": command}]});
            assert_eq!(Program::of(&pod), program, "{pod}");
        }
    }
}
