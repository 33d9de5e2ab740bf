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

/// What stands around the references of a text that has some.
pub(super) struct Pattern<'a>(Vec<&'a str>);

impl<'a> Pattern<'a> {
    pub fn of(text: &'a str) -> Option<Self> {
        let fixed = |piece| if let Piece::Text(text) = piece { Some(text) } else { None };
        (!references(text).is_empty()).then(|| Self(pieces(text).into_iter().filter_map(fixed).collect()))
    }

    /// Whether some node's values would give this text.
    pub fn may_mean(&self, text: &str) -> bool {
        let [first, middle @ .., last] = &self.0[..] else { return false };
        let inner = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
        inner.and_then(|inner| middle.iter().try_fold(inner, |rest, part| Some(rest.split_once(part)?.1))).is_some()
    }
}

/// What to write in a template to get exactly this text.
pub fn literally(text: &str) -> String {
    let mut parts = text.split(OPENING);
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |done, part| done + expression_at(part).map_or("", |_| "$") + OPENING + part)
}

/// Each text that looks like a reference and is none, with the reference that is nearest to it.
pub(super) fn mistyped(text: &str) -> impl Iterator<Item = (&str, String)> {
    text.match_indices("$(").filter(|(start, _)| !text[..*start].ends_with('$')).filter_map(|(start, _)| {
        let rest = &text[start..text.floor_char_boundary(start + 350)];
        let (head, inside) = rest[2..].trim_start().split_at_checked("node.".len())?;
        if !head.eq_ignore_ascii_case("node.") || rest.strip_prefix(OPENING).and_then(expression_at).is_some() {
            return None;
        }
        let end = inside.find(')').unwrap_or(inside.find(char::is_whitespace).unwrap_or(inside.len()));
        let length = rest.len() - inside.len() + end + usize::from(inside[end..].starts_with(')'));
        Some((&rest[..length], format!("{OPENING}{})", nearest(&inside[..end]))))
    })
}

fn nearest(written: &str) -> String {
    let written = written.trim().trim_start_matches("metadata.");
    let (word, rest) = written.split_once(['[', '.', '(']).unwrap_or((written, ""));
    let word = word.to_ascii_lowercase();
    let with_a_key = |map: &str| {
        let key = rest.trim_matches(|c: char| !c.is_ascii_alphanumeric());
        let expression = format!("{map}['{key}']{}", if rest.ends_with('?') { "?" } else { "" });
        if key_in(map, &expression).is_some() { expression } else { format!("{map}['KEY']") }
    };
    match word.chars().next() {
        Some('l') => with_a_key("labels"),
        _ if word.starts_with("an") => with_a_key("annotations"),
        _ if word.contains("ip") || word.contains("addr") => "ip".into(),
        Some('h') if !word.contains("name") => "host".into(),
        _ => "name".into(),
    }
}

/// How often each expression stands in a text.
pub(super) type Tally = BTreeMap<String, usize>;

pub(super) fn tally(text: &str) -> Tally {
    let mut tally = Tally::new();
    for piece in pieces(text) {
        if let Piece::Reference(expression) = piece {
            *tally.entry(expression.into()).or_default() += 1;
        }
    }
    tally
}

/// How many bytes these values add to such a text.
pub(super) fn growth(tally: &Tally, values: &Values) -> usize {
    tally.iter().map(|(expression, count)| count * values.get(expression).map_or(0, String::len)).sum()
}

pub(super) fn references(text: &str) -> BTreeSet<String> {
    tally(text).into_keys().collect()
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

/// The kubelet expands `$(VAR)` in a command, its arguments and its variables, and must leave a node's value as it is.
pub(super) fn for_the_kubelet(values: &Values) -> Values {
    values.iter().map(|(name, value)| (name.clone(), value.replace('$', "$$"))).collect()
}

impl Facts {
    /// A command line that is in no template, with this node's values.
    pub fn fill_in(&self, words: &[String]) -> Result<Vec<String>, Cause> {
        let (mut words, mut values) = (Value::from(words), Values::new());
        self.look_up(&references_in(&words), &mut values)?;
        substitute_in(&mut words, &for_the_kubelet(&values));
        Ok(super::entries(&words).iter().filter_map(Value::as_str).map(String::from).collect())
    }

    pub(super) fn look_up<'e>(
        &self,
        expressions: impl IntoIterator<Item = &'e String>,
        values: &mut Values,
    ) -> Result<(), Cause> {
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
