//! Prints what the run that failed has printed. That comes from a pod's log, with the user's own rights.

use crate::{
    api::{Job, NodeStatus, Output, Reason, Run, StaticPodSet, names},
    cli::{
        ending::{Ending, Result, refuse},
        output::{self, Format},
        remote::{Remote, set_name},
    },
    cluster::client::{self, ask},
};
use futures::AsyncReadExt;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::{Api, api::LogParams};
use serde::Serialize;
use std::time::Duration;

const MOST_LINES: i64 = 2000;
/// A pod that has failed is on its way back for a few seconds, and its log is then brought from the node.
const ROUNDS: u32 = 60;
const PAUSE: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Logs {
    /// The set's name
    #[arg(value_parser = set_name)]
    set: String,
    /// [default: the first node on which something has failed]
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
}

#[derive(Serialize)]
struct Printed {
    set: String,
    node: String,
    /// Which run it is of.
    of: String,
    output: String,
}

/// A pod whose log has the output.
struct Source {
    namespace: String,
    pod: String,
    of: String,
    /// It prints a file, and then ends.
    is_saved: bool,
}

impl Logs {
    pub(super) async fn run(self, remote: &Remote, format: Option<Format>) -> Result {
        for _ in 0..ROUNDS {
            let set = remote.set(&self.set).await?;
            let node = self.chosen(&set, remote)?;
            if let Some(source) = source(&set, node, remote)
                && let Some(output) = read(remote, &set, &source).await?
            {
                let printed = Printed { set: self.set, node: node.name.clone(), of: source.of, output };
                return printed.show(format).map(|()| Ending::Fine);
            }
            tokio::time::sleep(PAUSE).await;
        }
        let file = names::home(&self.set).join("saved").join(names::UNDONE_LOG);
        let status = remote.command(&format!("status {}", self.set));
        refuse(format!(
            "the log has not been brought from the node, where it is {}; see why with: {status}",
            file.display()
        ))
    }

    fn chosen<'a>(&self, set: &'a StaticPodSet, remote: &Remote) -> Result<&'a NodeStatus> {
        let (name, nodes) = (&self.set, &set.known().nodes);
        if let Some(stranger) = self.node.as_ref().filter(|node| set.known().node(node).is_none()) {
            return refuse(format!(
                "{stranger} is not a node of {name}; see: {}",
                remote.command(&format!("status {name}"))
            ));
        }
        let is_unready =
            |node: &NodeStatus| node.problem.as_ref().is_some_and(|it| it.cause.reason == Reason::PodNotReady);
        let has_failed = |node: &&NodeStatus| node.output.is_some() || node.tryout().is_some() || is_unready(node);
        let asked = nodes.iter().filter(|node| self.node.as_ref().is_none_or(|name| *name == node.name));
        asked.filter(has_failed).min_by_key(|node| (node.failure.is_none(), node.output.is_none())).ok_or_else(|| {
            let (place, node) =
                self.node.as_ref().map_or((String::new(), "NODE"), |node| (format!(" on {node}"), node));
            let running = format!(
                "kubectl logs --namespace {} {}{}",
                set.pod_namespace(),
                names::mirror_pod(name, node),
                remote.flags
            );
            format!("no failed run of {name} is on record{place}; for the pod that runs, use: {running}").into()
        })
    }
}

