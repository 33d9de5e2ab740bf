//! Makes a leaf's successor. This is the only code that opens a CA's key.

use super::{
    inventory::{self, BACKDATING, Leaf},
    listing,
};
use crate::{
    api::{Life, Time, seconds},
    x509::{Signer, X509},
};
use std::path::Path;

/// It lasts as long as the old one did. If its CA ends sooner, it is dated back, so that the length is not lost.
pub(super) fn successor(leaf: &Leaf, now: Time) -> Result<X509, String> {
    let (path, span) = (&leaf.file.listed.path, leaf.life().span().max(seconds(60)));
    let gone = || format!("{path} cannot be renewed, because its CA's key is not on this node");
    let (file, authority) = leaf.chain.first().filter(|_| leaf.can_be_signed()).ok_or_else(gone)?;
    let key_file = listing::key_beside(Path::new(&file.listed.path)).ok_or_else(gone)?;
    let because = |why: &str| format!("{path} cannot be renewed, because {} {why}", key_file.display());
    let (key, _) = inventory::read(&key_file).map_err(|error| because(&format!("cannot be read: {error}")))?;
    let signer = Signer::new(authority, &key).map_err(because)?;

    let wanted = (now - BACKDATING.min(span / 10) + span).max(leaf.life().end() + seconds(1));
    let end = leaf.limit().map_or(wanted, |limit| wanted.min(limit.into()));
    if end <= now {
        return Err(format!("{path} cannot be renewed, because its CA in {} has expired", file.listed.path));
    }
    let mut serial = [0; 16];
    getrandom::fill(&mut serial).map_err(|error| format!("there are no random numbers: {error}"))?;
    let new = signer.reissue(leaf.certificate, Life((end - span).max(Time(0)).into(), end.into()), serial);
    new.filter(|new| new.is_signed_by(authority)).ok_or_else(|| because("gives no signature that its CA confirms"))
}
