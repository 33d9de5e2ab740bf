//! Requests, pauses and skipped nodes.

use crate::{
    api::{StaticPodSet, Time, names},
    cli::{
        ending::{Ending, Result, refuse},
        output::{self, Format},
        remote::{Remote, set_name},
    },
    conditions::some_of,
};
use serde_json::json;

#[derive(clap::Args)]
pub struct Request {
    /// The set's name
    #[arg(value_parser = set_name)]
    pub set: String,
    /// Only this node; may be repeated
    #[arg(long, value_delimiter = ',')]
    pub node: Vec<String>,
}

#[derive(clap::Args)]
pub struct Nodes {
    /// The set's name
    #[arg(value_parser = set_name)]
    set: String,
    /// The nodes' names
    #[arg(required_unless_present = "node", value_name = "NODE")]
    nodes: Vec<String>,
    #[arg(long, value_delimiter = ',', hide = true)]
    node: Vec<String>,
}

pub fn confirm(set: &StaticPodSet, what: &str, next: &[(&str, String)], format: Option<Format>) -> Result {
    match format {
        Some(format) => format.print(set)?,
        None => {
            output::say(&format!("{}: {what}", set.name()))?;
            for (purpose, command) in next {
                output::say(purpose).and_then(|()| output::print([output::command(command)]))?;
            }
        }
    }
    Ok(Ending::Fine)
}

pub fn following(set: &StaticPodSet, remote: &Remote) -> (&'static str, String) {
    match set.spec.paused {
        true => ("The set is paused. To go on:", remote.command(&format!("resume {}", set.name()))),
        false => ("To follow it:", remote.command(&format!("status {}", set.name()))),
    }
}

pub fn all_among(named: &[String], known: &[String], what: &str) -> Result<()> {
    let Some(stranger) = named.iter().find(|node| !known.contains(node)) else { return Ok(()) };
    let known: Vec<_> = known.iter().map(String::as_str).collect();
    refuse(format!(
        "{stranger} is not among the {what}: {}",
        if known.is_empty() { "none".into() } else { some_of(&known) }
    ))
}

pub fn nodes_of(set: &StaticPodSet) -> Vec<String> {
    set.known().nodes.iter().map(|node| node.name.clone()).collect()
}

impl Request {
    pub async fn send(self, kind: &str, remote: &Remote, format: Option<Format>) -> Result {
        let (annotation, nodes) = (names::request(kind), self.node.join(","));
        let token = format!("{}{}{nodes}", String::from(Time::now()), if nodes.is_empty() { "" } else { "@" });
        if token.len() > names::MAX_REQUEST_BYTES {
            return refuse(format!("a request holds {} bytes of names; name fewer nodes", names::MAX_REQUEST_BYTES));
        }
        let patch = async |set: &StaticPodSet| {
            all_among(&self.node, &nodes_of(set), &format!("nodes of {}", self.set))?;
            if let Some(node) = self.node.iter().find(|node| set.spec.strategy.skip_nodes.contains(node)) {
                return refuse(format!(
                    "{node} is skipped; first run: {}",
                    remote.command(&format!("unskip {} {node}", self.set))
                ));
            }
            // A new token would take the place of one that is still unread.
            if set.unread_request(kind) {
                return refuse(format!("the operator has not yet read the last {kind} request; try again when it has"));
            }
            Ok(json!({"metadata": {"annotations": {&annotation: token}}}))
        };
        let set = remote.change(&self.set, patch).await?;
        let scope = match (&self.node[..], &set.spec.strategy.skip_nodes[..]) {
            ([], []) => "every node".into(),
            ([], _) if kind == "renew" => "every node, and a skipped one waits until you unskip it".into(),
            ([], _) => "every node that is not skipped".into(),
            (named, _) => named.join(", "),
        };
        confirm(&set, &format!("{kind} requested for {scope}"), &[following(&set, remote)], format)
    }
}

pub async fn pause(name: &str, paused: bool, remote: &Remote, format: Option<Format>) -> Result {
    let set = remote.change(name, async |_| Ok(json!({"spec": {"paused": paused}}))).await?;
    let what = if paused { "nothing new starts; a node whose files are being changed will finish" } else { "resumed" };
    confirm(&set, what, &[following(&set, remote)], format)
}

impl Nodes {
    pub async fn skip(self, skip: bool, remote: &Remote, format: Option<Format>) -> Result {
        let named = [self.nodes, self.node].concat();
        let patch = async |set: &StaticPodSet| {
            let mut skipped = set.spec.strategy.skip_nodes.clone();
            match skip {
                true => all_among(&named, &nodes_of(set), &format!("nodes of {}", self.set))?,
                false => all_among(&named, &skipped, "skipped nodes")?,
            }
            skipped.retain(|node| !named.contains(node));
            skipped.extend(named.iter().filter(|_| skip).cloned());
            Ok(json!({"spec": {"strategy": {"skipNodes": Some(skipped).filter(|nodes| !nodes.is_empty())}}}))
        };
        let set = remote.change(&self.set, patch).await?;
        let nodes = named.join(" ");
        if skip {
            let what = format!("skipping {nodes}. A skipped node no longer counts as unavailable, even if it is down.");
            confirm(
                &set,
                &what,
                &[("To take it back:", remote.command(&format!("unskip {} {nodes}", set.name())))],
                format,
            )
        } else {
            confirm(&set, &format!("no longer skipping {nodes}"), &[following(&set, remote)], format)
        }
    }
}
