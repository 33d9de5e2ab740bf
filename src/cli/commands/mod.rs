//! The commands. The doc comments are their help.

mod certs;
mod completion;
mod diff;
mod history;
mod import;
mod lint;
mod logs;
mod preview;
mod render;
mod status;
mod steer;
mod takeover;
mod undo;
mod upgrade;

#[cfg(test)]
pub use status::{Advice, Remedy, advice};

use super::{
    Options,
    ending::{Ending, Result},
    output,
    remote::{Remote, set_name},
};
use std::path::PathBuf;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Follow a rollout until it ends, or list the sets
    #[command(
        after_help = "Exits with 0 if the set is Ready, 1 if it is Degraded, 3 if it is held,\n4 if it has not ended, and 2 if the command itself fails."
    )]
    Status(status::Status),
    /// Print the output of the check, the rehearsal or the pod that failed
    Logs(logs::Logs),
    /// List a set's revisions
    History(OneSet),
    /// Show what a revision changed, or what a file would
    #[command(after_help = "Exits with 0 if nothing differs, 1 if something does, and 2 if it cannot tell.")]
    Diff(diff::Diff),
    /// Go back to an earlier revision, files included
    Undo(undo::Undo),
    /// Restart the pods, within the budget
    Restart(steer::Request),
    /// Try a failed revision, pull or installer again now
    Retry(steer::Request),
    /// Replace a manifest that was edited or deleted on a node
    Overwrite(steer::Request),
    /// List the certificates that the pods use, and when they end
    #[command(after_help = "Exits with 1 if one is near its end and needs a person.")]
    Certs(certs::Certs),
    /// Renew the certificates on the nodes now, one node at a time
    Renew(steer::Request),
    /// Start nothing new
    Pause(OneSet),
    /// Go on after a pause
    Resume(OneSet),
    /// Leave nodes alone, and go on without them
    Skip(steer::Nodes),
    /// Take skipped nodes back
    Unskip(steer::Nodes),
    /// Make safe sets of a kubeadm control plane
    #[command(
        after_help = "With --apply it exits as `status` does. It exits with 1 if one set cannot express the nodes."
    )]
    Takeover(takeover::Takeover),
    /// Give the control plane another version of Kubernetes, with a way back
    #[command(after_help = "It exits as `status` does, and with 1 if a check stands in the way.")]
    Upgrade(upgrade::Upgrade),
    /// Turn manifests or mirror pods into a set that adopts them
    Import(import::Import),
    /// Check sets, with no cluster
    #[command(after_help = "Exits with 1 if there is an error. A warning alone gives 0.")]
    Lint {
        /// YAML or JSON; - is standard input
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Show the files that a node would get
    Render(render::Render),
    /// Print a script for completion in a shell
    Completion(completion::Completion),
    #[command(name = "__complete", hide = true, disable_help_flag = true)]
    Complete {
        #[arg(last = true)]
        words: Vec<String>,
    },
}

#[derive(clap::Args)]
pub struct OneSet {
    /// The set's name
    #[arg(value_parser = set_name)]
    set: String,
}

impl Command {
    pub(super) async fn run(self, options: &Options) -> Result {
        let (remote, format) = (async || Remote::connect(&options.connection).await, options.output);
        match self {
            Self::Status(status) => status.run(&remote().await?, format).await,
            Self::Logs(logs) => logs.run(&remote().await?, format).await,
            Self::History(OneSet { set }) => history::run(&remote().await?, &set, format).await,
            Self::Diff(diff) => diff.run(&remote().await?, options).await,
            Self::Undo(undo) => undo.run(&remote().await?, format).await,
            Self::Restart(request) => request.send("restart", &remote().await?, format).await,
            Self::Retry(request) => request.send("retry", &remote().await?, format).await,
            Self::Overwrite(request) => request.send("overwrite", &remote().await?, format).await,
            Self::Certs(certs) => certs.run(&remote().await?, format).await,
            Self::Renew(request) => certs::renew(request, &remote().await?, format).await,
            Self::Pause(OneSet { set }) => steer::pause(&set, true, &remote().await?, format).await,
            Self::Resume(OneSet { set }) => steer::pause(&set, false, &remote().await?, format).await,
            Self::Skip(nodes) => nodes.skip(true, &remote().await?, format).await,
            Self::Unskip(nodes) => nodes.skip(false, &remote().await?, format).await,
            Self::Takeover(takeover) => takeover.run(&remote().await?, format).await,
            Self::Upgrade(upgrade) => upgrade.run(options).await,
            Self::Import(import) => import.run(options).await,
            Self::Lint { files } => lint::run(&files, options),
            Self::Render(render) => render.run(options).await,
            Self::Completion(completion) => completion.run(),
            Self::Complete { words } => completion::answer(&words).await,
        }
    }
}

fn stop_for(obstacles: &[String]) -> Ending {
    output::note(&format!("error: nothing was changed, because:\n  {}", obstacles.join("\n  ")));
    Ending::NotFine
}
