//! Finds the flags that name a file which no mount provides.

use crate::{
    programs::words,
    revision::{CONTAINER_LISTS, Inputs, entries, lacks},
};
use serde_json::Value;
use std::path::Path;

const FLAG_ENDINGS: [&str; 7] = ["file", "config", "conf", "certificate", "cert", "key", "-ca"];
const EXTENSIONS: [&str; 12] = ["yaml", "yml", "json", "toml", "conf", "cfg", "ini", "csv", "crt", "key", "pem", "pub"];
/// The program writes these.
const OUTPUTS: [&str; 6] = ["log-file", "logfile", "log-path", "pid", "output", "write"];
/// Every container has them, or its image is likely to.
const PROVIDED: [&str; 7] = ["/dev", "/proc", "/sys", "/usr", "/etc/hosts", "/etc/resolv.conf", "/etc/ssl"];

/// `given` are the ConfigMaps and Secrets whose keys could be read.
pub(super) fn unmounted(template: &Value, given: &Inputs) -> Vec<String> {
    let (pod, mut warnings) = (&template["spec"], Vec::new());
    for list in CONTAINER_LISTS {
        for (index, container) in entries(&pod[list]).iter().enumerate() {
            for (flag, file) in named_files(container) {
                let why = match mount_of(container, file) {
                    None => "which no mount provides; mount it, unless the image has it".into(),
                    Some((volume, inside)) if lacks(template, volume, &inside, given) => {
                        format!("and the volume {volume} has no such file; correct the flag, or add the key")
                    }
                    Some(_) => continue,
                };
                warnings.push(format!("spec.template.spec.{list}[{index}]: {flag} names {}, {why}", file.display()));
            }
        }
    }
    warnings
}

fn named_files(container: &Value) -> Vec<(&str, &Path)> {
    let words = words(container);
    let pair = |index: usize| {
        let word = words[index];
        word.split_once('=').or_else(|| Some((word, *words.get(index + 1)?))).filter(|_| word.starts_with('-'))
    };
    let is_an_input = |(flag, file): &(&str, &Path)| {
        let has_the_extension = file.extension().is_some_and(|it| EXTENSIONS.iter().any(|known| it == *known));
        let is_literal = !file.to_string_lossy().contains(['$', ' ', '*', '\n']);
        let is_read = !OUTPUTS.iter().any(|word| flag.contains(word));
        let is_a_file = has_the_extension || FLAG_ENDINGS.iter().any(|ending| flag.ends_with(ending));
        file.is_absolute() && is_literal && is_read && is_a_file && !PROVIDED.iter().any(|it| file.starts_with(it))
    };
    let pairs = (0..words.len()).filter_map(pair);
    pairs
        .flat_map(|(flag, files)| files.split(',').map(move |file| (flag, Path::new(file))))
        .filter(is_an_input)
        .collect()
}

/// The volume of the innermost mount around a file, and the file's path in that volume.
fn mount_of<'a>(container: &'a Value, file: &Path) -> Option<(&'a str, String)> {
    let around = entries(&container["volumeMounts"]).iter().filter_map(|mount| {
        let rest = file.strip_prefix(mount["mountPath"].as_str()?).ok()?;
        let inside = Path::new(mount["subPath"].as_str().unwrap_or_default()).iter().chain(rest);
        let inside: Vec<_> = inside.map(|part| part.to_string_lossy()).collect();
        Some((rest.iter().count(), mount["name"].as_str()?, inside.join("/")))
    });
    around.min().map(|(_, volume, inside)| (volume, inside))
}
