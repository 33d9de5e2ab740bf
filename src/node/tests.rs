//! The installer on a real file system. The simulator interrupts it.

use super::{
    Disk, Supplies, carry_out,
    host::Host,
    ledger::{short, sum},
    rewrite,
};
use crate::{
    api::{Blocker, Contact, Content, Fence, Found, Goal, Order, Permit, Place, Report, Values},
    revision::{Blueprint, Snapshot, Source, SourceKind},
};
use serde_json::json;
use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::PathBuf,
};

const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: web\n  namespace: kube-system\n";

fn order(number: i64, goal: Goal, theirs: Option<String>) -> Order {
    let (set, namespace, manifest_path) = ("web".into(), "kube-system".into(), "/manifests/web.yaml".into());
    Order {
        place: Place { set, namespace, manifest_path },
        contact: Contact::Known,
        fence: Fence { number, id: format!("id{number}") },
        goal,
        over: Permit { absent: true, ours: true, deleted: true, theirs },
        replaces: None,
        live: None,
        fallback: None,
        nudge: None,
        failed_on: None,
    }
}

struct Machine {
    root: tempfile::TempDir,
    image: &'static str,
}

impl Machine {
    fn new() -> Self {
        let machine = Self { root: tempfile::tempdir().unwrap(), image: "web:1" };
        [machine.home(""), machine.manifests("")].iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
        machine
    }

    fn home(&self, path: &str) -> PathBuf {
        self.root.path().join("var/lib/static-pod-operator/web").join(path)
    }

    fn manifests(&self, name: &str) -> PathBuf {
        self.root.path().join("manifests").join(name)
    }

    /// It may write over whatever is there.
    fn carry_out(&self, number: i64, goal: Goal) -> Report {
        let mut host = Host { root: self.root.path().into() };
        let theirs = sum(host.entry("/manifests/web.yaml".as_ref()).unwrap().as_ref()).map(|sum| short(&sum));
        let volume = json!({"name": "tls", "secret": {"secretName": "tls", "items": [{"key": "key", "path": "a/key", "mode": 0o400}]}});
        let template = json!({"spec": {"containers": [{"name": "web", "image": self.image}], "volumes": [volume]}});
        let inputs = [(
            Source { kind: SourceKind::Secret, name: "tls".into() },
            [("key".into(), number.to_string().into_bytes())].into(),
        )]
        .into();
        let blueprint =
            Blueprint::new(Snapshot { set: "web".into(), template, inputs, ..Snapshot::default() }).unwrap();
        let order = order(number, goal, theirs);
        carry_out(&mut host, &order, Supplies { revision: Some(&blueprint), ..Supplies::default() })
    }

    fn install(&self, number: i64) -> Report {
        self.carry_out(
            number,
            Goal::Install {
                revision: "web-1".into(),
                content: Content { digest: format!("d{number}"), values: Values::new() },
                live: None,
                restart: false,
            },
        )
    }
}

/// What was found, and what forbade a write.
fn seen(report: Report) -> (Found, Option<Blocker>) {
    let Report::Done(survey) = report else { panic!("{report:?}") };
    (survey.found, survey.blocker)
}

fn installed(number: i64) -> (Found, Option<Blocker>) {
    (Found::Ours { digest: format!("d{number}"), marker: format!("id{number}") }, None)
}

#[test]
fn an_install_leaves_private_files_a_stable_path_and_nothing_else_for_the_kubelet() {
    let machine = Machine::new();
    assert_eq!(seen(machine.install(1)), installed(1));
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(
        [machine.home(""), machine.manifests("web.yaml"), machine.home("current/tls/a/key")].map(mode),
        [0o700, 0o600, 0o400]
    );
    assert_eq!(fs::read_dir(machine.manifests("")).unwrap().count(), 1);
    machine.install(2);
    assert_eq!(fs::read_to_string(machine.home("current/tls/a/key")).unwrap(), "2");
}

#[test]
fn the_same_attempt_again_changes_nothing_and_an_older_one_is_refused() {
    let machine = Machine::new();
    machine.install(5);
    let inodes =
        || [machine.manifests("web.yaml"), machine.home("state.json")].map(|path| fs::metadata(path).unwrap().ino());
    let before = inodes();
    assert_eq!((seen(machine.install(5)), machine.install(4)), (installed(5), Report::Fenced(5)));
    assert_eq!(inodes(), before);
    fs::remove_file(machine.manifests("web.yaml")).unwrap();
    assert_eq!(seen(machine.install(5)), (Found::Deleted, None));
}

