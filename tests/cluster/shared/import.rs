//! What `import` prints, held against kubectl and against the pods that it came from.

use crate::support::*;

/// Numbers, because `import` puts no nameless word on a Node.
const PAGES: [&str; 3] = ["101", "102", "103"];

/// Applies it as the manual says.
fn adopts(web: &Set, set: &str) {
    sh(&set.lines().filter_map(|line| line.strip_prefix("#   ")).collect::<Vec<_>>().join("\n")).ok();
    sh_with("kubectl staticpod lint -", set).ok();
    sh_with("kubectl apply -f -", set).ok();

    web.plugin("status", "--timeout 240s").ok();
    assert_eq!((web.witness.pages(), web.restarts_per_node()), (PAGES.map(String::from).to_vec(), [1; 3]));
    assert_eq!(web.witness.most_down_at_once(), 1);
}

#[test]
fn mirror_pods_are_adopted_without_what_others_added_to_them() {
    let web = lab().set("import").with_container(json!({"resources": {"requests": {"memory": "1Mi"}}}));
    let limits = json!([{"type": "Container", "default": {"memory": "1Gi"}}]);
    api::create(&web.own("limitranges"), json!({"metadata": {"name": "all"}, "spec": {"limits": limits}}));
    NODES.iter().zip(PAGES).for_each(|(node, page)| web.write_manifest(node, &web.foreign_manifest(page)));
    web.serves(PAGES);
    web.count_restarts_from_now();
    for node in NODES {
        eventually("it has a mirror pod", || api::get(&web.mirror_pod(node)).is_object());
        api::patch(&web.mirror_pod(node), json!({"metadata": {"annotations": {"network.example.com/address": node}}}));
    }

    let import = sh(&format!("kubectl staticpod import --from-pods {0} -n {0}", web.name));
    let set = import.says(0, &["warning: a LimitRange", "network.example.com/address is left out"]).out;

    assert!(!set.contains("example.com"), "{set}");
    adopts(&web, &set);
}

#[test]
fn files_of_another_name_with_scripts_and_orders_that_differ_are_adopted() {
    let web = lab().set("import-files");
    let files = NODES.map(|node| web.manifest(node).with_extension("yml"));
    for (index, (file, page)) in files.iter().zip(PAGES).enumerate() {
        let mut pod: Value = serde_saphyr::from_str(&web.foreign_manifest(page).replace("; ", "\\n")).unwrap();
        let container = &mut pod["spec"]["containers"][0];
        let mut flags = ["--a=1".to_owned(), "--b".into(), format!("--peer=[fd00::{index}]:1")];
        flags.rotate_left(index);
        container["args"] = json!(flags);
        container["resources"] = [json!({}), Value::Null, json!({"limits": {}})][index].clone();
        write_by_rename(file, &pod.to_string());
    }
    web.serves(PAGES);
    web.count_restarts_from_now();

    let paths = files.each_ref().map(|file| file.display().to_string());
    adopts(&web, &sh(&format!("kubectl staticpod import {}", paths.join(" "))).ok());

    assert!(NODES.iter().all(|node| web.manifests_on(node) == [format!("{}.yml", web.name)]));
}

#[test]
fn whatever_is_printed_kubectl_reads_back_equal() {
    let _lab = lab();
    let plain = "a|y|No|null|~|0|1|4e56789|1e3|0x|_|.|.inf|2001-01-01|-|--|---|...|:|: | #|#|'|\"|\\|/|$|%|@|`|&|*|!|?|=|<<|>|,|[|]|{|}| |  |\t|\n|\n\n|\r|é|😀|\u{a0}";
    let rare = ["|", "\u{85}", "\u{2028}", "\u{feff}", "\u{7f}", "\u{1b}", "\u{202e}", "\u{fffe}", "\0"];
    let rng = &mut fastrand::Rng::with_seed(1);
    for rare in rare {
        let parts: Vec<_> = plain.split('|').chain([rare]).collect();
        let mut text = || (0..rng.usize(..6)).map(|_| rng.choice(&parts).copied().unwrap()).collect::<String>();
        let (words, keys): (Vec<_>, Vec<_>) = (0..1500).map(|_| (text(), text().replace('\u{a0}', ""))).unzip();
        let odd = Value::from_iter(keys.into_iter().zip(words.iter().map(|word| json!([{"a": word}]))));
        let spec = json!({"containers": [{"name": "a", "image": "a:1", "args": words}], "odd": odd});
        let escaped = |c: char| if c < '\u{7f}' || c == '😀' { c.into() } else { format!("\\u{:04x}", u32::from(c)) };
        let pod: String =
            json!({"kind": "Pod", "metadata": {"name": "a"}, "spec": spec}).to_string().chars().map(escaped).collect();

        let imported = sh_with("kubectl staticpod import -", pod).ok();
        let read =
            sh_with("kubectl patch --local -f - --type merge -p '{}' -o json", format!("---\n{imported}")).json();

        let read = &read["spec"]["template"]["spec"];
        let mut pairs = api::items(&read["containers"][0]["args"]).iter().zip(&words);
        assert_eq!(pairs.find(|(read, word)| *read != *word), None);
        assert_eq!(odd.as_object().unwrap().iter().find(|(key, value)| read["odd"][key] != **value), None);
        assert!(*read == spec);
    }
}
