//! An HTTPS client from the two halves of a kubeconfig.

use kube::{Client, Config, config::Kubeconfig};
use serde_json::{Value, json};

/// It uses no proxy, and tries nothing again.
pub(super) async fn client(cluster: Value, user: Value) -> Option<Client> {
    let file = json!({"current-context": "it", "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": cluster}], "users": [{"name": "it", "user": user}]});
    let file: Kubeconfig = serde_json::from_value(file).ok()?;
    let mut config = Config::from_custom_kubeconfig(file, &Default::default()).await.ok()?;
    (config.proxy_url, config.default_retry) = (None, false);
    Client::try_from(config).ok()
}
