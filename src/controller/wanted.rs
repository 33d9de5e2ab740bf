//! Finds the revision that a set's spec asks for: its template with today's inputs, or a pinned one.

use super::{
    Context,
    cache::key,
    client::{Result, ask},
    store::Store,
};
use crate::{
    api::{Cause, Input, Reason, StaticPodSet, names},
    revision::{self, Inputs, Revision, Snapshot, Source, SourceKind},
};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Api;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

/// One `kubectl apply` changes a set and its inputs one after another. They should make one revision.
const SETTLE: Duration = Duration::from_millis(150);

#[derive(Clone)]
pub(super) struct Wanted {
    pub revision: std::result::Result<Arc<Revision>, Cause>,
    pub inputs: Vec<Input>,
}

/// The set's generation and its inputs' versions.
type Fingerprint = (Option<i64>, Vec<Option<String>>);

#[derive(Default)]
pub(super) struct Resolver(Option<(Fingerprint, Wanted)>);

impl Resolver {
    pub async fn resolve(&mut self, context: &Context, set: &StaticPodSet, store: &mut Store) -> Result<Wanted> {
        let mut wanted = self.of_template(context, set).await?;
        // A re-created set has no history, but may be pinned to what its template gives.
        if let Some(pin) = &set.spec.pinned_revision
            && !wanted.revision.as_ref().is_ok_and(|revision| revision.name == *pin)
        {
            let listed = set.status.iter().flat_map(|status| &status.revisions).any(|entry| entry.name == *pin);
            let stored = if listed { store.load(context, set, pin).await? } else { None };
            let message = format!(
                "spec.pinnedRevision: {pin} is not stored; choose a name from status.revisions, or remove the field"
            );
            wanted = Wanted {
                revision: stored.ok_or_else(|| Cause::new(Reason::RevisionNotFound, message)),
                inputs: Vec::new(),
            };
        }
        if let Ok(revision) = &wanted.revision {
            store.revisions.insert(revision.name.clone(), revision.clone());
        }
        Ok(wanted)
    }

    async fn of_template(&mut self, context: &Context, set: &StaticPodSet) -> Result<Wanted> {
        let sources = revision::sources(&set.spec.template)
            .ok()
            .filter(|_| names::is_dns_label(set.pod_namespace()))
            .unwrap_or_default();
        if let Some((known, wanted)) = &self.0 {
            if *known == fingerprint(context, set, &sources) {
                return Ok(wanted.clone());
            }
            if !sources.is_empty() {
                tokio::time::sleep(SETTLE).await;
            }
        }
        let fingerprint = fingerprint(context, set, &sources);
        let (mut available, mut inputs) = (Inputs::new(), Vec::new());
        for source in sources {
            let (resource_version, keys) = fetch(context, set.pod_namespace(), &source).await?.unzip();
            inputs.push(Input { kind: format!("{:?}", source.kind), name: source.name.clone(), resource_version });
            available.extend(keys.map(|keys| (source, keys)));
        }
        let revision =
            Snapshot::take(set, &available).and_then(|snapshot| Revision::new(snapshot, &context.key)).map(Arc::new);
        Ok(self.0.insert((fingerprint, Wanted { revision, inputs })).1.clone())
    }
}

/// Also asks to be woken when any of it changes.
fn fingerprint(context: &Context, set: &StaticPodSet, sources: &BTreeSet<Source>) -> Fingerprint {
    let mut cache = context.shared.lock();
    let key_of = |source: &Source| key(set.pod_namespace(), &source.name);
    cache
        .interests
        .insert(set.name().into(), sources.iter().map(key_of).chain([key("", set.pod_namespace())]).collect());
    let version = |source: &Source| {
        let table = if source.kind == SourceKind::Secret { &cache.secrets } else { &cache.config_maps };
        table.rows.get(&key_of(source)).map(|stamp| stamp.version.clone())
    };
    (set.metadata.generation, sources.iter().map(version).collect())
}

/// An input's resourceVersion and keys.
async fn fetch(
    context: &Context,
    namespace: &str,
    source: &Source,
) -> Result<Option<(String, BTreeMap<String, Vec<u8>>)>> {
    let client = context.client.clone();
    let found = match source.kind {
        SourceKind::Secret => ask(Api::<Secret>::namespaced(client, namespace).get_opt(&source.name))
            .await?
            .map(|secret| (secret.metadata, None, secret.data)),
        SourceKind::ConfigMap => ask(Api::<ConfigMap>::namespaced(client, namespace).get_opt(&source.name))
            .await?
            .map(|map| (map.metadata, map.data, map.binary_data)),
    };
    Ok(found.map(|(metadata, text, binary)| {
        let text = text.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()));
        let binary = binary.into_iter().flatten().map(|(key, bytes)| (key, bytes.0));
        (metadata.resource_version.unwrap_or_default(), text.chain(binary).collect())
    }))
}
