//! How much a revision may store, and how much it may write to a node. One key can be mounted many
//! times, and a per-node value can stand many times, so the first does not bound the second.

use super::{Inputs, volumes::Volume};
use crate::api::{Cause, Reason};
use std::collections::BTreeMap;

/// A Secret holds 1 MiB.
const MAX_STORED: usize = 1_000_000;
const MAX_WRITTEN: usize = 10_000_000;
/// So that empty files count too.
pub(super) const PER_FILE: usize = 100;

pub(super) fn check_stored(bytes: usize) -> Result<(), Cause> {
    check(bytes, MAX_STORED, "the template and its files take", "mount fewer keys with items")
}

pub(super) fn check_written(bytes: usize) -> Result<(), Cause> {
    check(bytes, MAX_WRITTEN, "spec.template.spec.volumes: a node would get", "mount each key fewer times")
}

fn check(bytes: usize, limit: usize, what: &str, advice: &str) -> Result<(), Cause> {
    let message =
        || format!("{what} {bytes} bytes, and the limit is {limit}; {advice}, or move large files into an image");
    if bytes <= limit { Ok(()) } else { Err(Cause::new(Reason::TooLarge, message())) }
}

/// What every node would get, whatever its values.
pub(super) fn written(volumes: &[&Volume], available: &Inputs) -> usize {
    let mut whole = BTreeMap::new();
    let mut bytes = 0;
    for projection in volumes.iter().flat_map(|volume| &volume.projections) {
        let Some(keys) = available.get(&projection.source) else { continue };
        let of = |content: Option<&Vec<u8>>| content.map_or(0, Vec::len) + PER_FILE;
        bytes += match &projection.items[..] {
            [] => *whole.entry(&projection.source).or_insert_with(|| keys.values().map(Some).map(of).sum::<usize>()),
            items => items.iter().map(|item| of(keys.get(&item.key))).sum(),
        };
    }
    bytes
}
