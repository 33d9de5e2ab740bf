//! Reads what a revision is made of: its inputs, its stored Secret, and the cluster's digest key.

use super::client::{Error, Result, ask};
use crate::{
    api::{Cause, Input},
    revision::{DigestKey, Inputs, Snapshot, Source, SourceKind},
};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, Client};
use std::collections::BTreeMap;

/// It lives outside our namespace, so that a reinstalled operator gives the same digests and restarts nothing.
pub const KEY_NAMESPACE: &str = "kube-system";
pub const KEY_NAME: &str = "static-pod-operator-digest-key";

pub type Keys = BTreeMap<String, Vec<u8>>;

pub trait Reader {
    /// An object's resourceVersion and keys.
    async fn keys(&self, namespace: &str, kind: SourceKind, name: &str) -> Result<Option<(String, Keys)>>;
}

/// `None` until an operator has run.
pub async fn digest_key(client: &Client) -> Result<Option<DigestKey>> {
    let Some((_, keys)) = client.keys(KEY_NAMESPACE, SourceKind::Secret, KEY_NAME).await? else { return Ok(None) };
    let damaged = || format!("the Secret {KEY_NAMESPACE}/{KEY_NAME} has no key called key; restore it from a backup");
    keys.get("key").map(|bytes| Some(DigestKey::new(bytes))).ok_or_else(|| Error::Unanswered(damaged()))
}

/// The revision in this Secret, or why it cannot be used.
pub async fn stored(api: &impl Reader, namespace: &str, secret: &str) -> Result<std::result::Result<Snapshot, Cause>> {
    let (_, mut keys) = api.keys(namespace, SourceKind::Secret, secret).await?.unwrap_or_default();
    Ok(Snapshot::decode(|key| keys.remove(key)))
}

/// The keys of those that exist, and the versions of all.
pub async fn inputs(
    api: &impl Reader,
    namespace: &str,
    sources: impl IntoIterator<Item = Source>,
) -> Result<(Inputs, Vec<Input>)> {
    let (mut available, mut inputs) = (Inputs::new(), Vec::new());
    for source in sources {
        let (resource_version, keys) = api.keys(namespace, source.kind, &source.name).await?.unzip();
        inputs.push(Input { kind: format!("{:?}", source.kind), name: source.name.clone(), resource_version });
        available.extend(keys.map(|keys| (source, keys)));
    }
    Ok((available, inputs))
}

impl Reader for Client {
    async fn keys(&self, namespace: &str, kind: SourceKind, name: &str) -> Result<Option<(String, Keys)>> {
        let found = match kind {
            SourceKind::Secret => ask(Api::<Secret>::namespaced(self.clone(), namespace).get_opt(name))
                .await?
                .map(|secret| (secret.metadata, None, secret.data)),
            SourceKind::ConfigMap => ask(Api::<ConfigMap>::namespaced(self.clone(), namespace).get_opt(name))
                .await?
                .map(|map| (map.metadata, map.data, map.binary_data)),
        };
        Ok(found.map(|(metadata, text, binary)| {
            let text = text.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()));
            let binary = binary.into_iter().flatten().map(|(key, bytes)| (key, bytes.0));
            (metadata.resource_version.unwrap_or_default(), text.chain(binary).collect())
        }))
    }
}
