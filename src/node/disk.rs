//! The few file operations that an installer needs, and the durable ones built from them. The
//! simulator cuts the power between any two of the former.

use std::{
    io,
    path::{Path, PathBuf},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub mode: u32,
    pub group: Option<u32>,
    /// A container reads it, so under SELinux it needs the containers' label.
    pub for_pod: bool,
}

impl Access {
    pub const PRIVATE_FILE: Self = Self { mode: 0o600, group: None, for_pod: false };
    pub const PRIVATE_FOLDER: Self = Self { mode: 0o700, group: None, for_pod: false };
}

/// Nothing here lasts through a power cut until it, and the folder that holds it, is synced.
pub trait Disk {
    /// A regular file's content; `None` for anything else.
    fn read(&mut self, path: &Path) -> io::Result<Option<Vec<u8>>>;
    /// The names in a folder, sorted; none if it is missing.
    fn list(&mut self, folder: &Path) -> io::Result<Vec<PathBuf>>;
    fn create(&mut self, path: &Path, content: &[u8], access: Access) -> io::Result<()>;
    /// Also corrects the access of a folder that exists.
    fn make_folder(&mut self, path: &Path, access: Access) -> io::Result<()>;
    fn link(&mut self, path: &Path, target: &Path) -> io::Result<()>;
    fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()>;
    /// A file, a link or a whole folder, if it is there.
    fn remove(&mut self, path: &Path) -> io::Result<()>;
    fn sync(&mut self, path: &Path) -> io::Result<()>;
}

pub(super) fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Writes a whole file under a name that nothing reads.
pub(super) fn stage(disk: &mut impl Disk, staging: &Path, content: &[u8], access: Access) -> io::Result<()> {
    disk.remove(staging)?;
    disk.create(staging, content, access)?;
    disk.sync(staging)
}

pub(super) fn commit(disk: &mut impl Disk, staging: &Path, path: &Path) -> io::Result<()> {
    disk.rename(staging, path)?;
    disk.sync(parent(path))
}

/// Replaces a file under `home`, atomically and durably.
pub(super) fn put(disk: &mut impl Disk, home: &Path, path: &Path, content: &[u8], access: Access) -> io::Result<()> {
    let staging = home.join(".staging");
    stage(disk, &staging, content, access)?;
    commit(disk, &staging, path)
}

pub(super) fn ensure_folder(disk: &mut impl Disk, path: &Path, access: Access) -> io::Result<()> {
    disk.make_folder(path, access)?;
    disk.sync(parent(path))
}
