//! What `status` can tell a person to do, and the command for it.

#[derive(Clone, Debug, PartialEq)]
pub enum Remedy {
    Undo,
    Unpin,
    Resume,
    /// Let a canary's revision go to the other nodes.
    Promote,
    Edit,
    Retry(Option<String>),
    Restart(String),
    Overwrite(String),
    Skip(String),
    Unskip(String),
    Uncordon(String),
}

impl Remedy {
    /// `flags` say how to find the cluster.
    pub fn command(&self, set: &str, flags: &str) -> String {
        let plugin = |verb: &str, rest: &str| format!("kubectl staticpod {verb} {set}{rest}{flags}");
        let patch = |spec: &str| format!(r#"kubectl patch sps {set} --type merge -p '{{"spec":{spec}}}'{flags}"#);
        match self {
            Self::Undo => plugin("undo", ""),
            Self::Unpin => patch(r#"{"pinnedRevision":null}"#),
            Self::Resume => plugin("resume", ""),
            Self::Promote => patch(r#"{"strategy":{"maxUpdatedNodes":null}}"#),
            Self::Edit => format!("kubectl edit sps {set}{flags}"),
            Self::Retry(None) => plugin("retry", ""),
            Self::Retry(Some(node)) => plugin("retry", &format!(" --node {node}")),
            Self::Restart(node) => plugin("restart", &format!(" --node {node}")),
            Self::Overwrite(node) => plugin("overwrite", &format!(" --node {node}")),
            Self::Skip(node) => plugin("skip", &format!(" {node}")),
            Self::Unskip(node) => plugin("unskip", &format!(" {node}")),
            Self::Uncordon(node) => format!("kubectl uncordon {node}{flags}"),
        }
    }
}
