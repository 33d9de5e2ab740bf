//! `takeover`: `sets` makes the sets of kubeadm's pods, and this shows, writes or applies them.

mod any_node;
mod sets;
mod tidy;

use super::{
    import::{annotation_commands, as_a_comment},
    status, stop_for,
};
use crate::{
    api::{DEFAULT_NAMESPACE, StaticPodSet},
    cli::{
        consent::Consent,
        ending::{Ending, Result, refuse},
        input::Objects,
        output::{self, Format, Line, Tone},
        remote::Remote,
    },
    cluster::{
        client::{ask, ask_unless},
        listing, views,
    },
};
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kube::{
    Api,
    api::{DynamicObject, Patch, PostParams},
};
use serde_json::json;
use sets::{Draft, KUBEADM_CONFIG, Survey};
use std::{
    fs,
    path::{Path, PathBuf},
};

#[derive(clap::Args)]
pub struct Takeover {
    /// Write each set into a file of this folder
    #[arg(long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
    /// Create the sets one after another, and follow each to its end
    #[arg(long)]
    apply: bool,
    /// Nothing that differs by node is a secret, whatever it looks like
    #[arg(long)]
    not_secret: bool,
    #[command(flatten)]
    consent: Consent,
}

impl Takeover {
    pub async fn run(self, remote: &Remote, format: Option<Format>) -> Result {
        let drafts = match sets::drafts(&self.survey(remote).await?, self.not_secret) {
            Ok(drafts) => drafts,
            Err(obstacles) => return Ok(stop_for(&obstacles)),
        };
        let is_the_output = !self.apply && self.output_dir.is_none();
        let summary = summary(&drafts);
        match is_the_output || format.is_some() {
            true => output::note(&summary.iter().map(|(_, text)| format!("{text}\n")).collect::<String>()),
            false => output::print(summary.iter().map(|(tone, text)| Line::new(*tone, text)))?,
        }
        if is_the_output {
            return print(&drafts, remote, format).map(|()| Ending::Fine);
        }
        if let Some(folder) = &self.output_dir {
            write(&drafts, folder, remote)?;
        }
        if self.apply { self.create(&drafts, remote, format).await } else { Ok(Ending::Fine) }
    }

    async fn survey(&self, remote: &Remote) -> Result<Survey> {
        let client = &remote.client;
        let nodes = ask(Api::<Node>::all(client.clone()).list(&Default::default())).await?;
        let pods = ask(listing::pods_in(client, DEFAULT_NAMESPACE).list(&Default::default())).await?;
        // Files can be made before the operator is installed.
        let is_installed =
            self.apply || ask_unless(404, listing::sets(client).list(&Default::default())).await?.is_some();
        let config_maps = Api::<ConfigMap>::namespaced(client.clone(), DEFAULT_NAMESPACE);
        let kubeadms = ask_unless(404, config_maps.get(KUBEADM_CONFIG)).await?;
        let kubeadms = kubeadms.and_then(|it| it.data?.remove("ClusterConfiguration"));
        Ok(Survey {
            kubeadms: kubeadms.and_then(|text| serde_saphyr::from_str(&text).ok()).unwrap_or_default(),
            nodes: nodes.into_iter().map(views::node).collect(),
            pods: pods.iter().map(|pod| json!(pod)).collect(),
            sets: if is_installed { remote.sets().await? } else { Vec::new() },
        })
    }

