use super::*;
use crate::api::{StaticPodSet, Values};
use serde_json::json;

fn set(spec: Value) -> StaticPodSet {
    let mut pod = json!({"containers": [{"name": "web", "image": "web:1"}]});
    pod.as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
    let spec = json!({"nodeSelector": {}, "template": {"spec": pod}});
    serde_json::from_value(json!({"metadata": {"name": "web", "uid": "1"}, "spec": spec})).unwrap()
}

fn mounting(volume: Value) -> StaticPodSet {
    let mut volume = volume;
    volume["name"] = json!("files");
    let container =
        json!({"name": "web", "image": "web:1", "volumeMounts": [{"name": "files", "mountPath": "/files"}]});
    set(json!({"containers": [container], "volumes": [volume]}))
}

fn inputs(kind: SourceKind, keys: &[(&str, &str)]) -> Inputs {
    [(
        Source { kind, name: "in".into() },
        keys.iter().map(|(key, text)| (key.to_string(), text.as_bytes().to_vec())).collect(),
    )]
    .into()
}

fn revision(set: &StaticPodSet, inputs: &Inputs) -> Result<Revision, Cause> {
    Revision::new(Snapshot::take(set, inputs)?, &DigestKey::new(b"key"))
}

fn node(name: &str) -> Facts {
    Facts {
        name: name.into(),
        ip: Some("fd00::1".into()),
        labels: [("a.io/zone".into(), "east".into())].into(),
        annotations: [("note".into(), "\"$(HOME) $(node.name)".into()), ("lines".into(), "a\nb".into())].into(),
        allocatable: [("cpu".into(), "300m".into()), ("memory".into(), "1Gi".into())].into(),
    }
}

fn digest(set: &StaticPodSet, inputs: &Inputs, name: &str) -> String {
    revision(set, inputs).unwrap().content_for(&node(name)).unwrap().digest
}

fn refusal(set: &StaticPodSet) -> String {
    revision(set, &Inputs::new()).err().unwrap().message
}

fn with_args(text: &str) -> Result<Value, Cause> {
    let revision = revision(
        &set(json!({"containers": [{"name": "web", "image": "web:1", "args": [text], "workingDir": text}]})),
        &Inputs::new(),
    )?;
    let content = revision.content_for(&node("n1"))?;
    Ok(revision.blueprint.pod(&content.digest, &content.values)["spec"]["containers"][0].take())
}

#[test]
fn per_node_values_are_replaced_and_everything_else_is_left() {
    for (text, expected) in [
        ("$(node.name) $(node.ip) $(node.host):1", "n1 fd00::1 [fd00::1]:1"),
        ("$(node.labels['a.io/zone'])", "east"),
        ("$$(node.name)$(node.name)", "$(node.name)n1"),
        ("$(echo $(node.name)) $$ $(HOME)", "$(echo n1) $$ $(HOME)"),
        ("$(node.js x) $(node.name $(node.labels['']) $(node.", "$(node.js x) $(node.name $(node.labels['']) $(node."),
    ] {
        assert_eq!(with_args(text).unwrap()["args"][0], expected);
    }
}

#[test]
fn an_optional_value_that_is_missing_is_empty_and_alone_takes_its_item_away() {
    let words = ["a", "$(node.labels['none']?)", "$(node.labels['a.io/zone']?)", "b$(node.annotations['none']?)"];
    let revision =
        revision(&set(json!({"containers": [{"name": "web", "image": "web:1", "args": words}]})), &Inputs::new())
            .unwrap();
    let content = revision.content_for(&node("one")).unwrap();
    assert_eq!(revision.blueprint.pod("", &content.values)["spec"]["containers"][0]["args"], json!(["a", "east", "b"]));
}

#[test]
fn a_value_stays_text_where_the_kubelet_would_expand_it() {
    let container = with_args("$(node.annotations['note'])").unwrap();
    assert_eq!(container["args"][0], "\"$$(HOME) $$(node.name)");
    assert_eq!(container["workingDir"], "\"$(HOME) $(node.name)");
}

#[test]
fn a_value_that_is_missing_or_has_a_line_break_blocks_the_node() {
    assert_eq!(
        with_args("$(node.labels['x'])").unwrap_err().message,
        "$(node.labels['x']) is not set; set it on the Node"
    );
    assert!(with_args("$(node.annotations['lines'])").unwrap_err().message.contains("line break"));
}

