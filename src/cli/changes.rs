//! What differs between two revisions. Of a Secret it tells only which keys.

use super::{
    ending::Result,
    output::{self, Line, Tone},
};
use crate::revision::{Snapshot, SourceKind};
use serde::Serialize;
use serde_json::{Value, json};
use similar::TextDiff;
use std::{collections::BTreeSet, time::Duration};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum How {
    Added,
    Removed,
    Changed,
}

#[derive(Serialize)]
pub struct Change {
    pub what: String,
    pub how: How,
    pub secret: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<String>,
    /// Unified. There is none for a Secret, or for what is not text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

impl Change {
    fn new(what: String, secret: bool, old: Option<&[u8]>, new: Option<&[u8]>) -> Option<Self> {
        let how = match (old, new) {
            _ if old == new => return None,
            (None, _) => How::Added,
            (_, None) => How::Removed,
            _ => How::Changed,
        };
        let [old, new] = [old, new].map(|side| str::from_utf8(side.unwrap_or_default()).ok().filter(|_| !secret));
        let unified = |(old, new): (&str, &str)| {
            TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(old, new).unified_diff().to_string()
        };
        Some(Self { what, how, secret, fields: Vec::new(), diff: old.zip(new).map(unified) })
    }

    /// Null stands for nothing.
    pub fn of_data(what: &str, old: &Value, new: &Value) -> Result<Option<Self>> {
        let text = |side: &Value| (!side.is_null()).then(|| output::yaml(side).map(String::into_bytes)).transpose();
        let change = Self::new(what.into(), false, text(old)?.as_deref(), text(new)?.as_deref());
        Ok(change.map(|change| Self { fields: differing_fields("", old, new), ..change }))
    }

    pub fn summary(&self) -> String {
        let short = |field: &String| field.trim_start_matches("template.").trim_start_matches("spec.").to_owned();
        match self.how {
            _ if !self.fields.is_empty() => self.fields.iter().map(short).collect::<Vec<_>>().join(", "),
            How::Added => format!("{} added", self.what),
            How::Removed => format!("{} removed", self.what),
            How::Changed => self.what.clone(),
        }
    }

    pub fn lines(&self, from: &str, to: &str) -> Vec<Line> {
        let head = |sign, side| Line::new(Tone::Strong, &format!("{sign} {} ({side})", self.what));
        let hidden = if self.secret { "a Secret's value is never shown" } else { "it is not text" };
        let unshown = format!("{}; {hidden}", format!("{:?}", self.how).to_lowercase());
        let toned = |line: &str| match line.chars().next() {
            Some('+') => Line::new(Tone::Good, line),
            Some('-') => Line::new(Tone::Bad, line),
            Some('@') => Line::new(Tone::Busy, line),
            _ => Line::new(Tone::Plain, line),
        };
        let body = self.diff.as_ref().unwrap_or(&unshown).split_terminator('\n').map(toned);
        [head("---", from), head("+++", to)].into_iter().chain(body).collect()
    }
}

pub fn between(old: Option<&Snapshot>, new: &Snapshot) -> Result<Vec<Change>> {
    let spec = |snapshot: &Snapshot| {
        let mut spec = json!({"template": snapshot.template, "version": snapshot.version,
            "renderedVolumes": snapshot.rendered_volumes, "liveVolumes": snapshot.live_volumes});
        spec.as_object_mut()
            .into_iter()
            .for_each(|spec| spec.retain(|_, value| !value.is_null() && *value != json!([])));
        spec
    };
    let of_spec = Change::of_data("spec", &old.map(spec).unwrap_or_default(), &spec(new))?;
    Ok(of_spec.into_iter().chain(of_files(old, new)).collect())
}

pub fn of_files(old: Option<&Snapshot>, new: &Snapshot) -> Vec<Change> {
    let sources = old.into_iter().chain([new]).flat_map(|snapshot| &snapshot.inputs);
    let files: BTreeSet<_> = sources.flat_map(|(source, keys)| keys.keys().map(move |key| (source, key))).collect();
    let mut changes = Vec::new();
    for (source, key) in files {
        let [old, new] = [old, Some(new)].map(|side| Some(side?.inputs.get(source)?.get(key)?.as_slice()));
        changes.extend(Change::new(format!("{source}/{key}"), source.kind == SourceKind::Secret, old, new));
    }
    changes
}

/// The paths below `path` at which two values differ.
pub fn differing_fields(path: &str, old: &Value, new: &Value) -> Vec<String> {
    match (old, new) {
        _ if old == new => Vec::new(),
        (Value::Object(a), Value::Object(b)) => {
            let keys: BTreeSet<_> = a.keys().chain(b.keys()).collect();
            let below = |key: &String| format!("{path}{}{key}", if path.is_empty() { "" } else { "." });
            keys.into_iter().flat_map(|key| differing_fields(&below(key), &old[key], &new[key])).collect()
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() && a.iter().all(Value::is_object) => {
            (0..a.len()).flat_map(|index| differing_fields(&format!("{path}[{index}]"), &a[index], &b[index])).collect()
        }
        _ if path.is_empty() => Vec::new(),
        _ => vec![path.into()],
    }
}
