//! The safe settings for each program that we know. None is part of a revision, so none restarts a pod.

use super::{
    Program::{self, *},
    release,
};
use crate::api::{Defaults, ExistingManifest, OnFailure, Settings, Spec, StaticPodSet};

/// The settings in force: the spec's own, and else the defaults for what its template runs.
pub fn settings(spec: &Spec) -> Settings {
    let program = Program::of(&spec.template["spec"]);
    Settings::new(spec, program, &program.map_or(Defaults::OF_ANY_POD, Program::defaults))
}

pub fn are_of_one_group(set: &StaticPodSet, other: &StaticPodSet) -> bool {
    other.name() != set.name()
        && settings(&set.spec).group.is_some_and(|ours| settings(&other.spec).group == Some(ours))
}

/// What the spec asks for in vain or at a risk, and what the guards cannot see. Each starts with its field's path.
pub fn caveats(spec: &Spec) -> Vec<String> {
    let (pod, mut caveats) = (&spec.template["spec"], Vec::new());
    let program = Program::of(pod);
    if let Some(program) = program.filter(|it| it.has_versions() && release(pod, spec.version.as_deref()).is_none()) {
        caveats.push(format!(
            "spec.version: the version of {} is unknown, so its skew is not checked; name it here, or in the image's tag",
            program.name()
        ));
    }
    // Under Halt the choice against undoing has been made.
    if program.is_some_and(Program::is_on_the_api_path)
        && spec.strategy.local_fallback == Some(false)
        && spec.strategy.on_failure != OnFailure::Halt
    {
        caveats.push("spec.strategy.localFallback: is false; if the node reaches the API through this pod, no rollback can get there after a bad change, so remove the field".into());
    }
    if program != Some(Etcd) && spec.snapshots.is_some_and(|it| it.enabled != Some(false)) {
        caveats.push("spec.snapshots: has no effect, because neither the command nor the image is etcd's".into());
    }
    caveats
}

impl Program {
    fn defaults(self) -> Defaults {
        let any = Defaults { local_fallback: self.is_on_the_api_path(), ..Defaults::OF_ANY_POD };
        // A node's four pods depend on each other. The time is for clients to connect again, and is
        // longer than a leader's Lease of 15 s.
        let component = Defaults { group: Some("control-plane"), min_ready_seconds: 30, ..any };
        match self {
            // On an empty node it could found a new cluster, and report itself healthy.
            Etcd => Defaults { existing_manifest: ExistingManifest::Require, has_data: true, ..component },
            ApiServer | ControllerManager | Scheduler => component,
            // A node can hold the virtual IP only with both its proxy and what keeps that address.
            Balancer => Defaults { group: Some("api-balancer"), ..any },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn in_force(image: &str, mut spec: Value) -> Value {
        (spec["nodeSelector"], spec["template"]) = (json!({}), json!({"spec": {"containers": [{"image": image}]}}));
        json!(settings(&serde_json::from_value(spec).unwrap()))
    }

    #[test]
    fn a_known_program_gets_its_safe_settings_and_an_explicit_field_wins() {
        let of_etcd = json!({"program": "Etcd", "minReadySeconds": 30, "existingManifest": "Require",
            "driftPolicy": "Report", "group": "control-plane", "localFallback": true, "snapshotsKept": 3});
        assert_eq!(in_force("etcd:3.6.5", json!({})), of_etcd);

        let mut plain = json!({"minReadySeconds": 10, "existingManifest": "Refuse", "driftPolicy": "Repair", "localFallback": false});
        assert_eq!(in_force("web:1", json!({"snapshots": {"enabled": true}})), plain);
        let explicit = json!({"minReadySeconds": 10, "existingManifest": "Refuse", "snapshots": {"enabled": false},
            "strategy": {"group": "", "localFallback": false}});
        plain["program"] = json!("Etcd");
        assert_eq!(in_force("etcd:3.6.5", explicit), plain);

        let fallback = |image, spec| in_force(image, spec)["localFallback"] == true;
        assert!(fallback("haproxy:2", json!({})) && fallback("kube-apiserver:1", json!({})));
        assert!(!fallback("kube-scheduler:1", json!({})));
        assert!(!fallback("etcd:3", json!({"strategy": {"onFailure": "Halt"}})));
    }
}
