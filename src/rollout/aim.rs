//! What each node should have now, and the task that would give it that. The budget comes later.

use super::{
    errand,
    members::{Member, Role, Target},
    pass::Pass,
};
use crate::api::{ExistingManifest, Manifest, Removal, Task, seconds};

const LONGEST_PAUSE_BETWEEN_LOOKS: u32 = 60;

pub(super) struct Rollout {
    /// The latest revision has failed on a node.
    pub halted: bool,
    /// The set is paused, or its spec is refused.
    pub suspended: bool,
}

pub(super) fn aim<'a>(pass: &mut Pass<'a>, members: &mut [Member<'a>]) -> Rollout {
    for member in members.iter_mut() {
        renumber(pass, member);
    }
    choose_canaries(pass, members);
    Rollout {
        halted: members.iter().any(|member| member.role != Role::Skipped && member.state.failure.is_some()),
        suspended: pass.spec.paused || pass.refusal.is_some(),
    }
}

/// Content decides. A node whose files the latest revision does not change is at that revision.
fn renumber(pass: &Pass, member: &mut Member) {
    let state = &mut member.state;
    let Some(Target { number, content, .. }) = &member.latest else {
        state.failure.take_if(|failure| Some(failure.revision) != pass.status.latest_revision);
        return;
    };
    if state.digest.as_ref() == Some(&content.digest) {
        state.current_revision = Some(*number);
    }
    if state.attempt.as_ref().is_some_and(|attempt| attempt.digest.as_ref() == Some(&content.digest)) {
        state.target_revision = Some(*number);
    }
    state.failure.take_if(|failure| failure.digest != content.digest);
    if let Some(failure) = &mut state.failure {
        failure.revision = *number;
    }
}

fn choose_canaries<'a>(pass: &Pass<'a>, members: &mut [Member<'a>]) {
    let stable = pass.status.stable_revision;
    let Some(limit) = pass.spec.strategy.max_updated_nodes.as_ref().filter(|_| stable != pass.status.latest_revision)
    else {
        return;
    };
    let mut places = limit.of(members.len());
    for member in members.iter_mut() {
        let on_stable = stable.and_then(|number| member.target(pass, number)?.ok()).map(|target| target.content.digest);
        let newest = member.state.current_revision.max(member.state.target_revision);
        let has_left = (newest > stable && member.digest() != on_stable.as_deref()) || member.state.failure.is_some();
        let unaffected =
            on_stable.is_some() && on_stable.as_ref() == member.latest.as_ref().map(|latest| &latest.content.digest);
        places = places.saturating_sub(has_left.into());
        // In a first install an empty node has nothing to stay on, and a quorum may need it.
        let has_a_choice = stable.is_some() || member.state.digest.is_some();
        member.withheld = has_a_choice && !has_left && !unaffected;
    }
    for member in members.iter_mut().filter(|member| member.withheld && member.role == Role::Selected).take(places) {
        member.withheld = false;
    }
}

impl Rollout {
    /// Whether a node whose manifest is in order may be given another.
    fn moves(&self, pass: &Pass, member: &Member) -> bool {
        let retry_is_due = || member.state.failure.as_ref().is_some_and(|failure| pass.reached(failure.retry_at));
        !self.suspended && (!self.halted || retry_is_due())
    }

    /// What the node gets if anything is written to it.
    pub fn target<'a>(&self, pass: &Pass<'a>, member: &Member<'a>) -> Option<Target<'a>> {
        let number = match (self.moves(pass, member), member.withheld) {
            (true, false) => return member.latest.clone(),
            (true, true) => pass.status.stable_revision,
            (false, _) => member.state.current_revision.or(pass.status.stable_revision),
        };
        member.target(pass, number?)?.ok()
    }

    /// The task that writes `target` to a node whose manifest is known, if one is called for.
    pub fn write(&self, pass: &Pass, member: &Member, target: &Target) -> Option<Task> {
        let moves = self.moves(pass, member);
        let overwrites = member.may_overwrite(pass.spec) && !self.suspended;
        let (task, called_for) = match member.state.manifest {
            Manifest::Unknown => return None,
            Manifest::Absent => (Task::Create, pass.spec.existing_manifest != ExistingManifest::Require),
            Manifest::Deleted => (Task::Create, overwrites),
            Manifest::Edited => (Task::Replace, overwrites),
            Manifest::Foreign => (Task::Replace, moves && pass.spec.adopts()),
            Manifest::Ours(_) if member.digest() != Some(&target.content.digest) => (Task::Replace, moves),
            Manifest::Ours(_) => {
                let retry = member.state.failure.is_some() && !member.is_busy();
                (Task::Restart, moves && (member.state.restart || retry))
            }
        };
        called_for.then_some(task)
    }

    pub fn removes(&self, pass: &Pass, member: &Member) -> bool {
        let ours = matches!(member.state.manifest, Manifest::Ours(_) | Manifest::Deleted)
            || (member.is_drifted() && member.may_overwrite(pass.spec));
        member.role == Role::Leaving(Removal::Remove) && ours && (!self.suspended || pass.is_deleting())
    }
}

/// Whether we can no longer be sure what is in the node's manifest folder.
pub(super) fn needs_a_look(pass: &Pass, member: &Member) -> bool {
    let awaits_new_pod = member.state.attempt.is_some() && member.state.seen.is_none();
    let pause = |looks| seconds(errand::doubled(1, looks, LONGEST_PAUSE_BETWEEN_LOOKS));
    member.state.manifest == Manifest::Unknown
        || (member.mirror_changed() && !awaits_new_pod)
        // A node that has undone a change may show nothing of it.
        || (!member.current_mirror().is_some_and(|mirror| mirror.ready) && member.fallback().is_some_and(|time| pass.reached(time)))
        // Nothing in the API tells when a hold or a stray file is gone.
        || member.state.blocker.as_ref().is_some_and(|blocker| pass.reached(blocker.looked + pause(blocker.looks)))
}
