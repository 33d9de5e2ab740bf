//! Shows views: as a live table on a terminal, and elsewhere as a line for each change.

use super::view::{Afterwards, Row, State, View, Wait};
use crate::{
    api::{NodeState, Program, Settings, Time},
    cli::{
        ending::Result,
        output::{self, Canvas, Format, Line, Tone},
    },
};
use std::collections::BTreeSet;

const BAR: usize = 30;
/// A batch of a fleet's nodes all wait for the same thing.
const MOST_WAITS: usize = 5;

pub enum Screen {
    Once,
    Live(Canvas),
    /// With the entries that are still true.
    Log(Vec<Vec<Line>>),
    Data(Format, Option<View>),
}

impl Screen {
    pub fn new(format: Option<Format>, watch: bool) -> Self {
        match (format, watch, output::terminal()) {
            (Some(format), ..) => Self::Data(format, None),
            (None, false, _) => Self::Once,
            (None, true, Some(_)) => Self::Live(Canvas::default()),
            (None, true, None) => Self::Log(Vec::new()),
        }
    }

    pub fn show(&mut self, view: &View) -> Result<()> {
        match self {
            Self::Once => output::print(page(view, usize::MAX)),
            Self::Live(canvas) => {
                let height = output::terminal().map_or(usize::MAX, |(rows, _)| rows);
                let page = page(view, height.saturating_sub(page(view, 0).len() + 1).max(3));
                // The last one is never erased, so it may scroll.
                canvas.draw(if view.state == State::Underway { Canvas::fitting(page) } else { page })
            }
            Self::Log(shown) => {
                let entries = log(view);
                let known: BTreeSet<_> = shown.iter().collect();
                output::print(entries.iter().filter(|entry| !known.contains(entry)).flatten().cloned())?;
                *shown = entries;
                Ok(())
            }
            Self::Data(_, Some(shown)) if shown == view => Ok(()),
            Self::Data(format, shown) => {
                if shown.replace(view.clone()).is_some() && *format == Format::Yaml {
                    output::plain("---\n")?;
                }
                format.print(view)
            }
        }
    }
}

pub fn tone(state: State) -> Tone {
    match state {
        State::Underway => Tone::Busy,
        State::Ready => Tone::Good,
        State::Held => Tone::Wary,
        State::Degraded => Tone::Bad,
    }
}

fn headline(view: &View) -> Line {
    let state = match view.state {
        State::Underway => "is under way",
        State::Ready => "is Ready",
        State::Held => "is held",
        State::Degraded => "is Degraded",
    };
    let progress = view.latest_revision.map_or("it has no revision".into(), |latest| {
        format!("{} of {} at revision {latest}", view.current, output::count(view.nodes.len(), "node"))
    });
    Line::new(Tone::Strong, &format!("{} ", view.set))
        .and(tone(view.state), state)
        .and(Tone::Plain, &format!(": {progress}"))
}

fn revisions(row: &Row) -> String {
    let current = row.current_revision.map_or("none".into(), |number| number.to_string());
    row.target_revision
        .filter(|_| row.target_revision != row.current_revision)
        .map_or(current.clone(), |target| format!("{current} -> {target}"))
}

fn wait(wait: &Wait, now: Option<Time>) -> Vec<Line> {
    let text = wait.node.as_ref().map_or(wait.what.clone(), |node| format!("{node}: {}", wait.what));
    let mut lines = output::paragraph(Tone::Plain, &text);
    if let Some((until, then)) = wait.until.zip(wait.then) {
        let left = now.map(|now| format!(" ({} left)", output::span(now, until))).unwrap_or_default();
        lines.push(Line::new(Tone::Plain, &format!("  Until {} UTC{left}; then {then}.", until.clock())));
    }
    if let Some(command) = &wait.logs {
        lines.extend([Line::new(Tone::Plain, "  To see what it printed:"), output::command(command)]);
    }
    lines.extend((!wait.commands.is_empty()).then(|| Line::new(Tone::Plain, "  To get past it:")));
    lines.extend(wait.commands.iter().map(|command| output::command(command)));
    lines.extend(wait.caution.map(|caution| Line::new(Tone::Wary, &format!("  {caution}"))));
    if let Some(Afterwards { condition, command }) = &wait.afterwards {
        lines.extend([Line::new(Tone::Plain, &format!("  {condition}:")), output::command(command)]);
    }
    lines
}

