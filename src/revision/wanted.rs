//! The revision that a spec asks for. `pinned` is the stored revision that it names, if there is one.

use super::{DigestKey, Inputs, Revision, Snapshot, Source, volumes::sources};
use crate::api::{Cause, Reason, StaticPodSet, names};
use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

/// None for a template that will be refused.
pub fn sources_to_read(set: &StaticPodSet, pinned: Option<&Revision>) -> BTreeSet<Source> {
    let sources = match pinned.map(Revision::snapshot) {
        // Its other files are stored with it.
        Some(pinned) => sources(&pinned.template, |name| pinned.live_volumes.contains(name)),
        None => sources(&set.spec.template, |_| true),
    };
    sources.ok().filter(|_| names::is_dns_label(set.pod_namespace())).unwrap_or_default()
}

/// The revision, and the content of its live volumes.
pub fn wanted(
    set: &StaticPodSet,
    pinned: Option<Arc<Revision>>,
    available: &Inputs,
    key: &DigestKey,
) -> Result<(Arc<Revision>, Option<Arc<Revision>>), Cause> {
    let revision = pinned.map_or_else(|| of_template(set, available, key), Ok)?;
    let live = revision.snapshot().live(available)?.map(|live| Revision::new(live, key)).transpose()?;
    Ok((revision, live.map(Arc::new)))
}

/// The revisions that nodes run, by name. The set's own template stands in for one that has no Secret.
fn in_use<'a>(set: &StaticPodSet, stored: &'a BTreeMap<String, Arc<Revision>>) -> BTreeMap<String, Cow<'a, Snapshot>> {
    let each = set.known().entries_in_use().filter_map(|entry| {
        let snapshot = match entry.stored() {
            Some(name) => Cow::Borrowed(stored.get(name)?.snapshot()),
            None => Cow::Owned(Snapshot::without_files(set)),
        };
        (!snapshot.live_volumes.is_empty()).then(|| (entry.name.clone(), snapshot))
    });
    each.filter(|(_, snapshot)| names::is_dns_label(snapshot.namespace())).collect()
}

/// What the live volumes of the revisions in use are made of.
pub fn live_sources(set: &StaticPodSet, stored: &BTreeMap<String, Arc<Revision>>) -> BTreeSet<Source> {
    let of = |snapshot: Cow<Snapshot>| sources(&snapshot.template, |name| snapshot.live_volumes.contains(name));
    in_use(set, stored).into_values().flat_map(of).flatten().collect()
}

/// Today's content of those volumes, by the revision's name. A revision whose inputs are missing has none.
pub fn live_contents(
    set: &StaticPodSet,
    stored: &BTreeMap<String, Arc<Revision>>,
    available: &Inputs,
    key: &DigestKey,
) -> BTreeMap<String, Arc<Revision>> {
    let today = |(name, snapshot): (String, Cow<Snapshot>)| {
        Some((name, Arc::new(Revision::new(snapshot.live(available).ok()??, key).ok()?)))
    };
    in_use(set, stored).into_iter().filter_map(today).collect()
}

fn of_template(set: &StaticPodSet, available: &Inputs, key: &DigestKey) -> Result<Arc<Revision>, Cause> {
    let revision = Snapshot::take(set, available).and_then(|snapshot| Revision::new(snapshot, key)).map(Arc::new);
    match &set.spec.pinned_revision {
        // A re-created set has no history, but may be pinned to what its template gives.
        Some(pin) if !revision.as_ref().is_ok_and(|revision| revision.name == *pin) => {
            let message = format!(
                "spec.pinnedRevision: {pin} is not stored; choose a stored one from status.revisions, or remove the field"
            );
            Err(Cause::new(Reason::RevisionNotFound, message))
        }
        _ => revision,
    }
}
