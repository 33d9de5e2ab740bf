//! Has the kernel give a shared port's connections to one of its two API servers. A server listens before it
//! has read the RBAC rules, and so refuses requests. One that stops drops the connections that are being set up.
//!
//! The rule belongs to the port's group of sockets, so it outlasts us, and goes with the last of them.

use super::{
    NOTES,
    listeners::{self, Listener, OUTGOING, SECOND, SUCCESSOR, Sockets},
};
use crate::{api::Preconditions, node::processes::parse};
use nix::{
    libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, SKF_NET_OFF, sock_filter, sock_fprog},
    sys::socket::{setsockopt, sockopt::AttachReusePortCbpf},
};
use socket2::{SockFilter, Socket};
use std::{
    error::Error,
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket},
    path::Path,
    time::Duration,
};
use tokio::signal::unix::{SignalKind, signal};

/// Well within the time from one server's end to the next one's first socket.
pub(super) const ROUND: Duration = Duration::from_millis(200);

/// A socket's index in its group. When the older one closes, the younger takes its place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Turn {
    Older = 0,
    Younger = 1,
}

/// The process of the prover's container, until it is stopped.
#[tokio::main(flavor = "current_thread")]
pub async fn steer(needs: &str) -> Result<(), Box<dyn Error>> {
    let steered = parse::<Preconditions>(needs)?.shared.filter(|shared| shared.is_steered);
    let (mut end, mut given) = (signal(SignalKind::terminate())?, Turn::Older);
    while tokio::time::timeout(ROUND, end.recv()).await.is_err() {
        let Some(shared) = &steered else { continue };
        let noted =
            [OUTGOING, SECOND, SUCCESSOR].map(|name| listeners::noted(Path::new(NOTES), name).unwrap_or_default());
        let due = turn(&listeners::sockets_on(shared.port), &noted);
        if due != given && give(shared.port, due).is_ok() {
            given = due;
        }
    }
    Ok(())
}

/// The younger of two gets the connections once it has proved itself.
fn turn(listening: &Sockets, [outgoing, second, successor]: &[Sockets; 3]) -> Turn {
    let are_there =
        |older: &Sockets, younger| older.len() == 1 && listening.len() == 2 && older | younger == *listening;
    if are_there(outgoing, second) || are_there(second, successor) { Turn::Younger } else { Turn::Older }
}

/// The address at which the server reaches itself, and from which. It chooses that as this does.
pub(super) fn own_address(listener: &Listener) -> IpAddr {
    match listener.address.ip() {
        bound if !bound.is_unspecified() => bound.to_canonical(),
        IpAddr::V6(_) if UdpSocket::bind((Ipv6Addr::LOCALHOST, 0)).is_ok() => Ipv6Addr::LOCALHOST.into(),
        _ => Ipv4Addr::LOCALHOST.into(),
    }
}

/// Only a member of the group can set its rule, so we are one for the length of a system call.
pub(super) fn give(port: u16, turn: Turn) -> io::Result<()> {
    let listener = listeners::on(port).pop().ok_or(io::ErrorKind::NotFound)?;
    let mut rule = rule(own_address(&listener), turn);
    let program = sock_fprog { len: rule.len() as u16, filter: rule.as_mut_ptr() };
    Ok(setsockopt(&join(&listener)?, AttachReusePortCbpf, &program)?)
}

/// Beside a single server we are the younger, and may be dealt a connection, which our end would reset.
/// So our socket drops every packet, and the client's next one reaches a server.
fn join(listener: &Listener) -> io::Result<Socket> {
    let socket = Socket::from(listener.bind_another()?);
    // If the kernel refuses that, a rule with this small risk is still better than none.
    _ = socket.attach_filter(&[SockFilter::new(BPF_RET as u16, 0, 0, 0)]);
    socket.listen(1).map(|()| socket)
}

