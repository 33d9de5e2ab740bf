//! The Secrets that we own: one for each revision, and the cluster's digest key.

use super::{Context, workers};
use crate::{
    api::{StaticPodSet, Status, names},
    cluster::{
        client::{Error, Result, ask_unless, post},
        files,
        views::key,
    },
    revision::{DigestKey, Revision},
};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Api, Client, api::ObjectMeta};
use std::{collections::BTreeMap, sync::Arc};

pub(super) async fn digest_key(client: &Client) -> Result<DigestKey> {
    loop {
        if let Some(key) = files::digest_key(client).await? {
            return Ok(key);
        }
        let mut bytes = vec![0; 32];
        getrandom::fill(&mut bytes).map_err(|error| Error::Unanswered(error.to_string()))?;
        let metadata = ObjectMeta { name: Some(files::KEY_NAME.into()), ..ObjectMeta::default() };
        let api = Api::<Secret>::namespaced(client.clone(), files::KEY_NAMESPACE);
        // The other replica may be first.
        ask_unless(409, api.create(&post(), &immutable(metadata, [("key".into(), bytes)].into()))).await?;
    }
}

fn immutable(metadata: ObjectMeta, data: BTreeMap<String, Vec<u8>>) -> Secret {
    let data = data.into_iter().map(|(key, bytes)| (key, ByteString(bytes))).collect();
    Secret { metadata, data: Some(data), immutable: Some(true), ..Secret::default() }
}

/// One set's revisions. Those in use stay in memory, so that a deleted Secret can be written again.
#[derive(Default)]
pub(super) struct Store {
    pub revisions: BTreeMap<String, Arc<Revision>>,
    /// Revisions that could not be read, with their Secret's version at the time.
    unreadable: BTreeMap<String, Option<String>>,
}

fn secrets(context: &Context) -> Api<Secret> {
    Api::namespaced(context.client.clone(), &context.namespace)
}

fn cached_version(context: &Context, secret: &str) -> Option<String> {
    context.shared.lock().secrets.rows.get(&key(&context.namespace, secret)).map(|stamp| stamp.version.clone())
}

impl Store {
    pub async fn load(&mut self, context: &Context, set: &StaticPodSet, name: &str) -> Result<Option<Arc<Revision>>> {
        let secret = names::revision_secret(name, set.id());
        let version = cached_version(context, &secret);
        if !self.revisions.contains_key(name) && self.unreadable.get(name) != Some(&version) {
            match files::stored(&context.client, &context.namespace, &secret)
                .await?
                .and_then(|snapshot| Revision::stored(name, snapshot, &context.key))
            {
                Ok(revision) => {
                    self.revisions.insert(name.into(), Arc::new(revision));
                }
                Err(cause) => {
                    tracing::warn!("cannot read {secret}: {cause}");
                    self.unreadable.insert(name.into(), version);
                }
            }
        }
        Ok(self.revisions.get(name).cloned())
    }

    pub async fn load_those_in_use(&mut self, context: &Context, set: &StaticPodSet) -> Result<()> {
        let status = set.known();
        let names: Vec<_> = status.stored_in_use().collect();
        self.revisions.retain(|name, _| names.contains(&name));
        self.unreadable.retain(|name, _| status.stored().any(|stored| stored == name));
        for name in names {
            self.load(context, set, name).await?;
        }
        Ok(())
    }

    /// Called before the status is written, so that status never names a revision that is not stored.
    pub async fn save(&self, context: &Context, set: &StaticPodSet, status: &Status) -> Result<()> {
        for (name, revision) in self.revisions.iter().filter(|(name, _)| status.stored().any(|stored| stored == *name))
        {
            let secret = names::revision_secret(name, set.id());
            if cached_version(context, &secret).is_none() {
                let metadata = workers::owned_by(set, &secret, "revision");
                ask_unless(409, secrets(context).create(&post(), &immutable(metadata, revision.snapshot().encode())))
                    .await?;
            }
        }
        Ok(())
    }
}

/// The Secrets under the set's name that its status does not list, an earlier set's included.
pub(super) fn surplus(context: &Context, set: &StaticPodSet, status: &Status) -> Vec<String> {
    let listed = |secret: &String| status.stored().any(|name| names::revision_secret(name, set.id()) == *secret);
    let cache = context.shared.lock();
    let candidates = cache.secrets.rows.range(key(&context.namespace, set.name())..);
    candidates
        .take_while(|((namespace, name), _)| *namespace == context.namespace && name.starts_with(set.name()))
        .filter(|((_, name), stamp)| stamp.set.as_deref() == Some(set.name()) && !listed(name))
        .map(|((_, name), _)| name.clone())
        .collect()
}

pub(super) async fn delete(context: &Context, secret: &str) -> Result<()> {
    ask_unless(404, secrets(context).delete(secret, &Default::default())).await.map(drop)
}
