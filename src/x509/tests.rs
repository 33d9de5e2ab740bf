use super::{samples::*, *};
use crate::api::{Life, Time};

fn first(text: &str) -> X509 {
    Contents::of(text.as_bytes()).certificates.remove(0)
}

fn renewed(ca: &Sample, leaf: &Sample, until: Time) -> X509 {
    let signer = Signer::new(&first(&ca.pem), ca.key.as_bytes()).unwrap();
    signer.reissue(&first(&leaf.pem), Life(NOW.into(), until.into()), [0xff; 16]).unwrap()
}

#[test]
fn a_renewal_changes_only_the_dates_and_the_serial_number_also_past_2049() {
    let ca = Sample::root("ca", -9..9);
    let (leaf, until) = (ca.leaf("a", -1..1), NOW + DAY * 10_000);
    let (old, new) = (first(&leaf.pem), renewed(&ca, &leaf, until));
    let [before, after] = [&old, &new].map(|it| it.parsed.tbs_certificate());
    assert!(new.is_signed_by(&first(&ca.pem)) && new.is_named_like(&old) && new.life().end() == until);
    assert_eq!(before.extensions(), after.extensions());
    assert_eq!(before.subject_public_key_info(), after.subject_public_key_info());
    assert_ne!(before.serial_number(), after.serial_number());
}

#[test]
fn a_ca_of_the_same_name_is_not_the_issuer_and_its_key_is_refused() {
    let (ca, namesake) = (Sample::root("ca", -9..9), Sample::root("ca", -9..9));
    assert!(!first(&ca.leaf("a", -1..1).pem).is_signed_by(&first(&namesake.pem)));
    assert_eq!(Signer::new(&first(&ca.pem), namesake.key.as_bytes()).err(), Some("is not the key of the CA beside it"));
}

#[test]
fn a_file_as_people_save_it_is_renewed_in_place() {
    let ca = Sample::root("ca", -9..9);
    let leaf = ca.leaf("a", -1..1);
    let (old, new, kubeconfig) = (first(&leaf.pem), renewed(&ca, &leaf, NOW + DAY), leaf.in_a_kubeconfig(&ca));
    let data = kubeconfig.lines().find_map(|line| line.split_once("client-certificate-data: ")).unwrap().1;
    let json = serde_saphyr::from_str::<serde_json::Value>(&kubeconfig).unwrap().to_string();
    let folded = kubeconfig.replace(data, &format!("|\n      {}\n      {}", &data[..64], &data[64..]));
    let chain = format!("Bag Attributes\n{}{}{}", leaf.key, leaf.pem, ca.pem);
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let twice = [format!("# Was {data}\n{kubeconfig}"), leaf.pem.repeat(2)];
    let texts = [
        leaf.pem.trim().into(),
        windows(&leaf.pem),
        windows(&chain),
        chain,
        windows(&kubeconfig),
        json,
        folded,
        kubeconfig,
    ];
    for before in texts.into_iter().chain(twice).map(String::into_bytes).chain([old.der.clone()]) {
        let after = replace(&before, &old.der, &new.der).unwrap();
        let (found, others) = (Contents::of(&after), Contents::of(&before).certificates.len() - 1);
        assert_eq!((Vec::from_iter(found.leaves()), found.certificates.len() - 1), (vec![&new], others));
        let back = replace(&after, &new.der, &old.der).unwrap();
        assert!(back == before || before.contains(&b'|'), "{}", String::from_utf8_lossy(&before));
        assert_eq!(replace(&after, &old.der, &new.der), None);
    }
}

#[test]
fn no_damage_to_a_file_panics_or_passes_for_the_cas_signature() {
    let (ca, mut random) = (Sample::root("ca", -9..9), fastrand::Rng::with_seed(1));
    let leaf = ca.leaf("a", -1..1);
    let (old, issuer) = (first(&leaf.pem), first(&ca.pem));
    let signed = |it: &X509| it.parsed.tbs_certificate().clone();
    for sound in [old.der.clone(), leaf.pem.clone().into_bytes(), leaf.in_a_kubeconfig(&ca).into_bytes()] {
        for _ in 0..200 {
            let mut bytes = sound.clone();
            bytes[random.usize(..sound.len())] = random.u8(..);
            bytes.truncate(random.usize(..sound.len() * 4));
            assert!(Contents::of(&bytes).leaves().all(|it| signed(it) == signed(&old) || !it.is_signed_by(&issuer)));
            replace(&bytes, &old.der, &issuer.der);
        }
    }
}

#[test]
fn a_file_that_only_speaks_of_a_certificate_is_not_damaged() {
    assert!(!Contents::of(b"grep -- '-----BEGIN CERTIFICATE-----' a.crt").is_damaged);
    assert!(Contents::of(b"ca: |\n  -----BEGIN CERTIFICATE-----\n  AAAA").is_damaged);
}

#[test]
fn in_a_bundle_neither_a_ca_with_a_successor_nor_a_public_root_raises_an_alarm() {
    let [old, new, other] = [("ca", 1), ("ca", 900), ("other", 5)].map(|(name, end)| Sample::root(name, -9..end).pem);
    let ends = |text: String| {
        Vec::from_iter(Contents::of(text.as_bytes()).authorities_that_matter().map(|it| it.life().end()))
    };
    assert_eq!(ends(format!("{old}{new}{other}")), [NOW + DAY * 900, NOW + DAY * 5]);
    assert_eq!(ends((0..11).map(|index| Sample::root(&index.to_string(), -9..-1).pem).collect()), []);
}
