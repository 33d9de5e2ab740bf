//! A client inside the lab's network that writes without pause, and remembers what was acknowledged.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock, Mutex, mpsc};
use std::time::{Duration, Instant};

use axum::http::Request;
use kube::config::{KubeConfigOptions, Kubeconfig};
use tokio::runtime::{Builder, Handle};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::lab::LAB_DIR;
use super::{api, json, name_of, witness};

const MOST_WRITES: usize = 20_000;
const RECORDS: &str = "/api/v1/namespaces/default/configmaps";

pub(super) static INSIDE: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let handle = runtime.handle().clone();
    std::thread::spawn(move || {
        witness::enter_the_labs_network();
        runtime.block_on(std::future::pending::<()>())
    });
    handle
});

pub(super) async fn connect(server: SocketAddr) -> kube::Client {
    let file = Kubeconfig::read_from(LAB_DIR.join("admin.conf")).unwrap();
    let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.unwrap();
    config.cluster_url = format!("https://{server}").parse().unwrap();
    (config.proxy_url, config.default_retry) = (None, false);
    kube::Client::try_from(config).unwrap()
}

async fn succeeds(client: &kube::Client, request: Request<Vec<u8>>) -> bool {
    matches!(timeout(Duration::from_secs(2), client.request_text(request)).await, Ok(Ok(_)))
}

/// Whether the API server there would be given traffic by a load balancer.
pub fn is_ready(server: SocketAddr) -> bool {
    let (sender, receiver) = mpsc::channel();
    let request = Request::get("/readyz").body(Vec::new()).unwrap();
    INSIDE.spawn(async move { sender.send(succeeds(&connect(server).await, request).await) });
    receiver.recv().unwrap()
}

pub struct Client {
    run: String,
    started: Instant,
    acknowledged: Arc<Mutex<Vec<(Instant, String)>>>,
    tasks: Vec<JoinHandle<()>>,
}

impl Client {
    pub fn writing_through(servers: impl IntoIterator<Item = SocketAddr>) -> Self {
        let run = format!("{:08x}", fastrand::u32(..));
        let acknowledged = Arc::<Mutex<Vec<_>>>::default();
        let write_through = |(index, server)| {
            let (run, acknowledged) = (run.clone(), acknowledged.clone());
            INSIDE.spawn(async move {
                let mut client = connect(server).await;
                for name in (0..MOST_WRITES).map(|serial| format!("{run}-{index}-{serial}")) {
                    let record = json!({"metadata": {"name": name, "labels": {"run": run}}});
                    let request = Request::post(RECORDS).header("content-type", "application/json");
                    if succeeds(&client, request.body(record.to_string().into_bytes()).unwrap()).await {
                        acknowledged.lock().unwrap().push((Instant::now(), name));
                    } else {
                        client = connect(server).await;
                    }
                    sleep(Duration::from_millis(200)).await;
                }
            })
        };
        let tasks = servers.into_iter().enumerate().map(write_through).collect();
        Self { run, started: Instant::now(), acknowledged, tasks }
    }

    /// Stops, checks that nothing acknowledged is lost, and gives the longest time with no write.
    #[track_caller]
    pub fn lost_nothing(self) -> Duration {
        self.tasks.iter().for_each(JoinHandle::abort);
        let (ended, acknowledged) = (Instant::now(), self.acknowledged.lock().unwrap().clone());
        let stored = api::list(&format!("{RECORDS}?labelSelector=run%3D{}", self.run));
        let stored: BTreeSet<_> = stored.iter().map(name_of).collect();
        let lost: Vec<_> = acknowledged.iter().filter(|(_, name)| !stored.contains(name.as_str())).collect();
        assert!(!acknowledged.is_empty() && lost.is_empty(), "of {} writes, lost: {lost:?}", acknowledged.len());
        let times: Vec<_> =
            [self.started].into_iter().chain(acknowledged.iter().map(|it| it.0)).chain([ended]).collect();
        let gap = times.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap();
        println!(
            "{} writes in {:.0?}, none lost. The longest gap: {gap:.1?}",
            acknowledged.len(),
            ended - self.started
        );
        gap
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.tasks.iter().for_each(JoinHandle::abort);
    }
}
