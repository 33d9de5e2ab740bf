use super::*;

#[test]
fn a_sound_set_has_no_finding() {
    assert_eq!(run(&["lint", "-", "-o", "json"], SET).json(), json!([]));
}

#[test]
fn an_error_has_its_line_and_its_field() {
    let in_spec = |field: &str| set_with("  template:", &format!("  {field}\n  template:"));
    for (input, message) in [
        (in_spec("minReadySecond: 1"), ":6: error: spec.minReadySecond: is not a field"),
        (in_spec("version: 1.10"), ":6: error: spec.version: must be a string; quote it"),
        (in_spec("nodeTimeoutSeconds: 0"), ":6: error: spec.nodeTimeoutSeconds: must be at least 1"),
        (in_spec("existingManifest: adopt"), ":6: error: spec.existingManifest: must be one of Refuse, Adopt, Require"),
        (in_spec("strategy: {maxUnavailable: 0%}"), ":6: error: spec.strategy.maxUnavailable must be at least 1"),
        (set_with("  nodeSelector: {}\n", ""), ":4: error: spec.nodeSelector: is required"),
        (
            set_with("{port: 80}}", "{port: 80}, periodSeconds: '1'}"),
            ":11: error: spec.template.spec.containers[0].readinessProbe.periodSeconds",
        ),
        (
            set_with("[{name: files", "[{name: other"),
            ":12: error: spec.template.spec.containers[0].volumeMounts[0].name",
        ),
        (
            set_with("key: page", "key: other"),
            ":15: error: spec.template.spec.volumes[0].configMap: ConfigMap web has no key other",
        ),
        (set_with("StaticPodSet", "StaticPodset"), ":2: error: kind: must be StaticPodSet"),
        (String::new(), "error: there is no StaticPodSet here"),
    ] {
        lint(input).says(1, message);
    }
}

#[test]
fn advice_is_a_warning_and_leaves_the_exit_code_alone() {
    for (input, message) in [
        (
            set_with("readinessProbe", "livenessProbe"),
            ":9: warning: spec.template.spec.containers[0]: has no readinessProbe",
        ),
        (
            set_with("web:1.2", "web:latest"),
            ":10: warning: spec.template.spec.containers[0].image: web:latest has a mutable tag",
        ),
        (set_with("web:1.2", "registry:5000/web"), "mutable tag"),
        (
            set_with("web:1.2", "etcd:3.6.5-0")
                .replace("  template:", "  strategy: {localFallback: false}\n  template:"),
            "warning: spec.strategy.localFallback: is false",
        ),
        (
            set_with("web:1.2", "kube-scheduler:build-7"),
            "warning: spec.version: the version of kube-scheduler is unknown",
        ),
        (set_with("  template:", "  snapshots: {keep: 2}\n  template:"), "warning: spec.snapshots: has no effect"),
        (
            set_with("        image:", "        imagePulPolicy: Never\n        image:"),
            ":10: warning: spec.template.spec.containers[0].imagePulPolicy",
        ),
        (set_with(", namespace: kube-system", ""), "ConfigMap web is in namespace default, and the pod in kube-system"),
        (
            set_with("name: web, namespace", "name: other, namespace"),
            "note: spec.template.spec.volumes: ConfigMap web is not in these files",
        ),
    ] {
        lint(input).says(0, message);
    }
    lint(set_with("web:1.2", "web:latest@sha256:abc")).says(0, "0 errors, 0 warnings");
}

#[test]
fn a_flag_that_names_a_file_which_no_mount_provides_is_a_warning() {
    let with = |args: Value| lint(set_with("        image:", &format!("        args: {args}\n        image:")));
    for (args, message) in [
        (json!(["--audit-policy-file=/etc/audit"]), "--audit-policy-file names /etc/audit, which no mount provides"),
        (json!(["-f", "/files-2/web.cfg"]), "-f names /files-2/web.cfg, which no mount provides"),
        (json!(["--config=/files/pgae"]), "and the volume files has no such file"),
    ] {
        with(args).says(0, message);
    }
    let fine = json!(["--config=/files/page", "--log-file=/a/web.json", "--root=/srv", "--key=/$(node.name).key"]);
    with(fine).says(0, "0 errors, 0 warnings");
}

