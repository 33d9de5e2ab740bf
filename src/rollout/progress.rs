//! Moves an attempt on by the evidence: an installer's report, or the kubelet's mirror pod.

use super::{Mirror, WorkerState, errand, members::Member, pass::Pass};
use crate::api::{
    Attempt, Cause, Duplicate, Errand, Failure, Found, Manifest, Phase, Reason, Report, Steady, Task, Time, names,
    seconds,
};

const FIRST_RETRY_SECONDS: u32 = 600;
const LAST_RETRY_SECONDS: u32 = 7200;

pub(super) fn advance(pass: &mut Pass, member: &mut Member) {
    if let Some((task, errand)) = member.installing() {
        match evidence(pass, member, errand) {
            Some(Report::Done { found, duplicate }) => conclude(pass, member, task, found, duplicate),
            Some(Report::Fenced(on_disk)) => reissue(pass, member, on_disk),
            Some(Report::Failed(_)) | None => {}
        }
    }
    if let Some(Phase::Verifying { since, steady, failed }) = member.phase().cloned() {
        verify(pass, member, since, steady, failed);
    }
}

fn evidence(pass: &Pass, member: &Member, errand: &Errand) -> Option<Report> {
    // The mirror pod is often the quicker, and it outlives a deleted installer.
    if let Some(Mirror { marker: Some(marker), digest: Some(digest), .. }) = member.mirror
        && *marker == errand.id
    {
        return Some(Report::Done {
            found: Found::Ours { digest: digest.clone(), marker: marker.clone() },
            duplicate: None,
        });
    }
    match &errand::worker(pass, &errand::pod_name(pass, errand::INSTALLER, member.name(), errand))?.state {
        WorkerState::Reported(report) => Some(report.clone()),
        _ => None,
    }
}

fn reissue(pass: &mut Pass, member: &mut Member, on_disk: i64) {
    if let Some(Attempt { phase: Phase::Installing { number, errand, .. }, .. }) = &mut member.state.attempt {
        *number = pass.new_number(on_disk);
        *errand = errand::new(pass);
    }
}

/// The node is fenced, and `found` is what it has.
fn conclude(pass: &mut Pass, member: &mut Member, task: Task, found: Found, duplicate: Option<String>) {
    let state = &mut member.state;
    let Some(attempt) = state.attempt.take() else { return };
    let attempted_revision = state.target_revision.take();
    let looks = state.duplicate.as_ref().map_or(0, |duplicate| duplicate.looks).saturating_add(1);
    state.duplicate = duplicate.map(|file| Duplicate { file, looks, looked: pass.now });
    let now_on_disk = match &found {
        Found::Ours { marker, .. } => Manifest::Ours(marker.clone()),
        Found::Absent => Manifest::Absent,
        Found::Foreign => Manifest::Foreign,
        Found::Edited => Manifest::Edited,
        Found::Deleted => Manifest::Deleted,
    };
    let before = std::mem::replace(&mut state.manifest, now_on_disk);
    let changed = before != state.manifest;
    state.overwrite &= matches!(found, Found::Edited | Found::Deleted);

    let on_trial = match found {
        Found::Ours { digest, .. } => {
            state.restart &= !changed || (before == Manifest::Unknown && task == Task::Inspect);
            if task == Task::RollBack && state.duplicate.is_none() && state.digest.as_ref() != Some(&digest) {
                // The files to go back to are gone.
                (state.digest, state.current_revision) = (None, None);
            }
            (changed || attempt.claimed || state.digest.as_ref() != Some(&digest)).then_some(Some(digest))
        }
        Found::Foreign => {
            (state.digest, state.current_revision) = (Some(names::ADOPTED.into()), None);
            (changed && attempt.claimed).then(|| state.digest.clone())
        }
        Found::Absent => {
            (state.digest, state.current_revision) = (None, None);
            (task == Task::Remove).then_some(None)
        }
        Found::Edited | Found::Deleted => None,
    };
    let Some(digest) = on_trial else { return };
    state.target_revision = match &digest {
        same if *same == attempt.digest => attempted_revision,
        same if *same == state.digest => state.current_revision,
        _ => None,
    };
    state.seen = None;
    let failed = !changed && state.failure.as_ref().is_some_and(|failure| digest.as_ref() == Some(&failure.digest));
    let phase = Phase::Verifying { since: pass.now, steady: None, failed };
    state.attempt = Some(Attempt { digest, phase, ..attempt });
}

