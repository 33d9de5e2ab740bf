//! What the controller tells the pods that examine and renew a node's certificates, and what it hears back.

use super::{Certificate, Time, status::is_default};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// The files in which a pod's spec suggests that there are certificates, by their paths on the node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Usage {
    pub files: Vec<UsedFile>,
    pub is_cut_short: bool,
    /// Each folder or file as a container sees it, and as the node has it. A kubeconfig may name more files.
    pub mounts: Vec<(String, String)>,
    /// How it uses those.
    pub of_references: Use,
    /// The node's ports on which it may serve TLS.
    pub ports: Vec<u16>,
    /// The name under which it serves a certificate that it has made for itself.
    pub own_name: Option<String>,
    /// Since when it has run. Absent if it does not.
    pub started: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct UsedFile {
    pub path: String,
    pub how: Use,
    /// Its flag or its name leaves no doubt, so it is a fault if it holds no certificate.
    pub is_certain: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Use {
    /// As far as we know.
    #[default]
    ReadAtStart,
    ReadAgain,
    /// The pod does not read it, but it belongs to that program, as `admin.conf` does to the API server.
    Companion,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CertificateOrder {
    pub set: String,
    pub node: String,
    pub usage: Usage,
    /// What the last look found, which the pod may still hold.
    pub known: Vec<Certificate>,
    /// The node's own.
    pub address: Option<String>,
    pub task: CertificateTask,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum CertificateTask {
    /// Say which files there are. It is not root, so it can read no key.
    List,
    /// It is root, and so mounts those files alone.
    Read(Listing),
    Renew(RenewalOrder),
    /// Undo the renewal that began then.
    PutBack(Time),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RenewalOrder {
    /// It names the renewal, and orders those on a node.
    pub began: Time,
    /// The operator's clock.
    pub now: Time,
    /// Within so many seconds of that, the pod has run.
    pub patience: u32,
    /// Also renew what is not due, unless it has been written since then.
    pub asked: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Listing {
    Files(Vec<Listed>),
    /// Only root can see into one of the folders.
    Closed,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Listed {
    pub path: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_a_key: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_a_link: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Inventory {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub certificates: Vec<Certificate>,
    /// The files that kubeconfigs name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub references: Vec<String>,
    /// What could not be read, in our own words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<String>,
}

/// The pod's termination message.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum CertificateReport {
    Listed(Listing),
    Read(Inventory),
    /// `refusal` says why something that was due is not among the files.
    Renewed {
        files: Vec<String>,
        refusal: Option<String>,
        inventory: Inventory,
    },
    Failed(String),
}

impl Usage {
    pub const MOST_FILES: usize = 16;
    pub const LONGEST_PATH: usize = 128;

    pub fn with(&self, references: &[String]) -> Self {
        let new = references.iter().filter(|path| self.use_of(path).is_none());
        let new = new.map(|path| UsedFile { path: path.clone(), how: self.of_references, is_certain: true });
        Self { files: self.files.iter().cloned().chain(new).collect(), ..self.clone() }
    }

    pub fn use_of(&self, path: &str) -> Option<Use> {
        self.files.iter().find(|file| file.path == path).map(|file| file.how)
    }

    /// Those that hold its files.
    pub fn folders(&self) -> Vec<&Path> {
        let mut folders: Vec<_> = self.files.iter().filter_map(|file| Path::new(&file.path).parent()).collect();
        folders.sort();
        folders.dedup();
        folders
    }

    /// Its files, and then those in which their CAs may be.
    pub fn candidates(&self) -> Vec<PathBuf> {
        let beside = |folder: &Path| ["ca.crt", "ca.pem", "pki/ca.crt"].map(|name| folder.join(name));
        let mut all: Vec<_> = self.files.iter().map(|file| PathBuf::from(&file.path)).collect();
        for path in self.folders().into_iter().flat_map(beside) {
            all.extend((!all.contains(&path)).then_some(path));
        }
        all
    }

    /// The node's path for one that a container sees through a mount.
    pub fn on_the_node(&self, seen: &str) -> Option<String> {
        let seen = plain(Path::new(seen));
        let through = |(at, from): &'_ (String, String)| {
            let rest = seen.strip_prefix(at).ok()?;
            Some((rest.iter().count(), Path::new(from).join(rest)))
        };
        Self::watchable(&self.mounts.iter().filter_map(through).min()?.1)
    }

    /// The path in its plain form, if a pod of ours can mount its folder.
    pub fn watchable(path: &Path) -> Option<String> {
        let plain = plain(path);
        let is_the_kernels = ["/dev", "/proc", "/sys"].iter().any(|folder| plain.starts_with(folder));
        let text = plain.to_str().filter(|text| !text.contains(|c: char| c.is_control() || "$:".contains(c)))?;
        (plain.is_absolute() && plain.iter().count() > 2 && !is_the_kernels).then(|| text.into())
    }

    /// As much of it as a report and status have room for.
    pub fn bounded(mut self) -> Self {
        let all = self.files.len();
        self.files.retain(|file| file.path.len() <= Self::LONGEST_PATH);
        self.files.truncate(Self::MOST_FILES);
        Self { is_cut_short: self.files.len() < all, ..self }
    }
}

fn plain(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    path.iter().for_each(|part| if part == ".." { _ = plain.pop() } else { plain.push(part) });
    plain
}
