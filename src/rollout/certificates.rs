//! When a node's certificates are looked at, and when they are due for renewal.

use super::{
    desired::Proposal,
    members::{Member, Role},
    scene::Scene,
};
use crate::api::{Certificate, CertificateKind, Manifest, NodeCertificates, RenewalStep, Task, Time, Usage};
use std::time::Duration;

/// Status has no room for the files of more.
pub(super) const MOST_NODES: usize = 1000;
const LONGEST_PAUSE: Duration = Duration::from_hours(6);
const PAUSE_AFTER_A_FAULT: Duration = Duration::from_hours(1);
const SHORTEST_PAUSE: Duration = Duration::from_mins(1);
const PAUSE_AFTER_A_RESTART: Duration = Duration::from_secs(10);

pub(super) fn fit_into_status(scene: &Scene) -> bool {
    scene.seen.set.known().nodes.len() <= MOST_NODES
}

pub(super) fn usage(member: &Member) -> Option<Usage> {
    let references = member.record.certificates.as_ref().map_or(&[][..], |it| &it.inventory.references);
    Some(member.mirror?.certificates.as_ref()?.with(references))
}

pub(super) fn known<'m>(member: &'m Member) -> &'m [Certificate] {
    member.record.certificates.as_ref().map_or(&[], |it| &it.inventory.certificates)
}

/// `None` while there is to be none. Only the regular one goes on beside a rollout.
pub(super) fn next_look(scene: &Scene, member: &Member, is_rolling_out: bool) -> Option<Time> {
    let (record, pod) = (&member.record, member.mirror?);
    let usage = pod.certificates.as_ref().filter(|_| fit_into_status(scene))?;
    let is_the_sets = match record.manifest {
        Manifest::Ours(_) | Manifest::Edited => true,
        Manifest::Foreign => scene.settings.adopts(),
        Manifest::Unknown | Manifest::Absent | Manifest::Deleted => false,
    };
    if !is_the_sets || member.role != Role::Selected || !member.node_is_ready() {
        return None;
    }
    let Some(state @ NodeCertificates { looked: Some((last, started)), .. }) = record.certificates.as_deref() else {
        return (!is_rolling_out).then_some(scene.now);
    };
    if let Some(renewal) = &state.renewal {
        return (renewal.step == RenewalStep::Prove && *last < renewal.since).then_some(scene.now);
    }
    // Whoever has renewed one by hand is likely to have restarted the pod.
    if pod.ready && usage.started != *started && !is_rolling_out {
        return Some(*last + PAUSE_AFTER_A_RESTART);
    }
    let distance = |it: &Certificate| it.life.end().since(*last).max(last.since(it.life.end()));
    let longest = if state.inventory.faults.is_empty() { LONGEST_PAUSE } else { PAUSE_AFTER_A_FAULT };
    Some(*last + known(member).iter().map(|it| distance(it) / 8).fold(longest, Duration::min).max(SHORTEST_PAUSE))
}

/// Those that the operator is to see to by itself, each with its time.
pub(super) fn ours<'m>(scene: &Scene, member: &'m Member) -> impl Iterator<Item = (Time, &'m Certificate)> {
    let renews = scene.spec.certificates.renew;
    known(member).iter().filter(move |_| renews).filter_map(|it| Some((it.due()?, it)))
}

pub(super) fn is_asked_for(member: &Member) -> bool {
    member.record.certificates.as_ref().is_some_and(|it| it.asked.is_some())
}

pub(super) fn is_wanted(scene: &Scene, member: &Member) -> bool {
    is_asked_for(member) || ours(scene, member).any(|(due, _)| due <= scene.now)
}

/// One that is due would be near its end by then.
pub(super) fn cannot_wait_until(scene: &Scene, member: &Member, time: Time) -> bool {
    ours(scene, member).any(|(due, it)| due <= scene.now && it.warns_at() <= time)
}

/// The proposal is the renewal itself or its restart, and waiting is the greater risk.
pub(super) fn is_urgent(scene: &Scene, member: &Member, proposal: &Proposal) -> bool {
    match member.record.renewal() {
        Some(renewal) => renewal.is_urgent && is_of_a_renewal(member, proposal),
        None => proposal.task == Task::Renew && cannot_wait_until(scene, member, scene.now),
    }
}

pub(super) fn awaits_a_restart(member: &Member) -> bool {
    let is_that_step = |step: &RenewalStep| matches!(step, RenewalStep::Restart(from) | RenewalStep::Recover(from) if *from == member.record.manifest);
    member.record.renewal().is_some_and(|renewal| is_that_step(&renewal.step))
}

pub(super) fn is_of_a_renewal(member: &Member, proposal: &Proposal) -> bool {
    proposal.task == Task::Renew || (proposal.task == Task::Restart && !proposal.advances && awaits_a_restart(member))
}

pub(super) fn call_for_a_restart(certificates: &[Certificate], now: Time) -> bool {
    certificates.iter().any(|it| it.needs_a_restart() || (it.kind == CertificateKind::InMemory && it.life.due() <= now))
}

/// Those in the stored revisions, or contents of live volumes, that have these names.
pub(super) fn mounted<'a, 'n>(
    scene: &Scene<'a>,
    names: impl IntoIterator<Item = &'n String>,
) -> impl Iterator<Item = &'a Certificate> {
    names.into_iter().filter_map(|name| scene.stored(name)).flat_map(|it| &it.certificates.certificates)
}

/// Whether the proposal takes away a mounted certificate that would be near its end by then.
pub(super) fn replaces_one_that_cannot_wait(scene: &Scene, member: &Member, proposal: &Proposal, time: Time) -> bool {
    let (target, live) = (proposal.target.as_ref(), scene.status.live.as_ref());
    let (old, new) = match proposal.task {
        Task::Replace => (scene.name_of(member.record.current_revision), target.map(|it| &it.manifest)),
        Task::Refresh => (live.and_then(|it| it.stable.as_ref()), target.and_then(|it| it.live.as_ref())),
        _ => return false,
    };
    let Some((new, _)) = new.and_then(|files| files.stored()) else { return false };
    let stays = |old: &Certificate| {
        new.certificates
            .certificates
            .iter()
            .any(|it| it.kind == old.kind && it.life.1 <= old.life.1 && it.path == old.path)
    };
    mounted(scene, old).any(|old| old.warns_at() <= time && !stays(old))
}
