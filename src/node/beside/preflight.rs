//! Asks the node whether a second pod can run there, so that one which then fails is at fault itself.

use super::{
    NOTES,
    listeners::{self, OUTGOING},
    steering::{self, Turn},
};
use crate::{
    api::{Preconditions, SharedPort},
    node::{
        process_table::ProcessTable,
        processes::{TERMINATION_LOG, parse},
    },
};
use std::{
    error::Error,
    fs, io,
    path::Path,
    thread::sleep,
    time::{Duration, Instant},
};

/// In MiB: twice what the kubelet leaves by default before it evicts pods.
const SPARE: u64 = 200;
/// The rehearsal of an overtaken revision may still hold the port.
const PATIENCE: Duration = Duration::from_secs(6);
/// The second pod of the change before may still be draining.
const LAST_SURGE_ENDS_WITHIN: Duration = Duration::from_secs(75);

/// Its refusal becomes the container's termination message.
pub fn preflight(needs: &str) -> Result<(), Box<dyn Error>> {
    let needs: Preconditions = parse(needs)?;
    let verdict = has_the_memory(&ProcessTable::of_the_node(), &needs.beside)
        .and_then(|()| are_free(&needs.free, PATIENCE))
        .and_then(|()| needs.shared.as_ref().map_or(Ok(()), can_be_joined));
    if let Err(why) = &verdict {
        fs::write(TERMINATION_LOG, why)?;
    }
    verdict?;
    let outgoing = needs.shared.map(|shared| listeners::sockets_on(shared.port)).unwrap_or_default();
    Ok(listeners::note(Path::new(NOTES), OUTGOING, &outgoing)?)
}

fn has_the_memory(table: &ProcessTable, serving: &str) -> Result<(), String> {
    let available = table.memory_available().ok_or("the node does not say how much memory it has to spare")?;
    // A server takes more while it fills its caches.
    let needed = table.memory_of(serving) * 3 / 2 + SPARE;
    if available < needed {
        return Err(format!("the node has {available} MiB of memory to spare, and a second pod may need {needed}"));
    }
    Ok(())
}

fn are_free(ports: &[u16], patience: Duration) -> Result<(), String> {
    let taken = || ports.iter().find(|port| !listeners::on(**port).is_empty());
    becomes_true(patience, || taken().is_none());
    taken().map_or(Ok(()), |port| {
        Err(format!("port {port} is taken; free it, or set another in spec.strategy.rehearsal.port"))
    })
}

fn can_be_joined(&SharedPort { port, is_steered, .. }: &SharedPort) -> Result<(), String> {
    if is_steered {
        has_one_server(port, LAST_SURGE_ENDS_WITHIN)?;
    }
    is_shared(port)?;
    let steered = if is_steered { steering::give(port, Turn::Older) } else { Ok(()) };
    steered.map_err(|error| format!("the node does not let us choose who gets the connections to port {port}: {error}"))
}

/// The rule goes by each socket's place, which changes when an older one closes.
fn has_one_server(port: u16, patience: Duration) -> Result<(), String> {
    let is_alone = becomes_true(patience, || listeners::sockets_on(port).len() <= 1);
    if is_alone { Ok(()) } else { Err(format!("two servers listen on port {port} already")) }
}

fn becomes_true(patience: Duration, holds: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !holds() && start.elapsed() < patience {
        sleep(Duration::from_millis(200));
    }
    holds()
}

/// Our socket does not listen, so it gets no connection.
fn is_shared(port: u16) -> Result<(), String> {
    let listener = listeners::on(port).pop().ok_or(format!("nothing listens on port {port}"))?;
    listener.bind_another().map(drop).map_err(|error| match error.kind() {
        io::ErrorKind::AddrInUse => {
            format!("the pod that runs now does not share port {port}, so this change takes it away for a moment")
        }
        _ => format!("cannot tell whether port {port} is shared: {error}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use rustix::net::sockopt;
    use std::net::TcpListener;

    #[test]
    fn a_second_pod_needs_half_as_much_memory_again_as_the_first_has() {
        let folder = tempfile::tempdir().unwrap();
        let table = ProcessTable { root: folder.path().into() };
        for (process, uid, memory) in
            [("1", "ffff0000aa", 9000), ("20", "abcd1234ee", 3000), ("21", "abcd1234ee", 1000)]
        {
            let mounts =
                format!("1 1 0:1 / / rw\n2 1 8:1 /lib/kubelet/pods/{uid}/containers/web/1f /dev/termination-log rw\n");
            fs::create_dir(table.root.join(process)).unwrap();
            fs::write(table.root.join(process).join("mountinfo"), mounts).unwrap();
            fs::write(table.root.join(process).join("status"), format!("RssAnon:\t {} kB\n", memory << 10)).unwrap();
        }
        let with = |available: u64| {
            fs::write(table.root.join("meminfo"), format!("MemAvailable:   {} kB\n", available << 10)).unwrap();
            has_the_memory(&table, "abcd1234")
        };
        assert_eq!(with(6200), Ok(()));
        assert_eq!(with(6199).unwrap_err(), "the node has 6199 MiB of memory to spare, and a second pod may need 6200");
        assert_eq!(["web", "other"].map(|name| table.runs("abcd1234ee", name)), [Some(true), Some(false)]);
    }

    #[test]
    fn a_plain_listener_neither_leaves_its_port_free_nor_shares_it() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        assert!(are_free(&[port], Duration::ZERO).unwrap_err().contains("is taken"));
        assert!(is_shared(port).unwrap_err().contains("does not share"));
        sockopt::set_socket_reuseport(&listener, true).unwrap();
        assert_eq!((is_shared(port), has_one_server(port, Duration::ZERO)), (Ok(()), Ok(())));

        let second = listeners::on(port)[0].bind_another().unwrap();
        rustix::net::listen(&second, 1).unwrap();
        assert!(has_one_server(port, Duration::ZERO).unwrap_err().contains("two servers"));
    }
}
