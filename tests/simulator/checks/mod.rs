//! The promises, judged from the model's disks and pods. None of this shares code with the planner.
//!
//! | Module | Promise |
//! |---|---|
//! | `budget` | No more nodes are down by our doing than the budget allows, and a bad revision goes to one. |
//! | `writes` | Nothing older than what a change replaced, nothing over what is not ours, and no file missing. |
//! | `status` | What status says is true. |
//! | `advice` | With the fault still there, the plugin's first advice breaks none of these. |
//! | `settling` | A failure goes back in time. Once faults stop, the set is Ready or says why not. |

/// Ends the check with this message unless the condition holds.
macro_rules! require {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err(format!($($message)+));
        }
    };
}

mod advice;
mod budget;
mod memory;
mod settling;
mod status;
mod writes;

pub use advice::first_advice_is_safe;
pub use budget::{Launch, before_launch, down_by_our_doing};
pub use memory::{History, Record, after_pin, before_fault};
pub use settling::{failures_go_back_in_time, settles};
pub use status::after_status;
pub use writes::{Before, after_fallback, after_installer, files_are_whole};

use super::{machine::Machine, world::World};
use crate::{api::UnavailableNodes, rollout::Mirror};

pub type Verdict = Result<(), String>;

fn is_skipped(world: &World, machine: &Machine) -> bool {
    world.set.spec.strategy.skip_nodes.iter().any(|name| name == machine.name())
}

fn is_selected(machine: &Machine) -> bool {
    machine.node.facts.labels["role"] == "web"
}

fn is_deferred(world: &World, machine: &Machine) -> bool {
    world.set.spec.strategy.unavailable_nodes == UnavailableNodes::Defer
        && (machine.node.not_ready.is_some() || machine.node.cordoned)
}

/// A new machine may still have the mirror pod of the one that it replaced.
fn own_mirror(machine: &Machine) -> Option<&Mirror> {
    machine.mirror.as_deref().filter(|mirror| mirror.node_uid.as_ref() == Some(&machine.node.uid))
}

fn looks_ready(machine: &Machine) -> bool {
    machine.node.not_ready.is_none() && own_mirror(machine).is_some_and(|mirror| mirror.ready)
}

fn in_play(world: &World) -> impl Iterator<Item = &Machine> {
    world
        .machines
        .iter()
        .filter(|machine| is_selected(machine) && !is_skipped(world, machine) && !is_deferred(world, machine))
}
