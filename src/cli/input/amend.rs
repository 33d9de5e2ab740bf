//! Changes values in a file's text, and leaves its comments and its layout alone. Each edit is
//! guessed from the text, and stands only if the file then reads as it should.

use super::yaml::{self, Lines};
use crate::cli::output;
use serde_json::{Value, json};
use std::ops::Range;

/// How far from a field's own text its separators may be.
const REACH: usize = 400;
const MOST_PLACES: usize = 12;

enum Edit {
    Replace {
        old: String,
        new: String,
    },
    /// `entry` is a list of one item or a map of one field.
    Add {
        beside: String,
        entry: Value,
    },
    Remove {
        what: String,
    },
}

/// `None` if the text is laid out in a way that we cannot edit, as with an alias.
pub fn amend(text: &str, changes: &[(&Value, &Value)]) -> Option<String> {
    if text.contains('\r') && !text.contains('\n') {
        return Some(amend(&text.replace('\r', "\n"), changes)?.replace('\n', "\r"));
    }
    let (mark, mut text) =
        text.strip_prefix('\u{feff}').map_or(("", text.to_owned()), |rest| ("\u{feff}", rest.into()));
    let (mut has, _) = parse(&text)?;
    let mut wanted = has.clone();
    substitute(&mut wanted, changes);
    while has != wanted {
        let (_, lines) = parse(&text)?;
        let (edit, line) = next_edit(&mut has, &wanted, &lines)?;
        let start = text.split_inclusive('\n').take(line.saturating_sub(2) as usize).map(str::len).sum();
        let edited = |(range, new): (Range<usize>, String)| [&text[..range.start], &new, &text[range.end..]].concat();
        let is_right = |text: &String| parse(text).is_some_and(|(value, _)| value == has);
        text = guesses(&text, start, &edit).into_iter().map(edited).find(is_right)?;
    }
    Some(format!("{mark}{text}"))
}

/// The file's documents as one list.
fn parse(text: &str) -> Option<(Value, Lines)> {
    let (values, lines): (Vec<_>, Vec<_>) = yaml::documents(text).ok()?.into_iter().unzip();
    Some((values.into(), Lines { line: 1, below: (0..).map(|index: usize| index.to_string()).zip(lines).collect() }))
}

fn substitute(list: &mut Value, changes: &[(&Value, &Value)]) {
    for object in list.as_array_mut().into_iter().flatten() {
        match changes.iter().find(|(before, _)| *before == object) {
            Some((_, after)) => *object = (*after).clone(),
            None => object.get_mut("items").into_iter().for_each(|items| substitute(items, changes)),
        }
    }
}

/// Takes `has` one step towards `wanted`, and says how, and from which line on.
fn next_edit(has: &mut Value, wanted: &Value, lines: &Lines) -> Option<(Edit, u64)> {
    let below = |key: &str| lines.below.get(key).unwrap_or(lines);
    match (has, wanted) {
        (Value::Object(has), Value::Object(wanted)) => {
            let key = wanted.keys().chain(has.keys()).find(|key| has.get(*key) != wanted.get(*key))?.clone();
            match (has.get_mut(&key), wanted.get(&key)) {
                (Some(has), Some(wanted)) => next_edit(has, wanted, below(&key)),
                (None, Some(value)) => {
                    let beside = has.iter().find(|(_, value)| value.is_string()).map_or("{", |(key, _)| key).to_owned();
                    has.insert(key.clone(), value.clone());
                    Some((Edit::Add { beside, entry: json!({key: value}) }, lines.line))
                }
                (_, None) => has.remove(&key).map(|_| (Edit::Remove { what: key.clone() }, below(&key).line)),
            }
        }
        (Value::Array(has), Value::Array(wanted)) => {
            let index = (0..).find(|index| has.get(*index) != wanted.get(*index))?;
            if has.len() > wanted.len() {
                let what = has.remove(index).as_str()?.to_owned();
                Some((Edit::Remove { what }, below(&index.to_string()).line))
            } else if index == has.len() {
                let (beside, line) = (has.last()?.as_str()?.to_owned(), below(&(index - 1).to_string()).line);
                has.push(wanted[index].clone());
                Some((Edit::Add { beside, entry: json!([wanted[index]]) }, line))
            } else {
                next_edit(&mut has[index], &wanted[index], below(&index.to_string()))
            }
        }
        (Value::String(has), Value::String(new)) => {
            Some((Edit::Replace { old: std::mem::replace(has, new.clone()), new: new.clone() }, lines.line))
        }
        _ => None,
    }
}

