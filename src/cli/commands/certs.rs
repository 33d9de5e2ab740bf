//! `certs` and `renew`.

use super::steer::{self, Request};
use crate::{
    api::{CertificateStatus, ConditionType, EXPIRY_MAY_GO_UNSEEN, NodeStatus, StaticPodSet, Time},
    cli::{
        ending::{Ending, Result, refuse},
        output::{self, Format, Tone},
        remote::{Remote, set_name},
    },
};
use serde::Serialize;

const NOT_YET: &str = "not every node's files have been looked at yet, which comes after the rollout";

#[derive(clap::Args)]
pub struct Certs {
    /// The set's name; by default every set
    #[arg(value_parser = set_name)]
    set: Option<String>,
}

#[derive(Serialize)]
struct Row<'a> {
    set: &'a str,
    #[serde(flatten)]
    certificate: &'a CertificateStatus,
}

impl Certs {
    pub async fn run(self, remote: &Remote, format: Option<Format>) -> Result {
        let sets = match &self.set {
            Some(name) => vec![remote.set(name).await?],
            None => remote.sets().await?,
        };
        let mut rows = Vec::new();
        for set in &sets {
            rows.extend(set.known().certificates.iter().map(|certificate| Row { set: set.name(), certificate }));
            tell_of_the_unseen(set);
        }
        rows.sort_by_key(|row| row.certificate.not_after);
        match format {
            Some(format) => format.print(&rows)?,
            None if rows.is_empty() => output::note("No certificate is known."),
            None => {
                output::print(output::table(["SET", "NODE", "CERTIFICATE", "LEFT", "RENEWAL"], rows.iter().map(cells)))?
            }
        }
        let is_in_doubt = sets.iter().any(|set| unreadable(set).next().is_some());
        Ok(if is_in_doubt || rows.iter().any(|row| row.certificate.expiring) { Ending::NotFine } else { Ending::Fine })
    }
}

fn cells(Row { set, certificate }: &Row) -> [(Tone, String); 5] {
    let CertificateStatus { node, path, not_after, authority, renewal, expiring, .. } = certificate;
    let left = if *not_after > Time::now() { output::span(Time::now(), *not_after) } else { "expired".into() };
    [
        (Tone::Plain, (*set).into()),
        (Tone::Plain, node.clone().unwrap_or("-".into())),
        (Tone::Plain, format!("{path}{}", if *authority { " (CA)" } else { "" })),
        (if *expiring { Tone::Bad } else { Tone::Good }, left),
        (Tone::Plain, renewal.clone()),
    ]
}

fn unreadable(set: &StaticPodSet) -> impl Iterator<Item = &String> {
    set.known().warnings.iter().filter(|warning| warning.ends_with(EXPIRY_MAY_GO_UNSEEN))
}

/// The first look comes after the rollout, and until then a node is like one that has no certificate.
fn some_may_be_unseen<'a>(set: &StaticPodSet, mut nodes: impl Iterator<Item = &'a NodeStatus>) -> bool {
    let is_unsettled = !set.known().is(ConditionType::Ready);
    set.known().nodes.is_empty()
        || nodes.any(|node| node.certificates.as_ref().map_or(is_unsettled, |state| state.looked.is_none()))
}

fn tell_of_the_unseen(set: &StaticPodSet) {
    let is_early = some_may_be_unseen(set, set.known().nodes.iter());
    for note in is_early.then_some(NOT_YET).into_iter().chain(unreadable(set).map(String::as_str)) {
        output::note(&format!("note: {}: {note}", set.name()));
    }
}

pub async fn renew(request: Request, remote: &Remote, format: Option<Format>) -> Result {
    let set = remote.set(&request.set).await?;
    steer::all_among(&request.node, &steer::nodes_of(&set), &format!("nodes of {}", request.set))?;
    let asked = set.known().nodes.iter().filter(|node| request.node.is_empty() || request.node.contains(&node.name));
    let states = Vec::from_iter(asked.clone().filter_map(|node| node.certificates.as_deref()));
    let ours = Vec::from_iter(states.iter().flat_map(|it| &it.inventory.certificates).filter(|it| it.due().is_some()));
    if ours.is_empty() && states.iter().all(|state| state.looked.is_some()) {
        let (name, list) = (set.name(), remote.command(&format!("certs {}", set.name())));
        if some_may_be_unseen(&set, asked) {
            return refuse(format!("{name}: {NOT_YET}; try again when this lists what to renew: {list}"));
        }
        let there = if request.node.is_empty() { String::new() } else { format!(" on {}", request.node.join(", ")) };
        return refuse(format!(
            "{name} has no certificate that the operator can renew{there}; to see what it has, run: {list}"
        ));
    }
    let ending = request.send("renew", remote, format).await?;
    if ours.iter().any(|it| it.path.ends_with("admin.conf")) {
        output::note(
            "note: copies of admin.conf, such as ~/.kube/config, keep the old certificate; fetch them again afterwards",
        );
    }
    Ok(ending)
}
