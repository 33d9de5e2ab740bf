//! Asks each node's pod for its page, as a client would. It trusts nothing in the API.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::AsRawFd;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

#[derive(Clone, Debug)]
pub struct Sighting {
    pub at: Instant,
    pub node: usize,
    /// None while the node does not serve.
    pub page: Option<String>,
}

/// Nodes are numbered from 0 here.
pub struct Witness {
    changes: Arc<Mutex<Vec<Sighting>>>,
    nodes: usize,
}

pub(super) fn enter_the_labs_network() {
    let network = File::open("/run/netns/spo-control").expect("the lab's network, which only root may enter");
    // SAFETY: the descriptor is open, and the call changes nothing but this thread's network.
    assert_eq!(unsafe { libc::setns(network.as_raw_fd(), libc::CLONE_NEWNET) }, 0);
}

pub fn address(node: usize, port: u16) -> SocketAddr {
    SocketAddr::from(([10, 231, 0, 11 + u8::try_from(node).unwrap()], port))
}

fn connect(node: usize, port: u16) -> Option<TcpStream> {
    TcpStream::connect_timeout(&address(node, port), Duration::from_secs(2)).ok()
}

/// Only from a witness's own thread, which is inside the lab's network.
pub fn takes_connections(node: usize, port: u16) -> bool {
    connect(node, port).is_some()
}

fn fetch(node: usize, port: u16) -> Option<String> {
    let mut stream = connect(node, port)?;
    stream.set_read_timeout(Some(Duration::from_secs(5))).ok()?;
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").ok()?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).ok()?;
    let (head, body) = reply.split_once("\r\n\r\n")?;
    head.lines().next()?.contains(" 200 ").then(|| body.trim_end().to_owned())
}

impl Witness {
    pub fn start(port: u16, nodes: usize, interval: Duration) -> Self {
        Self::asking(nodes, interval, move |node| fetch(node, port))
    }

    /// For a server that speaks no plain HTTP: it is up while it takes connections.
    pub fn listening(port: u16, nodes: usize) -> Self {
        Self::asking(nodes, Duration::from_millis(200), move |node| takes_connections(node, port).then(|| "up".into()))
    }

    pub fn asking(
        nodes: usize,
        interval: Duration,
        ask: impl Fn(usize) -> Option<String> + Clone + Send + 'static,
    ) -> Self {
        let changes = Arc::<Mutex<Vec<Sighting>>>::default();
        for node in 0..nodes {
            let (changes, ask) = (Arc::downgrade(&changes), ask.clone());
            std::thread::spawn(move || {
                enter_the_labs_network();
                let mut last = None;
                loop {
                    let page = ask(node);
                    let Some(changes) = changes.upgrade() else { return };
                    if page != last {
                        changes.lock().unwrap().push(Sighting { at: Instant::now(), node, page: page.clone() });
                        last = page;
                    }
                    drop(changes);
                    std::thread::sleep(interval);
                }
            });
        }
        Self { changes, nodes }
    }

    pub fn changes(&self) -> Vec<Sighting> {
        self.changes.lock().unwrap().clone()
    }

    /// What each node serves now, or "" if it is down.
    pub fn pages(&self) -> Vec<String> {
        let mut pages = vec![String::new(); self.nodes];
        for change in self.changes() {
            pages[change.node] = change.page.unwrap_or_default();
        }
        pages
    }

    /// Each spell for which a node that had served did not: the node, the start and the end.
    pub fn outages(&self) -> Vec<(usize, Instant, Instant)> {
        let changes = self.changes();
        let end = |index: usize, node| changes[index + 1..].iter().find(|later| later.node == node).map(|it| it.at);
        let starts = changes.iter().enumerate().filter(|(_, change)| change.page.is_none());
        starts.map(|(index, down)| (down.node, down.at, end(index, down.node).unwrap_or_else(Instant::now))).collect()
    }

    pub fn most_down_at_once(&self) -> usize {
        self.most_down_among(|_| true)
    }

    pub fn most_down_among(&self, counts: impl Fn(usize) -> bool) -> usize {
        most_nodes_in(self.outages().into_iter().filter(|(node, ..)| counts(*node)).collect())
    }
}

/// The most nodes on which any of these pods was down, at one time.
pub fn most_nodes_down<'a>(witnesses: impl IntoIterator<Item = &'a Witness>) -> usize {
    most_nodes_in(witnesses.into_iter().flat_map(Witness::outages).collect())
}

fn most_nodes_in(outages: Vec<(usize, Instant, Instant)>) -> usize {
    let down_at = |moment| outages.iter().filter(move |(_, from, to)| (*from..*to).contains(&moment));
    let count = |moment| down_at(moment).map(|(node, ..)| node).collect::<BTreeSet<_>>().len();
    outages.iter().map(|(_, from, _)| count(*from)).max().unwrap_or(0)
}
