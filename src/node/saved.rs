//! The copies of what we replaced: someone else's manifests, and `previous.yaml` for an administrator.

use super::{
    disk::{self, Access, Disk, Entry},
    ledger::{short, sum},
};
use crate::api::{Found, names};
use std::{
    io,
    path::{Path, PathBuf},
};

const SAVED_EDITS: usize = 5;

pub(super) fn previous_file(home: &Path) -> PathBuf {
    home.join(names::PREVIOUS)
}

pub(super) fn log_file(home: &Path) -> PathBuf {
    home.join("saved").join(names::UNDONE_LOG)
}

/// The kubelet is about to delete it. It may hold a Secret, so only root reads it. Nothing waits on a full disk for this.
pub(super) fn keep_the_log(disk: &mut impl Disk, home: &Path, log: &[u8]) -> bool {
    let removed = disk.remove(&log_file(home));
    removed.and_then(|()| put(disk, home, names::UNDONE_LOG, &Entry::File(log.into()))).is_ok()
}

fn put(disk: &mut impl Disk, home: &Path, name: &str, entry: &Entry) -> io::Result<()> {
    let folder = home.join("saved");
    disk::ensure_folder(disk, &folder, Access::PRIVATE_FOLDER)?;
    disk::put_entry(disk, home, &folder.join(name), entry)
}

/// Keeps the manifest, unless it is ours.
pub(super) fn keep(disk: &mut impl Disk, home: &Path, attempt: i64, found: &Found, entry: &Entry) -> io::Result<()> {
    match found {
        Found::Foreign { .. } => put(disk, home, "adopted.yaml", entry),
        // Each retry would otherwise push out another edit.
        Found::Edited { sum } if edits(disk, home)?.last().is_some_and(|(_, newest)| is(newest, sum)) => Ok(()),
        Found::Edited { .. } => {
            put(disk, home, &format!("edited-{attempt}.yaml"), entry)?;
            edits(disk, home)?.iter().rev().skip(SAVED_EDITS).try_for_each(|(path, _)| disk.remove(path))
        }
        Found::Ours { .. } | Found::Absent | Found::Deleted => Ok(()),
    }
}

pub(super) fn find(disk: &mut impl Disk, home: &Path, sum: &str) -> io::Result<Option<Entry>> {
    Ok(all(disk, home)?.into_iter().map(|(_, entry)| entry).find(|entry| is(entry, sum)))
}

fn is(entry: &Entry, wanted: &str) -> bool {
    sum(Some(entry)).is_some_and(|sum| short(&sum) == wanted)
}

/// Oldest first.
fn edits(disk: &mut impl Disk, home: &Path) -> io::Result<Vec<(PathBuf, Entry)>> {
    let is_an_edit = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"edited-"));
    Ok(all(disk, home)?.into_iter().filter(|(path, _)| is_an_edit(path)).collect())
}

fn all(disk: &mut impl Disk, home: &Path) -> io::Result<Vec<(PathBuf, Entry)>> {
    let (folder, mut entries) = (home.join("saved"), Vec::new());
    for path in disk.list(&folder)?.iter().map(|name| folder.join(name)) {
        entries.extend(disk.entry(&path)?.map(|entry| (path, entry)));
    }
    Ok(entries)
}
