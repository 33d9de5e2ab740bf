//! The images that a pod needs.

use super::{containers, entries, values::substitute};
use crate::api::Values;
use serde_json::Value;
use std::collections::BTreeMap;

/// Each image, and whether the kubelet asks the registry for it at every start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Images {
    pub of_containers: BTreeMap<String, bool>,
    pub of_volumes: BTreeMap<String, bool>,
}

impl Images {
    pub(super) fn of(spec: &Value, values: &Values) -> Self {
        let add = |images: &mut BTreeMap<String, bool>, image: &Value, policy: &Value| {
            let Some(image) = image.as_str().map(|image| substitute(image, values)) else { return };
            let untagged = !image.rsplit('/').next().is_some_and(|last| last.contains(':'));
            let always = policy.as_str().map_or(untagged || image.ends_with(":latest"), |policy| policy == "Always");
            *images.entry(image).or_default() |= always;
        };
        let mut images = Self::default();
        for container in containers(spec) {
            add(&mut images.of_containers, &container["image"], &container["imagePullPolicy"]);
        }
        for volume in entries(&spec["volumes"]) {
            add(&mut images.of_volumes, &volume["image"]["reference"], &volume["image"]["pullPolicy"]);
        }
        images
    }

    pub fn is_empty(&self) -> bool {
        self.of_containers.is_empty()
    }
}
