//! Reads certificates out of files, and signs one again with new dates. Nothing here does I/O.

mod certificate;
mod file;
mod signer;

pub use certificate::X509;
pub use file::{Contents, Credential, replace};
pub use signer::Signer;

#[expect(deprecated, reason = "the API client brings ring, and what it lacks is only a post-quantum key exchange")]
pub fn crypto() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

#[cfg(test)]
pub mod samples;
#[cfg(test)]
mod tests;
