//! Requests: annotations of the form `TOKEN` or `TOKEN@NODE,NODE`, which status echoes when done.

use super::{
    effects::Effects,
    members::{Member, Role},
    scene::Scene,
};
use crate::api::{
    NodeStatus, Request, Seen, Status, Time,
    names::{self, MAX_REQUEST_BYTES},
    one_line,
};

#[derive(Clone, Copy)]
enum Kind {
    Restart,
    Retry,
    Overwrite,
    Renew,
}

impl Kind {
    /// Whoever is told that a renewal is done counts on every node's certificates.
    fn outlasts_a_skip(self) -> bool {
        matches!(self, Self::Renew)
    }
}

fn kinds() -> [(Kind, &'static str); 4] {
    let [restart, retry, overwrite, renew] = names::REQUESTS;
    [(Kind::Restart, restart), (Kind::Retry, retry), (Kind::Overwrite, overwrite), (Kind::Renew, renew)]
}

pub(super) fn accept(scene: &mut Scene, members: &mut [Member], effects: &mut Effects) {
    let (annotations, status) = (scene.seen.set.metadata.annotations.as_ref(), &mut scene.status);
    for (kind, name) in kinds() {
        let annotation = names::request(name);
        let Some(value) = annotations.and_then(|annotations| annotations.get(&annotation)) else {
            if matches!(kind, Kind::Renew) {
                call_a_failed_renewal_off(members);
            }
            continue;
        };
        if value.len() > MAX_REQUEST_BYTES {
            status.warnings.push(format!(
                "{annotation} is ignored, because it is over {MAX_REQUEST_BYTES} bytes; name fewer nodes"
            ));
            continue;
        }
        let nodes: Option<Vec<_>> = value.split_once('@').map(|(_, nodes)| nodes.split(',').map(str::trim).collect());
        if let Some(stranger) =
            nodes.iter().flatten().find(|node| !members.iter().any(|member| member.name() == **node))
        {
            let stranger = one_line(stranger, 253);
            status.warnings.push(format!("{annotation} names {stranger}, which is not a node of this set"));
        }
        if status.requests.get(name).is_some_and(|request| request.accepted == *value) {
            continue;
        }
        status.requests.entry(name.into()).or_default().accepted = value.clone();
        // A token that comes with a new set, from Git say, was meant for the set before it.
        if status.observed_generation < 0 {
            continue;
        }
        effects.tell("RequestAccepted", format!("{name}: {}", one_line(value, 200)));
        if let (Kind::Retry, Some(live)) = (kind, &mut status.live) {
            live.failure = None;
        }
        let addressed = |member: &&mut Member| {
            (member.role != Role::Skipped || kind.outlasts_a_skip())
                && nodes.as_ref().is_none_or(|nodes| nodes.contains(&member.name()))
        };
        for member in members.iter_mut().filter(addressed) {
            match kind {
                Kind::Restart => member.record.restart = true,
                Kind::Overwrite => member.record.overwrite |= member.is_drifted(),
                Kind::Renew => renew(member, scene.now),
                Kind::Retry => retry(&mut member.record, scene.now),
            }
        }
    }
}

fn renew(member: &mut Member, now: Time) {
    if member.record.certificates.is_some() || member.mirror.is_some_and(|pod| pod.certificates.is_some()) {
        let state = member.record.certificates.get_or_insert_default();
        state.asked = state.asked.max(Some(now));
        state.failure.iter_mut().for_each(|failure| failure.retry_at = now);
    }
}

/// It would otherwise be tried again and again, though nothing is due.
fn call_a_failed_renewal_off(members: &mut [Member]) {
    if members.iter().any(|member| member.record.certificates.as_ref().is_some_and(|it| it.failure.is_some())) {
        members.iter_mut().flat_map(|member| &mut member.record.certificates).for_each(|state| state.asked = None);
    }
}

/// Ends every wait on this node.
fn retry(record: &mut NodeStatus, now: Time) {
    let has_passed_again = record.state.change().is_none()
        && record.failure.as_ref().is_some_and(|it| record.content() == Some(&it.digest));
    record.failure.take_if(|failure| failure.late && has_passed_again);
    if let Some(failure) = &mut record.failure {
        (failure.retry_at, failure.late) = (now, false);
    }
    record.rejected = None;
    if let Some(state) = record.certificates.as_mut().filter(|it| it.renewal.is_none()) {
        (state.looked, state.look) = (None, None);
        state.failure.iter_mut().for_each(|failure| failure.retry_at = now);
    }
    record.tryouts.take_if(|progress| progress.run.as_ref().is_some_and(|run| run.job.setback.is_some()));
    record.images.take_if(|pull| pull.job.is_some());
    // A failed rollback awaits its pod for ever, though someone may have replaced the file since.
    let awaits_in_vain = record.is_left_failed() && record.seen == Seen::Awaited;
    if (record.state.change().is_none() || awaits_in_vain) && record.problem.is_some() {
        record.seen = Seen::Outdated;
    }
    if let Some(installer) = record.state.installer_mut().filter(|installer| installer.job.setback.is_some()) {
        installer.job.launched = None;
    }
}

pub(super) fn echo(status: &mut Status, members: &[Member]) {
    for (kind, name) in kinds() {
        let outstanding = |Member { record, .. }: &Member| match kind {
            Kind::Restart => record.restart || record.is_busy(),
            Kind::Overwrite => record.overwrite || record.is_busy(),
            Kind::Renew => record.awaits_a_renewal(),
            Kind::Retry => false,
        };
        let is_awaited = |member: &&Member| member.counts() || (member.role == Role::Skipped && kind.outlasts_a_skip());
        if let Some(Request { accepted, done }) = status.requests.get_mut(name)
            && !members.iter().filter(is_awaited).any(outstanding)
        {
            *done = Some(accepted.clone());
        }
    }
}
