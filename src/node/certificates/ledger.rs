//! `renewal.json`: the set's last renewal on this node, and its way back. It holds certificates, and no key.

use crate::{
    api::Time,
    node::{
        disk::{self, Access, Disk},
        host::Host,
    },
};
use serde::{Deserialize, Serialize};
use std::{io, path::Path};

const FILE: &str = "renewal.json";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Ledger {
    pub began: Time,
    pub is_undone: bool,
    /// Each is recorded before its file is written.
    pub exchanges: Vec<Exchange>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Exchange {
    pub path: String,
    #[serde(with = "hex")]
    pub old: Vec<u8>,
    #[serde(with = "hex")]
    pub new: Vec<u8>,
}

fn host() -> Host {
    Host { root: "/".into() }
}

impl Ledger {
    /// That of the renewal which began then. `None` if a later one has come, and so fences it out.
    pub fn of(began: Time, home: &Path) -> io::Result<Option<Self>> {
        // One that is damaged costs only a way back, which is no reason to let a certificate expire.
        let stored = host().read(&home.join(FILE))?.and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok());
        Ok(match stored {
            Some(stored) if stored.began >= began => (stored.began == began).then_some(stored),
            _ => Some(Self { began, ..Self::default() }),
        })
    }

    pub fn write(&self, home: &Path) -> io::Result<()> {
        let (disk, staging) = (&mut host(), home.join(".renewal"));
        disk::stage(disk, &staging, &serde_json::to_vec(self)?, Access::PRIVATE_FILE)?;
        disk::commit(disk, &staging, &home.join(FILE))
    }
}
