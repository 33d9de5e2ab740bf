//! A year of the four sets' certificates. Each pod has one, which etcd and the API server read again.

use super::*;
use std::{collections::BTreeSet, time::Duration};

const DAY: Duration = Duration::from_hours(24);

type Place = (usize, String);

#[derive(Default)]
pub struct Files {
    on_disk: BTreeMap<Place, Life>,
    in_the_pod: BTreeMap<Place, Life>,
    replaced: BTreeMap<Place, Life>,
    /// This pod crashes with a certificate that has been renewed.
    refuses: Option<Place>,
    has_no_key: bool,
    renewed: Vec<Place>,
    pods: usize,
}

fn usage(started: Time) -> Arc<Usage> {
    let files = vec![UsedFile { path: "/pki/a.crt".into(), how: Use::ReadAtStart, is_certain: true }];
    Arc::new(Usage { files, started: Some(started), ..Usage::default() })
}

fn ending_at(end: Time) -> Life {
    Life((end - DAY * 365).into(), end.into())
}

impl Files {
    pub fn is_refused(&self, part: usize, node: &str) -> bool {
        self.refuses.as_ref().is_some_and(|it| *it == (part, node.into()) && self.replaced.contains_key(it))
    }

    pub fn start(&mut self, part: usize, node: &str, now: Time) -> Option<Arc<Usage>> {
        self.in_the_pod.insert((part, node.into()), *self.on_disk.get(&(part, node.into()))?);
        Some(usage(now))
    }
}

impl Plane {
    pub(super) fn examine(&mut self, part: usize, node: &str, order: &CertificateOrder) -> CertificateReport {
        let (place, files) = ((part, node.to_owned()), &mut self.certificates);
        files.pods += 1;
        let mut renewed = Vec::new();
        match order.task {
            CertificateTask::List => return CertificateReport::Listed(Listing::Files(Vec::new())),
            CertificateTask::Renew(terms) if terms.asked.is_some() || files.on_disk[&place].due() <= self.now => {
                let old = files.on_disk.insert(place.clone(), ending_at(self.now + DAY * 365));
                files.replaced.insert(place.clone(), old.unwrap());
                files.renewed.push(place.clone());
                renewed.push("/pki/a.crt".into());
            }
            CertificateTask::PutBack(_) => {
                _ = files.on_disk.insert(place.clone(), files.replaced.remove(&place).unwrap())
            }
            _ => {}
        }
        let is_outdated = part > SERVER && files.in_the_pod[&place].1 < files.on_disk[&place].1;
        let life = if is_outdated { files.in_the_pod[&place] } else { files.on_disk[&place] };
        let holds = if life == files.on_disk[&place] { Holds::TheFiles } else { Holds::AnOlder };
        let kind = if files.has_no_key { CertificateKind::External } else { CertificateKind::Renewable };
        let certificates = vec![Certificate { path: "/pki/a.crt".into(), life, kind, holds }];
        let inventory = Inventory { certificates, ..Inventory::default() };
        match order.task {
            CertificateTask::Renew(_) => CertificateReport::Renewed { files: renewed, refusal: None, inventory },
            _ => CertificateReport::Read(inventory),
        }
    }

    /// The operator has yet to see them.
    fn with_days_left(days: u32, seed: u64) -> Self {
        let mut plane = Self::of(3, seed);
        for (index, part) in plane.parts.iter_mut().enumerate() {
            for (node, pod) in &mut part.cluster.mirrors {
                plane.certificates.on_disk.insert((index, node.clone()), ending_at(plane.now + DAY * days));
                Arc::make_mut(pod).certificates = plane.certificates.start(index, node, plane.now);
            }
        }
        plane
    }

    /// Meanwhile no two nodes or sets are ever renewed at once.
    fn renew_for(&mut self, span: u32) -> &mut Self {
        for _ in 0..span / 4 {
            let records = self.wait(4).parts.iter().flat_map(|part| &part.set.known().nodes);
            assert!(records.filter_map(NodeStatus::renewal).filter(|it| !it.is_only_claimed()).count() <= 1);
        }
        self
    }

    fn skip(&mut self, days: u32) -> &mut Self {
        self.now = self.now + DAY * days;
        self
    }

