//! A file's objects, and where in it each field is.

use super::{
    Finding, Severity,
    yaml::{self, Lines},
};
use serde_json::Value;
use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    ops::RangeInclusive,
    path::Path,
    rc::Rc,
};

const MAX_MEBIBYTES: u64 = 8;

#[derive(Clone)]
pub struct Document {
    pub file: String,
    pub value: Value,
    lines: Lines,
    false_spaces: Rc<FalseSpaces>,
}

/// By line, those that stand where YAML needs a real one. In a longer text they may be meant, so they only explain an error.
#[derive(Default)]
struct FalseSpaces(BTreeMap<u64, String>);

impl FalseSpaces {
    fn in_text(text: &str) -> Self {
        let misplaced = |line: &str| {
            let line = line.trim_start_matches([' ', '-']);
            let mut places = [line].into_iter().chain(line.split(':').skip(1).map(|rest| rest.trim_start_matches(' ')));
            places.find_map(|rest| yaml::false_space(rest.chars().next()?))
        };
        Self((1..).zip(text.lines()).filter_map(|(number, line)| Some((number, misplaced(line)?))).collect())
    }

    fn explain(&self, message: String, lines: RangeInclusive<u64>) -> String {
        match self.0.range(lines).next().filter(|(_, what)| !message.contains(*what)) {
            Some((line, what)) => format!("{message}; line {line} has {what}"),
            None => message,
        }
    }
}

impl Document {
    /// One that no file holds.
    pub fn of(value: Value) -> Self {
        Self { file: String::new(), value, lines: Lines::default(), false_spaces: Rc::default() }
    }

    /// `message` starts with the path of its field.
    pub fn finding(&self, severity: Severity, message: String) -> Finding {
        let line = self.lines.of(&message);
        let message =
            if severity == Severity::Error { self.false_spaces.explain(message, line..=line + 1) } else { message };
        Finding { file: self.file.clone(), line: Some(line), severity, message }
    }

    pub fn kind(&self) -> &str {
        self.value["kind"].as_str().unwrap_or_default()
    }

    fn unpack(mut self, into: &mut Vec<Self>) -> Result<(), Finding> {
        if self.kind().is_empty() {
            let message = "this is not a Kubernetes object, for it has no kind; check the indentation and each ---";
            let message = self.false_spaces.explain(message.into(), self.lines.line..=self.lines.line + 2);
            return Err(Finding::error(&self.file, Some(self.lines.line), message));
        }
        let Some(kind) = self.kind().strip_suffix("List").map(String::from) else {
            into.push(self);
            return Ok(());
        };
        let mut lines = self.lines.below.remove("items").unwrap_or_default().below;
        let version = self.value["apiVersion"].take();
        let items = self.value["items"].as_array_mut().map(std::mem::take).unwrap_or_default();
        for (index, mut value) in items.into_iter().enumerate() {
            // The API leaves these out of the items of a list of one kind.
            if let Some(fields) = value.as_object_mut() {
                fields.entry("kind").or_insert(kind.clone().into());
                fields.entry("apiVersion").or_insert(version.clone());
            }
            let lines = lines.remove(&index.to_string()).unwrap_or_default();
            Self { file: self.file.clone(), value, lines, false_spaces: self.false_spaces.clone() }.unpack(into)?;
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
    let false_spaces = Rc::new(FalseSpaces::in_text(&text));
    let trees = yaml::documents(&text).map_err(|(line, cause)| {
        // The parser may stumble only a few lines later.
        let near = line.map_or(0..=0, |line| line.saturating_sub(5)..=line + 1);
        Finding::error(&file, line, false_spaces.explain(cause, near))
    })?;
    let mut documents = Vec::new();
    for (value, lines) in trees.into_iter().filter(|(value, _)| !value.is_null()) {
        Document { file: file.clone(), value, lines, false_spaces: false_spaces.clone() }.unpack(&mut documents)?;
    }
    Ok(documents)
}
