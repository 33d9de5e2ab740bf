//! Requests: annotations of the form `TOKEN` or `TOKEN@NODE,NODE`, which status echoes when done.

use super::{
    members::{Member, Role},
    pass::Pass,
};
use crate::api::{
    Attempt, Phase, Request, Status, Time,
    names::{self, MAX_REQUEST_BYTES},
    one_line,
};

#[derive(Clone, Copy)]
enum Kind {
    Restart,
    Retry,
    Overwrite,
}

fn kinds() -> [(Kind, &'static str); 3] {
    let [restart, retry, overwrite] = names::REQUESTS;
    [(Kind::Restart, restart), (Kind::Retry, retry), (Kind::Overwrite, overwrite)]
}

pub(super) fn accept(pass: &mut Pass, members: &mut [Member]) {
    let annotations = pass.seen.set.metadata.annotations.as_ref();
    for (kind, name) in kinds() {
        let annotation = names::request(name);
        let Some(value) = annotations.and_then(|annotations| annotations.get(&annotation)) else { continue };
        if value.len() > MAX_REQUEST_BYTES {
            pass.status.warnings.push(format!(
                "{annotation} is ignored, because it is over {MAX_REQUEST_BYTES} bytes; name fewer nodes"
            ));
            continue;
        }
        let nodes: Option<Vec<_>> = value.split_once('@').map(|(_, nodes)| nodes.split(',').map(str::trim).collect());
        if let Some(stranger) =
            nodes.iter().flatten().find(|node| !members.iter().any(|member| member.name() == **node))
        {
            pass.status
                .warnings
                .push(format!("{annotation} names {}, which is not a node of this set", one_line(stranger, 253)));
        }
        if pass.status.requests.get(name).is_some_and(|request| request.accepted == *value) {
            continue;
        }
        pass.status.requests.entry(name.into()).or_default().accepted = value.clone();
        // A token that comes with a new set, from Git say, was meant for the set before it.
        if pass.status.observed_generation < 0 {
            continue;
        }
        pass.tell("RequestAccepted", format!("{name}: {}", one_line(value, 200)));
        if let (Kind::Retry, Some(live)) = (kind, &mut pass.status.live) {
            live.failure = None;
        }
        let addressed = |member: &&mut Member| {
            member.role != Role::Skipped && nodes.as_ref().is_none_or(|nodes| nodes.contains(&member.name()))
        };
        for member in members.iter_mut().filter(addressed) {
            match kind {
                Kind::Restart => member.state.restart = true,
                Kind::Overwrite => member.state.overwrite = member.is_drifted(),
                Kind::Retry => retry(member, pass.now),
            }
        }
    }
}

/// Ends every wait on this node.
fn retry(member: &mut Member, now: Time) {
    let troubled = member.state.problem.is_some();
    let state = &mut member.state;
    if let Some(failure) = &mut state.failure {
        failure.retry_at = now;
    }
    state.pull.take_if(|pull| pull.errand.is_some());
    match &mut state.attempt {
        Some(Attempt { phase: Phase::Installing { errand, .. }, .. }) if errand.setback.is_some() => {
            errand.launched = Time(0)
        }
        // No mirror pod has this hash, so the file is looked at again.
        None if troubled => state.seen = Some("retry".into()),
        _ => {}
    }
}

pub(super) fn echo(status: &mut Status, members: &[Member]) {
    for (kind, name) in kinds() {
        let outstanding = |member: &Member| match kind {
            Kind::Restart => member.state.restart || member.is_busy(),
            Kind::Overwrite => member.state.overwrite || member.is_busy(),
            Kind::Retry => false,
        };
        if let Some(Request { accepted, done }) = status.requests.get_mut(name)
            && !members.iter().filter(|member| member.counts()).any(outstanding)
        {
            *done = Some(accepted.clone());
        }
    }
}
