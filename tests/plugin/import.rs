use std::fs;

use super::*;

fn pod(command: &[&str]) -> Value {
    let container = json!({"name": "db", "image": "db:1", "command": command, "fieldOfTomorrow": 1});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "db", "namespace": "data"}, "spec": {"containers": [container]}})
}

/// The nodes are n0, n1 and so on.
fn import(pods: &[Value]) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    let save = |(index, pod): (usize, &Value)| {
        let path = folder.path().join(format!("n{index}.yaml"));
        fs::write(&path, pod.to_string().replace('\u{9b}', "\\u009b")).unwrap();
        path.display().to_string()
    };
    let files: Vec<_> = pods.iter().enumerate().map(save).collect();
    run(&["import"].into_iter().chain(files.iter().map(String::as_str)).collect::<Vec<_>>(), "")
}

#[track_caller]
fn renders_back(pods: &[Value]) -> String {
    let imported = import(pods);
    imported.says(0, "StaticPodSet");
    assert_eq!(serde_saphyr::from_str::<Value>(&imported.out).unwrap()["spec"]["existingManifest"], "Adopt");
    for (index, pod) in pods.iter().enumerate() {
        let node = format!("n{index}");
        let command = imported.out.lines().find_map(|line| line.split_once(&format!("--overwrite node {node} ")));
        let pairs = shlex::split(command.map_or("", |(_, pairs)| pairs)).unwrap();
        let mut arguments = vec!["render", "-", "--offline", "-o", "json", "--node", &node];
        arguments.extend(pairs.iter().flat_map(|pair| ["--annotation", pair]));
        let manifest = run(&arguments, &imported.out).json()[0]["text"].take();
        assert_eq!(
            serde_saphyr::from_str::<Value>(manifest.as_str().unwrap()).unwrap()["spec"],
            pod["spec"],
            "{}",
            imported.out
        );
    }
    imported.out
}

#[test]
fn what_differs_by_node_becomes_as_few_values_as_it_can() {
    let set = renders_back(&[
        pod(&["db", "--name=n0", "--ip=10.0.0.1", "--peers=n0=10.0.0.1", "--url=https://10.0.0.1:2379"]),
        pod(&[
            "db",
            "--name=n1",
            "--ip=10.0.0.12",
            "--peers=n0=10.0.0.1,n1=10.0.0.12",
            "--joined",
            "--url=https://10.0.0.12:2379",
        ]),
    ]);
    let set: Value = serde_saphyr::from_str(&set).unwrap();
    let command = json!([
        "db",
        "--name=$(node.name)",
        "--ip=$(node.annotations['db.staticpod.dev/address'])",
        "--peers=$(node.annotations['db.staticpod.dev/peers'])",
        "$(node.annotations['db.staticpod.dev/joined']?)",
        "--url=https://$(node.annotations['db.staticpod.dev/address']):2379",
    ]);
    assert_eq!(set["spec"]["template"]["spec"]["containers"][0]["command"], command);
    assert_eq!(set["spec"]["nodeSelector"]["matchExpressions"][0]["values"], json!(["n0", "n1"]));
}

#[test]
fn text_that_looks_like_something_else_stays_text() {
    let odd =
        ["$(node.name)", "$$(node.ip)", "$(HOME)", "yes", "0644", "1e3", "1:30", "null", " a ", "a\n\nb\n", "é: #'\""];
    renders_back(&[pod(&odd)]);
    renders_back(&[pod(&["--a=it's; `x`", "--b=é"]), pod(&["--a=", "--b=\"ü\""])]);
}

#[test]
fn no_text_of_a_manifest_steers_the_terminal() {
    for word in ["\u{1b}[2J'\\", "\u{9b}2J", "é\u{202e}"] {
        let is_plain = |text: &str| !text.contains(['\u{1b}', '\u{9b}', '\u{202e}']);
        assert!(is_plain(&renders_back(&[pod(&[word]), pod(&[word])])));

        let ran = import(&[pod(&["--a=1"]), pod(&[&format!("--a={word}")])]);
        assert!(is_plain(&ran.out) && is_plain(&ran.err), "{ran:?}");
        if let Some((_, pair)) = ran.out.lines().find_map(|line| line.split_once("--overwrite node n1 ")) {
            let typed = Command::new("bash").args(["-c", &format!("printf %s {pair}")]).output().unwrap().stdout;
            assert!(String::from_utf8(typed).unwrap().ends_with(word));
        } else {
            ran.says(1, "one set cannot express this");
        }
    }
}

#[test]
fn any_two_commands_come_back_whole() {
    let rng = &mut fastrand::Rng::with_seed(1);
    for _ in 0..40 {
        let pods = [(); 2].map(|()| {
            let word = |_| {
                (0..rng.usize(1..4))
                    .map(|_| rng.choice(["--a=", "--b", "n0", "n1", ":", "é", "1", ","]).unwrap())
                    .collect()
            };
            let words: Vec<String> = (0..3).map(word).collect();
            pod(&words.iter().map(String::as_str).collect::<Vec<_>>())
        });
        renders_back(&pods);
    }
}

#[test]
fn what_one_set_cannot_express_is_named_and_no_set_is_made() {
    let mut other = pod(&["db"]);
    (other["spec"]["priority"], other["spec"]["containers"][0]["fieldOfTomorrow"]) = (json!(5), json!(2));
    let ran = import(&[pod(&["db"]), other.clone()]);
    ran.says(1, "n1: spec.containers[0].fieldOfTomorrow\n  n1: spec.priority");
    assert_eq!(ran.out, "");

    // In a node's value, the kubelet would no longer expand it.
    import(&[pod(&["$(A)"]), pod(&["$(B)"])]).says(1, "n0: spec.containers[0].command");
    other["spec"]["serviceAccountName"] = json!("db");
    import(&[other.clone()]).says(1, "serviceAccountName");
    other["metadata"]["name"] = json!("web");
    import(&[pod(&["db"]), other]).says(2, "these are several: db, web");
}
