//! Finds one template for the pods of several nodes, and proves it by rendering it for each.

use super::{
    flags,
    samples::Sample,
    secrecy::{self, Doubt, Lines},
    words::{self, are_alike},
};
use crate::{
    api::{Cause, names},
    cli::changes::differing_fields,
    conditions::some_of,
    revision::{DigestKey, Facts, Revision, Snapshot, literally, names_a_secret},
};
use serde_json::{Value, json};
use std::{collections::BTreeSet, net::IpAddr};

/// A Node's annotations hold 256 KiB in all.
const MOST_ANNOTATIONS: usize = 60;

pub struct Unified {
    /// What cannot be expressed is as on the first node.
    pub template: Value,
    /// With the annotations that the template needs.
    pub nodes: Vec<Facts>,
    /// Each starts with its field's path.
    pub obstacles: BTreeSet<String>,
}

struct Unifier<'a> {
    set: &'a str,
    /// The user has said so.
    nothing_is_secret: bool,
    nodes: Vec<Facts>,
    /// The keys of the annotations made so far.
    keys: Vec<String>,
    obstacles: BTreeSet<String>,
}

#[derive(Clone, Copy)]
struct Field<'a> {
    path: &'a str,
    /// Its own name, or that of its flag or variable.
    name: &'a str,
}

