use super::*;
use crate::{
    api::{CertificateKind::*, Holds, Inventory, RenewalOrder, Usage, Use, UsedFile},
    x509::samples::{DAY, NOW, Sample},
};

struct Node {
    folder: tempfile::TempDir,
    order: CertificateOrder,
    ca: Sample,
}

impl Node {
    fn with(ca: Sample) -> Self {
        let (set, usage, task) = ("web".into(), Usage::default(), CertificateTask::List);
        let order = CertificateOrder { set, node: "one".into(), usage, known: Vec::new(), address: None, task };
        let node = Self { folder: tempfile::tempdir().unwrap(), order, ca };
        node.write("ca.crt", &node.ca.pem);
        node.write("ca.key", &node.ca.key);
        node
    }

    fn new() -> Self {
        Self::with(Sample::root("ca", -1000..3000))
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.folder.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    fn uses(&mut self, name: &str, text: Option<&str>) {
        text.iter().for_each(|text| self.write(name, text));
        let path = self.folder.path().join(name).display().to_string();
        self.order.usage.files.push(UsedFile { path, how: Use::ReadAtStart, is_certain: true });
    }

    fn has_a_leaf(&mut self, name: &str, days: std::ops::Range<i64>) {
        self.uses(name, Some(&self.ca.leaf(name, days).pem));
    }

    fn obeys(&self, task: CertificateTask, now: Time) -> CertificateReport {
        carry_out(&CertificateOrder { task, ..self.order.clone() }, self.folder.path(), now)
    }

    fn inventory(&self) -> Inventory {
        let CertificateReport::Listed(listing) = self.obeys(CertificateTask::List, NOW) else { panic!() };
        let CertificateReport::Read(inventory) = self.obeys(CertificateTask::Read(listing), NOW) else { panic!() };
        inventory
    }

    /// Each with its file, its kind and the days that it has left.
    fn listed(&self) -> Vec<String> {
        let days = |it: &crate::api::Certificate| (it.life.end() + DAY / 2).since(NOW).as_secs() / DAY.as_secs();
        let all = self.inventory().certificates.into_iter();
        all.map(|it| format!("{} {:?} {}", it.path.rsplit('/').next().unwrap(), it.kind, days(&it))).collect()
    }

    /// The number of files, or why not.
    fn renews(&self, began: Time, asked: Option<Time>) -> Result<usize, String> {
        match self.obeys(CertificateTask::Renew(RenewalOrder { began, now: NOW, patience: 300, asked }), NOW) {
            CertificateReport::Renewed { files, refusal: None, .. } => Ok(files.len()),
            CertificateReport::Renewed { refusal: Some(why), .. } | CertificateReport::Failed(why) => Err(why),
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn only_what_is_due_and_ours_is_renewed() {
    let mut node = Node::new();
    node.has_a_leaf("due.crt", -244..121);
    node.has_a_leaf("fresh.crt", -200..165);
    node.has_a_leaf("system:node:a", -360..5);
    node.uses("planted.crt", Some(&Sample::root("ca", -9..900).leaf("a", -359..6).pem));
    node.uses("admin.conf", Some(&node.ca.leaf("admin", -400..-35).in_a_kubeconfig(&node.ca)));
    node.write("target.crt", &node.ca.leaf("a", -358..7).pem);
    std::os::unix::fs::symlink("target.crt", node.folder.path().join("link.crt")).unwrap();
    node.uses("link.crt", None);

    assert_eq!(node.renews(NOW, None), Ok(2));

    let others =
        ["system:node:a Kubelets 5", "planted.crt Unconfirmed 6", "link.crt Linked 7", "fresh.crt Renewable 165"];
    let renewed = ["admin.conf Renewable 365", "due.crt Renewable 365", "ca.crt Authority 3000"];
    assert_eq!(node.listed(), [&others[..], &renewed].concat());
}

#[test]
fn a_leaf_never_outlives_any_ca_of_its_chain_and_each_in_a_file_is_renewed() {
    let root = Sample::root("root", -1000..200);
    let mut node = Node::with(root.intermediate("ca", -900..3000));
    let [a, b] = [-300..65, -80..10].map(|days| node.ca.leaf("a", days));
    node.uses("all.pem", Some(&format!("{}{}{}{}{}", a.key, a.pem, b.pem, node.ca.pem, root.pem)));

    assert_eq!(node.renews(NOW, None), Ok(1));

    let expected =
        ["all.pem Renewable 90", "all.pem Authority 200", "all.pem EndsWithItsAuthority 200", "ca.crt Authority 3000"];
    assert_eq!(node.listed(), expected);
    assert!(node.read("all.pem").starts_with(&a.key) && node.read("all.pem").ends_with(&root.pem));
}

#[test]
fn a_ca_that_was_extended_counts_wherever_it_stands_in_its_file() {
    let mut node = Node::with(Sample::root("ca", -1000..3));
    node.has_a_leaf("a.crt", -363..2);
    let old = crate::x509::Contents::of(node.ca.pem.as_bytes()).certificates.remove(0);
    let life = crate::api::Life(old.life().0, (NOW + DAY * 900).into());
    let new = crate::x509::Signer::new(&old, node.ca.key.as_bytes()).unwrap().reissue(&old, life, [1; 16]).unwrap();
    node.write("ca.crt", &format!("{}{}", node.ca.pem, pem::encode(&pem::Pem::new("CERTIFICATE", new.der))));

    assert_eq!(node.renews(NOW, None), Ok(1));
    assert_eq!(node.listed(), ["a.crt Renewable 365", "ca.crt Authority 900"]);
}

#[test]
fn files_past_the_limits_are_told_of() {
    let mut node = Node::new();
    node.has_a_leaf(&"a".repeat(200), -1..1);
    node.order.usage = node.order.usage.clone().bounded();
    assert!(node.inventory().faults[0].contains("some files are left out"));
}

#[test]
fn a_leaf_that_an_old_kubeadm_dated_from_its_cas_start_counts_as_one_of_a_year() {
    let mut node = Node::new();
    node.has_a_leaf("young.crt", -1000..300);
    node.has_a_leaf("old.crt", -1000..100);
    assert_eq!(node.renews(NOW, None), Ok(1));
    assert_eq!(node.listed()[..2], ["young.crt Renewable 300", "old.crt Renewable 365"]);
}

#[test]
fn a_renewal_runs_once_goes_back_whole_and_stays_back() {
    let (mut node, asked) = (Node::new(), Some(Time::now() + DAY));
    node.has_a_leaf("a.crt", -1..364);
    node.has_a_leaf("expired.crt", -366..-1);
    let (old, expired) = (node.read("a.crt"), node.read("expired.crt"));
    // What a power cut has left.
    node.write(".a.crt.renewing", "half");

    assert_eq!(node.renews(NOW, asked), Ok(2));
    let new = node.read("a.crt");
    assert_eq!((node.renews(NOW, asked), node.read("a.crt") == new, new == old), (Ok(2), true, false));
    node.obeys(CertificateTask::PutBack(NOW - DAY), NOW);
    assert_eq!(node.read("a.crt"), new);

    node.obeys(CertificateTask::PutBack(NOW), NOW);
    assert!(node.renews(NOW, asked).is_err() && node.read("a.crt") == old && node.read("expired.crt") != expired);
    assert_eq!(node.renews(NOW + DAY, Some(Time::now() - DAY)), Ok(0));
    assert!(!node.folder.path().join(".a.crt.renewing").exists() && !node.read("renewal.json").contains("KEY"));
}

#[test]
fn nothing_is_written_with_a_wrong_key_a_wrong_clock_or_a_hold() {
    let mut node = Node::new();
    node.has_a_leaf("a.crt", -300..65);
    let before = node.read("a.crt");
    let late = node
        .obeys(CertificateTask::Renew(RenewalOrder { began: NOW, now: NOW, patience: 300, asked: None }), NOW + DAY);
    assert!(format!("{late:?}").contains("clock"));
    for (file, text, why) in [
        ("ca.key", Sample::root("ca", 0..1).key, "ca.key is not the key of the CA beside it"),
        ("ca.key", node.ca.key.replace("PRIVATE", "ENCRYPTED PRIVATE"), "ca.key is no unencrypted PEM key"),
        ("hold", String::new(), "hold holds the node"),
    ] {
        node.write(file, &text);
        assert!(node.renews(NOW, None).unwrap_err().contains(why), "{why}");
    }
    assert_eq!(node.read("a.crt"), before);
}

#[test]
fn a_file_that_cannot_be_read_is_named_and_never_quoted() {
    let leaf = Sample::root("ca", 0..1).leaf("a", 0..1).pem;
    for (text, why) in [
        (None, "is missing"),
        (Some("hunter2".into()), "is neither a certificate"),
        (Some(String::new()), "is neither a certificate"),
        (Some(leaf[..200].into()), "damaged or cut short"),
        (Some("clusters: [{cluster: {certificate-authority-data: hunter2}}]".into()), "damaged or cut short"),
        (Some("hunter2".repeat(200_000)), "over 1 MiB"),
    ] {
        let mut node = Node::new();
        node.uses("a.crt", text.as_deref());
        let faults = node.inventory().faults.concat();
        assert!(faults.contains("a.crt") && faults.contains(why) && !faults.contains("hunter2"), "{faults}");
    }
}

#[test]
fn a_pod_holds_what_it_read_until_it_restarts() {
    let mut node = Node::new();
    node.has_a_leaf("a.crt", -300..65);
    node.order.usage.started = Some(Time(1));
    let holds = |node: &Node| node.inventory().certificates.iter().map(|it| (it.holds, it.life.end())).next().unwrap();
    assert_eq!(holds(&node).0, Holds::AnUnknown);
    node.order.known = node.inventory().certificates;
    node.order.known[0].holds = Holds::TheFiles;
    assert_eq!(holds(&node), (Holds::TheFiles, NOW + DAY * 65));

    node.write("a.crt", &node.ca.leaf("a", 0..365).pem);
    for _ in 0..2 {
        assert_eq!(holds(&node), (Holds::AnOlder, NOW + DAY * 65));
        node.order.known = node.inventory().certificates;
    }
    let renewed = node.read("a.crt");
    node.write("a.crt", &node.ca.leaf("a", -300..10).pem);
    assert_eq!(holds(&node), (Holds::TheFiles, NOW + DAY * 10));
    node.write("a.crt", &renewed);
    node.order.usage.started = Some(Time::now() + DAY);
    assert_eq!((holds(&node), node.inventory().certificates[0].kind), ((Holds::TheFiles, NOW + DAY * 365), Renewable));
}

#[test]
fn a_kubeconfig_leads_to_the_files_that_it_names() {
    let mut node = Node::new();
    let folder = node.folder.path().display().to_string();
    node.order.usage.mounts = vec![("/seen".into(), folder.clone())];
    node.uses("a.conf", Some("clusters: [{cluster: {certificate-authority: ca.crt}}]\nusers: [{user: {client-certificate: /seen/a.crt}}]"));
    assert_eq!(node.inventory().references, ["a.crt", "ca.crt"].map(|name| format!("{folder}/{name}")));
}

#[test]
fn a_report_on_the_most_files_with_the_longest_paths_fits_and_keeps_the_soonest() {
    let mut node = Node::new();
    (0..20).for_each(|index| node.has_a_leaf(&format!("{index:0>110}"), -300..index + 1));
    let report =
        node.obeys(CertificateTask::Renew(RenewalOrder { began: NOW, now: NOW, patience: 1, asked: None }), NOW);
    let text = shortened(report).unwrap();
    assert!(text.len() <= LONGEST_REPORT && String::from_utf8(text).unwrap().matches("Renewable").count() > 10);
}

/// A program that serves `a.crt`. Its pod's port is the result.
fn serve(
    node: &mut Node,
    answer: &'static str,
    certificate: impl Fn(String) -> Option<String> + Send + 'static,
) -> u16 {
    use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
    use std::io::{Read, Write};
    let (leaf, listener) = (node.ca.leaf("a", -9000..4000), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let (port, file) = (listener.local_addr().unwrap().port(), node.folder.path().join("a.crt"));
    node.uses("a.crt", Some(&leaf.pem));
    (node.order.usage.ports, node.order.usage.started) = (vec![port], Some(Time(1)));
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten().take(100) {
            let Some(pem) = certificate(fs::read_to_string(&file).unwrap()) else { continue };
            let chain = vec![CertificateDer::from_pem_slice(pem.as_bytes()).unwrap()];
            let config = rustls::ServerConfig::builder_with_provider(crate::x509::crypto().into());
            let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
            let config = config.with_single_cert(chain, PrivateKeyDer::from_pem_slice(leaf.key.as_bytes()).unwrap());
            let mut connection = rustls::ServerConnection::new(config.unwrap().into()).unwrap();
            let mut tls = rustls::Stream::new(&mut connection, &mut stream);
            _ = tls.read(&mut [0; 4096]).and_then(|_| tls.write_all(answer.as_bytes()));
        }
    });
    port
}

fn what_is_held_after_a_renewal(program: fn(&str, String) -> Option<String>) -> Result<Holds, String> {
    let (mut node, first) = (Node::with(Sample::root("ca", -9999..30_000)), std::sync::OnceLock::new());
    serve(&mut node, "", move |file| program(first.get_or_init(|| file.clone()), file));
    let before = node.read("a.crt");
    let result = node.renews(NOW, None).map(|_| node.inventory().certificates[0].holds);
    assert_eq!(node.read("a.crt") == before, result.is_err());
    result
}

#[test]
fn a_program_that_serves_the_new_one_needs_no_restart() {
    assert_eq!(what_is_held_after_a_renewal(|_, file| Some(file)), Ok(Holds::TheFiles));
}

#[test]
fn a_program_that_serves_on_with_the_old_one_does() {
    assert_eq!(what_is_held_after_a_renewal(|first, _| Some(first.into())), Ok(Holds::AnOlder));
}

#[test]
fn a_program_that_stops_serving_gets_the_old_one_back() {
    let result = what_is_held_after_a_renewal(|first, file| (file == first).then_some(file));
    assert!(result.unwrap_err().contains("the old certificates are back, because the program stopped serving TLS"));
}

#[test]
fn a_kubeconfig_that_the_api_server_turns_away_gets_the_old_one_back() {
    let (mut server, mut node) = (Node::with(Sample::root("ca", -9999..30_000)), Node::new());
    let port = serve(&mut server, "HTTP/1.1 401 No\r\ncontent-length: 0\r\n\r\n", Some);
    let file = node.ca.leaf("admin", -300..65).in_a_kubeconfig(&server.ca);
    let file = file.replace("  cluster:\n", &format!("  cluster:\n    server: https://127.0.0.1:{port}\n"));
    let file = file + "current-context: a\ncontexts: [{name: a, context: {cluster: a, user: a}}]\n";
    node.uses("admin.conf", Some(&file));

    assert!(node.renews(NOW, None).unwrap_err().contains("the API server refused the new one"));
    assert_eq!(node.read("admin.conf"), file);
}
