//! The sockets that listen on a port.

use rustix::net::{AddressFamily, SocketType, sockopt};
use std::{
    collections::BTreeSet,
    fs, io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    os::{fd::OwnedFd, unix::fs::fchown},
    path::Path,
};

const LISTENING: &str = "0A";

/// A socket's inode tells it from every other on the node.
pub(super) type Sockets = BTreeSet<u64>;

pub(super) struct Listener {
    pub inode: u64,
    user: u32,
    /// Its port, on every address of its family.
    everywhere: SocketAddr,
}

impl Listener {
    /// The kernel allows it on the same terms as a second pod's socket.
    pub fn bind_another(&self) -> io::Result<OwnedFd> {
        let family = if self.everywhere.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let socket = rustix::net::socket(family, SocketType::STREAM, None)?;
        fchown(&socket, Some(self.user), None)?;
        if self.everywhere.is_ipv6() {
            sockopt::set_ipv6_v6only(&socket, false)?;
        }
        sockopt::set_socket_reuseport(&socket, true)?;
        // Without this, the connections of a server that has ended would be in the way.
        sockopt::set_socket_reuseaddr(&socket, true)?;
        rustix::net::bind(&socket, &self.everywhere)?;
        Ok(socket)
    }
}

pub(super) fn on(port: u16) -> Vec<Listener> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|table| fs::read_to_string(table).unwrap_or_default());
    let listener = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTENING, _, _, _, user, _, inode, ..] if local.ends_with(&format!(":{port:04X}")) => {
            let is_ipv4 = local.len() == "0100007F:0050".len();
            let address = if is_ipv4 { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
            Some(Listener {
                inode: inode.parse().ok()?,
                user: user.parse().ok()?,
                everywhere: SocketAddr::new(address, port),
            })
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