fn verify(pass: &mut Pass, member: &mut Member, since: Time, steady: Option<Steady>, mut failed: bool) {
    let mirror =
        member.current_mirror().filter(|mirror| member.state.seen.as_ref().is_none_or(|seen| *seen == mirror.hash));
    if let Some(mirror) = mirror {
        member.state.seen = Some(mirror.hash.clone());
    }
    let steady = mirror.filter(|mirror| mirror.ready && member.node_is_ready()).map(|mirror| {
        let stretch = mirror.since.0.wrapping_add(mirror.restarts.into());
        steady.filter(|steady| steady.stretch == stretch).unwrap_or(Steady { since: pass.now, stretch })
    });
    let (grace, served) =
        member.state.attempt.as_ref().map(|attempt| (attempt.grace, attempt.served)).unwrap_or_default();
    let deadline = pass.deadline(member.visible_since(since)) + seconds(grace);

    if member.state.manifest == Manifest::Absent {
        if member.mirror.is_none() || pass.reached(deadline) {
            // The next look deletes the removed pod's files.
            (member.state.attempt, member.state.manifest) = (None, Manifest::Unknown);
            pass.tell("PodRemoved", format!("{}: the static pod is removed", member.name()));
        }
        return;
    }
    if let Some(steady) = &steady
        && pass.reached(steady.since.max(pass.seen.watching_since) + seconds(pass.spec.min_ready_seconds))
    {
        // A lagging watch would hide a crash during those seconds.
        pass.needs_live_view |= pass.spec.min_ready_seconds > 0;
        return succeed(pass, member);
    }
    // A pod that was Ready by the deadline may serve out its minReadySeconds.
    let in_time = steady.as_ref().is_some_and(|steady| steady.since <= deadline);
    // A pod that was replaced behind our back is looked at, not judged.
    let replaced = member.state.seen.is_some() && member.mirror_changed();
    let witness = mirror.or(member.mirror.filter(|outgoing| served && outgoing.refused));
    if !failed
        && !in_time
        && !replaced
        && member.node_is_ready()
        && (witness.is_some_and(|mirror| mirror.refused || mirror.crash_looping) || pass.reached(deadline))
    {
        failed = true;
        fail(pass, member, witness);
    }
    if let Some(attempt) = &mut member.state.attempt {
        attempt.phase = Phase::Verifying { since, steady, failed };
    }
}

fn succeed(pass: &mut Pass, member: &mut Member) {
    let state = &mut member.state;
    state.digest = state.attempt.take().and_then(|attempt| attempt.digest);
    state.current_revision = state.target_revision.take();
    state.failure.take_if(|failure| state.digest.as_ref() == Some(&failure.digest));
    let what = state.current_revision.map_or("its earlier manifest".into(), |number| format!("revision {number}"));
    let reason = if state.failure.is_some() { "NodeRolledBack" } else { "NodeUpdated" };
    pass.tell(reason, format!("{} is available with {what}", member.name()));
    if member.has_latest()
        && let Some(latest) = pass.status.revisions.last_mut()
    {
        latest.proven = true;
    }
}

fn fail(pass: &mut Pass, member: &mut Member, mirror: Option<&Mirror>) {
    pass.needs_live_view = true;
    // An overtaken revision is no failure, though its node may still go back.
    let Some(latest) = member.latest.as_ref().filter(|latest| member.digest() == Some(&latest.content.digest)) else {
        return;
    };
    let complaint =
        mirror.map(|mirror| mirror.complaint.as_deref().unwrap_or("the pod did not stay Ready for minReadySeconds"));
    let remark = pass.seen.cluster.remarks.get(member.name()).filter(|_| !mirror.is_some_and(|mirror| mirror.refused));
    let words: Vec<_> = complaint.into_iter().chain(remark.map(String::as_str)).collect();
    let cause = match words[..] {
        [_, ..] => Cause::new(Reason::RevisionFailed, words.join("; ")),
        [] => {
            let path = pass.seen.set.manifest_path();
            let message = format!(
                "the kubelet shows no pod for {path}; check that its staticPodPath is that folder, and look in its log for a refused manifest or mirror pod"
            );
            Cause::new(Reason::ManifestNotPickedUp, message)
        }
    };
    pass.warn(cause.reason, format!("{} is failing on revision {}: {cause}", member.name(), latest.number));
    let earlier = member
        .state
        .failure
        .as_ref()
        .filter(|failure| failure.digest == latest.content.digest)
        .map_or(0, |failure| failure.count);
    let retry_at = pass.now + seconds(errand::doubled(FIRST_RETRY_SECONDS, earlier, LAST_RETRY_SECONDS));
    let (revision, digest) = (latest.number, latest.content.digest.clone());
    member.state.failure = Some(Failure { revision, digest, cause, count: earlier.saturating_add(1), retry_at });
}
