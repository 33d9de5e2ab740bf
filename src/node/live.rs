//! Live volumes, laid out as the kubelet lays out a Secret, which programs know how to watch. Each
//! name is a link through `..data`, so that all of a volume's files change in one step.

use super::{
    contents,
    disk::{self, Access, Disk, Entry},
};
use crate::{
    api::{Content, names},
    revision::{Blueprint, MountPoint},
};
use sha2::{Digest, Sha256};
use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::{Path, PathBuf},
};

const DATA: &str = "..data";
const BRIDGE: &str = "..bridge";
/// The mount points inside a volume. They outlast its contents, which only link to them.
const MOUNTS: &str = "..mounts";

pub(super) fn version(digest: &str) -> PathBuf {
    format!("..{digest}").into()
}

fn is_hidden(name: &Path) -> bool {
    name.as_os_str().as_encoded_bytes().starts_with(b"..")
}

fn volumes(disk: &mut impl Disk, home: &Path) -> io::Result<Vec<PathBuf>> {
    let live = home.join(names::LIVE);
    Ok(disk.list(&live)?.iter().map(|name| live.join(name)).collect())
}

/// The folders of the volumes that have this content.
pub(super) fn volumes_with(disk: &mut impl Disk, home: &Path, digest: &str) -> io::Result<Vec<PathBuf>> {
    let mut with = Vec::new();
    for volume in volumes(disk, home)? {
        if disk.entry(&volume.join(version(digest)))?.is_some() {
            with.push(volume);
        }
    }
    Ok(with)
}

/// Writes a content beside the one that pods see.
pub(super) fn stage(disk: &mut impl Disk, home: &Path, blueprint: &Blueprint, content: &Content) -> io::Result<()> {
    let files = blueprint.files(&content.values).map_err(io::Error::other)?;
    let points = blueprint.mount_points(&content.values, &files);
    disk::ensure_folder(disk, &home.join(names::LIVE), Access::PRIVATE_FOLDER)?;
    for name in blueprint.volume_names() {
        let volume = home.join(names::LIVE).join(name);
        disk::ensure_folder(disk, &volume, Access::of_pod(0o755, blueprint.group()))?;
        let staged = volume.join(version(&content.digest));
        if disk.entry(&volume.join(DATA))? != Some(Entry::Link(version(&content.digest))) {
            contents::write_volume(disk, home, &staged, name, &files, blueprint.group())?;
            for point in points.iter().filter(|point| point.volume == name) {
                link_mount_point(disk, home, &staged, point, blueprint.group())?;
            }
        }
    }
    Ok(())
}

fn link_mount_point(
    disk: &mut impl Disk,
    home: &Path,
    staged: &Path,
    point: &MountPoint,
    group: Option<u32>,
) -> io::Result<()> {
    let name = hex::encode(&Sha256::digest(format!("{}/{}", point.is_file, point.path))[..6]);
    let (path, lasting) = (Path::new(&point.path), Path::new(MOUNTS).join(name));
    contents::make_mount_point(disk, home, disk::parent(staged), &lasting, point.is_file, group)?;
    contents::make_mount_point(disk, home, staged, disk::parent(path), false, group)?;
    let up: PathBuf = path.iter().map(|_| "..").collect();
    disk::point(disk, home, &staged.join(path), &up.join(lasting))
}

/// Removes every content but these, and each volume that has none of them.
pub(super) fn prune(disk: &mut impl Disk, home: &Path, keep: &[&str]) -> io::Result<()> {
    let keep: Vec<_> = keep.iter().map(|digest| version(digest)).collect();
    for volume in volumes(disk, home)? {
        let names = disk.list(&volume)?;
        if !names.iter().any(|name| keep.contains(name)) {
            disk.remove(&volume)?;
            continue;
        }
        let shown = disk.entry(&volume.join(DATA))?;
        let is_shown = |name: &PathBuf| shown == Some(Entry::Link(name.clone()));
        for old in names.iter().filter(|name| {
            is_hidden(name) && *name != DATA && *name != MOUNTS && !keep.contains(name) && !is_shown(name)
        }) {
            disk.remove(&volume.join(old))?;
        }
    }
    Ok(())
}

/// Shows a staged content in each volume that has it. Run again, it finishes or changes nothing.
pub(super) fn show(disk: &mut impl Disk, home: &Path, digest: &str) -> io::Result<()> {
    volumes_with(disk, home, digest)?.iter().try_for_each(|volume| switch(disk, home, volume, &version(digest)))
}

/// Shows the new content, and with it the files that only the old one has. The manifest cannot change
/// in the same step as the links, and whichever manifest a power cut leaves must find its files.
pub(super) fn bridge(disk: &mut impl Disk, home: &Path, old: Option<&str>, new: &str) -> io::Result<()> {
    for volume in volumes_with(disk, home, new)? {
        let mut links = BTreeMap::new();
        for content in old.into_iter().chain([new]).map(version) {
            links.extend(files_below(disk, &volume.join(&content))?.into_iter().map(|file| (file, content.clone())));
        }
        let folders: BTreeSet<_> = links.keys().flat_map(|file| file.ancestors().skip(1)).collect();
        // No folder can hold both where one has a file in the place of the other's folder.
        let clashes = links.keys().any(|file| folders.contains(file.as_path()));
        if clashes || links.values().all(|content| *content == version(new)) {
            switch(disk, home, &volume, &version(new))?;
            continue;
        }
        let bridge = volume.join(BRIDGE);
        disk.remove(&bridge)?;
        for folder in folders {
            disk::ensure_folder(disk, bridge.join(folder).components().as_path(), Access::of_pod(0o755, None))?;
        }
        for (file, content) in &links {
            let up: PathBuf = file.iter().map(|_| "..").collect();
            disk::point(disk, home, &bridge.join(file), &up.join(content).join(file))?;
        }
        switch(disk, home, &volume, Path::new(BRIDGE))?;
    }
    Ok(())
}

/// Relative to the folder. A volume has no empty folders.
fn files_below(disk: &mut impl Disk, folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for name in disk.list(folder)? {
        match &files_below(disk, &folder.join(&name))?[..] {
            [] => files.push(name),
            below => files.extend(below.iter().map(|file| name.join(file))),
        }
    }
    Ok(files)
}

fn switch(disk: &mut impl Disk, home: &Path, volume: &Path, version: &Path) -> io::Result<()> {
    let names = disk.list(&volume.join(version))?;
    for name in &names {
        disk::point(disk, home, &volume.join(name), &Path::new(DATA).join(name))?;
    }
    disk::point(disk, home, &volume.join(DATA), version)?;
    let stale = disk.list(volume)?.into_iter().filter(|name| !is_hidden(name) && !names.contains(name));
    stale.into_iter().try_for_each(|name| disk.remove(&volume.join(name)))
}
