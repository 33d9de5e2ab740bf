//! Per-node values: finding `$(node.…)` in text, and looking it up for a node.

use crate::api::{Cause, Reason, Values};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// What a revision can depend on in a Node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Facts {
    pub name: String,
    pub ip: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub allocatable: BTreeMap<String, String>,
}

const OPENING: &str = "$(node.";
const MAX_VALUE_BYTES: usize = 4096;

pub(super) enum Piece<'a> {
    Text(&'a str),
    Reference(&'a str),
}

/// The key in `labels['KEY']` or the optional `labels['KEY']?`, for `map` = `labels`.
fn key_in<'a>(map: &str, expression: &'a str) -> Option<&'a str> {
    let key =
        expression.strip_suffix('?').unwrap_or(expression).strip_prefix(map)?.strip_prefix("['")?.strip_suffix("']")?;
    (!key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))).then_some(key)
}

/// The expression that `text` starts with, if it is a known one and is closed.
fn expression_at(text: &str) -> Option<&str> {
    // A key has at most 317 bytes. The bound keeps a text of unclosed openings from taking quadratic time.
    let (expression, _) = text[..text.floor_char_boundary(340)].split_once(')')?;
    let known = matches!(expression, "name" | "ip" | "host")
        || key_in("labels", expression).or(key_in("annotations", expression)).is_some();
    known.then_some(expression)
}

pub(super) fn pieces(text: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    let mut done = 0;
    for (start, _) in text.match_indices(OPENING) {
        let Some(expression) = expression_at(&text[start + OPENING.len()..]) else { continue };
        if let Some(before) = text[done..start].strip_suffix('$') {
            pieces.push(Piece::Text(before));
            done = start;
        } else {
            pieces.extend([Piece::Text(&text[done..start]), Piece::Reference(expression)]);
            done = start + OPENING.len() + expression.len() + 1;
        }
    }
    pieces.push(Piece::Text(&text[done..]));
    pieces
}

/// What to write in a template to get exactly this text.
pub fn literally(text: &str) -> String {
    let mut parts = text.split(OPENING);
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |done, part| done + expression_at(part).map_or("", |_| "$") + OPENING + part)
}

pub(super) fn references(text: &str) -> BTreeSet<String> {
    let reference =
        |piece| if let Piece::Reference(expression) = piece { Some(String::from(expression)) } else { None };
    pieces(text).into_iter().filter_map(reference).collect()
}

pub(super) fn references_in(tree: &Value) -> BTreeSet<String> {
    match tree {
        Value::String(text) => references(text),
        Value::Array(items) => items.iter().flat_map(references_in).collect(),
        Value::Object(fields) => fields.values().flat_map(references_in).collect(),
        _ => BTreeSet::new(),
    }
}

/// One pass, so that a value is never itself searched for references.
pub(super) fn substitute(text: &str, values: &Values) -> String {
    let replaced = |piece| match piece {
        Piece::Text(text) => text,
        Piece::Reference(expression) => values.get(expression).map_or("", String::as_str),
    };
    pieces(text).into_iter().map(replaced).collect()
}

pub(super) fn substitute_in(tree: &mut Value, values: &Values) {
    match tree {
        Value::String(text) if text.contains(OPENING) => *text = substitute(text, values),
        Value::Array(items) => {
            // Only an optional value can be unset here. Alone in an item, it takes the item with it.
            let is_unset = |text: &str| matches!(pieces(text)[..], [Piece::Text(""), Piece::Reference(expression), Piece::Text("")] if !values.contains_key(expression));
            items.retain(|item| !item.as_str().is_some_and(|text| text.starts_with(OPENING) && is_unset(text)));
            items.iter_mut().for_each(|item| substitute_in(item, values));
        }
        Value::Object(fields) => fields.values_mut().for_each(|field| substitute_in(field, values)),
        _ => {}
    }
}

impl Facts {
    pub(super) fn look_up(&self, expressions: &BTreeSet<String>, values: &mut Values) -> Result<(), Cause> {
        for expression in expressions {
            let refuse = |why: &str| Cause::new(Reason::NodeValueInvalid, format!("$(node.{expression}) {why}"));
            let value = match self.value(expression) {
                Some(value) => value,
                None if expression.ends_with('?') => continue,
                None => return Err(refuse("is not set; set it on the Node")),
            };
            if value.contains(['\n', '\r', '\0', '\u{85}', '\u{2028}', '\u{2029}']) {
                return Err(refuse("holds a line break; correct it on the Node"));
            }
            if value.len() > MAX_VALUE_BYTES {
                return Err(refuse(&format!("is over {MAX_VALUE_BYTES} bytes; shorten it on the Node")));
            }
            values.insert(expression.clone(), value);
        }
        Ok(())
    }

    pub fn value(&self, expression: &str) -> Option<String> {
        match expression {
            "name" => Some(self.name.clone()),
            "ip" => self.ip.clone(),
            "host" => self.ip.as_ref().map(|ip| if ip.contains(':') { format!("[{ip}]") } else { ip.clone() }),
            _ => match key_in("labels", expression) {
                Some(key) => self.labels.get(key).cloned(),
                None => self.annotations.get(key_in("annotations", expression)?).cloned(),
            },
        }
    }
}
