//! Refuses what the kubelet would refuse, or run badly, but a server-side dry run accepts.
//! Stored revisions do not pass through here, so these rules may grow stricter.

use super::{CONTAINER_LISTS, SourceKind, containers, entries, invalid, volumes::Volume};
use crate::api::{Cause, Check, Schedule, StaticPodSet, Time, names};
use serde_json::Value;

const SPEC: &str = "spec.template.spec";
const USE_A_FILE: &str =
    "a static pod cannot read the API; mount the ConfigMap or Secret as a volume, and read the file";
const NO_ACCOUNT: &str = "a static pod cannot have a service account; mount a kubeconfig from a Secret volume instead";
const USE_SELECTOR: &str = "static pods are not scheduled; choose their nodes with the set's spec.nodeSelector";

const REFUSED_IN_SPEC: &[(&str, &str)] = &[
    ("/serviceAccountName", NO_ACCOUNT),
    ("/serviceAccount", NO_ACCOUNT),
    (
        "/imagePullSecrets",
        "a static pod cannot use pull secrets; give the credentials to the nodes' kubelet or runtime",
    ),
    ("/resourceClaims", "a static pod cannot use resource claims; remove them"),
    ("/ephemeralContainers", "a static pod cannot have these; remove them"),
    ("/activeDeadlineSeconds", "the pod would stop for good; remove the field"),
    ("/nodeName", USE_SELECTOR),
    ("/schedulingGates", USE_SELECTOR),
    ("/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution", USE_SELECTOR),
];
const REFUSED_VOLUMES: [&str; 5] = ["persistentVolumeClaim", "csi", "ephemeral", "glusterfs", "azureFile"];

pub(super) fn check(set: &StaticPodSet, volumes: &[Volume]) -> Result<(), Cause> {
    check_metadata(set)?;
    let spec = &set.spec.template["spec"];
    if entries(&spec["containers"]).is_empty() {
        return Err(invalid(&format!("{SPEC}.containers"), "must be a list of at least one container"));
    }
    for (pointer, why) in REFUSED_IN_SPEC {
        if spec.pointer(pointer).is_some_and(is_set) {
            return Err(invalid(&format!("{SPEC}{}", pointer.replace('/', ".")), why));
        }
    }
    if is_set(&spec["restartPolicy"]) && spec["restartPolicy"] != "Always" {
        return Err(invalid(&format!("{SPEC}.restartPolicy"), "must be Always; remove the field"));
    }
    for (index, volume) in entries(&spec["volumes"]).iter().enumerate() {
        for (kind, source) in volume.as_object().into_iter().flatten() {
            if (REFUSED_VOLUMES.contains(&kind.as_str()) && is_set(source)) || is_set(&source["secretRef"]) {
                let why =
                    "a static pod cannot use a volume that needs the API; use hostPath, emptyDir, configMap or secret";
                return Err(invalid(&format!("{SPEC}.volumes[{index}].{kind}"), why));
            }
        }
    }
    for list in CONTAINER_LISTS {
        for (index, container) in entries(&spec[list]).iter().enumerate() {
            let (field, policy) = (format!("{SPEC}.{list}[{index}]"), &container["restartPolicy"]);
            if policy == "Never" || (policy == "OnFailure" && list == "containers") {
                let why = "the container could stop for good, whatever the pod's own policy; remove the field";
                return Err(invalid(&format!("{field}.restartPolicy"), why));
            }
            check_container(container, &field, entries(&spec["volumes"]))?;
        }
    }
    Schedule::at(Time::default(), &set.spec.strategy.windows).refusal().map_or(Ok(()), Err)?;
    check_checks(&set.spec.checks, spec)?;
    check_rendered(&set.spec.rendered_volumes, volumes)?;
    check_live(&set.spec.live_volumes, volumes, spec)
}

fn is_set(value: &Value) -> bool {
    !(value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty))
}

