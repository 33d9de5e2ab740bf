//! `diff -f`: what applying some files would change, and what the planner would then do. It only reads.

use crate::{
    api::{Program, StaticPodSet, Time},
    cli::{
        Options,
        changes::{self, Change},
        ending::{Ending, Result, Trouble, refuse},
        input::{Document, Objects, Severity},
        output::{self, Line, Tone},
        remote::Remote,
    },
    cluster::{files, landscape, listing},
    programs,
    revision::{self, DigestKey, Revision},
    rollout::{self, Effect, Forecast, Observation},
};
use serde::Serialize;
use serde_json::{Value, json};
use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

/// The fields that commands set. A file that does not name one leaves it as it is, as `kubectl apply` does.
const STEERING: [(&str, &str); 3] = [("", "paused"), ("", "pinnedRevision"), ("/strategy", "skipNodes")];

#[derive(Serialize)]
struct Preview {
    set: String,
    changes: Vec<Change>,
    #[serde(flatten)]
    forecast: Forecast,
}

pub(super) async fn run(remote: &Remote, paths: &[PathBuf], options: &Options) -> Result {
    let objects = Objects::read(paths, &options.connection.default_namespace()).sound()?;
    let existing = remote.sets().await?;
    // Before the first operator has run, no node has a digest to match.
    let key = files::digest_key(&remote.client).await?.unwrap_or_else(|| DigestKey::new(&[]));
    let mut previews = Vec::new();
    for (set, document) in &objects.sets {
        let before = existing.iter().find(|before| before.name() == set.name());
        let after = before.map_or(Ok(set.clone()), |before| applied(before, set, document))?;
        previews.push(preview(remote, &key, before, &after, &objects, Some(document)).await?);
    }
    for set in existing.iter().filter(|set| objects.sets.iter().all(|(filed, _)| filed.name() != set.name())) {
        let inputs = objects.inputs_in(set.pod_namespace());
        if revision::sources_to_read(set, None).iter().any(|source| inputs.contains_key(source)) {
            previews.push(preview(remote, &key, Some(set), set, &objects, None).await?);
        }
    }
    if previews.is_empty() {
        return refuse("the files hold no StaticPodSet, and nothing that a set mounts; check their namespaces");
    }
    match options.output {
        Some(format) => format.print(&previews)?,
        None => output::print(previews.iter().flat_map(Preview::lines))?,
    }
    Ok(if previews.iter().all(|preview| preview.changes.is_empty()) { Ending::Fine } else { Ending::NotFine })
}

fn applied(before: &StaticPodSet, filed: &StaticPodSet, document: &Document) -> Result<StaticPodSet> {
    let immutable = [
        ("manifestPath", before.spec.manifest_path != filed.spec.manifest_path),
        ("template.metadata.namespace", before.pod_namespace() != filed.pod_namespace()),
    ];
    if let Some((field, _)) = immutable.iter().find(|(_, differs)| *differs) {
        let message = format!("spec.{field}: is immutable; delete the set and create it again");
        return Err(document.finding(Severity::Error, message).into());
    }
    let (old, mut spec) = (json!(before.spec), json!(filed.spec));
    for (parent, field) in STEERING {
        let path = format!("{parent}/{field}");
        if let (None, Some(kept), Some(parent)) =
            (document.value["spec"].pointer(&path), old.pointer(&path), spec.pointer_mut(parent))
        {
            parent[field] = kept.clone();
        }
    }
    let mut after = before.clone();
    after.spec = serde_json::from_value(spec).map_err(|error| error.to_string())?;
    after.metadata.generation = before.metadata.generation.map(|old| old + i64::from(after.spec != before.spec));
    Ok(after)
}

