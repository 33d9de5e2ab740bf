//! The manifests of the local fallback's own pod, and of the pod that it runs in place of a restored one.

use super::{
    disk::{self, Access, Disk},
    ledger::{Ledger, Stage},
};
use crate::{
    api::{Found, Order, Place, names},
    revision::manifest_text,
    tryout::hide_ports,
};
use serde_json::{Value, json};
use std::{
    io,
    path::{Path, PathBuf},
};

/// The fallback's process holds this for as long as it runs.
pub(super) const PRESENCE: &str = "fallback.lock";

fn own_file(place: &Place) -> PathBuf {
    Path::new(&place.manifest_path).with_file_name(format!("{}.yaml", names::fallback_pod(&place.set)))
}

fn stand_in_name(place: &Place) -> String {
    format!("{}.restored", place.set)
}

fn stand_in_file(place: &Place) -> PathBuf {
    Path::new(&place.manifest_path).with_file_name(format!("{}.yaml", stand_in_name(place)))
}

fn declare(disk: &mut impl Disk, place: &Place, path: &Path, text: &str) -> io::Result<()> {
    // The dot hides it from the kubelet.
    let staging = path.with_file_name(format!(".{}.helper", place.set));
    disk::stage(disk, &staging, text.as_bytes(), Access::PRIVATE_FILE)?;
    disk::commit(disk, &staging, path)
}

/// One that this release could have written. It is left running, whichever image it has.
fn is_current(disk: &mut impl Disk, place: &Place, manifests: &[String]) -> io::Result<bool> {
    let format = |text: &[u8]| {
        serde_json::from_slice::<Value>(text)
            .ok()
            .map(|pod| pod["metadata"]["annotations"][names::LEDGER_FORMAT].clone())
    };
    let Some(present) = disk.read(&own_file(place))? else { return Ok(false) };
    Ok(manifests.iter().any(|manifest| format(manifest.as_bytes()) == format(&present)))
}

/// Returns once the fallback runs. A manifest alone is no promise that it will.
pub(super) fn start(disk: &mut impl Disk, place: &Place, manifests: &[String]) -> io::Result<()> {
    let (path, presence) = (own_file(place), names::home(&place.set).join(PRESENCE));
    // It may be left from an installer that was killed before it had made the file last.
    if is_current(disk, place, manifests)? && disk.await_holder(&presence)? {
        return disk.sync(disk::parent(&path));
    }
    for manifest in manifests {
        declare(disk, place, &path, manifest)?;
        if disk.await_holder(&presence)? {
            return Ok(());
        }
    }
    Err(io::Error::other(format!(
        "the kubelet does not start {}, so nothing was changed; look in its log, and check that the node can pull the operator's image with no pull secret",
        path.display()
    )))
}

/// Has the kubelet put a new pod in place of the fallback's own.
pub(super) fn replace_its_pod(disk: &mut impl Disk, place: &Place, marker: &str) -> io::Result<()> {
    let path = own_file(place);
    let mut pod: Value = serde_json::from_slice(&disk.read(&path)?.unwrap_or_default()).unwrap_or_default();
    let Some(annotations) = pod.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) else {
        return disk.remove(&path);
    };
    annotations.insert(names::MARKER.into(), json!(marker));
    declare(disk, place, &path, &pod.to_string())
}

/// Removes the fallback and the stand-in, unless the ledger has a use for them. A fallback that stays
/// is brought up to date, because one of an earlier release could not read the ledger any more.
///
/// It also stays while the pod that it restored has yet to start. A kubelet deletes a removed pod's mirror
/// in the loop that starts pods, and with no way to the API each try hangs that loop.
pub(super) fn tidy(
    disk: &mut impl Disk,
    place: &Place,
    ledger: &Ledger,
    found: &Found,
    manifests: &[String],
    pod_has_yet_to_start: bool,
) -> io::Result<()> {
    let stands_in =
        matches!(ledger.stage(), Some(Stage::Undone { stand_in: true, .. })) && matches!(found, Found::Ours { .. });
    let stays = match ledger.stage() {
        Some(Stage::Armed { .. }) => true,
        Some(Stage::Undone { stand_in: false, .. }) => pod_has_yet_to_start,
        Some(Stage::Undone { stand_in: true, .. }) | None => false,
    };
    for (path, needed) in [(own_file(place), stays), (stand_in_file(place), stands_in)] {
        if !needed && disk.read(&path)?.is_some() {
            disk.remove(&path)?;
            disk.sync(disk::parent(&path))?;
        }
    }
    match manifests.first() {
        _ if !stays => disk.remove(&names::fallback_program(&place.set)),
        Some(text) if !is_current(disk, place, manifests)? => declare(disk, place, &own_file(place), text),
        _ => Ok(()),
    }
}

/// A kubelet that has not reached the API since it started frees no pod's name, so the restored
/// manifest would wait for ever. This runs it under another name, and returns a manifest that makes
/// that kubelet stop the failed pod.
pub(super) fn stand_in(disk: &mut impl Disk, order: &Order, restored: &[u8], uid: Option<&str>) -> io::Result<String> {
    let place = &order.place;
    let mut pod: Value = serde_saphyr::from_slice(restored).unwrap_or_default();
    if !pod["metadata"].is_object() {
        return Err(io::Error::other(format!("{} is not a pod", place.manifest_path)));
    }
    // For a moment it runs beside its successor, which the kubelet must not refuse for want of room.
    let on_host = pod["spec"]["hostNetwork"] == true;
    let containers = pod.pointer_mut("/spec/containers").and_then(Value::as_array_mut);
    for container in containers.into_iter().flatten() {
        container.as_object_mut().and_then(|fields| fields.remove("resources"));
        if on_host {
            hide_ports(container);
        }
    }
    let mut stopped = pod.clone();
    stopped["metadata"]["uid"] = json!(uid);
    stopped["metadata"]["deletionTimestamp"] = json!("2000-01-01T00:00:00Z");
    pod["metadata"] = json!({"name": stand_in_name(place), "namespace": place.namespace});
    declare(disk, place, &stand_in_file(place), &manifest_text(pod, &order.fence.id))?;
    Ok(manifest_text(stopped, &order.fence.id))
}
