//! The few file operations that an installer needs, and the durable ones built from them. The
//! simulator cuts the power between any two of the former.

use crate::api::Place;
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

    pub(super) fn of_pod(mode: u32, group: Option<u32>) -> Self {
        Self { mode, group, for_pod: true }
    }
}

/// What a path holds. A link is not followed: an installer's pod may not see where it leads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    File(Vec<u8>),
    Link(PathBuf),
    /// A folder, a device, or a file that cannot be read whole.
    Other,
}

/// Nothing here lasts through a power cut until it, and the folder that holds it, is synced.
pub trait Disk {
    /// `None` only if it is plainly absent.
    fn entry(&mut self, path: &Path) -> io::Result<Option<Entry>>;
    /// A regular file's content, through any link; `None` for anything else.
    fn read(&mut self, path: &Path) -> io::Result<Option<Vec<u8>>>;
    /// The names in a folder, sorted; none if it is missing.
    fn list(&mut self, folder: &Path) -> io::Result<Vec<PathBuf>>;
    /// Returns once a process holds the lock on this file. False if none does in good time.
    fn await_holder(&mut self, lock: &Path) -> io::Result<bool>;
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

/// Where the next manifest is written first. The dot hides it from the kubelet.
pub(super) fn staging_beside(place: &Place) -> PathBuf {
    Path::new(&place.manifest_path).with_file_name(format!(".{}.staging", place.set))
}

/// Writes a whole file under a name that nothing reads.
pub(super) fn stage(disk: &mut impl Disk, staging: &Path, content: &[u8], access: Access) -> io::Result<()> {
    disk.remove(staging)?;
    disk.create(staging, content, access)?;
    disk.sync(staging)
}

/// The same for a file or a link.
pub(super) fn stage_entry(disk: &mut impl Disk, staging: &Path, entry: &Entry) -> io::Result<()> {
    match entry {
        Entry::File(content) => stage(disk, staging, content, Access::PRIVATE_FILE),
        Entry::Link(target) => disk.remove(staging).and_then(|()| disk.link(staging, target)),
        Entry::Other => Err(io::Error::other("only a file or a link can be copied")),
    }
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

/// The same for a private file or a link.
pub(super) fn put_entry(disk: &mut impl Disk, home: &Path, path: &Path, entry: &Entry) -> io::Result<()> {
    let staging = home.join(".staging");
    stage_entry(disk, &staging, entry)?;
    commit(disk, &staging, path)
}

/// Points a link under `home` somewhere else in one step, unless it points there already.
pub(super) fn point(disk: &mut impl Disk, home: &Path, link: &Path, target: &Path) -> io::Result<()> {
    let wanted = Entry::Link(target.into());
    if disk.entry(link)?.as_ref() == Some(&wanted) { Ok(()) } else { put_entry(disk, home, link, &wanted) }
}

pub(super) fn ensure_folder(disk: &mut impl Disk, path: &Path, access: Access) -> io::Result<()> {
    disk.make_folder(path, access)?;
    disk.sync(parent(path))
}
