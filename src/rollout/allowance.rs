//! The `allow` request: `NAME` or `NAME:TOKEN` lets the revision of that name past the guards, until
//! every node has it. So an annotation that is forgotten opens nothing later.

use super::{desired::Proposal, effects::Effects, members::Member, scene::Scene};
use crate::api::{
    Cause, Objection, Origin, Request, Task, Wait,
    names::{self, ALLOW, MAX_REQUEST_BYTES},
    one_line,
};

fn named(value: &str) -> &str {
    value.split(':').next().unwrap_or_default().trim()
}

pub(super) fn accept(scene: &mut Scene, effects: &mut Effects) {
    let (annotation, status) = (names::request(ALLOW), &mut scene.status);
    let value = scene.seen.set.metadata.annotations.as_ref().and_then(|annotations| annotations.get(&annotation));
    let Some(value) = value.filter(|value| value.len() <= MAX_REQUEST_BYTES) else {
        status.requests.remove(ALLOW);
        return;
    };
    if status.requests.get(ALLOW).is_none_or(|request| request.accepted != *value) {
        // One that comes with a new set, from Git say, was meant for the set before it.
        let done = (status.observed_generation < 0).then(|| value.clone());
        if done.is_none() {
            effects.tell("RequestAccepted", format!("{ALLOW}: {}", one_line(value, 200)));
        }
        status.requests.insert(ALLOW.into(), Request { accepted: value.clone(), done });
    }
    if !named(value).starts_with(scene.seen.set.name()) && !is_of_a_saved_manifest(named(value)) {
        let value = one_line(value, 100);
        status.warnings.push(format!("{annotation} is ignored, because {value} is no name from status.revisions"));
    }
}

/// A rollback may go to one.
fn is_of_a_saved_manifest(name: &str) -> bool {
    Origin::from(name.to_owned()).sum().is_some()
}

fn in_force<'s>(scene: &'s Scene) -> Option<&'s str> {
    scene.status.requests.get(ALLOW).filter(|request| request.done.is_none()).map(|request| named(&request.accepted))
}

/// The name of what the node would then have, or is to lose.
fn subject(scene: &Scene, member: &Member, proposal: &Proposal) -> Option<String> {
    let from = member.record.state.change().and_then(|change| change.from.as_ref());
    match (&proposal.target, from.filter(|from| from.manifest.sum().is_some() && proposal.task == Task::RollBack)) {
        (Some(target), _) => scene.name_of(target.number).cloned(),
        (None, Some(theirs)) => Some(theirs.manifest.to_string()),
        (None, None) => scene.name_of(member.record.current_revision).cloned(),
    }
}

/// What becomes of a guard's objection.
pub(super) fn unless_allowed(scene: &Scene, member: &Member, proposal: &Proposal, cause: Cause) -> Result<(), Wait> {
    let name = subject(scene, member, proposal);
    if name.is_some() && name.as_deref() == in_force(scene) {
        return Ok(());
    }
    let is_used = |name: &str| scene.status.requests.get(ALLOW).is_some_and(|it| named(&it.accepted) == name);
    let allow = name.map(|name| if is_used(&name) { format!("{name}:$RANDOM") } else { name });
    Err(Wait::Guard(Objection { cause, allow }))
}

pub(super) fn end_once_it_is_used(scene: &mut Scene, members: &[Member]) {
    let Some(name) = in_force(scene) else { return };
    let has_it = |Member { record, .. }: &Member| {
        scene.name_of(record.current_revision).is_some_and(|it| it == name)
            || record.digest.as_ref().is_some_and(|it| it.to_string() == name)
    };
    let is_the_latest = scene.latest_entry().is_some_and(|latest| latest.name == name);
    let is_at_rest = |member: &Member| member.record.state.change().is_none() && !member.record.restart;
    let is_done =
        |member: &Member| is_at_rest(member) && (!is_the_latest || (has_it(member) && member.waits.is_empty()));
    if members.iter().any(has_it)
        && members.iter().filter(|member| member.counts()).all(is_done)
        && let Some(request) = scene.status.requests.get_mut(ALLOW)
    {
        request.done = Some(request.accepted.clone());
    }
}
