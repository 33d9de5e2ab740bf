//! Writes a user's files.

use crate::cli::ending::Result;
use std::{fs, io::Write, path::Path};

/// All at once or not at all. A link stays a link, and a file keeps its mode.
pub fn write_file(path: &Path, text: &str) -> Result<()> {
    let real = fs::canonicalize(path).unwrap_or(path.into());
    let draft = real.with_file_name(format!(".{}.draft", std::process::id()));
    let written = fs::File::create_new(&draft).and_then(|mut file| {
        fs::metadata(&real).map_or(Ok(()), |old| file.set_permissions(old.permissions()))?;
        file.write_all(text.as_bytes()).and_then(|()| file.sync_all())
    });
    let placed = written.and_then(|()| fs::rename(&draft, &real)).inspect_err(|_| _ = fs::remove_file(&draft));
    Ok(placed.map_err(|error| format!("cannot write {}: {error}", path.display()))?)
}
