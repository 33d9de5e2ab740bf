//! The local fallback: a static pod that undoes a change which the operator does not confirm.
//! It changes the node as the operator does, by giving the installer's code an order.

use super::{
    disk::{self, Access, Disk},
    ledger::{Ledger, Stage, sum},
};
use crate::{
    api::{Fence, Found, Goal, Order, Permit, names},
    revision::manifest_text,
};
use serde_json::{Value, json};
use std::{
    io,
    path::{Path, PathBuf},
};

/// The fallback's process holds this for as long as it runs.
pub(super) const PRESENCE: &str = "fallback.lock";

fn own_file(order: &Order) -> PathBuf {
    Path::new(&order.manifest_path).with_file_name(format!("{}.yaml", names::fallback_pod(&order.set)))
}

fn stand_in_name(order: &Order) -> String {
    format!("{}.restored", order.set)
}

fn stand_in_file(order: &Order) -> PathBuf {
    Path::new(&order.manifest_path).with_file_name(format!("{}.yaml", stand_in_name(order)))
}

fn declare(disk: &mut impl Disk, order: &Order, path: &Path, text: &str) -> io::Result<()> {
    // The dot hides it from the kubelet.
    let staging = path.with_file_name(format!(".{}.helper", order.set));
    disk::stage(disk, &staging, text.as_bytes(), Access::PRIVATE_FILE)?;
    disk::commit(disk, &staging, path)
}

/// Returns once the fallback runs. A manifest alone is no promise that it will.
pub(super) fn start(disk: &mut impl Disk, order: &Order, manifest: &str) -> io::Result<()> {
    declare(disk, order, &own_file(order), manifest)?;
    if disk.await_holder(&names::home(&order.set).join(PRESENCE))? {
        return Ok(());
    }
    let path = own_file(order);
    Err(io::Error::other(format!(
        "the kubelet does not start {}, so nothing was changed; look in its log",
        path.display()
    )))
}

/// Removes the fallback and the stand-in, unless the ledger has a use for them.
pub(super) fn tidy(disk: &mut impl Disk, order: &Order, ledger: &Ledger, found: &Found) -> io::Result<()> {
    let stands_in =
        matches!(ledger.stage(), Some(Stage::Undone { stand_in: true, .. })) && matches!(found, Found::Ours { .. });
    let armed = matches!(ledger.stage(), Some(Stage::Armed { .. }));
    for (path, needed) in [(own_file(order), armed), (stand_in_file(order), stands_in)] {
        if !needed && disk.read(&path)?.is_some() {
            disk.remove(&path)?;
            disk.sync(disk::parent(&path))?;
        }
    }
    Ok(())
}

/// What the fallback has to watch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Watch {
    pub attempt: String,
    pub seconds: u32,
}

impl Watch {
    /// With nothing to watch, the fallback removes its own manifest.
    pub fn current(disk: &mut impl Disk, place: &Order) -> io::Result<Option<Self>> {
        let mut ledger = Ledger::read(disk, &names::home(&place.set))?;
        let on_disk = sum(disk.read(Path::new(&place.manifest_path))?.as_deref());
        if ledger.swap.is_some() {
            // A power cut could still undo the interrupted swap, and bring the trial back.
            disk.sync(disk::parent(Path::new(&place.manifest_path)))?;
            ledger.settle(&on_disk);
        }
        disk.sync(&names::home(&place.set))?;
        tidy(disk, place, &ledger, &ledger.classify(&on_disk))?;
        Ok(ledger.trial.and_then(|trial| match trial.stage {
            Stage::Armed { seconds, .. } => Some(Self { attempt: trial.attempt, seconds }),
            Stage::Undone { .. } => None,
        }))
    }
}

/// An order just above the fence. An undo writes over nothing but our own manifest.
pub fn next_order(disk: &mut impl Disk, place: &Order, goal: Goal) -> io::Result<Order> {
    let number = Ledger::read(disk, &names::home(&place.set))?.fence.number.saturating_add(1);
    let fence = Fence { number, id: format!("local-{number:x}") };
    // What a stand-in replaces is what the undo restored, whoever wrote it.
    let restored = matches!(goal, Goal::StandIn { .. });
    let over = Permit { ours: true, foreign: restored, edited: restored, ..Permit::default() };
    Ok(Order { fence, goal, over, ..place.clone() })
}

/// A kubelet that has not reached the API since it started frees no pod's name, so the restored
/// manifest would wait for ever. This runs it under another name, and returns a manifest that makes
/// that kubelet stop the failed pod.
pub(super) fn stand_in(disk: &mut impl Disk, order: &Order, restored: &[u8], uid: Option<&str>) -> io::Result<String> {
    let mut pod: Value = serde_saphyr::from_slice(restored).unwrap_or_default();
    if !pod["metadata"].is_object() {
        return Err(io::Error::other(format!("{} is not a pod", order.manifest_path)));
    }
    // For a moment it runs beside its successor, which the kubelet must not refuse for want of room.
    let on_host = pod["spec"]["hostNetwork"] == true;
    let containers = pod.pointer_mut("/spec/containers").and_then(Value::as_array_mut);
    for container in containers.into_iter().flatten().filter_map(Value::as_object_mut) {
        container.remove("resources");
        if on_host {
            hide_ports(container);
        }
    }
    let mut stopped = pod.clone();
    stopped["metadata"]["uid"] = json!(uid);
    stopped["metadata"]["deletionTimestamp"] = json!("2000-01-01T00:00:00Z");
    pod["metadata"] = json!({"name": stand_in_name(order), "namespace": order.namespace});
    declare(disk, order, &stand_in_file(order), &manifest_text(pod, &order.fence.id))?;
    Ok(manifest_text(stopped, &order.fence.id))
}

/// On the host's network the ports only reserve, but a probe may refer to one by its name.
fn hide_ports(container: &mut serde_json::Map<String, Value>) {
    let ports = container.remove("ports").unwrap_or_default();
    let handlers = container.values_mut().filter_map(Value::as_object_mut).flat_map(|probe| probe.values_mut());
    for port in handlers.filter_map(|handler| handler.get_mut("port")) {
        if let Some(named) = ports.as_array().into_iter().flatten().find(|declared| declared["name"] == *port) {
            *port = named["containerPort"].clone();
        }
    }
}
