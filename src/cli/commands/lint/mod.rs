//! The operator's own checks, and advice, with no cluster.

mod files;

use crate::{
    api::StaticPodSet,
    cli::{
        Options,
        ending::{Ending, Result},
        input::{Finding, Objects, Severity},
        output::{self, Line, Tone},
    },
    programs,
    revision::{self, CONTAINER_LISTS, DigestKey, Inputs, entries},
};
use serde_json::Value;
use std::path::{Path, PathBuf};

pub(super) fn findings(objects: &Objects) -> Vec<Finding> {
    let mut findings = objects.findings.clone();
    for (set, document) in &objects.sets {
        let unmounted = files::unmounted(&set.spec.template, objects.inputs_in(set.pod_namespace()));
        let advice = advice(set).into_iter().chain(unmounted).map(|message| (Severity::Warning, message));
        let found = check(set, objects).into_iter().chain(advice);
        findings.extend(found.map(|(severity, message)| document.finding(severity, message)));
    }
    findings
}

pub(super) fn run(paths: &[PathBuf], options: &Options) -> Result {
    let objects = Objects::read(paths, &options.connection.default_namespace());
    let mut findings = findings(&objects);
    if objects.sets.is_empty() && findings.is_empty() {
        let message = "there is no StaticPodSet here; `kubectl staticpod import` makes one of a pod";
        findings.extend(paths.iter().map(|path| Finding::error(&path.display().to_string(), None, message)));
    }
    findings.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
    let count = |severity| findings.iter().filter(|finding| finding.severity == severity).count();
    let (errors, warnings) = (count(Severity::Error), count(Severity::Warning));
    match options.output {
        Some(format) => format.print(&findings)?,
        None => {
            output::print(findings.iter().map(line))?;
            output::say(&format!("{}, {}", output::count(errors, "error"), output::count(warnings, "warning")))?;
        }
    }
    Ok(if errors == 0 { Ending::Fine } else { Ending::NotFine })
}

fn line(finding: &Finding) -> Line {
    let (tone, word) = match finding.severity {
        Severity::Error => (Tone::Bad, "error"),
        Severity::Warning => (Tone::Wary, "warning"),
        Severity::Note => (Tone::Busy, "note"),
    };
    Line::new(Tone::Strong, &format!("{}: ", finding.place()))
        .and(tone, word)
        .and(Tone::Plain, &format!(": {}", finding.message))
}

fn check(set: &StaticPodSet, objects: &Objects) -> Vec<(Severity, String)> {
    let (mut found, mut available) = (Vec::new(), Inputs::new());
    for (source, stand_ins) in revision::stand_ins(&set.spec.template).unwrap_or_default() {
        let (field, wanted) = ("spec.template.spec.volumes", set.pod_namespace());
        let keys = objects.inputs_in(wanted).get(&source).cloned().unwrap_or_else(|| {
            found.push(match objects.inputs.iter().find(|(_, inputs)| inputs.contains_key(&source)) {
                Some((other, _)) => (
                    Severity::Warning,
                    format!("{field}: {source} is in namespace {other}, and the pod in {wanted}; move it there"),
                ),
                None => {
                    (Severity::Note, format!("{field}: {source} is not in these files, so its keys are not checked"))
                }
            });
            stand_ins
        });
        available.insert(source, keys);
    }
    let mut unpinned = set.clone();
    unpinned.spec.pinned_revision = None;
    let wanted = revision::wanted(&unpinned, None, &available, &DigestKey::new(&[]));
    let warnings = wanted.iter().flat_map(|(revision, live)| revision::warnings(revision, live.as_deref()));
    let warnings = warnings.chain(revision::mistyped_in_the_tryouts(&set.spec));
    found.extend(warnings.map(|message| (Severity::Warning, message)));
    let refusal = wanted.err().map(|cause| cause.message);
    let selector = set.spec.selector().err().map(|cause| cause.message);
    found.extend(refusal.into_iter().chain(selector).map(|message| (Severity::Error, message)));
    found
}

fn advice(set: &StaticPodSet) -> Vec<String> {
    let (pod, mut advice) = (&set.spec.template["spec"], Vec::new());
    if entries(&pod["containers"]).iter().all(|container| container["readinessProbe"].is_null()) {
        advice.push("spec.template.spec.containers[0]: has no readinessProbe, so a rollout goes on past a pod that does not work; add one".into());
    }
    let in_containers = CONTAINER_LISTS.map(|list| (list, "/image"));
    for (list, field) in in_containers.into_iter().chain([("volumes", "/image/reference")]) {
        for (index, item) in entries(&pod[list]).iter().enumerate() {
            if let Some(image) = item.pointer(field).and_then(Value::as_str).filter(|image| is_mutable(image)) {
                advice.push(format!(
                    "spec.template.spec.{list}[{index}]{}: {image} has a mutable tag, so a rollback may not bring the old image back; name a version or a digest",
                    field.replace('/', ".")
                ));
            }
        }
    }
    // The kubelet's own setting names the folder.
    if let Some(path) = set.spec.manifest_path.as_ref().filter(|path| Path::new(path).extension().is_none()) {
        advice.push(format!("spec.manifestPath: {path} looks like a folder, and must be the manifest's own file"));
    }
    advice.extend(programs::caveats(&set.spec));
    advice
}

/// Any tag can move. These are the ones that are meant to.
fn is_mutable(image: &str) -> bool {
    let tag = image.rsplit('/').next().and_then(|last| last.split_once(':')).map_or("", |(_, tag)| tag);
    !image.contains("$(node.")
        && (tag.starts_with("latest") || !tag.contains(|c: char| c.is_ascii_digit()))
        && !image.contains('@')
}
