//! Pins an earlier revision.

use super::{
    status::Remedy,
    steer::{confirm, following},
};
use crate::{
    api::{RevisionEntry, StaticPodSet},
    cli::{
        changes,
        ending::{Result, refuse},
        output::Format,
        remote::{self, Remote, set_name},
    },
    cluster::files,
    revision::{self, Snapshot},
};
use serde_json::json;
use std::collections::BTreeSet;

#[derive(clap::Args)]
pub struct Undo {
    /// The set's name
    #[arg(value_parser = set_name)]
    set: String,
    /// A number or a name from `history` [default: the last that worked]
    #[arg(long, value_name = "N")]
    to_revision: Option<String>,
    /// Go back even to other content of a Secret
    #[arg(long)]
    force: bool,
}

/// The revision that the last change gave. There is none if that was refused, or is not recorded yet.
async fn to_undo<'a>(remote: &Remote, set: &'a StaticPodSet) -> Result<Option<&'a RevisionEntry>> {
    let status = set.known();
    let latest = status.revisions.last().filter(|_| status.refusal.is_none());
    let (Some(entry), None) = (latest, &set.spec.pinned_revision) else { return Ok(latest) };
    let available = match files::inputs(&remote.client, set.pod_namespace(), revision::sources_to_read(set, None)).await
    {
        // Files that the user may not read are taken on trust.
        Err(error) if error.has_code(403) => return Ok(latest),
        read => read?.0,
    };
    let recorded = remote.snapshot(set, &entry.name).await?;
    Ok(latest.filter(|_| Snapshot::take(set, &available).is_ok_and(|applied| applied == recorded)))
}

impl Undo {
    pub async fn run(self, remote: &Remote, format: Option<Format>) -> Result {
        let set = remote.set(&self.set).await?;
        let (status, history) = (set.known(), remote.command(&format!("history {}", self.set)));
        if set.metadata.generation != Some(status.observed_generation) {
            return refuse(format!(
                "the operator has not yet seen the last change to {}; try again when it has",
                self.set
            ));
        }
        let target = match &self.to_revision {
            Some(which) => remote::revision(&set, which)?,
            None => status.last_that_worked(to_undo(remote, &set).await?).ok_or(format!(
                "no earlier revision reached every node; pass --to-revision with one from: {history}"
            ))?,
        };
        let patch = async |now: &StaticPodSet| {
            if now.metadata.generation != set.metadata.generation {
                return refuse(format!("{} has just been changed; look again with: {history}", self.set));
            }
            self.check_secrets(remote, now, target).await?;
            Ok(json!({"spec": {"pinnedRevision": target.name}}))
        };
        let set = remote.change(&self.set, patch).await?;
        let what = format!(
            "going back to revision {} ({}). It is pinned: changes to the template and its files now have no effect.",
            target.number, target.name
        );
        confirm(
            &set,
            &what,
            &[
                following(&set, remote),
                ("Once the template is one that should go out:", Remedy::Unpin.command(&self.set, &remote.flags)),
            ],
            format,
        )
    }

    /// Against every revision that a node may run, since any of them may have written data.
    async fn check_secrets(&self, remote: &Remote, set: &StaticPodSet, target: &RevisionEntry) -> Result<()> {
        if target.only_on_nodes {
            return refuse(format!(
                "revision {} is not stored, because the set was created with a pin to it; to go back, apply its template",
                target.number
            ));
        }
        let (status, earlier) = (set.known(), remote.snapshot(set, &target.name).await?);
        let mut secrets = BTreeSet::new();
        for entry in
            status.revisions_in_use().into_iter().filter(|_| !self.force).filter_map(|number| status.revision(number))
        {
            if entry.only_on_nodes {
                return refuse(format!(
                    "revision {} is not stored, so its Secrets cannot be compared; if it is safe, add --force",
                    entry.number
                ));
            }
            let changes = changes::of_files(Some(&remote.snapshot(set, &entry.name).await?), &earlier);
            secrets.extend(changes.into_iter().filter(|change| change.secret).map(|change| change.what));
        }
        if secrets.is_empty() {
            return Ok(());
        }
        refuse(format!(
            "revision {} has other content in {}. An old encryption key can lock a cluster out of its data. If it is safe, add --force",
            target.number,
            Vec::from_iter(secrets).join(", ")
        ))
    }
}