pub fn unify(set: &str, samples: &[Sample], nothing_is_secret: bool) -> Unified {
    let nodes = samples.iter().map(|sample| sample.node.clone()).collect();
    let mut unifier = Unifier { set, nothing_is_secret, nodes, keys: Vec::new(), obstacles: BTreeSet::new() };
    let pods: Vec<_> = samples.iter().map(|sample| &sample.pod).collect();
    let mut template = unifier.merge(Field { path: "", name: "" }, &pods);
    template["metadata"].as_object_mut().map(|metadata| metadata.remove("name"));
    Unified { template, nodes: unifier.nodes, obstacles: unifier.obstacles }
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

impl Unifier<'_> {
    /// `values` has one for each node.
    fn merge(&mut self, field: Field, values: &[&Value]) -> Value {
        let words = |value| Value::as_array(value)?.iter().map(Value::as_str).collect::<Option<Vec<_>>>();
        if let Some(texts) = all(values, Value::as_str) {
            self.text(field, &texts).into()
        } else if let Some(lists) = all(values, words).filter(|_| ["command", "args"].contains(&field.name)) {
            self.arguments(field, &lists).into()
        } else if let Some(maps) = all(values, Value::as_object) {
            let mut below = |key: &String| {
                let path = format!("{}{}{key}", field.path, if field.path.is_empty() { "" } else { "." });
                let name = match key.as_str() {
                    "value" => values[0]["name"].as_str().unwrap_or(key),
                    // A taint's or a label's, which is no secret.
                    "key" => "value",
                    _ => key,
                };
                self.merge(Field { path: &path, name }, &values.iter().map(|value| &value[key]).collect::<Vec<_>>())
            };
            maps[0].keys().map(|key| (key.clone(), below(key))).collect()
        } else if let Some(lists) = all(values, Value::as_array) {
            let values = if self.have_the_same_names(field, &lists) { values } else { &values[..1] };
            let item = |index| {
                let path = format!("{}[{index}]", field.path);
                self.merge(
                    Field { path: &path, ..field },
                    &values.iter().map(|value| &value[index]).collect::<Vec<_>>(),
                )
            };
            (0..lists[0].len()).map(item).collect()
        } else {
            values[0].clone()
        }
    }

    fn object(&mut self, Field { path, .. }: Field, why: &str) {
        self.obstacles.insert(format!("{path}: {why}"));
    }

    fn have_the_same_names(&mut self, field: Field, lists: &[&Vec<Value>]) -> bool {
        let names: Vec<Vec<_>> =
            lists.iter().map(|list| list.iter().filter_map(|it| it["name"].as_str()).collect()).collect();
        if are_alike(&names) {
            return true;
        }
        let sets: Vec<BTreeSet<_>> = names.iter().map(|names| names.iter().copied().collect()).collect();
        let rare = sets.iter().flatten().copied().filter(|name| !sets.iter().all(|set| set.contains(name)));
        match &Vec::from_iter(rare.collect::<BTreeSet<_>>())[..] {
            [] => self.object(field, "the order differs, and may matter"),
            rare => self.object(field, &format!("only some nodes have {}", some_of(rare))),
        }
        false
    }

    /// A flag that only some nodes have becomes an optional value.
    fn arguments(&mut self, field: Field, lists: &[Vec<&str>]) -> Vec<String> {
        let sorted = |list: &Vec<&str>| {
            let mut words: Vec<_> = list.iter().copied().map(String::from).collect();
            words.sort_unstable();
            words
        };
        let is_shuffled = !are_alike(lists) && are_alike(lists.iter().map(sorted));
        let Some(columns) = flags::columns(lists).filter(|_| !is_shuffled) else {
            self.object(field, "the order differs, and may matter");
            return lists[0].iter().map(|word| literally(word)).collect();
        };
        let argument = |(name, column): flags::Column| {
            let field = Field { name, ..field };
            if let Some(texts) = column.iter().copied().collect::<Option<Vec<_>>>() {
                return self.text(field, &texts);
            }
            // A word with no value is its own name, which must then stay off the screen.
            let name_of = |word: &str| if word == name { "" } else { name };
            let doubt = |word: &str| Some((name_of(word), Lines::new(name_of(word), &[]).doubt(word, 0..word.len())?));
            match column.iter().copied().flatten().find_map(doubt).filter(|_| !self.nothing_is_secret) {
                Some((name, doubt)) => self.withhold(Field { name, ..field }, doubt),
                None => self.reference(field, &column, "?"),
            }
        };
        columns.into_iter().map(argument).collect()
    }

    fn text(&mut self, field: Field, texts: &[&str]) -> String {
        if let Some(text) = self.with_no_annotation(texts) {
            return text;
        }
        let lines: Vec<Vec<_>> = texts.iter().map(|text| text.split('\n').collect()).collect();
        if !are_alike(lines.iter().map(Vec::len)) {
            self.object(field, "the number of lines differs, and a node's value is part of one line");
            return literally(texts[0]);
        }
        let line = |index: usize| {
            // In a script, a flag's value may be on the next line.
            let continued = index.checked_sub(1).and_then(|above| lines[0][above].strip_suffix('\\'));
            let flag = continued
                .and_then(|above| above.split_whitespace().last())
                .filter(|word| word.starts_with('-') && !word.contains('='));
            self.line(
                Field { name: flag.unwrap_or(field.name), ..field },
                &lines.iter().map(|lines| lines[index]).collect::<Vec<_>>(),
            )
        };
        (0..lines[0].len()).map(line).collect::<Vec<_>>().join("\n")
    }

    fn line(&mut self, field: Field, lines: &[&str]) -> String {
        if let Some(line) = self.with_no_annotation(lines) {
            return line;
        }
        let (mut line, mut done, judged) = (String::new(), 0, Lines::new(field.name, lines));
        for places in words::differences(lines).into_iter().take(MOST_ANNOTATIONS * 4) {
            let parts: Vec<_> = lines.iter().zip(&places).map(|(line, at)| &line[at.clone()]).collect();
            line += &literally(&lines[0][done..places[0].start]);
            line += &self.with_no_annotation(&parts).unwrap_or_else(|| {
                let doubt = lines.iter().zip(&places).find_map(|(line, at)| judged.doubt(line, at.clone()));
                match doubt.filter(|_| !self.nothing_is_secret) {
                    Some(doubt) => self.withhold(field, doubt),
                    None => self.reference(field, &parts.iter().copied().map(Some).collect::<Vec<_>>(), ""),
                }
            });
            done = places[0].end;
        }
        line + &literally(&lines[0][done..])
    }

    /// If the texts are alike, or differ only in what the Nodes say of themselves.
    fn with_no_annotation(&self, texts: &[&str]) -> Option<String> {
        if are_alike(texts) {
            return Some(literally(texts[0]));
        }
        let mut general: Vec<_> =
            texts.iter().zip(&self.nodes).map(|(text, node)| with_known_values(text, node)).collect();
        are_alike(&general).then(|| general.swap_remove(0))
    }

    /// Gives what stands in the template, which is then never printed.
    fn withhold(&mut self, field: Field, doubt: Doubt) -> String {
        let what = match doubt {
            Doubt::LooksSecret if secrecy::is_telling(field.name) => {
                format!("{} differs by node and looks secret", field.name)
            }
            Doubt::LooksSecret => "a word differs by node and looks secret".into(),
            Doubt::Unnamed => "a word differs by node and has no name to show that it is no secret".into(),
        };
        let next = "Take it out of these files, and mount it from a Secret with a key for each node; if it is no secret, pass --not-secret";
        self.object(field, &format!("{what}, and every kubelet could read it on a Node. {next}"));
        String::new()
    }

    /// To an annotation with these values, which is made if there is none.
    fn reference(&mut self, field: Field, column: &[Option<&str>], optional: &str) -> String {
        let holds = |key: &&String| {
            self.nodes.iter().map(|node| node.annotations.get(*key).map(String::as_str)).eq(column.iter().copied())
        };
        let key = match self.keys.iter().find(holds) {
            Some(key) => key.clone(),
            None if self.keys.len() == MOST_ANNOTATIONS => {
                self.object(field, &format!("more than {MOST_ANNOTATIONS} values differ by node"));
                return String::new();
            }
            None => self.annotate(field.name, column),
        };
        format!("$(node.annotations['{key}']{optional})")
    }

    fn annotate(&mut self, name: &str, column: &[Option<&str>]) -> String {
        let is_address = column.iter().flatten().all(|value| value.parse::<IpAddr>().is_ok());
        let name = if is_address { "address" } else { name.rsplit('/').next().unwrap_or(name) };
        let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let name: String = words.join("-").to_lowercase().chars().take(50).collect();
        // What has come this far is no secret, and should not be warned of as one.
        let name = if name.len() < 2 || names_a_secret(&name) { "value" } else { name.trim_end_matches('-') };
        let plain = format!("{}.staticpod.dev/{name}", self.set);
        let mut choices = [plain.clone()].into_iter().chain((2..).map(|number| format!("{plain}-{number}")));
        let key = choices.find(|key| !self.keys.contains(key)).unwrap_or_default();
        for (node, value) in self.nodes.iter_mut().zip(column) {
            node.annotations.extend(value.map(|value| (key.clone(), value.into())));
        }
        self.keys.push(key.clone());
        key
    }
}

fn with_known_values(text: &str, node: &Facts) -> String {
    let mut text = literally(text);
    // Before a port, an IPv6 address would need its brackets.
    for (name, port) in [("host", true), ("ip", false), ("name", false)] {
        let Some(value) = node.value(name).filter(|value| !value.is_empty()) else { continue };
        let (mut replaced, mut done) = (String::new(), 0);
        for (start, _) in text.match_indices(&value) {
            let (before, after) = (&text[..start], &text[start + value.len()..]);
            let apart = !before.ends_with(|c: char| c.is_alphanumeric() || "$.(".contains(c))
                && !after.starts_with(char::is_alphanumeric);
            if apart && (!port || after.starts_with(':')) {
                replaced.extend([&text[done..start], "$(node.", name, ")"]);
                done = start + value.len();
            }
        }
        text = replaced + &text[done..];
    }
    text
}
