//! Ends an installer's phase by the evidence: its report, or the kubelet's mirror pod.

use super::{Mirror, WorkerState, errand, live, members::Member, pass::Pass, verdict};
use crate::api::{
    Attempt, Blocker, Cause, Errand, Fallback, Found, Manifest, Phase, Reason, Report, Survey, Task, names, seconds,
};

pub(super) fn advance(pass: &mut Pass, member: &mut Member) {
    note_lost_sight(pass, member);
    if let Some((task, errand)) = member.installing() {
        match evidence(pass, member, errand) {
            Some(Report::Done(survey)) => conclude(pass, member, task, survey),
            Some(Report::Fenced(on_disk)) => reissue(pass, member, on_disk),
            Some(Report::Failed(_)) | None => {}
        }
    }
    if let Some(Phase::Verifying { since, steady, failed }) = member.phase().cloned() {
        verdict::verify(pass, member, since, steady, failed);
    }
}

/// An edit keeps our marker, so only a pod that we saw arrive is known to be of our manifest.
fn note_lost_sight(pass: &Pass, member: &mut Member) {
    let in_sight_since = member.in_sight_since(pass);
    let Some(attempt) = &mut member.state.attempt else { return };
    let start = match &attempt.phase {
        Phase::Installing { errand, .. } => errand.launched,
        Phase::Verifying { since, .. } if member.state.seen.is_none() => *since,
        Phase::Verifying { .. } => return,
    };
    attempt.unwitnessed |= start < in_sight_since;
}

fn evidence(pass: &Pass, member: &Member, errand: &Errand) -> Option<Report> {
    // The mirror pod is often the quicker, and it outlives a deleted installer.
    if let Some(Mirror { marker: Some(marker), digest: Some(digest), .. }) = member.mirror
        && *marker == errand.id
        // Only an installer can tell which live files a node began with.
        && (member.live.is_none() || member.state.live.is_some())
    {
        return Some(Report::Done(Survey {
            live: member.state.live.clone(),
            fallback: member.fallback().map_or(Fallback::Idle, |_| Fallback::Armed),
            ..Found::Ours { digest: digest.clone(), marker: marker.clone() }.into()
        }));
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

/// The local fallback has undone this content. It is news only to the attempt that awaited a confirmation.
fn fell_back(pass: &mut Pass, member: &mut Member, digest: &String, account: &str) {
    let words = format!("no confirmation reached the node in time, so it undid the change by itself; {account}");
    let Some(attempt) = &member.state.attempt else { return };
    if attempt.live.as_ref() == Some(digest) {
        live::fail(pass, member, &words);
    } else if attempt.fallback.is_some() && attempt.digest.as_ref() == Some(digest) {
        verdict::fail(pass, member, Reason::FellBack, Some(&words));
    } else if let Some(failure) = &mut member.state.failure
        && failure.digest == *digest
        && failure.cause.reason == Reason::ManifestNotPickedUp
    {
        failure.cause = Cause::new(Reason::FellBack, words);
    }
}

/// The node is fenced, and this is what it has.
fn conclude(pass: &mut Pass, member: &mut Member, task: Task, Survey { found, blocker, live, fallback }: Survey) {
    if let Fallback::Undone { digest, account } = &fallback {
        fell_back(pass, member, digest, account);
    }
    let state = &mut member.state;
    let Some(mut attempt) = state.attempt.take() else { return };
    attempt.unwitnessed &= task != Task::Confirm;
    let next_look = pass.now + seconds(pass.fallback_seconds(attempt.grace));
    attempt.fallback = (fallback == Fallback::Armed).then(|| attempt.fallback.unwrap_or(next_look));
    attempt.live = attempt.live.and(live.clone()).filter(|_| live != state.live && matches!(found, Found::Ours { .. }));
    if attempt.live.is_none() {
        state.live = live;
    }
    let attempted_revision = state.target_revision.take();
    let looks = state.blocker.as_ref().map_or(0, |blocker| blocker.looks).saturating_add(1);
    state.blocker = blocker.map(|file| Blocker { file, looks, looked: pass.now });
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

    if task == Task::Confirm && !changed && fallback == Fallback::Idle {
        (state.attempt, state.target_revision) = (Some(attempt), attempted_revision);
        return verdict::succeed(pass, member);
    }
    let on_trial = match found {
        Found::Ours { digest, .. } => {
            state.restart &= !changed || (before == Manifest::Unknown && task == Task::Inspect);
            if task == Task::RollBack && state.blocker.is_none() && state.digest.as_ref() != Some(&digest) {
                // The files to go back to are gone.
                (state.digest, state.current_revision) = (None, None);
            }
            (changed || attempt.claimed || attempt.fallback.is_some() || state.digest.as_ref() != Some(&digest))
                .then_some(Some(digest))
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
    let failed = match &fallback {
        // A stand-in runs, and the manifest that stopped the failed pod is still there.
        Fallback::Undone { digest: undone, .. } if digest.as_ref() == Some(undone) => true,
        _ => !changed && state.failure.as_ref().is_some_and(|failure| digest.as_ref() == Some(&failure.digest)),
    };
    let phase = Phase::Verifying { since: pass.now, steady: None, failed };
    state.attempt = Some(Attempt { digest, phase, ..attempt });
}