#[test]
fn any_text_survives_substitution_and_the_manifest() {
    let pieces = [
        "$", "$(node.", "name", ")", "é", "\u{85}", "\u{2028}", "\u{feff}", "\u{7f}", "\"", "\\", "\n", "#", "on",
        "0644", "😀",
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let text: String = (0..rng.usize(..8)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        let pod = json!({"metadata": {"annotations": {}}, "spec": with_args(&text).unwrap()});
        let read: Value = serde_saphyr::from_str(&manifest_text(pod.clone(), "m")).unwrap();
        assert_eq!(read["spec"], pod["spec"], "{text:?}");
        assert!(text.contains("$(node.name)") || pod["spec"]["args"][0] == text, "{text:?}");
    }
}

/// If this fails, upgrading the operator would restart every static pod.
#[test]
fn names_and_digests_never_change() {
    let mut set = mounting(json!({"configMap": {"name": "in"}}));
    set.spec.rendered_volumes = vec!["files".into()];
    let inputs = inputs(SourceKind::ConfigMap, &[("a", "$(node.name)")]);
    assert_eq!(
        (revision(&set, &inputs).unwrap().name.as_str(), digest(&set, &inputs, "n1").as_str()),
        ("web-92822bcece", "c7b5b4c8085fc429")
    );
}

#[test]
fn a_stored_revision_of_format_1_opens() {
    let index = r#"{"format":1,"set":"web","version":"2","renderedVolumes":[],"files":[[{"kind":"Secret","name":"in"},"a"]],
        "template":{"spec":{"containers":[{"name":"web","image":"web:1"}],"volumes":[{"name":"files","secret":{"secretName":"in"}}]}}}"#;
    let open = |index: &str| Snapshot::decode(|key| Some(if key == "file-0" { "text" } else { index }.into()));
    let snapshot = open(index).unwrap();
    assert!(
        snapshot.inputs == inputs(SourceKind::Secret, &[("a", "text")]) && snapshot.version.as_deref() == Some("2")
    );
    assert!(Snapshot::decode(|key| snapshot.encode().remove(key)).unwrap() == snapshot);
    assert!(open(&index.replace(":1,", ":2,")).err().unwrap().message.contains("upgrade the operator"));
}

#[test]
fn a_digest_covers_what_a_node_gets_and_nothing_else() {
    let own_key = json!({"secret": {"secretName": "in", "items": [{"key": "$(node.name).crt", "path": "tls.crt"}]}});
    let (mut set, before) =
        (mounting(own_key), inputs(SourceKind::Secret, &[("n1.crt", "1"), ("n2.crt", "2"), ("other", "3")]));
    let after = inputs(SourceKind::Secret, &[("n1.crt", "1"), ("n2.crt", "changed"), ("other", "changed")]);
    let (first, second) = (digest(&set, &before, "n1"), digest(&set, &before, "n2"));
    (set.spec.version, set.metadata.uid) = (Some("9".into()), Some("2".into()));
    assert!(digest(&set, &after, "n1") == first && digest(&set, &after, "n2") != second);

    let snapshot = Snapshot::take(&set, &before).unwrap();
    assert_eq!(snapshot.inputs.values().flat_map(|keys| keys.keys()).collect::<Vec<_>>(), ["n1.crt", "n2.crt"]);
    let elsewhere = Revision::new(snapshot, &DigestKey::new(b"another cluster")).unwrap();
    assert_ne!(elsewhere.content_for(&node("n1")).unwrap().digest, first);
    assert_eq!(
        elsewhere.content_for(&node("n3")).unwrap_err().message,
        "Secret in has no key n3.crt for this node; add it"
    );
}

#[test]
fn files_take_their_paths_and_modes_as_the_kubelet_gives_them() {
    let sources = json!([
        {"configMap": {"name": "in"}},
        {"configMap": {"name": "in", "items": [{"key": "a", "path": "./x//y", "mode": 0o400}, {"key": "gone", "path": "z"}], "optional": true}},
        {"secret": {"name": "absent", "optional": true}},
    ]);
    let mut set = mounting(json!({"projected": {"defaultMode": 0o600, "sources": sources}}));
    set.spec.template["spec"]["securityContext"] = json!({"fsGroup": 7});
    let revision = revision(&set, &inputs(SourceKind::ConfigMap, &[("a", "$(node.name)")])).unwrap();
    let files = revision.blueprint.files(&Values::new()).unwrap();
    let found: Vec<_> = files.iter().map(|file| (file.path.as_str(), file.mode, &*file.content)).collect();
    assert_eq!(found, [("files/a", 0o640, &b"$(node.name)"[..]), ("files/x/y", 0o440, b"$(node.name)")]);
    let spec = &revision.blueprint.pod("d", &Values::new())["spec"];
    assert_eq!(spec["volumes"][0]["hostPath"]["path"], "/var/lib/static-pod-operator/web/contents/d/volumes/files");
    assert_eq!(spec["containers"][0]["volumeMounts"][0]["readOnly"], true);
}

