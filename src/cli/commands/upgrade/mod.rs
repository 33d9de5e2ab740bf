//! `upgrade`: it checks, and then edits the sets all at once. The operator keeps their order.

mod checks;
mod files;
mod plan;
mod pulls;
mod words;

use super::{status, stop_for};
use crate::{
    api::{Program, StaticPodSet, Version, names::UPGRADED_FROM},
    cli::{
        Options,
        connection::quoted,
        consent::Consent,
        ending::{Ending, Result, refuse},
        output::{self, Format, Line},
        remote::Remote,
    },
};
use files::Files;
use plan::{Component, Goal, Plan, Step};
use serde_json::json;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("goal").required(true)))]
pub struct Upgrade {
    /// The version of Kubernetes, such as 1.34.3. A new minor version acts as the old one until --finalize
    #[arg(id = "to", group = "goal", value_name = "VERSION", value_parser = version)]
    version: Option<String>,
    /// Go back to the version before the last upgrade
    #[arg(long, group = "goal")]
    undo: bool,
    /// End the emulation of the old minor version, and with it the way back
    #[arg(long, group = "goal")]
    finalize: bool,
    /// Edit the sets in this folder's files, and not those in the cluster
    #[arg(short, long, value_name = "DIR")]
    filename: Option<PathBuf>,
    /// Print the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    consent: Consent,
}

/// It becomes an image's tag.
fn version(text: &str) -> std::result::Result<String, String> {
    let is_a_tag = text.len() < 100 && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    let is_plain = |version: &Version| {
        let suffix = text.strip_prefix('v').unwrap_or(text).strip_prefix(&version.to_string());
        suffix.is_some_and(|it| it.is_empty() || (it.starts_with(['-', '_']) && it.len() > 1))
    };
    let whole = Program::ApiServer.version_in(text).filter(|it| it.patch.is_some() && is_a_tag && is_plain(it));
    whole.map(|_| text.into()).ok_or("write a whole version of Kubernetes, such as 1.34.3".into())
}

fn show(lines: Vec<Line>, format: Option<Format>) -> Result<()> {
    format.map_or_else(|| output::print(lines), |_| Ok(()))
}

impl Upgrade {
    pub(super) async fn run(self, options: &Options) -> Result {
        let (connection, format) = (&options.connection, options.output);
        let files = self.filename.as_deref().map(Files::read).transpose()?;
        let remote = if files.is_none() || connection.is_configured()? {
            Some(Remote::connect(connection).await?)
        } else {
            None
        };
        let sets = if let Some(remote) = &remote { remote.sets().await? } else { Vec::new() };
        let components = match &files {
            Some(files) => {
                Component::all_in(&files.objects(), "name the folder that holds the sets of all three components")?
            }
            None => Component::all_in(
                &Vec::from_iter(sets.iter().map(|set| json!(set))),
                "`kubectl staticpod takeover` makes the sets",
            )?,
        };
        let goal = self.version.clone().map_or(if self.undo { Goal::Undo } else { Goal::Finalize }, Goal::Version);
        let hindrance = checks::hindrance(&components, remote.as_ref()).await;
        let plan = match plan::plan(&components, &goal, hindrance, &self.flags(options)) {
            Ok(plan) => plan,
            Err(why) => return Ok(stop_for(&[why])),
        };
        let amended = files.as_ref().map(|files| files.amended(&plan)).transpose()?;
        format.map_or_else(|| output::print(words::of_the_plan(&plan)), |format| format.print(&plan))?;

        if files.is_some() {
            checks::of_the_files(&plan, remote.as_ref().map(|_| &sets[..])).iter().for_each(|it| output::note(it));
        }
        let obstacles = self.obstacles(&plan, &sets, remote.as_ref()).await?;
        match (amended, &remote) {
            _ if !obstacles.is_empty() => Ok(stop_for(&obstacles)),
            (None, Some(remote)) if !self.dry_run => self.in_the_cluster(&plan, remote, format).await,
            (Some(amended), _) if !self.dry_run => self.in_the_files(&plan, &amended, options),
            _ => {
                output::note("This was a dry run. Nothing was changed, and so no image was pulled.");
                Ok(Ending::Fine)
            }
        }
    }

