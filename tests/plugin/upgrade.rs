//! `upgrade -f`, on files as people keep them.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::Path;

use super::*;

const NAMES: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];

fn example(name: &str) -> String {
    fs::read_to_string(format!("deploy/examples/{name}.yaml")).unwrap()
}

fn folder_of(files: impl IntoIterator<Item = (&'static str, String)>) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.into_iter().for_each(|(name, text)| fs::write(folder.path().join(format!("{name}.yaml")), text).unwrap());
    folder
}

fn upgrade(folder: &Path, arguments: &str) -> Ran {
    run(&[&["upgrade", "-f", folder.to_str().unwrap()], &Vec::from_iter(arguments.split(' '))[..]].concat(), "")
}

fn text_in(folder: &Path) -> String {
    let mut paths = Vec::from_iter(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    paths.sort();
    paths.iter().map(|path| fs::read_to_string(path).unwrap()).collect()
}

fn as_data(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

#[test]
fn the_files_go_there_and_back_and_keep_their_comments_and_their_layout() {
    let layouts: [fn(String) -> String; 7] = [
        |text| text,
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")),
        |text| text.replace('\n', "\r"),
        |text| {
            text.replace("metadata: {name: ", "metadata:\n  annotations:\n    owner: us # ours\n  name: ")
                .replacen("}\nspec:", "\nspec:", 1)
        },
        |text| serde_saphyr::to_string(&as_data(&text)).unwrap().trim_end().into(),
        |text| format!("{:#}\n", as_data(&text)),
        |text| json!({"apiVersion": "v1", "kind": "List", "items": [as_data(&text)]}).to_string(),
    ];
    for layout in layouts {
        let folder = folder_of(NAMES.map(|name| (name, layout(example(name)))));
        let (folder, before) = (folder.path(), text_in(folder.path()));
        upgrade(folder, "1.35.1 --dry-run").says(0, "1.35.1 (emulating 1.34)");
        assert_eq!(text_in(folder), before);

        upgrade(folder, "v1.35.1").says(0, "upgrade --finalize -f");
        let after = text_in(folder);
        for words in ["--emulated-version=1.34", "registry.k8s.io/kube-apiserver:v1.35.1", "upgraded-from"] {
            assert_eq!(after.matches(words).count(), if words.starts_with("reg") { 1 } else { 3 }, "{after}");
        }
        let counts =
            |text: &str| [text.matches('#').count(), text.matches('\n').count() - text.matches("\r\n").count()];
        assert!(counts(&after)[0] == counts(&before)[0] && (counts(&before)[1] > 0 || counts(&after)[1] == 0));
        upgrade(folder, "1.35.1").says(0, "have that already");

        upgrade(folder, "--undo").says(0, "edited");
        let undone = text_in(folder);
        assert!(!undone.contains("1.35") && !undone.contains("emulated"), "{undone}");
        upgrade(folder, "--undo").says(0, "have that already");
        upgrade(folder, "1.35.1").says(0, "edited");
        assert_eq!(text_in(folder), after);

        upgrade(folder, "1.36.0").says(1, "upgrade --finalize -f");
        upgrade(folder, "--finalize").says(2, "add --yes");
        assert_eq!(text_in(folder), after);
        upgrade(folder, "--finalize --yes").says(0, "kubeadm upgrade apply v1.35.1 --skip-phases=control-plane");
        assert!(!text_in(folder).contains("emulated"));
        upgrade(folder, "--undo").says(1, "no way back");
        let files = NAMES.map(|name| folder.join(format!("{name}.yaml")).display().to_string());
        run(&["lint", &files[0], &files[1], &files[2]], "").says(0, "0 errors, 0 warnings");
    }
}

#[test]
fn a_patch_needs_no_emulation_and_an_undo_brings_a_digest_back() {
    let pinned = |name| example(name).replace(":v1.34.3", "@sha256:12ab");
    let folder = folder_of([
        ("all", NAMES.map(pinned).join("---\n")),
        ("etcd", example("etcd")),
        ("chart", "{{ no }} YAML: [".into()),
    ]);
    upgrade(folder.path(), "1.34.5").says(0, "registry.k8s.io/kube-scheduler:v1.34.5");
    assert!(!text_in(folder.path()).contains("emulated") && text_in(folder.path()).contains(&example("etcd")));
    upgrade(folder.path(), "--undo").says(0, "edited");
    assert_eq!(text_in(folder.path()).matches("  image: registry.k8s.io/kube-scheduler@sha256:12ab\n").count(), 1);
}

#[test]
fn with_no_way_back_it_asks_and_what_it_refuses_changes_no_file() {
    let changed = |from: &str, to: &str| folder_of(NAMES.map(|name| (name, example(name).replace(from, to))));
    let alpha = changed("- --leader-elect=true", "- --feature-gates=AllAlpha=true");
    let folded = changed("image: registry.k8s.io/kube-sch", "image: \"registry.k8s.io/kube-scheduler:\\x761.34.3\" #");
    let tags = ("kustomization", "images: [{name: registry.k8s.io/kube-scheduler, newTag: v1.34.3}]".into());
    let overridden = folder_of(NAMES.map(|name| (name, example(name))).into_iter().chain([tags]));
    let twice = folder_of(NAMES.map(|name| (name, example(name))).into_iter().chain([("copy", example(NAMES[0]))]));
    for (folder, arguments, code, words) in [
        (&alpha, "1.35.0", 2, "no way back: kube-controller-manager turns on AllAlpha"),
        (&alpha, "1.36.0 --yes", 1, "upgrade to 1.35 first"),
        (&alpha, "1.33.0 --yes", 1, "no way back"),
        (&alpha, "--undo", 1, "no upgrade to undo"),
        (&alpha, "1.35", 2, "such as 1.34.3"),
        (&alpha, "1.35.0-a/b", 2, "such as 1.34.3"),
        (&alpha, "1.35.00", 2, "such as 1.34.3"),
        (&alpha, "01.35.0", 2, "such as 1.34.3"),
        (&alpha, "1.35.0-", 2, "such as 1.34.3"),
        (&changed(":v1.34.3", ":4.19.0"), "1.35.0", 2, "is no version of Kubernetes"),
        (&folder_of([("chart", "kind: StaticPodSet\n{{- end }}".into())]), "1.35.0", 2, "as plain YAML"),
        (&folded, "1.35.0", 2, "cannot edit"),
        (&twice, "1.35.0", 2, "hold the containers of the set"),
        (&changed("1.34.3", "latest"), "1.35.0", 2, "name it in spec.version"),
        (&folder_of([]), "1.35.0", 2, "no set runs kube-apiserver; name the folder"),
        (&changed("v1.34.3", "v1.34.3-fips.2"), "1.35.0", 1, "ends in -fips.2"),
        (&overridden, "1.35.0", 2, "sets the tag of registry.k8s.io/kube-scheduler"),
    ] {
        let before = text_in(folder.path());
        upgrade(folder.path(), arguments).says(code, words);
        assert_eq!(text_in(folder.path()), before);
    }
    upgrade(alpha.path(), "1.35.0 --yes").says(0, "edited");
    assert!(!text_in(alpha.path()).contains("emulated"));
}

#[test]
fn the_way_back_outlasts_a_second_try_and_a_scheduler_that_went_ahead() {
    let ahead = |name| if name == NAMES[2] { example(name).replace("1.34.3", "1.35.0") } else { example(name) };
    let patch = "{apiVersion: staticpod.dev/v1alpha1, kind: StaticPodSet, metadata: {name: kube-scheduler}, spec: {paused: false}}";
    let folder = folder_of(NAMES.map(|name| (name, ahead(name))).into_iter().chain([("overlay", patch.into())]));
    upgrade(folder.path(), "1.35.0").says(0, "edited");
    assert_eq!(text_in(folder.path()).matches("--emulated-version=1.34").count(), 3);
    upgrade(folder.path(), "1.35.1").says(0, "edited");

    upgrade(folder.path(), "--undo").says(0, "edited");

    let images = images_in(folder.path());
    assert!(images.len() == 3 && images.iter().all(|it| it.ends_with(":v1.34.3")), "{images:?}");
}

fn images_in(folder: &Path) -> Vec<String> {
    text_in(folder).lines().filter_map(|line| Some(line.trim().strip_prefix("image: ")?.into())).collect()
}

#[test]
fn an_undo_tells_two_builds_of_a_version_apart_and_keeps_a_new_registry() {
    for (tag, next) in [
        ("v1.34.3-fips.2", "1.34.3-fips.3"),
        ("v1.34.3-rc.1", "1.34.3"),
        ("v1.34.3@sha256:12ab", "1.34.3"),
        ("v1.34.3", "1.35.0"),
    ] {
        let folder = folder_of(NAMES.map(|name| (name, example(name).replace(":v1.34.3", &format!(":{tag}")))));
        upgrade(folder.path(), next).says(0, "edited");
        for path in NAMES.map(|name| folder.path().join(format!("{name}.yaml"))) {
            let text = fs::read_to_string(&path).unwrap();
            fs::write(path, text.replace("image: registry.k8s.io", "image: mirror.example:5000")).unwrap();
        }

        upgrade(folder.path(), "--undo").says(0, "edited");

        assert_eq!(images_in(folder.path()), NAMES.map(|name| format!("mirror.example:5000/{name}:{tag}")));
        upgrade(folder.path(), "--undo").says(0, "have that already");
    }
}

#[test]
fn a_tag_in_a_kustomizations_patch_is_refused() {
    let patch = r#"[{op: replace, path: /spec/template/spec/containers/0/image, value: "registry.k8s.io/kube-scheduler:v1.34.3"}]"#;
    for (name, entry) in
        [("Kustomization", json!({"patch": patch})), ("kustomization.yml", json!({"path": "tag.yaml"}))]
    {
        let folder = folder_of(NAMES.map(|name| (name, example(name))).into_iter().chain([("tag", patch.into())]));
        fs::write(folder.path().join(name), json!({"patches": [entry]}).to_string()).unwrap();
        upgrade(folder.path(), "1.35.0").says(2, "sets the tag of registry.k8s.io/kube-scheduler");
    }
}

#[test]
fn a_scheduler_with_its_own_numbers_is_left_out_and_a_paused_set_is_named() {
    let second = example(NAMES[2]).replace(":v1.34.3", ":v0.33.5").replacen("name: kube-scheduler", "name: second", 1);
    let paused = |name| example(name).replacen("\nspec:\n", "\nspec:\n  paused: true\n", 1);
    let folder = folder_of(NAMES.map(|name| (name, paused(name))).into_iter().chain([("second", second.clone())]));
    upgrade(folder.path(), "1.35.0").says(0, "kube-apiserver will not change until you take spec.paused out");
    assert_eq!(fs::read_to_string(folder.path().join("second.yaml")).unwrap(), second);
}

#[test]
fn a_file_that_root_edits_keeps_its_owner() {
    let folder = folder_of(NAMES.map(|name| (name, example(name))));
    let path = folder.path().join("kube-scheduler.yaml");
    let owner = || fs::metadata(&path).map(|it| (it.uid(), it.gid())).unwrap();
    if owner().0 == 0 {
        chown(&path, Some(1234), Some(2345)).unwrap();
    }
    let before = owner();
    upgrade(folder.path(), "1.34.5").says(0, "edited");
    assert_eq!(owner(), before);
}
