//! Which of the files are there, and which have a key beside them. It opens none.

use crate::api::{Listed, Listing, Usage};
use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

/// As kubeadm and cfssl name it.
pub(super) fn key_beside(certificate: &Path) -> Option<PathBuf> {
    let stem = certificate.file_stem()?.to_str()?;
    [format!("{stem}.key"), format!("{stem}-key.pem")]
        .map(|name| certificate.with_file_name(name))
        .into_iter()
        .find(|key| key.is_file())
}

pub(super) fn list(usage: &Usage) -> Listing {
    let mut listed = Vec::new();
    for path in usage.candidates() {
        match fs::symlink_metadata(&path) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return Listing::Closed,
            // A link may lead to a folder that this pod lacks, and the next one's mount follows it.
            Ok(found) if path.is_file() || (found.is_symlink() && !path.exists() && is_named(usage, &path)) => {
                let (has_a_key, is_a_link) = (key_beside(&path).is_some(), found.is_symlink());
                listed.push(Listed { path: path.display().to_string(), has_a_key, is_a_link });
            }
            _ => {}
        }
    }
    Listing::Files(listed)
}

fn is_named(usage: &Usage, path: &Path) -> bool {
    usage.files.iter().any(|file| Path::new(&file.path) == path && file.is_certain)
}

/// For root, to whom no folder is closed.
pub(super) fn all(usage: &Usage) -> Vec<Listed> {
    if let Listing::Files(listed) = list(usage) { listed } else { Vec::new() }
}
