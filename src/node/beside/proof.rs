//! Proves that one process on a shared port answers. The kernel deals each connection to one of the
//! listening sockets at random. So a process has answered if it has a socket there, and so many
//! requests in a row succeed that they cannot all have missed it.

use super::{
    NOTES,
    listeners::{self, OUTGOING, SECOND, SUCCESSOR, Sockets},
    steering,
};
use crate::{
    api::{Preconditions, ProbeRequest, SharedPort},
    node::processes::parse,
};
use axum::http::Request;
use kube::{Client, Config, client::Body};
use std::{error::Error, net::IpAddr, path::Path, time::Duration};

/// The chance that every request goes to another process.
const DOUBT: f64 = 1e-6;
const MOST_REQUESTS: usize = 300;
/// A server that listens before it serves leaves a request waiting.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Whose {
    /// The surge's own pod, beside the outgoing one.
    Second,
    /// The new static pod, beside the second one.
    Successor,
}

#[tokio::main(flavor = "current_thread")]
pub async fn prove(whose: Whose, needs: &str, node: IpAddr) -> Result<(), Box<dyn Error>> {
    let shared = parse::<Preconditions>(needs)?.shared.ok_or("no port is shared")?;
    prove_with(Path::new(NOTES), whose, &shared, node).await
}

async fn prove_with(notes: &Path, whose: Whose, shared: &SharedPort, node: IpAddr) -> Result<(), Box<dyn Error>> {
    let name = if whose == Whose::Second { SECOND } else { SUCCESSOR };
    let (proof, earlier) = (proven(notes, whose, shared, node).await, listeners::noted(notes, name).ok());
    listeners::note(notes, name, proof.as_ref().unwrap_or(&Sockets::new()))?;
    if Some(proof?) != earlier && shared.is_steered {
        // On this word the other server is stopped, so the connections have to turn away from it first.
        tokio::time::sleep(steering::ROUND * 3).await;
    }
    Ok(())
}

async fn proven(notes: &Path, whose: Whose, shared: &SharedPort, node: IpAddr) -> Result<Sockets, Box<dyn Error>> {
    let mut others = listeners::noted(notes, OUTGOING)?;
    if whose == Whose::Successor {
        others.extend(listeners::noted(notes, SECOND)?);
    }
    let all = listeners::sockets_on(shared.port);
    let own: Sockets = all.difference(&others).copied().collect();
    if own.is_empty() {
        return Err("it does not listen yet".into());
    }
    if let Some(request) = &shared.request {
        let steered = listeners::on(shared.port).pop().filter(|_| shared.is_steered);
        let own_address = steered.map(|listener| steering::own_address(&listener).to_string());
        let host = own_address.or(request.host.clone()).unwrap_or(node.to_string());
        let miss = 1.0 - own.len() as f64 / all.len() as f64;
        for _ in 0..(DOUBT.log(miss).ceil() as usize).clamp(1, MOST_REQUESTS) {
            // The server's own words would end up in an event.
            let answer = tokio::time::timeout(PATIENCE, succeeds(request, &host, shared.port)).await;
            answer.ok().flatten().ok_or("a request has failed")?;
        }
    }
    if !own.is_subset(&listeners::sockets_on(shared.port)) {
        return Err("it has stopped listening".into());
    }
    Ok(own)
}

/// As the kubelet probes: on a new connection, and with no check of the certificate.
async fn succeeds(ProbeRequest { scheme, path, headers, .. }: &ProbeRequest, host: &str, port: u16) -> Option<()> {
    let host = if host.contains(':') { format!("[{host}]") } else { host.into() };
    let mut config = Config::new(format!("{scheme}://{host}:{port}").parse().ok()?);
    (config.accept_invalid_certs, config.root_cert, config.default_retry) = (true, Some(Vec::new()), false);
    let request = Request::get(format!("/{}", path.trim_start_matches('/').replace(' ', "%20")));
    let request = headers.iter().fold(request, |request, (name, value)| request.header(name, value));
    let status = Client::try_from(config).ok()?.send(request.body(Body::empty()).ok()?).await.ok()?.status();
    (status.is_success() || status.is_redirection()).then_some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use axum::http::StatusCode;
    use tokio::{net::TcpSocket, task::JoinHandle};

    fn serve(port: u16, status: StatusCode) -> (u16, JoinHandle<()>) {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseport(true).unwrap();
        socket.bind(([127, 0, 0, 1], port).into()).unwrap();
        let (port, listener) = (socket.local_addr().unwrap().port(), socket.listen(64).unwrap());
        let router = axum::Router::new().fallback(async move || status);
        (port, tokio::spawn(async { axum::serve(listener, router).await.unwrap() }))
    }

    #[tokio::test]
    async fn a_healthy_process_on_the_same_port_proves_nothing_for_another() {
        let (notes, (port, outgoing)) = (tempfile::tempdir().unwrap(), serve(0, StatusCode::OK));
        listeners::note(notes.path(), OUTGOING, &listeners::sockets_on(port)).unwrap();
        let request = ProbeRequest { scheme: "http".into(), host: None, path: "ready".into(), headers: [].into() };
        let shared = SharedPort { port, request: Some(request), is_steered: false };
        let proves = async |whose| prove_with(notes.path(), whose, &shared, [127, 0, 0, 1].into()).await.is_ok();
        let stop = async |server: JoinHandle<()>| _ = (server.abort(), server.await);

        let mut outgoing = Some(outgoing);
        for whose in [Whose::Second, Whose::Successor] {
            assert!(!proves(whose).await, "with no socket");
            let (_, unready) = serve(port, StatusCode::SERVICE_UNAVAILABLE);
            assert!(!proves(whose).await, "with a server that is not ready");
            stop(unready).await;
            serve(port, StatusCode::OK);
            assert!(proves(whose).await);
            if let Some(server) = outgoing.take() {
                stop(server).await;
            }
        }
    }
}
