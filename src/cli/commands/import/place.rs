//! What the paths of the files tell: each one's node, and where the manifest is on it.

use crate::api::names::USUAL_FOLDER;
use std::path::Path;

/// A copy of a node's files keeps their paths from one of these on.
const ROOTS: [&str; 6] = ["etc", "var", "opt", "run", "srv", "usr"];

pub struct Place {
    /// Empty for a lone file.
    pub node: String,
    /// `None` if the file's name is not the manifest's.
    pub manifest_path: Option<String>,
}

pub fn places(paths: &[&Path]) -> Vec<Place> {
    let parts = |path: &&Path| Vec::from_iter(path.iter().map(|part| part.to_string_lossy().into_owned()));
    let paths: Vec<_> = paths.iter().map(parts).collect();
    // As in node-1/etcd.yaml, or node-1.yaml.
    let differs = |index: &usize| paths.iter().any(|path| path.get(*index) != paths[0].get(*index));
    let of_the_node = (0..paths.iter().map(Vec::len).min().unwrap_or(0)).find(differs);
    let place = |path: &Vec<String>| match of_the_node {
        Some(index) => Place { node: stem(&path[index]).into(), manifest_path: on_the_node(&path[index + 1..], false) },
        None => Place { node: String::new(), manifest_path: on_the_node(path, true) },
    };
    paths.iter().map(place).collect()
}

fn stem(name: &str) -> &str {
    [".yaml", ".yml", ".json", ".manifest"].iter().fold(name, |name, ending| name.trim_end_matches(ending))
}

/// Nothing tells where a lone file's path on its node begins, so there the folder has to look the part.
fn on_the_node(parts: &[String], is_lone: bool) -> Option<String> {
    let (name, folders) = parts.split_last()?;
    if name == "-" || folders.get(1).is_some_and(|top| folders[0] == "/" && ["dev", "proc"].contains(&top.as_str())) {
        return None;
    }
    let is_a_root = |folder: &String| ROOTS.contains(&folder.as_str());
    let is_of_manifests =
        folders.last().is_some_and(|last| ["manifest", "static", "kubelet"].iter().any(|it| last.contains(it)));
    let root = match is_lone {
        true => folders.iter().rposition(is_a_root).filter(|_| is_of_manifests),
        false => folders.iter().position(is_a_root),
    };
    let folder =
        root.map(|root| &folders[root..]).filter(|folders| !folders.iter().any(|it| it == "tmp" || it == ".."));
    Some(folder.map_or(format!("{USUAL_FOLDER}/{name}"), |folders| format!("/{}/{name}", folders.join("/"))))
}