    fn reasons(&self, kind: ConditionType) -> Vec<Reason> {
        self.parts.iter().map(|part| part.set.known().condition(kind).unwrap().reason).collect()
    }

    fn every_pod_has_a_new_one(&self) -> bool {
        let files = &self.certificates;
        let in_use = |(place, life): (&Place, &Life)| if place.0 <= SERVER { *life } else { files.in_the_pod[place] };
        files.on_disk.iter().map(in_use).all(|life| life.end() > self.now + DAY * 250)
    }

    fn restarted(&self) -> BTreeSet<usize> {
        self.starts.iter().map(|start| start.0).collect()
    }

    fn close_the_windows(&mut self) -> &mut Self {
        // It is Friday morning.
        let window = json!([{"days": ["Thursday"], "start": "08:00", "duration": "2h"}]);
        (0..4).for_each(|part| {
            _ = self.edit(part, |spec| spec.strategy.windows = serde_json::from_value(window.clone()).unwrap())
        });
        self
    }
}

#[test]
fn each_is_renewed_once_when_a_third_is_left_and_an_idle_set_only_looks_every_six_hours() {
    for seed in 0..3 {
        let mut plane = Plane::with_days_left(122, seed);
        assert_eq!((plane.renew_for(600).certificates.pods, plane.certificates.renewed.len()), (24, 0));
        plane.now = plane.now + DAY / 5;
        assert_eq!(plane.renew_for(20).certificates.pods, 24);

        assert!(plane.skip(1).renew_for(900).every_pod_has_a_new_one());
        assert_eq!((plane.certificates.renewed.len(), plane.starts.len()), (12, 6));
        assert_eq!(
            (plane.restarted(), plane.reasons(Ready)),
            ([MANAGER, SCHEDULER].into(), vec![Reason::AsExpected; 4])
        );
    }
}

#[test]
fn one_that_fails_goes_back_fails_no_revision_and_holds_the_others_until_they_cannot_wait() {
    let mut plane = Plane::with_days_left(100, 1);
    plane.certificates.refuses = Some((SCHEDULER, "node-1".into()));
    let of_the_scheduler = |plane: &Plane| {
        BTreeSet::from_iter(plane.certificates.renewed.iter().filter(|it| it.0 == SCHEDULER).cloned()).len()
    };

    plane.renew_for(1000);
    let status = plane.parts[SCHEDULER].set.known();
    assert_eq!((plane.reasons(Degraded)[SCHEDULER], of_the_scheduler(&plane)), (Reason::RenewalFailed, 1));
    assert!(status.nodes.iter().all(|node| node.failure.is_none()) && status.is(Available));
    assert!(plane.parts[SCHEDULER].cluster.mirrors["node-1"].ready);

    assert_eq!(of_the_scheduler(plane.skip(71).renew_for(600)), 3);
    assert!(plane.parts[SCHEDULER].set.known().warnings.concat().contains("its last renewal failed"));
    plane.certificates.refuses = None;
    assert!(plane.request(SCHEDULER, "retry", "1").renew_for(200).every_pod_has_a_new_one());
    assert_eq!(plane.reasons(Degraded), [Reason::AsExpected; 4]);
}

#[test]
fn a_node_that_is_lost_holds_the_others_only_until_they_cannot_wait() {
    for seed in 0..3 {
        let mut plane = Plane::with_days_left(130, seed);
        for part in &mut plane.renew_for(40).parts {
            Arc::make_mut(&mut part.cluster.nodes[0]).not_ready = Some("gone".into());
        }
        assert!(plane.skip(90).renew_for(200).certificates.renewed.is_empty());
        assert_eq!((plane.skip(11).renew_for(800).certificates.renewed.len(), plane.starts.len()), (8, 4));
        assert!(
            plane.parts[ETCD].set.known().warnings.concat().contains("node-1: the certificate in /pki/a.crt expires")
        );
    }
}

#[test]
fn a_rollout_that_has_failed_holds_no_renewal_and_its_restart_brings_no_new_revision() {
    let mut plane = Plane::with_days_left(130, 1);
    plane.crashes = Some((SCHEDULER, "v1.33.5", "node-1"));
    plane.give(SCHEDULER, "v1.33.5").wait(200);
    assert!(plane.skip(10).renew_for(1200).every_pod_has_a_new_one());
    assert!(plane.starts.iter().all(|(_, node, tag, _)| node == "node-1" || tag == "v1.33.4"));
}

