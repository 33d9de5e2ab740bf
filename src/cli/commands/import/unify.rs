//! Finds one template for the pods of several nodes, and proves it by rendering it for each.

use super::samples::Sample;
use crate::{
    api::{Cause, names},
    cli::changes::differing_fields,
    revision::{DigestKey, Facts, Revision, Snapshot, literally},
};
use serde_json::{Value, json};
use std::{collections::BTreeSet, net::IpAddr};

/// Text is cut only at these, so that a value is a whole word.
const DELIMITERS: [char; 5] = ['=', '/', ':', ',', ' '];

struct Unifier<'a> {
    set: &'a str,
    nodes: Vec<Facts>,
    /// The keys of the annotations made so far.
    keys: Vec<String>,
}

/// The template, and the nodes with the annotations that it needs. What cannot be expressed is as on the first node.
pub fn unify(set: &str, samples: &[Sample]) -> (Value, Vec<Facts>) {
    let mut unifier =
        Unifier { set, nodes: samples.iter().map(|sample| sample.node.clone()).collect(), keys: Vec::new() };
    let mut template = unifier.merge("", &samples.iter().map(|sample| &sample.pod).collect::<Vec<_>>());
    template["metadata"].as_object_mut().map(|metadata| metadata.remove("name"));
    (template, unifier.nodes)
}

/// Each field that a node would not get as it has it now.
pub fn lost(snapshot: Snapshot, samples: &[Sample], nodes: &[Facts]) -> Result<Vec<String>, Cause> {
    let (revision, mut lost) = (Revision::new(snapshot, &DigestKey::new(&[]))?, Vec::new());
    for (sample, node) in samples.iter().zip(nodes) {
        let fields = match revision.content_for(node) {
            Ok(content) => differing_fields("", &as_written(revision.blueprint.pod("", &content.values)), &sample.pod),
            Err(cause) => vec![cause.message],
        };
        lost.extend(fields.iter().map(|field| format!("{}: {field}", node.name)));
    }
    Ok(lost)
}

fn as_written(mut pod: Value) -> Value {
    for (map, ours) in [("labels", names::STATIC_POD), ("annotations", names::DIGEST)] {
        pod["metadata"][map].as_object_mut().map(|map| map.remove(ours));
    }
    pod["metadata"].as_object_mut().into_iter().for_each(|metadata| metadata.retain(|_, value| *value != json!({})));
    json!({"metadata": pod["metadata"], "spec": pod["spec"]})
}

fn all<'a, T>(values: &[&'a Value], as_kind: impl Fn(&'a Value) -> Option<T>) -> Option<Vec<T>> {
    values.iter().copied().map(as_kind).collect()
}

fn are_alike<T: PartialEq>(items: &[T]) -> bool {
    items.windows(2).all(|pair| pair[0] == pair[1])
}

