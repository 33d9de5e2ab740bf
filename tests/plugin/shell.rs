//! The two programs among pipes, terminals and shells.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;

use super::*;

#[test]
fn a_closed_pipe_ends_the_plugin_quietly() {
    for arguments in [&["render", "-", "--node", "one", "--offline"][..], &["lint", "-", "-o", "yaml"]] {
        let mut child = plugin(arguments).spawn().unwrap();
        drop(child.stdout.take());
        child.stdin.take().unwrap().write_all(SET.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(141), vec![]));
    }
}

#[test]
fn text_from_a_file_cannot_steer_a_terminal() {
    let set = set_with("|\n    Grüße", r#""\e[2J\r\u009b""#).replace("web:1.2", r#""\e]0;x\a""#);
    for ran in [lint(&set), run(&["render", "-", "--node", "one", "--offline"], &set)] {
        ran.says(0, "\\u{1b}");
        assert!(!ran.out.contains(['\x1b', '\r', '\u{9b}', '\x07']));
    }
}

#[test]
fn kubectl_is_offered_commands_flags_and_values() {
    let offer = |words: &[&str]| run(&[&["__complete", "--"], words].concat(), "").out;
    assert_eq!(offer(&["re"]), "restart\nretry\nrenew\nresume\nrender\n:4\n");
    assert_eq!(offer(&["undo", "web", "--to-"]), "--to-revision\n:4\n");
    assert_eq!(offer(&["history", "-o", ""]), "json\nyaml\n:4\n");
    assert_eq!(offer(&["lint", ""]), ":0\n");
    run(&["completion", "bash"], "").says(0, "complete -F");
}

#[test]
fn with_no_cluster_the_next_step_is_named() {
    run(&["status"], "").says(2, "set KUBECONFIG");
    run(&["status", "--context", "other"], "").says(2, "no context other");
    run(&["status", "--kubeconfig", "/dev/stdin"], "users: [{name: a, user: {token: hunter2}}\n").says(2, "/dev/stdin");
    assert!(
        !run(&["status", "--kubeconfig", "/dev/stdin"], "users: [{name: a, user: {token: hunter2}}\n")
            .err
            .contains("hunter2")
    );
}

#[test]
fn a_cluster_that_cannot_be_reached_is_reported_with_the_cause() {
    run(&["status", "--kubeconfig", "missing"], "").says(2, "missing: No such file");
    // A port that is ours, and on which nothing listens.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let server = format!("http://{}", closed.local_addr().unwrap());
    run(&["status", "--server", &server], "").says(2, "cannot reach the API: Connection refused");
}

#[test]
fn the_operator_can_log_json() {
    let (silent, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
    let config = json!({"current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": format!("http://{}", silent.local_addr().unwrap())}}]});
    std::fs::write(folder.path().join("config"), config.to_string()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_static-pod-operator"));
    command.args(["run", "--installer-image=a", "--listen=127.0.0.1:0", "--log-format=json"]).env_clear();
    let mut operator = command.env("KUBECONFIG", folder.path().join("config")).stdout(Stdio::piped()).spawn().unwrap();

    let line = BufReader::new(operator.stdout.take().unwrap()).lines().next();
    operator.kill().and_then(|()| operator.wait()).unwrap();

    let line: Value = serde_json::from_str(&line.unwrap().unwrap()).unwrap();
    assert_eq!((&line["level"], &line["message"]), (&json!("INFO"), &json!("starting")));
}
