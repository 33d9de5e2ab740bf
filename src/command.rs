//! The command line of `static-pod-operator`.

use crate::{api, controller, node};
use clap::Parser;
use std::{
    error::Error,
    fs,
    net::IpAddr,
    path::{Path, PathBuf},
    process::ExitCode,
};
use tokio::signal::unix::{SignalKind, signal};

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
    /// Say whether this node can run a second pod. It runs first in a rehearsal and in a surge.
    #[command(hide = true)]
    Preflight {
        #[arg(long, env = node::ORDER_VARIABLE)]
        needs: String,
    },
    /// Say whether one of the processes on a shared port answers. This is a probe in a surge.
    #[command(hide = true)]
    Prove {
        whose: node::Whose,
        #[arg(long, env = node::ORDER_VARIABLE)]
        needs: String,
        #[arg(long, env = node::NODE_ADDRESS_VARIABLE)]
        address: IpAddr,
    },
    /// Choose which process gets a shared port's connections. It runs beside that probe.
    #[command(hide = true)]
    Steer {
        #[arg(long, env = node::ORDER_VARIABLE)]
        needs: String,
    },
    /// Ask this node's etcd member about its cluster, and take a snapshot if one is ordered.
    #[command(hide = true)]
    Ask {
        #[arg(long, env = node::ORDER_VARIABLE)]
        question: String,
    },
    /// Renew this node's expired certificates with no API, and restart what holds the old ones. Run it as root.
    Rescue(node::Rescue),
    /// Examine or renew the certificates of a set's pod on this node.
    #[command(hide = true)]
    Certificates {
        #[arg(long, env = node::ORDER_VARIABLE)]
        order: String,
    },
    /// Print the saved log of a set's pod that failed on this node.
    #[command(hide = true)]
    Print { set: String },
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
        Command::Preflight { needs } => node::preflight(&needs),
        Command::Prove { whose, needs, address } => node::prove(whose, &needs, address),
        Command::Steer { needs } => node::steer(&needs),
        Command::Ask { question } => node::ask(&question),
        Command::Rescue(options) => node::rescue(&options),
        Command::Certificates { order } => node::attend_to_certificates(&order),
        Command::Print { set } => node::print(&set).map_err(Into::into),
        Command::Guard => await_the_end(),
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

/// A container's first process ignores a signal that it has no handler for.
#[tokio::main(flavor = "current_thread")]
async fn await_the_end() -> Result<(), Box<dyn Error>> {
    signal(SignalKind::terminate())?.recv().await;
    Ok(())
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
