//! All that is printed passes through here, so that no text from a file or a cluster can steer a terminal.

mod files;
mod yaml;

pub use files::write_files;
pub use yaml::yaml;

use super::ending::Result;
use crate::api::Time;
use console::{Style, Term, measure_text_width};
use serde::Serialize;
use serde_json::json;
use std::io::{self, Write};
use yaml::is_safe;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tone {
    Plain,
    Strong,
    Good,
    Busy,
    Wary,
    Bad,
}

/// A line that is safe to print. It has colours only if standard output is a terminal.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line(String);

pub fn steers(c: char) -> bool {
    (c.is_control() && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn harmless(text: &str) -> String {
    text.chars().flat_map(|c| if steers(c) { c.escape_default().collect() } else { vec![c] }).collect()
}

impl Line {
    pub fn new(tone: Tone, text: &str) -> Self {
        Self::default().and(tone, text)
    }

    pub fn and(self, tone: Tone, text: &str) -> Self {
        let style = match tone {
            Tone::Plain => Style::new(),
            Tone::Strong => Style::new().bold(),
            Tone::Good => Style::new().green(),
            Tone::Busy => Style::new().cyan(),
            Tone::Wary => Style::new().yellow(),
            Tone::Bad => Style::new().red(),
        };
        Self(format!("{}{}", self.0, style.apply_to(harmless(text))))
    }

    fn width(&self) -> usize {
        measure_text_width(&self.0)
    }
}

/// Rows and columns, if standard output is a terminal.
pub fn terminal() -> Option<(usize, usize)> {
    let term = Term::stdout();
    term.is_term().then(|| term.size()).map(|(rows, columns)| (rows.into(), usize::from(columns).max(20)))
}

fn wrap(text: &str, taken: usize) -> Vec<String> {
    let width = terminal().map_or(usize::MAX, |(_, columns)| columns.saturating_sub(taken));
    let options = textwrap::Options::new(width).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(text, options).into_iter().map(String::from).collect()
}

/// Prose, wrapped for a terminal. Each line but the first is indented.
pub fn paragraph(tone: Tone, text: &str) -> Vec<Line> {
    let indented =
        |(index, line): (usize, &String)| Line::new(Tone::Plain, if index > 0 { "  " } else { "" }).and(tone, line);
    wrap(text, 2).iter().enumerate().map(indented).collect()
}

/// On a terminal the last column is wrapped, and goes below its row where there is little room.
pub fn table<const N: usize>(heads: [&str; N], rows: impl IntoIterator<Item = [(Tone, String); N]>) -> Vec<Line> {
    let rows: Vec<_> = [heads.map(|head| (Tone::Strong, head.into()))].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| measure_text_width(&harmless(&row[column].1)) + 2).max();
    let widths: Vec<_> = (0..N).filter_map(width).collect();
    let start: usize = widths[..N - 1].iter().sum();
    let below = terminal().is_some_and(|(_, columns)| start + widths[N - 1].min(24) > columns);
    let indent = if below { 4 } else { start };
    let mut lines = Vec::new();
    for row in &rows {
        let mut line = Line::default();
        for ((tone, text), width) in row[..N - 1].iter().zip(&widths) {
            let padding = width - Line::new(*tone, text).width();
            line = line.and(*tone, text).and(Tone::Plain, &" ".repeat(padding));
        }
        let (tone, last) = &row[N - 1];
        let mut parts = wrap(last, indent).into_iter().filter(|part| !part.is_empty());
        let first = if below { None } else { parts.next() };
        lines.push(first.map_or(Line(line.0.trim_end().into()), |first| line.and(*tone, &first)));
        lines.extend(parts.map(|part| Line::new(Tone::Plain, &" ".repeat(indent)).and(*tone, &part)));
    }
    lines
}

pub fn print(lines: impl IntoIterator<Item = Line>) -> Result<()> {
    write(&lines.into_iter().map(|line| line.0 + "\n").collect::<String>())
}

pub fn say(text: &str) -> Result<()> {
    print(paragraph(Tone::Plain, text))
}

/// A command to copy, which wrapping would break.
pub fn command(text: &str) -> Line {
    Line::new(Tone::Plain, "    ").and(Tone::Strong, text)
}

/// To standard error, where a failure to write leaves nobody to tell.
pub fn note(text: &str) {
    _ = writeln!(io::stderr(), "{}", text.lines().map(harmless).collect::<Vec<_>>().join("\n"));
}

/// Neither wrapped nor coloured.
pub fn plain(text: &str) -> Result<()> {
    print(text.lines().map(|line| Line::new(Tone::Plain, line)))
}

fn write(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    Ok(out.write_all(text.as_bytes()).and_then(|()| out.flush())?)
}

impl Format {
    pub fn print(self, data: &impl Serialize) -> Result<()> {
        if self == Self::Yaml
            && let Some(text) = Some(yaml(data)?).filter(|text| text.chars().all(is_safe))
        {
            return write(&text);
        }
        // JSON is YAML too, and can escape any character of any string.
        let escaped = |c: char| if is_safe(c) { c.into() } else { format!("\\u{:04x}", u32::from(c)) };
        write(&format!("{:#}\n", json!(data)).chars().map(escaped).collect::<String>())
    }
}

/// The part of a terminal that is drawn again and again.
#[derive(Default)]
pub struct Canvas(Vec<Line>);

impl Canvas {
    pub fn draw(&mut self, lines: Vec<Line>) -> Result<()> {
        if lines != self.0 {
            let columns = terminal().map_or(usize::MAX, |(_, columns)| columns);
            let rows: usize = self.0.iter().map(|line| line.width().div_ceil(columns).max(1)).sum();
            let erase = if rows > 0 { format!("\x1b[{rows}F\x1b[J") } else { String::new() };
            write(&lines.iter().fold(erase, |text, line| text + &line.0 + "\n"))?;
            self.0 = lines;
        }
        Ok(())
    }

    /// As many of these as can be erased again.
    pub fn fitting(lines: Vec<Line>) -> Vec<Line> {
        let (rows, columns) = terminal().unwrap_or((usize::MAX, usize::MAX));
        let mut used = 0;
        let fits = |line: &Line| {
            used += line.width().div_ceil(columns).max(1);
            used < rows
        };
        lines.into_iter().take_while(fits).collect()
    }
}

/// The time from one instant to a later one, in its two largest units.
pub fn span(from: Time, to: Time) -> String {
    let (seconds, minutes) = (to.since(from).as_secs(), to.since(from).as_secs() / 60);
    match minutes {
        0 => format!("{seconds}s"),
        1..60 => format!("{minutes}m{}s", seconds % 60),
        60..1440 => format!("{}h{}m", minutes / 60, minutes % 60),
        _ => format!("{}d{}h", minutes / 1440, minutes / 60 % 24),
    }
}

pub fn count(number: usize, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}
