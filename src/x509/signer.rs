//! Signs a certificate again. All but its dates and its serial number stays byte for byte, its public key
//! too. So one file changes, and no power cut or reader can find it beside the wrong key.

use super::X509;
use crate::api::Life;
use rustls::{
    SignatureScheme as Scheme,
    pki_types::{AlgorithmIdentifier, PrivateKeyDer, alg_id, pem::PemObject},
};
use std::time::UNIX_EPOCH;
use x509_cert::{
    der::{
        Any, Decode, Encode, Tag, Tagged,
        asn1::{BitString, Uint},
    },
    time::Time,
};

const SCHEMES: [(Scheme, AlgorithmIdentifier); 4] = [
    (Scheme::RSA_PKCS1_SHA256, alg_id::RSA_PKCS1_SHA256),
    (Scheme::ECDSA_NISTP256_SHA256, alg_id::ECDSA_SHA256),
    (Scheme::ECDSA_NISTP384_SHA384, alg_id::ECDSA_SHA384),
    (Scheme::ED25519, alg_id::ED25519),
];

pub struct Signer {
    key: Box<dyn rustls::sign::Signer>,
    algorithm: AlgorithmIdentifier,
}

impl Signer {
    /// Or what is wrong with the key, in words that quote nothing of it.
    pub fn new(authority: &X509, key: &[u8]) -> Result<Self, &'static str> {
        const UNUSABLE: &str = "is no unencrypted PEM key of a kind that we sign with: RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519; convert it with `openssl pkey`, or renew with another tool";
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| UNUSABLE)?;
        let key = rustls::crypto::ring::sign::any_supported_type(&key).map_err(|_| UNUSABLE)?;
        let public = authority.parsed.tbs_certificate().subject_public_key_info().to_der().ok();
        if key.public_key().map(|own| own.to_vec()) != public {
            return Err("is not the key of the CA beside it");
        }
        let with = |(scheme, algorithm)| Some(Self { key: key.choose_scheme(&[scheme])?, algorithm });
        SCHEMES.into_iter().find_map(with).ok_or(UNUSABLE)
    }

    pub fn reissue(&self, old: &X509, Life(from, until): Life, serial: [u8; 16]) -> Option<X509> {
        let mut fields: Vec<Any> = Vec::<Any>::from_der(&old.der).ok()?.first()?.decode_as().ok()?;
        // Version 1 has no field for its version.
        let first = fields.iter().position(|field| field.tag() == Tag::Integer)?;
        let [number, algorithm, _issuer, validity, ..] = &mut fields[first..] else { return None };
        let time = |second| Time::try_from(UNIX_EPOCH + crate::api::Time::from(second).since(Default::default())).ok();
        *number = Any::encode_from(&Uint::new(&serial).ok()?).ok()?;
        *validity = Any::encode_from(&vec![time(from)?, time(until)?]).ok()?;
        *algorithm = Any::new(Tag::Sequence, &*self.algorithm).ok()?;

        let (algorithm, signed) = (algorithm.clone(), Any::encode_from(&fields).ok()?);
        let signature = BitString::from_bytes(&self.key.sign(&signed.to_der().ok()?).ok()?).ok()?;
        X509::parse(&vec![signed, algorithm, Any::encode_from(&signature).ok()?].to_der().ok()?)
    }
}
