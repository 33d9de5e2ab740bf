//! Reads the files, and says of each certificate how long it lasts, who can renew it, and whether the pod has it.

use super::{listing, peers::Served};
use crate::{
    api::{
        Certificate, CertificateKind, CertificateOrder, Holds, Inventory, Life, Listed, Second, Time, Usage, Use, names,
    },
    x509::{Contents, X509},
};
use std::{
    fs::File,
    io::{self, ErrorKind, Read},
    os::unix::fs::MetadataExt,
    path::Path,
    time::Duration,
};

const MOST_BYTES: u64 = 1 << 20;
const MOST_FAULTS: usize = 3;
const MOST_REFERENCES: usize = 4;
const LONGEST_CHAIN: usize = 8;
/// kubeadm dates a certificate this much before it issues it.
pub(super) const BACKDATING: Duration = Duration::from_mins(5);

pub(super) struct ReadFile {
    pub listed: Listed,
    /// `None` for one that was read only because it may be a CA's.
    pub how: Option<Use>,
    pub contents: Contents,
    /// A copy can keep a file's time of modification, but not this.
    pub changed: Time,
}

pub(super) struct Files {
    pub files: Vec<ReadFile>,
    pub faults: Vec<String>,
}

pub(super) struct Leaf<'a> {
    pub file: &'a ReadFile,
    pub certificate: &'a X509,
    /// Its CA first, each with its file.
    pub chain: Vec<(&'a ReadFile, &'a X509)>,
    all: &'a Files,
}

pub(super) fn read(path: &Path) -> io::Result<(Vec<u8>, Time)> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    let found = file.metadata()?;
    if found.len() > MOST_BYTES {
        return Err(io::Error::other("it is over 1 MiB"));
    }
    file.take(MOST_BYTES).read_to_end(&mut bytes)?;
    Ok((bytes, Time(found.ctime().saturating_mul(1000).saturating_add(found.ctime_nsec() / 1_000_000))))
}

/// For root, with the folders mounted.
pub(super) fn take(order: &CertificateOrder) -> Inventory {
    Files::of(&order.usage).inventory(order, &super::peers::served(order))
}

impl Files {
    pub fn of(usage: &Usage) -> Self {
        Self::read(usage, &listing::all(usage))
    }

    pub fn read(usage: &Usage, listed: &[Listed]) -> Self {
        let (mut files, mut faults) = (Vec::new(), Vec::new());
        for used in usage.files.iter().filter(|file| file.is_certain && listed.iter().all(|it| it.path != file.path)) {
            faults.push(format!("{} is missing, or is no file", used.path));
        }
        for listed in listed {
            let (path, used) = (&listed.path, usage.files.iter().find(|file| file.path == listed.path));
            let is_certain = used.is_some_and(|it| it.is_certain || it.how == Use::Companion);
            let (contents, changed) = match read(Path::new(path)) {
                Ok((bytes, changed)) => (Contents::of(&bytes), changed),
                Err(error) => {
                    let is_beyond_our_mounts = listed.is_a_link && error.kind() == ErrorKind::NotFound;
                    let why =
                        if is_beyond_our_mounts { "it links to another folder".into() } else { error.to_string() };
                    faults.push(format!("{path} cannot be read: {why}"));
                    continue;
                }
            };
            if contents.is_damaged {
                faults.push(format!("{path} holds a certificate that is damaged or cut short"));
            } else if is_certain && contents.certificates.is_empty() && !contents.is_a_kubeconfig {
                faults.push(format!("{path} is neither a certificate in PEM or DER nor a kubeconfig in UTF-8"));
            }
            files.push(ReadFile { listed: listed.clone(), how: used.map(|it| it.how), contents, changed });
        }
        Self { files, faults }
    }

    /// The files that the pod uses. The controller reads those that came from a Secret or a ConfigMap by itself.
    fn of_the_node(&self) -> impl Iterator<Item = &ReadFile> {
        self.files.iter().filter(|file| file.how.is_some() && !file.listed.path.starts_with(names::FOLDER))
    }

