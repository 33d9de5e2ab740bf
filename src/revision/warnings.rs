//! What a revision gets away with, but probably does not mean.

use super::{
    Blueprint, Revision,
    values::{self, references_in},
};
use crate::api::{Spec, one_line};
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// They go into status.
const MOST: usize = 10;
const METADATA: [&str; 5] = ["name", "namespace", "labels", "annotations", "creationTimestamp"];

/// Each starts with its field's path.
pub fn warnings(revision: &Revision, live: Option<&Revision>) -> Vec<String> {
    let template = &revision.snapshot().template;
    let ignored = template["metadata"].as_object().into_iter().flat_map(|fields| fields.keys());
    let mut found = Vec::from_iter(ignored.filter(|key| !METADATA.contains(&key.as_str())).take(MOST).map(|key| {
        format!("spec.template.metadata.{key}: is ignored; a template's metadata has namespace, labels and annotations")
    }));
    let spec = &template["spec"];
    if spec["priority"].as_i64().is_some_and(|it| it != 0)
        && spec["priorityClassName"].as_str().is_none_or(str::is_empty)
    {
        found.push("spec.template.spec.priority: the API refuses a mirror pod whose priority is not that of its class; add priorityClassName, such as system-node-critical for 2000001000".into());
    }
    mistyped_in(template, &mut vec!["spec.template".into()], &mut found);
    found.extend([revision].into_iter().chain(live).flat_map(|it| mistyped_in_files(&it.blueprint)).take(MOST));
    let public = references_in(template).into_iter().filter(|it| it.contains('[') && names_a_secret(key_name(it)));
    found.extend(public.take(MOST).map(|expression| {
        format!("spec.template: $(node.{expression}) looks secret, and every kubelet can read a Node; mount a Secret with a key for each node")
    }));
    found.iter().take(MOST).map(|warning| one_line(warning, 600)).collect()
}

/// The same for the settings that are in no revision.
pub fn mistyped_in_the_tryouts(spec: &Spec) -> Vec<String> {
    let mut found = Vec::new();
    let settings = json!({"checks": spec.checks, "strategy": {"rehearsal": spec.strategy.rehearsal}});
    mistyped_in(&settings, &mut vec!["spec".into()], &mut found);
    found.iter().map(|warning| one_line(warning, 600)).collect()
}

/// Without its prefix, which is the set's name or a domain.
fn key_name(expression: &str) -> &str {
    expression.rsplit('/').next().unwrap_or(expression)
}

fn mistyped_in(tree: &Value, path: &mut Vec<String>, found: &mut Vec<String>) {
    let mut visit = |step: String, below: &Value| {
        path.push(step);
        mistyped_in(below, path, found);
        path.pop();
    };
    match tree {
        Value::Array(items) => items.iter().enumerate().for_each(|(index, item)| visit(format!("[{index}]"), item)),
        Value::Object(fields) => fields.iter().for_each(|(key, field)| visit(format!(".{key}"), field)),
        Value::String(text) => {
            let room = MOST.saturating_sub(found.len());
            found.extend(values::mistyped(text).take(room).map(|(written, meant)| {
                format!(
                    "{}: {written} is no per-node value, and reaches the node as text; did you mean {meant}?",
                    path.concat()
                )
            }));
        }
        _ => {}
    }
}

/// They quote no file.
fn mistyped_in_files(blueprint: &Blueprint) -> impl Iterator<Item = String> {
    let snapshot = &blueprint.snapshot;
    let rendered = blueprint.volumes.iter().filter(|volume| snapshot.rendered_volumes.contains(&volume.name));
    let sources: BTreeSet<_> = rendered.flat_map(|it| &it.projections).map(|it| &it.source).collect();
    let keys = snapshot.inputs.iter().filter(move |(source, _)| sources.contains(source));
    keys.flat_map(|(source, keys)| keys.iter().map(move |key| (source, key))).filter_map(|(source, (key, content))| {
        let mut lines = str::from_utf8(content).ok()?.lines().zip(1..);
        let (line, (_, meant)) = lines.find_map(|(text, line)| Some((line, values::mistyped(text).next()?)))?;
        Some(format!("spec.renderedVolumes: line {line} of {source}/{key} has a mistyped per-node value, which reaches the node as text; did you mean {meant}?"))
    })
}

/// Whether a flag, a variable or a key of this name is likely to hold a secret itself, and not say where one is.
pub fn names_a_secret(name: &str) -> bool {
    const PARTS: [&str; 7] = ["password", "passwd", "passphrase", "secret", "token", "credential", "authorization"];
    const ENDINGS: [&str; 3] = ["key", "pass", "auth"];
    const WORDS: [&str; 9] = ["pwd", "pw", "psk", "keys", "creds", "cookie", "bearer", "basic", "encrypt"];
    const POINTERS: [&str; 10] = ["file", "path", "dir", "name", "namespace", "url", "mode", "type", "ttl", "version"];
    let name = name.to_ascii_lowercase();
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty()).collect();
    let is_secret = |word: &&str| {
        WORDS.contains(word)
            || ENDINGS.iter().any(|it| word.ends_with(it))
            || PARTS.iter().any(|part| word.contains(part))
    };
    words.iter().any(is_secret) && !words.last().is_some_and(|last| POINTERS.iter().any(|it| last.ends_with(it)))
}
