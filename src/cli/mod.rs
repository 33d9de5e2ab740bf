//! `kubectl staticpod`. Each of `commands` stands on the other modules here, and those on none of them.

mod changes;
mod commands;
mod connection;
mod consent;
mod ending;
mod input;
mod output;
mod remote;

#[cfg(test)]
pub use commands::{Advice, Remedy, advice};

use crate::cluster::client::PATIENCE;
use clap::Parser;
use connection::Connection;
use ending::Trouble;
use output::Format;
use std::process::ExitCode;

/// Follows, steers and checks StaticPodSets.
#[derive(Parser)]
#[command(name = "kubectl-staticpod", bin_name = "kubectl staticpod", version)]
struct Arguments {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
struct Options {
    /// Print data in place of text
    #[arg(short, long, global = true, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    connection: Connection,
}

pub fn plugin_main() -> ExitCode {
    let Arguments { command, options } = Arguments::parse();
    let work = PATIENCE.scope(options.connection.request_timeout, command.run(&options));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.map_err(Trouble::from).and_then(|runtime| runtime.block_on(work)) {
        Ok(ending) => ExitCode::from(ending as u8),
        // What a shell gives for a program that its pipe has ended.
        Err(Trouble::PipeClosed) => ExitCode::from(141),
        Err(Trouble::Said(message)) => {
            output::note(&format!("error: {message}"));
            ExitCode::from(2)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_line_in_the_manual_parses() {
        let pages = std::fs::read_dir("docs").unwrap().map(|entry| entry.unwrap().path()).chain(["README.md".into()]);
        let manual: String = pages.map(|page| std::fs::read_to_string(page).unwrap()).collect();
        let lines =
            manual.split("kubectl staticpod ").skip(1).filter_map(|rest| rest.split(['\n', '`', '>', '|']).next());
        let lines: Vec<_> = lines.collect();
        assert!(lines.len() > 20);
        for line in lines {
            let words = ["kubectl-staticpod".into()].into_iter().chain(shlex::split(line).unwrap());
            let error = Arguments::try_parse_from(words).err().filter(clap::Error::use_stderr);
            assert!(error.is_none(), "{line}: {}", error.unwrap());
        }
    }
}
