//! Saves a member's database, checks the file, and prunes the older ones.

use super::{
    gateway::{Gateway, number},
    health,
};
use crate::api::{SnapshotOrder, Time};
use futures::{AsyncBufReadExt, Stream, StreamExt};
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};
use std::{
    fs::{self, File, Permissions},
    io::{self, Read, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    pin::pin,
    time::Duration,
};

const MIB: u64 = 1 << 20;
/// For etcd's log, which it allots 64 MB at a time.
const HEADROOM: u64 = 512 * MIB;
/// One large flush would stall etcd's own writes to the same disk.
const FLUSH_EVERY: u64 = 8 * MIB;
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
const CHECKSUM_BYTES: u64 = 32;
const DRAFT: &str = "draft";

#[derive(Clone, Copy)]
struct Space {
    free: u64,
    total: u64,
}

impl Space {
    fn at(folder: &Path) -> io::Result<Self> {
        let disk = rustix::fs::statvfs(folder)?;
        Ok(Self {
            free: disk.f_bavail.saturating_mul(disk.f_frsize),
            total: disk.f_blocks.saturating_mul(disk.f_frsize),
        })
    }

    /// etcd must still be able to defragment, which copies the database. And below a tenth, the kubelet evicts pods.
    fn admits(self, unwritten: u64, database: u64) -> io::Result<()> {
        let needed = unwritten.saturating_add(database.saturating_add(HEADROOM).max(self.total / 10));
        if self.free >= needed {
            return Ok(());
        }
        let (free, needed) = (self.free / MIB, needed.div_ceil(MIB));
        Err(io::Error::other(format!(
            "the disk has {free} MiB free, and needs {needed} to hold it and leave room for etcd"
        )))
    }
}

pub(super) async fn take(member: &Gateway, folder: &Path, order: &SnapshotOrder) -> Result<PathBuf, String> {
    let size =
        health::status(member).await.map(|it| number(&it["dbSize"])).map_err(|_| "the member does not answer")?;
    let chunks = async {
        let request = Gateway::request("maintenance/snapshot", &json!({}));
        let stream =
            tokio::time::timeout(LONGEST_SILENCE, member.0.request_stream(request)).await.ok().and_then(Result::ok);
        Ok(stream.ok_or(io::Error::other("the member refuses to send one"))?.lines().map(|line| chunk(&line.ok()?)))
    };
    save(folder, order, size, chunks, Space::at).await.map_err(|error| format!("{}: {error}", folder.display()))
}

fn chunk(line: &str) -> Option<Vec<u8>> {
    #[derive(Deserialize)]
    struct Message {
        result: Part,
    }
    #[derive(Deserialize)]
    struct Part {
        #[serde(default)]
        blob: ByteString,
    }
    Some(serde_json::from_str::<Message>(line).ok()?.result.blob.0)
}

async fn save(
    folder: &Path,
    order: &SnapshotOrder,
    size: u64,
    chunks: impl Future<Output = io::Result<impl Stream<Item = Option<Vec<u8>>>>>,
    space: impl Fn(&Path) -> io::Result<Space>,
) -> io::Result<PathBuf> {
    fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    // A pod that was deleted may still be writing.
    let held = File::open(folder)?;
    held.lock()?;
    let draft = folder.join(DRAFT);
    let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    let written = async {
        space(folder)?.admits(size, size)?;
        let (mut chunks, mut length, mut flushed) = (pin!(chunks.await?), 0, 0);
        let cut_off = || io::Error::other("the member stopped sending it");
        while let Some(chunk) = tokio::time::timeout(LONGEST_SILENCE, chunks.next()).await.map_err(|_| cut_off())? {
            let chunk = chunk.ok_or_else(cut_off)?;
            file.write_all(&chunk)?;
            length += chunk.len() as u64;
            if length - flushed >= FLUSH_EVERY {
                file.sync_data()?;
                flushed = length;
                space(folder)?.admits(size.saturating_sub(length), size)?;
            }
        }
        file.sync_all().and_then(|()| check(&draft))
    };
    written.await.inspect_err(|_| _ = fs::remove_file(&draft))?;
    let time = String::from(Time::now().whole_seconds()).replace([':', '-'], "");
    let occasion = if order.precedes_an_upgrade { "before-upgrade-to-revision" } else { "before-revision" };
    let path = folder.join(format!("{time}-{occasion}-{}.db", order.before_revision));
    fs::rename(&draft, &path).and_then(|()| held.sync_all())?;
    prune(folder, &path, occasion, order.keep).map(|()| path)
}

/// etcd ends a snapshot with its SHA-256, which a restore checks too.
fn check(path: &Path) -> io::Result<()> {
    let mut file = File::open(path)?;
    let (mut left, mut hash, mut buffer) =
        (file.metadata()?.len().saturating_sub(CHECKSUM_BYTES), Sha256::new(), vec![0; 1 << 16]);
    let is_empty = left == 0;
    while left > 0 {
        let part = &mut buffer[..left.min(1 << 16) as usize];
        file.read_exact(part)?;
        hash.update(&*part);
        left -= part.len() as u64;
    }
    let mut sum = Vec::new();
    file.read_to_end(&mut sum)?;
    if is_empty || hash.finalize()[..] != sum { Err(io::Error::other("its checksum is wrong")) } else { Ok(()) }
}

/// Only our files of the same occasion, and never the new one, whatever the node's clock has done.
fn prune(folder: &Path, newest: &Path, occasion: &str, keep: u32) -> io::Result<()> {
    let is_ours = |name: &str| {
        let parts = name.strip_suffix(".db").and_then(|stem| stem.split_once(&format!("Z-{occasion}-")));
        parts.is_some_and(|(time, number)| time.len() == 15 && number.parse::<u32>().is_ok())
    };
    let entries = fs::read_dir(folder)?.flatten().filter(|entry| entry.file_name().to_str().is_some_and(is_ours));
    let mut older: Vec<_> = entries.map(|entry| entry.path()).filter(|path| path != newest).collect();
    older.sort();
    older.iter().rev().skip(keep.saturating_sub(1) as usize).try_for_each(fs::remove_file)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;

    const ROOMY: Space = Space { free: 900 * MIB, total: 1000 * MIB };

    fn as_etcd_sends(database: &[u8]) -> Vec<Option<Vec<u8>>> {
        database.chunks(1 << 20).map(<[u8]>::to_vec).chain([Sha256::digest(database).to_vec()]).map(Some).collect()
    }

    async fn saved(folder: &Path, chunks: Vec<Option<Vec<u8>>>, space: impl Fn() -> Space) -> Result<PathBuf, String> {
        let (order, chunks) = (SnapshotOrder { before_revision: 9, keep: 3, precedes_an_upgrade: false }, async {
            Ok(futures::stream::iter(chunks))
        });
        save(folder, &order, 9 * MIB, chunks, |_| Ok(space())).await.map_err(|error| error.to_string())
    }

    fn with_older_files() -> (tempfile::TempDir, impl Fn(&Path) -> Vec<String>) {
        let folder = tempfile::tempdir().unwrap();
        let ours = [1, 2, 3].map(|it| format!("2001010{it}T000000Z-before-revision-{it}.db"));
        ours.iter()
            .map(String::as_str)
            .chain(["mine.db"])
            .for_each(|name| fs::write(folder.path().join(name), "").unwrap());
        let endings = |folder: &Path| {
            let names = fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
            let mut endings = Vec::from_iter(names.map(|name| name.rsplit('-').next().unwrap().to_owned()));
            endings.sort();
            endings
        };
        (folder, endings)
    }

    #[tokio::test]
    async fn a_checked_snapshot_is_for_root_alone_and_pushes_out_only_our_oldest() {
        let (folder, endings) = with_older_files();
        let path = saved(folder.path(), as_etcd_sends(b"data"), || ROOMY).await.unwrap();
        assert_eq!(endings(folder.path()), ["2.db", "3.db", "9.db", "mine.db"]);
        let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
        assert_eq!([mode(folder.path()), mode(&path)], [0o700, 0o600]);
    }

    #[tokio::test]
    async fn the_one_before_an_upgrade_outlasts_any_number_of_fixes() {
        let (folder, endings) = with_older_files();
        for before_revision in 4..9 {
            let order = SnapshotOrder { before_revision, keep: 3, precedes_an_upgrade: before_revision == 4 };
            let chunks = async { Ok(futures::stream::iter(as_etcd_sends(b"data"))) };
            save(folder.path(), &order, MIB, chunks, |_| Ok(ROOMY)).await.unwrap();
        }
        assert_eq!(endings(folder.path()), ["4.db", "6.db", "7.db", "8.db", "mine.db"]);
    }

    #[tokio::test]
    async fn one_that_fails_leaves_nothing_and_costs_no_older_one() {
        let (folder, endings) = with_older_files();
        let (whole, looks) = (as_etcd_sends(&vec![7; 9 << 20]), Cell::new(0));
        let filling = || if looks.replace(looks.get() + 1) == 0 { ROOMY } else { Space { free: 100 * MIB, ..ROOMY } };
        for (result, cause) in [
            (saved(folder.path(), whole[1..].to_vec(), || ROOMY).await, "checksum"),
            (saved(folder.path(), as_etcd_sends(b""), || ROOMY).await, "checksum"),
            (saved(folder.path(), vec![whole[0].clone(), None], || ROOMY).await, "stopped sending"),
            (
                saved(folder.path(), Vec::new(), || Space { free: 529 * MIB, ..ROOMY }).await,
                "529 MiB free, and needs 530",
            ),
            (saved(folder.path(), Vec::new(), || Space { total: 9000 * MIB, ..ROOMY }).await, "needs 909"),
            (saved(folder.path(), whole.clone(), filling).await, "100 MiB free"),
        ] {
            assert!(result.as_ref().unwrap_err().contains(cause), "{result:?}");
        }
        assert_eq!(endings(folder.path()), ["1.db", "2.db", "3.db", "mine.db"]);
    }
}
