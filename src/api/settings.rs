//! The settings whose defaults depend on the program that a set runs.

use super::{DriftPolicy, ExistingManifest, OnFailure, Program, Spec};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const SNAPSHOTS_KEPT: u32 = 3;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// Etcd, ApiServer, ControllerManager, Scheduler or Balancer, if the template's command or image shows one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub program: Option<Program>,
    /// As in `spec.minReadySeconds`.
    pub min_ready_seconds: u32,
    /// As in `spec.existingManifest`.
    pub existing_manifest: ExistingManifest,
    /// As in `spec.driftPolicy`.
    pub drift_policy: DriftPolicy,
    /// As in `spec.strategy.group`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// As in `spec.strategy.localFallback`.
    pub local_fallback: bool,
    /// How many of etcd's snapshots a node keeps. Absent if none is taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshots_kept: Option<u32>,
}

/// What a set gets for the fields that it leaves out.
pub struct Defaults {
    pub min_ready_seconds: u32,
    pub existing_manifest: ExistingManifest,
    pub group: Option<&'static str>,
    pub local_fallback: bool,
    /// There is something to take a snapshot of.
    pub has_data: bool,
}

impl Defaults {
    pub const OF_ANY_POD: Self = Self {
        min_ready_seconds: 10,
        existing_manifest: ExistingManifest::Refuse,
        group: None,
        local_fallback: false,
        has_data: false,
    };
}

impl Settings {
    pub fn new(spec: &Spec, program: Option<Program>, defaults: &Defaults) -> Self {
        let (strategy, snapshots) = (&spec.strategy, spec.snapshots.unwrap_or_default());
        let existing_manifest = spec.existing_manifest.unwrap_or(defaults.existing_manifest);
        let adopts = existing_manifest != ExistingManifest::Refuse;
        let may_go_back = strategy.on_failure == OnFailure::Rollback;
        let takes_snapshots = defaults.has_data && snapshots.enabled != Some(false);
        Self {
            program,
            min_ready_seconds: spec.min_ready_seconds.unwrap_or(defaults.min_ready_seconds),
            existing_manifest,
            drift_policy: spec.drift_policy.unwrap_or(if adopts { DriftPolicy::Report } else { DriftPolicy::Repair }),
            group: strategy.group.as_deref().or(defaults.group).filter(|name| !name.is_empty()).map(String::from),
            local_fallback: strategy.local_fallback.unwrap_or(defaults.local_fallback && may_go_back),
            snapshots_kept: takes_snapshots.then(|| snapshots.keep.unwrap_or(SNAPSHOTS_KEPT)),
        }
    }

    pub fn adopts(&self) -> bool {
        self.existing_manifest != ExistingManifest::Refuse
    }

    pub fn repairs_drift(&self) -> bool {
        self.drift_policy == DriftPolicy::Repair
    }
}
