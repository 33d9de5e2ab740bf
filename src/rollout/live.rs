//! The content of the live volumes: which one goes with each revision, and when it has reached every node.

use super::{
    members::{Member, Role},
    scene::Scene,
    target::Files,
};
use crate::{
    api::{Cause, LiveStatus, RevisionEntry},
    revision::Revision,
};

/// Brings each revision that is in use up to today's content, whatever has become of the spec.
/// Returns whether status is now up to date with the inputs.
pub(super) fn follow(scene: &mut Scene, members: &[Member]) -> bool {
    // A content is left to finish its round, or a Secret that keeps changing would never get past the first node.
    let is_on_trial = members.iter().any(|member| member.counts() && member.record.is_on_live_trial());
    let of_nodes = members.iter().flat_map(|member| [member.record.current_revision, member.record.target_revision]);
    let mut in_use = scene.status.revisions_in_use();
    in_use.extend(of_nodes.flatten());
    let (mut is_current, mut has_changed) = (true, false);
    for index in 0..scene.status.revisions.len() {
        let entry = &scene.status.revisions[index];
        let Some(today) = scene.seen.live.get(&entry.name).filter(|_| in_use.contains(&entry.number)) else { continue };
        let before = entry.live.as_ref().and_then(|name| scene.stored(name));
        if entry.live.as_ref() == Some(&today.name) || !suits(scene, entry, today, members) {
            continue;
        }
        if !is_as_written(scene, entry)
            && before.is_some_and(|before| today.snapshot().lacks_keys_of(before.snapshot()))
        {
            let warning = format!(
                "the live volumes of revision {} are not updated, because a key that its pods may need is gone; put it back, or roll out a revision that does without",
                entry.number
            );
            scene.status.warnings.push(warning);
        } else if is_on_trial && before.is_some() {
            is_current = false;
        } else {
            has_changed |= entry.live.is_some();
            scene.status.revisions[index].live = Some(today.name.clone());
        }
    }
    let mut entries = scene.status.revisions.iter().filter(|entry| in_use.contains(&entry.number));
    let latest = entries.rfind(|entry| entry.live.is_some()).and_then(|entry| entry.live.clone());
    let before = scene.status.live.take();
    scene.status.live = latest.map(|latest| {
        let (stable, failure) =
            before.map_or((None, None), |it| (it.stable, it.failure.filter(|_| it.latest == latest)));
        LiveStatus { latest, stable, failure: failure.filter(|_| !has_changed) }
    });
    is_current
}

/// The inputs are written for the template. Any other revision may need a file that it has dropped.
fn is_as_written(scene: &Scene, entry: &RevisionEntry) -> bool {
    let is_wanted = scene.seen.wanted.as_ref().is_ok_and(|wanted| wanted.name == entry.name);
    is_wanted && scene.status.refusal.is_none() && scene.spec.pinned_revision.is_none()
}

/// A revision with no Secret has no template, so the set's stands in if it lays the volumes out alike.
fn suits(scene: &Scene, entry: &RevisionEntry, today: &Revision, members: &[Member]) -> bool {
    let is_on_a_node = |member: &Member| {
        scene.name_of(member.record.current_revision) == Some(&entry.name)
            && Files::of(today, member).is_ok_and(|files| member.record.live.as_deref() == Some(files.digest()))
    };
    match entry.live.as_ref().and_then(|name| scene.stored(name)) {
        _ if !entry.only_on_nodes => true,
        Some(before) => before.snapshot().is_laid_out_like(today.snapshot()),
        None => members.iter().any(is_on_a_node),
    }
}

/// What a node with this revision should have. After a failure that is what it has, if that fits.
pub(super) fn files<'a>(scene: &Scene<'a>, member: &Member, entry: &RevisionEntry) -> Result<Option<Files<'a>>, Cause> {
    let Some(wanted) = entry.live.as_ref().and_then(|name| scene.stored(name)) else { return Ok(None) };
    let Some(LiveStatus { stable, failure: Some(_), .. }) = &scene.status.live else {
        return Files::of(wanted, member).map(Some);
    };
    let alike =
        |name: Option<&String>| scene.stored(name?).filter(|it| it.snapshot().is_laid_out_like(wanted.snapshot()));
    // Revisions that differ only in that layout have one manifest, so a node may be at one and have the other's files.
    let fits = alike(entry_in_place(scene, member).and_then(|entry| entry.live.as_ref())).is_some()
        && stable.as_ref().is_none_or(|stable| alike(Some(stable)).is_some());
    match member.in_place().and_then(|has| has.live).filter(|_| fits) {
        Some(has) => Ok(Some(Files::OnNode(has))),
        None => Files::of(alike(stable.as_ref()).unwrap_or(wanted), member).map(Some),
    }
}

fn entry_in_place<'s>(scene: &'s Scene, member: &Member) -> Option<&'s RevisionEntry> {
    let record = &member.record;
    let is_changing = record.origin() != record.digest.as_ref();
    scene.status.revision(if is_changing { record.target_revision } else { record.current_revision }?)
}

/// The content that the manifest in place should have, if the node lacks it.
pub(super) fn news<'a>(scene: &Scene<'a>, member: &Member) -> Option<Files<'a>> {
    let change = member.record.state.change().filter(|_| member.record.state.installer().is_none());
    let has = change.and_then(|change| change.to.as_ref()).map_or(&member.record.live, |to| &to.live).as_ref()?;
    let wanted = files(scene, member, entry_in_place(scene, member)?).ok()??;
    (wanted.stored().is_some() && wanted.digest() != has).then_some(wanted)
}

/// A content that failed under one revision's pods may yet get everywhere with the next.
pub(super) fn mark_completion(scene: &mut Scene, members: &[Member]) {
    let Some(live) = &scene.status.live else { return };
    let is_known = live.stable.as_ref() == Some(&live.latest);
    let Some(latest) = scene.stored(&live.latest).filter(|_| !is_known) else { return };
    let has_it = |member: &Member| {
        let is_the_latest = |has: &String| Files::of(latest, member).is_ok_and(|files| files.digest() == has);
        member.record.live.as_ref().is_none_or(is_the_latest) && !member.record.is_on_live_trial()
    };
    if members.iter().filter(|member| member.role == Role::Selected).all(has_it) {
        scene.status.live.iter_mut().for_each(|live| (live.stable, live.failure) = (Some(live.latest.clone()), None));
    }
}
