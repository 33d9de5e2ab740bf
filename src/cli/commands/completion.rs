//! Completion: for the program by its own name, and through kubectl, which asks `kubectl_complete-staticpod`.

use crate::cli::{
    Arguments, Options,
    ending::{Ending, Result},
    output,
    remote::Remote,
};
use clap::{Arg, CommandFactory, FromArgMatches};
use clap_complete::Shell;

const HELP: &str = "To complete `kubectl staticpod` in any shell that has kubectl's own completion,
put the script for `kubectl` in your PATH:
    kubectl staticpod completion kubectl >kubectl_complete-staticpod
    chmod +x kubectl_complete-staticpod";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Completion {
    #[arg(value_parser = ["kubectl", "bash", "zsh", "fish", "powershell", "elvish"])]
    shell: String,
}

impl Completion {
    pub fn run(self) -> Result {
        let mut script = Vec::new();
        match self.shell.parse::<Shell>() {
            Ok(shell) => clap_complete::generate(shell, &mut Arguments::command(), "kubectl-staticpod", &mut script),
            Err(_) => script.extend(b"#!/bin/sh\nexec kubectl-staticpod __complete -- \"$@\"\n"),
        }
        output::plain(&String::from_utf8_lossy(&script)).map(|()| Ending::Fine)
    }
}

/// The last word is the one being typed. The last line tells kubectl whether to offer files.
pub async fn answer(words: &[String]) -> Result {
    let (typed, done) = words.split_last().map_or(("", words), |(typed, done)| (typed, done));
    let candidates = candidates(done, typed).await;
    let lines: String =
        candidates.iter().flatten().filter(|word| word.starts_with(typed)).map(|word| format!("{word}\n")).collect();
    output::plain(&format!("{lines}:{}\n", if candidates.is_some() { 4 } else { 0 })).map(|()| Ending::Fine)
}

/// None for a file's name.
async fn candidates(done: &[String], typed: &str) -> Option<Vec<String>> {
    let mut root = Arguments::command().ignore_errors(true);
    root.build();
    let matches = root.clone().try_get_matches_from([String::new()].iter().chain(done)).ok()?;
    let (command, given) = matches
        .subcommand()
        .and_then(|(name, given)| Some((root.find_subcommand(name)?, given)))
        .unwrap_or((&root, &matches));
    let flag = |argument: &Arg| argument.get_long().map(|long| format!("--{long}"));
    if typed.starts_with('-') {
        return Some(command.get_arguments().filter_map(flag).collect());
    }
    let awaits_value = |argument: &&Arg| {
        let spellings = [flag(argument), argument.get_short().map(|short| format!("-{short}"))];
        argument.get_action().takes_values() && spellings.iter().flatten().any(|spelling| done.last() == Some(spelling))
    };
    let is_open = |argument: &&Arg| {
        !given.contains_id(argument.get_id().as_str())
            || argument.get_num_args().is_some_and(|count| count.max_values() > 1)
    };
    let Some(argument) = command.get_arguments().find(awaits_value).or(command.get_positionals().find(is_open)) else {
        return Some(
            command.get_subcommands().filter(|each| !each.is_hide_set()).map(|each| each.get_name().into()).collect(),
        );
    };
    let set = given.try_get_one::<String>("set").ok().flatten();
    match argument.get_id().as_str() {
        "files" | "kubeconfig" | "output_dir" => None,
        what @ ("set" | "node" | "nodes" | "a" | "b" | "to_revision") => {
            Some(from_cluster(&Options::from_arg_matches(given).ok()?, what, set).await.unwrap_or_default())
        }
        _ => Some(argument.get_possible_values().iter().map(|value| value.get_name().into()).collect()),
    }
}

async fn from_cluster(options: &Options, what: &str, set: Option<&String>) -> Result<Vec<String>> {
    let remote = Remote::connect(&options.connection).await?;
    let Some(name) = set else {
        return Ok(remote.sets().await?.iter().filter(|_| what == "set").map(|set| set.name().into()).collect());
    };
    let status = remote.set(name).await?.status.unwrap_or_default();
    Ok(match what {
        "node" | "nodes" => status.nodes.into_iter().map(|node| node.name).collect(),
        _ => status.revisions.iter().map(|entry| entry.number.to_string()).collect(),
    })
}