#[test]
fn a_file_that_declares_the_same_pod_is_found_however_it_was_saved() {
    let utf16: Vec<u8> = format!("\u{feff}{POD}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let json = r#"{"kind":"Pod","metadata":{"name":"web","namespace":"kube-system"}}"#;
    let texts = [
        POD.into(),
        POD.replace('\n', "\r\n"),
        format!("\u{feff}{POD}"),
        format!("# a copy\n---\n{POD}---\nbroken: [\n"),
        format!("{POD}kind: Pod\n"),
        format!("{POD}spec: {{a: &x [0644, .inf, on], b: *x, 1: 2}}\n"),
        json.into(),
        json.replace(',', ",\n\t"),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let machine = Machine::new();
        fs::write(machine.manifests("web.yaml.bak"), &bytes).unwrap();
        let expected = (Found::Absent, Some(Blocker::Duplicate("/manifests/web.yaml.bak".into())));
        assert_eq!(seen(machine.install(1)), expected, "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn files_that_the_kubelet_ignores_or_that_declare_other_pods_are_no_obstacle() {
    let machine = Machine::new();
    fs::create_dir(machine.manifests("folder")).unwrap();
    for (name, target) in [("loop", "loop"), ("dangling", "nowhere")] {
        std::os::unix::fs::symlink(target, machine.manifests(name)).unwrap();
    }
    fs::write(machine.manifests("binary"), [0xff, 0, 0x80]).unwrap();
    for (name, text) in [
        (".web.yaml.swp", POD),
        ("empty", ""),
        ("default.yaml", "metadata: {name: web}"),
        ("deep", &"[".repeat(100_000)),
    ] {
        fs::write(machine.manifests(name), text).unwrap();
    }
    assert_eq!(seen(machine.install(1)), installed(1));
}

#[test]
fn another_pod_at_our_path_is_never_adopted() {
    let machine = Machine::new();
    fs::write(machine.manifests("web.yaml"), POD.replace("web", "etcd")).unwrap();
    assert!(matches!(seen(machine.install(1)), (Found::Foreign { .. }, Some(Blocker::OtherPod))));
}

#[test]
fn the_last_five_edits_are_saved() {
    let machine = Machine::new();
    for number in 1..9 {
        machine.install(number);
        fs::write(machine.manifests("web.yaml"), format!("edit {number}")).unwrap();
    }
    assert_eq!(fs::read_dir(machine.home("saved")).unwrap().count(), 5);
    assert_eq!(fs::read_to_string(machine.home("saved/edited-8.yaml")).unwrap(), "edit 7");
}

#[test]
fn a_state_file_of_format_1_opens_and_a_later_or_damaged_one_stops_the_installer() {
    let machine = Machine::new();
    let sum = "2d711642b726b04401627ca9fbac32f5c8530fb1903cc4db02258717921a4881";
    let state = format!(
        r#"{{"format":1,"fence":{{"number":3,"id":"id3"}},"installed":{{"sum":"{sum}","digest":"d3","marker":"id3"}},"swap":null}}"#
    );
    fs::write(machine.manifests("web.yaml"), "x").unwrap();
    let inspect = |state: &str| {
        fs::write(machine.home("state.json"), state).map(|()| machine.carry_out(4, Goal::Inspect)).unwrap()
    };
    assert_eq!(seen(inspect(&state)), installed(3));
    assert!(
        matches!(inspect(&state.replace("\"format\":1", "\"format\":3")), Report::Failed(why) if why.contains("later release"))
    );
    assert!(matches!(inspect("{"), Report::Failed(why) if why.contains("state.json is damaged")));
}

#[test]
fn a_manifest_is_written_again_only_once_if_the_kubelet_may_hang_without_its_pod() {
    for (image, again) in [("web:1", true), ("kube-apiserver:1", true), ("etcd:3", false), ("keepalived:2", false)] {
        let machine = Machine { image, ..Machine::new() };
        machine.install(1);
        let mut host = Host { root: machine.root.path().into() };
        let written = [1, 2].map(|round| rewrite(&mut host, &order(1, Goal::Inspect, None), round, || false).unwrap());
        assert_eq!(written, [true, again], "{image}");
    }
}
