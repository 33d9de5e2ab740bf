//! The versions of Kubernetes that run anywhere in the cluster.

use super::{
    client::{Result, ask},
    listing::{self, Pods},
    unparsed,
    views::{self, PodView},
};
use crate::{
    api::{DEFAULT_NAMESPACE, Minor, Program, Release},
    rollout::{Landscape, Node},
};
use kube::{Api, Client};
use std::sync::Arc;

pub fn of<'a>(nodes: impl Iterator<Item = &'a Arc<Node>>, pods: &Pods, answering: Option<Release>) -> Landscape {
    let kubelets: Vec<_> = nodes.filter_map(|node| Some((node.kubelet?, &node.facts.name))).collect();
    let extremes = [kubelets.iter().min(), kubelets.iter().max()].into_iter().flatten();
    let static_pods = pods.iter().filter_map(|((_, name), pod)| match pod {
        PodView::Mirror(mirror) => Some((name.clone(), mirror.runs.filter(|it| it.program.is_of_kubernetes())?)),
        PodView::Worker { .. } | PodView::Guard { .. } => None,
    });
    Landscape {
        static_pods: static_pods.collect(),
        kubelets: extremes.map(|(version, node)| ((*node).clone(), *version)).collect(),
        answering,
    }
}

/// `None` if the server does not tell.
pub async fn server_version(client: &Client) -> Result<Option<Release>> {
    let info = match ask(client.apiserver_version()).await {
        Err(error) if error.verdict().is_some() => return Ok(None),
        answer => answer?,
    };
    let program = Program::ApiServer;
    Ok(program.version_in(&info.git_version).map(|version| {
        let emulates = info.emulation_minor.and_then(|minor| Some(Minor(1, minor.trim_end_matches('+').parse().ok()?)));
        Release { program, version, emulates: emulates.filter(|minor| *minor < version.minor) }
    }))
}

/// For the plugin, which has no cache of every pod, and so looks where control planes are.
pub async fn fresh(client: &Client) -> Result<Landscape> {
    let view = |node: unparsed::Node| Some(Arc::new(views::node(node.parse()?)));
    let (nodes, _) = listing::list(Api::all(client.clone()), "", view).await?;
    let (pods, _) = listing::fresh_pods(client, [(DEFAULT_NAMESPACE, String::new())]).await?;
    Ok(of(nodes.iter(), &pods, server_version(client).await?))
}
