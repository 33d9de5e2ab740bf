//! The pod that asks this node's etcd member about its cluster, and takes a snapshot. It only reads from etcd.

mod gateway;
mod health;
mod snapshot;

use super::processes::{TERMINATION_LOG, parse};
use crate::api::{Answer, Question, SnapshotResult, names};
use gateway::Credentials;
use std::{error::Error, fs};

pub const AUTHORITY_MOUNT: &str = "/run/etcd/ca.crt";
pub const IDENTITY_MOUNTS: [&str; 2] = ["/run/etcd/member.crt", "/run/etcd/member.key"];

#[tokio::main(flavor = "current_thread")]
pub async fn ask(question: &str) -> Result<(), Box<dyn Error>> {
    let Question { set, door, snapshot } = parse(question)?;
    let credentials = Credentials {
        authority: door.authority.as_ref().map(|_| AUTHORITY_MOUNT),
        identity: door.identity.as_ref().map(|_| IDENTITY_MOUNTS),
    };
    let own = health::find_the_member(&door.urls, &credentials).await;
    let snapshot = match (snapshot, &own) {
        (Some(order), Ok(member)) => Some(match snapshot::take(member, &names::snapshots(&set), &order).await {
            Ok(path) => {
                SnapshotResult::Saved { path: path.display().to_string(), before_revision: order.before_revision }
            }
            Err(why) => SnapshotResult::Failed(why),
        }),
        _ => None,
    };
    // It comes last, because a snapshot can take minutes.
    let health = health::of(own, &credentials).await;
    Ok(fs::write(TERMINATION_LOG, serde_json::to_vec(&Answer { health, snapshot })?)?)
}
