//! One certificate.

use crate::api::{Life, Time};
use std::time::Duration;
use x509_cert::{
    certificate::{CertificateInner, Raw},
    der::{Any, Decode, Encode},
    ext::pkix::BasicConstraints,
};

const YEAR: Duration = Duration::from_hours(365 * 24);

#[derive(Clone, Debug, PartialEq)]
pub struct X509 {
    pub der: Vec<u8>,
    pub(super) parsed: CertificateInner<Raw>,
}

impl X509 {
    pub fn parse(der: &[u8]) -> Option<Self> {
        Some(Self { der: der.into(), parsed: CertificateInner::from_der(der).ok()? })
    }

    pub fn life(&self) -> Life {
        let validity = self.parsed.tbs_certificate().validity();
        let [from, until] = [validity.not_before, validity.not_after].map(|time| Time(0) + time.to_unix_duration());
        Life(from.into(), until.into())
    }

    /// Older releases of kubeadm date a leaf from its CA's start, however late they issue it, and for a year.
    pub fn life_under(&self, issuer: &Self) -> Life {
        let life = self.life();
        if life.0 == issuer.life().0 { Life(life.0.max((life.end() - YEAR).into()), life.1) } else { life }
    }

    pub fn is_an_authority(&self) -> bool {
        let tbs = self.parsed.tbs_certificate();
        match tbs.get_extension::<BasicConstraints>() {
            Ok(Some((_, constraints))) => constraints.ca,
            // Version 1 cannot say.
            _ => tbs.extensions().is_none() && tbs.subject() == tbs.issuer(),
        }
    }

    pub fn is_a_kubelets(&self) -> bool {
        let name = self.parsed.tbs_certificate().subject().common_name();
        name.ok().flatten().is_some_and(|name| name.value().starts_with("system:node:"))
    }

    /// One may be a renewal of the other.
    pub fn is_named_like(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|it| it.parsed.tbs_certificate());
        (ours.subject(), ours.issuer()) == (theirs.subject(), theirs.issuer())
    }

    pub fn names_as_its_issuer(&self, other: &Self) -> bool {
        self.parsed.tbs_certificate().issuer() == other.parsed.tbs_certificate().subject() && other.is_an_authority()
    }

    pub fn has_the_key_of(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|it| it.parsed.tbs_certificate().subject_public_key_info());
        ours == theirs
    }

    /// The name is not enough: renewing would then sign whatever someone has put into the file.
    pub fn is_signed_by(&self, issuer: &Self) -> bool {
        let theirs = issuer.parsed.tbs_certificate();
        let verified = || {
            let [signed, algorithm, _] = &Vec::<Any>::from_der(&self.der).ok()?[..] else { return None };
            let key = theirs.subject_public_key_info();
            let kind = Any::encode_from(&key.algorithm).ok()?;
            let known = super::crypto().signature_verification_algorithms.all;
            let is_it = |it: &&&dyn rustls::pki_types::SignatureVerificationAlgorithm| {
                *it.signature_alg_id() == *algorithm.value() && *it.public_key_alg_id() == *kind.value()
            };
            let (key, signature) = (key.subject_public_key.raw_bytes(), self.parsed.signature().raw_bytes());
            known.iter().find(is_it)?.verify_signature(key, &signed.to_der().ok()?, signature).ok()
        };
        self.names_as_its_issuer(issuer) && verified().is_some()
    }
}
