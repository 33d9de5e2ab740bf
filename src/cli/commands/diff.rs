//! Compares two stored revisions. `preview` compares a file with the cluster.

use super::preview;
use crate::cli::{
    Options, changes,
    ending::{Ending, Result},
    output,
    remote::{self, Remote, set_name},
};
use serde_json::json;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Diff {
    /// The set's name
    #[arg(value_parser = set_name, required_unless_present = "files", conflicts_with = "files")]
    set: Option<String>,
    /// The older revision [default: the one before B]
    a: Option<String>,
    /// The newer revision [default: the latest]
    b: Option<String>,
    /// Sets, ConfigMaps and Secrets as they would be applied; - is standard input
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
}

impl Diff {
    pub(super) async fn run(self, remote: &Remote, options: &Options) -> Result {
        let Some(name) = self.set else { return preview::run(remote, &self.files, options).await };
        let set = remote.set(&name).await?;
        let status = set.known();
        let chosen = |which: Option<String>| which.map(|which| remote::revision(&set, &which)).transpose();
        let to = chosen(self.b)?.or(status.revisions.last()).ok_or(format!("{name} has no revision yet"))?;
        let from = chosen(self.a)?.or(status.revisions.iter().rfind(|entry| entry.number < to.number));
        let old = match from {
            Some(from) => Some(remote.snapshot(&set, &from.name).await?),
            None => None,
        };
        let changes = changes::between(old.as_ref(), &remote.snapshot(&set, &to.name).await?)?;
        let (from, to) = (from.map(|from| from.number), to.number);
        match options.output {
            Some(format) => format.print(&json!({"set": name, "from": from, "to": to, "changes": changes}))?,
            None => {
                let (from, to) =
                    (from.map_or("nothing".into(), |from| format!("revision {from}")), format!("revision {to}"));
                output::print(changes.iter().flat_map(|change| change.lines(&from, &to)))?;
            }
        }
        Ok(if changes.is_empty() { Ending::Fine } else { Ending::NotFine })
    }
}
