//! Finds the revision that a set's spec asks for: its template with today's inputs, or a pinned one.

use super::{Context, store::Store};
use crate::{
    api::{Cause, Input, Reason, StaticPodSet},
    cluster::{client::Result, files, views::key},
    revision::{self, Revision, Source, SourceKind},
};
use std::{collections::BTreeSet, sync::Arc, time::Duration};

/// One `kubectl apply` changes a set and its inputs one after another. They should make one revision.
const SETTLE: Duration = Duration::from_millis(150);

#[derive(Clone)]
pub(super) struct Wanted {
    pub revision: std::result::Result<Arc<Revision>, Cause>,
    pub live: Option<Arc<Revision>>,
    pub inputs: Vec<Input>,
}

/// The set's generation and its inputs' versions.
type Fingerprint = (Option<i64>, Vec<Option<String>>);

#[derive(Default)]
pub(super) struct Resolver(Option<(Fingerprint, Wanted)>);

impl Resolver {
    pub async fn resolve(&mut self, context: &Context, set: &StaticPodSet, store: &mut Store) -> Result<Wanted> {
        let listed = |pin: &&String| set.known().revisions.iter().any(|entry| entry.name == **pin);
        let pinned = match set.spec.pinned_revision.as_ref().filter(listed) {
            Some(pin) => store.load(context, set, pin).await?,
            None => None,
        };
        let wanted = self.with_todays_inputs(context, set, pinned).await?;
        for revision in wanted.revision.iter().chain(&wanted.live) {
            store.revisions.insert(revision.name.clone(), revision.clone());
        }
        Ok(wanted)
    }

    async fn with_todays_inputs(
        &mut self,
        context: &Context,
        set: &StaticPodSet,
        pinned: Option<Arc<Revision>>,
    ) -> Result<Wanted> {
        let sources = revision::sources_to_read(set, pinned.as_deref());
        // A pinned revision that could not be read before may have come back.
        if let Some((known, wanted)) = self.0.as_ref().filter(|(_, wanted)| pinned.is_none() || !is_unstored(wanted)) {
            if *known == fingerprint(context, set, &sources) {
                return Ok(wanted.clone());
            }
            if !sources.is_empty() {
                tokio::time::sleep(SETTLE).await;
            }
        }
        let fingerprint = fingerprint(context, set, &sources);
        let (available, inputs) = files::inputs(&context.client, set.pod_namespace(), sources).await?;
        let both = revision::wanted(set, pinned, &available, &context.key);
        let live = both.as_ref().ok().and_then(|(_, live)| live.clone());
        let wanted = Wanted { revision: both.map(|(revision, _)| revision), live, inputs };
        Ok(self.0.insert((fingerprint, wanted)).1.clone())
    }
}

fn is_unstored(wanted: &Wanted) -> bool {
    wanted.revision.as_ref().is_err_and(|cause| cause.reason == Reason::RevisionNotFound)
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