#[test]
fn what_a_static_pod_cannot_have_is_refused_with_its_path() {
    let container =
        |field: &str, value: Value| set(json!({"containers": [{"name": "web", "image": "web:1", field: value}]}));
    let item = |path: &str| mounting(json!({"configMap": {"name": "in", "items": [{"key": "a", "path": path}]}}));
    for (set, path) in [
        (set(json!({"serviceAccount": "a"})), "serviceAccount:"),
        (set(json!({"imagePullSecrets": [{"name": "a"}]})), "imagePullSecrets:"),
        (set(json!({"restartPolicy": "Never"})), "restartPolicy:"),
        (set(json!({"containers": "web"})), "containers:"),
        (container("envFrom", json!([{}])), "containers[0].envFrom:"),
        (
            container("env", json!([{"valueFrom": {"secretKeyRef": {}}}])),
            "containers[0].env[0].valueFrom.secretKeyRef:",
        ),
        (container("volumeMounts", json!([{"name": "none"}])), "containers[0].volumeMounts[0].name:"),
        (mounting(json!({"persistentVolumeClaim": {}})), "volumes[0].persistentVolumeClaim:"),
        (
            mounting(json!({"projected": {"sources": [{"serviceAccountToken": {}}]}})),
            "volumes[0].projected.sources[0]:",
        ),
        (mounting(json!({"configMap": {"name": "../x"}})), "volumes[0].configMap:"),
        (mounting(json!({"configMap": {"name": "in", "defaultMode": 644}})), "volumes[0].configMap.defaultMode:"),
        (
            mounting(json!({"configMap": {"name": "in"}})),
            "volumes[0].configMap: ConfigMap in is not in namespace kube-system",
        ),
        (item("../x"), "volumes[0].configMap.items[0].path:"),
        (item("/x"), "volumes[0].configMap.items[0].path:"),
    ] {
        assert!(refusal(&set).starts_with(&format!("spec.template.spec.{path}")), "{}", refusal(&set));
    }
    let mut secret = mounting(json!({"secret": {"secretName": "in"}}));
    secret.spec.rendered_volumes = vec!["files".into()];
    assert!(refusal(&secret).starts_with("spec.renderedVolumes[0]"));
}

#[test]
fn no_template_of_any_shape_panics() {
    let sound = mounting(
        json!({"projected": {"sources": [{"configMap": {"name": "in", "items": [{"key": "a", "path": "a"}]}}]}}),
    );
    let places = [
        "",
        "/spec",
        "/spec/containers",
        "/spec/containers/0",
        "/spec/containers/0/volumeMounts",
        "/spec/containers/0/volumeMounts/0",
        "/spec/volumes",
        "/spec/volumes/0",
        "/spec/volumes/0/name",
        "/spec/volumes/0/projected",
        "/spec/volumes/0/projected/sources",
        "/spec/volumes/0/projected/sources/0",
        "/spec/volumes/0/projected/sources/0/configMap/items/0",
    ];
    let mut refused = 0;
    for place in places {
        for junk in [json!(null), json!(1), json!("x"), json!([]), json!([null, 1]), json!({}), json!({"metadata": 1})]
        {
            let mut set = sound.clone();
            *set.spec.template.pointer_mut(place).unwrap() = junk;
            match revision(&set, &inputs(SourceKind::ConfigMap, &[("a", "1")])) {
                Ok(revision) => assert!(revision.blueprint.pod("d", &Values::new())["spec"]["containers"].is_array()),
                Err(_) => refused += 1,
            }
        }
    }
    assert!(refused > 50, "{refused}");
}

#[test]
fn a_revision_past_the_size_of_a_secret_is_refused() {
    let large = inputs(SourceKind::Secret, &[("a", &"x".repeat(1_000_000))]);
    assert_eq!(
        revision(&mounting(json!({"secret": {"secretName": "in"}})), &large).err().unwrap().reason,
        Reason::TooLarge
    );
}

#[test]
fn a_pod_that_cannot_fit_names_the_resource_and_both_amounts() {
    let fits = |spec| {
        let revision = revision(&set(spec), &Inputs::new()).unwrap();
        revision.fits(&node("n1"), &revision.content_for(&node("n1")).unwrap()).map_err(|cause| cause.message)
    };
    let asking = |kind: &str, resource: &str, amount: Value| json!({"name": "c", "image": "i", "resources": {kind: {resource: amount}}});
    let tenth = asking("requests", "cpu", json!(0.1));
    assert_eq!(
        fits(
            json!({"containers": [tenth, tenth, tenth], "initContainers": [asking("requests", "cpu", json!("300m"))]})
        ),
        Ok(())
    );
    let mut sidecar = tenth.clone();
    sidecar["restartPolicy"] = json!("Always");
    assert!(
        fits(json!({"containers": [tenth, tenth, tenth], "initContainers": [sidecar]}))
            .unwrap_err()
            .contains("0.4 of cpu, and the node has 300m")
    );
    assert!(
        fits(json!({"containers": [asking("limits", "memory", json!("1025Mi"))]}))
            .unwrap_err()
            .contains("1025Mi of memory, and the node has 1Gi")
    );
    assert!(fits(json!({"nodeSelector": {"a.io/zone": "west"}})).unwrap_err().contains("a.io/zone=west"));
}

#[test]
fn an_image_with_no_fixed_tag_is_always_pulled() {
    let containers =
        ["a", "b:latest", "c:1", "host:5000/d", "e@sha256:0"].map(|image| json!({"name": "c", "image": image}));
    let revision = revision(&set(json!({"containers": containers})), &Inputs::new()).unwrap();
    let images = revision.images(&revision.content_for(&node("n1")).unwrap());
    assert_eq!(
        images.of_containers.into_iter().filter(|(_, always)| *always).map(|(image, _)| image).collect::<Vec<_>>(),
        ["a", "b:latest", "host:5000/d"]
    );
}
