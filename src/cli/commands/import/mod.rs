//! `import`: `samples` collects one pod from each node, `unify` finds their template, and this makes the set.

mod samples;
mod unify;

use super::{lint::is_on_the_api_path, render::pair};
use crate::{
    api::StaticPodSet,
    cli::{
        Options,
        connection::quoted,
        ending::{Ending, Result},
        output::{self, Format},
    },
    revision::{Facts, Snapshot},
};
use samples::Sample;
use serde_json::{Value, json};

const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
const HOSTNAME: &str = "kubernetes.io/hostname";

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
}

impl Import {
    pub(super) async fn run(self, options: &Options) -> Result {
        let (samples, is_control_plane) = match &self.from_pods {
            Some(name) => samples::of_mirror_pods(name, &options.connection).await?,
            None => (samples::of_files(&self.files)?, false),
        };
        let Some(Sample { pod, node, .. }) = samples.first() else {
            return Err("there is no Pod to import".to_owned().into());
        };
        let name = pod["metadata"]["name"].as_str().unwrap_or_default();
        let of_kubeadm = pod["metadata"]["labels"]["tier"] == "control-plane";
        let selector = if !self.selector.is_empty() {
            json!({"matchLabels": Value::from_iter(self.selector)})
        } else if is_control_plane || node.name.is_empty() {
            json!({"matchLabels": {CONTROL_PLANE: ""}})
        } else {
            let host = |Sample { node, .. }: &Sample| node.labels.get(HOSTNAME).unwrap_or(&node.name).clone();
            json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": samples.iter().map(host).collect::<Vec<_>>()}]})
        };
        let (template, nodes) = unify::unify(name, &samples);
        let mut spec = json!({"nodeSelector": selector, "existingManifest": if of_kubeadm { "Require" } else { "Adopt" }, "template": template});
        if of_kubeadm {
            spec["strategy"]["group"] = json!("control-plane");
        }
        if is_on_the_api_path(name, &pod["spec"]) {
            spec["strategy"]["localFallback"] = json!(true);
        }
        let set = StaticPodSet::new(name, serde_json::from_value(spec.clone()).map_err(|error| error.to_string())?);
        let lost = match Snapshot::take(&set, &Default::default()) {
            Ok(snapshot) => unify::lost(snapshot, &samples, &nodes)?,
            Err(cause) => vec![cause.message],
        };
        if !lost.is_empty() {
            output::note(&format!("error: one set cannot express this, so none was made:\n  {}", lost.join("\n  ")));
            output::note("Make the manifests alike in these fields, and import them again.");
            return Ok(Ending::NotFine);
        }

        if samples.len() == 1 {
            output::note(
                "note: one pod cannot show what differs by node. Check the template for that node's name and address, and check nodeSelector.",
            );
        }
        if let Some(file) =
            samples.iter().filter_map(|sample| sample.file.as_ref()).find(|file| **file != format!("{name}.yaml"))
        {
            output::note(&format!(
                "note: if the file on the nodes is called {file} and not {name}.yaml, set spec.manifestPath."
            ));
        }
        let commands: Vec<_> = nodes.iter().filter_map(|node| annotate(node, &options.connection.flags())).collect();
        if !commands.is_empty() {
            output::note(&format!("The set needs these annotations on its nodes:\n{}", commands.join("\n")));
        }
        let format = options.output.unwrap_or(Format::Yaml);
        if format == Format::Yaml && !commands.is_empty() {
            output::plain(
                &commands.iter().fold("# Run these first:\n".into(), |text, command| format!("{text}#   {command}\n")),
            )?;
        }
        let object = json!({"apiVersion": "staticpod.dev/v1alpha1", "kind": "StaticPodSet", "metadata": {"name": name}, "spec": spec});
        format.print(&object).map(|()| Ending::Fine)
    }
}

/// A command, and not a Node to apply: `kubectl delete -f` would delete that.
fn annotate(node: &Facts, flags: &str) -> Option<String> {
    let pairs: Vec<_> = node.annotations.iter().map(|(key, value)| quoted(&format!("{key}={value}"))).collect();
    (!pairs.is_empty())
        .then(|| format!("kubectl annotate --overwrite node {} {}{flags}", quoted(&node.name), pairs.join(" ")))
}
