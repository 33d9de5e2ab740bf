//! Writes YAML that kubectl reads back equal.

use super::steers;
use crate::cli::ending::Result;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use serde_saphyr::DoubleQuoted;

/// For a terminal, and for a reader of YAML, to which some others are line breaks or errors.
pub(super) fn is_safe(c: char) -> bool {
    c == '\n' || !(steers(c) || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'))
}

pub fn yaml(data: &impl Serialize) -> Result<String> {
    // A folded string would make a diff of one word look like a diff of many lines.
    let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX };
    Ok(serde_saphyr::to_string_with_options(&ForKubectl(&json!(data)), options).map_err(|error| error.to_string())?)
}

/// kubectl's YAML is older than the library's. So a string is quoted, unless it is plainly a word or a text of lines.
struct ForKubectl<'a, T: ?Sized>(&'a T);

impl Serialize for ForKubectl<'_, str> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let (text, body) = (self.0, self.0.strip_suffix('\n').unwrap_or(self.0));
        let starts_well = match text.contains('\n') {
            true => text.starts_with(|c: char| c.is_ascii_graphic()),
            false => {
                !text.contains('\t')
                    && text.trim_start_matches('-').starts_with(|c: char| c.is_ascii_alphabetic() || "/$".contains(c))
            }
        };
        let is_plain = starts_well && !body.ends_with(char::is_whitespace) && text.chars().all(is_safe);
        if is_plain { text.serialize(serializer) } else { DoubleQuoted(text).serialize(serializer) }
    }
}

impl Serialize for ForKubectl<'_, Value> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        match self.0 {
            Value::String(text) => ForKubectl(text.as_str()).serialize(serializer),
            Value::Array(items) => serializer.collect_seq(items.iter().map(ForKubectl)),
            Value::Object(fields) => {
                serializer.collect_map(fields.iter().map(|(key, field)| (ForKubectl(key.as_str()), ForKubectl(field))))
            }
            scalar => scalar.serialize(serializer),
        }
    }
}
