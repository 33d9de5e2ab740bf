//! Writes a user's files.

use crate::cli::ending::Result;
use std::{
    fs,
    io::{self, ErrorKind, Write},
    os::unix::fs::{MetadataExt, fchown},
    path::{Path, PathBuf},
};

/// A file's new text, beside it until every file has its own.
struct Draft {
    path: PathBuf,
    of: PathBuf,
}

impl Draft {
    fn write(path: &Path, text: &str, index: usize) -> io::Result<Self> {
        let of = fs::canonicalize(path).unwrap_or(path.into());
        let path = of.with_file_name(format!(".{}-{index}.draft", std::process::id()));
        let (mut file, draft) = (fs::File::create_new(&path)?, Self { path, of });
        if let Ok(old) = fs::metadata(&draft.of) {
            for (owner, group) in [(None, Some(old.gid())), (Some(old.uid()), None)] {
                match fchown(&file, owner, group) {
                    // Only root may give a file away.
                    Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
                    other => other?,
                }
            }
            file.set_permissions(old.permissions())?;
        }
        file.write_all(text.as_bytes()).and_then(|()| file.sync_all())?;
        Ok(draft)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

/// None is changed unless all can be written. A link stays a link, and a file keeps its mode and its owner.
pub fn write_files(files: &[(impl AsRef<Path>, String)]) -> Result<()> {
    let mut drafts = Vec::new();
    for (index, (path, text)) in files.iter().enumerate() {
        let path = path.as_ref();
        drafts.push(Draft::write(path, text, index).map_err(|error| {
            format!("cannot write {}: {error}; no file was changed, so mend that and run this again", path.display())
        })?);
    }
    for Draft { path, of } in &drafts {
        fs::rename(path, of).map_err(|error| {
            format!(
                "cannot replace {}: {error}; mend that and run this again, for the files that are left",
                of.display()
            )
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
