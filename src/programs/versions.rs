//! Reads a program's version, and how it is changed.

use super::{Program, command_line as flags};
use crate::api::{Minor, Release, Version};
use serde_json::Value;

pub const EMULATION_FLAG: &str = "emulated-version";

/// An image's name without its tag and its digest, and its tag.
pub fn split_image(image: &str) -> (&str, Option<&str>) {
    let tagged = image.split('@').next().unwrap_or(image);
    // A colon before the last slash is a registry's port.
    tagged
        .rsplit_once(':')
        .filter(|(_, tag)| !tag.contains('/'))
        .map_or((tagged, None), |(name, tag)| (name, Some(tag)))
}

impl Program {
    /// A distribution's own number, as in `4.19.0`, says nothing of the program's.
    pub fn version_in(self, text: &str) -> Option<Version> {
        let major = if self == Self::Etcd { 3 } else { 1 };
        text.parse::<Version>().ok().filter(|version| version.minor.0 == major && self.has_versions())
    }

    pub fn has_versions(self) -> bool {
        self != Self::Balancer
    }

    pub fn is_of_kubernetes(self) -> bool {
        self.has_versions() && self != Self::Etcd
    }
}

/// `declared` stands in for a tag that tells nothing. `None` if neither does.
pub fn release(pod: &Value, declared: Option<&str>) -> Option<Release> {
    let program = Program::of(pod)?;
    let container = &pod["containers"][program.container_in(pod)?];
    let tag = container["image"].as_str().and_then(|image| split_image(image).1);
    let version = [tag, declared].into_iter().flatten().find_map(|text| program.version_in(text))?;
    let emulates = emulated(container).filter(|minor| *minor < version.minor && program.is_of_kubernetes());
    Some(Release { program, version, emulates })
}

/// The flag takes a list of `COMPONENT=VERSION`, in which a bare version is that of `kube`.
fn emulated(container: &Value) -> Option<Minor> {
    let settings = flags::values(container, EMULATION_FLAG).into_iter().flat_map(|list| list.split(','));
    let mut versions = settings.filter_map(|it| it.trim().trim_start_matches("kube=").parse::<Version>().ok());
    Some(versions.next_back()?.minor)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_version_comes_from_the_tag_and_else_from_the_spec() {
        for (image, flag, declared, expected) in [
            ("r.io:5000/kube-scheduler:v1.34.3", "", Some("1.2.3"), Some("1.34.3")),
            ("r.io/kube-scheduler:v1.33.4-rke2r1-build2025@sha256:12", "", None, Some("1.33.4")),
            ("kube-scheduler:v1.34.3", "--emulated-version=kube=1.33", None, Some("1.34.3 (emulating 1.33)")),
            ("kube-scheduler:v1.34.3", "--emulated-version=1.34", None, Some("1.34.3")),
            ("r.io:5000/kube-scheduler@sha256:12", "", Some("v1.34"), Some("1.34")),
            ("kube-scheduler:4.19.0", "", Some("release-7"), None),
            ("kube-scheduler:v1.99999999999.0", "", None, None),
            ("etcd:3.6.5-0", "", None, Some("3.6.5")),
            ("haproxy:1.8", "", Some("1.8"), None),
        ] {
            let pod = json!({"containers": [{"image": "shipper:1.2.3"}, {"image": image, "args": [flag]}]});
            assert_eq!(release(&pod, declared).map(|it| it.to_string()).as_deref(), expected, "{image}");
        }
    }
}