    pub fn leaves(&self) -> impl Iterator<Item = Leaf<'_>> {
        self.of_the_node().flat_map(move |file| {
            file.contents.leaves().map(move |certificate| Leaf {
                file,
                certificate,
                chain: self.chain(certificate),
                all: self,
            })
        })
    }

    fn chain<'a>(&'a self, leaf: &'a X509) -> Vec<(&'a ReadFile, &'a X509)> {
        let mut chain: Vec<(_, &X509)> = Vec::new();
        while chain.len() < LONGEST_CHAIN {
            let last = chain.last().map_or(leaf, |(_, it)| it);
            let all = self.files.iter().flat_map(|file| file.contents.certificates.iter().map(move |it| (file, it)));
            let issuers =
                all.filter(|(_, it)| !last.is_named_like(it) || last == leaf).filter(|(_, it)| last.is_signed_by(it));
            // A kubeconfig has a copy of the CA, and a chain too. The original is the one with the key.
            let rank =
                |(file, it): &(&ReadFile, &X509)| (file.signs_as(it), !file.contents.is_a_kubeconfig, it.life().1);
            let Some(issuer) = issuers.max_by_key(rank) else { break };
            chain.push(issuer);
        }
        chain
    }

    /// Those of the leaves, and then those that the pod only trusts.
    pub fn authorities(&self) -> Vec<(&ReadFile, &X509)> {
        let trusted =
            self.of_the_node().flat_map(|file| file.contents.authorities_that_matter().map(move |it| (file, it)));
        self.leaves().flat_map(|leaf| leaf.chain).chain(trusted).collect()
    }

    pub fn references(&self, usage: &Usage) -> Vec<String> {
        let on_the_node = |file: &ReadFile, named: &String| match Path::new(named).is_absolute() {
            true if file.how != Some(Use::Companion) => usage.on_the_node(named),
            _ => Usage::watchable(&Path::new(&file.listed.path).parent()?.join(named)),
        };
        let all = self
            .files
            .iter()
            .flat_map(|file| file.contents.references.iter().filter_map(move |it| on_the_node(file, it)));
        let mut all: Vec<_> = all.filter(|path| !path.starts_with(names::FOLDER)).collect();
        all.sort();
        all.dedup();
        all
    }

    /// One entry for each file and kind, soonest first.
    pub fn inventory(&self, order: &CertificateOrder, served: &Served) -> Inventory {
        let (leaves, mut certificates) = (Vec::from_iter(self.leaves()), Vec::new());
        let is_in_a_file = |it: &X509| leaves.iter().any(|leaf| leaf.certificate == it);
        let replaced = Vec::from_iter(served.certificates.iter().filter(|it| !is_in_a_file(it)));
        for leaf in &leaves {
            let (holds, life) = match replaced.iter().find(|old| leaf.succeeds(old)) {
                _ if served.certificates.contains(leaf.certificate) => (Holds::TheFiles, leaf.life()),
                Some(old) if leaf.file.how != Some(Use::Companion) => (Holds::AnOlder, old.life()),
                _ => leaf.held_by_the_times(order),
            };
            certificates.push(Certificate { path: leaf.file.listed.path.clone(), life, kind: leaf.kind(), holds });
        }
        let authorities = self.authorities();
        for (index, (file, authority)) in authorities.iter().enumerate() {
            if authorities[..index].iter().all(|(_, earlier)| earlier != authority) {
                certificates.push(plain(&file.listed.path, authority, CertificateKind::Authority));
            }
        }
        let own = order.usage.own_name.as_ref().zip(served.its_own.as_ref());
        certificates.extend(own.map(|(name, it)| plain(name, it, CertificateKind::InMemory)));

        certificates.sort_by_key(|it| (it.path.clone(), it.kind, it.life.1));
        certificates.dedup_by_key(|it| (it.path.clone(), it.kind));
        certificates.sort_by_key(|it| it.life.1);
        let (all, mut faults) = (self.references(&order.usage), self.faults.clone());
        let fitting = all.iter().filter(|path| path.len() <= Usage::LONGEST_PATH).take(MOST_REFERENCES);
        let references = Vec::from_iter(fitting.cloned());
        if order.usage.is_cut_short || references.len() < all.len() {
            faults.insert(0, format!(
                "some files are left out, past the limits of {} in the pod, {MOST_REFERENCES} in its kubeconfigs, and {} bytes for a path",
                Usage::MOST_FILES,
                Usage::LONGEST_PATH
            ));
        }
        faults.truncate(MOST_FAULTS);
        Inventory { certificates, references, faults }
    }
}

