//! Finds the revision that a set's spec asks for, which is its template with today's inputs or a pinned
//! one, and today's content for the live volumes of all that runs.

use super::{Context, api::Api, store::Store};
use crate::{
    api::{Cause, Input, Reason, StaticPodSet, names},
    cluster::{client::Result, files, views::key},
    revision::{self, Inputs, Revision, Source, SourceKind},
};
use kube::ResourceExt;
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
    /// By the name of the revision that each goes with.
    pub live: BTreeMap<String, Arc<Revision>>,
    pub inputs: Vec<Input>,
    pub warnings: Vec<String>,
}

pub(super) enum Resolution {
    Found(Wanted),
    Settling(Duration),
}

#[derive(Clone, PartialEq)]
struct Fingerprint {
    generation: Option<i64>,
    versions: BTreeMap<Source, Option<String>>,
    /// It is meant for the inputs as they were when it was sent, which their watch may not show yet.
    overwrite: Option<String>,
}

#[derive(Clone)]
struct Reading {
    fingerprint: Fingerprint,
    is_in_doubt: bool,
    wanted: Wanted,
    /// What live volumes are made of, and the revisions for which that has been done.
    available: Inputs,
    laid_out_for: Vec<String>,
}

#[derive(Clone, Default)]
pub(super) struct Resolver {
    last: Option<Reading>,
    settled_at: Option<Duration>,
}

impl Resolver {
    /// Has the inputs read again, whatever their watches say.
    pub fn doubt(&mut self) {
        self.last.iter_mut().for_each(|last| last.is_in_doubt = true);
    }

    pub async fn resolve(
        &mut self,
        context: &Context<impl Api>,
        set: &StaticPodSet,
        store: &mut Store,
    ) -> Result<Resolution> {
        let is_stored = |pin: &&String| set.known().stored().any(|name| name == *pin);
        let pinned = match set.spec.pinned_revision.as_ref().filter(is_stored) {
            Some(pin) => store.load(context, set, pin).await?,
            None => None,
        };
        let mut sources = revision::sources_to_read(set, pinned.as_deref());
        sources.extend(revision::live_sources(set, &store.revisions));
        let fingerprint = fingerprint(context, set, &sources);
        // A pinned revision that could not be read before may have come back.
        self.last.take_if(|last| pinned.is_some() && is_unstored(&last.wanted));
        let is_outdated = |last: &mut Reading| last.fingerprint != fingerprint;
        if self.last.as_mut().is_some_and(is_outdated) && !sources.is_empty() {
            let now = context.api.uptime();
            let left = self.settled_at.get_or_insert(now + SETTLE).saturating_sub(now);
            if !left.is_zero() {
                return Ok(Resolution::Settling(left));
            }
        }
        self.last.take_if(|last| last.is_in_doubt || is_outdated(last));
        self.settled_at = None;
        let reading = match &mut self.last {
            Some(reading) => reading,
            unread => unread.insert(read(context, set, pinned, fingerprint).await?),
        };
        reading.lay_out(context, set, store);
        for revision in reading.wanted.revision.iter().chain(reading.wanted.live.values()) {
            store.revisions.insert(revision.name.clone(), revision.clone());
        }
        Ok(Resolution::Found(reading.wanted.clone()))
    }
}

async fn read(
    context: &Context<impl Api>,
    set: &StaticPodSet,
    pinned: Option<Arc<Revision>>,
    fingerprint: Fingerprint,
) -> Result<Reading> {
    let sources: Vec<_> = fingerprint.versions.keys().cloned().collect();
    let (available, inputs) = files::inputs(&context.api, set.pod_namespace(), sources).await?;
    let both = revision::wanted(set, pinned, &available, &context.key);
    let live = both.iter().filter_map(|(revision, live)| Some((revision.name.clone(), live.clone()?))).collect();
    let warnings = both.iter().flat_map(|(revision, live)| revision::warnings(revision, live.as_deref())).collect();
    let wanted = Wanted { revision: both.map(|(revision, _)| revision), live, inputs, warnings };
    let has_live_volumes = !set.spec.live_volumes.is_empty() || set.known().live.is_some() || !wanted.live.is_empty();
    let available = if has_live_volumes { available } else { Inputs::new() };
    Ok(Reading { fingerprint, is_in_doubt: false, wanted, available, laid_out_for: Vec::new() })
}

impl Reading {
    fn lay_out(&mut self, context: &Context<impl Api>, set: &StaticPodSet, store: &Store) {
        let in_use =
            set.known().entries_in_use().filter(|it| it.only_on_nodes || store.revisions.contains_key(&it.name));
        let in_use: Vec<_> = in_use.map(|entry| entry.name.clone()).collect();
        if in_use != self.laid_out_for {
            let Wanted { revision, live, .. } = &mut self.wanted;
            live.retain(|name, _| revision.as_ref().is_ok_and(|wanted| wanted.name == *name));
            live.extend(revision::live_contents(set, &store.revisions, &self.available, &context.key));
            self.laid_out_for = in_use;
        }
    }
}

fn is_unstored(wanted: &Wanted) -> bool {
    wanted.revision.as_ref().is_err_and(|cause| cause.reason == Reason::RevisionNotFound)
}

/// Also asks to be woken when any of it changes.
fn fingerprint(context: &Context<impl Api>, set: &StaticPodSet, sources: &BTreeSet<Source>) -> Fingerprint {
    let mut cache = context.shared.lock();
    let key_of = |source: &Source| key(set.pod_namespace(), &source.name);
    cache
        .interests
        .insert(set.name().into(), sources.iter().map(key_of).chain([key("", set.pod_namespace())]).collect());
    let version = |source: &Source| {
        let table = if source.kind == SourceKind::Secret { &cache.secrets } else { &cache.config_maps };
        (source.clone(), table.rows.get(&key_of(source)).map(|stamp| stamp.version.clone()))
    };
    let overwrite = set.annotations().get(&names::request("overwrite")).cloned();
    Fingerprint { generation: set.metadata.generation, versions: sources.iter().map(version).collect(), overwrite }
}