    /// What a suggested command needs to work on the same files and the same cluster.
    fn flags(&self, options: &Options) -> String {
        let folder = self.filename.iter().map(|folder| format!(" -f {}", quoted(&folder.display().to_string())));
        folder.collect::<String>() + &options.connection.flags()
    }

    async fn obstacles(&self, plan: &Plan, sets: &[StaticPodSet], remote: Option<&Remote>) -> Result<Vec<String>> {
        let Some(remote) = remote else { return Ok(Vec::new()) };
        let obstacles = [checks::of_health(plan, sets, remote), checks::of_skew(plan, sets, remote).await?].concat();
        // A node that is down must not keep the others from going back.
        if !obstacles.is_empty() || self.dry_run || plan.goes_back() {
            return Ok(obstacles);
        }
        pulls::failures(plan, sets, remote).await
    }

    fn in_the_files(&self, plan: &Plan, amended: &[(&Path, String)], options: &Options) -> Result {
        if plan.is_for_good() {
            self.consent.ask("Edit the files all the same?")?;
        }
        output::write_files(amended)?;
        amended.iter().for_each(|(path, _)| output::note(&format!("edited {}", path.display())));
        output::note(if amended.is_empty() {
            "The files have that already."
        } else {
            "Apply them together. The operator keeps their order."
        });
        show(words::of_what_is_left(plan, &self.flags(options)), options.output).map(|()| Ending::Fine)
    }

    async fn in_the_cluster(&self, plan: &Plan, remote: &Remote, format: Option<Format>) -> Result {
        if plan.edits().next().is_some() {
            self.consent.ask("Go ahead?")?;
        }
        for step in plan.edits() {
            edit(step, remote).await?;
        }
        output::note("The operator carries on if this command ends. Run it again to follow the rest.");
        let can_go_back = self.version.is_some() && plan.no_way_back.is_none();
        let undo = can_go_back.then(|| remote.command("upgrade --undo"));
        let mut pinned = Vec::new();
        for Step { set: name, to, .. } in &plan.steps {
            let ending = status::follow_to_the_end(remote, name, undo.as_deref(), format).await?;
            if ending != Ending::Fine {
                let way_back = undo.map(|undo| format!(" To take it all back: {undo}")).unwrap_or_default();
                output::note(&format!("It goes no further until {name} is Ready.{way_back}"));
                return Ok(ending);
            }
            let set = remote.set(name).await?;
            if set.known().revisions.last().and_then(|latest| latest.runs) != Some(*to) {
                output::note(&format!(
                    "error: {name} does not run {to}, because someone has changed its set meanwhile"
                ));
                return Ok(Ending::NotFine);
            }
            pinned.extend(set.spec.pinned_revision.is_some().then_some(name));
        }
        for name in pinned {
            let unpin = status::Remedy::Unpin.command(name, &remote.flags);
            output::note(&format!(
                "warning: {name} is still pinned, so later edits have no effect. To end that: {unpin}"
            ));
        }
        let reached = plan.steps.first().map(|step| format!("The control plane runs {}.", step.to));
        let lines = output::paragraph(output::Tone::Good, &reached.unwrap_or_default());
        show([lines, words::of_what_is_left(plan, &remote.flags)].concat(), format).map(|()| Ending::Fine)
    }
}

async fn edit(Step { set, before, after, .. }: &Step, remote: &Remote) -> Result<()> {
    let patch = async |now: &StaticPodSet| {
        if json!(now.spec) != before["spec"] {
            return refuse(format!("{set} has just been changed by someone else; run this command again"));
        }
        let (spec, origin) = (&after["spec"], &after["metadata"]["annotations"][UPGRADED_FROM]);
        let pod = json!({"containers": spec["template"]["spec"]["containers"]});
        Ok(
            json!({"metadata": {"annotations": {UPGRADED_FROM: origin}}, "spec": {"version": spec["version"], "template": {"spec": pod}}}),
        )
    };
    remote.change(set, patch).await.map(drop)
}