/// `None` while it is about to be another.
fn source(set: &StaticPodSet, node: &NodeStatus, remote: &Remote) -> Option<Source> {
    let worker = |role: &str, job: &Job, of: String, is_saved: bool| {
        let pod = names::worker_pod(role, set.name(), &node.name, &job.id, job.tries);
        Some(Source { namespace: remote.namespace.clone(), pod, of, is_saved })
    };
    // One that never gets Ready fails only at its deadline.
    if let Some(Run { tryout, job, .. }) = node.tryout().filter(|_| node.failure.is_none()) {
        return worker(
            tryout.role(),
            job,
            format!("{}, which is still under way,", tryout.in_words(&set.spec.checks)),
            false,
        );
    }
    let is_past = node.failure.is_none() && set.known().live.as_ref().is_none_or(|live| live.failure.is_none());
    let when = if is_past { " in an earlier change" } else { "" };
    let of = match node.output.as_deref() {
        Some(Output::Tryout { tryout, .. }) => format!("{}{when}", tryout.in_words(&set.spec.checks)),
        Some(Output::Saved(_)) => format!("the pod that was rolled back{when}"),
        Some(Output::StaticPod) if node.state.has_failed() && node.state.installer().is_some() => return None,
        Some(Output::StaticPod) | None => {
            let pod = names::mirror_pod(set.name(), &node.name);
            return Some(Source {
                namespace: set.pod_namespace().into(),
                pod,
                of: "the pod that is in place".into(),
                is_saved: false,
            });
        }
    };
    let (role, job) = node.output.as_ref()?.worker()?;
    worker(role, job, of, role == Output::ROLE)
}

/// `None` if the pod that prints a saved log has yet to do so.
async fn read(remote: &Remote, set: &StaticPodSet, source: &Source) -> Result<Option<String>> {
    let (pods, Source { namespace, pod: name, of, is_saved }) =
        (Api::<Pod>::namespaced(remote.client.clone(), &source.namespace), source);
    let explain = |error: client::Error| match error.has_code(403) {
        true => format!("{error}; this needs the right to get pods and pods/log in the namespace {namespace}").into(),
        false => crate::cli::ending::Trouble::from(error),
    };
    let status = ask(pods.get_opt(name)).await.map_err(explain)?.map(|pod| pod.status.unwrap_or_default());
    let all = status.iter().flat_map(|it| it.init_container_statuses.iter().chain(&it.container_statuses)).flatten();
    let is_the_users = |container: &&ContainerStatus| !names::OUR_CONTAINERS.contains(&container.name.as_str());
    let containers: Vec<_> = all.filter(is_the_users).collect();
    let has_ended = |container: &&ContainerStatus| container.state.as_ref().is_some_and(|it| it.terminated.is_some());
    if *is_saved && !containers.iter().any(has_ended) {
        return Ok(None);
    }
    if status.is_none() {
        let retry = remote.command(&format!("retry {}", set.name()));
        return refuse(format!(
            "{namespace}/{name}, which had the log of {of}, is gone; check --operator-namespace, or run it again with: {retry}"
        ));
    }
    let mut text = String::new();
    for container in containers.iter().filter(|it| it.container_id.is_some()) {
        if containers.len() > 1 {
            text += &format!("==> container {} <==\n", container.name);
        }
        // The last run may only just have begun.
        let is_running_again =
            container.restart_count > 0 && container.state.as_ref().is_some_and(|it| it.running.is_some());
        for previous in [true, false].into_iter().filter(|previous| is_running_again || !previous) {
            let container = Some(container.name.clone());
            let which = LogParams { container, previous, tail_lines: Some(MOST_LINES), ..LogParams::default() };
            let mut bytes = Vec::new();
            let whole = async {
                pods.log_stream(name, &which).await?.read_to_end(&mut bytes).await.map_err(kube::Error::ReadEvents)
            };
            match ask(whole).await {
                // The kubelet keeps only some runs.
                Err(error) if error.has_code(400) => {}
                other => drop(other.map_err(explain)?),
            }
            text += &String::from_utf8_lossy(&bytes);
        }
    }
    Ok(Some(text))
}

impl Printed {
    fn show(&self, format: Option<Format>) -> Result<()> {
        if let Some(format) = format {
            return format.print(self);
        }
        let Self { node, of, output, .. } = self;
        output::note(&if output.is_empty() {
            format!("On {node}, {of} printed nothing.")
        } else {
            format!("On {node}, {of} printed:")
        });
        output::plain(output)
    }
}
