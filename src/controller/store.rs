//! The Secrets that we own: one for each revision, a node's share of one, and the cluster's digest key.

use super::{
    Context,
    api::{Api, Kind, Verb},
    refusals::{Subject, TRY_AGAIN},
    wanted::Wanted,
    workers,
};
use crate::{
    api::{Cause, StaticPodSet, Status, Values, names},
    cluster::{
        client::{Error, Result, ask_unless, post},
        files,
        views::key,
    },
    revision::{DigestKey, Revision},
};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Client, api::ObjectMeta};
use serde_json::json;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

/// Trouble in the server that lasts this long counts as a refusal, so that it holds up no rollback.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) async fn digest_key(client: &Client) -> Result<DigestKey> {
    loop {
        if let Some(key) = files::digest_key(client).await? {
            return Ok(key);
        }
        let mut bytes = vec![0; 32];
        getrandom::fill(&mut bytes).map_err(|error| Error::Unanswered(error.to_string()))?;
        let metadata = ObjectMeta { name: Some(files::KEY_NAME.into()), ..ObjectMeta::default() };
        let api = kube::Api::<Secret>::namespaced(client.clone(), files::KEY_NAMESPACE);
        // The other replica may be first.
        ask_unless(409, api.create(&post(), &immutable(metadata, [("key".into(), bytes)].into()))).await?;
    }
}

fn immutable(metadata: ObjectMeta, data: BTreeMap<String, Vec<u8>>) -> Secret {
    let data = data.into_iter().map(|(key, bytes)| (key, ByteString(bytes))).collect();
    Secret { metadata, data: Some(data), immutable: Some(true), ..Secret::default() }
}

/// One set's revisions. Those in use stay in memory, so that a deleted Secret can be written again.
#[derive(Clone, Default)]
pub(super) struct Store {
    pub revisions: BTreeMap<String, Arc<Revision>>,
    /// Revisions that could not be read, with their Secret's version at the time.
    unreadable: BTreeMap<String, Option<String>>,
    /// New revisions that could not be stored, and the uptime at which to try again.
    refused: BTreeMap<String, (Cause, Duration)>,
    failing_since: Option<Duration>,
}

pub(super) enum Saved {
    /// `lost` is how it went with the deleted Secrets that status already names.
    AllThatIsNew { lost: Result<()> },
    /// The plan has to be made again without it.
    NotAll,
}

fn cached_version(context: &Context<impl Api>, secret: &str) -> Option<String> {
    context.shared.lock().secrets.rows.get(&key(&context.namespace, secret)).map(|stamp| stamp.version.clone())
}

