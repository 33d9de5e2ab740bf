//! What the kubelet's log folders tell of a pod. With no API, nothing else tells anything.

use rustix::{fd::OwnedFd, fs::inotify};
use std::{
    fs::{self, DirEntry, File},
    io::{Read, Seek, SeekFrom},
    mem::MaybeUninit,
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

    pub fn watch(&self) -> Option<Endings> {
        let queue = inotify::init(inotify::CreateFlags::NONBLOCK | inotify::CreateFlags::CLOEXEC).ok()?;
        let watch =
            |container: DirEntry| inotify::add_watch(&queue, container.path(), inotify::WatchFlags::CLOSE_WRITE).ok();
        let running = entries(&self.folder).filter_map(watch).collect();
        Some(Endings { queue, running })
    }

    /// The container that was started most often, how often, and the ends of its last two runs' logs.
    /// The last run may only just have begun.
    pub fn most_started(&self) -> Option<(String, u32, Vec<u8>)> {
        let numbered =
            |log: DirEntry| Some((log.file_name().to_str()?.strip_suffix(".log")?.parse::<u32>().ok()?, log.path()));
        let (restarts, last) =
            entries(&self.folder).flat_map(|container| entries(&container.path())).filter_map(numbered).max()?;
        let before = restarts.checked_sub(1).and_then(|run| tail(&last.with_file_name(format!("{run}.log"))));
        let tails = [before.unwrap_or_default(), tail(&last)?].concat();
        Some((last.parent()?.file_name()?.to_string_lossy().into_owned(), restarts.saturating_add(1), tails))
    }
}

/// Tells when a pod's containers end, by the runtime closing their logs.
pub(super) struct Endings {
    queue: OwnedFd,
    /// Those that have not been seen to end, which an init container never is.
    running: Vec<i32>,
}

impl Endings {
    /// Whether one has ended since the last call.
    pub fn have_news(&mut self) -> bool {
        let (mut buffer, mut news) = ([MaybeUninit::uninit(); 1024], false);
        let mut events = inotify::Reader::new(&self.queue, &mut buffer);
        while let Ok(event) = events.next() {
            self.running.retain(|container| *container != event.wd());
            news = true;
        }
        news
    }

    pub fn are_complete(&self) -> bool {
        self.running.is_empty()
    }
}

fn tail(path: &Path) -> Option<Vec<u8>> {
    let (mut log, mut tail) = (File::open(path).ok()?, Vec::new());
    log.seek(SeekFrom::Start(log.metadata().ok()?.len().saturating_sub(TAIL_BYTES))).ok()?;
    log.take(TAIL_BYTES).read_to_end(&mut tail).ok()?;
    Some(tail)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn most_started(logs: &[(&str, &str)]) -> (String, u32, String) {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in logs {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let (container, starts, log) =
            PodLogs { uid: String::new(), folder: folder.path().into() }.most_started().unwrap();
        (container, starts, String::from_utf8(log).unwrap())
    }

    #[test]
    fn a_run_that_has_only_just_begun_does_not_hide_why_the_one_before_it_ended() {
        for so_far in ["", "starting\n"] {
            let logs = [("a/9.log", "bad flag\n"), ("a/10.log", so_far), ("b/9.log", "fine\n")];
            assert_eq!(most_started(&logs), ("a".into(), 11, format!("bad flag\n{so_far}")));
        }
    }

    #[test]
    fn the_end_of_a_lone_log_is_kept() {
        let end = "x".repeat(TAIL_BYTES as usize);
        assert_eq!(most_started(&[("a/0.log", &format!("lost{end}"))]), ("a".into(), 1, end));
    }
}