/// A connection from `own` always goes to the younger: a server whose first call to itself reaches another
/// one ends a minute later. An index that no socket has stands for any.
fn rule(own: IpAddr, turn: Turn) -> Vec<sock_filter> {
    let step = |code: u32, k: u32, jf: usize| sock_filter { code: code as u16, jt: 0, jf: jf as u8, k };
    let (version, source_at, source) = match own {
        IpAddr::V4(own) => (4, 12, own.octets().to_vec()),
        IpAddr::V6(own) => (6, 8, own.octets().to_vec()),
    };
    // What the IP header of such a connection has: at which offset, under which mask.
    let words = source.as_chunks().0.iter().map(|word| u32::from_be_bytes(*word));
    let source = (source_at..).step_by(4).zip(words).map(|(offset, word)| (offset, u32::MAX, word));
    let fields = Vec::from_iter([(0, 0xf << 28, version << 28)].into_iter().chain(source));
    let compare = |(index, &(offset, mask, value)): (usize, &(i32, u32, u32))| {
        let to_the_last_step = (fields.len() - index - 1) * 3 + 1;
        [
            step(BPF_LD | BPF_W | BPF_ABS, (SKF_NET_OFF + offset).cast_unsigned(), 0),
            step(BPF_ALU | BPF_AND, mask, 0),
            step(BPF_JMP | BPF_JEQ, value, to_the_last_step),
        ]
    };
    fields
        .iter()
        .enumerate()
        .flat_map(compare)
        .chain([Turn::Younger, turn].map(|it| step(BPF_RET, it as u32, 0)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::net::TcpSocket;

    #[tokio::test]
    async fn a_connection_that_comes_while_we_set_the_rule_reaches_the_server() {
        let server = TcpSocket::new_v4().unwrap();
        server.set_reuseport(true).and_then(|()| server.bind(([127, 0, 0, 1], 0).into())).unwrap();
        let (address, server) = (server.local_addr().unwrap(), server.listen(64).unwrap());
        give(address.port(), Turn::Younger).unwrap();

        let ours = join(&listeners::on(address.port())[0]).unwrap();
        let client = tokio::spawn(tokio::net::TcpStream::connect(address));
        tokio::time::sleep(ROUND).await;
        drop(ours);

        let (_, peer) = tokio::time::timeout(Duration::from_secs(5), server.accept()).await.unwrap().unwrap();
        assert_eq!(client.await.unwrap().unwrap().local_addr().unwrap(), peer);
    }

    #[tokio::test]
    async fn the_kernel_follows_the_rule() {
        for bound in ["0.0.0.0", "127.0.0.3", "::"].map(|it| it.parse::<IpAddr>().unwrap()) {
            let socket = |address: IpAddr, port: u16| {
                let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }.unwrap();
                socket.set_reuseport(true).unwrap();
                socket.bind((address, port).into()).map(|()| socket).unwrap()
            };
            let older = socket(bound, 0).listen(64).unwrap().into_std().unwrap();
            let port = older.local_addr().unwrap().port();
            give(port, Turn::Older).unwrap();
            let servers = [older, socket(bound, port).listen(64).unwrap().into_std().unwrap()];
            let own = own_address(&listeners::on(port)[0]);
            let shares = async |from: IpAddr, to: IpAddr| {
                for _ in 0..20 {
                    socket(from, 0).connect((to, port).into()).await.unwrap();
                }
                servers.each_ref().map(|server| server.incoming().map_while(Result::ok).count())
            };
            let (client, server) = ([127, 0, 0, 9].into(), [127, 0, 0, 3].into());
            assert_eq!([shares(client, server).await, shares(own, own).await], [[20, 0], [0, 20]], "{bound}");
            give(port, Turn::Younger).unwrap();
            assert_eq!(shares(client, server).await, [0, 20], "{bound}");
        }
    }

    #[test]
    fn connections_go_to_the_youngest_socket_that_is_proven() {
        let of = |sockets: &[u64]| Sockets::from_iter(sockets.iter().copied());
        for (listening, second, successor, wanted) in [
            (&[1, 2][..], &[][..], &[][..], Turn::Older),
            (&[1, 2], &[2], &[], Turn::Younger),
            (&[2], &[2], &[], Turn::Older),
            (&[2, 3], &[2], &[], Turn::Older),
            (&[2, 3], &[2], &[3], Turn::Younger),
            // The successor has been started again.
            (&[2, 4], &[2], &[3], Turn::Older),
        ] {
            assert_eq!(turn(&of(listening), &[of(&[1]), of(second), of(successor)]), wanted, "{listening:?}");
        }
    }
}