fn described(program: Program) -> &'static str {
    if program == Program::Balancer { "a load balancer" } else { program.name() }
}

/// Only for a program that has defaults of its own, which its spec does not show.
fn in_force(settings: &Settings) -> Option<String> {
    let Settings { min_ready_seconds, existing_manifest, local_fallback, .. } = settings;
    let (program, group) = (described(settings.program?), settings.group.as_deref().unwrap_or("none"));
    let snapshots = settings.snapshots_kept.map(|keep| format!(", snapshots.keep {keep}")).unwrap_or_default();
    Some(format!(
        "In force for {program}: minReadySeconds {min_ready_seconds}, existingManifest {existing_manifest:?}, group {group}, localFallback {local_fallback}{snapshots}."
    ))
}

fn remarks(view: &View, now: Option<Time>) -> Vec<Vec<Line>> {
    let (of_nodes, of_set): (Vec<_>, Vec<_>) = view.waits.iter().partition(|wait| wait.node.is_some());
    let waits = of_nodes.into_iter().take(MOST_WAITS).chain(of_set).map(|each| wait(each, now));
    let probation = view.probation_ends.filter(|end| view.state == State::Ready && *end > Time::now());
    let probation = probation.map(|end| format!("The revision is on probation until {} UTC.", end.clock()));
    waits
        .chain(probation.map(|text| output::paragraph(Tone::Plain, &text)))
        .chain(view.settings.iter().filter_map(in_force).map(|text| output::paragraph(Tone::Plain, &text)))
        .chain(view.warnings.iter().map(|warning| output::paragraph(Tone::Wary, &format!("Warning: {warning}"))))
        .collect()
}

fn log(view: &View) -> Vec<Vec<Line>> {
    let node = |row: &Row| {
        vec![Line::new(Tone::Plain, &format!("{}: {:?}, revision {}", row.name, row.state, revisions(row)))]
    };
    view.nodes.iter().map(node).chain(remarks(view, None)).chain([vec![headline(view)]]).collect()
}

fn page(view: &View, most_rows: usize) -> Vec<Line> {
    let mut lines = vec![headline(view)];
    if output::terminal().is_some() {
        let done = BAR * view.current / view.nodes.len().max(1);
        lines.push(Line::new(tone(view.state), &"█".repeat(done)).and(Tone::Plain, &"░".repeat(BAR - done)));
    }
    let mut rows: Vec<_> = view.nodes.iter().collect();
    if rows.len() > most_rows {
        rows.sort_by_key(|row| row.state);
    }
    let cells = |row: &&Row| {
        let tone = match row.state {
            NodeState::Current => Tone::Good,
            NodeState::Failed => Tone::Bad,
            NodeState::Troubled | NodeState::Skipped | NodeState::RollingBack => Tone::Wary,
            NodeState::Waiting => Tone::Plain,
            _ => Tone::Busy,
        };
        [(Tone::Plain, row.name.clone()), (tone, format!("{:?}", row.state)), (Tone::Plain, revisions(row))]
    };
    if !rows.is_empty() {
        lines.push(Line::default());
        lines.extend(output::table(["NODE", "STATE", "REVISION"], rows.iter().take(most_rows).map(cells)));
        lines.extend(
            (rows.len() > most_rows).then(|| Line::new(Tone::Plain, &format!("and {} more", rows.len() - most_rows))),
        );
    }
    for remark in remarks(view, Some(Time::now())) {
        lines.extend([Line::default()].into_iter().chain(remark));
    }
    lines
}
