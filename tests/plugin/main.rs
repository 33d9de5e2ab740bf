//! The plugin's commands that need no cluster, and the manual's examples.

mod chart;
mod files;
mod import;
mod lint;
mod manual;
mod rescue;
mod shell;
mod size;
mod upgrade;

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

const SET: &str = r#"apiVersion: staticpod.dev/v1alpha1
kind: StaticPodSet
metadata: {name: web}
spec:
  nodeSelector: {}
  template:
    spec:
      containers:
      - name: web
        image: web:1.2
        readinessProbe: {tcpSocket: {port: 80}}
        volumeMounts: [{name: files, mountPath: /files}]
      volumes:
      - name: files
        configMap:
          name: web
          items: [{key: page, path: page, mode: 0640}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: web, namespace: kube-system}
data:
  page: |
    Grüße
"#;

#[derive(Debug, PartialEq)]
struct Ran {
    code: i32,
    out: String,
    err: String,
}

impl Ran {
    #[track_caller]
    fn json(&self) -> Value {
        assert_eq!(self.code, 0, "{}{}", self.out, self.err);
        serde_json::from_str(&self.out).unwrap()
    }

    #[track_caller]
    fn says(&self, code: i32, words: &str) {
        assert!(self.code == code && format!("{}{}", self.out, self.err).contains(words), "no {words:?} in {self:#?}");
    }
}

/// It finds no cluster.
fn plugin(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubectl-staticpod"));
    command.args(arguments).env_clear().env("KUBECONFIG", "/nonexistent");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

#[track_caller]
fn run(arguments: &[&str], input: impl AsRef<[u8]>) -> Ran {
    let mut child = plugin(arguments).spawn().unwrap();
    _ = child.stdin.take().unwrap().write_all(input.as_ref());
    let output = child.wait_with_output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(!err.contains("panicked"), "{err}");
    Ran { code: output.status.code().unwrap(), out, err }
}

fn render(input: impl AsRef<[u8]>) -> Ran {
    run(&["render", "-", "--node", "one", "--offline", "-o", "json"], input)
}

fn lint(input: impl AsRef<[u8]>) -> Ran {
    run(&["lint", "-"], input)
}

#[track_caller]
fn set_with(from: &str, to: &str) -> String {
    assert!(SET.contains(from));
    SET.replacen(from, to, 1)
}
