//! Text to values as kubectl reads them, with the line of each. No message quotes the text, which may hold a Secret.

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;
use serde_saphyr::{Error as Fault, NonFiniteFloatPolicy, Spanned};
use std::{collections::BTreeMap, fmt};

const MAX_DEPTH: usize = 64;
const MAX_VALUES: usize = 100_000;
/// Of a label, with its prefix.
const LONGEST_KEY: usize = 320;

/// Where a value starts, and the same for its fields or items.
#[derive(Clone, Default)]
pub struct Lines {
    pub line: u64,
    pub below: BTreeMap<String, Lines>,
}

impl Lines {
    /// The line of as much of `a.b[0].c` as is there.
    pub fn of(&self, path: &str) -> u64 {
        let path = path.trim_start_matches(']');
        let path = path.strip_prefix(['.', '[']).unwrap_or(path);
        let head = &path[..path.floor_char_boundary(LONGEST_KEY)];
        let ends = head.rmatch_indices(|c: char| !c.is_alphanumeric()).map(|(end, _)| end);
        let step = [head.len()].into_iter().chain(ends).find_map(|end| Some((self.below.get(&path[..end])?, end)));
        step.map_or(self.line, |(lines, end)| lines.of(&path[end..]))
    }
}

/// A line, if one is known, and the cause.
pub type Refusal = (Option<u64>, String);

pub fn documents(text: &str) -> Result<Vec<(Value, Lines)>, Refusal> {
    let separated = separated(text);
    let text = separated.as_deref().unwrap_or(text);
    let options = serde_saphyr::options! {
        // kubectl reads YAML 1.1, where 0644 is octal.
        legacy_octal_numbers: true,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        with_snippet: false,
        emit_comments: false,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_VALUES,
            max_documents: MAX_VALUES,
            enforce_alias_anchor_ratio: false,
        },
    };
    let trees = serde_saphyr::from_multiple_with_options(text, options);
    let trees: Vec<_> = trees.map_err(|error| (error.location().map(|location| location.line()), cause(&error)))?;
    trees.into_iter().map(|tree| finish(tree, text)).collect()
}

fn cause(error: &Fault) -> String {
    match error {
        Fault::AliasError { error, .. } | Fault::WithSnippet { error, .. } => cause(error),
        Fault::Budget { .. }
        | Fault::AliasReplayLimitExceeded { .. }
        | Fault::AliasExpansionLimitExceeded { .. }
        | Fault::AliasReplayStackDepthExceeded { .. } => {
            format!(
                "this is past the limits of {MAX_DEPTH} levels and {MAX_VALUES} values, with aliases expanded; simplify it"
            )
        }
        other => other.render_with_formatter(&serde_saphyr::UserMessageFormatter),
    }
}

/// JSON objects may follow each other with nothing between, which YAML does not allow. `None` if it is not JSON.
fn separated(text: &str) -> Option<String> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    let (mut separated, mut start) = (String::new(), 0);
    while let Some(next) = stream.next() {
        next.ok()?;
        let object = &text[start..stream.byte_offset()];
        let (space, object) = object.split_at(object.len() - object.trim_start().len());
        separated.extend([
            space,
            if space.ends_with('\n') || separated.is_empty() { "--- " } else { "\n--- " },
            object,
        ]);
        start = stream.byte_offset();
    }
    Some(separated)
}

/// What looks like a space, or like nothing, and is text to YAML.
pub fn false_space(c: char) -> Option<String> {
    let name = match c {
        '\u{a0}' | '\u{2007}' | '\u{202f}' => "a no-break space",
        '\u{200b}'..='\u{200d}' | '\u{2060}' => "a zero-width character",
        '\u{2000}'..='\u{200a}' | '\u{3000}' => "a typographic space",
        _ => return None,
    };
    Some(format!("{name} (U+{:04X}), which YAML takes for text; type a plain space, or delete it", u32::from(c)))
}

enum Tree {
    Scalar(Value),
    NotFinite,
    List(Vec<Spanned<Self>>),
    Map(Vec<(Spanned<Self>, Spanned<Self>)>),
}

fn finish(Spanned { value: tree, referenced, defined }: Spanned<Tree>, text: &str) -> Result<(Value, Lines), Refusal> {
    let mut lines = Lines { line: referenced.line(), below: BTreeMap::new() };
    let value = match tree {
        Tree::Scalar(value) => value,
        // A number that overflows, such as the hash 4e56789, is a string to kubectl.
        Tree::NotFinite => {
            let bytes = defined.span().byte_offset().zip(defined.span().byte_len());
            let written = bytes.and_then(|(start, length)| text.get(start as usize..(start + length) as usize));
            let written = written.filter(|written| written.contains(|c: char| c.is_ascii_digit()));
            written.ok_or((Some(lines.line), "JSON has no such number; quote it".into()))?.into()
        }
        Tree::List(items) => {
            let mut values = Vec::new();
            for item in items {
                let (value, below) = finish(item, text)?;
                lines.below.insert(values.len().to_string(), below);
                values.push(value);
            }
            values.into()
        }
        Tree::Map(entries) => {
            let mut fields = serde_json::Map::new();
            for (key, field) in entries {
                let (key, Lines { line, .. }) = finish(key, text)?;
                let (name, (value, below)) = (name(key).map_err(|why| (Some(line), why))?, finish(field, text)?);
                lines.below.insert(name.clone(), Lines { line, ..below });
                fields.insert(name, value);
            }
            fields.into()
        }
    };
    Ok((value, lines))
}

fn name(key: Value) -> Result<String, String> {
    match key {
        Value::String(name) => {
            name.chars().find_map(false_space).map_or(Ok(name), |what| Err(format!("a key has {what}")))
        }
        scalar @ (Value::Bool(_) | Value::Number(_)) => Ok(scalar.to_string()),
        _ => Err("a key must be a word; quote it, or fill in the {{ }} first".into()),
    }
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Reader)
    }
}

struct Reader;

fn scalar<E>(value: impl Into<Value>) -> Result<Tree, E> {
    Ok(Tree::Scalar(value.into()))
}

impl<'de> Visitor<'de> for Reader {
    type Value = Tree;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("what JSON can hold")
    }

    fn visit_unit<E: Error>(self) -> Result<Tree, E> {
        scalar(())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Tree, E> {
        scalar(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Tree, E> {
        scalar(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Tree, E> {
        scalar(value)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Tree, E> {
        match value.is_finite() {
            false => Ok(Tree::NotFinite),
            // kubectl sends 30.0 as 30.
            true if value.fract() == 0.0 && value.abs() < 1e15 => scalar(value as i64),
            true => scalar(value),
        }
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Tree, E> {
        scalar(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Tree, A::Error> {
        std::iter::from_fn(|| access.next_element().transpose()).collect::<Result<_, _>>().map(Tree::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Tree, A::Error> {
        std::iter::from_fn(|| access.next_entry().transpose()).collect::<Result<_, _>>().map(Tree::Map)
    }
}
