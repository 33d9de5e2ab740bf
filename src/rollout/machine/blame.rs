//! Whether a pod that is down on probation has a fault of its own, or one that other pods share.

use crate::{
    api::{Sharer, Time, seconds},
    rollout::{
        Mirror,
        members::{Member, Role},
        scene::Scene,
    },
};
use std::time::Duration;

/// Pods that go down this close together, besides the time that their probes take, may have one cause.
const TOGETHER: Duration = Duration::from_secs(60);
/// The kubelet's times are whole seconds, and it notices a crash within one.
pub(super) const ROUNDING: Duration = Duration::from_secs(2);
/// Of a fleet, a sample is enough.
const MOST_WITNESSES: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Blame {
    Own,
    /// The others have recovered, and this pod gets the time to do so too.
    SharedUntil(Time),
    Shared,
}

struct Witness<'a> {
    pod: &'a Mirror,
    revision: Option<u32>,
}

/// The set's pods that nothing is being done to, and that have not failed. A skipped one is left out, as its
/// failure would not be recorded.
pub(super) struct Witnesses<'a> {
    pods: Vec<Witness<'a>>,
    /// The latest revision has failed on probation before.
    has_a_record: bool,
}

impl<'a> Witnesses<'a> {
    pub fn among(members: &[Member<'a>]) -> Self {
        let witness = |member: &Member<'a>| {
            let (record, pod) = (&member.record, member.resting_pod()?);
            (record.failure.is_none() && member.role != Role::Skipped)
                .then_some(Witness { pod, revision: record.current_revision })
        };
        Self {
            pods: members.iter().step_by(members.len() / MOST_WITNESSES + 1).filter_map(witness).collect(),
            has_a_record: members.iter().any(|member| member.record.failure.as_ref().is_some_and(|it| it.late)),
        }
    }

    /// `crashes` counts the pod's earlier ones.
    pub fn blame(&self, scene: &Scene, member: &Member, pod: &Mirror, crashes: u32) -> (Blame, Sharer) {
        // One that was down long before says nothing about this fault.
        let others =
            self.pods.iter().filter(|it| it.pod.node != pod.node && (it.pod.ready || !was_down_before(it.pod, pod)));
        let (alike, older): (Vec<_>, Vec<_>) = others.partition(|it| it.revision == member.record.current_revision);
        let [alike, older] = [alike, older].map(|list| Vec::from_iter(list.iter().map(|witness| witness.pod)));
        let of_the_set = match (older.is_empty(), crashes) {
            (false, _) => of_older_pods(&older, pod),
            (true, 0) if !self.has_a_record => all_at_once(&alike, pod).max(recovery_of_most(&alike, pod)),
            (true, 1) if !self.has_a_record => all_at_once(&alike, pod),
            (true, _) => Blame::Own,
        };
        let neighbours = scene.seen.cluster.neighbours.get(member.name()).into_iter().flatten();
        let neighbours = neighbours.map(|(name, other)| (of_a_dependency(other, pod), Sharer::Pod(name.clone())));
        let of_the_group = scene.seen.peers.iter().filter_map(|peer| {
            let blame = peer.cluster.mirrors.values().map(|other| of_a_dependency(other, pod)).max()?;
            Some((blame, Sharer::Set(peer.set.name().into())))
        });
        let stronger = |one: (Blame, Sharer), other: (Blame, Sharer)| if other.0 >= one.0 { other } else { one };
        neighbours.chain(of_the_group).fold((of_the_set, Sharer::OtherNodes), stronger)
    }
}

fn was_down_before(other: &Mirror, pod: &Mirror) -> bool {
    other.since + TOGETHER + seconds(pod.probing) < pod.since
}

fn has_recovered_meanwhile(other: &Mirror, pod: &Mirror) -> bool {
    other.ready && other.since > pod.since
}

/// A static pod of the same group, or beside it in its namespace. One that went down later is a victim.
fn of_a_dependency(other: &Mirror, pod: &Mirror) -> Blame {
    let went_first = other.since <= pod.since + seconds(other.probing) + ROUNDING;
    if !other.ready && went_first && !was_down_before(other, pod) {
        Blame::Shared
    } else if has_recovered_meanwhile(other, pod) {
        Blame::SharedUntil(other.since)
    } else {
        Blame::Own
    }
}

fn of_older_pods(older: &[&Mirror], pod: &Mirror) -> Blame {
    let has_crashed_too = |other: &Mirror| other.crashed.is_some_and(|time| time + TOGETHER > pod.since);
    let hit: Vec<_> =
        older.iter().filter(|it| !it.ready || has_recovered_meanwhile(it, pod) || has_crashed_too(it)).collect();
    match hit.iter().map(|other| other.since).max().filter(|_| hit.len() * 2 >= older.len()) {
        None => Blame::Own,
        Some(_) if hit.iter().any(|other| !other.ready) => Blame::Shared,
        Some(recovery) => Blame::SharedUntil(recovery),
    }
}

/// With no older pod left, the times tell. A revision's own fault comes at the same age in each pod, so
/// as far apart as their starts were. A dependency's comes at the same moment.
fn all_at_once(alike: &[&Mirror], pod: &Mirror) -> Blame {
    let down = || alike.iter().copied().filter(|other| !other.ready).chain([pod]);
    let spread = |time: fn(&Mirror) -> Time| {
        down().map(time).max().zip(down().map(time).min()).map_or(Duration::ZERO, |(last, first)| last.since(first))
    };
    let (falls, starts) = (spread(|it| it.since), spread(|it| it.created));
    let most_are_down = (down().count() - 1) * 2 >= alike.len();
    if most_are_down && starts > ROUNDING && falls * 3 < starts * 2 { Blame::Shared } else { Blame::Own }
}

fn recovery_of_most(alike: &[&Mirror], pod: &Mirror) -> Blame {
    let was_there = |other: &Mirror| other.created + ROUNDING < pod.since;
    let recovered = || alike.iter().filter(|other| has_recovered_meanwhile(other, pod) && was_there(other));
    let last = recovered().map(|other| other.since).max().filter(|_| recovered().count() * 2 >= alike.len());
    last.map_or(Blame::Own, Blame::SharedUntil)
}
