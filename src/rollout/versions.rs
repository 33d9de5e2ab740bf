//! Which versions run on the set's nodes and around them, and which step a proposal would take.

use super::{Landscape, desired::Proposal, members::Member, scene::Scene};
use crate::{
    api::{Change, ConditionType, NodeStatus, Reason, Release, StaticPodSet, Status, Task, names},
    programs::{
        self,
        skew::{Move, Party},
    },
};

/// Something that runs, or is about to.
pub struct Sighting {
    /// As a message names it.
    pub who: String,
    pub party: Party,
    /// The set that it belongs to.
    pub set: Option<String>,
}

impl Sighting {
    /// In words, given the rule that a change would break against it.
    pub fn in_the_way(&self, rule: &str) -> String {
        let version = match self.party {
            Party::Component(release) => release.to_string(),
            Party::Kubelet(version) => version.to_string(),
        };
        let first = self.set.as_ref().map_or("that".into(), |set| format!("the set {set}"));
        format!("{} runs {version}, and {rule}; {first} has to be changed first", self.who)
    }
}

/// Where another set's spec is taking its nodes.
pub(super) struct Course {
    pub set: String,
    pub to: Release,
    /// The steps that its nodes have yet to finish.
    pub steps: Vec<Move>,
    /// Nobody has to step in for it to get there.
    pub is_on_its_way: bool,
    pub is_of_our_group: bool,
}

pub(super) struct Versions {
    /// What each of the set's own nodes runs, or is getting.
    pub members: Vec<(String, Release)>,
    pub around: Vec<Sighting>,
    pub courses: Vec<Course>,
}

impl Versions {
    /// `None` for a program that has no rules of versions.
    pub fn of(scene: &Scene, members: &[Member]) -> Option<Self> {
        scene.settings.program.filter(|program| program.has_versions())?;
        let (seen, ours) = (scene.seen, scene.seen.set.name());
        let is_a_peer = |set: &StaticPodSet| seen.peers.iter().any(|peer| peer.set.name() == set.name());
        // The peers may come from a fresh read.
        let others = seen.sets.iter().filter(|set| set.name() != ours && !is_a_peer(set));
        let others: Vec<_> = seen.peers.iter().map(|peer| &peer.set).chain(others).map(AsRef::as_ref).collect();
        let of_member = |member: &Member| {
            let release = getting(&scene.status, &member.record).or_else(|| shown(scene, member))?;
            Some((member.name().to_owned(), release))
        };
        let members: Vec<_> = members.iter().filter_map(of_member).collect();
        let mut around = sightings(seen.landscape, &others);
        around.extend(members.iter().map(|(node, release)| pod(names::mirror_pod(ours, node), *release, Some(ours))));
        let courses = others.iter().filter_map(|set| course(set, seen.landscape, is_a_peer(set))).collect();
        Some(Self { members, around, courses })
    }
}

fn pod(name: String, release: Release, set: Option<&str>) -> Sighting {
    Sighting { who: name, party: Party::Component(release), set: set.map(String::from) }
}

/// Every static pod and kubelet, and any API server that is neither.
pub fn sightings(landscape: &Landscape, sets: &[&StaticPodSet]) -> Vec<Sighting> {
    let mut found = Vec::new();
    for set in sets.iter().filter(|set| set.known().settings.as_ref().is_some_and(|it| it.program.is_some())) {
        for record in &set.known().nodes {
            let name = names::mirror_pod(set.name(), &record.name);
            let releases = releases_on(set, record, landscape).into_iter();
            found.extend(releases.map(|release| pod(name.clone(), release, Some(set.name()))));
        }
    }
    let is_new = |name: &String, found: &[Sighting]| found.iter().all(|it| it.who != *name);
    for (name, release) in &landscape.static_pods {
        found.extend(is_new(name, &found).then(|| pod(name.clone(), *release, None)));
    }
    // No rule is about a patch, which a tag may get wrong.
    let minors = |release: Release| (release.program, release.version.minor, release.emulates);
    let is_like =
        |release, it: &Sighting| matches!(it.party, Party::Component(other) if minors(other) == minors(release));
    let answering = landscape.answering.filter(|release| !found.iter().any(|it| is_like(*release, it)));
    found.extend(answering.map(|release| pod("an API server that is no static pod".into(), release, None)));
    found.extend(landscape.kubelets.iter().map(|(node, version)| Sighting {
        who: format!("the kubelet of {node}"),
        party: Party::Kubelet(*version),
        set: None,
    }));
    found
}

