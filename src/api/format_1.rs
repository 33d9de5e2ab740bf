//! Opens a status of format 1. Each node that was being worked on is fenced and looked at under the
//! claim that it had, and the node's own files then say how far it got.

use super::{
    Change, Claim, Confirmation, Deployed, Installer, Job, Manifest, NodeStatus, Origin, Seen, State, Status, Step,
    Task, Time,
};
use serde::Deserialize;
use serde_json::Value;

/// It stood where a digest would, for a manifest that someone else wrote.
const ADOPTED: &str = "adopted";

#[derive(Deserialize)]
struct Attempt {
    digest: Option<String>,
    #[serde(default)]
    claimed: bool,
    #[serde(default)]
    served: bool,
    #[serde(default)]
    grace: u32,
    live: Option<String>,
    fallback: Option<Time>,
    #[serde(default)]
    failed: bool,
    task: Option<Task>,
}

pub(super) fn migrate(status: &mut Status, stored: &Value) -> serde_json::Result<()> {
    for (node, stored) in status.nodes.iter_mut().zip(stored["nodes"].as_array().into_iter().flatten()) {
        node.digest.take_if(|origin| origin.digest() == Some(ADOPTED));
        if let Some(attempt) = Option::<Attempt>::deserialize(&stored["attempt"])? {
            let number = status.last_attempt.unwrap_or_default().saturating_add(1);
            status.last_attempt = Some(number);
            node.state = state(node, attempt, number);
        } else if stored["blocker"].is_object() || matches!(node.manifest, Manifest::Foreign | Manifest::Edited) {
            node.seen = Seen::Outdated;
        }
    }
    Ok(())
}

fn state(node: &NodeStatus, attempt: Attempt, number: i64) -> State {
    let Attempt { digest, claimed, served, grace, live, fallback, failed, task } = attempt;
    let claim =
        if live.is_some() || task == Some(Task::Revert) { Claim::Live {} } else { Claim::Restart { grace, served } };
    let manifest = digest.filter(|digest| digest != ADOPTED).map(Origin::Ours).or(node.digest.clone());
    let job = Job { id: format!("{:08x}", number as u32), tries: 0, launched: None, setback: None };
    let change = Box::new(Change {
        from: node.proven(),
        to: manifest.map(|manifest| Deployed { manifest, live: live.or(node.live.clone()) }),
        claim: claimed.then_some(claim),
        confirmation: fallback.map(Confirmation::Fallback),
        probation: None,
        step: Step::Install(Installer { task: Task::Inspect, number, job }),
    });
    if failed || task.is_some_and(Task::undoes) { State::Failed(change) } else { State::Changing(change) }
}