fn plain(path: &str, certificate: &X509, kind: CertificateKind) -> Certificate {
    Certificate { path: path.into(), life: certificate.life(), kind, holds: Holds::TheFiles }
}

impl ReadFile {
    /// The key beside a file is that of its first certificate. A CA that was extended has the same one.
    fn signs_as(&self, authority: &X509) -> bool {
        let is_first = self.contents.certificates.first().is_some_and(|first| first.has_the_key_of(authority));
        self.listed.has_a_key && is_first && !self.contents.is_a_kubeconfig
    }
}

impl Leaf<'_> {
    pub fn life(&self) -> Life {
        self.chain.first().map_or(self.certificate.life(), |(_, issuer)| self.certificate.life_under(issuer))
    }

    /// The end of the first of its CAs to end.
    pub fn limit(&self) -> Option<Second> {
        self.chain.iter().map(|(_, it)| it.life().1).min()
    }

    pub fn can_be_signed(&self) -> bool {
        self.chain.first().is_some_and(|(file, issuer)| file.signs_as(issuer))
    }

    pub fn is_unconfirmed(&self) -> bool {
        let has_a_namesake = |file: &ReadFile| {
            file.contents.certificates.iter().any(|it| file.signs_as(it) && self.certificate.names_as_its_issuer(it))
        };
        self.chain.is_empty() && self.all.files.iter().any(has_a_namesake)
    }

    pub fn kind(&self) -> CertificateKind {
        match () {
            () if self.certificate.is_a_kubelets() => CertificateKind::Kubelets,
            () if self.file.listed.is_a_link => CertificateKind::Linked,
            () if self.is_unconfirmed() => CertificateKind::Unconfirmed,
            () if !self.can_be_signed() => CertificateKind::External,
            () if self.limit() <= Some(self.life().1) => CertificateKind::EndsWithItsAuthority,
            () => CertificateKind::Renewable,
        }
    }

    /// If the pod has a later one than the file, as after a renewal that went back, the file's end comes first.
    fn succeeds(&self, old: &X509) -> bool {
        old.is_named_like(self.certificate) && old.life().1 < self.life().1
    }

    /// For one that the pod does not serve. A file may be written again with the same content.
    fn held_by_the_times(&self, CertificateOrder { usage, known, .. }: &CertificateOrder) -> (Holds, Life) {
        let life = self.life();
        let is_newer_than = |started: &Time| self.file.changed.whole_seconds() > *started;
        let Some(started) = usage.started.filter(is_newer_than).filter(|_| self.file.how == Some(Use::ReadAtStart))
        else {
            return (Holds::TheFiles, life);
        };
        let before = || known.iter().filter(|it| it.path == self.file.listed.path && !it.is_an_authority());
        let is_still_there = |it: &&Certificate| self.file.contents.leaves().any(|leaf| leaf.life().1 == it.life.1);
        match before().find(|it| it.needs_a_restart() || !is_still_there(it)) {
            Some(old) if old.holds == Holds::AnUnknown => (Holds::AnUnknown, life),
            Some(old) if old.life.1 < life.1 => (Holds::AnOlder, old.life),
            None if before().next().is_none() && Time::from(life.0) + BACKDATING > started => (Holds::AnUnknown, life),
            _ => (Holds::TheFiles, life),
        }
    }
}
