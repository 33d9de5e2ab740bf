//! Files as people keep them, and what `render` makes of them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;

fn objects() -> Vec<Value> {
    serde_saphyr::from_multiple(&SET.replace("0640", "416")).unwrap()
}

#[test]
fn every_way_to_save_a_file_gives_the_same_files() {
    let clean = render(SET).json();
    assert_eq!((&clean[1]["mode"], &clean[1]["text"]), (&json!(0o640), &json!("Grüße\n")));
    let [set, map] = <[Value; 2]>::try_from(objects()).unwrap();
    let mut fetched = set.clone();
    (fetched["status"], fetched["metadata"]["uid"]) = (json!({"latestRevision": 3}), json!("1"));
    (fetched["metadata"]["creationTimestamp"], fetched["spec"]["strategy"]) = (Value::Null, Value::Null);
    let utf16 = format!("\u{feff}{SET}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        SET.replace('\n', "\r\n"),
        format!("\u{feff}{SET}"),
        format!("# A comment.\n---\n---\n# Only a comment.\n---\n{SET}---\n"),
        set_with("{name: web}", "&common {name: web}").replacen("          name: web", "          <<: *common", 1),
        set_with("0640", "0o640"),
        format!("{set}\n{map}").replace('ü', "\\u00fc").replace('/', "\\/"),
        set_with("0640", "416.0"),
        format!("{set:#}\n{map:#}\n").replace("  ", "\t"),
        format!("{set}{map}"),
        json!({"apiVersion": "v1", "kind": "List", "items": [fetched, map]}).to_string(),
        format!(
            "{set}\n---\n{}",
            json!({"kind": "ConfigMapList", "items": [{"metadata": map["metadata"], "data": map["data"]}]})
        ),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(render(&bytes).json(), clean, "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn a_file_that_cannot_be_read_is_named_with_the_line_and_the_cause() {
    let latin1: Vec<_> = SET.chars().map(|c| c as u8).collect();
    for (input, message) in [
        (set_with("---\n", "---\n\u{feff}").into(), "<stdin>:19: a BOM must not appear inside"),
        (latin1, "<stdin>:24: this is not UTF-8"),
        (set_with("        image", "\timage").into(), "<stdin>:9: while scanning a plain scalar, found a tab"),
        (set_with("  template:", "  nodeSelector: {}\n  template:").into(), "<stdin>:6: duplicate"),
        (set_with("web:1.2", "{{ image }}").into(), "<stdin>:10: a key must be a word"),
        (set_with("kind: ConfigMap\n", "").into(), "<stdin>:19: this is not a Kubernetes object"),
        (set_with("|\n    Grüße", "yes").into(), "<stdin>:23: data.page: must be a string; quote it"),
        (set_with("  page: |", "  ../page: |").into(), "<stdin>:23: data.../page: a key is made of"),
    ] {
        render(input).says(2, message);
    }
    run(&["render", "/nonexistent.yaml", "--node", "one"], "").says(2, "/nonexistent.yaml: cannot be read");
}

#[test]
fn a_no_break_space_is_named_where_it_does_harm() {
    for (from, to) in [
        ("image: web", "image:\u{a0}web"),
        ("image: web", "image\u{a0}: web"),
        ("spec:\n  node", "spec:\u{a0}\n  node"),
        ("- name: web", "- name:\u{a0}web"),
        ("- name: web", "-\u{a0}name: web"),
        ("{name: web}", "{name:\u{a0}web}"),
        ("metadata: {name: web}", "metadata:\n  name:\u{a0}web"),
        ("apiVersion: v1", "apiVersion:\u{a0}v1"),
        ("  nodeSelector", "\u{a0} nodeSelector"),
    ] {
        lint(set_with(from, to)).says(1, "a no-break space (U+00A0)");
    }
    assert_eq!(render(set_with("Grüße", "note:\u{a0}a\u{a0}: b")).json()[1]["text"], "note:\u{a0}a\u{a0}: b\n");
}

#[test]
fn input_past_a_limit_is_refused() {
    let laughs: String = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9))).collect();
    for (input, message) in [
        ("#".repeat(9 << 20), "over the limit of 8 MiB"),
        ("[".repeat(1 << 20), "limit"),
        ("- ".repeat(100_000), "limit"),
        (format!("a0: &a0 x\n{laughs}"), "past the limits of 64 levels and 100000 values, with aliases expanded"),
        (format!("[{}0]", "0,".repeat(100_000)), "limit"),
    ] {
        render(input).says(2, message);
    }
    run(&["lint", "/dev/zero"], "").says(1, "over the limit");
}

#[test]
fn no_damage_to_a_file_makes_a_command_panic() {
    let rng = &mut fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        let mut lines: Vec<_> = SET.lines().map(str::to_owned).collect();
        let line = &mut lines[rng.usize(..SET.lines().count())];
        line.truncate(line.find(':').map_or(0, |colon| colon + 1));
        line.push_str(rng.choice([" 1", " []", " {}", " ~", " [[]]", " x", " -1", " [null]", " $(node.ip)"]).unwrap());
        let text = lines.join("\n");
        assert!(lint(&text).code <= 1 && [0, 2].contains(&render(&text).code), "{text}");
    }
}

fn with_a_secret() -> String {
    let set = set_with("configMap:\n          name", "secret:\n          secretName");
    set.replace("kind: ConfigMap", "kind: Secret").replace("data:\n  page: |\n    Grüße", "data:\n  page: aHVudGVyMg==")
}

#[test]
fn a_secret_is_written_to_a_private_folder_and_never_printed() {
    let (folder, good) = (tempfile::tempdir().unwrap(), with_a_secret());
    let target = folder.path().join("node");
    let text = |input: &str| run(&["render", "-", "--node", "one", "--offline"], input);
    let broken = ["aHVudGVyMg=!", "[aHVudGVyMg==", "*aHVudGVyMg", "!!int aHVudGVyMg", "!!binary aHVudGVyMg=!"];
    for ran in
        [text(&good), render(&good)].into_iter().chain(broken.map(|value| text(&good.replace("aHVudGVyMg==", value))))
    {
        let said = format!("{ran:?}");
        assert!(!said.contains("hunter2") && !said.contains("aHVudGVy"), "{said}");
    }

    let save = || run(&["render", "-", "--node", "one", "--offline", "--output-dir", target.to_str().unwrap()], &good);
    save().says(0, "wrote 2 files");
    let page = target.join("var/lib/static-pod-operator/web/contents/DIGEST/volumes/files/page");
    assert_eq!(fs::read_to_string(&page).unwrap(), "hunter2");
    assert_eq!([&target, &page].map(|path| fs::metadata(path).unwrap().permissions().mode() & 0o777), [0o700, 0o640]);
    save().says(2, "exists");
}

#[test]
fn a_nodes_values_come_from_flags_or_a_node_in_the_files() {
    let set = set_with("web:1.2", "$(node.host)/$(node.labels['zone'])/$(node.name):1");
    render(&set).says(2, "$(node.host) is not set");
    let node = "---\n{kind: Node, metadata: {name: one, labels: {zone: east}}}";
    run(&["render", "-", "--node", "one", "--ip", "fd00::1"], set + node).says(0, "[fd00::1]/east/one:1");
}
