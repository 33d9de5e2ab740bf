//! The folders that pods mount.

use super::disk::{self, Access, Disk};
use crate::{
    api::{Content, names},
    revision::{Blueprint, File, MountPoint},
};
use serde_json::Value;
use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
};

fn pod_file(home: &Path, digest: &str) -> PathBuf {
    home.join("contents").join(digest).join("pod.json")
}

/// Writes one content's files, and returns its pod. `pod.json` goes last, and so marks it whole.
pub(super) fn write(disk: &mut impl Disk, home: &Path, blueprint: &Blueprint, content: &Content) -> io::Result<Value> {
    let volumes = home.join(names::volumes(&content.digest));
    for folder in [&home.join("contents"), disk::parent(&volumes), &volumes] {
        disk::ensure_folder(disk, folder, Access::PRIVATE_FOLDER)?;
    }
    let files = blueprint.files(&content.values).map_err(io::Error::other)?;
    for name in blueprint.volume_names() {
        write_volume(disk, home, &volumes.join(name), name, &files, blueprint.group())?;
    }
    for MountPoint { volume, path, is_file } in blueprint.mount_points(&content.values, &files) {
        make_mount_point(disk, home, &volumes.join(volume), Path::new(&path), is_file, blueprint.group())?;
    }
    for name in &blueprint.snapshot.live_volumes {
        disk::point(disk, home, &volumes.join(name), &Path::new("../../..").join(names::LIVE).join(name))?;
    }
    let pod = blueprint.pod(&content.digest, &content.values);
    disk::put(disk, home, &pod_file(home, &content.digest), &serde_json::to_vec(&pod)?, Access::PRIVATE_FILE)?;
    Ok(pod)
}

/// Writes those of `files` that belong to the volume `name` into `root`.
pub(super) fn write_volume(
    disk: &mut impl Disk,
    home: &Path,
    root: &Path,
    name: &str,
    files: &[File],
    group: Option<u32>,
) -> io::Result<()> {
    let own = || files.iter().filter_map(|file| Some((Path::new(&file.path).strip_prefix(name).ok()?, file)));
    disk::ensure_folder(disk, root, Access::of_pod(0o755, group))?;
    let folders: BTreeSet<_> =
        own().flat_map(|(path, _)| path.ancestors().skip(1)).filter(|folder| *folder != "").collect();
    for folder in folders {
        disk::ensure_folder(disk, &root.join(folder), Access::of_pod(0o755, group))?;
    }
    own().try_for_each(|(path, file)| {
        disk::put(disk, home, &root.join(path), &file.content, Access::of_pod(file.mode, group))
    })
}

/// An empty folder or file, at `path` below `root`. One that is there stays, because a pod may have a mount on it.
pub(super) fn make_mount_point(
    disk: &mut impl Disk,
    home: &Path,
    root: &Path,
    path: &Path,
    is_file: bool,
    group: Option<u32>,
) -> io::Result<()> {
    let folders: BTreeSet<_> = path.ancestors().skip(is_file.into()).filter(|folder| *folder != "").collect();
    for folder in folders {
        disk::ensure_folder(disk, &root.join(folder), Access::of_pod(0o755, group))?;
    }
    if is_file && disk.entry(&root.join(path))?.is_none() {
        disk::put(disk, home, &root.join(path), b"", Access::of_pod(0o444, group))?;
    }
    Ok(())
}

/// The pod of a content that is whole on this node.
pub(super) fn stored_pod(disk: &mut impl Disk, home: &Path, digest: &str) -> io::Result<Option<Value>> {
    Ok(disk.read(&pod_file(home, digest))?.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
}

pub(super) fn prune(disk: &mut impl Disk, home: &Path, keeps: impl Fn(&str) -> bool) -> io::Result<()> {
    let contents = home.join("contents");
    for name in disk.list(&contents)? {
        if !name.to_str().is_some_and(&keeps) {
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
    let current = home.join("current");
    let Some(digest) = digest else { return disk.remove(&current) };
    disk::point(disk, home, &current, &names::volumes(digest))
}