impl Store {
    pub async fn load(
        &mut self,
        context: &Context<impl Api>,
        set: &StaticPodSet,
        name: &str,
    ) -> Result<Option<Arc<Revision>>> {
        let secret = names::revision_secret(name, set.id());
        let version = cached_version(context, &secret);
        if !self.revisions.contains_key(name) && self.unreadable.get(name) != Some(&version) {
            match files::stored(&context.api, &context.namespace, &secret)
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

    pub async fn load_those_in_use(&mut self, context: &Context<impl Api>, set: &StaticPodSet) -> Result<()> {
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
    pub async fn save(&mut self, context: &Context<impl Api>, set: &StaticPodSet, status: &Status) -> Result<Saved> {
        let mut lost = Ok(());
        for (name, revision) in self.revisions.iter().filter(|(name, _)| status.stored().any(|stored| stored == *name))
        {
            let Err(error) = create(context, set, revision).await else { continue };
            if set.known().stored().any(|stored| stored == name) {
                lost = Err(error);
                continue;
            }
            let now = context.api.uptime();
            if error.verdict().is_none() && now < *self.failing_since.get_or_insert(now) + PATIENCE {
                return Err(error);
            }
            self.refused.insert(name.clone(), (Subject::NewSecret.cause(&error), now + TRY_AGAIN));
            return Ok(Saved::NotAll);
        }
        self.failing_since = None;
        Ok(Saved::AllThatIsNew { lost })
    }

    /// The Secret that an installer mounts. Its kubelet may read all of that, so it holds no other node's key.
    pub async fn secret_for(
        &self,
        context: &Context<impl Api>,
        set: &StaticPodSet,
        name: &str,
        values: &Values,
        attempt: &str,
    ) -> Result<String> {
        match self.loaded(name)?.blueprint.share_of(values) {
            Some(share) => create_a_share(context, set, name, attempt, share.encode()).await,
            None => Ok(names::revision_secret(name, set.id())),
        }
    }

    pub fn loaded(&self, name: &str) -> Result<&Revision> {
        self.revisions.get(name).map(AsRef::as_ref).ok_or_else(|| Error::Unanswered(format!("{name} is not loaded")))
    }

    /// Leaves out the live content that cannot be stored yet, and says why there is to be no new revision.
    pub async fn hold_back_the_refused(
        &mut self,
        context: &Context<impl Api>,
        set: &StaticPodSet,
        wanted: &mut Wanted,
    ) -> Option<Cause> {
        let now = context.api.uptime();
        for (name, (cause, due)) in std::mem::take(&mut self.refused) {
            let Some(revision) = wanted.revision.iter().chain(wanted.live.values()).find(|it| it.name == name) else {
                continue;
            };
            if now < due || create(context, set, revision).await.is_err() {
                self.refused.insert(name, (cause, if now < due { due } else { now + TRY_AGAIN }));
            }
        }
        wanted.live.retain(|_, content| !self.refused.contains_key(&content.name));
        self.refused.values().next().map(|(cause, _)| cause.clone())
    }
}

/// One node's part of a revision, which lasts as long as the job. Gives the Secret's name.
pub(super) async fn create_a_share(
    context: &Context<impl Api>,
    set: &StaticPodSet,
    revision: &str,
    job: &str,
    keys: files::Keys,
) -> Result<String> {
    let name = names::share_secret(revision, job);
    let secret = immutable(workers::owned_by(set, &name, "share"), keys);
    context.api.ensure(Kind::Secret.at(&context.namespace, &name), Verb::Create(json!(secret))).await.map(|_| name)
}

async fn create(context: &Context<impl Api>, set: &StaticPodSet, revision: &Revision) -> Result<()> {
    let name = names::revision_secret(&revision.name, set.id());
    if cached_version(context, &name).is_some() {
        return Ok(());
    }
    let secret = immutable(workers::owned_by(set, &name, "revision"), revision.snapshot().encode());
    context.api.ensure(Kind::Secret.at(&context.namespace, &name), Verb::Create(json!(secret))).await.map(drop)
}

/// The Secrets under the set's name that its status does not list, an earlier set's included.
pub(super) fn surplus(context: &Context<impl Api>, set: &StaticPodSet, status: &Status) -> Vec<String> {
    let attempts: BTreeSet<_> = status.nodes.iter().flat_map(|node| node.jobs()).map(|job| job.id.as_str()).collect();
    let listed = |secret: &String| {
        let attempt = secret.rsplit('-').next().filter(|attempt| attempts.contains(attempt));
        status.stored().any(|name| {
            names::revision_secret(name, set.id()) == *secret
                || attempt.is_some_and(|it| names::share_secret(name, it) == *secret)
        })
    };
    let cache = context.shared.lock();
    let candidates = cache.secrets.rows.range(key(&context.namespace, set.name())..);
    candidates
        .take_while(|((namespace, name), _)| *namespace == context.namespace && name.starts_with(set.name()))
        .filter(|((_, name), stamp)| stamp.set.as_deref() == Some(set.name()) && !listed(name))
        .map(|((_, name), _)| name.clone())
        .collect()
}

pub(super) async fn delete(context: &Context<impl Api>, secret: &str) -> Result<()> {
    context.api.ensure(Kind::Secret.at(&context.namespace, secret), Verb::Delete).await.map(drop)
}
