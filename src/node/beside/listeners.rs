//! The sockets that listen on a port.

use rustix::net::{AddressFamily, SocketType, sockopt};
use std::{
    collections::BTreeSet,
    fs, io,
    net::{IpAddr, SocketAddr},
    os::{fd::OwnedFd, unix::fs::fchown},
    path::Path,
};

const LISTENING: &str = "0A";

/// The names of the notes: on the pod that served at first, and on the two that have proved themselves since.
pub(super) const OUTGOING: &str = "outgoing";
pub(super) const SECOND: &str = "second";
pub(super) const SUCCESSOR: &str = "successor";

/// A socket's inode tells it from every other on the node.
pub(super) type Sockets = BTreeSet<u64>;

pub(super) struct Listener {
    pub inode: u64,
    user: u32,
    pub address: SocketAddr,
}

impl Listener {
    /// The kernel allows it on the same terms as a second pod's socket.
    pub fn bind_another(&self) -> io::Result<OwnedFd> {
        let family = if self.address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let socket = rustix::net::socket(family, SocketType::STREAM, None)?;
        fchown(&socket, Some(self.user), None)?;
        if self.address.is_ipv6() {
            sockopt::set_ipv6_v6only(&socket, false)?;
        }
        sockopt::set_socket_reuseport(&socket, true)?;
        // Without this, the connections of a server that has ended would be in the way.
        sockopt::set_socket_reuseaddr(&socket, true)?;
        rustix::net::bind(&socket, &self.address)?;
        Ok(socket)
    }
}

pub(super) fn on(port: u16) -> Vec<Listener> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|table| fs::read_to_string(table).unwrap_or_default());
    let listener = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTENING, _, _, _, user, _, inode, ..] if local.ends_with(&format!(":{port:04X}")) => {
            let address = SocketAddr::new(address_in(local.split(':').next()?)?, port);
            Some(Listener { inode: inode.parse().ok()?, user: user.parse().ok()?, address })
        }
        _ => None,
    };
    tables.iter().flat_map(|table| table.lines()).filter_map(listener).collect()
}

/// The kernel prints it as words of 32 bits, each in the machine's own order.
fn address_in(hex: &str) -> Option<IpAddr> {
    let printed = hex::decode(hex).ok()?;
    let bytes = Vec::from_iter(printed.as_chunks().0.iter().flat_map(|word| u32::from_be_bytes(*word).to_ne_bytes()));
    <[u8; 4]>::try_from(&bytes[..]).map(IpAddr::from).or(<[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from)).ok()
}

pub(super) fn sockets_on(port: u16) -> Sockets {
    on(port).iter().map(|listener| listener.inode).collect()
}

/// They belong to a pod that is accounted for.
pub(super) fn note(notes: &Path, name: &str, sockets: &Sockets) -> io::Result<()> {
    let draft = notes.join("draft");
    fs::write(&draft, serde_json::to_vec(sockets)?)?;
    fs::rename(draft, notes.join(name))
}

pub(super) fn noted(notes: &Path, name: &str) -> io::Result<Sockets> {
    Ok(serde_json::from_slice(&fs::read(notes.join(name))?)?)
}
