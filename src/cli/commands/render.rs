//! The files that one node would get.

use crate::{
    api::{StaticPodSet, names},
    cli::{
        Options,
        ending::{Ending, Result, Trouble, refuse},
        input::{Objects, Severity},
        output::{self, Line, Tone},
    },
    cluster::{client::ask, files, views},
    revision::{self, DigestKey, Facts, Inputs, Revision, SourceKind, manifest_text},
};
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use serde_json::{Value, json};
use std::{
    fs,
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

#[derive(clap::Args)]
pub struct Render {
    /// Sets, with any of their ConfigMaps, Secrets and Nodes; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The node's name
    #[arg(long)]
    node: String,
    /// The node's address
    #[arg(long)]
    ip: Option<std::net::IpAddr>,
    /// A label of the node; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    label: Vec<(String, String)>,
    /// An annotation of the node; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    annotation: Vec<(String, String)>,
    /// Do not ask the cluster for what the files and flags lack
    #[arg(long)]
    offline: bool,
    /// Write the files, Secrets included, into this new folder
    #[arg(long, value_name = "FOLDER", conflicts_with = "output")]
    output_dir: Option<PathBuf>,
}

pub fn pair(text: &str) -> std::result::Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("write KEY=VALUE")
}

#[derive(Default)]
struct FromCluster {
    node: Option<Facts>,
    inputs: Inputs,
    key: Option<DigestKey>,
}

struct File {
    path: PathBuf,
    mode: u32,
    content: Vec<u8>,
    secret: bool,
}

impl Render {
    pub(super) async fn run(self, options: &Options) -> Result {
        let objects = Objects::read(&self.files, &options.connection.default_namespace()).sound()?;
        if objects.sets.is_empty() {
            return refuse("the files hold no StaticPodSet");
        }
        let mut files = Vec::new();
        for (set, document) in &objects.sets {
            let mut known = FromCluster::default();
            if !self.offline
                && let Err(Trouble::Said(why)) = self.ask_cluster(set, &mut known, options).await
            {
                output::note(&format!("note: going on with the files and flags alone (--offline): {why}"));
            }
            known.inputs.extend(objects.inputs_in(set.pod_namespace()).clone());
            let node =
                self.amended(objects.nodes.iter().rfind(|node| node.name == self.node).cloned().or(known.node.take()));
            files.extend(files_of(set, &node, &known).map_err(|message| document.finding(Severity::Error, message))?);
        }
        match (&self.output_dir, options.output) {
            (Some(folder), _) => {
                save(folder, &files).map_err(|error| format!("cannot write to {}: {error}", folder.display()))?;
                output::say(&format!("wrote {} under {}", output::count(files.len(), "file"), folder.display()))?;
            }
            (None, Some(format)) => format.print(&files.iter().map(File::data).collect::<Vec<_>>())?,
            (None, None) => output::print(files.iter().flat_map(File::lines))?,
        }
        Ok(Ending::Fine)
    }

    async fn ask_cluster(&self, set: &StaticPodSet, known: &mut FromCluster, options: &Options) -> Result<()> {
        let client = options.connection.client().await?;
        known.node =
            ask(Api::<Node>::all(client.clone()).get_opt(&self.node)).await?.map(|node| views::node(node).facts);
        known.inputs = files::inputs(&client, set.pod_namespace(), revision::sources_to_read(set, None)).await?.0;
        known.key = files::digest_key(&client).await?;
        if known.node.is_none() {
            output::note(&format!("note: the cluster has no node {}", self.node));
        }
        Ok(())
    }

    fn amended(&self, node: Option<Facts>) -> Facts {
        let mut node = node.unwrap_or(Facts { name: self.node.clone(), ..Facts::default() });
        node.ip = self.ip.map(|ip| ip.to_string()).or(node.ip);
        node.labels.extend(self.label.clone());
        node.annotations.extend(self.annotation.clone());
        node
    }
}

fn files_of(set: &StaticPodSet, node: &Facts, known: &FromCluster) -> std::result::Result<Vec<File>, String> {
    if set.spec.pinned_revision.is_some() {
        return Err(
            "spec.pinnedRevision: nodes get that stored revision; remove the field to render the template".into()
        );
    }
    let key = known.key.clone().unwrap_or_else(|| DigestKey::new(&[]));
    let (revision, live) = revision::wanted(set, None, &known.inputs, &key).map_err(|cause| cause.message)?;
    let content_of = |revision: &Revision| {
        revision
            .content_for(node)
            .map_err(|cause| format!("{}: {cause}, or pass --ip, --label or --annotation", node.name))
    };
    let content = content_of(&revision)?;
    // The digest needs the cluster's key, and the marker is drawn for each attempt.
    let digest = if known.key.is_some() { &content.digest } else { "DIGEST" };
    let manifest = manifest_text(revision.blueprint.pod(digest, &content.values), "MARKER");
    let mut files =
        vec![File { path: set.manifest_path().into(), mode: 0o600, content: manifest.into(), secret: false }];
    for (revision, folder) in [(Some(&revision), names::volumes(digest)), (live.as_ref(), names::LIVE.into())] {
        let Some(revision) = revision else { continue };
        for file in revision.blueprint.files(&content_of(revision)?.values).map_err(|cause| cause.message)? {
            let (path, secret) =
                (names::home(set.name()).join(&folder).join(file.path), file.source.kind == SourceKind::Secret);
            files.push(File { path, mode: file.mode, content: file.content.into(), secret });
        }
    }
    Ok(files)
}

/// The folder is new and private, as a set's is on a node.
fn save(folder: &Path, files: &[File]) -> io::Result<()> {
    fs::DirBuilder::new().mode(0o700).create(folder)?;
    for file in files {
        let path = folder.join(file.path.strip_prefix("/").unwrap_or(&file.path));
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::File::options().write(true).create_new(true).mode(0o600).open(&path)?.write_all(&file.content)?;
        fs::set_permissions(&path, fs::Permissions::from_mode(file.mode))?;
    }
    Ok(())
}

impl File {
    fn text(&self) -> Option<&str> {
        str::from_utf8(&self.content).ok().filter(|_| !self.secret)
    }

    fn data(&self) -> Value {
        json!({"path": self.path, "mode": self.mode, "secret": self.secret, "text": self.text()})
    }

    fn lines(&self) -> Vec<Line> {
        let head = Line::new(Tone::Strong, &format!("==> {} (mode {:04o})", self.path.display(), self.mode));
        let hidden = format!("({}; --output-dir writes it)", if self.secret { "from a Secret" } else { "not text" });
        let body = self.text().unwrap_or(&hidden).split_terminator('\n').map(|line| Line::new(Tone::Plain, line));
        [head].into_iter().chain(body).collect()
    }
}
