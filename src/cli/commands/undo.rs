//! Pins an earlier revision.

use super::steer::{confirm, following};
use crate::{
    api::{Outcome, RevisionEntry, StaticPodSet, Status},
    cli::{
        changes,
        ending::{Result, refuse},
        output::Format,
        remote::{self, Remote, set_name},
    },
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

fn last_that_worked(status: &Status) -> Option<&RevisionEntry> {
    let latest = status.revisions.last()?;
    status.revisions.iter().rfind(|entry| entry.name != latest.name && entry.outcome == Some(Outcome::Complete))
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
            // The change to undo gave no revision, so the nodes are still on the one before it.
            None if status.refuses_the_spec() => {
                remote::revision(&set, &status.stable_revision.unwrap_or(0).to_string())?
            }
            None => last_that_worked(status).ok_or(format!(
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
            &[following(&set, remote), ("To return to the template:", unpin(&self.set, &remote.flags))],
            format,
        )
    }

    /// Against every revision that a node may run, since any of them may have written data.
    async fn check_secrets(&self, remote: &Remote, set: &StaticPodSet, target: &RevisionEntry) -> Result<()> {
        let (status, earlier) = (set.known(), remote.snapshot(set, &target.name).await?);
        let mut secrets = BTreeSet::new();
        for entry in
            status.revisions_in_use().into_iter().filter(|_| !self.force).filter_map(|number| status.revision(number))
        {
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

pub fn unpin(set: &str, flags: &str) -> String {
    format!(r#"kubectl patch sps {set} --type merge -p '{{"spec":{{"pinnedRevision":null}}}}'{flags}"#)
}
