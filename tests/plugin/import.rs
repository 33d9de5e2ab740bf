use std::fs;

use super::*;

fn pod(command: &[&str]) -> Value {
    let container = json!({"name": "db", "image": "db:1", "command": command, "fieldOfTomorrow": 1});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "db", "namespace": "data"}, "spec": {"containers": [container]}})
}

fn with(mut pod: Value, field: &str, value: Value) -> Value {
    pod["spec"]["containers"][0][field] = value;
    pod
}

fn import_files(files: &[(&str, String)], flags: &[&str]) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    let save = |(name, text): &(&str, String)| {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, text)).unwrap();
        path.display().to_string()
    };
    let paths: Vec<_> = files.iter().map(save).collect();
    let ran = run(&[&["import"], flags, &Vec::from_iter(paths.iter().map(String::as_str))].concat(), "");
    if ran.code == 0 {
        lint(&ran.out).says(0, "0 errors");
    }
    ran
}

/// The nodes are n0, n1 and so on.
fn import(pods: &[Value]) -> Ran {
    import_with(pods, &[])
}

fn import_with(pods: &[Value], flags: &[&str]) -> Ran {
    let text = |pod: &Value| pod.to_string().replace('\u{9b}', "\\u009b");
    import_files(&Vec::from_iter(["n0.yaml", "n1.yaml", "n2.yaml"].into_iter().zip(pods.iter().map(text))), flags)
}

#[track_caller]
fn spec_of(imported: Ran) -> Value {
    imported.says(0, "StaticPodSet");
    serde_saphyr::from_str::<Value>(&imported.out).unwrap()["spec"].take()
}

#[track_caller]
fn container_of(imported: Ran) -> Value {
    spec_of(imported)["template"]["spec"]["containers"][0].take()
}

/// The spec of the pod that this node would get, once it has its annotations.
#[track_caller]
fn rendered(imported: &Ran, index: usize) -> Value {
    let node = format!("n{index}");
    let command = imported.out.lines().find_map(|line| line.split_once(&format!("--overwrite node {node} ")));
    let pairs = shlex::split(command.map_or("", |(_, pairs)| pairs)).unwrap();
    let mut arguments = vec!["render", "-", "--offline", "-o", "json", "--node", &node];
    arguments.extend(pairs.iter().flat_map(|pair| ["--annotation", pair]));
    let manifest = run(&arguments, &imported.out).json()[0]["text"].take();
    serde_saphyr::from_str::<Value>(manifest.as_str().unwrap()).unwrap()["spec"].take()
}

