//! What the kubelet's log folders tell of a pod. With no API, nothing else tells anything.

use std::{
    fs::{self, DirEntry, File},
    io::{Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    time::SystemTime,
};

pub const POD_LOGS: &str = "/var/log/pods";
const TAIL_BYTES: u64 = 64 << 10;

/// The folder `NAMESPACE_POD_UID`, which holds `CONTAINER/RESTARTS.log`.
pub(super) struct PodLogs {
    pub uid: String,
    folder: PathBuf,
}

fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

impl PodLogs {
    /// The last pod of this name that the kubelet has started since then.
    pub fn newest(root: &Path, namespace: &str, pod: &str, since: SystemTime) -> Option<Self> {
        let prefix = format!("{namespace}_{pod}_");
        let dated = |entry: DirEntry| {
            let uid = entry.file_name().to_str()?.strip_prefix(&prefix)?.to_owned();
            Some((entry.metadata().ok()?.modified().ok()?, Self { uid, folder: entry.path() }))
        };
        entries(root)
            .filter_map(dated)
            .filter(|(time, _)| *time >= since)
            .max_by_key(|(time, _)| *time)
            .map(|(_, logs)| logs)
    }

    /// The container that was started most often, how often, and the end of its last log.
    pub fn most_started(&self) -> Option<(String, u32, Vec<u8>)> {
        let numbered =
            |log: DirEntry| Some((log.file_name().to_str()?.strip_suffix(".log")?.parse::<u32>().ok()?, log.path()));
        let (restarts, path) =
            entries(&self.folder).flat_map(|container| entries(&container.path())).filter_map(numbered).max()?;
        let (mut log, mut tail) = (File::open(&path).ok()?, Vec::new());
        log.seek(SeekFrom::Start(log.metadata().ok()?.len().saturating_sub(TAIL_BYTES))).ok()?;
        log.take(TAIL_BYTES).read_to_end(&mut tail).ok()?;
        Some((path.parent()?.file_name()?.to_string_lossy().into_owned(), restarts.saturating_add(1), tail))
    }
}
