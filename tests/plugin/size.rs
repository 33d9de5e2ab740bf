//! Large inputs: time grows no faster than they do, and no node gets more than the limit.

use std::time::Duration;

use super::*;

/// Of the process alone, so that a busy machine does not count.
fn processor_time(arguments: &[&str], files: &[String]) -> Duration {
    let folder = tempfile::tempdir().unwrap();
    let names: Vec<_> = (0..files.len()).map(|index| format!("n{index}.yaml")).collect();
    names.iter().zip(files).for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    let mut command = Command::new("bash");
    command.args(["-c", r#"TIMEFORMAT='%U %S'; time "$@" &>/dev/null"#, "-", env!("CARGO_BIN_EXE_kubectl-staticpod")]);
    let output = command.args(arguments).args(names).current_dir(&folder).env("LC_ALL", "C").output().unwrap();
    assert!(output.status.success(), "{arguments:?}");
    let times = String::from_utf8(output.stderr).unwrap();
    Duration::from_secs_f64(times.split_whitespace().map(|time| time.parse::<f64>().unwrap()).sum())
}

#[track_caller]
fn grows_with_the_input(arguments: &[&str], files: impl Fn(usize) -> Vec<String>) {
    let [small, large] = [4_000, 32_000].map(|size| processor_time(arguments, &files(size)));
    assert!(large < small * 20, "eight times the input took {large:?} against {small:?}");
}

#[test]
fn import_takes_time_in_step_with_the_flags() {
    grows_with_the_input(&["import"], |size| {
        let pod = |flags: Vec<String>| json!({"kind": "Pod", "metadata": {"name": "a"}, "spec": {"containers": [{"name": "a", "image": "a:1", "args": flags}]}});
        let flags = || (0..size).map(|index| format!("--f{index}=1"));
        vec![pod(flags().collect()).to_string(), pod(flags().rev().collect()).to_string()]
    });
}

#[test]
fn lint_takes_time_in_step_with_the_unknown_fields() {
    grows_with_the_input(&["lint"], |size| {
        let fields: String = (0..size).map(|index| format!("      field{index}: 1\n")).collect();
        vec![set_with("      volumes:", &format!("{fields}      volumes:"))]
    });
}

#[test]
fn the_limit_counts_what_a_node_would_get() {
    let items: Vec<_> = (0..3000).map(|index| json!({"key": "page", "path": index.to_string()})).collect();
    let often = set_with("[{key: page, path: page, mode: 0640}]", &json!(items).to_string())
        .replace("Grüße", &"x".repeat(500_000));
    lint(&often).says(1, "spec.template.spec.volumes: a node would get 1500303000 bytes, and the limit is 10000000");
    render(&often).says(2, "the limit is 10000000");

    let rendered = set_with("  template:", "  renderedVolumes: [files]\n  template:");
    let rendered = rendered.replace("Grüße", &"$(node.labels['a'])".repeat(40_000));
    let label = format!("a={}", "x".repeat(4000));
    run(&["render", "-", "--node", "one", "--offline", "--label", &label], rendered).says(2, "the limit is 10000000");
}
