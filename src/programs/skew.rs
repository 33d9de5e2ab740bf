//! Which versions may run together: Kubernetes' skew policy, etcd's rules, and the order of an upgrade.

use super::Program::{self, *};
use crate::api::{Minor, Release, Version};
use std::cmp::Ordering;

/// The least patch that etcd's upgrade guide lets a series be left from.
const ETCD_LEAVES_FROM: [(Minor, u16); 2] = [(Minor(3, 5), 32), (Minor(3, 6), 11)];
const KUBELETS_MAY_LAG: i64 = 3;

/// Something else that runs in the cluster.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Party {
    Component(Release),
    Kubelet(Version),
}

/// One pod's change of version.
#[derive(Clone, Copy)]
pub struct Move {
    pub from: Option<Release>,
    pub to: Release,
    /// It undoes a failed change, so it need not wait its turn.
    pub is_a_rollback: bool,
}

/// By how many minor versions a rule is broken, and the rule in words.
type Excess = (i64, &'static str);

const NOT_NEWER: &str = "the controller manager and the scheduler are never newer than an API server";
const ONE_BEHIND: &str =
    "the controller manager and the scheduler are at most one minor version older than an API server";

fn excesses(ours: Release, theirs: Party, is_a_rollback: bool) -> Vec<Excess> {
    let of_a_client = |client: Release, server: Release| {
        let lead = client.acts_as().ahead_of(server.acts_as());
        // An emulating program is within the policy either way, but its binary still follows the servers'.
        let binary = if is_a_rollback { 0 } else { client.version.minor.ahead_of(server.version.minor) };
        vec![(lead, NOT_NEWER), (binary, NOT_NEWER), (-lead - 1, ONE_BEHIND)]
    };
    match (ours.program, theirs) {
        (ApiServer, Party::Kubelet(kubelet)) => {
            let lead = ours.acts_as().ahead_of(kubelet.minor);
            vec![
                (-lead, "a kubelet is never newer than an API server"),
                (lead - KUBELETS_MAY_LAG, "a kubelet is at most three minor versions older than an API server"),
            ]
        }
        (ApiServer, Party::Component(other)) => match other.program {
            ApiServer => {
                let apart = ours.acts_as().ahead_of(other.acts_as()).abs();
                vec![(apart - 1, "API servers stay within one minor version of each other")]
            }
            ControllerManager | Scheduler => of_a_client(other, ours),
            Etcd | Balancer => Vec::new(),
        },
        (ControllerManager | Scheduler, Party::Component(other)) if other.program == ApiServer => {
            of_a_client(ours, other)
        }
        _ => Vec::new(),
    }
}

impl Move {
    /// The rule that it would break. A cluster that is outside the policy already may be changed in any way that is no worse.
    pub fn breaks_against(&self, party: Party) -> Option<&'static str> {
        let before = self.from.map(|from| excesses(from, party, self.is_a_rollback)).unwrap_or_default();
        let mut after = excesses(self.to, party, self.is_a_rollback).into_iter().enumerate();
        let is_worse =
            |(index, (excess, _)): &(usize, Excess)| *excess > before.get(*index).map_or(0, |it| it.0.max(0));
        after.find(is_worse).map(|(_, (_, rule))| rule)
    }

    /// Why the program cannot take this step. `members` are what the set's other nodes run.
    pub fn is_too_far(&self, members: &[Release]) -> Option<String> {
        let (from, to) = (self.from.or(members.iter().copied().max_by_key(|it| it.version))?, self.to);
        let step = to.acts_as().ahead_of(from.acts_as());
        match to.program {
            ApiServer if step > 1 && self.from.is_some() => {
                Some(format!("an API server never skips a minor version, so {} has to go first", from.acts_as().next()))
            }
            // A failed server is still taken back: without it there may be no API to lift the guard with.
            ApiServer if step < 0 && !self.is_a_rollback && members.iter().all(|it| it.acts_as() > to.acts_as()) => {
                Some(format!(
                    "every API server has left {}, which may not read what is stored now; put the newer version back in the set, or restore a snapshot of etcd",
                    to.acts_as()
                ))
            }
            Etcd if step > 0 => {
                let oldest = members.iter().fold(from.version, |oldest, it| oldest.min(it.version));
                let is_behind = |(minor, least): &&(Minor, u16)| {
                    *minor == oldest.minor && oldest.patch.is_some_and(|patch| patch < *least)
                };
                match ETCD_LEAVES_FROM.iter().find(is_behind) {
                    Some((minor, least)) => Some(format!(
                        "etcd leaves {minor} only from {minor}.{least} or later, so that has to reach every member first"
                    )),
                    None => (to.version.minor.ahead_of(oldest.minor) > 1).then(|| {
                        let next = oldest.minor.next();
                        format!("etcd moves one minor version at a time, so {next} has to reach every member first")
                    }),
                }
            }
            // The data changes its format once every member runs the newer one.
            Etcd if step < 0 && members.iter().all(|it| it.version.minor > to.version.minor) => Some(format!(
                "no member is left on etcd {}, which may not read the data now; go forward, or restore a snapshot, or run etcd's own downgrade first",
                to.version.minor
            )),
            _ => None,
        }
    }

    fn direction(&self) -> Option<Ordering> {
        let place = |release: Release| (release.acts_as(), release.version);
        Some(place(self.to).cmp(&place(self.from?))).filter(|it| it.is_ne())
    }

    /// Whether another program's move is part of the same upgrade, and comes first. Going back reverses the order.
    pub fn follows(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.to, other.to);
        let is_the_same_upgrade = [ours.program, theirs.program].contains(&Program::Etcd)
            || (ours.version, ours.emulates) == (theirs.version, theirs.emulates);
        let order = Some(ours.program.cmp(&theirs.program));
        !self.is_a_rollback && is_the_same_upgrade && self.direction() == order && other.direction() == order
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `1.34.3/1.33` emulates the second.
    fn release(program: Program, text: &str) -> Release {
        let mut versions = text.split('/').map(|it| it.parse::<Version>().unwrap());
        Release { program, version: versions.next().unwrap(), emulates: versions.next().map(|it| it.minor) }
    }

    fn step(program: Program, from: &str, to: &str) -> Move {
        Move { from: Some(release(program, from)), to: release(program, to), is_a_rollback: false }
    }

    #[test]
    fn the_skew_policy_holds_in_both_directions_and_only_against_what_is_worse() {
        let beside = |program, text| Party::Component(release(program, text));
        let kubelet = |text: &str| Party::Kubelet(text.parse().unwrap());
        for (ours, theirs, is_fine) in [
            (step(Scheduler, "1.33.4", "1.34.3"), beside(ApiServer, "1.33.4"), false),
            (step(Scheduler, "1.33.4", "1.34.3/1.33"), beside(ApiServer, "1.33.4"), false),
            (step(Scheduler, "1.33.4", "1.34.3"), beside(ApiServer, "1.34.3/1.33"), false),
            (step(Scheduler, "1.33.4", "1.34.3/1.33"), beside(ApiServer, "1.34.3/1.33"), true),
            (step(Scheduler, "1.33.4", "1.33.9"), beside(ApiServer, "1.33.4"), true),
            (step(Scheduler, "1.33.4", "1.32.0"), beside(ApiServer, "1.34.0"), false),
            (step(Scheduler, "1.30.0", "1.31.0"), beside(ApiServer, "1.34.0"), true),
            (step(Scheduler, "1.36.0", "1.35.0"), beside(ApiServer, "1.34.0"), true),
            (step(ApiServer, "1.33.4", "1.34.3"), beside(ApiServer, "1.33.4"), true),
            (step(ApiServer, "1.33.4", "1.34.3"), beside(ApiServer, "1.32.0"), false),
            (step(ApiServer, "1.33.4", "1.34.3"), beside(ControllerManager, "1.32.0"), false),
            (step(ApiServer, "1.34.3", "1.33.4"), beside(ControllerManager, "1.34.3"), false),
            (step(ApiServer, "1.34.3/1.33", "1.33.4"), beside(Scheduler, "1.34.3/1.33"), false),
            (step(ApiServer, "1.33.4", "1.34.3"), kubelet("1.31.0"), true),
            (step(ApiServer, "1.33.4", "1.34.3"), kubelet("1.30.9"), false),
            (step(ApiServer, "1.34.3", "1.34.3/1.33"), kubelet("1.34.0"), false),
            (step(Etcd, "3.4.0", "3.5.0"), beside(ApiServer, "1.33.4"), true),
        ] {
            assert_eq!(ours.breaks_against(theirs).is_none(), is_fine, "{} beside {theirs:?}", ours.to);
        }
        let rollback = |from| Move { is_a_rollback: true, ..step(ApiServer, from, "1.33.4") };
        assert_eq!(rollback("1.34.3/1.33").breaks_against(beside(Scheduler, "1.34.3/1.33")), None);
        assert_eq!(rollback("1.34.3").breaks_against(beside(Scheduler, "1.34.3")), Some(NOT_NEWER));
    }

    #[test]
    fn etcd_takes_one_step_at_a_time_and_goes_back_only_while_a_member_has_not() {
        for (from, to, members, objection) in [
            ("3.4.16", "3.5.16", &["3.4.16"][..], None),
            ("3.4.16", "3.6.5", &[], Some("3.5 has to reach")),
            ("3.5.33", "3.6.5", &["3.4.16"], Some("3.5 has to reach")),
            ("3.5.33", "3.6.5", &["3.5.16"], Some("3.5.32 or later")),
            ("3.5.32", "3.6.5", &["3.6.5"], None),
            ("3.6.5", "3.7.0", &[], Some("3.6.11 or later")),
            ("3.6.11", "3.7.0", &[], None),
            ("3.5.16", "3.4.16", &["3.5.16", "3.4.16"], None),
            ("3.5.16", "3.4.16", &["3.5.16", "3.5.16"], Some("may not read")),
            ("3.5.16", "3.4.16", &[], Some("may not read")),
            ("3.5.16", "3.5.1", &[], None),
        ] {
            let members: Vec<_> = members.iter().map(|it| release(Etcd, it)).collect();
            let said = step(Etcd, from, to).is_too_far(&members);
            assert!(
                said.as_ref().map(|it| it.contains(objection.unwrap_or("?"))) == objection.map(|_| true),
                "{said:?}"
            );
        }
        assert!(step(ApiServer, "1.33.4", "1.35.0").is_too_far(&[]).unwrap().contains("1.34 has to go first"));
    }

    #[test]
    fn an_api_server_goes_back_a_minor_version_only_while_one_still_acts_as_that() {
        for (from, to, members, is_fine) in [
            ("1.34.3", "1.33.4", &["1.34.3"][..], false),
            ("1.34.3", "1.34.3/1.33", &[], false),
            ("1.34.3", "1.33.4", &["1.34.3", "1.34.3/1.33"], true),
            ("1.34.3/1.33", "1.33.4", &[], true),
            ("1.34.3", "1.34.0", &[], true),
        ] {
            let (step, members) =
                (step(ApiServer, from, to), Vec::from_iter(members.iter().map(|it| release(ApiServer, it))));
            assert_eq!(step.is_too_far(&members).is_none(), is_fine, "{from} to {to}");
            assert_eq!(Move { is_a_rollback: true, ..step }.is_too_far(&members), None);
        }
    }

    #[test]
    fn no_two_moves_wait_for_each_other() {
        let versions = ["1.33.4", "1.33.9", "1.34.3/1.33", "1.34.3"];
        let steps = |program| versions.into_iter().flat_map(move |from| versions.map(|to| step(program, from, to)));
        let all: Vec<_> = [Etcd, ApiServer, ControllerManager, Scheduler].into_iter().flat_map(steps).collect();
        assert!(all.iter().all(|one| all.iter().all(|other| !(one.follows(other) && other.follows(one)))));
        let [server, scheduler] =
            [ApiServer, Scheduler].map(|it| [step(it, "1.33.4", "1.33.9"), step(it, "1.33.9", "1.33.4")]);
        assert!(scheduler[0].follows(&server[0]) && server[1].follows(&scheduler[1]));
    }
}
