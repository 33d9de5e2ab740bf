//! The command line of `static-pod-operator`.

use crate::{api, controller, node};
use clap::Parser;
use std::{
    error::Error,
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

/// Rolls out Kubernetes static pods declaratively and safely.
#[derive(Parser)]
#[command(name = "static-pod-operator", version)]
enum Command {
    /// Run the controller.
    Run(controller::Options),
    /// Carry out one order on this node. The controller runs this in installer pods.
    #[command(hide = true)]
    Install {
        #[arg(long, env = node::ORDER_VARIABLE)]
        order: String,
        #[arg(long, env = node::FALLBACK_VARIABLE)]
        fallback: Option<String>,
    },
    /// Undo a change that is not confirmed in time. Installers run this as a static pod.
    #[command(hide = true)]
    Fallback {
        #[arg(long, env = node::ORDER_VARIABLE)]
        place: String,
        #[arg(long)]
        node: String,
    },
    /// Do nothing until stopped. This is a drain guard's process.
    #[command(hide = true)]
    Guard,
    /// Write the CustomResourceDefinitions into a folder.
    Crds { folder: PathBuf },
}

pub fn operator_main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run(options) => controller::run(options),
        Command::Install { order, fallback } => return node::install(&order, fallback.as_deref()),
        Command::Fallback { place, node } => node::fallback(&place, &node),
        Command::Guard => loop {
            std::thread::park();
        },
        Command::Crds { folder } => write_crds(&folder),
    };
    result.map_or_else(
        |error| {
            eprintln!("static-pod-operator: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn write_crds(folder: &Path) -> Result<(), Box<dyn Error>> {
    for (name, text) in api::crd_files()? {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| fs::write(&path, text))
            .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    }
    Ok(())
}
