//! The manual agrees with the product. The plugin's own tests parse its command lines.

use std::fs;
use std::path::{Path, PathBuf};

use super::*;

fn files_in(folder: &str) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    files_in("docs").chain(["README.md".into()]).map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
}

#[test]
fn every_example_passes_lint_with_no_warning() {
    let mut sets: Vec<_> = files_in("deploy/examples").map(|path| fs::read_to_string(path).unwrap()).collect();
    for (page, text) in pages() {
        for block in text.split("```").filter_map(|block| block.strip_prefix("yaml\n")) {
            assert!(serde_saphyr::from_multiple::<Value>(block).is_ok(), "{page:?}: {block}");
            sets.extend(block.contains("kind: StaticPodSet").then(|| block.to_owned()));
        }
    }
    assert!(sets.len() > 6);
    sets.into_iter().for_each(|set| lint(set).says(0, "0 errors, 0 warnings"));
}

#[track_caller]
fn leads_somewhere(page: &Path, link: &str) {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.into() } else { page.with_file_name(file) };
    let slug = |line: &str| {
        Some(
            line.strip_prefix('#')?
                .trim_start_matches(['#', ' '])
                .to_lowercase()
                .replace(' ', "-")
                .replace(['`', ',', '\''], ""),
        )
    };
    let has_heading = || fs::read_to_string(&target).unwrap().lines().filter_map(slug).any(|slug| slug == anchor);
    assert!(target.exists() && (anchor.is_empty() || has_heading()), "{page:?}: {link}");
}

#[test]
fn every_link_and_every_alert_leads_to_a_section() {
    for (page, text) in pages() {
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        links.filter(|link| !link.starts_with("https:")).for_each(|link| leads_somewhere(&page, link));
    }
    let alerts: Value = serde_saphyr::from_str(include_str!("../../deploy/monitoring/alerts.yaml")).unwrap();
    for rule in alerts["groups"][0]["rules"].as_array().unwrap() {
        leads_somewhere(Path::new("README.md"), rule["annotations"]["runbook_url"].as_str().unwrap());
    }
}

fn rows(path: &str, schema: &Value, table: &mut String) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let (path, Some(meaning)) = (format!("{path}{name}"), field["description"].as_str()) else { continue };
        if meaning.starts_with("Internal") {
            continue;
        }
        let kind = match field["enum"].as_array() {
            Some(choices) => choices.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", "),
            None => field["type"].as_str().unwrap_or("number or percentage").replace("array", "list"),
        };
        let default = match &field["default"] {
            Value::Null | Value::Object(_) => String::new(),
            default => format!("`{default}`").replace('"', ""),
        };
        *table += &format!("| `{path}` | {kind} | {default} | {} |\n", meaning.replace('\n', " "));
        rows(&format!("{path}."), field, table);
        rows(&format!("{path}[]."), &field["items"], table);
        rows(&format!("{path}.*."), &field["additionalProperties"], table);
    }
}

#[test]
fn the_field_reference_is_what_the_crd_says() {
    let crd: Value = serde_saphyr::from_str(include_str!("../../crds/staticpodsets.yaml")).unwrap();
    let mut page = "# Field reference\n\n<!-- Generated from the CRD by `UPDATE_DOCS=1 cargo test --test plugin field_reference`. -->\n".to_owned();
    for part in ["spec", "status"] {
        page += &format!("\n## `{part}`\n\n| Field | Type | Default | Meaning |\n|---|---|---|---|\n");
        rows("", &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"][part], &mut page);
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write("docs/reference.md", &page).unwrap();
    }
    assert!(
        fs::read_to_string("docs/reference.md").unwrap() == page,
        "docs/reference.md is out of date; its first lines say how to update it"
    );
}
