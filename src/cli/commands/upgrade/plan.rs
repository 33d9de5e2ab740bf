//! What an upgrade, its undoing or its end changes in each set. Nothing here does I/O.

use crate::{
    api::{Minor, Program, Release, Version, names::UPGRADED_FROM},
    programs::{self, EMULATION_FLAG, command_line as flags, split_image},
};
use serde::Serialize;
use serde_json::{Value, json};

const ORDER: [Program; 3] = [Program::ApiServer, Program::ControllerManager, Program::Scheduler];

pub(super) enum Goal {
    /// As the user wrote it, with any suffix of a distribution's.
    Version(String),
    Undo,
    Finalize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Step {
    pub set: String,
    pub from: Release,
    pub to: Release,
    pub image: String,
    #[serde(skip)]
    pub is_a_new_image: bool,
    #[serde(skip)]
    pub before: Value,
    #[serde(skip)]
    pub after: Value,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Plan {
    /// In the order in which the operator takes them.
    pub steps: Vec<Step>,
    /// Why the new minor version cannot be undone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub no_way_back: Option<String>,
    #[serde(skip)]
    pub is_an_undo: bool,
}

/// One set of a Kubernetes component, as it is written.
pub(super) struct Component {
    pub object: Value,
    pub release: Release,
    index: usize,
}

impl Step {
    pub fn is_made(&self) -> bool {
        self.before == self.after
    }
}

impl Plan {
    pub fn edits(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(|step| !step.is_made())
    }

    pub fn goes_back(&self) -> bool {
        self.is_an_undo || self.edits().any(|step| step.to.version < step.from.version)
    }

    /// It lets a program store what the earlier version cannot read.
    pub fn is_for_good(&self) -> bool {
        self.edits().any(|step| step.to.acts_as() > step.from.acts_as())
    }
}

impl Component {
    /// The API servers first. A second scheduler whose version is its own is left out.
    pub fn all_in(objects: &[Value], next_step: &str) -> Result<Vec<Self>, String> {
        let of = |object: &Value| {
            let pod = &object["spec"]["template"]["spec"];
            let release = programs::release(pod, object["spec"]["version"].as_str())?;
            let index = release.program.container_in(pod).filter(|_| release.program.is_of_kubernetes())?;
            Some(Self { object: object.clone(), release, index })
        };
        let (apart, mut components): (Vec<_>, Vec<_>) =
            objects.iter().filter_map(of).partition(Self::has_its_own_numbers);
        components.sort_by_key(|it| it.release.program);
        let Some(missing) =
            ORDER.into_iter().find(|program| components.iter().all(|it| it.release.program != *program))
        else {
            return Ok(components);
        };
        if let Some(set) = apart.iter().find(|it| it.release.program == missing) {
            let (name, image) = (set.name(), set.image());
            return Err(format!(
                "the tag of {image} is no version of Kubernetes, so the new one is unknown; change the image and spec.version of the set {name} yourself"
            ));
        }
        Err(match objects.iter().find(|it| Program::of(&it["spec"]["template"]["spec"]) == Some(missing)) {
            Some(set) => format!("the version of the set {} is unknown; name it in spec.version", name_of(set)),
            None => format!("no set runs {}; {next_step}", missing.name()),
        })
    }

    pub fn name(&self) -> &str {
        name_of(&self.object)
    }

    pub fn container(&self) -> &Value {
        &self.object["spec"]["template"]["spec"]["containers"][self.index]
    }

    fn image(&self) -> &str {
        self.container()["image"].as_str().unwrap_or_default()
    }

    /// Its tag, if that reads as a version.
    fn numbered_tag(&self) -> Option<&str> {
        split_image(self.image()).1.filter(|tag| tag.parse::<Version>().is_ok())
    }

    /// Its tag counts a distribution's releases, as in `4.19.0`.
    fn has_its_own_numbers(&self) -> bool {
        self.numbered_tag().is_some_and(|tag| self.release.program.version_in(tag).is_none())
    }

    /// Its image, and after a space its `spec.version` if it has one.
    fn origin(&self) -> String {
        [self.image()].into_iter().chain(self.object["spec"]["version"].as_str()).collect::<Vec<_>>().join(" ")
    }

    /// The same as its last upgrade found it, but in today's registry, with the version that this tells.
    fn earlier(&self) -> Option<(String, Option<&str>, Version)> {
        let origin = self.object["metadata"]["annotations"][UPGRADED_FROM].as_str()?;
        let (image, declared) = origin.split_once(' ').map_or((origin, None), |(image, it)| (image, Some(it)));
        let mut texts = [split_image(image).1, declared].into_iter().flatten();
        let version = texts.find_map(|it| self.release.program.version_in(it))?;
        Some((image.replacen(split_image(image).0, split_image(self.image()).0, 1), declared, version))
    }

    /// With the new tag, written as the old one is. A digest would pin the old image, so it goes.
    fn retagged(&self, version: &str) -> (String, Option<String>) {
        let (bare, repository) = (version.trim_start_matches('v'), split_image(self.image()).0);
        let like = |old: &str| format!("{}{bare}", if old.starts_with('v') { "v" } else { "" });
        let declared =
            self.object["spec"]["version"].as_str().filter(|it| self.release.program.version_in(it).is_some());
        (format!("{repository}:{}", like(self.numbered_tag().unwrap_or("v"))), declared.map(like))
    }

    fn step(&self, image: String, declared: Option<String>, to: Release, origin: Option<String>) -> Step {
        let mut after = self.object.clone();
        let container = &mut after["spec"]["template"]["spec"]["containers"][self.index];
        container["image"] = json!(image);
        if to.emulates != self.release.emulates {
            flags::remove(container, EMULATION_FLAG);
            to.emulates.iter().for_each(|minor| flags::put(container, EMULATION_FLAG, &minor.to_string()));
        }
        declared.into_iter().for_each(|it| after["spec"]["version"] = json!(it));
        origin.into_iter().for_each(|it| after["metadata"]["annotations"][UPGRADED_FROM] = json!(it));
        let is_a_new_image = image != self.image();
        Step {
            set: self.name().into(),
            from: self.release,
            to,
            image,
            is_a_new_image,
            before: self.object.clone(),
            after,
        }
    }

    /// What a distribution has added to the tag, as in `-fips.2`.
    fn suffix(&self) -> Option<&str> {
        let tag = self.numbered_tag()?;
        Some(&tag[tag.find(['-', '_'])?..])
            .filter(|it| !["-alpha", "-beta", "-rc"].iter().any(|early| it.starts_with(early)))
    }

    /// What it emulates once its binary is of this version.
    fn emulation_at(&self, version: Version, can_emulate: bool, flags: &str) -> Result<Option<Minor>, String> {
        let (name, acts_as) = (self.name(), self.release.acts_as());
        match version.minor.ahead_of(acts_as) {
            0 => Ok(None),
            1 => Ok((can_emulate || self.release.emulates.is_some()).then_some(acts_as)),
            ..0 => Err(format!(
                "{name} runs {}, and may have stored what {version} cannot read, so there is no way back; only a snapshot of etcd goes back that far",
                self.release
            )),
            _ if self.release.emulates.is_some() => {
                Err(format!("{name} still emulates {acts_as}; first run: kubectl staticpod upgrade --finalize{flags}"))
            }
            _ => Err(format!(
                "{name} runs {}, and a control plane never skips a minor version; upgrade to {} first",
                self.release,
                acts_as.next()
            )),
        }
    }
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

/// `hindrance` is why the components cannot emulate an older version. A plan that is half made gives the other half.
/// `flags` end a command that a refusal suggests.
pub(super) fn plan(
    components: &[Component],
    goal: &Goal,
    hindrance: Option<String>,
    flags: &str,
) -> Result<Plan, String> {
    let (text, is_an_undo) = match goal {
        Goal::Finalize => {
            let end = |it: &Component| it.step(it.image().into(), None, Release { emulates: None, ..it.release }, None);
            return Ok(Plan { steps: components.iter().map(end).collect(), no_way_back: None, is_an_undo: false });
        }
        Goal::Version(text) => (text.clone(), false),
        Goal::Undo => {
            let (.., version) = components.first().and_then(Component::earlier).ok_or(format!(
                "there is no upgrade to undo, for the API servers' set has no annotation {UPGRADED_FROM}; name the version to go to"
            ))?;
            (version.to_string(), true)
        }
    };
    let version: Version = text.parse()?;
    let has_it = |it: &Component| match is_an_undo {
        // Two builds of one version differ only in the tag's suffix, or in the digest.
        true => match it.earlier().filter(|(.., earlier)| *earlier == version) {
            Some((image, ..)) => it.image() == image && it.release.version == version,
            None => it.release.version == version,
        },
        false => it.image() == it.retagged(&text).0,
    };
    // The API servers' set is the first to be edited, so it holds what an interrupted run has decided.
    let first = components.first().filter(|it| has_it(it));
    let can_emulate = first.map_or(hindrance.is_none(), |it| it.release.emulates.is_some());
    let mut steps = Vec::<Step>::new();
    for component in components {
        let to =
            Release { version, emulates: component.emulation_at(version, can_emulate, flags)?, ..component.release };
        steps.push(match component.earlier().filter(|(.., earlier)| is_an_undo && *earlier == version) {
            // Someone may have given it the new image ahead of the others.
            _ if has_it(component) => {
                let emulates = component.release.emulates.or(steps.first().and_then(|first| first.to.emulates));
                component.step(component.image().into(), None, Release { emulates, ..component.release }, None)
            }
            Some((image, declared, _)) => component.step(image, declared.map(String::from), to, None),
            None if !is_an_undo && let Some(suffix) = component.suffix().filter(|_| !text.contains(['-', '_'])) => {
                let name = component.name();
                return Err(format!(
                    "the tag of {name} ends in {suffix}, so {text} would be another build; write the whole new tag"
                ));
            }
            None => {
                let (image, declared) = component.retagged(&text);
                // Until an emulation ends, the way back leads to the version that is emulated.
                let keeps_its_origin =
                    is_an_undo || (component.release.emulates.is_some() && component.earlier().is_some());
                component.step(image, declared, to, (!keeps_its_origin).then(|| component.origin()))
            }
        });
    }
    let mut plan = Plan { steps, no_way_back: None, is_an_undo };
    plan.no_way_back = plan
        .is_for_good()
        .then(|| hindrance.unwrap_or("the API servers' set asks for the new version in full already".into()));
    if plan.goes_back() {
        plan.steps.reverse();
    }
    Ok(plan)
}