    /// Each set exists only once the one before it is Ready, so an interruption leaves a safe state.
    async fn create(&self, drafts: &[Draft], remote: &Remote, format: Option<Format>) -> Result {
        let (api, new) = (listing::sets(&remote.client), || drafts.iter().filter(|draft| !draft.exists));
        let create = async |draft: &Draft, dry_run| -> Result<()> {
            let object: DynamicObject = serde_json::from_value(draft.object.clone()).map_err(|it| it.to_string())?;
            let params = PostParams { dry_run, field_manager: Some("kubectl-staticpod".into()) };
            Ok(ask_unless(409, api.create(&params, &object)).await.map(drop)?)
        };
        for draft in new() {
            create(draft, true).await?;
        }
        if new().next().is_some() {
            self.consent.ask("Take the control plane over? Each pod restarts once, one at a time.")?;
        }
        for draft in drafts {
            for node in draft.nodes.iter().filter(|node| !node.annotations.is_empty()) {
                let patch = Patch::Merge(json!({"metadata": {"annotations": node.annotations}}));
                ask(Api::<Node>::all(remote.client.clone()).patch_metadata(&node.name, &Default::default(), &patch))
                    .await?;
            }
            if !draft.exists {
                create(draft, false).await?;
            }
            let ending = status::follow_to_the_end(remote, draft.name, None, format).await?;
            if ending != Ending::Fine {
                output::note(&format!("Once {} is Ready, the same command carries on.", draft.name));
                return Ok(ending);
            }
        }
        let done = format!("The control plane is taken over. To upgrade it: {}", remote.command("upgrade VERSION"));
        format.map_or_else(|| output::say(&done), |_| Ok(())).map(|()| Ending::Fine)
    }
}

fn summary(drafts: &[Draft]) -> Vec<(Tone, String)> {
    let mut lines = Vec::new();
    for draft in drafts {
        let what = match draft.exists {
            true => "is a set already, and stays as it is".into(),
            false => format!("keeps all that it has on {}", output::count(draft.nodes.len(), "node")),
        };
        lines.push((
            Tone::Strong,
            format!("{} {what}{}", draft.name, if draft.added.is_empty() { "." } else { ", and gets:" }),
        ));
        lines.extend(draft.added.iter().map(|added| (Tone::Good, format!("  + {added}"))));
        lines.extend(draft.notes.iter().map(|note| (Tone::Wary, format!("  {note}"))));
    }
    lines
}

fn text_of(draft: &Draft, remote: &Remote) -> Result<String> {
    Ok(as_a_comment(&annotation_commands(&draft.nodes, &remote.flags)) + &output::yaml(&draft.object)?)
}

fn print(drafts: &[Draft], remote: &Remote, format: Option<Format>) -> Result<()> {
    let commands: Vec<_> = drafts.iter().flat_map(|draft| annotation_commands(&draft.nodes, &remote.flags)).collect();
    if !commands.is_empty() {
        output::note(&format!("The sets need these annotations on their nodes:\n{}", commands.join("\n")));
    }
    output::note(&format!(
        "Nothing was changed. To take the control plane over: {}",
        remote.command("takeover --apply")
    ));
    let items: Vec<_> = drafts.iter().map(|draft| &draft.object).collect();
    format.unwrap_or(Format::Yaml).print(&json!({"apiVersion": "v1", "kind": "List", "items": items}))
}

fn write(drafts: &[Draft], folder: &Path, remote: &Remote) -> Result<()> {
    let mut files = Vec::new();
    for draft in drafts {
        let path = folder.join(format!("{}.yaml", draft.name));
        if !path.exists() {
            files.push((path, text_of(draft, remote)?));
            continue;
        }
        let objects = Objects::read(std::slice::from_ref(&path), DEFAULT_NAMESPACE);
        let is_the_same = |set: &StaticPodSet| {
            set.name() == draft.name
                && serde_json::from_value(draft.object["spec"].clone()).is_ok_and(|it| set.spec == it)
        };
        if !objects.sets.iter().any(|(set, _)| is_the_same(set)) {
            return refuse(format!(
                "{} holds something else, so nothing was written; move it, or name another folder",
                path.display()
            ));
        }
    }
    fs::create_dir_all(folder).map_err(|error| format!("cannot create {}: {error}", folder.display()))?;
    output::write_files(&files)?;
    output::note(&format!(
        "The sets are in {}. Apply kube-apiserver first, and the others once it is Ready.",
        folder.display()
    ));
    Ok(())
}
