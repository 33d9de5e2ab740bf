//! Asks before a command changes a control plane.

use super::ending::{Result, refuse};
use std::io::{self, IsTerminal, Write};

#[derive(clap::Args)]
pub struct Consent {
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

impl Consent {
    pub fn ask(&self, question: &str) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        if !io::stdin().is_terminal() {
            return refuse("nothing was changed, because there is no terminal to ask on; to go ahead, add --yes");
        }
        write!(io::stderr(), "{question} [y/N] ")?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        if ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) {
            Ok(())
        } else {
            refuse("nothing was changed")
        }
    }
}