async fn preview(
    remote: &Remote,
    key: &DigestKey,
    before: Option<&StaticPodSet>,
    after: &StaticPodSet,
    objects: &Objects,
    document: Option<&Document>,
) -> Result<Preview> {
    let (status, sets) = (after.known(), || before.into_iter().chain([after]));
    let mut stored = BTreeMap::new();
    let pins = status.stored().filter(|name| sets().any(|set| set.spec.pinned_revision.as_ref() == Some(name)));
    for name in status.stored_in_use().chain(pins) {
        stored.insert(name.clone(), Arc::new(Revision::stored(name, remote.snapshot(after, name).await?, key)?));
    }
    let pinned = |set: &StaticPodSet| set.spec.pinned_revision.as_ref().and_then(|name| stored.get(name)).cloned();
    if pinned(after).is_some() {
        output::note(&format!("note: {} is pinned, so its template and files have no effect", after.name()));
    }
    let mut sources = revision::live_sources(after, &stored);
    sources.extend(sets().flat_map(|set| revision::sources_to_read(set, pinned(set).as_deref())));
    let (mut available, inputs) = files::inputs(&remote.client, after.pod_namespace(), sources).await?;

    // Status may be behind what is applied, so it only stands in for a spec that gives no revision.
    let recorded = |name: Option<&String>| stored.get(name?).cloned();
    let (old, old_live) = match before.map(|before| revision::wanted(before, pinned(before), &available, key)) {
        Some(Ok((revision, live))) => (Some(revision), live),
        _ => (
            recorded(status.revisions.last().map(|latest| &latest.name)),
            recorded(status.live.as_ref().map(|live| &live.latest)),
        ),
    };
    available.extend(objects.inputs_in(after.pod_namespace()).clone());
    let (wanted, live) = revision::wanted(after, pinned(after), &available, key).map_err(|cause| match document {
        Some(document) => document.finding(Severity::Error, cause.message).into(),
        None => Trouble::from(format!("{} would be refused: {cause}", after.name())),
    })?;

    let [old, old_live] = [&old, &old_live].map(|revision| revision.as_deref().map(Revision::snapshot));
    let mut changes =
        Vec::from_iter(Change::of_data("settings", &before.map(settings).unwrap_or_default(), &settings(after))?);
    changes.extend(changes::between(old, wanted.snapshot())?);
    changes.extend(live.iter().flat_map(|live| changes::of_files(old_live, live.snapshot())));

    let of_the_wanted = live.map(|live| (wanted.name.clone(), live));
    let mut live = revision::live_contents(after, &stored, &available, key);
    live.extend(of_the_wanted);
    stored.extend(live.values().chain([&wanted]).map(|revision| (revision.name.clone(), revision.clone())));
    let (cluster, peers, _) = listing::fresh(&remote.client, &remote.namespace, after).await?;
    let is_of_kubernetes = programs::settings(&after.spec).program.is_some_and(Program::is_of_kubernetes);
    let landscape = if is_of_kubernetes { landscape::fresh(&remote.client).await? } else { Default::default() };
    let seen = Observation {
        set: after,
        wanted: Ok(wanted),
        live,
        inputs,
        warnings: Vec::new(),
        stored: &stored,
        cluster: &cluster,
        peers: &peers,
        sets: &[],
        landscape: &landscape,
        denied: &BTreeMap::new(),
        refused_writes: Vec::new(),
        watching_since: Time(0),
        entropy: 0,
    };
    Ok(Preview { set: after.name().into(), changes, forecast: rollout::forecast(&seen, Time::now()) })
}

/// The part of a spec that is in no revision.
fn settings(set: &StaticPodSet) -> Value {
    let mut spec = json!(set.spec);
    let in_revision = ["template", "version", "renderedVolumes", "liveVolumes"];
    spec.as_object_mut().into_iter().for_each(|spec| spec.retain(|field, _| !in_revision.contains(&field.as_str())));
    spec
}

impl Preview {
    fn lines(&self) -> Vec<Line> {
        let mut lines: Vec<_> = self.changes.iter().flat_map(|change| change.lines(&self.set, "as applied")).collect();
        let summary = match (self.changes.is_empty(), self.forecast.steps.is_empty()) {
            (true, true) => "nothing would change",
            (false, true) if self.forecast.then.is_some() => "no pod would restart yet",
            (false, true) => "no pod would restart",
            (_, false) => "if each new pod works, the nodes would go in this order:",
        };
        lines.extend(output::paragraph(Tone::Strong, &format!("{}: {summary}", self.set)));
        for (index, step) in self.forecast.steps.iter().enumerate() {
            let word = |(node, effect): (&String, &Effect)| match effect {
                Effect::Start => format!("{node} starts"),
                Effect::Restart => format!("{node} restarts"),
                Effect::Stop => format!("{node} loses its pod"),
                Effect::UpdateLiveVolumes => format!("{node} gets live files"),
            };
            let step: Vec<_> = step.iter().map(word).collect();
            lines.extend(output::paragraph(Tone::Plain, &format!("{:3}. {}", index + 1, step.join(", "))));
        }
        let warnings = self.forecast.warnings.iter();
        lines.extend(warnings.flat_map(|warning| output::paragraph(Tone::Wary, &format!("Warning: {warning}"))));
        lines.extend(
            self.forecast
                .then
                .iter()
                .flat_map(|then| output::paragraph(Tone::Wary, &format!("Then it would wait. {then}"))),
        );
        lines
    }
}
