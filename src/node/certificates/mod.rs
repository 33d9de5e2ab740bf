//! The pods that examine and renew a node's certificates, and the rescue of a node whose have expired.
//! They mount the node's files at their own paths. Their reports hold dates and paths, and no more.

mod inventory;
mod issue;
mod ledger;
mod listing;
mod peers;
mod renewal;
mod rescue;
mod rewrite;

pub use rescue::{Rescue, rescue};

use super::processes::{TERMINATION_LOG, parse};
use crate::api::{CertificateOrder, CertificateReport, CertificateTask, Listing, Time, names, one_line};
use inventory::Files;
use std::{error::Error, fs, path::Path};

/// What the kubelet keeps of a termination message.
const LONGEST_REPORT: usize = 4096;

pub fn attend_to_certificates(order: &str) -> Result<(), Box<dyn Error>> {
    let order: CertificateOrder = parse(order)?;
    Ok(fs::write(TERMINATION_LOG, shortened(carry_out(&order, &names::home(&order.set), Time::now()))?)?)
}

fn carry_out(order: &CertificateOrder, home: &Path, now: Time) -> CertificateReport {
    let report = match &order.task {
        CertificateTask::List => Ok(CertificateReport::Listed(listing::list(&order.usage))),
        CertificateTask::Read(Listing::Files(listed)) => {
            Ok(CertificateReport::Read(Files::read(&order.usage, listed).inventory(order, &peers::served(order))))
        }
        CertificateTask::Read(Listing::Closed) => Ok(CertificateReport::Read(inventory::take(order))),
        CertificateTask::Renew(terms) => renewal::renew(order, terms, home, now),
        CertificateTask::PutBack(began) => renewal::put_back(order, *began, home, now),
    };
    report.unwrap_or_else(|error| CertificateReport::Failed(one_line(&error.to_string(), 500)))
}

/// It drops what comes last: the certificates that have longest to go, and the files that may not be CAs at all.
fn shortened(mut report: CertificateReport) -> serde_json::Result<Vec<u8>> {
    loop {
        let text = serde_json::to_vec(&report)?;
        let has_dropped_one = match &mut report {
            _ if text.len() <= LONGEST_REPORT => false,
            CertificateReport::Listed(Listing::Files(listed)) => listed.pop().is_some(),
            CertificateReport::Renewed { files, .. } if files.len() > 6 => files.pop().is_some(),
            CertificateReport::Read(inventory) | CertificateReport::Renewed { inventory, .. } => {
                inventory.certificates.pop().is_some()
            }
            _ => false,
        };
        if !has_dropped_one {
            return Ok(text);
        }
    }
}

#[cfg(test)]
mod tests;
