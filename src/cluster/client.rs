//! The API client, with deadlines. Its own would wait for minutes on a server that we have just restarted.

use crate::api::names;
use kube::{Client, Config, api::PostParams};
use std::{iter::successors, time::Duration};

const DEADLINE: Duration = Duration::from_secs(8);

tokio::task_local! {
    /// Takes the place of the usual deadline, for the plugin's `--request-timeout`.
    pub static PATIENCE: Duration;
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The server answered, and said no.
    #[error("{message}")]
    Refused { code: u16, message: String },
    #[error("{0}")]
    Unanswered(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused { code: status.code, message: status.message },
            // The parser's words may quote the object, which may be a Secret.
            kube::Error::SerdeError(_) => Self::Unanswered("the API's answer cannot be parsed".into()),
            // Its own words are the same for a refused connection, an unknown name and an expired certificate.
            kube::Error::Service(error) => {
                let causes = successors(error.source(), |&cause| cause.source());
                Self::Unanswered(causes.last().map_or_else(|| error.to_string(), ToString::to_string))
            }
            other => Self::Unanswered(other.to_string()),
        }
    }
}

impl Error {
    pub fn has_code(&self, wanted: u16) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == wanted)
    }

    /// A verdict on the object that was sent, as opposed to trouble in the server.
    pub fn verdict(&self) -> Option<&str> {
        match self {
            Self::Refused { code: 400 | 403 | 404 | 413 | 422, message } => Some(message),
            Self::Refused { message, .. } if message.contains("webhook") => Some(message),
            _ => None,
        }
    }
}

pub async fn connect() -> std::result::Result<Client, String> {
    let config = Config::infer()
        .await
        .map_err(|error| format!("cannot find a cluster: {error}; set KUBECONFIG, or run in a pod"))?;
    with_config(config)
}

pub fn with_config(mut config: Config) -> std::result::Result<Client, String> {
    config.connect_timeout = Some(Duration::from_secs(3));
    let agent = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));
    config.headers.extend("user-agent".parse().ok().zip(agent.parse().ok()));
    Client::try_from(config).map_err(|error| format!("cannot use the cluster's credentials: {error}"))
}

pub async fn ask<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    Ok(tokio::time::timeout(PATIENCE.try_get().unwrap_or(DEADLINE), request)
        .await
        .map_err(|_| Error::Unanswered("the API did not answer in time".into()))??)
}

/// `None` if the server answers with this code: 404 for what is gone, 409 for what is there already.
pub async fn ask_unless<T>(code: u16, request: impl Future<Output = kube::Result<T>>) -> Result<Option<T>> {
    match ask(request).await {
        Err(error) if error.has_code(code) => Ok(None),
        other => other.map(Some),
    }
}

pub async fn persist<T, F: Future<Output = Result<T>>>(what: &str, mut attempt: impl FnMut() -> F) -> T {
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(error) => tracing::warn!("cannot {what}: {error}"),
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}

pub fn post() -> PostParams {
    PostParams { field_manager: Some(names::OPERATOR.into()), ..PostParams::default() }
}
