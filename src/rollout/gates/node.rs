//! The gates that look at one node alone.

use super::{Fleet, Verdict, unless};
use crate::{
    api::{ExistingManifest, Manifest, Pull, Task, Wait},
    rollout::{desired::Proposal, members::Member, room::MAX_PULLS, scene::Scene},
};

pub(super) fn is_ready(_: &Proposal, member: &Member, _: &Fleet) -> Verdict {
    unless(!member.node_is_ready(), Wait::NodeNotReady)
}

pub(super) fn is_not_blocked(proposal: &Proposal, member: &Member, _: &Fleet) -> Verdict {
    match &member.record.blocked {
        Some(blocked) if !matches!(proposal.task, Task::Inspect | Task::Confirm) => Err(Wait::Blocked(blocked.clone())),
        _ => Ok(()),
    }
}

/// Whether the spec, or a request, lets us write at the manifest's path at all.
pub fn manifest_is_ours_to_write(scene: &Scene, member: &Member) -> Verdict {
    let settings = &scene.settings;
    match member.record.manifest {
        Manifest::Foreign => unless(!settings.adopts(), Wait::ForeignManifest),
        Manifest::Absent => unless(settings.existing_manifest == ExistingManifest::Require, Wait::AwaitingManifest),
        Manifest::Edited | Manifest::Deleted => unless(!member.may_overwrite(settings), Wait::Drifted),
        Manifest::Unknown | Manifest::Ours(_) => Ok(()),
    }
}

/// Someone else's file may be newer than any revision of ours but the one that the spec asks for now.
fn is_fit_to_replace_theirs(proposal: &Proposal, scene: &Scene) -> bool {
    proposal.advances && (scene.is_up_to_date || proposal.has_begun)
}

pub fn may_replace_drift(proposal: &Proposal, member: &Member, scene: &Scene) -> bool {
    scene.settings.repairs_drift() || (member.record.overwrite && is_fit_to_replace_theirs(proposal, scene))
}

pub(super) fn is_ours_to_write(proposal: &Proposal, member: &Member, Fleet { scene, .. }: &Fleet) -> Verdict {
    if !proposal.installs() {
        return Ok(());
    }
    manifest_is_ours_to_write(scene, member)?;
    match member.record.manifest {
        Manifest::Foreign => unless(!is_fit_to_replace_theirs(proposal, scene), Wait::NotTheLatest),
        _ => unless(member.is_drifted() && !may_replace_drift(proposal, member, scene), Wait::NotTheLatest),
    }
}

pub(super) fn fits(proposal: &Proposal, member: &Member, _: &Fleet) -> Verdict {
    let Some(target) = proposal.target.as_ref().filter(|_| proposal.installs()) else { return Ok(()) };
    let too_small =
        || target.manifest.stored().and_then(|(revision, content)| revision.fits(&member.node.facts, content).err());
    member.collision.clone().or_else(too_small).map_or(Ok(()), |cause| Err(Wait::Unfit(cause)))
}

/// The pull that the proposal depends on. `None` if it needs none, `Some(None)` if that has not begun.
fn pull<'m>(proposal: &Proposal, member: &'m Member, scene: &Scene) -> Option<Option<&'m Pull>> {
    let target = proposal.target.as_ref().filter(|_| !proposal.images_to_pull(scene, member).is_empty())?;
    Some(member.record.images.as_ref().filter(|pull| pull.digest == target.digest()))
}

pub(super) fn can_pull(proposal: &Proposal, member: &Member, fleet: &Fleet) -> Verdict {
    match pull(proposal, member, fleet.scene) {
        None => Ok(()),
        Some(None) => unless(fleet.pulls >= MAX_PULLS && member.record.images.is_none(), Wait::PullQueue),
        Some(Some(pull)) => unless(pull.job.as_ref().is_some_and(|job| job.setback.is_some()), Wait::PullFailed),
    }
}

/// The kubelet pulls only after the old pod has stopped, so a slow or failed pull would be downtime.
pub(super) fn has_the_images(proposal: &Proposal, member: &Member, fleet: &Fleet) -> Verdict {
    unless(
        pull(proposal, member, fleet.scene).is_some_and(|pull| pull.is_none_or(|pull| pull.job.is_some())),
        Wait::Pulling,
    )
}