fn check_metadata(set: &StaticPodSet) -> Result<(), Cause> {
    let metadata = &set.spec.template["metadata"];
    if !names::is_dns_label(set.name()) {
        return Err(invalid("metadata.name", "must be a DNS label: at most 63 lower-case letters, digits and dashes"));
    }
    if !names::is_dns_label(set.pod_namespace()) {
        return Err(invalid("spec.template.metadata.namespace", "must be a DNS label"));
    }
    if is_set(&metadata["name"]) && metadata["name"] != set.name() {
        return Err(invalid("spec.template.metadata.name", "the pod takes the set's name; remove the field"));
    }
    for map in ["labels", "annotations"] {
        let field = format!("spec.template.metadata.{map}");
        if is_set(&metadata[map]) && !metadata[map].is_object() {
            return Err(invalid(&field, "must map names to strings"));
        }
        if let Some((key, value)) = metadata[map].as_object().into_iter().flatten().find(|(_, it)| !it.is_string()) {
            let why =
                if value.is_null() { r#"has no value; write "", or remove it"# } else { "must be a string; quote it" };
            return Err(invalid(&format!("{field}.{key}"), why));
        }
        let reserved = |key: &&String| key.starts_with("staticpod.dev/") || key.starts_with("kubernetes.io/config.");
        if let Some(key) = metadata[map].as_object().and_then(|map| map.keys().find(reserved)) {
            return Err(invalid(&field, format!("{key} is set by the operator or the kubelet; remove it")));
        }
    }
    Ok(())
}

fn check_container(container: &Value, field: &str, volumes: &[Value]) -> Result<(), Cause> {
    if container["image"].as_str().is_none_or(str::is_empty) {
        return Err(invalid(&format!("{field}.image"), "is required"));
    }
    if is_set(&container["envFrom"]) {
        return Err(invalid(&format!("{field}.envFrom"), USE_A_FILE));
    }
    for (index, variable) in entries(&container["env"]).iter().enumerate() {
        if let Some(kind) = ["configMapKeyRef", "secretKeyRef"].iter().find(|kind| is_set(&variable["valueFrom"][kind]))
        {
            return Err(invalid(&format!("{field}.env[{index}].valueFrom.{kind}"), USE_A_FILE));
        }
    }
    for (index, mount) in entries(&container["volumeMounts"]).iter().enumerate() {
        if !volumes.iter().any(|volume| volume["name"] == mount["name"]) {
            return Err(invalid(
                &format!("{field}.volumeMounts[{index}].name"),
                format!("there is no volume called {}; add it", mount["name"]),
            ));
        }
    }
    Ok(())
}

fn check_checks(checks: &[Check], spec: &Value) -> Result<(), Cause> {
    for (index, check) in checks.iter().enumerate() {
        let refuse = |field: &str, why: &str| Err(invalid(&format!("spec.checks[{index}].{field}"), why));
        if !names::is_dns_label(&check.name) {
            return refuse("name", "must be of lower-case letters, digits and dashes");
        }
        if checks[..index].iter().any(|earlier| earlier.name == check.name) {
            return refuse("name", "an earlier check has this name; change one");
        }
        if check.container.as_ref().is_some_and(|name| containers(spec).all(|it| it["name"] != *name)) {
            return refuse("container", "the template has no container of this name; name one that it has");
        }
        if check.command.first().is_none_or(String::is_empty) {
            return refuse("command", "must begin with a program");
        }
    }
    Ok(())
}

fn check_rendered(rendered: &[String], volumes: &[Volume]) -> Result<(), Cause> {
    for (index, name) in rendered.iter().enumerate() {
        let of_config_maps = |volume: &Volume| {
            volume.projections.iter().all(|projection| projection.source.kind == SourceKind::ConfigMap)
        };
        if !volumes.iter().any(|volume| volume.name == *name && of_config_maps(volume)) {
            let why = format!("{name} must be a volume of the template that is made of ConfigMaps only");
            return Err(invalid(&format!("spec.renderedVolumes[{index}]"), why));
        }
    }
    Ok(())
}

fn check_live(live: &[String], volumes: &[Volume], spec: &Value) -> Result<(), Cause> {
    for (index, name) in live.iter().enumerate() {
        let field = format!("spec.liveVolumes[{index}]");
        if !volumes.iter().any(|volume| volume.name == *name) {
            return Err(invalid(
                &field,
                format!("{name} must be a configMap, secret or projected volume of the template"),
            ));
        }
        let mut mounts = containers(spec).flat_map(|container| entries(&container["volumeMounts"]));
        if mounts.any(|mount| mount["name"] == *name && (is_set(&mount["subPath"]) || is_set(&mount["subPathExpr"]))) {
            let why = format!("{name} is mounted with a subPath, which never sees an update; mount the whole volume");
            return Err(invalid(&field, why));
        }
    }
    Ok(())
}
