//! Stands between an operator and the lab's API server, and makes the API misbehave.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::{AsyncBufReadExt, StreamExt, TryStreamExt, channel::mpsc};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};

use super::api::{RUNTIME, block_on, client_as};
use super::json;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Fault {
    #[default]
    None,
    /// Watches deliver everything this many seconds late.
    Lag { pods: u64, others: u64 },
    /// Every third request is answered with 429.
    Throttle,
    /// Every other write takes effect, and is answered with an error.
    LoseReplies,
    /// Lets this many writes through, then hangs at the next, before or after it takes effect.
    Hang { writes: usize, after: bool },
    /// The nodes claim this version of the kubelet, which must be as long as the real one.
    Kubelets(&'static str),
}

#[derive(Default)]
struct Control {
    fault: Fault,
    /// The requests that the fault has had a chance at, and those that it has struck.
    chances: usize,
    strikes: usize,
    /// A watch that was opened in an earlier era stays open and silent.
    era: usize,
}

enum Fate {
    Pass,
    Refuse,
    LoseReply,
    Hang { after: bool },
}

impl Control {
    fn fate(&mut self, write: bool) -> Fate {
        self.chances += usize::from(write || self.fault == Fault::Throttle);
        let fate = match self.fault {
            Fault::Throttle if self.chances.is_multiple_of(3) => Fate::Refuse,
            Fault::LoseReplies if write && self.chances.is_multiple_of(2) => Fate::LoseReply,
            Fault::Hang { writes, after } if write && self.chances > writes => Fate::Hang { after },
            _ => return Fate::Pass,
        };
        self.strikes += 1;
        fate
    }
}

type Shared = Arc<Mutex<Control>>;

pub struct Proxy {
    pub address: SocketAddr,
    control: Shared,
    server: JoinHandle<()>,
}

impl Proxy {
    pub fn start() -> Self {
        let control = Shared::default();
        let upstream = client_as(Some(super::operator::ACCOUNT));
        let router = Router::new().fallback(relay).with_state((upstream, control.clone()));
        let listener = block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        Self { address, control, server: RUNTIME.spawn(async { axum::serve(listener, router).await.unwrap() }) }
    }

    pub fn inject(&self, fault: Fault) {
        let mut control = self.control.lock().unwrap();
        *control = Control { fault, era: control.era, ..Control::default() };
    }

    pub fn stall_open_watches(&self) {
        self.control.lock().unwrap().era += 1;
    }

    pub fn strikes(&self) -> usize {
        self.control.lock().unwrap().strikes
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.server.abort();
    }
}

fn error(code: StatusCode, reason: &str) -> Response {
    let status = json!({"kind": "Status", "apiVersion": "v1", "status": "Failure",
        "code": code.as_u16(), "reason": reason, "message": "from the test's proxy"});
    (code, status.to_string()).into_response()
}

async fn relay(State((upstream, control)): State<(kube::Client, Shared)>, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    let uri = head.uri.to_string();
    let write = head.method != "GET" && !["/leases", "/events", "dryRun"].iter().any(|part| uri.contains(part));
    let fate = control.lock().unwrap().fate(write);
    match fate {
        Fate::Refuse => return error(StatusCode::TOO_MANY_REQUESTS, "TooManyRequests"),
        Fate::Hang { after: false } => return std::future::pending().await,
        _ => {}
    }
    head.headers.remove(header::HOST);
    let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
    let Ok(response) = upstream.send(Request::from_parts(head, body.into())).await else {
        return error(StatusCode::BAD_GATEWAY, "BadGateway");
    };
    let fault = control.lock().unwrap().fault;
    match (fate, fault) {
        (_, Fault::Kubelets(version)) if uri.contains("/nodes") => {
            response.map(|body| claiming(version, Body::new(body)))
        }
        (Fate::LoseReply, _) => error(StatusCode::BAD_GATEWAY, "BadGateway"),
        (Fate::Hang { .. }, _) => std::future::pending().await,
        _ if uri.contains("watch=true") => response.map(|body| hinder(Body::new(body), uri.contains("/pods"), control)),
        _ => response.map(Body::new),
    }
}

/// A list and each event of a watch end with a line break.
fn claiming(version: &'static str, nodes: Body) -> Body {
    let field = |version: &str| format!(r#""kubeletVersion":"v{version}"#);
    let (real, claimed) = (field(&std::env::var("LAB_KUBERNETES").unwrap()), field(version));
    let lines = nodes.into_data_stream().map_err(std::io::Error::other).into_async_read().lines();
    Body::from_stream(lines.map_ok(move |line| line.replace(&real, &claimed) + "\n"))
}

fn hinder(watch: Body, of_pods: bool, control: Shared) -> Body {
    let era = control.lock().unwrap().era;
    // Read ahead, so that each event is late by the lag and not by the sum of those before it.
    let (sender, receiver) = mpsc::unbounded();
    let stamped = watch.into_data_stream().map(Some).chain(futures::stream::iter([None]));
    tokio::spawn(stamped.map(|chunk| Ok((Instant::now(), chunk))).forward(sender));
    Body::from_stream(receiver.filter_map(move |(arrived, chunk)| {
        let control = control.lock().unwrap();
        let stalled = control.era != era;
        let lag = match control.fault {
            Fault::Lag { pods, .. } if of_pods => pods,
            Fault::Lag { others, .. } => others,
            _ => 0,
        };
        async move {
            if stalled {
                std::future::pending::<()>().await;
            }
            sleep_until(arrived + Duration::from_secs(lag)).await;
            chunk
        }
    }))
}
