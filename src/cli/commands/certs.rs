//! `certs` and `renew`.

use super::steer::{self, Request};
use crate::{
    api::{CertificateStatus, StaticPodSet, Time},
    cli::{
        ending::{Ending, Result, refuse},
        output::{self, Format, Tone},
        remote::{Remote, set_name},
    },
};
use serde::Serialize;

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
        Ok(if rows.iter().any(|row| row.certificate.expiring) { Ending::NotFine } else { Ending::Fine })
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

fn tell_of_the_unseen(set: &StaticPodSet) {
    let status = set.known();
    for (node, state) in status.nodes.iter().filter_map(|node| Some((&node.name, node.certificates.as_ref()?))).take(20)
    {
        let first = state.looked.is_none().then(|| "its files are being looked at".to_owned());
        for note in first.iter().chain(&state.inventory.faults) {
            output::note(&format!("note: {} on {node}: {note}", set.name()));
        }
    }
}

pub async fn renew(request: Request, remote: &Remote, format: Option<Format>) -> Result {
    let set = remote.set(&request.set).await?;
    steer::all_among(&request.node, &steer::nodes_of(&set), &format!("nodes of {}", request.set))?;
    let asked = set.known().nodes.iter().filter(|node| request.node.is_empty() || request.node.contains(&node.name));
    let states = Vec::from_iter(asked.filter_map(|node| node.certificates.as_deref()));
    let ours = Vec::from_iter(states.iter().flat_map(|it| &it.inventory.certificates).filter(|it| it.due().is_some()));
    if ours.is_empty() && states.iter().all(|state| state.looked.is_some()) {
        let (name, list) = (set.name(), remote.command(&format!("certs {}", set.name())));
        return refuse(format!("{name} has no certificate that the operator can renew; to see who can, run: {list}"));
    }
    let ending = request.send("renew", remote, format).await?;
    if ours.iter().any(|it| it.path.ends_with("admin.conf")) {
        output::note(
            "note: copies of admin.conf, such as ~/.kube/config, keep the old certificate; fetch them again afterwards",
        );
    }
    Ok(ending)
}
