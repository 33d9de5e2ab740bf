//! What the running programs say: which certificates this node's pod serves, and whether a kubeconfig logs in.

use super::inventory;
use crate::{
    api::CertificateOrder,
    node::https,
    x509::{self, Credential, X509},
};
use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, Error, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    pki_types::{CertificateDer, ServerName, UnixTime},
};
use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream},
    path::Path,
    sync::{Arc, OnceLock},
    time::Duration,
};

const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Served {
    pub certificates: Vec<X509>,
    /// Those on which it speaks TLS.
    pub ports: Vec<u16>,
    /// The one that the program has made for itself.
    pub its_own: Option<X509>,
}

/// It asks the pod's own ports, on its own node.
pub(super) fn served(CertificateOrder { usage, address, .. }: &CertificateOrder) -> Served {
    let hosts = address.iter().filter_map(|it| it.parse().ok()).chain([IpAddr::from(Ipv4Addr::LOCALHOST)]);
    let mut served = Served::default();
    for port in usage.ports.iter().copied().filter(|_| usage.started.is_some()) {
        let at = |host: IpAddr| Some((host, presented((host, port).into(), host.into())?));
        let Some((host, certificate)) = hosts.clone().find_map(at) else { continue };
        let name = usage.own_name.clone().and_then(|name| name.try_into().ok());
        let its_own = name.and_then(|name| presented((host, port).into(), name)).filter(|it| *it != certificate);
        served.its_own = served.its_own.or(its_own);
        served.certificates.push(certificate);
        served.ports.push(port);
    }
    served
}

/// Notes the server's certificate and ends the handshake there, so it needs no key and trusts nothing.
#[derive(Debug, Default)]
struct Witness(OnceLock<Vec<u8>>);

const ENOUGH: Error = Error::InvalidCertificate(CertificateError::ApplicationVerificationFailure);

impl ServerCertVerifier for Witness {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        _ = self.0.set(leaf.to_vec());
        Err(ENOUGH)
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(ENOUGH)
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(ENOUGH)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        x509::crypto().signature_verification_algorithms.supported_schemes()
    }
}

fn presented(address: SocketAddr, name: ServerName<'static>) -> Option<X509> {
    let witness = Arc::new(Witness::default());
    let config = ClientConfig::builder_with_provider(x509::crypto().into()).with_safe_default_protocol_versions();
    let config = config.ok()?.dangerous().with_custom_certificate_verifier(witness.clone()).with_no_client_auth();
    let mut stream = TcpStream::connect_timeout(&address, PATIENCE).ok()?;
    stream.set_read_timeout(Some(PATIENCE)).ok()?;
    _ = ClientConnection::new(config.into(), name).ok()?.complete_io(&mut stream);
    X509::parse(witness.0.get()?)
}

/// Only the server's own no counts. One that cannot be reached says nothing of the certificate.
#[tokio::main(flavor = "current_thread")]
pub(super) async fn is_turned_away(kubeconfig: &Path) -> bool {
    let answer = async {
        let Credential { cluster, user } = Credential::of(&inventory::read(kubeconfig).ok()?.0)?;
        let client = https::client(cluster, user).await?;
        tokio::time::timeout(PATIENCE, client.apiserver_version()).await.ok()
    };
    matches!(answer.await, Some(Err(kube::Error::Api(status))) if status.code == 401)
}
