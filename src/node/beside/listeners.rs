//! The sockets that listen on a port.

use std::{collections::BTreeSet, fs, io, path::Path};

const LISTENING: &str = "0A";

/// A socket's inode tells it from every other on the node.
pub(super) type Sockets = BTreeSet<u64>;

pub(super) struct Listener {
    pub inode: u64,
    pub user: u32,
}

pub(super) fn on(port: u16) -> Vec<Listener> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|table| fs::read_to_string(table).unwrap_or_default());
    let listener = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTENING, _, _, _, user, _, inode, ..] if local.ends_with(&format!(":{port:04X}")) => {
            Some(Listener { inode: inode.parse().ok()?, user: user.parse().ok()? })
        }
        _ => None,
    };
    tables.iter().flat_map(|table| table.lines()).filter_map(listener).collect()
}

pub(super) fn sockets_on(port: u16) -> Sockets {
    on(port).iter().map(|listener| listener.inode).collect()
}

/// They belong to a pod that is accounted for.
pub(super) fn note(notes: &Path, name: &str, sockets: &Sockets) -> io::Result<()> {
    fs::write(notes.join(name), serde_json::to_vec(sockets)?)
}

pub(super) fn noted(notes: &Path, name: &str) -> io::Result<Sockets> {
    Ok(serde_json::from_slice(&fs::read(notes.join(name))?)?)
}
