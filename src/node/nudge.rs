//! Ends the kubelet's back-off with no API. It looks at a waiting pod again only after 10 s or more,
//! but at a new one at once, and any change of the manifest makes a new one. The manifest is in
//! place throughout, so a power cut finds it.

use super::{
    disk::{self, Disk, Entry},
    ledger::{Installed, Ledger, State, Swap, sum},
};
use crate::{
    api::{Order, names},
    programs::Program,
    revision::manifest_text,
};
use serde_json::{Value, json};
use std::{io, path::Path};

/// Writes this order's manifest again with another annotation, unless its pod has been started.
/// Returns whether it did. The caller holds the lock.
pub fn rewrite(disk: &mut impl Disk, order: &Order, round: u32, has_started: impl Fn() -> bool) -> io::Result<bool> {
    let (home, path) = (names::home(&order.place.set), Path::new(&order.place.manifest_path));
    let (mut ledger, present) = (Ledger::read(disk, &home)?, disk.entry(path)?);
    let from = sum(present.as_ref());
    let is_this_orders = |ours: &Installed| ours.sum == from && ours.marker == order.fence.id;
    let (Some(installed), Some(Entry::File(text))) = (ledger.state.installed.clone().filter(is_this_orders), present)
    else {
        return Ok(false);
    };
    if ledger.fence != order.fence || ledger.swap.is_some() || disk.entry(&names::hold(&order.place.set))?.is_some() {
        return Ok(false);
    }
    let mut pod: Value = serde_json::from_slice(&text[text.iter().position(|byte| *byte == b'\n').unwrap_or(0)..])?;
    // Before it starts a pod, the kubelet asks the API about the mirror pod. If that hangs, another
    // rewrite lets the pod start only to stop it, and the kubelet's wait begins again.
    if round > 1 && Program::of(&pod["spec"]).is_some_and(Program::stalls_the_kubelet) {
        return Ok(false);
    }
    pod["metadata"]["annotations"][names::NUDGE] = json!(round.to_string());
    let entry = Entry::File(manifest_text(pod, &order.fence.id).into_bytes());
    let (staging, to) = (disk::staging_beside(&order.place), sum(Some(&entry)));
    disk::stage_entry(disk, &staging, &entry)?;
    let then = State { installed: Some(Installed { sum: to.clone(), ..installed }), ..ledger.state.clone() };
    ledger.swap = Some(Swap { from: from.clone(), to: to.clone(), then });
    ledger.write(disk, &home)?;

    // Asked last, because the syncs take time, and a pod that has started would be stopped.
    let is_due = !has_started();
    if is_due {
        disk::commit(disk, &staging, path)?;
    } else {
        disk.remove(&staging)?;
    }
    ledger.settle(if is_due { &to } else { &from });
    ledger.write(disk, &home).map(|()| is_due)
}
