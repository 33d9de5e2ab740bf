//! The sets in a folder, for `upgrade -f`.

use super::plan::Plan;
use crate::{
    cli::{
        ending::{Result, refuse},
        input::{self, Document, Objects},
    },
    programs::split_image,
    revision::entries,
};
use serde_json::Value;
use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

const MOST_DEPTH: usize = 8;

#[derive(Default)]
pub(super) struct Files {
    sets: Vec<(PathBuf, Document)>,
    /// The images whose tag a kustomization sets, each with that file.
    overridden: Vec<(String, PathBuf)>,
}

/// A repository holds much else, some of it no YAML at all, so only what names our kind is read.
fn candidates(path: &Path, depth: usize, found: &mut BTreeSet<PathBuf>) -> Result<()> {
    let unreadable = |error| format!("cannot read {}: {error}", path.display());
    if !fs::metadata(path).map_err(unreadable)?.is_dir() {
        found.insert(path.into());
        return Ok(());
    }
    for entry in fs::read_dir(path).map_err(unreadable)? {
        let path = entry.map_err(unreadable)?.path();
        let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let is_data = path
            .extension()
            .is_some_and(|it| ["yaml", "yml", "json"].iter().any(|ending| it.eq_ignore_ascii_case(ending)));
        let names_our_kind =
            || fs::read(&path).is_ok_and(|bytes| encoding_rs::UTF_8.decode(&bytes).0.contains("StaticPodSet"));
        if !is_hidden && path.is_dir() && !path.is_symlink() && depth < MOST_DEPTH {
            candidates(&path, depth + 1, found)?;
        } else if !is_hidden && path.is_file() && (is_a_kustomization(&path) || (is_data && names_our_kind())) {
            found.insert(path);
        }
    }
    Ok(())
}

fn is_a_kustomization(path: &Path) -> bool {
    ["kustomization.yaml", "kustomization.yml", "Kustomization"].iter().any(|name| path.ends_with(name))
}

/// The images that it gives a tag or a digest, by `images` or in a patch.
fn tagged_in(kustomization: &Path) -> Vec<String> {
    let settings: Value =
        fs::read(kustomization).ok().and_then(|it| serde_saphyr::from_slice(&it).ok()).unwrap_or_default();
    let tagged = entries(&settings["images"]).iter().filter(|it| !it["newTag"].is_null() || !it["digest"].is_null());
    let mut images: Vec<_> = tagged.filter_map(|image| image["name"].as_str().map(String::from)).collect();
    for patch in ["patches", "patchesJson6902", "patchesStrategicMerge"].iter().flat_map(|it| entries(&settings[it])) {
        let file = patch["path"].as_str().map(|path| kustomization.with_file_name(path)).filter(|it| it.is_file());
        let written = patch["patch"].as_str().or(patch.as_str()).map(String::from);
        let text = written.or_else(|| fs::read_to_string(file?).ok()).unwrap_or_default();
        let words = text.split(|c: char| c.is_whitespace() || "\"',{}[]".contains(c));
        images.extend(words.filter(|word| split_image(word).0 != *word).map(|word| split_image(word).0.into()));
    }
    images
}

impl Files {
    pub fn read(folder: &Path) -> Result<Self> {
        let (mut paths, mut files) = (BTreeSet::new(), Self::default());
        candidates(folder, 0, &mut paths)?;
        for path in paths {
            if is_a_kustomization(&path) {
                files.overridden.extend(tagged_in(&path).into_iter().map(|image| (image, path.clone())));
            } else {
                let documents = input::read(&path).map_err(|finding| {
                    let (place, cause) = (finding.place(), finding.message);
                    format!("{place}: {cause}; -f needs a folder that holds the sets as plain YAML, with no template")
                })?;
                documents.into_iter().try_for_each(|document| files.add(&path, document))?;
            }
        }
        Ok(files)
    }

    fn add(&mut self, path: &Path, document: Document) -> Result<()> {
        let name = &document.value["metadata"]["name"];
        // An overlay's patch that names no container changes no version.
        if document.kind() != "StaticPodSet" || document.value["spec"]["template"]["spec"]["containers"].is_null() {
            return Ok(());
        }
        if let Some((other, _)) = self.sets.iter().find(|(_, it)| it.value["metadata"]["name"] == *name) {
            let [one, other] = [path, other].map(Path::display);
            return refuse(format!(
                "both {other} and {one} hold the containers of the set {name}; name a folder that has them once"
            ));
        }
        Objects::of(document.clone()).sound()?;
        self.sets.push((path.into(), document));
        Ok(())
    }

    pub fn objects(&self) -> Vec<Value> {
        self.sets.iter().map(|(_, document)| document.value.clone()).collect()
    }

    /// The new text of each file that the plan changes.
    pub fn amended(&self, plan: &Plan) -> Result<Vec<(&Path, String)>> {
        let is_edited = |image: &str| plan.edits().any(|step| split_image(&step.image).0 == split_image(image).0);
        if let Some((image, path)) = self.overridden.iter().find(|(image, _)| is_edited(image)) {
            let path = path.display();
            return refuse(format!(
                "{path} sets the tag of {image}, so an edit of its set would have no effect; move that tag into the set"
            ));
        }
        let changes: Vec<_> = plan.edits().map(|step| (&step.before, &step.after)).collect();
        let changed = self.sets.iter().filter(|(_, it)| changes.iter().any(|(before, _)| **before == it.value));
        let mut files = Vec::new();
        for path in changed.map(|(path, _)| path.as_path()).collect::<BTreeSet<_>>() {
            let old = fs::read_to_string(path)
                .map_err(|error| format!("cannot edit {}: {error}; save it as UTF-8", path.display()))?;
            let new = input::amend(&old, &changes).filter(|new| *new != old).ok_or(format!(
                "cannot edit {} and keep its layout, so no file was changed; write its image, its flags and its metadata out, with no anchor and no folded line",
                path.display()
            ))?;
            files.push((path, new));
        }
        Ok(files)
    }
}
