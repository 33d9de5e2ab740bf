//! The programs that we know, recognised by a pod's commands and images.

use crate::revision::{containers, entries};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
    /// A proxy in front of the API, or what keeps its address.
    Balancer,
}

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
}

/// An API server that is without storage whenever its own node's member restarts.
pub fn has_only_a_local_etcd(pod: &Value) -> bool {
    let is_local = |url: &str| ["//127.0.0.1:", "//localhost:", "//[::1]:"].iter().any(|host| url.contains(host));
    let mut flags = containers(pod).flat_map(words).flat_map(str::split_whitespace);
    flags.any(|flag| flag.strip_prefix("--etcd-servers=").is_some_and(|urls| urls.split(',').all(is_local)))
}

/// The flag is for one start, after the loss of a quorum.
pub fn founds_a_new_etcd(pod: &Value) -> bool {
    let has_the_flag = |word: &str| ["--force-new-cluster", "--force-new-cluster=true"].contains(&word);
    let founds = |container: &Value| {
        words(container).iter().flat_map(|word| word.split_whitespace()).any(has_the_flag)
            || entries(&container["env"])
                .iter()
                .any(|it| it["name"] == "ETCD_FORCE_NEW_CLUSTER" && it["value"] == "true")
    };
    Program::of(pod) == Some(Etcd) && containers(pod).any(founds)
}

fn words(container: &Value) -> Vec<&str> {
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
    let name = container["image"].as_str()?.split('@').next()?.rsplit('/').next()?.split(':').next()?;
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
