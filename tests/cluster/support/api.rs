//! The Kubernetes API as blocking calls on paths and JSON, so that clean-up can run in `Drop`.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex, mpsc};
use std::time::{Duration, Instant};

use axum::http::Request;
use futures::{AsyncBufReadExt, StreamExt};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Handle};
use tokio::task::JoinHandle;

use super::lab::LAB_DIR;

pub const SETS: &str = "/apis/staticpod.dev/v1alpha1/staticpodsets";
pub const CLUSTER_OPERATORS: &str = "/apis/staticpod.dev/v1alpha1/clusteroperators";
pub const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

pub static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let handle = runtime.handle().clone();
    std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    handle
});

static ADMIN: LazyLock<Client> = LazyLock::new(|| client_as(None));

pub fn block_on<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    let (sender, receiver) = mpsc::channel();
    RUNTIME.spawn(async move { sender.send(work.await) });
    receiver.recv().unwrap()
}

/// Only ever the lab's cluster, whatever `KUBECONFIG` says.
pub fn client_as(user: Option<&str>) -> Client {
    let file = Kubeconfig::read_from(LAB_DIR.join("admin.conf")).expect("the lab's kubeconfig");
    let user = user.map(str::to_owned);
    block_on(async move {
        let mut config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.unwrap();
        config.auth_info.impersonate = user;
        config.proxy_url = None;
        config.default_retry = false;
        Client::try_from(config).unwrap()
    })
}

pub fn request(method: &str, path: &str, body: &Value) -> Result<Value, String> {
    let content_type = match method {
        "PATCH" if path.contains("fieldManager") => "application/apply-patch+yaml",
        "PATCH" => "application/merge-patch+json",
        _ => "application/json",
    };
    let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
    let request = Request::builder().method(method).uri(path).header("content-type", content_type).body(body);
    let reply = send(ADMIN.clone(), request.unwrap());
    let reply = block_on(async move { tokio::time::timeout(Duration::from_secs(30), reply).await });
    reply.map_err(|_| format!("{method} {path}: no reply"))?.map_err(|error| format!("{method} {path}: {error}"))
}

/// A server that has just started fills a custom resource's cache at the first read, and asks that
/// reader to come back in a second.
async fn send(client: Client, request: Request<Vec<u8>>) -> kube::Result<Value> {
    loop {
        match client.request(request.clone()).await {
            Err(kube::Error::Api(status)) if status.code == 429 && request.method() == "GET" => {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            reply => return reply,
        }
    }
}

/// Null if it is not there, or the API is away.
pub fn get(path: &str) -> Value {
    request("GET", path, &Value::Null).unwrap_or_default()
}

#[track_caller]
pub fn list(path: &str) -> Vec<Value> {
    items(&request("GET", path, &Value::Null).unwrap()["items"]).to_vec()
}

#[track_caller]
pub fn create(collection: &str, object: Value) -> Value {
    request("POST", collection, &object).unwrap()
}

#[track_caller]
pub fn patch(path: &str, change: Value) -> Value {
    request("PATCH", path, &change).unwrap()
}

/// Says whether there was anything to delete.
pub fn delete(path: &str) -> bool {
    request("DELETE", path, &Value::Null).is_ok()
}

pub fn force_delete(path: &str) -> bool {
    request("DELETE", path, &json!({"gracePeriodSeconds": 0})).is_ok()
}

pub fn force_delete_pod(pod: &Value) -> bool {
    force_delete(&format!("/api/v1/namespaces/{}/pods/{}", text(&pod["metadata"]["namespace"]), name_of(pod)))
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

/// A JSON merge patch.
pub fn merge(target: &mut Value, change: Value) {
    match (target, change) {
        (Value::Object(target), Value::Object(change)) => {
            for (key, value) in change {
                match value {
                    Value::Null => drop(target.remove(&key)),
                    value => merge(target.entry(key).or_insert(Value::Null), value),
                }
            }
        }
        (target, change) => *target = change,
    }
}

#[derive(Default)]
struct Seen {
    now: BTreeMap<String, Value>,
    ever: Vec<(Instant, Value)>,
}

/// Every state that some objects have been in, across restarts of the API server.
pub struct Watch {
    seen: Arc<Mutex<Seen>>,
    task: JoinHandle<()>,
}

impl Watch {
    pub fn named(collection: &str, name: &str) -> Self {
        Self::new(format!("{collection}?fieldSelector=metadata.name%3D{name}"))
    }

    pub fn new(query: String) -> Self {
        let seen = Arc::<Mutex<Seen>>::default();
        let (client, record) = (ADMIN.clone(), seen.clone());
        let task = RUNTIME.spawn(async move {
            loop {
                follow(&client, &query, &record).await;
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        });
        Self { seen, task }
    }

    pub fn now(&self) -> Vec<Value> {
        self.seen.lock().unwrap().now.values().cloned().collect()
    }

    pub fn ever(&self) -> Vec<Value> {
        self.with_times().into_iter().map(|(_, object)| object).collect()
    }

    /// When each state arrived.
    pub fn with_times(&self) -> Vec<(Instant, Value)> {
        self.seen.lock().unwrap().ever.clone()
    }
}

impl Seen {
    fn record(&mut self, mut object: Value, exists: bool) {
        object["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
        let name = name_of(&object).to_owned();
        _ = if exists { self.now.insert(name, object.clone()) } else { self.now.remove(&name) };
        self.ever.push((Instant::now(), object));
    }
}

/// It lists first. A watch with no version waits for a progress report, which etcd 3.4 gives too seldom.
async fn follow(client: &Client, query: &str, seen: &Mutex<Seen>) -> Option<()> {
    let get = |query: &str| Request::get(query).body(Vec::new()).unwrap();
    let list: Value = client.request(get(query)).await.ok()?;
    {
        let mut seen = seen.lock().unwrap();
        seen.now.clear();
        items(&list["items"]).iter().for_each(|object| seen.record(object.clone(), true));
    }
    let watch = get(&format!("{query}&watch=true&resourceVersion={}", text(&list["metadata"]["resourceVersion"])));
    let mut lines = Box::pin(client.request_stream(watch).await.ok()?).lines();
    loop {
        let mut event: Value = serde_json::from_str(&lines.next().await?.ok()?).ok()?;
        let kind = Some(event["type"].take()).filter(|kind| kind != "ERROR")?;
        seen.lock().unwrap().record(event["object"].take(), kind != "DELETED");
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.task.abort();
    }
}
