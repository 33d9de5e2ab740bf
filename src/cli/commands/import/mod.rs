//! `import`: `samples` collects one pod from each node, `align` and `unify` find their template, and this makes the set.

mod additions;
pub(super) mod align;
mod flags;
mod place;
mod samples;
mod secrecy;
pub(super) mod unify;
mod words;

use super::{lint, render::pair};
use crate::{
    api::names,
    cli::{
        Options,
        connection::quoted,
        ending::{Ending, Result, refuse},
        input::{Document, Finding, Objects, Severity},
        output::{self, Format},
    },
    programs::{self, Program},
    revision::{Facts, Snapshot, containers},
};
pub(super) use samples::{Sample, mirror_among};
use serde_json::{Value, json};
use std::collections::BTreeSet;

pub(super) const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
const HOSTNAME: &str = "kubernetes.io/hostname";
const MOST_LINES: usize = 20;

#[derive(clap::Args)]
pub struct Import {
    /// One pod's manifest from each node, as FILE or NODE=FILE; - is standard input
    #[arg(value_name = "FILE", required_unless_present = "from_pods", conflicts_with = "from_pods")]
    files: Vec<String>,
    /// Read the mirror pods of this static pod, by default in kube-system
    #[arg(long, value_name = "NAME")]
    from_pods: Option<String>,
    /// The nodes' label [default: the control plane's, or their host names]
    #[arg(short = 'l', long, value_name = "KEY=VALUE", value_parser = pair, value_delimiter = ',')]
    selector: Vec<(String, String)>,
    /// The manifest's path on the nodes [default: what the files' paths tell]
    #[arg(long, value_name = "PATH")]
    manifest_path: Option<String>,
    /// Nothing that differs by node is a secret, whatever it looks like
    #[arg(long)]
    not_secret: bool,
}

impl Import {
    pub(super) async fn run(self, options: &Options) -> Result {
        let (mut samples, is_control_plane) = match &self.from_pods {
            Some(name) => samples::of_mirror_pods(name, &options.connection).await?,
            None => (samples::of_files(&self.files)?, false),
        };
        align::align("", samples.iter_mut().map(|sample| &mut sample.pod).collect());
        let Some(first) = samples.first() else { return refuse("there is no Pod to import") };
        let name = first.pod["metadata"]["name"].as_str().unwrap_or_default();
        samples
            .iter()
            .flat_map(|sample| &sample.notes)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .for_each(|it| output::note(it));

        if let Some(Sample { node, .. }) =
            samples.iter().find(|sample| programs::founds_a_new_etcd(&sample.pod["spec"]))
        {
            let of_the_node = if node.name.is_empty() { String::new() } else { format!(" of {}", node.name) };
            output::note(&format!(
                "error: the etcd{of_the_node} has force-new-cluster, so at its next start, which adoption brings, it would drop the other members. Take that out of the manifest on the node first."
            ));
            return Ok(Ending::NotFine);
        }
        let images = |sample: &Sample| Vec::from_iter(containers(&sample.pod["spec"]).map(|it| it["image"].clone()));
        if !words::are_alike(samples.iter().map(images)) {
            output::note(
                "warning: the nodes run different images, and the set keeps it so. If an upgrade is under way, import when it has ended.",
            );
        }
        if samples.len() > 1 && programs::has_only_a_local_etcd(&first.pod["spec"]) {
            output::note(
                "warning: each API server has only its own node's etcd. When that member is changed, the server and its kubelet hang for about 40 s. List every member in --etcd-servers, and apply this set before etcd's.",
            );
        }

        let unified = unify::unify(name, &samples, self.not_secret);
        if !unified.obstacles.is_empty() {
            return Ok(cannot_express(unified.obstacles, ""));
        }
        let mut spec = policies(name, &first.pod);
        (spec["nodeSelector"], spec["template"]) = (self.node_selector(&samples, is_control_plane), unified.template);
        if let Some(path) = self.path_on_the_nodes(name, &samples)? {
            spec["manifestPath"] = json!(path);
        }
        let object = set_object(name, spec);
        let objects = Objects::of(Document::of(object.clone()));
        let findings = lint::findings(&objects);
        findings.iter().take(MOST_LINES).for_each(|finding| output::note(&about_the_pod(finding, first)));
        let (Some((set, _)), false) = (objects.sets.first(), findings.iter().any(|it| it.severity == Severity::Error))
        else {
            output::note("No set was made. Correct that in a copy of each manifest, and import those.");
            return Ok(Ending::NotFine);
        };
        let lost = match Snapshot::take(set, &Default::default()) {
            Ok(snapshot) => unify::lost(snapshot, &samples, &unified.nodes)?,
            Err(cause) => vec![cause.message],
        };
        if !lost.is_empty() {
            return Ok(cannot_express(lost, " Only text can differ by node, and not the `$` of a variable."));
        }

        if samples.len() == 1 {
            output::note(
                "note: one pod cannot show what differs by node. Check the template for that node's name and address, and check nodeSelector.",
            );
        }
        let commands = annotation_commands(&unified.nodes, &options.connection.flags());
        if !commands.is_empty() {
            output::note(&format!("The set needs these annotations on its nodes:\n{}", commands.join("\n")));
        }
        let format = options.output.unwrap_or(Format::Yaml);
        if format == Format::Yaml {
            output::plain(&as_a_comment(&commands))?;
        }
        format.print(&object).map(|()| Ending::Fine)
    }

