//! One static pod as each node has it, without what was added to it in the API.

use super::{CONTROL_PLANE, additions, place::places};
use crate::{
    api::{DEFAULT_NAMESPACE, names},
    cli::{
        connection::Connection,
        ending::{Result, refuse},
        input::{self, Document, Severity},
    },
    cluster::{client::ask, listing::pods_in, views},
    revision::Facts,
};
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use serde_json::{Value, json};
use std::{collections::BTreeSet, path::Path};

#[derive(Clone)]
pub struct Sample {
    /// Its name is empty for a lone file.
    pub node: Facts,
    pub pod: Value,
    /// As far as its file's path tells.
    pub manifest_path: Option<String>,
    pub document: Option<Document>,
    pub notes: BTreeSet<String>,
    is_a_mirror: bool,
}

impl Sample {
    /// The Node's own annotations are left out, so that those which a template needs can be told apart.
    pub fn of_a_mirror(pod: Value, node: &Facts) -> std::result::Result<Self, String> {
        Ok(Self { node: Facts { annotations: Default::default(), ..node.clone() }, ..Self::new(pod, "")? })
    }

    /// An error starts with its field's path.
    fn new(mut pod: Value, node: &str) -> std::result::Result<Self, String> {
        let is_a_mirror = pod["metadata"]["annotations"][names::MIRROR].is_string();
        let notes = if is_a_mirror { additions::remove(&mut pod) } else { BTreeSet::new() };
        let mut metadata = pod["metadata"].as_object().cloned().unwrap_or_default();
        let spec = pod["spec"].as_object_mut().ok_or("spec: must be a map")?;
        // A kubelet pays no heed to this field in a manifest.
        let bound = spec.remove("nodeName").filter(|_| is_a_mirror).and_then(|name| name.as_str().map(String::from));
        let mut name =
            metadata.get("name").and_then(Value::as_str).ok_or("metadata.name: must be a string")?.to_owned();
        if let Some(node) = &bound {
            name = name.strip_suffix(&format!("-{node}")).unwrap_or(&name).into();
        }
        if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
            if annotations.contains_key(names::MARKER) {
                return Err("metadata.annotations: a set wrote this pod; see `kubectl get sps`".into());
            }
            annotations.retain(|key, _| !key.starts_with("kubernetes.io/config.") && key != names::NUDGE);
        }
        metadata.retain(|key, value| {
            let is_unset = value.is_null() || *value == json!({}) || value == "";
            ["namespace", "labels", "annotations"].contains(&key.as_str()) && !is_unset
        });
        metadata.insert("name".into(), name.into());
        metadata.entry("namespace").or_insert("default".into());
        let ip = pod["status"]["hostIP"].as_str().map(String::from);
        // As the kubelet does with its host's name.
        let node = Facts { name: bound.unwrap_or(node.trim().to_lowercase()), ip, ..Facts::default() };
        let pod = json!({"metadata": metadata, "spec": pod["spec"]});
        Ok(Self { node, pod, manifest_path: None, document: None, notes, is_a_mirror })
    }
}

pub fn of_files(arguments: &[String]) -> Result<Vec<Sample>> {
    let (nodes, paths): (Vec<_>, Vec<_>) = arguments
        .iter()
        .map(|argument| match argument.split_once('=').filter(|_| !Path::new(argument).exists()) {
            Some((node, file)) => (Some(node), Path::new(file)),
            None => (None, Path::new(argument)),
        })
        .unzip();
    let mut samples = Vec::new();
    for ((node, path), place) in nodes.into_iter().zip(&paths).zip(places(&paths)) {
        for document in input::read(path)? {
            let fault = |message| document.finding(Severity::Error, message);
            if document.kind() != "Pod" {
                let message = format!("kind: a static pod's manifest is a Pod, and this is a {}", document.kind());
                return Err(fault(message).into());
            }
            let mut sample = Sample::new(document.value.clone(), node.unwrap_or(&place.node)).map_err(fault)?;
            let (name, path) = (&sample.node.name, path.display());
            if !name.is_empty() && !name.split('.').all(names::is_dns_label) {
                return refuse(format!(
                    "no node can be called {name}; write NODE={path}, with the name that `kubectl get nodes` shows"
                ));
            }
            if node.is_none() && !name.is_empty() && !sample.is_a_mirror {
                sample
                    .notes
                    .insert(format!("note: taking {path} for the node {name}; write NODE=FILE if that is wrong."));
            }
            sample.manifest_path = place.manifest_path.clone().filter(|_| !sample.is_a_mirror);
            samples.push(Sample { document: Some(document), ..sample });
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

pub fn mirror_among<'a>(pods: &'a [Value], name: &str, node: &str) -> Option<&'a Value> {
    let name = names::mirror_pod(name, node);
    pods.iter().find(|pod| {
        let is_a_mirror = pod["metadata"]["annotations"][names::MIRROR].is_string();
        is_a_mirror && pod["metadata"]["name"] == name && pod["spec"]["nodeName"] == node
    })
}

/// Also says whether they are on the whole control plane and nowhere else.
pub async fn of_mirror_pods(name: &str, connection: &Connection) -> Result<(Vec<Sample>, bool)> {
    let (client, namespace) =
        (connection.client().await?, connection.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE));
    let pods: Vec<_> =
        ask(pods_in(&client, namespace).list(&Default::default())).await?.iter().map(|pod| json!(pod)).collect();
    let (mut samples, mut is_control_plane) = (Vec::new(), true);
    for node in ask(Api::<Node>::all(client).list(&Default::default())).await? {
        let node = views::node(node).facts;
        let mirror = names::mirror_pod(name, &node.name);
        let pod = mirror_among(&pods, name, &node.name);
        is_control_plane &= pod.is_some() == node.labels.contains_key(CONTROL_PLANE);
        if let Some(pod) = pod {
            samples.push(Sample::of_a_mirror(pod.clone(), &node).map_err(|why| format!("{mirror}: {why}"))?);
        }
    }
    if samples.is_empty() {
        return refuse(format!(
            "there is no mirror pod {name}-NODE in {namespace}; give the name without its node, and check -n"
        ));
    }
    Ok((samples, is_control_plane))
}
