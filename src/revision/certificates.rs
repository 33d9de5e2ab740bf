//! The certificates in a revision's Secrets and ConfigMaps. Only their dates leave here.

use super::Inputs;
use crate::{
    api::{Certificate, CertificateKind, Holds, Inventory},
    x509::{Contents, X509},
};

/// As many as status shows.
const MOST: usize = 64;
const MOST_FAULTS: usize = 3;

/// For each key, the first of its leaves to end and the first of its CAs.
pub(super) fn among(inputs: &Inputs) -> Inventory {
    let mut inventory = Inventory::default();
    for (source, key, bytes) in
        inputs.iter().flat_map(|(source, keys)| keys.iter().map(move |(key, it)| (source, key, it)))
    {
        let (path, contents) = (format!("{source}, key {key}"), Contents::of(bytes));
        let first_of = |all: &mut dyn Iterator<Item = &X509>, kind| {
            let life = all.map(X509::life).min_by_key(|life| life.1)?;
            Some(Certificate { path: path.clone(), life, kind, holds: Holds::TheFiles })
        };
        inventory.certificates.extend(first_of(&mut contents.leaves(), CertificateKind::Mounted));
        inventory.certificates.extend(first_of(&mut contents.authorities_that_matter(), CertificateKind::Authority));
        if contents.is_damaged && inventory.faults.len() < MOST_FAULTS {
            inventory.faults.push(format!("{path} holds a certificate that is damaged or cut short"));
        }
    }
    inventory.certificates.sort_by_key(|it| it.life.1);
    inventory.certificates.truncate(MOST);
    inventory
}
