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
    let gone = || {
        let why = match () {
            () if leaf.is_unconfirmed() => {
                "the CA beside it does not confirm its signature, which is another CA's or of a kind that we cannot check; renew it with the tool that issued it"
            }
            () if leaf.certificate.is_a_kubelets() => "this node lacks its CA's key; have the node join again",
            () => {
                "its CA, with that one's key, is neither beside it nor among the pod's files; have whoever holds the key sign a new one"
            }
        };
        format!("{path} cannot be renewed, because {why}")
    };
    let (file, authority) = leaf.chain.first().filter(|_| leaf.can_be_signed()).ok_or_else(gone)?;
    let key_file = listing::key_beside(Path::new(&file.listed.path)).ok_or_else(gone)?;
    let because = |why: &str| format!("{path} cannot be renewed, because {} {why}", key_file.display());
    let (key, _) = inventory::read(&key_file).map_err(|error| because(&format!("cannot be read: {error}")))?;
    let signer = Signer::new(authority, &key).map_err(because)?;

    let wanted = (now - BACKDATING.min(span / 10) + span).max(leaf.life().end() + seconds(1));
    let end = leaf.limit().map_or(wanted, |limit| wanted.min(limit.into()));
    for (file, it) in &leaf.chain {
        let Life(start, end) = it.life();
        let why = match () {
            () if Time::from(end) <= now => format!("expired at {}; replace that first", String::from(Time::from(end))),
            () if Time::from(start) > now => "is not valid yet; check the node's clock".into(),
            () => continue,
        };
        return Err(format!("{path} cannot be renewed, because a CA of its in {} {why}", file.listed.path));
    }
    let mut serial = [0; 16];
    getrandom::fill(&mut serial).map_err(|error| format!("there are no random numbers: {error}"))?;
    let new = signer.reissue(leaf.certificate, Life((end - span).max(Time(0)).into(), end.into()), serial);
    new.filter(|new| new.is_signed_by(authority)).ok_or_else(|| because("gives no signature that its CA confirms"))
}
