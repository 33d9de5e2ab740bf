//! Renews what is due, checks the result against the running programs, and puts the old ones back if that fails.
//! Run again after an interruption, it renews nothing twice.

use super::{
    inventory::{self, BACKDATING, Files, Leaf},
    issue,
    ledger::{Exchange, Ledger},
    peers::{self, Served},
    rewrite,
};
use crate::{
    api::{CertificateKind, CertificateOrder, CertificateReport, RenewalOrder, Time, Use, names, seconds},
    x509::X509,
};
use std::{
    io,
    path::Path,
    thread::sleep,
    time::{Duration, Instant},
};

/// An API server that misses the news of a file looks again each minute.
const KNOWN_TO_READ_WITHIN: Duration = Duration::from_secs(70);
const MAY_READ_WITHIN: Duration = Duration::from_secs(10);

pub(super) fn renew(
    order: &CertificateOrder,
    terms: &RenewalOrder,
    home: &Path,
    now: Time,
) -> io::Result<CertificateReport> {
    let refuse = |why: String| Err(io::Error::other(format!("nothing was written, because {why}")));
    if now + BACKDATING < terms.now || now > terms.now + seconds(terms.patience) + BACKDATING {
        return refuse("the node's clock is minutes away from the operator's; set it right".into());
    }
    if home.join("hold").exists() {
        return refuse(format!("{} holds the node; delete that file", names::hold(&order.set).display()));
    }
    let _locks = rewrite::lock_the_folders(&order.usage)?;
    let Some(mut ledger) = Ledger::of(terms.began, home)?.filter(|ledger| !ledger.is_undone) else {
        return refuse("the node has seen a later renewal".into());
    };
    let (files, served) = (Files::of(&order.usage), peers::served(order));
    let order = &CertificateOrder { known: files.inventory(order, &served).certificates, ..order.clone() };

    let is_done = |leaf: &Leaf| ledger.exchanges.iter().any(|it| it.new == leaf.certificate.der);
    let (mut planned, mut refusal) = (Vec::new(), None);
    for leaf in files.leaves().filter(|leaf| is_due(leaf, terms, now) && !is_done(leaf)) {
        let (path, old) = (leaf.file.listed.path.clone(), leaf.certificate.der.clone());
        match issue::successor(&leaf, now.min(terms.now)) {
            Ok(new) => planned.push(Exchange { path, old, new: new.der }),
            Err(why) => refusal = refusal.or(Some(why)),
        }
    }
    ledger.exchanges.extend(planned.clone());
    ledger.write(home)?;
    for Exchange { path, old, new } in &planned {
        if let Err(error) = rewrite::exchange(Path::new(path), old, new) {
            refusal = refusal.or(Some(error.to_string()));
        }
    }

    let files = Files::of(&order.usage);
    let is_new = |leaf: &Leaf| ledger.exchanges.iter().any(|it| it.new == leaf.certificate.der);
    let mut renewed: Vec<_> = files.leaves().filter(is_new).map(|leaf| leaf.file.listed.path.clone()).collect();
    renewed.dedup();
    let after = await_the_program(order, &ledger, &served);
    if let Some(fault) = fault(order, &served, &after, &renewed) {
        restore(&mut ledger, home, now)?;
        return Err(io::Error::other(format!("the old certificates are back, because {fault}")));
    }
    let inventory = files.inventory(order, &after);
    let is_left = |leaf: &Leaf| planned.iter().any(|it| it.old == leaf.certificate.der);
    let left = files.leaves().find(is_left).map(|leaf| {
        format!(
            "the certificate in {} is written in a way that we cannot replace; write it as kubeadm does",
            leaf.file.listed.path
        )
    });
    Ok(CertificateReport::Renewed { files: renewed, refusal: refusal.or(left), inventory })
}

/// One that is nearly due goes too, so that those which were issued together cost one restart.
fn is_due(leaf: &Leaf, terms: &RenewalOrder, now: Time) -> bool {
    let is_asked_for = terms.asked.is_some_and(|asked| leaf.file.changed < asked);
    let is_nearly_due = leaf.life().due() - leaf.life().span() / 30 <= now.max(terms.now);
    leaf.kind() == CertificateKind::Renewable && (is_asked_for || is_nearly_due)
}

/// Gives a program that served an old certificate the time to serve the new one.
fn await_the_program(order: &CertificateOrder, ledger: &Ledger, before: &Served) -> Served {
    let start = Instant::now();
    loop {
        let served = peers::served(order);
        let still_serves = |it: &&Exchange| served.certificates.iter().any(|certificate| certificate.der == it.old);
        let outstanding = ledger.exchanges.iter().filter(still_serves).map(|it| order.usage.use_of(&it.path));
        let times =
            outstanding.map(|how| if how == Some(Use::ReadAgain) { KNOWN_TO_READ_WITHIN } else { MAY_READ_WITHIN });
        let has_lost_a_port = before.ports.iter().any(|port| !served.ports.contains(port));
        let patience = times.chain(has_lost_a_port.then_some(MAY_READ_WITHIN)).max().unwrap_or_default();
        if start.elapsed() >= patience {
            return served;
        }
        sleep(Duration::from_millis(500));
    }
}

fn fault(order: &CertificateOrder, before: &Served, after: &Served, renewed: &[String]) -> Option<String> {
    if renewed.is_empty() {
        None
    } else if let Some(port) = before.ports.iter().find(|port| !after.ports.contains(port)) {
        Some(format!("the program stopped serving TLS on port {port}"))
    } else if peers::the_kubelet_refuses_the_api_server(order, after) {
        Some("the kubelet refused the API server's new one".into())
    } else {
        let refused = renewed.iter().find(|path| peers::the_api_refuses(Path::new(path)));
        refused.map(|path| format!("the API server refused the new one in {path}"))
    }
}

pub(super) fn put_back(order: &CertificateOrder, began: Time, home: &Path, now: Time) -> io::Result<CertificateReport> {
    let _locks = rewrite::lock_the_folders(&order.usage)?;
    if let Some(mut ledger) = Ledger::of(began, home)? {
        restore(&mut ledger, home, now)?;
    }
    Ok(CertificateReport::Read(inventory::take(order)))
}

/// One that has expired is no way back. Nor is what someone else has written since touched.
fn restore(ledger: &mut Ledger, home: &Path, now: Time) -> io::Result<()> {
    ledger.is_undone = true;
    ledger.write(home)?;
    let mut of_use =
        ledger.exchanges.iter().filter(|it| X509::parse(&it.old).is_some_and(|old| old.life().end() > now));
    of_use.try_for_each(|it| rewrite::exchange(Path::new(&it.path), &it.new, &it.old).map(drop))
}
