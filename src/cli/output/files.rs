//! Writes a user's files.

use crate::cli::ending::Result;
use std::{
    fs,
    io::{self, ErrorKind, Write},
    os::unix::fs::{MetadataExt, fchown},
    path::Path,
};
use tempfile::TempPath;

/// A file's new text, beside it until every file has its own.
fn draft(of: &Path, text: &str) -> io::Result<TempPath> {
    // A new file gets the usual mode, where `tempfile_in` would make it private.
    let mut file = tempfile::Builder::new().make_in(of.parent().unwrap_or(of), |path| fs::File::create_new(path))?;
    if let Ok(old) = fs::metadata(of) {
        for (owner, group) in [(None, Some(old.gid())), (Some(old.uid()), None)] {
            match fchown(&file, owner, group) {
                // Only root may give a file away.
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
                other => other?,
            }
        }
        file.as_file().set_permissions(old.permissions())?;
    }
    file.as_file_mut().write_all(text.as_bytes()).and_then(|()| file.as_file().sync_all())?;
    Ok(file.into_temp_path())
}

/// None is changed unless all can be written. A link stays a link, and a file keeps its mode and its owner.
pub fn write_files(files: &[(impl AsRef<Path>, String)]) -> Result<()> {
    let mut drafts = Vec::new();
    for (path, text) in files {
        let path = path.as_ref();
        let real = fs::canonicalize(path).unwrap_or(path.into());
        let draft = draft(&real, text).map_err(|error| {
            format!("cannot write {}: {error}; no file was changed, so mend that and run this again", path.display())
        })?;
        drafts.push((draft, real));
    }
    for (draft, real) in drafts {
        draft.persist(&real).map_err(|failed| {
            let (path, error) = (real.display(), failed.error);
            format!("cannot replace {path}: {error}; mend that and run this again, for the files that are left")
        })?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_file_is_changed_unless_all_can_be_written() {
        let folder = tempfile::tempdir().unwrap();
        let [first, second] = ["first", "missing/second"].map(|name| folder.path().join(name));
        fs::write(&first, "old").unwrap();
        assert!(write_files(&[(&first, "new".into()), (&second, "new".into())]).is_err());
        assert_eq!(fs::read_to_string(first).unwrap(), "old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
