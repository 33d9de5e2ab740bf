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

/// Sets a flag in its place, if it is there.
pub fn replace(container: &mut Value, name: &str, value: &str) {
    let lists = container.as_object_mut().into_iter().flatten().filter(|(key, _)| *key == "command" || *key == "args");
    for word in lists.filter_map(|(_, list)| list.as_array_mut()).flatten() {
        if word.as_str().is_some_and(|word| word.starts_with(&format!("--{name}="))) {
            *word = json!(format!("--{name}={value}"));
        }
    }
}

/// Sets a flag in a template: in its place if it has one, and else at the end of the list that has the others.
pub fn put(container: &mut Value, name: &str, new: &str) {
    replace(container, name, new);
    if value(container, name) != Some(new) {
        remove(container, name);
        let list =
            if entries(&container["args"]).is_empty() && container["command"].is_array() { "command" } else { "args" };
        push(&mut container[list], json!(format!("--{name}={new}")));
    }
}

/// For a flag that takes a value, which may be the next word.
pub fn remove(container: &mut Value, name: &str) {
    let mut is_its_value = false;
    for list in ["command", "args"] {
        let Some(words) = container.get_mut(list).and_then(Value::as_array_mut) else { continue };
        words.retain(|word| {
            let rest = word.as_str().and_then(|word| word.strip_prefix("--")?.strip_prefix(name));
            let follows_it = std::mem::replace(&mut is_its_value, rest == Some(""));
            !follows_it && !rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('='))
        });
    }
}
