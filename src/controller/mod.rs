//! The operator in the cluster. It observes, asks the planner, and does as it is told.

mod admission;
mod api;
mod cache;
mod guards;
mod health;
mod kubernetes;
mod lease;
mod metrics;
mod observe;
mod planning;
mod pods;
mod publish;
mod reconcile;
mod refusals;
mod store;
mod supervisor;
mod tables;
mod tallies;
mod wanted;
mod watches;
mod workers;

#[cfg(test)]
pub use {
    api::{Api, Kind, Object, Verb},
    cache::{Cache, Shared as SharedCache, Stamp},
    reconcile::{Next, Reconciler},
    tables::{CONFIG_MAPS, NODES, PODS, SECRETS, SETS, Watched},
    workers::Image,
};

use crate::{api::names, cluster::client, revision::DigestKey};
use cache::Shared;
use kubernetes::{Kubernetes, entropy};
use std::{error::Error, net::SocketAddr, sync::Arc, time::Instant};
use tokio::signal::unix::{SignalKind, signal};

#[derive(clap::Args)]
pub struct Options {
    /// The namespace for installer pods, revisions and the Lease.
    #[arg(long, env = "POD_NAMESPACE", default_value = names::OPERATOR)]
    namespace: String,
    /// The operator's own pod, whose image and pull secrets the installers take.
    #[arg(long, env = "POD_NAME", required_unless_present = "installer_image")]
    pod: Option<String>,
    /// The installers' image, for a controller that runs outside the cluster.
    #[arg(long)]
    installer_image: Option<String>,
    /// Where to serve /healthz, /readyz and /metrics.
    #[arg(long, default_value = "0.0.0.0:8080")]
    listen: SocketAddr,
    /// One of error, warn, info, debug and trace.
    #[arg(long, default_value = "info")]
    log_level: tracing::Level,
    /// How to write the log.
    #[arg(long, value_enum, default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

/// What every set's reconciler needs.
pub struct Context<A> {
    pub api: A,
    pub namespace: String,
    pub image: workers::Image,
    pub key: DigestKey,
    pub shared: Arc<Shared>,
}

pub fn run(options: Options) -> Result<(), Box<dyn Error>> {
    use tracing_subscriber::{filter::Targets, prelude::*};
    // Libraries stay quiet at any level: kube logs the bodies that it cannot parse, Secrets too.
    let filter = Targets::new().with_target(env!("CARGO_CRATE_NAME"), options.log_level);
    let log = tracing_subscriber::fmt::layer().with_target(false);
    let log = match options.log_format {
        LogFormat::Text => log.boxed(),
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).boxed(),
    };
    tracing_subscriber::registry().with(log).with(filter).init();
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(serve(options))
}

async fn serve(options: Options) -> Result<(), Box<dyn Error>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let listener = tokio::net::TcpListener::bind(options.listen).await;
    let listener = listener.map_err(|error| {
        format!("cannot listen on {}: {error}; choose another address with --listen", options.listen)
    })?;
    let client = client::connect().await?;
    let shared = Arc::new(Shared::default());
    let identity = options.pod.clone().unwrap_or_else(|| format!("process-{:08x}", entropy() as u32));
    let lease = lease::Elector::new(client.clone(), &options.namespace, identity);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "starting");

    let lead = async {
        let image = client::persist("read the operator's own pod", || workers::Image::of(&client, &options)).await;
        let key = client::persist("read the digest key", || store::digest_key(&client)).await;
        let context = Context {
            api: Kubernetes { client: client.clone(), started: Instant::now() },
            namespace: options.namespace.clone(),
            image,
            key,
            shared: shared.clone(),
        };
        futures::join!(lease.campaign(&shared), supervisor::supervise(Arc::new(context)));
    };
    tokio::select! {
        result = health::serve(listener, shared.clone()) => result?,
        () = watches::watch_all(&client, &options.namespace, &shared) => {}
        () = lead => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    lease.resign().await;
    Ok(())
}
