//! Live volumes, laid out as the kubelet lays out a Secret, which programs know how to watch. Each
//! name is a link through `..data`, so that all of a volume's files change in one step.

use super::{
    contents,
    disk::{self, Access, Disk},
};
use crate::{
    api::{Content, names},
    revision::Blueprint,
};
use std::{
    io,
    path::{Path, PathBuf},
};

const DATA: &str = "..data";

fn version(digest: &str) -> PathBuf {
    format!("..{digest}").into()
}

fn is_hidden(name: &Path) -> bool {
    name.as_os_str().as_encoded_bytes().starts_with(b"..")
}

pub(super) fn has_files(disk: &mut impl Disk, home: &Path, volume: &str) -> io::Result<bool> {
    Ok(disk.target(&home.join(names::LIVE).join(volume).join(DATA))?.is_some())
}

/// Writes a content beside the one that pods see. A volume that had no files shows it at once.
pub(super) fn stage(disk: &mut impl Disk, home: &Path, blueprint: &Blueprint, content: &Content) -> io::Result<()> {
    let files = blueprint.files(&content.values).map_err(io::Error::other)?;
    let staged = version(&content.digest);
    disk::ensure_folder(disk, &home.join(names::LIVE), Access::PRIVATE_FOLDER)?;
    for name in blueprint.volume_names() {
        let volume = home.join(names::LIVE).join(name);
        disk::ensure_folder(disk, &volume, Access::of_pod(0o755, blueprint.group()))?;
        let shown = disk.target(&volume.join(DATA))?;
        if shown.as_ref() == Some(&staged) {
            continue;
        }
        for old in
            disk.list(&volume)?.iter().filter(|old| is_hidden(old) && *old != DATA && Some(*old) != shown.as_ref())
        {
            disk.remove(&volume.join(old))?;
        }
        contents::write_volume(disk, home, &volume.join(&staged), name, &files, blueprint.group())?;
        if shown.is_none() {
            switch(disk, home, &volume, &staged)?;
        }
    }
    Ok(())
}

/// Shows a staged content in each volume that has it. Run again, it finishes or changes nothing.
pub(super) fn show(disk: &mut impl Disk, home: &Path, digest: &str) -> io::Result<()> {
    let live = home.join(names::LIVE);
    for volume in disk.list(&live)?.iter().map(|name| live.join(name)) {
        if disk.list(&volume)?.contains(&version(digest)) {
            switch(disk, home, &volume, &version(digest))?;
        }
    }
    Ok(())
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
