//! How a command ends.

use crate::{api::Cause, cluster::client};
use std::io;

/// The exit code of a command that did its job. One that could not has 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Fine = 0,
    /// The rollout failed, the files have an error, or there are differences.
    NotFine = 1,
    Held = 3,
    Unfinished = 4,
}

#[derive(Debug)]
pub enum Trouble {
    PipeClosed,
    Said(String),
}

pub type Result<T = Ending> = std::result::Result<T, Trouble>;

pub fn refuse<T>(message: impl Into<String>) -> Result<T> {
    Err(Trouble::Said(message.into()))
}

impl From<String> for Trouble {
    fn from(message: String) -> Self {
        Self::Said(message)
    }
}

impl From<Cause> for Trouble {
    fn from(cause: Cause) -> Self {
        Self::Said(cause.message)
    }
}

impl From<io::Error> for Trouble {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::BrokenPipe { Self::PipeClosed } else { Self::Said(error.to_string()) }
    }
}

impl From<client::Error> for Trouble {
    fn from(error: client::Error) -> Self {
        Self::Said(match error {
            client::Error::Refused { code: 401, .. } => "the API does not accept your credentials; log in again".into(),
            client::Error::Refused { message, .. } => message,
            client::Error::Unanswered(why) => format!("cannot reach the API: {why}; check `kubectl cluster-info`"),
        })
    }
}
