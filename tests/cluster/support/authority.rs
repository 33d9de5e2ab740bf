//! A CA that OpenSSL runs, which is also the judge of what the operator has signed.

use std::fs;
use std::path::{Path, PathBuf};

use super::sh;

pub const DAY: i64 = 86_400;

#[derive(Clone, Copy)]
pub enum Key {
    /// In PKCS #1, as kubeadm writes it by default.
    Rsa,
    /// In SEC 1, with its parameters before it.
    P384,
}

pub struct Authority {
    desk: tempfile::TempDir,
    /// Without `.crt` and `.key`.
    stem: PathBuf,
}

pub fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

pub fn end_of(certificate: &Path) -> i64 {
    let date = format!("openssl x509 -noout -enddate -in {} | cut -d= -f2", certificate.display());
    sh(&format!(r#"date +%s -d "$({date})""#)).ok().trim().parse().unwrap()
}

/// All that OpenSSL shows of it, but what a renewal has to change.
pub fn described(certificate: &Path) -> String {
    let left_out = "no_serial,no_validity,no_sigdump,no_signame";
    sh(&format!("openssl x509 -noout -text -certopt {left_out} -in {}", certificate.display())).ok()
}

fn make_key(stem: &Path, key: Key) {
    let command = match key {
        Key::Rsa => "genrsa -traditional",
        Key::P384 => "ecparam -genkey -name secp384r1",
    };
    sh(&format!("umask 077; openssl {command} >{}.key", stem.display())).ok();
}

impl Authority {
    /// Writes `ca.crt` and `ca.key`.
    pub fn new(folder: &Path, key: Key) -> Self {
        let stem = folder.join("ca");
        fs::create_dir_all(folder).unwrap();
        make_key(&stem, key);
        sh(&format!("openssl req -x509 -days 3650 -subj /CN=test -key {0}.key -out {0}.crt", stem.display())).ok();
        Self::of(folder)
    }

    pub fn of(folder: &Path) -> Self {
        let desk = tempfile::tempdir().unwrap();
        let settings = "[ca]\ndefault_ca=it\n[it]\ndatabase=index\nnew_certs_dir=.\nrand_serial=yes\nserial=serial\n\
            unique_subject=no\ndefault_md=sha256\ncopy_extensions=copy\npolicy=any\n[any]\norganizationName=optional\ncommonName=supplied\n";
        fs::write(desk.path().join("settings"), settings).unwrap();
        fs::write(desk.path().join("index"), "").unwrap();
        Self { desk, stem: folder.join("ca") }
    }

    /// Writes `STEM.crt` and `STEM.key`. Its life is in seconds from now.
    pub fn issue(&self, stem: &Path, key: Key, subject: &str, life: std::ops::Range<i64>) {
        make_key(stem, key);
        let [start, end] = [life.start, life.end].map(|it| format!("$(date -u +%Y%m%d%H%M%SZ -d @{})", now() + it));
        let (desk, stem, ca) = (self.desk.path().display(), stem.display(), self.stem.display());
        sh(&format!(
            "cd {desk}; openssl req -new -key {stem}.key -subj {subject} -out request -addext extendedKeyUsage=clientAuth \
                -addext keyUsage=critical,digitalSignature -addext subjectAltName=DNS:a.example,IP:10.0.0.1,URI:spiffe://a/b
            openssl ca -batch -notext -config settings -cert {ca}.crt -keyfile {ca}.key -in request -out {stem}.crt \
                -startdate {start} -enddate {end}"
        ))
        .ok();
    }

    #[track_caller]
    pub fn has_signed(&self, certificate: &Path) {
        sh(&format!("openssl verify -CAfile {}.crt {}", self.stem.display(), certificate.display())).says(0, &["OK"]);
    }
}