#[test]
fn a_check_that_cannot_run_is_an_error() {
    let with = |checks: &str| lint(set_with("  template:", &format!("  checks: [{checks}]\n  template:")));
    with("{name: a, when: Before, command: [a], container: other}").says(1, "spec.checks[0].container");
    with("{name: a, when: before, command: [a]}").says(1, "spec.checks[0].when: must be one of Before, After");
    with("{name: a, when: After, command: [$(node.IP)]}")
        .says(0, "warning: spec.checks[0].command[0]: $(node.IP) is no");
    with("{name: a, when: After, command: []}").says(1, "spec.checks[0].command");
    with("{name: a, when: After, command: [a], container: web}").says(0, "0 errors, 0 warnings");
}

#[test]
fn what_is_probably_mistyped_is_a_warning_with_the_right_form() {
    for (written, meant) in [
        ("$(node.hostname)", "$(node.name)"),
        ("$(node.IP)", "$(node.ip)"),
        ("$(Node.name)", "$(node.name)"),
        ("$( node.host )", "$(node.host)"),
        ("$(node.labels[\"zone\"])", "$(node.labels['zone'])"),
        ("$(node.annotation.a/b?)", "$(node.annotations['a/b']?)"),
        ("$(node.name", "$(node.name)"),
    ] {
        let ran = lint(set_with("        image:", &format!("        args: {}\n        image:", json!([written]))));
        ran.says(0, &format!(":10: warning: spec.template.spec.containers[0].args[0]: {written} is no per-node value"));
        ran.says(0, &format!("did you mean {meant}?"));
    }
    let in_template = |field: &str| set_with("    spec:\n", &format!("    {field}\n    spec:\n"));
    let in_pod = |field: &str| set_with("      volumes:", &format!("      {field}\n      volumes:"));
    let rendered = set_with("  template:", "  renderedVolumes: [files]\n  template:");
    for (input, message) in [
        (in_template("metadata: {namepsace: edge}"), ":7: warning: spec.template.metadata.namepsace: is ignored"),
        (in_pod("priority: 2000001000"), ":13: warning: spec.template.spec.priority: the API refuses"),
        (in_pod("hostname: $(node.annotations['web.staticpod.dev/peer-password'])"), "looks secret"),
        (rendered.replace("Grüße", "$(node.addr)"), "line 1 of ConfigMap web/page has a mistyped per-node value"),
    ] {
        lint(input).says(0, message);
    }
    lint(in_pod("hostname: $$(node.x) $(NODE_NAME) $(node -v) $(node.labels['a']?)")).says(0, "0 errors, 0 warnings");
}

#[test]
fn what_kubernetes_1_35_allows_passes_unless_a_container_could_stop_for_good() {
    let with = |container: &str| {
        let volumes = "      hostnameOverride: a\n      volumes:\n      - {name: data, image: {reference: 'data:1'}}\n      - {name: own, projected: {sources: [{downwardAPI: {}}]}}";
        set_with("      volumes:", volumes)
            .replace("        image: web", &format!("        {container}\n        image: web"))
    };
    for fine in [
        "env: [{name: A, valueFrom: {fileKeyRef: {volumeName: data, path: a, key: A}}}]",
        "restartPolicy: Always\n        restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [1]}}]",
    ] {
        lint(with(fine)).says(0, "0 errors, 0 warnings");
    }
    for policy in ["Never", "OnFailure"] {
        lint(with(&format!("restartPolicy: {policy}")))
            .says(1, "containers[0].restartPolicy: the container could stop for good");
    }
    lint(with("tty: true").replace("data:1", "data")).says(0, "volumes[0].image.reference: data has a mutable tag");
}

#[test]
fn each_of_two_sets_with_one_name_is_checked() {
    lint(format!("{}---\n{SET}", set_with("web:1.2", "web"))).says(0, "mutable tag");
}