#[track_caller]
fn renders_back(pods: &[Value]) -> String {
    let imported = import(pods);
    imported.says(0, "StaticPodSet");
    assert_eq!(serde_saphyr::from_str::<Value>(&imported.out).unwrap()["spec"]["existingManifest"], "Adopt");
    for (index, pod) in pods.iter().enumerate() {
        assert_eq!(rendered(&imported, index), pod["spec"], "{}", imported.out);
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
    let pods = [pod(&["--a=it's; `x`", "--b=é"]), pod(&["--a=", "--b=\"ü\""])];
    let imported = import_with(&pods, &["--not-secret"]);
    assert_eq!([0, 1].map(|index| rendered(&imported, index)), pods.map(|mut pod| pod["spec"].take()));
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
fn any_two_commands_come_back_whole_but_for_the_order_of_flags_or_their_order_is_named() {
    let rng = &mut fastrand::Rng::with_seed(1);
    let mut whole = 0;
    for _ in 0..60 {
        let commands = [(); 2].map(|()| {
            let part = |rng: &mut fastrand::Rng| rng.choice(["--a=", "--b", "n0", "n1", "/", "é", "1", ","]).unwrap();
            Vec::from_iter((0..3).map(|_| (0..rng.usize(1..4)).map(|_| part(rng)).collect::<String>()))
        });
        let imported =
            import_with(&commands.each_ref().map(|words| with(pod(&[]), "command", json!(words))), &["--not-secret"]);
        if imported.code != 0 {
            imported.says(1, "spec.containers[0].command: the order differs");
            continue;
        }
        for (index, mut words) in commands.into_iter().enumerate() {
            let mut back: Vec<String> =
                serde_json::from_value(rendered(&imported, index)["containers"][0]["command"].take()).unwrap();
            whole += usize::from(back == words);
            for run in
                [&mut back, &mut words].into_iter().flat_map(|words| words.split_mut(|word| !word.starts_with('-')))
            {
                run.sort_by_key(|word| word.split('=').next().map(String::from));
            }
            assert_eq!(back, words);
        }
    }
    assert!(whole > 90, "{whole}");
}

#[test]
fn the_manifests_own_name_and_folder_are_in_the_set() {
    let text = || pod(&["db"]).to_string();
    let path = |names: &[&str], flags: &[&str]| {
        spec_of(import_files(&Vec::from_iter(names.iter().map(|name| (*name, text()))), flags))["manifestPath"].take()
    };
    for (names, wanted) in [
        (&["a/db.yml", "b/db.yml"][..], json!("/etc/kubernetes/manifests/db.yml")),
        (&["a/var/lib/distro/pods/db.yaml", "b/var/lib/distro/pods/db.yaml"], json!("/var/lib/distro/pods/db.yaml")),
        (&["a/etc/kubernetes/manifests/db.yaml", "b/etc/kubernetes/manifests/db.yaml"], Value::Null),
        (&["a/copies/db-pod.yaml", "b/copies/db-pod.yaml"], json!("/etc/kubernetes/manifests/db-pod.yaml")),
        (&["var/lib/distro/pod-manifests/db.manifest"], json!("/var/lib/distro/pod-manifests/db.manifest")),
        (&["var/backups/db.yaml"], Value::Null),
        (&["a.yml", "b.yml"], Value::Null),
    ] {
        assert_eq!(path(names, &[]), wanted, "{names:?}");
        assert_eq!(path(names, &["--manifest-path", "/srv/pods/x.json"]), "/srv/pods/x.json");
    }
    import_files(&[("a/db.yml", text()), ("b/db.yaml", text())], &[]).says(2, "pass --manifest-path");
    import_files(&[("db.yaml", text())], &["--manifest-path", "/etc/kubernetes/manifests"])
        .says(0, "looks like a folder");
    import_files(&[("db (1).yaml", text())], &[]).says(1, "pass --manifest-path");
}

#[test]
fn a_nodes_name_is_in_lower_case_as_its_kubelet_has_it() {
    let files =
        [("Node-A/db.yaml", pod(&["--id=node-a"]).to_string()), ("Node-B/db.yaml", pod(&["--id=node-b"]).to_string())];
    let spec = spec_of(import_files(&files, &[]));
    assert_eq!(spec["nodeSelector"]["matchExpressions"][0]["values"], json!(["node-a", "node-b"]));
    assert_eq!(spec["template"]["spec"]["containers"][0]["command"], json!(["--id=$(node.name)"]));
    import_files(&[("node_a/db.yaml", files[0].1.clone()), files[1].clone()], &[])
        .says(2, "no node can be called node_a");
}

#[test]
fn any_etcd_waits_for_its_manifest_on_an_empty_node() {
    for etcd in [
        pod(&["etcd", "--initial-cluster-state=new"]),
        pod(&["sh", "-c", "set -e\nexec /usr/bin/etcd --config-file=/c"]),
        with(pod(&[]), "image", json!("example.com/hardened-etcd:v3.5")),
    ] {
        let spec = spec_of(import(&[etcd.clone(), etcd]));
        assert_eq!((&spec["existingManifest"], &spec["strategy"]["localFallback"]), (&json!("Require"), &json!(true)));
    }
}

#[test]
fn an_etcd_that_would_drop_its_members_at_its_next_start_is_not_adopted() {
    import(&[pod(&["etcd"]), pod(&["etcd", "--force-new-cluster"])]).says(1, "the etcd of n1 has force-new-cluster");
}

#[test]
fn api_servers_that_each_have_only_their_own_etcd_are_warned_of() {
    let server = |urls: &str| pod(&["kube-apiserver", &format!("--etcd-servers={urls}")]);
    let warns = |pods: &[Value]| import(pods).err.contains("List every member in --etcd-servers");
    let (own, all) = (server("https://127.0.0.1:2379"), server("https://127.0.0.1:2379,https://10.0.0.2:2379"));
    assert_eq!([warns(&[own.clone(), own.clone()]), warns(&[own]), warns(&[all.clone(), all])], [true, false, false]);
}

#[test]
fn nothing_that_looks_secret_goes_onto_a_node_or_the_screen() {
    let variable = |name: &str, value: &str| with(pod(&["db"]), "env", json!([{"name": name, "value": value}]));
    let forms: [&dyn Fn(&str) -> Value; 19] = [
        &|it| variable("LICENSE", &format!("{it:x<8}-11c9-bbc7-bcac-6a3945a69cd9")),
        &|it| variable("PEER_PASSWORD", it),
        &|it| variable("apiKey", it),
        &|it| variable("bgp_peerpass", it),
        &|it| variable("bgp_peers", &format!("10.0.1.1:65000:{it}:false")),
        &|it| variable("ACCESS_KEY", &format!("/{it}/K7MDENG")),
        &|it| variable("X", &format!("{it}A1")),
        &|it| pod(&["curl", "-u", &format!("admin:{it}")]),
        &|it| pod(&["mysql", &format!("-p{it}1")]),
        &|it| pod(&["db", "--masterauth", it]),
        &|it| pod(&["sh", "-c", &format!("curl -H \"Authorization: Bearer {it}\"")]),
        &|it| pod(&["sh", "-c", &format!("db --password \\\n  \"{it}\"")]),
        &|it| variable("URL", &format!("postgres://db:{it}@db/x")),
        &|it| variable("SEED", &format!("{it}Zm9vYmFyMTIzNDU2")),
        &|it| pod(&["db", &format!("--token={it}")]),
        &|it| pod(&["db", "--requirepass", it]),
        &|it| pod(&["db", &format!("--options=a=1,password={it}")]),
        &|it| pod(&["sh", "-c", &format!("export SECRET='{it}'\nexec db")]),
        &|it| pod(&["sh", "-c", &format!("db --auth-pass {it} --fast")]),
    ];
    for form in forms {
        let ran = import(&["hunter", "gatherer"].map(form));
        ran.says(1, "looks secret, and every kubelet could read it on a Node. Take it out of these files, and mount it from a Secret");
        assert!(ran.out.is_empty() && !ran.err.contains("hunter"), "{ran:?}");
    }
    import(&[pod(&["db", "--password=hunter"]), pod(&["db"])]).says(1, "--password differs by node and looks secret");

    let harmless: [&dyn Fn(&str) -> Value; 9] = [
        &|it| pod(&["db", &format!("--key-file={it}.key"), &format!("--tls-key=/pki/{it}.key")]),
        &|it| pod(&["sh", "-c", &format!("db --auth=true --zone={it}")]),
        &|it| variable("FILE_HASH", &format!("{it}0123456789abcdef")),
        &|it| variable("cfg-checksum", &format!("{it}0123456789abcdef")),
        &|it| variable("secrets-version", it),
        &|it| pod(&["db", &format!("--hostname-override=i-{it}0123456789abcdef")]),
        &|it| pod(&["db", &format!("--token-auth={}", it == "east")]),
        &|it| with(pod(&["db"]), "image", json!(format!("db:1-{it}"))),
        &|it| variable("PEER", &format!("https://db@{it}:80")),
    ];
    for form in harmless {
        assert!(!lint(renders_back(&["east", "west"].map(form))).out.contains("secret"));
    }
}

#[test]
fn a_word_with_no_name_goes_onto_a_node_only_if_it_is_plainly_public_or_is_said_to_be() {
    let script = |text: String| pod(&["sh", "-c", &text]);
    let unnamed: [&dyn Fn(&str) -> Value; 7] = [
        &|it| pod(&["redis-cli", "-a", it]),
        &|it| pod(&["login", "admin", it]),
        &|it| pod(&["db", "--password", &format!("-{it}")]),
        &|it| script(format!("redis-cli -a '{it}' ping")),
        &|it| script(format!("echo {it} >/etc/password")),
        &|it| script(format!("db --password \"my {it}\"")),
        &|it| script(format!("db --zone=a{}", if it == "hunter" { " -w hunter" } else { "" })),
    ];
    for form in unnamed {
        let pods = ["hunter", "gatherer"].map(form);
        let ran = import(&pods);
        ran.says(1, "has no name to show that it is no secret");
        assert!(ran.out.is_empty() && !ran.err.contains("hunter") && ran.err.contains("pass --not-secret"), "{ran:?}");
        assert_eq!(rendered(&import_with(&pods, &["--not-secret"]), 1), pods[1]["spec"]);
    }

    for values in [["10.0.0.1", "::2"], ["/a/b", "/a/c"], ["80", "81"], ["n0", "n1"], ["http://a", "http://b"]] {
        renders_back(&values.map(|it| pod(&["db", "-a", it])));
        renders_back(&values.map(|it| script(format!("db {it}; true"))));
    }
    for form in ["db --zone ?", "ZONE='?' db", r#"echo '{"zone": "?"}'"#] {
        renders_back(&["east", "west"].map(|it| script(form.replace('?', it))));
    }
    renders_back(&[script("db --fast".into()), script("db --fast --zone east -v".into())]);
}

#[test]
fn flags_and_variables_are_matched_by_name_unless_their_order_matters() {
    let ran =
        import(&[pod(&["db", "--a=1", "--b", "--id=n0", "-v=2"]), pod(&["db", "-v=2", "--id=n1", "--a=1", "--b"])]);
    assert_eq!(container_of(ran)["command"], json!(["db", "--a=1", "--b", "--id=$(node.name)", "-v=2"]));
    let ran = import(&[pod(&["db", "--a", "1", "--id", "n0"]), pod(&["db", "--id", "n1", "--a", "1"])]);
    assert_eq!(container_of(ran)["command"], json!(["db", "--a", "1", "--id", "$(node.name)"]));
    for (one, other) in [
        (["--a=1", "run", "--b=2"], ["--b=2", "run", "--a=1"]),
        (["db", "--a=1", "--a=2"], ["db", "--a=2", "--a=1"]),
        (["--", "--a=1", "--b=2"], ["--", "--b=2", "--a=1"]),
        (["cp", "from", "to"], ["cp", "to", "from"]),
    ] {
        import(&[pod(&one), pod(&other)]).says(1, "spec.containers[0].command: the order differs, and may matter");
    }

    let env = |pairs: &[(&str, &str)]| {
        with(pod(&["db"]), "env", pairs.iter().map(|(name, value)| json!({"name": name, "value": value})).collect())
    };
    let ran = import(&[env(&[("A", "1"), ("ID", "n0")]), env(&[("ID", "n1"), ("A", "1")])]);
    assert_eq!(container_of(ran)["env"], json!([{"name": "A", "value": "1"}, {"name": "ID", "value": "$(node.name)"}]));
    import(&[env(&[("A", "1"), ("B", "$(A)")]), env(&[("B", "$(A)"), ("A", "1")])]).says(1, "env: the order differs");
    import(&[env(&[("A", "1")]), env(&[("B", "1")])]).says(1, "spec.containers[0].env: only some nodes have A, B");
}

#[test]
fn an_address_stays_whole() {
    let at = |ip: &str| pod(&[&format!("--listen=https://[{ip}]:2379"), &format!("--addr={ip}")]);
    let set = renders_back(&[at("2001:db8::11"), at("2001:db8:0:1::12")]);
    assert!(set.contains("node n0 'db.staticpod.dev/address=2001:db8::11'\n"), "{set}");
}

#[test]
fn the_words_in_which_a_script_differs_become_values() {
    let script = |node: &str, zone: &str| {
        pod(&["sh", "-c", &format!("echo \"$ADDR_{node}\"\nexec db --zone {zone} $(A{zone})\n")])
    };
    let set = renders_back(&[script("one", "east"), script("two", "west")]);
    assert!(set.contains("echo \"$ADDR_$(node.annotations['db.staticpod.dev/value'])\"\n"), "{set}");
    renders_back(&[pod(&["sh", "-c", "echo $ETH0"]), pod(&["sh", "-c", "echo $ETH1"])]);
    import(&[pod(&["a\nb"]), pod(&["a\nb\nc"])]).says(1, "spec.containers[0].command: the number of lines differs");
}

#[test]
fn an_empty_field_equals_none() {
    let ran = import(&[with(pod(&["db"]), "resources", json!({"limits": {}})), with(pod(&["db"]), "env", json!([]))]);
    assert_eq!(container_of(ran), pod(&["db"])["spec"]["containers"][0]);
}

#[test]
fn what_others_added_to_a_mirror_pod_is_left_out_or_warned_of() {
    let mirror = |node: &str| {
        let mut pod = pod(&["db"]);
        pod["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": node, "own": "kept",
            "cni.projectcalico.org/podIP": node, "kubernetes.io/limit-ranger": "set memory limit"});
        pod["metadata"]["labels"] = json!({"topology.kubernetes.io/zone": node});
        (pod["metadata"]["name"], pod["spec"]["nodeName"]) = (json!(format!("db-{node}")), json!(node));
        pod
    };
    let ran = import(&["east", "west"].map(mirror));
    ran.says(0, "warning: a LimitRange has added");
    ran.says(0, "note: metadata.annotations.cni.projectcalico.org/podIP is left out");
    assert_eq!(spec_of(ran)["template"]["metadata"], json!({"namespace": "data", "annotations": {"own": "kept"}}));
}

#[test]
fn what_lint_would_refuse_is_named_in_the_manifest() {
    let manifest = "kind: Pod\nmetadata:\n  name: db\n  annotations:\n    note: a\nspec:\n  containers:\n  - name: db\n    image: db:1\n    args:\n    - --prefix=corp\n";
    let changed = |from, to| import_files(&[("db.yaml", manifest.replace(from, to))], &[]);
    changed("corp", "corp:")
        .says(1, "db.yaml:11: spec.containers[0].args[0]: must be a string, and a colon at its end");
    changed("note: a", "note:").says(1, "db.yaml:5: metadata.annotations.note: has no value");
    assert_eq!(container_of(changed("--prefix=corp", "4e56789"))["args"], json!(["4e56789"]));
    changed("--prefix=corp", ".inf").says(2, "db.yaml:11: JSON has no such number");
}

#[test]
fn what_one_set_cannot_express_is_named_and_no_set_is_made() {
    let mut other = pod(&["db"]);
    (other["spec"]["priority"], other["spec"]["containers"][0]["fieldOfTomorrow"]) = (json!(5), json!(2));
    let ran = import(&[pod(&["db"]), other.clone()]);
    ran.says(1, "n1: spec.containers[0].fieldOfTomorrow\n  n1: spec.priority");
    assert_eq!(ran.out, "");

    // In a node's value, the kubelet would no longer expand it.
    import(&[pod(&["$(A)"]), pod(&["$(B)/$(C)"])]).says(1, "n0: spec.containers[0].command");
    other["spec"]["serviceAccountName"] = json!("db");
    import(&[other.clone()]).says(1, "serviceAccountName");
    other["metadata"]["name"] = json!("web");
    import(&[pod(&["db"]), other]).says(2, "these are several: db, web");
}
