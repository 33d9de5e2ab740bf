//! Whether a node may be changed now.

use super::{Scheduler, pulls::Images};
use crate::{
    api::{Cause, Manifest, Phase, Pull, Reason},
    rollout::{
        live,
        members::{Member, Role, Target},
        pass::Pass,
    },
};

pub(super) fn is_scout(pass: &Pass, member: &Member) -> bool {
    member.state.target_revision == pass.status.latest_revision && member.digest() != member.state.digest.as_deref()
}

impl<'a> Scheduler<'_, 'a> {
    pub(super) fn wants_refresh(&self, member: &Member) -> bool {
        member.role == Role::Selected
            && matches!(member.state.manifest, Manifest::Ours(_))
            && member.live_is_behind()
            && !live::is_halted(self.pass)
    }

    /// A pod that is down has no readiness to lose, and may be down for want of these files.
    pub(super) fn may_refresh(&mut self, member: &mut Member) -> bool {
        self.wants_refresh(member)
            && (member.is_known_down(self.pass)
                || (member.is_serving() && !self.refreshing && self.within_budget(member)))
    }

    pub(super) fn fits(&self, member: &mut Member, target: &Target) -> bool {
        target.revision.fits(&member.node.facts, &target.content).map_err(|cause| member.obstacle = Some(cause)).is_ok()
    }

    pub(super) fn within_budget(&mut self, member: &mut Member) -> bool {
        // Two changes to one node would fit the budget, but either could fail for the other's fault.
        let shared = self.group.claimed.contains(member.name()) && !member.is_known_down(self.pass);
        let allowed =
            self.budget.allows(self.pass, member) && !shared && !(self.group.is_behind && member.is_serving());
        if !allowed && let Some(wait) = self.group.obstacle.take() {
            if wait.troubled {
                let message = format!("{}; see that set's conditions, or take one of them out of the group", wait.why);
                member.obstacle = Some(Cause::new(Reason::GroupBlocked, message));
            } else {
                self.pass.waits_for = Some(wait.why);
            }
        }
        self.budget_is_spent |= !allowed;
        allowed
    }

    pub(super) fn may_remove(&mut self, member: &mut Member) -> bool {
        if self.pass.is_deleting() {
            return true;
        }
        if !self.within_budget(member) {
            return false;
        }
        let enough = self.budget.leaves_enough_without(self.pass, member);
        if !enough {
            let message = "it is deselected, but removing its pod would leave fewer than minAvailable; correct spec.nodeSelector, or lower spec.minAvailable";
            member.obstacle = Some(Cause::new(Reason::RemovalBlocked, message));
        }
        enough
    }

    pub(super) fn may_replace(&mut self, member: &mut Member<'a>, target: &Target<'a>, pull: Option<Pull>) -> bool {
        let images = self.pull(member, target, pull);
        // A pod that we found running first serves out its trial, to become what the node goes back to.
        let proving = member.state.digest.is_none()
            && matches!(member.phase(), Some(Phase::Verifying { steady: Some(_), failed: false, .. }));
        if proving || images == Images::Held || !self.within_budget(member) {
            return false;
        }
        // What `tend` would withdraw must not be issued, or the two would take turns for ever.
        if !self.may_still_try(member, target, member.is_serving()) {
            return false;
        }
        // A scout whose own values have changed must not wait for itself.
        if self.is_untried(target) && member.digest() != Some(&target.content.digest) && !is_scout(self.pass, member) {
            if self.scouts > 0 && !member.is_known_down(self.pass) {
                return false;
            }
            self.scouts += 1;
        }
        if images == Images::Coming {
            // It keeps its place, so that the order does not depend on whose pull is quickest.
            self.budget.spend(member);
        }
        images == Images::Present
    }

    fn is_untried(&self, target: &Target) -> bool {
        self.pass.latest_entry().is_some_and(|latest| latest.number == target.number && !latest.proven)
    }

    /// A node that was claimed for being down may have recovered since, and then waits for the scout.
    pub(super) fn may_still_try(&self, member: &Member, target: &Target, served: bool) -> bool {
        let recovered = !served && member.current_mirror().is_some_and(|mirror| mirror.ready);
        !(recovered && self.is_untried(target) && self.scouts > 1)
    }
}
