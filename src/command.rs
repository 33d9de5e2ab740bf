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
    },
    /// Write the CustomResourceDefinitions into a folder.
    Crds { folder: PathBuf },
}

pub fn operator_main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run(options) => controller::run(options),
        Command::Install { order } => return node::run(&order),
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
