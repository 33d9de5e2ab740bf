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

    /// Each static pod's namespace and name, as `NAMESPACE_NAME-NODE`, and its UID. That is a hash, and the API's have dashes.
    pub fn of_static_pods(root: &Path) -> Vec<(String, String)> {
        let split = |entry: DirEntry| {
            entry.file_name().to_str()?.rsplit_once('_').map(|(pod, uid)| (pod.to_owned(), uid.to_owned()))
        };
        entries(root).filter_map(split).filter(|(_, uid)| !uid.contains('-')).collect()
    }

    pub fn watch(&self) -> Option<Endings> {
        let queue = inotify::init(inotify::CreateFlags::NONBLOCK | inotify::CreateFlags::CLOEXEC).ok()?;
        let watch =
            |container: DirEntry| inotify::add_watch(&queue, container.path(), inotify::WatchFlags::CLOSE_WRITE).ok();
        let running = entries(&self.folder).filter_map(watch).collect();
        Some(Endings { queue, running })
    }

    /// Each container's last run: its number, and its log.
    fn last_runs(&self) -> Vec<(u32, PathBuf)> {
        let numbered =
            |log: DirEntry| Some((log.file_name().to_str()?.strip_suffix(".log")?.parse::<u32>().ok()?, log.path()));
        entries(&self.folder).filter_map(|container| entries(&container.path()).filter_map(numbered).max()).collect()
    }

    /// The container that was started most often. Init containers that have done their work do not count.
    pub fn most_started(&self, done_with: &[String]) -> Option<Restarted> {
        let runs = self.last_runs().into_iter().map(|(restarts, log)| (restarts, container_of(&log)));
        let (restarts, container) = runs.filter(|(_, container)| !done_with.contains(container)).max()?;
        Some(Restarted { container, starts: restarts.saturating_add(1) })
    }

    /// Those of these init containers, given in their order, that a later container has followed.
    pub fn done_with(&self, init_containers: &[String]) -> Vec<String> {
        let started: Vec<_> = self.last_runs().iter().map(|(_, log)| container_of(log)).collect();
        let place = |container| init_containers.iter().position(|it| it == container).unwrap_or(init_containers.len());
        init_containers[..started.iter().map(place).max().unwrap_or(0)].to_vec()
    }

    /// The ends of each container's last two runs, since the last may only just have begun. Those of
    /// the one that was started most often come last.
    pub fn ends(&self) -> Vec<u8> {
        let mut runs = self.last_runs();
        runs.sort();
        let both = |(restarts, last): &(u32, PathBuf)| {
            let before = restarts.checked_sub(1).map(|run| last.with_file_name(format!("{run}.log")));
            let heading = (runs.len() > 1).then(|| format!("==> container {} <==\n", container_of(last)).into_bytes());
            heading
                .into_iter()
                .chain(before.iter().chain([last]).filter_map(|log| tail(log)))
                .collect::<Vec<_>>()
                .concat()
        };
        runs.iter().flat_map(both).collect()
    }
}

pub struct Restarted {
    pub container: String,
    pub starts: u32,
}

fn container_of(log: &Path) -> String {
    log.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy().into_owned()
}

/// What the program printed. The runtime writes `TIME STREAM TAG TEXT`, with the tag P for part of a line.
pub(super) fn as_printed(log: &[u8]) -> Vec<u8> {
    let text = |line: &'_ [u8]| match line.splitn(4, |byte| *byte == b' ').collect::<Vec<_>>()[..] {
        [_, b"stdout" | b"stderr", b"P", text] => text.strip_suffix(b"\n").unwrap_or(text).to_vec(),
        [_, b"stdout" | b"stderr", b"F", text] => text.to_vec(),
        _ => line.to_vec(),
    };
    log.split_inclusive(|byte| *byte == b'\n').flat_map(text).collect()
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
        let logs = PodLogs { uid: String::new(), folder: folder.path().into() };
        let Restarted { container, starts } = logs.most_started(&logs.done_with(&["init".into()])).unwrap();
        (container, starts, String::from_utf8(as_printed(&logs.ends())).unwrap())
    }

    #[test]
    fn a_run_that_has_only_just_begun_does_not_hide_why_the_one_before_it_ended() {
        for so_far in ["", "starting\n"] {
            let logs = [("a/9.log", "bad flag\n"), ("a/10.log", so_far), ("b/9.log", "fine\n")];
            let ends = format!("==> container b <==\nfine\n==> container a <==\nbad flag\n{so_far}");
            assert_eq!(most_started(&logs), ("a".into(), 11, ends));
        }
    }

    #[test]
    fn an_init_containers_failures_count_only_until_the_next_container_starts() {
        assert_eq!(most_started(&[("init/3.log", "")]).1, 4);
        assert_eq!(most_started(&[("init/3.log", ""), ("a/0.log", "")]).1, 1);
    }

    #[test]
    fn the_runtimes_additions_are_taken_off_each_line() {
        let log = "2020-01-01T00:00:00Z stderr P a long\n2020-01-01T00:00:00Z stderr F  line\n2020-01-01T00:00:01Z stdout F \n";
        assert_eq!(most_started(&[("a/0.log", log)]).2, "a long line\n\n");
    }

    #[test]
    fn the_end_of_a_lone_log_is_kept() {
        let end = "x".repeat(TAIL_BYTES as usize);
        assert_eq!(most_started(&[("a/0.log", &format!("lost{end}"))]), ("a".into(), 1, end));
    }
}
