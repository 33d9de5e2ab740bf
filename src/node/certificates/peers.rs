//! What the running programs say: which certificates this node's pod serves, and whether a client's is accepted.

use super::inventory;
use crate::{
    api::{CertificateOrder, Use},
    node::https,
    x509::{self, Credential, X509},
};
use axum::http::{Request, request::Builder};
use kube::client::Body;
use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, Error, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    pki_types::{CertificateDer, ServerName, UnixTime},
};
use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream},
    path::Path,
    sync::{Arc, OnceLock},
    thread::sleep,
    time::Duration,
};

const PATIENCE: Duration = Duration::from_secs(3);
const CLIENT_GO_CACHES_FOR: Duration = Duration::from_millis(1100);

#[derive(Default)]
pub(super) struct Served {
    pub certificates: Vec<X509>,
    /// Those on which it speaks TLS.
    pub ports: Vec<u16>,
    /// The one that the program has made for itself.
    pub its_own: Option<X509>,
    of_an_api_server: Option<SocketAddr>,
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
        served.of_an_api_server = usage.own_name.as_ref().map(|_| (host, port).into());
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

/// Only a server's own no counts. One that cannot be reached says nothing of the certificate.
#[tokio::main(flavor = "current_thread")]
async fn is_turned_away(kubeconfig: &Path, server: Option<SocketAddr>, request: Builder) -> bool {
    let answer = async {
        let Credential { mut cluster, user } = Credential::of(&inventory::read(kubeconfig).ok()?.0)?;
        server.iter().for_each(|server| cluster["server"] = format!("https://{server}").into());
        let client = https::client(cluster, user).await?;
        tokio::time::timeout(PATIENCE, client.send(request.body(Body::empty()).ok()?)).await.ok()?.ok()
    };
    answer.await.is_some_and(|answer| answer.status() == 401)
}

pub(super) fn the_api_refuses(kubeconfig: &Path) -> bool {
    is_turned_away(kubeconfig, None, Request::get("/version"))
}

/// Has this node's API server open a new connection to its kubelet, which an upgrade of the protocol takes.
/// The first one after a renewal makes the server close them all, and that must not be a user's `kubectl logs`.
pub(super) fn the_kubelet_refuses_the_api_server(order: &CertificateOrder, served: &Served) -> bool {
    let of_an_admin = order.usage.files.iter().find(|file| file.how == Use::Companion);
    let Some((kubeconfig, server)) = of_an_admin.zip(served.of_an_api_server) else { return false };
    let is_refused = || {
        sleep(CLIENT_GO_CACHES_FOR);
        let request = Request::get(format!("/api/v1/nodes/{}/proxy/healthz", order.node));
        let request = request.header("Connection", "Upgrade").header("Upgrade", "none");
        is_turned_away(Path::new(&kubeconfig.path), Some(server), request)
    };
    is_refused();
    is_refused() && !the_api_refuses(Path::new(&kubeconfig.path))
}
