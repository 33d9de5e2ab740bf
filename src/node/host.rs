//! The real disk.

use super::disk::{Access, Disk, Entry};
use std::{
    fs::{self, File, Permissions, TryLockError},
    io::{self, ErrorKind, Read, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt, chown, symlink},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

/// The kubelet's own limit for a manifest.
const MAX_FILE_BYTES: u64 = 10 << 20;
/// A kubelet that misses a new manifest finds it at its next scan, within 20 s.
const PATIENCE: Duration = Duration::from_secs(45);

pub struct Host {
    pub root: PathBuf,
}

fn at<T>(verb: &str, path: &Path, result: io::Result<T>) -> io::Result<T> {
    result.map_err(|error| io::Error::new(error.kind(), format!("cannot {verb} {}: {error}", path.display())))
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

fn grant(path: &Path, access: Access) -> io::Result<()> {
    const LABEL: &str = "security.selinux";
    fs::set_permissions(path, Permissions::from_mode(access.mode))?;
    if access.group.is_some() {
        chown(path, None, access.group)?;
    }
    // Files have a label only where SELinux is on.
    if access.for_pod && rustix::fs::getxattr(path, LABEL, &mut [0; 256]).is_ok() {
        rustix::fs::setxattr(path, LABEL, b"system_u:object_r:container_file_t:s0", rustix::fs::XattrFlags::empty())?;
    }
    Ok(())
}

impl Host {
    fn real(&self, path: &Path) -> PathBuf {
        self.root.join(path.strip_prefix("/").unwrap_or(path))
    }

    fn lock_file(&self, path: &Path) -> io::Result<File> {
        at("open", path, File::options().create(true).append(true).mode(0o600).open(self.real(path)))
    }

    /// Held until the file is dropped.
    pub fn lock(&self, path: &Path) -> io::Result<File> {
        let file = self.lock_file(path)?;
        at("lock", path, file.lock()).map(|()| file)
    }
}

impl Disk for Host {
    fn entry(&mut self, path: &Path) -> io::Result<Option<Entry>> {
        let real = self.real(path);
        let Some(found) = at("read", path, unless_missing(fs::symlink_metadata(&real)))? else { return Ok(None) };
        Ok(Some(if found.is_symlink() {
            Entry::Link(at("read", path, fs::read_link(real))?)
        } else if found.is_file() && found.len() <= MAX_FILE_BYTES {
            fs::read(real).map_or(Entry::Other, Entry::File)
        } else {
            Entry::Other
        }))
    }

    fn read(&mut self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        let real = self.real(path);
        if !at("read", path, unless_missing(fs::metadata(&real)))?.is_some_and(|found| found.is_file()) {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        at("read", path, File::open(real).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)))?;
        Ok(Some(bytes))
    }

    fn list(&mut self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        let entries = at("list", folder, unless_missing(fs::read_dir(self.real(folder))))?;
        let names = entries.into_iter().flatten().map(|entry| Ok(entry?.file_name().into()));
        let mut names: Vec<PathBuf> = at("list", folder, names.collect())?;
        names.sort();
        Ok(names)
    }

    fn await_holder(&mut self, lock: &Path) -> io::Result<bool> {
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            if matches!(self.lock_file(lock)?.try_lock(), Err(TryLockError::WouldBlock)) {
                return Ok(true);
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(false)
    }

    fn create(&mut self, path: &Path, content: &[u8], access: Access) -> io::Result<()> {
        let real = self.real(path);
        let file = File::options().write(true).create_new(true).mode(0o600).open(&real);
        at("write", path, file.and_then(|mut file| file.write_all(content)).and_then(|()| grant(&real, access)))
    }

    fn make_folder(&mut self, path: &Path, access: Access) -> io::Result<()> {
        let real = self.real(path);
        at("create", path, fs::create_dir_all(&real).and_then(|()| grant(&real, access)))
    }

    fn link(&mut self, path: &Path, target: &Path) -> io::Result<()> {
        at("link", path, symlink(target, self.real(path)))
    }

    fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        at("replace", to, fs::rename(self.real(from), self.real(to)))
    }

    fn remove(&mut self, path: &Path) -> io::Result<()> {
        let real = self.real(path);
        match at("remove", path, unless_missing(fs::symlink_metadata(&real)))? {
            Some(found) if found.is_dir() => at("remove", path, fs::remove_dir_all(real)),
            Some(_) => at("remove", path, fs::remove_file(real)),
            None => Ok(()),
        }
    }

    fn sync(&mut self, path: &Path) -> io::Result<()> {
        at("sync", path, File::open(self.real(path)).and_then(|file| file.sync_all()))
    }
}
