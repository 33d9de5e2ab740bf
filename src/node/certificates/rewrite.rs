//! Changes one certificate in someone else's file, in one step.

use super::inventory;
use crate::{api::Usage, x509};
use rustix::fs::{XattrFlags, fsetxattr, getxattr};
use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt, fchown},
    path::Path,
};

const ATTRIBUTES: [&str; 2] = ["security.selinux", "system.posix_acl_access"];

/// Keeps every other set's renewer away from these files until it is dropped.
pub(super) fn lock_the_folders(usage: &Usage) -> io::Result<Vec<File>> {
    let mut folders: Vec<_> = usage.folders().into_iter().filter_map(|folder| File::open(folder).ok()).collect();
    // One folder may have two paths, and two renewers must take theirs in the same order.
    let identity = |folder: &File| folder.metadata().ok().map(|it| (it.dev(), it.ino()));
    folders.sort_by_key(identity);
    folders.dedup_by_key(|folder| identity(folder));
    folders.iter().try_for_each(File::lock).map(|()| folders)
}

/// Returns false if the file does not have the old one.
pub(super) fn exchange(path: &Path, old: &[u8], new: &[u8]) -> io::Result<bool> {
    let attempt = || {
        let path = fs::canonicalize(path)?;
        let Some(bytes) = x509::replace(&inventory::read(&path)?.0, old, new) else { return Ok(false) };
        overwrite(&path, &bytes).map(|()| true)
    };
    attempt().map_err(|error: io::Error| io::Error::other(format!("cannot write {}: {error}", path.display())))
}

/// The file keeps its owner, its mode, its ACL and its SELinux label.
fn overwrite(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = path.with_file_name(format!(".{}.renewing", path.file_name().unwrap_or_default().display()));
    let old = fs::metadata(path)?;
    _ = fs::remove_file(&draft);
    let written = File::options().write(true).create_new(true).mode(0o600).open(&draft).and_then(|mut file| {
        file.write_all(bytes)?;
        // The group comes before the mode, so that the wrong one never reads it. Only its owner may set the rest.
        fchown(&file, None, Some(old.gid()))?;
        file.set_permissions(old.permissions())?;
        for name in ATTRIBUTES {
            let mut value = [0; 4096];
            if let Ok(length) = getxattr(path, name, &mut value) {
                fsetxattr(&file, name, &value[..length], XattrFlags::empty())?;
            }
        }
        fchown(&file, Some(old.uid()), None)?;
        file.sync_all()?;
        fs::rename(&draft, path)
    });
    written.inspect_err(|_| _ = fs::remove_file(&draft))?;
    File::open(path.parent().unwrap_or(path))?.sync_all()
}
