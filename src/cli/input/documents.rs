//! A file's objects as kubectl reads them, with the line of each field. No message quotes the file,
//! which may hold a Secret.

use super::{Finding, Severity};
use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;
use serde_saphyr::Spanned;
use std::{
    fmt,
    fs::File,
    io::{self, Read},
    path::Path,
};

const MAX_MEBIBYTES: u64 = 8;
const MAX_DEPTH: usize = 64;
const MAX_VALUES: usize = 100_000;

pub struct Document {
    pub file: String,
    pub value: Value,
    lines: Lines,
}

/// Where a value starts, and the same for its fields or items.
#[derive(Default)]
struct Lines {
    line: u64,
    below: Vec<(String, Lines)>,
}

impl Lines {
    /// The line of as much of `a.b[0].c` as is there.
    fn of(&self, path: &str) -> u64 {
        let path = path.trim_start_matches(']');
        let path = path.strip_prefix(['.', '[']).unwrap_or(path);
        let rest = |key: &String| path.strip_prefix(key).filter(|rest| !rest.starts_with(char::is_alphanumeric));
        let steps = self.below.iter().filter_map(|(key, lines)| Some((rest(key)?, lines)));
        steps.min_by_key(|(rest, _)| rest.len()).map_or(self.line, |(rest, lines)| lines.of(rest))
    }
}

impl Document {
    /// `message` starts with the path of its field.
    pub fn finding(&self, severity: Severity, message: String) -> Finding {
        Finding { file: self.file.clone(), line: Some(self.lines.of(&message)), severity, message }
    }

    pub fn kind(&self) -> &str {
        self.value["kind"].as_str().unwrap_or_default()
    }

    fn unpack(mut self, into: &mut Vec<Self>) -> Result<(), Finding> {
        if self.kind().is_empty() {
            let message = "this is not a Kubernetes object, for it has no kind; check the indentation and each ---";
            return Err(Finding::error(&self.file, Some(self.lines.line), message));
        }
        let Some(kind) = self.kind().strip_suffix("List").map(String::from) else {
            into.push(self);
            return Ok(());
        };
        let lines = self.lines.below.into_iter().find(|(key, _)| key == "items").map(|(_, items)| items.below);
        let mut lines = lines.into_iter().flatten().map(|(_, lines)| lines);
        let version = self.value["apiVersion"].take();
        for mut value in self.value["items"].as_array_mut().map(std::mem::take).unwrap_or_default() {
            // The API leaves these out of the items of a list of one kind.
            if let Some(fields) = value.as_object_mut() {
                fields.entry("kind").or_insert(kind.clone().into());
                fields.entry("apiVersion").or_insert(version.clone());
            }
            let lines = lines.next().unwrap_or(Lines { line: self.lines.line, below: Vec::new() });
            Self { file: self.file.clone(), value, lines }.unpack(into)?;
        }
        Ok(())
    }
}

/// `-` is standard input.
pub fn read(path: &Path) -> Result<Vec<Document>, Finding> {
    let piped = path == Path::new("-");
    let file = if piped { "<stdin>".into() } else { path.display().to_string() };
    let (limit, mut bytes) = (MAX_MEBIBYTES << 20, Vec::new());
    let mut take = |source: &mut dyn Read| source.take(limit + 1).read_to_end(&mut bytes);
    let length = if piped { take(&mut io::stdin()) } else { File::open(path).and_then(|mut source| take(&mut source)) };
    if length.map_err(|error| Finding::error(&file, None, format!("cannot be read: {error}")))? as u64 > limit {
        return Err(Finding::error(&file, None, format!("is over the limit of {MAX_MEBIBYTES} MiB; split it")));
    }
    let (text, _, damaged) = encoding_rs::UTF_8.decode(&bytes);
    if damaged {
        let line = text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count() + 1;
        return Err(Finding::error(&file, Some(line as u64), "this is not UTF-8; save the file as that"));
    }
    let trees = as_yaml(separated(&text).as_deref().unwrap_or(&text)).map_err(|error| {
        let cause = match error.without_snippet() {
            serde_saphyr::Error::Budget { .. } => {
                format!("this is past the limits of {MAX_DEPTH} levels and {MAX_VALUES} values, with aliases expanded; simplify it")
            }
            other => other.render_with_formatter(&serde_saphyr::UserMessageFormatter),
        };
        Finding::error(&file, error.location().map(|location| location.line()), cause)
    })?;
    let mut documents = Vec::new();
    for Tree { value, lines } in trees.into_iter().filter(|tree| !tree.value.is_null()) {
        Document { file: file.clone(), value, lines }.unpack(&mut documents)?;
    }
    Ok(documents)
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

fn as_yaml(text: &str) -> Result<Vec<Tree>, serde_saphyr::Error> {
    let options = serde_saphyr::options! {
        // kubectl reads YAML 1.1, where 0644 is octal.
        legacy_octal_numbers: true,
        with_snippet: false,
        emit_comments: false,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_VALUES,
            max_documents: MAX_VALUES,
            enforce_alias_anchor_ratio: false,
        },
    };
    let trees: Vec<Spanned<Tree>> = serde_saphyr::from_multiple_with_options(text, options)?;
    Ok(trees.into_iter().map(|tree| tree.value.at(tree.referenced.line())).collect())
}

#[derive(Default)]
struct Tree {
    value: Value,
    lines: Lines,
}

impl Tree {
    fn at(mut self, line: u64) -> Self {
        self.lines.line = line;
        self
    }

    fn leaf<E>(value: impl Into<Value>) -> Result<Self, E> {
        Ok(Self { value: value.into(), lines: Lines::default() })
    }
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Tree {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("what JSON can hold")
    }

    fn visit_unit<E: Error>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Self, E> {
        Self::leaf(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Self, E> {
        Self::leaf(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Self, E> {
        Self::leaf(value)
    }

    // kubectl sends 30.0 as 30.
    fn visit_f64<E: Error>(self, value: f64) -> Result<Self, E> {
        if value.fract() == 0.0 && value.abs() < 1e15 { Self::leaf(value as i64) } else { Self::leaf(value) }
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Self, E> {
        Self::leaf(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut access: A) -> Result<Self, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element::<Spanned<Self>>()? {
            let Self { value, lines } = item.value.at(item.referenced.line());
            self.lines.below.push((items.len().to_string(), lines));
            items.push(value);
        }
        Ok(Self { value: items.into(), ..self })
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut access: A) -> Result<Self, A::Error> {
        let mut fields = serde_json::Map::new();
        while let Some(key) = access.next_key::<Spanned<Self>>()? {
            let name = match key.value.value {
                Value::String(name) => name,
                scalar @ (Value::Bool(_) | Value::Number(_)) => scalar.to_string(),
                _ => return Err(Error::custom("a key must be a word; quote it, or fill in the {{ }} first")),
            };
            let Self { value, lines } = access.next_value::<Self>()?.at(key.referenced.line());
            self.lines.below.push((name.clone(), lines));
            fields.insert(name, value);
        }
        Ok(Self { value: fields.into(), ..self })
    }
}
