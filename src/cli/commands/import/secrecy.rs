//! Whether a value is too likely a secret to be put on a Node, where every kubelet can read it.

use crate::revision::names_a_secret;
use std::{
    collections::BTreeSet,
    net::{IpAddr, SocketAddr},
    ops::Range,
};

/// How the names of things end that look random, and yet are public.
const IDENTIFIERS: [&str; 9] = ["hash", "sum", "sha", "digest", "commit", "revision", "version", "image", "hostname"];

const BETWEEN_WORDS: [char; 4] = [' ', '\t', '"', '\''];

pub enum Doubt {
    LooksSecret,
    /// As in `redis-cli -a WORD`: a password can be any word, so only its name tells it from a zone.
    Unnamed,
}

/// One line, as each node has it.
pub struct Lines<'a> {
    /// That of the flag, the variable or the field that holds it.
    name: &'a str,
    /// The words that every node has.
    shared: BTreeSet<&'a str>,
}

impl<'a> Lines<'a> {
    pub fn new(name: &'a str, lines: &[&'a str]) -> Self {
        let words = lines.iter().map(|line| BTreeSet::from_iter(line.split(BETWEEN_WORDS)));
        Self { name, shared: words.reduce(|shared, words| &shared & &words).unwrap_or_default() }
    }

    /// About the part in which one node's line differs.
    pub fn doubt(&self, line: &str, at: Range<usize>) -> Option<Doubt> {
        match looks_secret(self.name, line, at.clone()) {
            true => Some(Doubt::LooksSecret),
            false => self.has_an_unnamed_word(line, at).then_some(Doubt::Unnamed),
        }
    }

    fn has_an_unnamed_word(&self, line: &str, at: Range<usize>) -> bool {
        let start = line[..at.start].rfind(BETWEEN_WORDS).map_or(0, |gap| gap + 1);
        let end = line[at.end..].find(BETWEEN_WORDS).map_or(line.len(), |gap| at.end + gap);
        let before = line[..start].rsplit(BETWEEN_WORDS).find(|word| !word.is_empty());
        let mut is_named = before.map_or(is_telling(self.name), names_the_next);
        line[start..end].split(BETWEEN_WORDS).filter(|word| !word.is_empty()).any(|word| {
            let has_a_name = std::mem::replace(&mut is_named, names_the_next(word));
            !has_a_name && !self.shared.contains(word) && !speaks_for_itself(word)
        })
    }
}

/// A flag of one letter says nothing of its value.
pub fn is_telling(name: &str) -> bool {
    !name.is_empty() && name.strip_prefix('-').is_none_or(|flag| flag.len() > 1)
}

fn names_the_next(word: &str) -> bool {
    word.ends_with(['=', ':']) || (word.starts_with('-') && !word.contains('=') && is_telling(word))
}

fn speaks_for_itself(word: &str) -> bool {
    let word = word.trim_start_matches('(').trim_end_matches([')', ';', ',']);
    let is_a_flag = word.starts_with("--") || !is_telling(word);
    let has_its_name = word.trim_end_matches('=').contains('=') || word.starts_with('$');
    let is_a_place = is_a_path(word) || word.contains("://");
    let is_an_address = word.parse::<IpAddr>().is_ok() || word.parse::<SocketAddr>().is_ok();
    is_a_flag
        || has_its_name
        || is_a_place
        || is_an_address
        || word.parse::<u16>().is_ok()
        || word.parse::<bool>().is_ok()
}

fn looks_secret(name: &str, line: &str, at: Range<usize>) -> bool {
    let value = &line[at.clone()];
    if matches!(value, "" | "true" | "false") {
        return false;
    }
    let word_start = |end: usize| line[..end].rfind([' ', '\t']).map_or(0, |space| space + 1);
    let own = word_start(at.start);
    // As in `--password x`.
    let previous = word_start(line[..own].trim_end().len());
    let start = if line[previous..own].trim_end().trim_end_matches('=').contains('=') { own } else { previous };

    let whole = line.strip_prefix(name).and_then(|rest| rest.strip_prefix('=')).unwrap_or(line);
    let names = format!("{name} {}", &line[start..at.start]).to_ascii_lowercase();
    let is_public =
        |word: &str| ["id", "uid", "uuid"].contains(&word) || IDENTIFIERS.iter().any(|it| word.ends_with(it));
    let is_an_identifier = names.split(|c: char| !c.is_ascii_alphabetic()).any(is_public);
    let with_its_colon = &line[line[..at.start].strip_suffix(':').map_or(at.start, str::len)..at.end];
    (names_a_secret(name) && !is_a_path(whole))
        || sets_a_secret(&line[start..at.end])
        || is_mysqls_password(value)
        || (!is_an_identifier && (is_random(value) || has_a_password(with_its_colon, line[at.end..].starts_with('@'))))
}

/// Base64 can start with a slash too.
fn is_a_path(text: &str) -> bool {
    text.starts_with('/') && !text.contains(|c: char| c.is_ascii_uppercase())
}

fn sets_a_secret(text: &str) -> bool {
    let is_in_a_name = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
    let words: Vec<_> = text.split(|c| !is_in_a_name(c)).filter(|word| !word.is_empty()).collect();
    let ends_in_signs = text.ends_with(|c| !is_in_a_name(c));
    let is_secret = |value: &&str| !is_a_path(value) && !matches!(*value, "true" | "false");
    let has_one = |index: usize| words.get(index + 1).map_or(ends_in_signs, is_secret);
    words.iter().enumerate().any(|(index, name)| !name.contains('/') && names_a_secret(name) && has_one(index))
}

fn is_mysqls_password(word: &str) -> bool {
    word.strip_prefix("-p")
        .is_some_and(|rest| !rest.contains('=') && rest.contains(|c: char| !c.is_ascii_lowercase() && c != '-'))
}

/// As in `user:password`. A port, a path or a part of an address is none, unless a host follows it.
fn has_a_password(text: &str, precedes_a_host: bool) -> bool {
    let is_one = |after: &str| {
        let end = after.find(|c| "/,;[] \"'@".contains(c)).unwrap_or(after.len());
        let (word, is_a_login) =
            (&after[..end], after[end..].starts_with('@') || (precedes_a_host && end == after.len()));
        let is_a_number = word.chars().all(|c| c.is_ascii_digit() || c == '.')
            || (word.len() <= 4 && u16::from_str_radix(word, 16).is_ok());
        !word.is_empty() && (is_a_login || !is_a_number)
    };
    text.split(':').skip(1).any(is_one)
}

fn is_random(text: &str) -> bool {
    let kinds = |run: &str| {
        let has = [u8::is_ascii_digit, u8::is_ascii_lowercase, u8::is_ascii_uppercase]
            .map(|is| run.as_bytes().iter().any(is));
        (has[0] && (has[1] || has[2]), has == [true; 3])
    };
    let is_a_uuid = text.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    is_a_uuid
        || text.split(|c: char| !c.is_ascii_alphanumeric()).any(|run| match kinds(run) {
            (_, true) => run.len() >= 8,
            (is_mixed, false) => is_mixed && run.len() >= 16,
        })
}
