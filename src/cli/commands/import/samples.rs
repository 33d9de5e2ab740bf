//! One static pod as each node has it, without what the kubelet and the API add.

use super::CONTROL_PLANE;
use crate::{
    api::{DEFAULT_NAMESPACE, names},
    cli::{
        connection::Connection,
        ending::{Result, refuse},
        input::{self, Severity},
        output,
    },
    cluster::{client::ask, listing::pods_in, views},
    revision::Facts,
};
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use serde_json::{Value, json};
use std::{collections::BTreeSet, path::Path};

pub struct Sample {
    /// Its name is empty for a lone file.
    pub node: Facts,
    pub pod: Value,
    /// The name of the manifest's file, where that is known.
    pub file: Option<String>,
}

impl Sample {
    /// An error starts with its field's path.
    fn new(mut pod: Value, node: &str) -> std::result::Result<Self, String> {
        let mut metadata = pod["metadata"].as_object().cloned().unwrap_or_default();
        let spec = pod["spec"].as_object_mut().ok_or("spec: must be a map")?;
        let bound = spec.remove("nodeName").and_then(|name| name.as_str().map(String::from));
        let mut name =
            metadata.get("name").and_then(Value::as_str).ok_or("metadata.name: must be a string")?.to_owned();
        if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
            if annotations.contains_key(names::MARKER) {
                return Err("metadata.annotations: a set wrote this pod; see `kubectl get sps`".into());
            }
            if let Some(node) = bound.as_ref().filter(|_| annotations.contains_key(names::MIRROR)) {
                name = name.strip_suffix(&format!("-{node}")).unwrap_or(&name).into();
            }
            annotations.retain(|key, _| !key.starts_with("kubernetes.io/config.") && key != names::NUDGE);
        }
        metadata.retain(|key, value| {
            ["namespace", "labels", "annotations"].contains(&key.as_str()) && !value.is_null() && *value != json!({})
        });
        metadata.insert("name".into(), name.into());
        metadata.entry("namespace").or_insert("default".into());
        let ip = pod["status"]["hostIP"].as_str().map(String::from);
        let node = Facts { name: bound.unwrap_or(node.into()), ip, ..Facts::default() };
        Ok(Self { node, pod: json!({"metadata": metadata, "spec": pod["spec"]}), file: None })
    }
}

pub fn of_files(arguments: &[String]) -> Result<Vec<Sample>> {
    let named: Vec<_> = arguments
        .iter()
        .map(|argument| match argument.split_once('=').filter(|_| !Path::new(argument).exists()) {
            Some((node, file)) => (Some(node), Path::new(file)),
            None => (None, Path::new(argument)),
        })
        .collect();
    let mut samples = Vec::new();
    for (node, path) in &named {
        // As in node-1/etcd.yaml, or node-1.yaml.
        let differs =
            |(index, part): &(usize, _)| named.iter().any(|(_, other)| other.iter().nth(*index) != Some(*part));
        let stem = |part: &str| {
            [".yaml", ".yml", ".json"].iter().fold(part, |part, ending| part.trim_end_matches(ending)).to_owned()
        };
        let guess =
            path.iter().enumerate().find(differs).map(|(_, part)| stem(&part.to_string_lossy())).unwrap_or_default();
        for document in input::read(path)? {
            let fault = |message| document.finding(Severity::Error, message);
            if document.kind() != "Pod" {
                return Err(fault(format!(
                    "kind: a static pod's manifest is a Pod, and this is a {}",
                    document.kind()
                ))
                .into());
            }
            let mut sample = Sample::new(document.value.clone(), node.unwrap_or(&guess)).map_err(fault)?;
            if sample.node.ip.is_none() && *path != Path::new("-") {
                sample.file =
                    path.file_name().map(|name| name.to_string_lossy().into_owned()).filter(|name| stem(name) != guess);
            }
            if node.is_none() && !guess.is_empty() && sample.node.name == guess {
                output::note(&format!(
                    "note: taking {} for the node {guess}; write NODE=FILE if that is wrong.",
                    path.display()
                ));
            }
            samples.push(sample);
        }
    }
    let pods: BTreeSet<_> =
        samples.iter().map(|sample| sample.pod["metadata"]["name"].as_str().unwrap_or_default()).collect();
    if pods.len() > 1 {
        return refuse(format!(
            "a set is one pod, and these are several: {}; import each by itself",
            Vec::from_iter(pods).join(", ")
        ));
    }
    if samples.iter().map(|sample| &sample.node.name).collect::<BTreeSet<_>>().len() < samples.len() {
        return refuse("two of the pods are of one node, or of none; give each in a file of its own, as NODE=FILE");
    }
    Ok(samples)
}

/// Also says whether they are on the whole control plane and nowhere else.
pub async fn of_mirror_pods(name: &str, connection: &Connection) -> Result<(Vec<Sample>, bool)> {
    let (client, namespace) =
        (connection.client().await?, connection.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE));
    let pods: Vec<_> =
        ask(pods_in(&client, namespace).list(&Default::default())).await?.iter().map(|pod| json!(pod)).collect();
    let (mut samples, mut is_control_plane) = (Vec::new(), true);
    for node in ask(Api::<Node>::all(client).list(&Default::default())).await? {
        let node = Facts { annotations: Default::default(), ..views::node(node).facts };
        let mirror = names::mirror_pod(name, &node.name);
        let pod = pods.iter().find(|pod| {
            pod["metadata"]["name"] == mirror
                && pod["spec"]["nodeName"] == node.name
                && pod["metadata"]["annotations"][names::MIRROR].is_string()
        });
        is_control_plane &= pod.is_some() == node.labels.contains_key(CONTROL_PLANE);
        if let Some(pod) = pod {
            samples.push(Sample { node, ..Sample::new(pod.clone(), "").map_err(|why| format!("{mirror}: {why}"))? });
        }
    }
    if samples.is_empty() {
        return refuse(format!(
            "there is no mirror pod {name}-NODE in {namespace}; give the name without its node, and check -n"
        ));
    }
    Ok((samples, is_control_plane))
}
