//! etcd's JSON gateway, which every member serves on its client port unless it is told not to.

use crate::node::https;
use axum::http::Request;
use kube::{Client, client::Body};
use serde_json::{Value, json};
use std::{error::Error, io, time::Duration};

/// Longer than an election, during which a member answers no linearizable read.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Credentials {
    pub authority: Option<&'static str>,
    pub identity: Option<[&'static str; 2]>,
}

pub(super) enum Failure {
    /// Nothing listens, or the member cannot serve now.
    Silent,
    /// In our own words, since etcd's may hold anything.
    Refused(String),
}

pub(super) struct Gateway(pub Client);

impl Gateway {
    pub async fn at(url: &str, Credentials { authority, identity }: &Credentials) -> Result<Self, Failure> {
        // A member that names no authority has made its own certificate. Nothing secret is sent to it.
        let cluster =
            json!({"server": url, "certificate-authority": authority, "insecure-skip-tls-verify": authority.is_none()});
        let user = json!({"client-certificate": identity.map(|it| it[0]), "client-key": identity.map(|it| it[1])});
        let client = https::client(cluster, user);
        client.await.map(Self).ok_or(Failure::Refused("its URL, certificate or key cannot be used".into()))
    }

    pub fn request(path: &str, body: &Value) -> Request<Vec<u8>> {
        Request::post(format!("/v3/{path}")).body(body.to_string().into_bytes()).unwrap_or_default()
    }

    pub async fn call(&self, path: &str, body: Value) -> Result<Value, Failure> {
        let exchange = async {
            let response = self.0.send(Self::request(path, &body).map(Body::from)).await.map_err(|it| failure(&it))?;
            match response.status().as_u16() {
                200 => response.into_body().collect_bytes().await.map_err(|_| Failure::Silent),
                408 | 429 | 500.. => Err(Failure::Silent),
                code => Err(Failure::Refused(format!("its JSON gateway answers with the code {code}"))),
            }
        };
        let bytes = tokio::time::timeout(PATIENCE, exchange).await.map_err(|_| Failure::Silent)??;
        serde_json::from_slice(&bytes).map_err(|_| Failure::Refused("its answer is not etcd's".into()))
    }
}

/// The TLS library reports a refused certificate, the member's or ours, as invalid data.
fn failure(error: &kube::Error) -> Failure {
    fn is_of_tls(error: &(dyn Error + 'static)) -> bool {
        let wrapped = error.downcast_ref::<io::Error>();
        wrapped
            .is_some_and(|it| it.kind() == io::ErrorKind::InvalidData || it.get_ref().is_some_and(|it| is_of_tls(it)))
            || error.source().is_some_and(is_of_tls)
    }
    match is_of_tls(error) {
        true => Failure::Refused("its own certificate is not good for both a server and a client".into()),
        false => Failure::Silent,
    }
}

/// JSON has no room for these numbers, so the gateway writes them as strings, and leaves out a zero.
pub(super) fn number(field: &Value) -> u64 {
    field.as_str().and_then(|text| text.parse().ok()).or(field.as_u64()).unwrap_or(0)
}
