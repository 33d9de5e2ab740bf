//! What a takeover adds to kubeadm's pods, so that they restart gracefully and suit every node.

use super::{
    Program::{self, *},
    command_line as flags,
};
use serde_json::{Value, json};

/// Each flag, and its reason.
const OF_AN_API_SERVER: [(&str, &str, &str); 4] = [
    ("permit-port-sharing", "true", "a second server can take its requests while it is replaced"),
    ("shutdown-delay-duration", "3s", "it serves on until the load balancer has noticed"),
    ("shutdown-watch-termination-grace-period", "2s", "open watches do not keep it from ending"),
    ("shutdown-send-retry-after", "true", "a request that comes too late is told to come again"),
];

/// Amends the program's container, and says how and why. Doing it again adds nothing.
/// `members` are the client URLs of a stacked etcd.
pub fn harden(program: Program, container: &mut Value, members: &[String]) -> Vec<String> {
    let mut added = Vec::new();
    let mut set = |container: &mut Value, flag: &str, value: &str, shown: &str, why: &str| {
        if flags::value(container, flag) != Some(value) {
            flags::put(container, flag, value);
            added.push(format!("--{flag}={shown}: {why}"));
        }
    };
    match program {
        ApiServer => {
            for (flag, value, why) in OF_AN_API_SERVER {
                if flags::value(container, flag).is_none() {
                    set(container, flag, value, value, why);
                }
            }
            let local = flags::value(container, "etcd-servers").filter(|it| members.len() > 1 && is_only_local(it));
            // Its own stays, for a node that joins when none of these is left.
            if let Some(all) = local.map(|local| format!("{local},{}", members.join(","))) {
                set(container, "etcd-servers", &all, &all, "it outlasts the restart of its own node's member");
            }
        }
        Etcd => {
            let own = flags::value(container, "name").zip(flags::value(container, "initial-advertise-peer-urls"));
            let own = own.map(|(name, urls)| Vec::from_iter(urls.split(',').map(|url| format!("{name}={url}"))));
            if let Some(own) = own.filter(|_| flags::value(container, "initial-cluster").is_some()) {
                let why = "a member that has its data reads no more of this, so one template suits every node";
                set(container, "initial-cluster", &own.join(","), "(the member itself)", why);
                // In one place on every node, wherever kubeadm has put it.
                let was_joined = flags::value(container, "initial-cluster-state") == Some("existing");
                flags::remove(container, "initial-cluster-state");
                flags::put(container, "initial-cluster-state", "existing");
                let why = "a member that has lost its data stops, where it would found an empty cluster";
                added.extend((!was_joined).then(|| format!("--initial-cluster-state=existing: {why}")));
            }
        }
        ControllerManager | Scheduler | Balancer => {}
    }
    added.extend(amend_the_probes(program, container).into_iter().map(String::from));
    added
}

pub(super) fn is_only_local(urls: &str) -> bool {
    urls.split(',').all(|url| ["//127.0.0.1:", "//localhost:", "//[::1]:"].iter().any(|host| url.contains(host)))
}

/// Only where they are as kubeadm writes them, so that a patch stands.
fn amend_the_probes(program: Program, container: &mut Value) -> Vec<&'static str> {
    let mut added = Vec::new();
    if container["readinessProbe"].is_null() && container["livenessProbe"]["httpGet"].is_object() {
        let request = container["livenessProbe"]["httpGet"].clone();
        container["readinessProbe"] = json!({"httpGet": request, "periodSeconds": 1, "timeoutSeconds": 15});
        added.push("a readinessProbe: a rollout stops at a pod that does not work");
    }
    let timing = ["initialDelaySeconds", "periodSeconds", "failureThreshold"].map(|it| &container["startupProbe"][it]);
    if timing == [10, 10, 24].map(Value::from).each_ref()
        && let Some(probe) = container["startupProbe"].as_object_mut()
    {
        probe.remove("initialDelaySeconds");
        probe.extend([("periodSeconds".into(), json!(1)), ("failureThreshold".into(), json!(250))]);
        added.push("a startupProbe that asks each second, for as long as before: a restart takes less time");
    }
    if program == ApiServer && container["livenessProbe"]["httpGet"]["path"] == "/livez" {
        container["livenessProbe"]["httpGet"]["path"] = json!("/livez?exclude=etcd");
        added.push("a livenessProbe that leaves etcd out: an outage of etcd restarts no API server");
    }
    added
}
