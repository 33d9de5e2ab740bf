//! The content of the live volumes: which one the nodes should have, and when it has failed.

use super::{
    members::{Member, Role},
    pass::Pass,
};
use crate::api::{Cause, Content, LiveStatus, Reason};

/// One content of the live volumes, as one node would get it.
#[derive(Clone)]
pub(super) struct Files<'a> {
    pub name: &'a str,
    pub content: Content,
}

/// Returns whether status is now up to date with the inputs. A content is left to finish its round
/// first, or a Secret that keeps changing would never get past the first node.
pub(super) fn follow(pass: &mut Pass, members: &[Member]) -> bool {
    let wanted = pass.seen.live.as_ref().map(|live| &live.name);
    if pass.status.live.as_ref().map(|live| &live.latest) == wanted {
        return true;
    }
    if members.iter().any(|member| member.counts() && member.is_on_live_trial()) {
        return false;
    }
    let stable = pass.status.live.take().and_then(|live| live.stable);
    pass.status.live = wanted.map(|name| LiveStatus { latest: name.clone(), stable, failure: None });
    true
}

/// After a failure, only a node with no live files gets any, and those are the stable ones.
pub(super) fn render<'a>(pass: &Pass<'a>, member: &mut Member<'a>) {
    let Some(live) = &pass.status.live else { return };
    let name = live.stable.as_ref().filter(|_| live.failure.is_some()).unwrap_or(&live.latest);
    let Some(stored) = pass.seen.stored.get(name) else { return };
    match stored.content_for(&member.node.facts) {
        Ok(content) => member.live = Some(Files { name: &stored.name, content }),
        Err(cause) => member.obstacle = member.obstacle.take().or(Some(cause)),
    }
}

pub(super) fn is_halted(pass: &Pass) -> bool {
    pass.status.live.as_ref().is_some_and(|live| live.failure.is_some())
}

pub(super) fn fail(pass: &mut Pass, member: &Member, words: &str) {
    let message = format!(
        "{}: the new content of the live volumes is taken back, and goes no further; correct it, or send a retry request: {words}",
        member.name()
    );
    let cause = Cause::new(Reason::LiveUpdateFailed, message);
    pass.warn(cause.reason, cause.message.clone());
    pass.status.live.iter_mut().for_each(|live| live.failure = Some(cause.clone()));
}

pub(super) fn mark_completion(pass: &mut Pass, members: &[Member]) {
    let done = !members.iter().any(|member| member.role == Role::Selected && member.live_is_behind());
    if let Some(live) = pass.status.live.as_mut().filter(|live| done && live.failure.is_none()) {
        live.stable = Some(live.latest.clone());
    }
}
