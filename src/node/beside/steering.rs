//! Has the kernel give a shared port's connections to the socket that has listened longest. An API server
//! listens before it has read the RBAC rules, and would refuse its share of the requests meanwhile.
//!
//! The rule belongs to the port's group of sockets, so it outlasts us, and goes with the last of them.

use super::listeners::Listener;
use nix::{
    libc::{BPF_ABS, BPF_B, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W, SKF_NET_OFF, sock_filter, sock_fprog},
    sys::socket::{setsockopt, sockopt::AttachReusePortCbpf},
};
use std::io;

const OLDEST: u32 = 0;
/// With no socket of this index, the kernel deals the connection as it usually does.
const ANY: u32 = u32::MAX;

/// A server reaches itself through the loopback address, as our proof does, so those connections go to any.
fn rule() -> [sock_filter; 8] {
    let step = |code: u32, k: u32, jt: u8, jf: u8| sock_filter { code: code as u16, jt, jf, k };
    let load = |size: u32, offset: i32| step(BPF_LD | BPF_ABS | size, (SKF_NET_OFF + offset).cast_unsigned(), 0, 0);
    [
        // The IP header begins with its version.
        load(BPF_B, 0),
        step(BPF_JMP | BPF_JGE, 0x60, 2, 0),
        // IPv4: the destination is in 127.0.0.0/8.
        load(BPF_B, 16),
        step(BPF_JMP | BPF_JEQ, 127, 2, 3),
        // IPv6: it begins as ::1 does.
        load(BPF_W, 24),
        step(BPF_JMP | BPF_JEQ, 0, 0, 1),
        step(BPF_RET, ANY, 0, 0),
        step(BPF_RET, OLDEST, 0, 0),
    ]
}

/// Only a member of the group can set its rule, so this is one for the length of a system call.
pub(super) fn favour_the_oldest(listener: &Listener) -> io::Result<()> {
    let mut rule = rule();
    let program = sock_fprog { len: rule.len() as u16, filter: rule.as_mut_ptr() };
    let socket = listener.bind_another()?;
    rustix::net::listen(&socket, 1)?;
    Ok(setsockopt(&socket, AttachReusePortCbpf, &program)?)
}
