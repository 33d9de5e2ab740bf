//! The one gate that every write to a node passes. The same call starts a change, withdraws one whose
//! installer has not started, and explains a wait. Nothing here changes anything.

mod budget;
mod fleet;
mod group;
mod node;
mod quorum;
mod renewal;
mod rollout;
mod skew;
mod trials;
mod window;

pub(super) use fleet::Fleet;
pub(super) use node::{manifest_is_ours_to_write, may_replace_drift};
pub(super) use rollout::latest_may_go;
pub(super) use skew::could_be_undone;
pub(super) use trials::is_a_first_trial;

use super::{desired::Proposal, members::Member};
use crate::api::Wait;

type Verdict = Result<(), Wait>;

/// The first that objects gives the reason. So what a person has to mend comes before what passes by itself.
const GATES: [fn(&Proposal, &Member, &Fleet) -> Verdict; 20] = [
    node::is_ready,
    node::is_not_blocked,
    node::is_ours_to_write,
    rollout::is_not_held,
    rollout::has_not_failed_here,
    renewal::is_not_held,
    node::fits,
    window::is_open,
    skew::is_within_the_policy,
    quorum::has_a_spare,
    fleet::has_room,
    trials::live_content_may_go,
    trials::own_trial_is_over,
    renewal::goes_alone,
    node::can_pull,
    budget::allows,
    trials::one_node_goes_first,
    node::has_the_images,
    trials::is_tried_out,
    quorum::has_just_been_asked,
];

pub(super) fn admit(proposal: &Proposal, member: &Member, fleet: &Fleet) -> Verdict {
    GATES.iter().try_for_each(|gate| gate(proposal, member, fleet))
}

fn unless(objection: bool, wait: Wait) -> Verdict {
    if objection { Err(wait) } else { Ok(()) }
}
