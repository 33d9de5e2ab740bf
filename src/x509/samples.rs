//! Certificates for tests, from another library than the one that reads them.

use crate::api::Time;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, SignatureAlgorithm, date_time_ymd};
use std::{ops::Range, time::Duration};

pub const NOW: Time = Time(1_800_000_000_000);
pub const DAY: Duration = Duration::from_hours(24);

pub struct Sample {
    pub pem: String,
    pub key: String,
    issuer: Issuer<'static, KeyPair>,
}

/// Its life is in days from `NOW`.
fn make(name: &str, days: Range<i64>, is_ca: bool, by: Option<&Sample>, kind: &'static SignatureAlgorithm) -> Sample {
    let (mut params, key) =
        (CertificateParams::new(["127.0.0.1".into()]).unwrap(), KeyPair::generate_for(kind).unwrap());
    let at = |day: i64| date_time_ymd(1970, 1, 1) + Duration::from_secs((NOW.0 / 1000 + day * 86_400) as u64);
    (params.not_before, params.not_after) = (at(days.start), at(days.end));
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = if is_ca { IsCa::Ca(BasicConstraints::Unconstrained) } else { IsCa::ExplicitNoCa };
    let made = by.map_or_else(|| params.self_signed(&key), |by| params.signed_by(&key, &by.issuer));
    Sample { pem: made.unwrap().pem(), key: key.serialize_pem(), issuer: Issuer::new(params, key) }
}

impl Sample {
    pub fn root(name: &str, days: Range<i64>) -> Self {
        make(name, days, true, None, &rcgen::PKCS_ECDSA_P256_SHA256)
    }

    pub fn intermediate(&self, name: &str, days: Range<i64>) -> Self {
        make(name, days, true, Some(self), &rcgen::PKCS_ED25519)
    }

    pub fn leaf(&self, name: &str, days: Range<i64>) -> Self {
        make(name, days, false, Some(self), &rcgen::PKCS_ECDSA_P384_SHA384)
    }

    pub fn in_a_kubeconfig(&self, authority: &Self) -> String {
        use base64::prelude::{BASE64_STANDARD, Engine};
        let [ca, pem, key] = [&authority.pem, &self.pem, &self.key].map(|text| BASE64_STANDARD.encode(text));
        format!(
            "# Mine.\nclusters:\n- name: a\n  cluster:\n    certificate-authority-data: {ca}\nusers:\n- name: a\n  user:\n    client-certificate-data: {pem}\n    client-key-data: {key}\n"
        )
    }
}