/// While a change can still fail, the node counts with what it would go back to as well.
fn releases_on(set: &StaticPodSet, record: &NodeStatus, landscape: &Landscape) -> Vec<Release> {
    let (status, name) = (set.known(), names::mirror_pod(set.name(), &record.name));
    let shown = landscape.static_pods.iter().find(|(pod, _)| *pod == name).map(|(_, release)| *release);
    let replaced = on_the_way_from(record);
    [shown.or_else(|| recorded(status, record)), getting(status, record), replaced].into_iter().flatten().collect()
}

fn on_the_way_from(record: &NodeStatus) -> Option<Release> {
    record.ran.filter(|_| record.state.change().is_some_and(Change::replaces_a_manifest))
}

fn recorded(status: &Status, record: &NodeStatus) -> Option<Release> {
    status.revision(record.revision_in_place()?)?.runs
}

fn getting(status: &Status, record: &NodeStatus) -> Option<Release> {
    status.revision(record.target_revision.filter(|_| record.state.claim().is_some())?)?.runs
}

fn shown(scene: &Scene, member: &Member) -> Option<Release> {
    member.mirror.and_then(|mirror| mirror.runs).or_else(|| recorded(&scene.status, &member.record))
}

/// It reads the spec, so that a set counts from the moment that it is applied.
fn course(set: &StaticPodSet, landscape: &Landscape, is_of_our_group: bool) -> Option<Course> {
    let (spec, status) = (&set.spec, set.known());
    let to = match &spec.pinned_revision {
        Some(pin) => status.revision_named(pin)?.runs,
        None => programs::release(&spec.template["spec"], spec.version.as_deref()),
    }?;
    let nodes = status.nodes.iter().filter(|record| !spec.strategy.skip_nodes.contains(&record.name));
    let behind = nodes.flat_map(|record| releases_on(set, record, landscape)).filter(|release| *release != to);
    let steps = behind.map(|from| Move { from: Some(from), to, is_a_rollback: false }).collect();
    let is_held = status.condition(ConditionType::Progressing).is_some_and(|progressing| {
        !matches!(progressing.reason, Reason::RollingOut | Reason::AsExpected | Reason::OutsideWindow)
            || status.is(ConditionType::Degraded)
    });
    let is_on_its_way = !spec.paused && (!is_held || set.metadata.generation != Some(status.observed_generation));
    Some(Course { set: set.name().into(), to, steps, is_on_its_way, is_of_our_group })
}

/// `None` if the node's version would stay as it is, or is unknown afterwards.
pub(super) fn step(scene: &Scene, member: &Member, proposal: &Proposal) -> Option<Move> {
    scene.settings.program.filter(|program| program.has_versions())?;
    let (record, is_a_rollback) = (&member.record, proposal.task == Task::RollBack);
    let of_revision = |number: Option<u32>| scene.status.revision(number?)?.runs;
    let (from, to) = if is_a_rollback {
        (shown(scene, member), record.ran.or_else(|| of_revision(record.current_revision))?)
    } else {
        let target = proposal.target.as_ref().filter(|_| proposal.installs())?;
        let rendered = target.manifest.stored().and_then(|(revision, content)| {
            let pod = revision.blueprint.pod(&content.digest, &content.values);
            programs::release(&pod["spec"], revision.snapshot().version.as_deref())
        });
        let to = rendered.or_else(|| of_revision(target.number))?;
        // A version that has not passed its trial is no stepping stone to the next.
        let unproven = on_the_way_from(record).filter(|ran| ran.acts_as() < to.acts_as());
        (unproven.or_else(|| shown(scene, member)), to)
    };
    let from = from.filter(|from| from.program == to.program);
    (from != Some(to)).then_some(Move { from, to, is_a_rollback })
}
