//! Asks one address ten times a second, on a new connection each time and with no retry.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::http::Request;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::client::{INSIDE, connect};
use super::{address, eventually};

const MOST_REQUESTS: usize = 18_000;
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Default)]
struct Tally {
    asked: usize,
    /// By status code, or by what went wrong.
    answers: BTreeMap<String, usize>,
    slowest: Duration,
}

pub struct Caller {
    tally: Arc<Mutex<Tally>>,
    task: JoinHandle<()>,
}

/// The lab's own user is in `system:masters`, for which a server needs no RBAC rules, nor its cache of them.
fn as_an_ordinary_user(path: &str) -> Request<Vec<u8>> {
    let request = Request::get(path).header("Impersonate-User", "caller");
    request.header("Impersonate-Group", "kubeadm:cluster-admins").body(Vec::new()).unwrap()
}

impl Caller {
    pub fn of_the_api_server() -> Self {
        Self::start(async || connect(address(0, 6443)).await, "/api/v1/namespaces/default")
    }

    pub fn behind_the_balancer() -> Self {
        Self::start(async || connect(([10, 231, 0, 2], 6443).into()).await, "/api/v1/namespaces/default")
    }

    pub fn of_port(port: u16) -> Self {
        let mut config = kube::Config::new(format!("http://{}", address(0, port)).parse().unwrap());
        config.default_retry = false;
        Self::start(move || std::future::ready(kube::Client::try_from(config.clone()).unwrap()), "/")
    }

    fn start<F: Future<Output = kube::Client> + Send>(
        client: impl Fn() -> F + Send + 'static,
        path: &'static str,
    ) -> Self {
        let tally = Arc::<Mutex<Tally>>::default();
        let shared = tally.clone();
        let task = INSIDE.spawn(async move {
            for _ in 0..MOST_REQUESTS {
                let next = sleep(Duration::from_millis(100));
                let (client, tally) = (client().await, shared.clone());
                tally.lock().unwrap().asked += 1;
                tokio::spawn(async move {
                    let (start, request) = (Instant::now(), as_an_ordinary_user(path));
                    let answer = match timeout(PATIENCE, client.request_text(request)).await {
                        Ok(Ok(_)) => "200".into(),
                        Ok(Err(kube::Error::Api(status))) => status.code.to_string(),
                        Ok(Err(error)) => format!("{error:?}"),
                        Err(_) => "no answer".into(),
                    };
                    let mut tally = tally.lock().unwrap();
                    *tally.answers.entry(answer).or_default() += 1;
                    tally.slowest = tally.slowest.max(start.elapsed());
                });
                next.await;
            }
        });
        Self { tally, task }
    }

    /// Stops, and counts the requests that failed. A 429 only asks the client to come again.
    #[track_caller]
    pub fn failures(self) -> usize {
        self.task.abort();
        let tally = eventually("every request has ended", || {
            Some(self.tally.lock().unwrap()).filter(|tally| tally.answers.values().sum::<usize>() == tally.asked)
        });
        println!("{} requests: {:?}. The slowest took {:.1?}", tally.asked, tally.answers, tally.slowest);
        assert!(tally.answers.get("200") > Some(&10), "the client hardly ran");
        tally.answers.iter().filter(|(answer, _)| !["200", "429"].contains(&answer.as_str())).map(|it| it.1).sum()
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        self.task.abort();
    }
}
