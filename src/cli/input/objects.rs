//! The sets, inputs and nodes in some files, as the API would store them.

use super::{Document, Finding, Severity, documents, schema};
use crate::{
    api::{self, StaticPodSet},
    cli::{ending::Result, output},
    cluster::views,
    revision::{Facts, Inputs, Source, SourceKind},
};
use k8s_openapi::{ByteString, api::core::v1::PodSpec};
use kube::Resource;
use serde::Deserialize;
use serde_json::Value;
use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::LazyLock,
};

static SET_SCHEMA: LazyLock<Value> = LazyLock::new(api::set_schema);
static POD_SCHEMA: LazyLock<Value> = LazyLock::new(|| schemars::schema_for!(PodSpec).to_value());

#[derive(Default)]
pub struct Objects {
    pub sets: Vec<(StaticPodSet, Document)>,
    /// By namespace.
    pub inputs: BTreeMap<String, Inputs>,
    pub nodes: Vec<Facts>,
    /// An object with an error is not among the others.
    pub findings: Vec<Finding>,
}

impl Objects {
    /// `namespace` is for the objects that name none.
    pub fn read(paths: &[PathBuf], namespace: &str) -> Self {
        let mut objects = Self::default();
        for path in paths {
            match documents::read(path) {
                Ok(documents) => documents.into_iter().for_each(|document| objects.add(document, namespace)),
                Err(finding) => objects.findings.push(finding),
            }
        }
        objects
    }

    /// For the commands that have no use for a file with an error. Of two with one name the last counts, as in `kubectl apply`.
    pub fn sound(mut self) -> Result<Self> {
        if let Some(error) = self.findings.iter().find(|finding| finding.severity == Severity::Error) {
            return Err(error.clone().into());
        }
        self.findings.iter().for_each(|finding| output::note(&format!("{}: {}", finding.place(), finding.message)));
        let mut names = BTreeSet::new();
        self.sets.reverse();
        self.sets.retain(|(set, _)| names.insert(set.name().to_owned()));
        self.sets.reverse();
        Ok(self)
    }

    /// For a document that we made, whose sets and inputs stand by themselves.
    pub fn of(document: Document) -> Self {
        let mut objects = Self::default();
        objects.add(document, "default");
        objects
    }

    pub fn inputs_in(&self, namespace: &str) -> &Inputs {
        static NONE: Inputs = Inputs::new();
        self.inputs.get(namespace).unwrap_or(&NONE)
    }

    fn add(&mut self, document: Document, namespace: &str) {
        let errors = match document.kind() {
            "StaticPodSet" => match self.set(&document) {
                Ok(set) => return self.sets.push((set, document)),
                Err(errors) => errors,
            },
            "ConfigMap" => self.input(SourceKind::ConfigMap, &document.value, namespace).err().into_iter().collect(),
            "Secret" => self.input(SourceKind::Secret, &document.value, namespace).err().into_iter().collect(),
            "Node" => {
                let node =
                    Deserialize::deserialize(&document.value).map(|node| self.nodes.push(views::node(node).facts));
                node.err().map(|error| format!("this Node cannot be read: {error}")).into_iter().collect()
            }
            _ if document.value["apiVersion"] == *StaticPodSet::api_version(&()) => {
                vec!["kind: must be StaticPodSet".into()]
            }
            _ => Vec::new(),
        };
        self.findings.extend(errors.into_iter().map(|error| document.finding(Severity::Error, error)));
    }

    fn set(&mut self, document: &Document) -> std::result::Result<StaticPodSet, Vec<String>> {
        let mut spec = document.value["spec"].clone();
        let version = StaticPodSet::api_version(&());
        let schema::Flaws { mut wrong, mut unknown } =
            schema::conform(&mut spec, &SET_SCHEMA["properties"]["spec"], "spec");
        let at_the_top = document.value.as_object().into_iter().flat_map(|fields| fields.keys());
        unknown.extend(
            at_the_top
                .filter(|key| !["apiVersion", "kind", "metadata", "spec", "status"].contains(&key.as_str()))
                .cloned(),
        );
        wrong.extend(
            unknown.iter().map(|path| format!("{path}: is not a field; check its spelling and its indentation")),
        );
        wrong.extend((document.value["apiVersion"] != *version).then(|| format!("apiVersion: must be {version}")));
        if !wrong.is_empty() {
            return Err(wrong);
        }

        let pod = schema::conform(&mut spec["template"]["spec"].clone(), &POD_SCHEMA, "spec.template.spec");
        let unknown =
            |path| format!("{path}: is not a field of a pod that this release knows; a kubelet may ignore it");
        self.findings.extend(pod.unknown.iter().map(|path| document.finding(Severity::Warning, unknown(path))));
        let name = document.value["metadata"]["name"].as_str().unwrap_or_default();
        let set = StaticPodSet::new(name, Deserialize::deserialize(spec).map_err(|error| [format!("spec: {error}")])?);
        let broken =
            api::RULES.iter().filter(|rule| !(rule.holds)(&set.spec)).map(|rule| format!("spec.{}", rule.message));
        let wrong: Vec<_> = pod.wrong.into_iter().chain(broken).collect();
        if wrong.is_empty() { Ok(set) } else { Err(wrong) }
    }

    fn input(&mut self, kind: SourceKind, object: &Value, namespace: &str) -> std::result::Result<(), String> {
        let fields = match kind {
            SourceKind::ConfigMap => [("data", false), ("binaryData", true)],
            SourceKind::Secret => [("data", true), ("stringData", false)],
        };
        let mut keys = BTreeMap::new();
        for (field, encoded) in fields.into_iter().filter(|(field, _)| !object[field].is_null()) {
            for (key, value) in object[field].as_object().ok_or(format!("{field}: must be a map"))? {
                let refuse = |why| format!("{field}.{key}: {why}");
                // A key becomes a file's name.
                let plain = key.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
                if !plain || key.starts_with("..") || matches!(key.as_str(), "" | ".") {
                    return Err(refuse("a key is made of letters, digits, '-', '_' and '.'"));
                }
                let text =
                    value.as_str().or(value.as_null().map(|()| "")).ok_or(refuse("must be a string; quote it"))?;
                let decoded =
                    || ByteString::deserialize(Value::from(text.replace(['\n', '\r'], ""))).map(|bytes| bytes.0);
                let bytes = if encoded { decoded().map_err(|_| refuse("must be base64"))? } else { text.into() };
                keys.insert(key.clone(), bytes);
            }
        }
        let name = object["metadata"]["name"].as_str().ok_or("metadata.name: must be a string")?.into();
        let namespace = object["metadata"]["namespace"].as_str().filter(|own| !own.is_empty()).unwrap_or(namespace);
        self.inputs.entry(namespace.into()).or_default().insert(Source { kind, name }, keys);
        Ok(())
    }
}
