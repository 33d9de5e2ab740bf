//! `static-pod-operator rescue`, on a folder that stands for a node.

use std::{fs, ops::Range, path::Path};

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, date_time_ymd};

use super::*;

const PAST: Range<i32> = 2001..2002;
const ALWAYS: Range<i32> = 2000..2900;
const FUTURE: Range<i32> = 2800..2801;

fn params(name: &str, years: Range<i32>) -> CertificateParams {
    let mut params = CertificateParams::default();
    (params.not_before, params.not_after) = (date_time_ymd(years.start, 1, 1), date_time_ymd(years.end, 1, 1));
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = if name.ends_with("ca") { IsCa::Ca(BasicConstraints::Unconstrained) } else { IsCa::ExplicitNoCa };
    params
}

/// The exit code, all that was said, and whether the leaf has changed.
fn rescue(ca: Range<i32>, leaf: Range<i32>, flags: &[&str], change: impl FnOnce(&Path)) -> (i32, String, bool) {
    let (folder, key) = (tempfile::tempdir().unwrap(), KeyPair::generate().unwrap());
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    write("ca.crt", &params("ca", ca.clone()).self_signed(&key).unwrap().pem());
    write("ca.key", &key.serialize_pem());
    let issuer = Issuer::new(params("ca", ca), key);
    let leaf = params("a", leaf).signed_by(&KeyPair::generate().unwrap(), &issuer).unwrap().pem();
    write("a.crt", &leaf);
    write("trusted.crt", &fs::read_to_string(folder.path().join("ca.crt")).unwrap());
    let container = json!({"name": "a", "args": ["--cert=/pki/a.crt", "--ca=/pki/trusted.crt"], "volumeMounts": [{"name": "a", "mountPath": "/pki"}]});
    let spec = json!({"containers": [container], "volumes": [{"name": "a", "hostPath": {"path": folder.path()}}]});
    fs::create_dir(folder.path().join("pods")).unwrap();
    write("pods/a.yaml", &json!({"metadata": {"name": "a"}, "spec": spec}).to_string());
    change(folder.path());

    let mut command = Command::new(env!("CARGO_BIN_EXE_static-pod-operator"));
    command.args(["rescue", "--manifests", "pods", "--kubelet-kubeconfig", "none"]).args(flags);
    let output = command.current_dir(&folder).output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), said, fs::read_to_string(folder.path().join("a.crt")).unwrap() != leaf)
}

#[track_caller]
fn ends((code, said, has_changed): (i32, String, bool), expected: (i32, &str, bool)) {
    assert!(
        (code, has_changed) == (expected.0, expected.2) && said.contains(expected.1),
        "{code} {has_changed} {said}"
    );
}

#[test]
fn an_expired_leaf_is_renewed_but_not_in_a_dry_run() {
    ends(rescue(ALWAYS, PAST, &[], |_| ()), (0, "Renewed", true));
    ends(rescue(ALWAYS, PAST, &["--dry-run"], |_| ()), (0, "Would renew", false));
    ends(rescue(ALWAYS, ALWAYS, &[], |_| ()), (0, "None is expired", false));
}

#[test]
fn whatever_stays_broken_is_named_and_is_no_success() {
    let without = |name: &'static str| move |folder: &Path| fs::remove_file(folder.join(name)).unwrap();
    ends(rescue(ALWAYS, PAST, &[], without("ca.key")), (1, "have whoever holds the key sign", false));
    ends(rescue(ALWAYS, PAST, &[], without("pods/a.yaml")), (1, "--manifests", false));
    ends(rescue(PAST, PAST, &[], |_| ()), (1, "expired at 2002-01-01", false));
    ends(rescue(FUTURE, PAST, &[], |_| ()), (1, "check the node's clock", false));
    ends(rescue(ALWAYS, FUTURE, &[], |_| ()), (1, "check the node's clock", false));
    let expired = params("client-ca", PAST).self_signed(&KeyPair::generate().unwrap()).unwrap().pem();
    let trusting = |folder: &Path| fs::write(folder.join("trusted.crt"), expired).unwrap();
    ends(rescue(ALWAYS, PAST, &[], trusting), (1, "trusted.crt expired", true));
}
