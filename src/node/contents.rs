//! The folders that pods mount, and the copies of manifests that we replaced.

use super::disk::{self, Access, Disk};
use crate::{
    api::{Values, names},
    revision::Blueprint,
};
use serde_json::Value;
use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
};

const SAVED_EDITS: usize = 5;

fn pod_file(home: &Path, digest: &str) -> PathBuf {
    home.join("contents").join(digest).join("pod.json")
}

pub(super) fn adopted_file(home: &Path) -> PathBuf {
    home.join("saved/adopted.yaml")
}

/// Writes one content's files, and returns its pod. `pod.json` goes last, and so marks it whole.
pub(super) fn write(
    disk: &mut impl Disk,
    home: &Path,
    blueprint: &Blueprint,
    digest: &str,
    values: &Values,
) -> io::Result<Value> {
    let volumes = home.join(names::volumes(digest));
    for folder in [&home.join("contents"), disk::parent(&volumes), &volumes] {
        disk::ensure_folder(disk, folder, Access::PRIVATE_FOLDER)?;
    }
    let files = blueprint.files(values).map_err(io::Error::other)?;
    let access = |mode| Access { mode, group: blueprint.group(), for_pod: true };
    let mut folders: BTreeSet<&Path> = blueprint.volume_names().map(Path::new).collect();
    folders
        .extend(files.iter().flat_map(|file| Path::new(&file.path).ancestors().skip(1)).filter(|folder| *folder != ""));
    for folder in &folders {
        disk::ensure_folder(disk, &volumes.join(folder), access(0o755))?;
    }
    for file in &files {
        disk::put(disk, home, &volumes.join(&file.path), &file.content, access(file.mode))?;
    }
    let pod = blueprint.pod(digest, values);
    disk::put(disk, home, &pod_file(home, digest), &serde_json::to_vec(&pod)?, Access::PRIVATE_FILE)?;
    Ok(pod)
}

/// The pod of a content that is whole on this node.
pub(super) fn stored_pod(disk: &mut impl Disk, home: &Path, digest: &str) -> io::Result<Option<Value>> {
    Ok(disk.read(&pod_file(home, digest))?.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
}

pub(super) fn prune(disk: &mut impl Disk, home: &Path, keep: &[Option<&str>]) -> io::Result<()> {
    let contents = home.join("contents");
    for name in disk.list(&contents)? {
        if !keep.contains(&name.to_str()) {
            let folder = contents.join(name);
            // A half-removed content must not pass for a whole one.
            disk.remove(&folder.join("pod.json"))?;
            disk.remove(&folder)?;
        }
    }
    Ok(())
}

/// Points `current` at a content's volumes, or removes it.
pub(super) fn make_current(disk: &mut impl Disk, home: &Path, digest: Option<&str>) -> io::Result<()> {
    let (current, staging) = (home.join("current"), home.join(".staging"));
    let Some(digest) = digest else { return disk.remove(&current) };
    disk.remove(&staging)?;
    disk.link(&staging, &names::volumes(digest))?;
    disk::commit(disk, &staging, &current)
}

pub(super) fn save(disk: &mut impl Disk, home: &Path, path: &Path, manifest: &[u8]) -> io::Result<()> {
    disk::ensure_folder(disk, disk::parent(path), Access::PRIVATE_FOLDER)?;
    disk::put(disk, home, path, manifest, Access::PRIVATE_FILE)
}

pub(super) fn save_edit(disk: &mut impl Disk, home: &Path, attempt: i64, manifest: &[u8]) -> io::Result<()> {
    let saved = home.join("saved");
    save(disk, home, &saved.join(format!("edited-{attempt}.yaml")), manifest)?;
    let edits = disk.list(&saved)?.into_iter().filter(|name| name.to_string_lossy().starts_with("edited-"));
    edits.rev().skip(SAVED_EDITS).try_for_each(|name| disk.remove(&saved.join(name)))
}