#[test]
fn a_renewal_waits_for_its_window_unless_it_cannot_or_is_asked_for() {
    let mut plane = Plane::with_days_left(100, 1);
    assert!(plane.close_the_windows().renew_for(200).certificates.renewed.is_empty());
    assert_eq!(
        (plane.reasons(Progressing), plane.reasons(Ready)),
        (vec![Reason::OutsideWindow; 4], vec![Reason::AsExpected; 4])
    );
    assert!(plane.parts[MANAGER].set.known().certificates.iter().all(|it| it.renewal.contains("waits for a window")));
    assert_eq!(
        plane.request(MANAGER, "renew", "1@node-2").renew_for(200).certificates.renewed,
        [(MANAGER, "node-2".into())]
    );
    assert!(plane.parts[MANAGER].set.known().requests["renew"].done.is_some());
    assert!(plane.skip(6).renew_for(900).every_pod_has_a_new_one());

    let mut plane = Plane::with_days_left(33, 1);
    assert!(plane.close_the_windows().give(SCHEDULER, "v1.33.5").renew_for(900).every_pod_has_a_new_one());
    assert!(plane.starts.iter().all(|start| start.2 == "v1.33.4"));
}

#[test]
fn a_request_waits_for_a_node_that_is_skipped_before_it_or_after_it() {
    for is_skipped_first in [true, false] {
        let mut plane = Plane::with_days_left(300, 1);
        plane.wait(40).edit(ETCD, |spec| spec.paused = true);
        let skip = |plane: &mut Plane| _ = plane.edit(ETCD, |spec| spec.strategy.skip_nodes = vec!["node-2".into()]);
        if is_skipped_first {
            skip(&mut plane);
        }
        skip(plane.request(ETCD, "renew", "1").wait(10));
        let state = |plane: &mut Plane| {
            let is_done = plane.renew_for(600).parts[ETCD].set.known().requests["renew"].done.is_some();
            (plane.certificates.renewed.len(), is_done, plane.reasons(Ready)[ETCD])
        };
        assert_eq!(state(plane.edit(ETCD, |spec| spec.paused = false)), (2, false, Reason::NodesSkipped));
        assert_eq!(state(plane.edit(ETCD, |spec| spec.strategy.skip_nodes.clear())), (3, true, Reason::AsExpected));
    }
}

#[test]
fn an_upgrade_whose_first_set_waits_for_a_window_makes_no_set_degraded() {
    let mut plane = Plane::of(3, 1);
    plane.close_the_windows().edit(MANAGER, |spec| spec.strategy.windows.clear());
    plane.give(SERVER, "v1.34.3").give(MANAGER, "v1.34.3").wait(400);
    assert_eq!((plane.reasons(Degraded), plane.starts.len()), (vec![Reason::AsExpected; 4], 0));
    assert_eq!(plane.skip(6).wait(600).starts.len(), 6);
}

#[test]
fn one_that_we_will_not_renew_is_a_warning_at_thirty_days_and_degraded_at_seven() {
    type Hindrance = fn(&mut Plane);
    let hindrances: [(Hindrance, &str); 4] = [
        (|plane| plane.certificates.has_no_key = true, "whoever has that must sign"),
        (|plane| _ = plane.edit(ETCD, |spec| spec.paused = true), "kubectl staticpod resume etcd"),
        (|plane| _ = plane.edit(ETCD, |spec| spec.certificates.renew = false), "kubectl staticpod renew etcd"),
        (|plane| _ = plane.wait(40).edit(ETCD, |spec| spec.strategy.skip_nodes = vec!["node-2".into()]), "unskip"),
    ];
    for (hinder, next_step) in hindrances {
        let mut plane = Plane::with_days_left(130, 1);
        hinder(&mut plane);
        let mut after = |days| {
            let warnings = plane.skip(days).renew_for(100).parts[ETCD].set.known().warnings.concat();
            (warnings.contains(next_step), plane.reasons(Degraded)[ETCD])
        };
        let (fine, degraded) = (Reason::AsExpected, Reason::CertificateExpiring);
        assert_eq!([99, 2, 21, 2].map(&mut after), [(false, fine), (true, fine), (true, fine), (true, degraded)]);
    }
}
