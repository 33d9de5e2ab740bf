//! Reads and amends a container's flags. As in the programs that we know, the last of a name wins.

use super::words;
use crate::revision::{entries, push};
use serde_json::{Value, json};

/// Every value of a flag, written with one dash or two. A flag that stands alone has the value `true`.
pub fn values<'a>(container: &'a Value, name: &str) -> Vec<&'a str> {
    let words = words(container);
    let value = |(index, word): (usize, &&'a str)| {
        let rest = word.strip_prefix("--").or(word.strip_prefix('-'))?.strip_prefix(name)?;
        let next = || words.get(index + 1).copied().filter(|next| !next.starts_with('-')).unwrap_or("true");
        if rest.is_empty() { Some(next()) } else { rest.strip_prefix('=') }
    };
    words.iter().enumerate().filter_map(value).collect()
}

pub fn value<'a>(container: &'a Value, name: &str) -> Option<&'a str> {
    values(container, name).pop()
}

/// As Go reads a boolean.
pub fn is_true(text: &str) -> bool {
    ["1", "t", "T", "true", "TRUE", "True"].contains(&text)
}

/// The arguments follow the command, so this is the end of the command line.
pub fn add(container: &mut Value, words: impl IntoIterator<Item = impl AsRef<str>>) {
    words.into_iter().for_each(|word| push(&mut container["args"], json!(word.as_ref())));
}

/// Whether a flag that is added at the end reaches the program. It does not get into a script.
pub fn takes_more_flags(container: &Value, program: &str) -> bool {
    let is_the_program = |word: &&str| word.rsplit('/').next() == Some(program) && !word.contains([' ', '=']);
    let words = words(container);
    let has_only_flags =
        entries(&container["command"]).is_empty() && words.first().is_some_and(|it| it.starts_with('-'));
    has_only_flags || words.iter().any(is_the_program)
}

/// Sets a flag in its place, for one that belongs to a wrapper.
pub fn replace(container: &mut Value, name: &str, value: &str) {
    let lists = container.as_object_mut().into_iter().flatten().filter(|(key, _)| *key == "command" || *key == "args");
    for word in lists.filter_map(|(_, list)| list.as_array_mut()).flatten() {
        if word.as_str().is_some_and(|word| word.starts_with(&format!("--{name}="))) {
            *word = json!(format!("--{name}={value}"));
        }
    }
}