/// Each is a part of the text, and what would take its place.
fn guesses(text: &str, start: usize, edit: &Edit) -> Vec<(Range<usize>, String)> {
    let (Edit::Replace { old: needle, .. } | Edit::Add { beside: needle, .. } | Edit::Remove { what: needle }) = edit;
    let mut guesses = Vec::new();
    for (at, _) in text[start..].match_indices(needle.as_str()).take(MOST_PLACES) {
        let found = start + at..start + at + needle.len();
        match edit {
            Edit::Replace { new, .. } => guesses.push((found, new.clone())),
            Edit::Add { entry, .. } => guesses.extend(additions(text, &found, entry)),
            Edit::Remove { .. } => guesses.extend(removals(text, &found).into_iter().map(|it| (it, String::new()))),
        }
    }
    guesses
}

fn line_around(text: &str, found: &Range<usize>) -> Range<usize> {
    let end = text[found.end..].find('\n').map_or(text.len(), |length| found.end + length + 1);
    text[..found.start].rfind('\n').map_or(0, |index| index + 1)..end
}

/// The places of these marks, nearest first.
fn marks_after(text: &str, from: usize, marks: &[char]) -> Vec<usize> {
    let near = &text[from..text.floor_char_boundary(from + REACH)];
    near.match_indices(marks).map(|(at, _)| from + at).take(MOST_PLACES).collect()
}

/// On lines of its own, as in a block, or else before a closing bracket, as in JSON.
fn additions(text: &str, found: &Range<usize>, entry: &Value) -> Vec<(Range<usize>, String)> {
    let line = line_around(text, found);
    let indent = &text[line.clone()][..text[line.clone()].len() - text[line.clone()].trim_start_matches(' ').len()];
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let block = output::yaml(entry).unwrap_or_default();
    let block: String = block.lines().map(|line| format!("{newline}{indent}{line}")).collect();
    let end = line.start + text[line].trim_end_matches(['\r', '\n']).len();
    let flow = entry.to_string().replace("\":", "\": ");
    let flow = &flow[1..flow.len() - 1];
    let closings = marks_after(text, found.end, &[']', '}']).into_iter().map(|at| text[..at].trim_end().len());
    let inline = closings.flat_map(|at| [(at..at, format!(", {flow}")), (at..at, flow.into())]);
    [(end..end, block)].into_iter().chain(inline).collect()
}

/// Whole lines, or else from one separator to the next.
fn removals(text: &str, found: &Range<usize>) -> Vec<Range<usize>> {
    let line = line_around(text, found);
    let mut ranges = Vec::new();
    for end in [line.end, line_around(text, &(line.end..line.end)).end] {
        // The last line of a file may have no line break of its own to take along.
        let start = if text[..end].ends_with('\n') { line.start } else { text[..line.start].trim_end().len() };
        ranges.push(start..end);
    }
    let before = text[..found.start].rfind([',', '[', '{']).unwrap_or(line.start);
    for end in marks_after(text, found.end, &[',', ']', '}']) {
        let inner = (before + 1).min(found.start);
        ranges.extend([before..text[..end].trim_end().len().max(before), inner..end + 1, inner..end]);
    }
    ranges.retain(|range| text.get(range.clone()).is_some());
    ranges
}
