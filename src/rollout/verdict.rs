//! Judges a change by what the kubelet shows of the pod.

use super::{errand, live, members::Member, pass::Pass};
use crate::api::{Cause, Failure, Manifest, Phase, Reason, Steady, Task, Time, seconds};
use std::time::Duration;

const FIRST_RETRY_SECONDS: u32 = 600;
const LAST_RETRY_SECONDS: u32 = 7200;
/// A pod that turns unready so soon after its node came back is starting, and has lost nothing.
const BOOTING: Duration = Duration::from_secs(10);
const UNSTEADY: &str = "the pod did not stay Ready for minReadySeconds";

pub(super) fn verify(pass: &mut Pass, member: &mut Member, since: Time, steady: Option<Steady>, mut failed: bool) {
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
    let deadline = pass.deadline(since.max(member.in_sight_since(pass))) + seconds(grace);

    if member.state.manifest == Manifest::Absent {
        if member.mirror.is_none() || pass.reached(deadline) {
            // The next look deletes the removed pod's files.
            (member.state.attempt, member.state.manifest) = (None, Manifest::Unknown);
            pass.tell("PodRemoved", format!("{}: the static pod is removed", member.name()));
        }
        return;
    }
    // A pod that was not restarted is Ready until its probe has had time to say otherwise.
    let probing = mirror.filter(|_| member.is_on_live_trial()).map_or(0, |mirror| mirror.probing);
    let proof = pass.spec.min_ready_seconds.saturating_add(probing);
    if let Some(steady) = &steady
        && pass.reached(steady.since.max(pass.seen.watching_since) + seconds(proof))
    {
        // A lagging watch would hide a crash during those seconds.
        pass.needs_live_view |= proof > 0;
        return if member.needs_confirming() {
            follow_with(pass, member, Task::Confirm)
        } else {
            succeed(pass, member)
        };
    }
    // A pod that was Ready by the deadline may serve out its minReadySeconds.
    let in_time = steady.as_ref().is_some_and(|steady| steady.since <= deadline);
    // A pod that was replaced behind our back is looked at, not judged.
    let replaced = member.state.seen.is_some() && member.mirror_changed();
    let witness = mirror.or(member.mirror.filter(|outgoing| served && outgoing.refused));
    let lost_readiness = member.is_on_live_trial()
        && mirror.is_some_and(|mirror| !mirror.ready && mirror.since > member.node.since + BOOTING);
    if !failed
        && !in_time
        && !replaced
        && member.node_is_ready()
        && (lost_readiness
            || witness.is_some_and(|mirror| mirror.refused || mirror.crash_looping)
            || pass.reached(deadline))
    {
        pass.needs_live_view = true;
        let complaint = witness.map(|mirror| mirror.complaint.as_deref().unwrap_or(UNSTEADY));
        if member.is_on_live_trial() {
            live::fail(pass, member, complaint.unwrap_or("the kubelet shows no pod"));
            return follow_with(pass, member, Task::Revert);
        }
        failed = true;
        fail(pass, member, Reason::RevisionFailed, complaint);
    }
    if let Some(attempt) = &mut member.state.attempt {
        attempt.phase = Phase::Verifying { since, steady, failed };
    }
}

/// Sends another installer under the same claim.
fn follow_with(pass: &mut Pass, member: &mut Member, task: Task) {
    if let Some(attempt) = &mut member.state.attempt {
        attempt.phase = Phase::Installing { task, number: pass.new_number(0), errand: errand::new(pass) };
        attempt.live.take_if(|_| task == Task::Revert);
    }
}

pub(super) fn succeed(pass: &mut Pass, member: &mut Member) {
    let state = &mut member.state;
    let Some(attempt) = state.attempt.take() else { return };
    state.digest = attempt.digest;
    state.current_revision = state.target_revision.take();
    state.failure.take_if(|failure| state.digest.as_ref() == Some(&failure.digest));
    let what = state.current_revision.map_or("its earlier manifest".into(), |number| format!("revision {number}"));
    let (reason, what) = match (&attempt.live, &state.failure) {
        (Some(_), _) => ("LiveVolumesUpdated", "the new content of its live volumes".into()),
        (None, Some(_)) => ("NodeRolledBack", what),
        (None, None) => ("NodeUpdated", what),
    };
    state.live = attempt.live.or(state.live.take());
    pass.tell(reason, format!("{} is available with {what}", member.name()));
    if member.has_latest()
        && let Some(latest) = pass.status.revisions.last_mut()
    {
        latest.proven = true;
    }
}

pub(super) fn fail(pass: &mut Pass, member: &mut Member, reason: Reason, complaint: Option<&str>) {
    pass.needs_live_view = true;
    // An overtaken revision is no failure, though its node may still go back.
    let Some(latest) = member.latest.as_ref().filter(|latest| member.digest() == Some(&latest.content.digest)) else {
        return;
    };
    let refused = complaint.is_some() && member.mirror.is_some_and(|mirror| mirror.refused);
    let remark =
        pass.seen.cluster.remarks.get(member.name()).filter(|remark| !refused && member.may_be_current(&remark.hash));
    let words: Vec<_> = complaint.into_iter().chain(remark.map(|remark| remark.words.as_str())).collect();
    let cause = match words[..] {
        [_, ..] => Cause::new(reason, words.join("; ")),
        // The fallback's own manifest was picked up from that folder.
        [] if member.fallback().is_some() => Cause::new(
            Reason::ManifestNotPickedUp,
            "the kubelet shows no new pod, so the change may have cut it off from the API; if so, the node's local fallback undoes it",
        ),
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