    fn node_selector(&self, samples: &[Sample], is_control_plane: bool) -> Value {
        if !self.selector.is_empty() {
            return json!({"matchLabels": Value::from_iter(self.selector.clone())});
        }
        if is_control_plane || samples.iter().any(|sample| sample.node.name.is_empty()) {
            return json!({"matchLabels": {CONTROL_PLANE: ""}});
        }
        let host = |Sample { node, .. }: &Sample| node.labels.get(HOSTNAME).unwrap_or(&node.name).clone();
        json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": samples.iter().map(host).collect::<Vec<_>>()}]})
    }

    /// `None` for the default.
    fn path_on_the_nodes(&self, name: &str, samples: &[Sample]) -> Result<Option<String>> {
        let usual = names::usual_manifest_path(name);
        let told: BTreeSet<_> = samples.iter().filter_map(|sample| sample.manifest_path.as_deref()).collect();
        let path = match (&self.manifest_path, &Vec::from_iter(told)[..]) {
            (Some(path), _) => path.as_str(),
            (None, [one, other, ..]) => {
                return refuse(format!(
                    "a set has one path on all nodes, and these files tell of {one} and {other}; pass --manifest-path"
                ));
            }
            (None, told) => {
                let path = told.first().copied().unwrap_or(&usual);
                output::note(&format!(
                    "note: taking {path} for the manifest on the nodes. A set cannot change that later, so pass --manifest-path if it is wrong."
                ));
                path
            }
        };
        Ok((path != usual).then(|| path.into()))
    }
}

pub(super) fn set_object(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "staticpod.dev/v1alpha1", "kind": "StaticPodSet", "metadata": {"name": name}, "spec": spec})
}

fn policies(name: &str, pod: &Value) -> Value {
    let program = Program::of_or_named(&pod["spec"], name);
    let is_of_the_control_plane =
        pod["metadata"]["labels"]["tier"] == "control-plane" || program.is_some_and(|it| it != Program::Balancer);
    // An empty node has neither the certificates nor a member's data, and etcd would found a new cluster there.
    let mut spec = json!({"existingManifest": if is_of_the_control_plane { "Require" } else { "Adopt" }});
    if is_of_the_control_plane {
        spec["strategy"]["group"] = json!("control-plane");
    }
    if program.is_some_and(Program::is_on_the_api_path) {
        spec["strategy"]["localFallback"] = json!(true);
    }
    spec
}

/// In the terms of the manifest that the template came from.
fn about_the_pod(Finding { severity, message, .. }: &Finding, sample: &Sample) -> String {
    let word = format!("{severity:?}").to_lowercase();
    if message.starts_with("spec.manifestPath") {
        return format!("{word}: {message}; pass --manifest-path");
    }
    let message = message.strip_prefix("spec.template.").unwrap_or(message).to_owned();
    match sample.document.as_ref().map(|document| document.finding(*severity, message.clone())) {
        Some(finding) => format!("{word}: {}: {}", finding.place(), finding.message),
        None => format!("{word}: {message}"),
    }
}

fn cannot_express(fields: impl IntoIterator<Item = String>, why: &str) -> Ending {
    let fields: Vec<_> = fields.into_iter().take(MOST_LINES).collect();
    output::note(&format!("error: one set cannot express this, so none was made:\n  {}", fields.join("\n  ")));
    output::note(&format!("Make copies of the manifests alike in these fields, and import those.{why}"));
    Ending::NotFine
}

pub(super) fn annotation_commands(nodes: &[Facts], flags: &str) -> Vec<String> {
    nodes.iter().filter_map(|node| annotate(node, flags)).collect()
}

/// For the top of a set's file.
pub(super) fn as_a_comment(commands: &[String]) -> String {
    let lines: String = commands.iter().map(|command| format!("#   {command}\n")).collect();
    if lines.is_empty() { lines } else { format!("# Run these first:\n{lines}") }
}

/// A command, and not a Node to apply: `kubectl delete -f` would delete that.
fn annotate(node: &Facts, flags: &str) -> Option<String> {
    let pairs: Vec<_> = node.annotations.iter().map(|(key, value)| quoted(&format!("{key}={value}"))).collect();
    (!pairs.is_empty())
        .then(|| format!("kubectl annotate --overwrite node {} {}{flags}", quoted(&node.name), pairs.join(" ")))
}
