//! Finds a file that would fight with our manifest. The kubelet reads every file in the folder
//! whose name does not start with a dot, and of two that declare one pod the last by name wins.

use super::disk::{self, Disk};
use crate::api::{Blocker, Found, Place};
use serde::Deserialize;
use serde_saphyr::{DuplicateKeyPolicy, options::NonFiniteFloatPolicy};
use std::{io, path::Path};

#[derive(Deserialize)]
struct Declared {
    metadata: Identity,
}

#[derive(Deserialize)]
struct Identity {
    name: String,
    namespace: Option<String>,
}

pub(super) fn find(disk: &mut impl Disk, place: &Place, found: &Found) -> io::Result<Option<Blocker>> {
    let ours = Path::new(&place.manifest_path);
    let folder = disk::parent(ours);
    for name in disk.list(folder)? {
        let path = folder.join(&name);
        let at_our_path = path == ours;
        if name.as_os_str().as_encoded_bytes().starts_with(b".")
            || (at_our_path && !matches!(found, Found::Foreign { .. }))
        {
            continue;
        }
        // What cannot be read declares nothing to the kubelet either.
        let bytes = disk.read(&path).unwrap_or_default();
        let Some(Identity { name, namespace }) = bytes.as_deref().and_then(declared) else { continue };
        let namespace = namespace.filter(|namespace| !namespace.is_empty());
        let same_pod = name == place.set && namespace.as_deref().unwrap_or("default") == place.namespace;
        // Our pod in another file is in the way. So is another pod in our file: adopting that
        // would stop a pod whose health we do not watch.
        match (same_pod, at_our_path) {
            (true, false) => return Ok(Some(Blocker::Duplicate(path.to_string_lossy().into_owned()))),
            (false, true) => return Ok(Some(Blocker::OtherPod)),
            _ => {}
        }
    }
    Ok(None)
}

/// As the kubelet reads a file: the first document only, and a repeated key is no error.
fn declared(mut bytes: &[u8]) -> Option<Identity> {
    let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins, non_finite_float_policy: NonFiniteFloatPolicy::AsString };
    let document: Declared = serde_saphyr::read_with_options(&mut bytes, options).next()?.ok()?;
    Some(document.metadata)
}
