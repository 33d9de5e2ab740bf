//! The certificates in a file: PEM, DER or a kubeconfig.

use super::X509;
use base64::prelude::{BASE64_STANDARD, Engine};
use pem::{EncodeConfig, LineEnding, Pem};
use serde_json::Value;
use std::{collections::BTreeSet, ops::Range};

const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";
const BOM: &[u8] = "\u{feff}".as_bytes();
/// A file with more is a store of public roots, some of which have always just expired.
const MOST_IN_A_BUNDLE: usize = 10;
const INLINE: [(&str, &str, &str); 2] =
    [("users", "user", "client-certificate"), ("clusters", "cluster", "certificate-authority")];

#[derive(Default)]
pub struct Contents {
    pub certificates: Vec<X509>,
    /// Something in it is marked as a certificate, and is none.
    pub is_damaged: bool,
    pub is_a_kubeconfig: bool,
    /// The files that a kubeconfig names for its certificates.
    pub references: Vec<String>,
}

/// What a kubeconfig's current context logs in with. It holds a key, so it has no `Debug`.
pub struct Credential {
    pub cluster: Value,
    pub user: Value,
}

/// Each block's place, and its content unless that is damaged.
fn blocks(bytes: &[u8]) -> Vec<(Range<usize>, Option<Vec<u8>>)> {
    let find = |word: &str, from: usize| {
        bytes[from..].windows(word.len()).position(|window| window == word.as_bytes()).map(|at| from + at)
    };
    let (mut found, mut from) = (Vec::new(), 0);
    while let Some(start) = find(BEGIN, from) {
        // In the middle of a line it is only spoken of, as by a script.
        let before = bytes[..start].trim_ascii_end();
        if !matches!(before, b"" | BOM) && !bytes[before.len()..start].iter().any(|byte| b"\r\n".contains(byte)) {
            from = start + BEGIN.len();
            continue;
        }
        from = find(END, start + BEGIN.len()).map_or(bytes.len(), |end| end + END.len());
        found.push((start..from, pem::parse(&bytes[start..from]).ok().map(Pem::into_contents)));
    }
    found
}

fn as_a_kubeconfig(bytes: &[u8]) -> Option<Value> {
    let mentions = |word: &str| bytes.windows(word.len()).any(|window| window == word.as_bytes());
    let file: Value = mentions("clusters").then(|| serde_saphyr::from_slice(bytes).ok())??;
    file.get("clusters").is_some().then_some(file)
}

fn settings<'a>(file: &'a Value, suffix: &str) -> Vec<&'a str> {
    let of = |(list, holder, name): &(&str, &str, &str)| {
        let entries = file[list].as_array().into_iter().flatten();
        Vec::from_iter(entries.filter_map(|entry| entry[holder][format!("{name}{suffix}")].as_str()))
    };
    INLINE.iter().flat_map(of).filter(|text| !text.is_empty()).collect()
}

fn decoded(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).ok()
}

impl Contents {
    pub fn of(bytes: &[u8]) -> Self {
        let mut contents = Self::default();
        if let Some(file) = as_a_kubeconfig(bytes) {
            for inline in settings(&file, "-data").into_iter().map(decoded) {
                let before = contents.certificates.len();
                contents.add(&inline.unwrap_or_default());
                contents.is_damaged |= contents.certificates.len() == before;
            }
            contents.references = settings(&file, "").into_iter().map(String::from).collect();
            contents.is_a_kubeconfig = true;
        } else {
            contents.add(bytes);
        }
        let mut seen = BTreeSet::new();
        contents.certificates.retain(|it| seen.insert(it.der.clone()));
        contents
    }

    fn add(&mut self, bytes: &[u8]) {
        self.certificates.extend(X509::parse(bytes));
        for (_, der) in blocks(bytes) {
            let certificate = der.and_then(|der| X509::parse(&der));
            self.is_damaged |= certificate.is_none();
            self.certificates.extend(certificate);
        }
    }

    pub fn leaves(&self) -> impl Iterator<Item = &X509> {
        self.certificates.iter().filter(|it| !it.is_an_authority())
    }

    /// Those whose end would be felt: not one that a later one of the same name is there to succeed.
    pub fn authorities_that_matter(&self) -> impl Iterator<Item = &X509> {
        let all = Vec::from_iter(self.certificates.iter().filter(|it| it.is_an_authority()));
        let all = if all.len() > MOST_IN_A_BUNDLE { Vec::new() } else { all };
        let is_succeeded = |it: &X509| all.iter().any(|other| other.is_named_like(it) && other.life().1 > it.life().1);
        Vec::from_iter(all.iter().copied().filter(|it| !is_succeeded(it))).into_iter()
    }
}

impl Credential {
    /// Only what is inline, so that using it reads no file and runs no plugin.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let file = as_a_kubeconfig(bytes)?;
        let named = |list: &str, name: &Value| file[list].as_array()?.iter().find(|entry| entry["name"] == *name);
        let context = &named("contexts", &file["current-context"])?["context"];
        let only = |kind: &str, fields: [&str; 2]| {
            let entry = &named(&format!("{kind}s"), &context[kind])?[kind];
            fields.map(|field| Some((field, entry.get(field)?.clone()))).into_iter().collect::<Option<Value>>()
        };
        Some(Self {
            cluster: only("cluster", ["server", "certificate-authority-data"])?,
            user: only("user", ["client-certificate-data", "client-key-data"])?,
        })
    }
}

/// The file with one certificate in another's place, and every other byte as it was. `None` if it lacks that one.
pub fn replace(bytes: &[u8], old: &[u8], new: &[u8]) -> Option<Vec<u8>> {
    let Some(file) = as_a_kubeconfig(bytes) else { return replace_plainly(bytes, old, new) };
    let mut text = str::from_utf8(bytes).ok()?.to_owned();
    for inline in BTreeSet::from_iter(settings(&file, "-data")) {
        let Some(renewed) = decoded(inline).and_then(|it| replace_plainly(&it, old, new)) else { continue };
        // A value may be folded over several lines.
        let (first, last) = inline.split_whitespace().next().zip(inline.split_whitespace().next_back())?;
        let ends = |start: usize| Some(start..start + text[start..].find(last)? + last.len());
        let is_it = |place: &Range<usize>| text[place.clone()].split_whitespace().eq(inline.split_whitespace());
        let places = Vec::from_iter(text.match_indices(first).filter_map(|(start, _)| ends(start)).filter(is_it));
        places.into_iter().rev().for_each(|place| text.replace_range(place, &BASE64_STANDARD.encode(&renewed)));
    }
    (text.as_bytes() != bytes).then(|| text.into_bytes())
}

fn replace_plainly(bytes: &[u8], old: &[u8], new: &[u8]) -> Option<Vec<u8>> {
    if bytes == old {
        return Some(new.into());
    }
    let mut result = bytes.to_vec();
    for (place, _) in blocks(bytes).into_iter().rev().filter(|(_, der)| der.as_deref() == Some(old)) {
        let ending = if bytes[place.clone()].contains(&b'\r') { LineEnding::CRLF } else { LineEnding::LF };
        let block = pem::encode_config(&Pem::new("CERTIFICATE", new), EncodeConfig::new().set_line_ending(ending));
        result.splice(place, block.trim_end().bytes());
    }
    (result != bytes).then_some(result)
}
