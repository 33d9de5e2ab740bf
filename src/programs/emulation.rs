//! When a Kubernetes component cannot act as the minor version before its own.

use super::command_line::{self as flags, is_true};
use crate::api::{Minor, Release};
use serde_json::Value;

const OLDEST: Minor = Minor(1, 31);

/// The feature gates that the container turns on.
pub fn gates_turned_on(container: &Value) -> Vec<&str> {
    turned_on(container, "feature-gates").map(|gate| gate.trim_start_matches("kube:")).collect()
}

fn turned_on<'a>(container: &'a Value, flag: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let settings = flags::values(container, flag).into_iter().flat_map(|list| list.split(','));
    let pairs = settings.map(|setting| setting.split_once('=').unwrap_or((setting, "true")));
    pairs.filter(|(_, value)| is_true(value.trim())).map(|(name, _)| name.trim())
}

/// `metrics` are an API server's, which give the stage of every gate. One that they do not name is taken for alpha.
pub fn hindrance(release: Release, container: &Value, metrics: &str) -> Option<String> {
    let name = release.program.name();
    let is_past_alpha = |gate: &str| {
        let start = format!("kubernetes_feature_enabled{{name=\"{gate}\",");
        gate == "AllBeta" || metrics.lines().any(|line| line.starts_with(&start) && !line.contains("ALPHA"))
    };
    if release.acts_as() < OLDEST {
        Some(format!("no version before {OLDEST} can be emulated"))
    } else if !flags::takes_more_flags(container, name) {
        Some(format!("a script starts {name}, so no flag can be added"))
    } else if let Some(gate) = gates_turned_on(container).into_iter().find(|gate| !is_past_alpha(gate)) {
        let doubt =
            if metrics.is_empty() { "; use a cluster whose /metrics you may read, to have that looked up" } else { "" };
        Some(format!(
            "{name} turns on {gate}, which is alpha or unknown, and emulation supports no alpha feature{doubt}"
        ))
    } else {
        let api = turned_on(container, "runtime-config").find(|api| api.contains("alpha") || *api == "api/all")?;
        Some(format!("{name} turns on {api}, and emulation supports no alpha API"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Program;
    use serde_json::json;

    #[test]
    fn alpha_features_and_old_versions_cannot_be_emulated() {
        let metrics = "kubernetes_feature_enabled{name=\"New\",stage=\"ALPHA\"} 1\nkubernetes_feature_enabled{name=\"Old\",stage=\"BETA\"} 1";
        let hindered = |version: &str, flag: &str| {
            let release = Release { program: Program::ApiServer, version: version.parse().unwrap(), emulates: None };
            hindrance(release, &json!({"command": ["kube-apiserver", flag]}), metrics).is_some()
        };
        let fine = ["--feature-gates=Old=true,New=false", "--runtime-config=api/alpha=false,a/v1beta1"];
        let alpha =
            ["--feature-gates=Old=true,kube:New=true", "--feature-gates=AllAlpha=true", "--runtime-config=a/v1alpha1"];
        assert!(!fine.iter().any(|flag| hindered("1.31.0", flag)) && alpha.iter().all(|flag| hindered("1.33.4", flag)));
        assert!(hindered("1.30.9", ""));
    }
}
