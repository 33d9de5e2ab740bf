//! Users' files: `yaml` and `documents` read them as kubectl would, and `objects` as the API would.

mod amend;
mod documents;
mod objects;
mod schema;
mod yaml;

pub use amend::amend;
pub use documents::{Document, read};
pub use objects::Objects;

use super::ending::Trouble;
use serde::Serialize;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub file: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    pub severity: Severity,
    pub message: String,
}

impl Finding {
    pub fn error(file: &str, line: Option<u64>, message: impl fmt::Display) -> Self {
        Self { file: file.into(), line, severity: Severity::Error, message: message.to_string() }
    }

    pub fn place(&self) -> String {
        self.line.map_or(self.file.clone(), |line| format!("{}:{line}", self.file))
    }
}

impl From<Finding> for Trouble {
    fn from(finding: Finding) -> Self {
        Self::Said(format!("{}: {}", finding.place(), finding.message))
    }
}