impl Unifier<'_> {
    /// `values` has one for each node. `hint` names an annotation, if one is needed.
    fn merge(&mut self, hint: &str, values: &[&Value]) -> Value {
        let words = |value| Value::as_array(value)?.iter().map(Value::as_str).collect::<Option<Vec<_>>>();
        if let Some(texts) = all(values, Value::as_str) {
            self.text(hint, &texts).into()
        } else if let Some(lists) = all(values, words).filter(|_| ["command", "args"].contains(&hint)) {
            self.arguments(&lists).into()
        } else if let Some(maps) = all(values, Value::as_object) {
            let keys: BTreeSet<_> = maps.iter().take(1).flat_map(|map| map.keys()).collect();
            let named = values[0]["name"].as_str();
            let field = |key: &String| {
                let hint = named.filter(|_| key == "value").unwrap_or(key);
                (key.clone(), self.merge(hint, &values.iter().map(|value| &value[key]).collect::<Vec<_>>()))
            };
            keys.into_iter().map(field).collect()
        } else if let Some(lists) = all(values, Value::as_array) {
            let item = |index| self.merge(hint, &values.iter().map(|value| &value[index]).collect::<Vec<_>>());
            (0..lists.first().map_or(0, |list| list.len())).map(item).collect()
        } else {
            values.first().map_or(Value::Null, |first| (*first).clone())
        }
    }

    /// Lines the lists up by their flags' names. A flag that only some nodes have becomes an optional value.
    fn arguments(&mut self, lists: &[Vec<&str>]) -> Vec<String> {
        let mut keyed: Vec<_> = lists.iter().map(|list| keyed(list)).collect();
        let mut order = Vec::new();
        for list in &keyed {
            let mut next = 0;
            for (key, _) in list {
                let known = order.iter().position(|known| known == key);
                order.splice(next..next, known.is_none().then_some(*key));
                next = known.unwrap_or(next) + 1;
            }
        }
        // Flags in different orders can only be matched by their places.
        let in_order = |list: &Vec<_>| list.is_sorted_by_key(|(key, _)| order.iter().position(|known| known == key));
        if !keyed.iter().all(in_order) {
            keyed = lists
                .iter()
                .map(|list| list.iter().enumerate().map(|(place, word)| (("", place), *word)).collect())
                .collect();
            order = (0..lists.iter().map(Vec::len).max().unwrap_or(0)).map(|place| ("", place)).collect();
        }
        let argument = |key: (&str, usize)| {
            let column: Vec<_> =
                keyed.iter().map(|list| list.iter().find(|(each, _)| *each == key).map(|(_, word)| *word)).collect();
            match column.iter().copied().collect::<Option<Vec<_>>>() {
                Some(texts) => self.text(key.0, &texts),
                None => format!("$(node.annotations['{}']?)", self.annotation(key.0, &column)),
            }
        };
        order.into_iter().map(argument).collect()
    }

    fn text(&mut self, hint: &str, texts: &[&str]) -> String {
        let general: Vec<_> = match are_alike(texts) {
            true => texts.iter().map(|text| literally(text)).collect(),
            false => texts.iter().zip(&self.nodes).map(|(text, node)| with_known_values(text, node)).collect(),
        };
        if are_alike(&general) {
            return general.into_iter().next().unwrap_or_default();
        }
        let (start, end) = differing_part(texts);
        let column: Vec<_> = texts.iter().map(|text| Some(&text[start..text.len() - end])).collect();
        let is_address = column.iter().flatten().all(|value| value.parse::<IpAddr>().is_ok());
        let key = self.annotation(if is_address { "address" } else { hint }, &column);
        let (before, after) = (&texts[0][..start], &texts[0][texts[0].len() - end..]);
        format!("{}$(node.annotations['{key}']){}", literally(before), literally(after))
    }

    /// The key of an annotation with these values, which is made if there is none.
    fn annotation(&mut self, hint: &str, column: &[Option<&str>]) -> String {
        let holds = |key: &&String| {
            self.nodes.iter().map(|node| node.annotations.get(*key).map(String::as_str)).eq(column.iter().copied())
        };
        if let Some(key) = self.keys.iter().find(holds) {
            return key.clone();
        }
        let words = hint
            .rsplit('/')
            .next()
            .unwrap_or(hint)
            .split(|c: char| !c.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty());
        let name: String = words.collect::<Vec<_>>().join("-").to_lowercase().chars().take(50).collect();
        let mut key = format!(
            "{}.staticpod.dev/{}",
            self.set,
            if name.is_empty() { "value" } else { name.trim_end_matches('-') }
        );
        if self.keys.contains(&key) {
            key = format!("{key}-{}", self.keys.len() + 1);
        }
        for (node, value) in self.nodes.iter_mut().zip(column) {
            node.annotations.extend(value.map(|value| (key.clone(), value.into())));
        }
        self.keys.push(key.clone());
        key
    }
}

/// Each word with its flag's name, which is empty if it is no flag, and the count of that name so far.
fn keyed<'a>(list: &[&'a str]) -> Vec<((&'a str, usize), &'a str)> {
    let flag = |word: &'a str| word.split('=').next().filter(|name| name.starts_with('-')).unwrap_or_default();
    let earlier = |index: usize| list[..index].iter().filter(|word| flag(word) == flag(list[index])).count();
    list.iter().enumerate().map(|(index, word)| ((flag(word), earlier(index)), *word)).collect()
}

fn with_known_values(text: &str, node: &Facts) -> String {
    let mut text = literally(text);
    // Before a port, an IPv6 address would need its brackets.
    for (name, port) in [("host", true), ("ip", false), ("name", false)] {
        let Some(value) = node.value(name).filter(|value| !value.is_empty()) else { continue };
        let starts: Vec<_> = text.match_indices(&value).map(|(start, _)| start).collect();
        for start in starts.into_iter().rev() {
            let (before, after) = (&text[..start], &text[start + value.len()..]);
            let apart = !before.ends_with(|c: char| c.is_alphanumeric() || "$.(".contains(c))
                && !after.starts_with(char::is_alphanumeric);
            if apart && (!port || after.starts_with(':')) {
                text = format!("{before}$(node.{name}){after}");
            }
        }
    }
    text
}

/// The lengths of what all the texts start and end with: around one word if only that differs, or else a flag's name.
fn differing_part(texts: &[&str]) -> (usize, usize) {
    let words: Vec<Vec<_>> = texts.iter().map(|text| text.split(DELIMITERS).collect()).collect();
    let differs = |index: &usize| words.iter().any(|each| each.get(*index) != words[0].get(*index));
    if let Some(index) = (0..words[0].len()).find(differs) {
        let start = words[0][..index].iter().map(|word| word.len() + 1).sum();
        let around = |(text, words): (&&str, &Vec<&str>)| {
            Some((text.get(..start)?.to_owned(), text.get(start + words.get(index)?.len()..)?.to_owned()))
        };
        let around: Vec<_> = texts.iter().zip(&words).map(around).collect();
        if let (true, Some((_, after))) = (are_alike(&around), &around[0]) {
            return (start, after.len());
        }
    }
    let flags: Vec<_> = texts.iter().map(|text| text.split_once('=').map(|(flag, _)| flag)).collect();
    (flags[0].filter(|_| are_alike(&flags)).map_or(0, |flag| flag.len() + 1), 0)
}
