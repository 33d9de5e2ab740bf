//! The programs that a user runs, pointed at the lab.

use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use super::lab::LAB_DIR;
use super::{Observed, Value};

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    #[track_caller]
    pub fn says(self, code: i32, words: &[&str]) -> Self {
        let said = format!("{}{}", self.out, self.err);
        assert!(
            self.code == code && words.iter().all(|word| said.contains(word)),
            "wanted {code} and {words:?}, got {}:\n{said}",
            self.code
        );
        self
    }

    #[track_caller]
    pub fn ok(self) -> String {
        self.says(0, &[]).out
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{self:#?}"))
    }

    /// Runs the command that this one suggested.
    #[track_caller]
    pub fn follow(&self, word: &str) -> Self {
        let suggested =
            self.out.lines().map(str::trim).rfind(|line| line.starts_with("kubectl ") && line.contains(word));
        sh(suggested.unwrap_or_else(|| panic!("no command with {word} in {self:#?}"))).says(0, &[])
    }
}

/// Ended when it is dropped.
pub struct Running(Option<Child>);

impl Running {
    pub fn end(mut self) -> Ran {
        let output = self.0.take().unwrap().wait_with_output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ran { code: output.status.code().unwrap_or(-1), out, err }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(|child| _ = child.kill().and_then(|()| child.wait()));
    }
}

/// A shell in the repository, with the plugin installed.
pub fn start(script: &str, input: &str) -> Running {
    let programs = Path::new(env!("CARGO_BIN_EXE_kubectl-staticpod")).parent().unwrap();
    let mut command = Command::new("bash");
    command.args(["-o", "pipefail", "-ec", script]).current_dir(env!("CARGO_MANIFEST_DIR"));
    command.env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()));
    command.env("KUBECONFIG", LAB_DIR.join("admin.conf")).env("KUBECACHEDIR", LAB_DIR.join("kubectl-cache"));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut pipe, input) = (child.stdin.take().unwrap(), input.to_owned());
    std::thread::spawn(move || pipe.write_all(input.as_bytes()));
    Running(Some(child))
}

pub fn sh(script: &str) -> Ran {
    start(script, "").end()
}

pub fn sh_with(script: &str, input: impl ToString) -> Ran {
    start(script, &input.to_string()).end()
}

/// The first block of a page of the manual that holds these words.
pub fn from_the_manual(page: &str, words: &str) -> String {
    let page = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(page)).unwrap();
    let block = page.split("```").skip(1).step_by(2).find(|block| block.contains(words)).unwrap();
    block.split_once('\n').unwrap().1.to_owned()
}

impl Observed {
    pub fn plugin(&self, verb: &str, rest: &str) -> Ran {
        sh(&format!("kubectl staticpod {verb} {} {rest}", self.name))
    }

    pub fn followed(&self) -> Ran {
        self.plugin("status", "--timeout 150s")
    }
}
