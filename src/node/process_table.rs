//! What the node's /proc tells of a pod's processes, with no right to any of them.

use std::{fs, path::PathBuf};

pub const NODE_PROCESSES: &str = "/run/node-processes";

pub(super) struct ProcessTable {
    pub root: PathBuf,
}

impl ProcessTable {
    pub fn of_the_node() -> Self {
        Self { root: NODE_PROCESSES.into() }
    }

    /// Each process of the pod whose UID begins so, with its container's name. The kubelet gives each
    /// container a file from `pods/UID/containers/NAME/`, whatever the runtime and the cgroups are.
    fn of_the_pod(&self, uid: &str) -> Vec<(PathBuf, String)> {
        let start = format!("/pods/{uid}");
        let container = |mount: &str| {
            let (_, rest) = mount.split(' ').nth(3)?.split_once(&start)?;
            if let [_, "containers", name, _] = rest.split('/').collect::<Vec<_>>()[..] {
                Some(name.to_owned())
            } else {
                None
            }
        };
        let processes = fs::read_dir(&self.root).into_iter().flatten().flatten();
        let numbered = processes.filter(|entry| entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit));
        let of = |folder: PathBuf| {
            let name = fs::read_to_string(folder.join("mountinfo")).ok()?.lines().find_map(container)?;
            Some((folder, name))
        };
        numbered.map(|entry| entry.path()).filter_map(of).collect()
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
