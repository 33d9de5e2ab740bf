//! A certificate as we know it: how long it lasts, and who renews it. Nothing else of it is kept.

use super::{Second, Time, status::is_default};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Ends each warning about a certificate that could not be read.
pub const EXPIRY_MAY_GO_UNSEEN: &str = "until that is mended, an expiry may go unseen";

const DAY: Duration = Duration::from_hours(24);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CertificateSettings {
    /// Renew each certificate whose CA's key is on the node, when a third of its life is left. If false, only a request does.
    pub renew: bool,
}

impl Default for CertificateSettings {
    fn default() -> Self {
        Self { renew: true }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CertificateStatus {
    /// The node that has it. Absent for one in a Secret or a ConfigMap.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// Its file on the node, or its Secret or ConfigMap and the key.
    pub path: String,
    /// When it ends. If the pod still holds an older one than the file has, this is the older one's end.
    pub not_after: Time,
    /// It is a CA's own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub authority: bool,
    /// The operator can renew it.
    pub renewable: bool,
    /// Who renews it, and when or how.
    pub renewal: String,
    /// It is near its end, and the operator is not about to renew it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub expiring: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Life(pub Second, pub Second);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum CertificateKind {
    /// A leaf whose CA's key is on the node.
    Renewable,
    /// The program makes it as it starts.
    InMemory,
    Authority,
    /// A leaf whose CA's key is elsewhere.
    External,
    /// A CA of its issuer's name has its key on the node, but does not confirm the signature.
    Unconfirmed,
    /// A leaf that lasts as long as its CA already.
    EndsWithItsAuthority,
    Kubelets,
    /// Its file is a link, so whatever keeps that link renews it.
    Linked,
    /// A leaf in a Secret or a ConfigMap.
    Mounted,
}

/// What the running pod has of a file's certificate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Holds {
    #[default]
    TheFiles,
    /// One that was there before, and whose life we go by.
    AnOlder,
    /// One that was there before, and that we never saw.
    AnUnknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Certificate {
    pub path: String,
    pub life: Life,
    pub kind: CertificateKind,
    #[serde(default, skip_serializing_if = "is_default")]
    pub holds: Holds,
}

impl Life {
    pub fn end(self) -> Time {
        self.1.into()
    }

    pub fn span(self) -> Duration {
        self.end().since(self.0.into())
    }

    pub fn due(self) -> Time {
        self.end() - self.span() / 3
    }
}

impl Certificate {
    pub fn is_an_authority(&self) -> bool {
        self.kind == CertificateKind::Authority
    }

    pub fn needs_a_restart(&self) -> bool {
        self.holds != Holds::TheFiles
    }

    /// When the operator is to renew it, or to restart the pod that holds it. `None` if it can do neither.
    pub fn due(&self) -> Option<Time> {
        match (self.holds, self.kind) {
            (Holds::AnUnknown, _) => Some(self.life.0.into()),
            (Holds::AnOlder, _) | (_, CertificateKind::Renewable | CertificateKind::InMemory) => Some(self.life.due()),
            _ => None,
        }
    }

    /// Whoever else renews it has usually done so by then: cert-manager with a third left, a kubelet with a tenth.
    /// Replacing a CA takes planning.
    pub fn warns_at(&self) -> Time {
        let share = if self.kind == CertificateKind::Kubelets { 12 } else { 4 };
        self.life.end() - (self.life.span() / share).min(DAY * if self.is_an_authority() { 180 } else { 30 })
    }

    pub fn degrades_at(&self) -> Time {
        let share = if self.kind == CertificateKind::Kubelets { 24 } else { 10 };
        self.life.end() - (self.life.span() / share).min(DAY * if self.is_an_authority() { 30 } else { 7 })
    }
}
