//! A set's revisions.

use crate::{
    api::{ConditionType, Outcome, RevisionEntry, Status, Time},
    cli::{
        changes::{self, Change},
        ending::{Ending, Result, Trouble},
        output::{self, Format, Tone},
        remote::Remote,
    },
};
use serde::Serialize;

#[derive(Serialize)]
struct Row<'a> {
    number: u32,
    name: &'a str,
    version: Option<&'a str>,
    created: Time,
    outcome: &'static str,
    pinned: bool,
    nodes: Vec<&'a str>,
    /// Against the revision listed before it. None if either cannot be read.
    changes: Option<Vec<String>>,
}

fn outcome(entry: &RevisionEntry, status: &Status) -> (Tone, &'static str) {
    match entry.outcome {
        Some(Outcome::Complete) => (Tone::Good, "Complete"),
        Some(Outcome::Failed) => (Tone::Bad, "Failed"),
        None if Some(entry.number) != status.latest_revision => (Tone::Plain, "Overtaken"),
        None if status.is(ConditionType::Progressing) => (Tone::Busy, "RollingOut"),
        None => (Tone::Wary, "Held"),
    }
}

pub async fn run(remote: &Remote, name: &str, format: Option<Format>) -> Result {
    let set = remote.set(name).await?;
    let status = set.known();
    let (mut rows, mut before, mut unread) = (Vec::new(), None, None);
    for entry in &status.revisions {
        let snapshot = remote.snapshot(&set, &entry.name).await.map_err(|trouble| unread = Some(trouble)).ok();
        let changes =
            before.as_ref().zip(snapshot.as_ref()).map(|(old, new)| changes::between(Some(old), new)).transpose()?;
        let on_it = status.nodes.iter().filter(|node| node.revision_in_place() == Some(entry.number));
        rows.push(Row {
            number: entry.number,
            name: &entry.name,
            version: entry.version.as_deref(),
            created: entry.created,
            outcome: outcome(entry, status).1,
            pinned: Some(entry.number) == status.latest_revision
                && set.spec.pinned_revision.as_ref() == Some(&entry.name),
            nodes: on_it.map(|node| node.name.as_str()).collect(),
            changes: changes.map(|changes| changes.iter().map(Change::summary).collect()),
        });
        before = snapshot;
    }
    if let Some(Trouble::Said(why)) = unread {
        output::note(&format!("note: some changes are not shown: {why}"));
    }
    if let Some(format) = format {
        return format.print(&rows).map(|()| Ending::Fine);
    }
    let cells = rows.iter().zip(&status.revisions).map(|(row, entry)| {
        let nodes = match row.nodes.len() {
            0 => "-".into(),
            1 | 2 => row.nodes.join(","),
            count if count == status.nodes.len() => format!("all {count}"),
            count => output::count(count, "node"),
        };
        let earlier = rows.iter().rfind(|earlier| earlier.name == row.name && earlier.number < row.number);
        let notes = [earlier.map(|earlier| format!("back to {}", earlier.number)), row.pinned.then(|| "pinned".into())];
        let changes: Vec<_> =
            notes.into_iter().flatten().chain(row.changes.clone().unwrap_or(vec!["-".into()])).collect();
        let plain = |text| (Tone::Plain, text);
        let outcome = (outcome(entry, status).0, row.outcome.into());
        [
            plain(row.number.to_string()),
            plain(output::span(row.created, Time::now())),
            outcome,
            plain(nodes),
            plain(changes.join("; ")),
        ]
    });
    output::print(output::table(["REVISION", "AGE", "OUTCOME", "NODES", "CHANGES"], cells)).map(|()| Ending::Fine)
}
