//! What the node's /proc tells of a pod's processes.

use rustix::process::{Pid, Signal, kill_process};
use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    thread::sleep,
    time::{Duration, Instant},
};

pub const NODE_PROCESSES: &str = "/run/node-processes";

pub(super) struct ProcessTable {
    pub root: PathBuf,
}

pub(super) struct Process {
    id: i32,
    folder: PathBuf,
}

impl Process {
    const GRACE: Duration = Duration::from_secs(10);

    /// Its pod's UID and its container's name. The kubelet gives each container a file from
    /// `pods/UID/containers/NAME/`, whatever the runtime and the cgroups are.
    pub fn place(&self) -> Option<(String, String)> {
        let of = |mount: &str| match mount.split(' ').nth(3)?.rsplit('/').collect::<Vec<_>>()[..] {
            [_, name, "containers", uid, "pods", ..] => Some((uid.to_owned(), name.to_owned())),
            _ => None,
        };
        fs::read_to_string(self.folder.join("mountinfo")).ok()?.lines().find_map(of)
    }

    pub fn is_called(&self, name: &str) -> bool {
        fs::read_to_string(self.folder.join("comm")).is_ok_and(|own| own.trim_end() == name)
    }

    /// Whether it has the same file at this path as we do.
    pub fn shares(&self, path: &Path) -> bool {
        let identity = |path: &Path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
        let theirs = self.folder.join("root").join(path.strip_prefix("/").unwrap_or(path));
        identity(path).is_some_and(|ours| identity(&theirs) == Some(ours))
    }

    /// Asks first. A container's first process ignores that, unless it has a handler.
    pub fn end_all(processes: &[Self]) {
        let (start, left) = (Instant::now(), || processes.iter().filter(|it| it.folder.exists()));
        let send = |signal| left().filter_map(|it| Pid::from_raw(it.id)).for_each(|id| _ = kill_process(id, signal));
        send(Signal::TERM);
        while left().next().is_some() && start.elapsed() < Self::GRACE {
            sleep(Duration::from_millis(100));
        }
        send(Signal::KILL);
    }
}

impl ProcessTable {
    pub fn of_the_node() -> Self {
        Self { root: NODE_PROCESSES.into() }
    }

    pub fn processes(&self) -> impl Iterator<Item = Process> + use<> {
        let entries = fs::read_dir(&self.root).into_iter().flatten().flatten();
        entries
            .filter_map(|entry| Some(Process { id: entry.file_name().to_str()?.parse().ok()?, folder: entry.path() }))
    }

    /// Each process of the pod whose UID begins so, with its container's name.
    fn of_the_pod(&self, uid: &str) -> Vec<(PathBuf, String)> {
        let of = |process: Process| {
            let (pod, container) = process.place()?;
            pod.starts_with(uid).then_some((process.folder, container))
        };
        self.processes().filter_map(of).collect()
    }

    /// `None` if the table hides other processes from us.
    pub fn runs(&self, uid: &str, container: &str) -> Option<bool> {
        fs::read(self.root.join("1/mountinfo")).ok()?;
        Some(self.of_the_pod(uid).iter().any(|(_, name)| name == container))
    }

    /// In MiB, and without what a second pod would share with it.
    pub fn memory_of(&self, uid: &str) -> u64 {
        self.of_the_pod(uid).iter().filter_map(|(folder, _)| mebibytes(folder.join("status"), "RssAnon:")).sum()
    }

    pub fn memory_available(&self) -> Option<u64> {
        mebibytes(self.root.join("meminfo"), "MemAvailable:")
    }
}

fn mebibytes(file: PathBuf, label: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    let kibibytes = text.lines().find_map(|line| line.strip_prefix(label)?.strip_suffix("kB"))?;
    Some(kibibytes.trim().parse::<u64>().ok()? >> 10)
}
