//! One node: its disk, its static pod, and a kubelet that behaves as the real one was measured to.

use super::{
    catalogue::{self, BEHAVIOURS, Behaviour, KNOWN},
    checks::Record,
    disk::ModelDisk,
    fallback::Process,
};
use crate::{
    api::{Time, seconds},
    rollout::{Mirror, Node, Obstacle},
};
use std::{
    hash::{DefaultHasher, Hash, Hasher},
    rc::Rc,
    sync::Arc,
};

pub const HOME: &str = "/var/lib/static-pod-operator/web";
pub const MANIFEST: &str = "/etc/kubernetes/manifests/web.yaml";
pub const BACKUP: &str = "/etc/kubernetes/manifests/web.yaml.bak";
pub const FALLBACK: &str = "/etc/kubernetes/manifests/web.fallback.yaml";
pub const HOLD: &str = "/var/lib/static-pod-operator/web/hold";
pub const FOREIGN: &[u8] = b"metadata: {name: web, namespace: kube-system}\n";
pub const GRACE: u32 = 30;
pub const PROBING: u32 = 4;

/// What the kubelet makes of a manifest.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Declared {
    pub hash: String,
    pub digest: Option<String>,
    pub marker: Option<String>,
    /// A person wrote or changed it.
    pub by_hand: bool,
    pub mounts_a_live_volume: bool,
}

impl Declared {
    fn of(bytes: &[u8]) -> Self {
        let text = str::from_utf8(bytes).unwrap();
        let annotation = |name| Some(text.split_once(name)?.1.split('"').nth(2)?.to_owned());
        let mut hasher = DefaultHasher::new();
        bytes.hash(&mut hasher);
        let (digest, marker) = (annotation("staticpod.dev/digest"), annotation("staticpod.dev/marker"));
        let (by_hand, mounts_a_live_volume) = (!text.ends_with("\n}\n"), text.contains("/live/tls\""));
        Self { hash: format!("{:08x}", hasher.finish() as u32), digest, marker, by_hand, mounts_a_live_volume }
    }

    /// Its place in the catalogue.
    pub fn index(&self) -> Option<usize> {
        self.digest.as_ref().map(|digest| KNOWN[digest].index)
    }

    pub fn behaviour(&self) -> Behaviour {
        self.index().map_or(Behaviour::Good, |index| BEHAVIOURS[index])
    }
}

#[derive(Clone, Debug, Hash)]
pub struct Pod {
    pub declared: Rc<Declared>,
    pub ready: bool,
    pub since: Time,
    pub restarts: u32,
    pub created: Time,
    pub started: Time,
    pub crashed: Option<Time>,
    /// When its readiness next changes by itself.
    pub turns: Option<Time>,
}

#[derive(Clone, Debug, Hash)]
pub struct Machine {
    pub node: Arc<Node>,
    pub powered: bool,
    pub disk: Rc<ModelDisk>,
    pub manifest: Option<Rc<Declared>>,
    pub pod: Option<Pod>,
    /// A replacement starts only after this, or after a nudge.
    pub back_off: Option<Time>,
    /// The installer will end that back-off.
    pub is_nudged: bool,
    /// What the API shows, which lags.
    pub mirror: Option<Arc<Mirror>>,
    pub mirror_is_stale: bool,
    /// Something outside the pod keeps it unready.
    pub sick: bool,
    pub health_changed: bool,
    /// Its kubelet reaches the API through its pod, which does not work.
    pub severed: bool,
    pub fallback: Process,
    pub record: Record,
}

impl Machine {
    pub fn new(name: &str, uid: String, now: Time) -> Self {
        Self {
            node: Arc::new(Node {
                uid,
                facts: catalogue::facts(name, catalogue::ZONES[0]),
                since: now,
                ..Node::default()
            }),
            powered: true,
            disk: Rc::new(ModelDisk::with_folders([HOME, "/etc/kubernetes/manifests"])),
            manifest: None,
            pod: None,
            back_off: None,
            is_nudged: false,
            mirror: None,
            mirror_is_stale: false,
            sick: false,
            health_changed: false,
            severed: false,
            fallback: Process::default(),
            record: Record::default(),
        }
    }

    pub fn name(&self) -> &str {
        &self.node.facts.name
    }

    pub fn change_disk<T>(&mut self, change: impl FnOnce(&mut ModelDisk) -> T) -> T {
        let before = self.disk.through_links(MANIFEST).cloned();
        let (was_poisoned, fallback) = (self.is_poisoned(), self.disk.file(FALLBACK).cloned());
        let result = change(Rc::make_mut(&mut self.disk));
        if self.disk.file(FALLBACK) != fallback.as_ref() && !self.fallback.outlives_its_manifest {
            self.fallback = Process::default();
        }
        self.fallback.must_look = true;
        if self.disk.through_links(MANIFEST) != before.as_ref() {
            self.manifest = self.disk.through_links(MANIFEST).map(|bytes| Rc::new(Declared::of(bytes)));
        }
        self.health_changed |= was_poisoned != self.is_poisoned();
        result
    }

    /// The certificate and the key that the manifest's pod finds, if it mounts them.
    pub fn pair(&self) -> Option<[Option<usize>; 2]> {
        let index = self.manifest.as_ref().filter(|manifest| manifest.mounts_a_live_volume)?.index()?;
        let read =
            |name| str::from_utf8(self.disk.through_links(&format!("{HOME}/live/tls/{name}"))?).ok()?.parse().ok();
        Some(catalogue::live_files(index).map(read))
    }

    fn is_poisoned(&self) -> bool {
        self.pair() == Some([Some(catalogue::BAD_PAIR); 2])
    }

    pub fn is_connected(&self) -> bool {
        self.powered && !self.severed
    }

    /// Its probe notices a change that did not restart it.
    pub fn probe(&mut self, now: Time) {
        let unwell = self.sick || self.is_poisoned();
        (self.health_changed, self.mirror_is_stale) = (false, true);
        if let Some(pod) = self.pod.as_mut().filter(|pod| unwell && pod.ready) {
            (pod.ready, pod.since) = (false, now);
        }
        self.warm_up(now);
    }

    /// It answers its clients, and is not about to be stopped.
    pub fn serves(&self) -> bool {
        self.pod.as_ref().is_some_and(|pod| pod.ready && Some(&pod.declared) == self.manifest.as_ref())
    }

    pub fn next_timer(&self) -> Option<Time> {
        self.back_off.or(self.pod.as_ref().and_then(|pod| pod.turns)).filter(|_| self.powered)
    }

    pub fn kubelet_has_work(&self, now: Time) -> bool {
        let replaced = self.back_off.is_none() && self.pod.as_ref().map(|pod| &pod.declared) != self.manifest.as_ref();
        self.powered && (replaced || self.health_changed || self.next_timer().is_some_and(|timer| timer <= now))
    }

    pub fn kubelet(&mut self, now: Time) {
        (self.mirror_is_stale, self.fallback.must_look) = (true, true);
        if self.health_changed {
            return self.probe(now);
        }
        let unwell = self.sick || self.is_poisoned();
        match &mut self.pod {
            Some(pod) if Some(&pod.declared) != self.manifest.as_ref() => {
                self.pod = None;
                let pause = if std::mem::take(&mut self.is_nudged) { 2 } else { 12 };
                self.back_off = self.manifest.is_some().then_some(now + seconds(pause));
            }
            Some(pod) => {
                let behaviour = pod.declared.behaviour();
                let crashes = pod.ready && behaviour != Behaviour::StopsServing;
                if crashes {
                    (pod.restarts, pod.crashed) = (pod.restarts + 1, Some(now));
                }
                if pod.ready {
                    self.record.went_down_by_itself(now);
                } else if pod.crashed.is_some() {
                    pod.started = now;
                }
                let ready = !pod.ready && !unwell;
                (pod.ready, pod.since) = (ready, if ready == pod.ready { pod.since } else { now });
                self.severed &= behaviour == Behaviour::NeverReady;
                let next = match behaviour {
                    _ if unwell => None,
                    Behaviour::Flapping => (ready || pod.restarts < 3).then_some(5),
                    Behaviour::StopsServing => ready.then_some(15),
                    Behaviour::CrashesLater if ready => Some(40),
                    // The kubelet's back-off. In the end the pod stays down, so that a history can come to rest.
                    Behaviour::CrashesLater => [1, 10, 20, 40, 80].get(pod.restarts as usize - 1).copied(),
                    _ => None,
                };
                pod.turns = next.map(|span| now + seconds(span));
            }
            None => {
                self.back_off = None;
                self.pod = self.manifest.clone().map(|declared| Pod {
                    declared,
                    ready: false,
                    since: now,
                    restarts: 0,
                    created: now,
                    started: now,
                    crashed: None,
                    turns: None,
                });
                self.record.started(self.manifest.as_deref());
                self.warm_up(now);
            }
        }
    }

    pub fn warm_up(&mut self, now: Time) {
        if let Some(pod) = self.pod.as_mut().filter(|pod| !pod.ready) {
            pod.turns = match pod.declared.behaviour() {
                Behaviour::StopsServing if pod.since > pod.started => None,
                Behaviour::Good | Behaviour::Flapping | Behaviour::StopsServing | Behaviour::CrashesLater => {
                    Some(now + seconds(1))
                }
                Behaviour::Slow => Some(now + seconds(200)),
                Behaviour::NeverReady | Behaviour::Invisible | Behaviour::Unpullable | Behaviour::Refused => None,
            };
        }
    }

    /// The old mirror pod stays as it was, Ready too, until the new pod has started.
    pub fn publish(&mut self) {
        self.mirror_is_stale = false;
        if self.back_off.is_some() {
            return;
        }
        if self.pod.as_ref().is_some_and(|pod| pod.declared.behaviour() == Behaviour::Refused) {
            if let Some(outgoing) = self.mirror.as_mut().map(Arc::make_mut) {
                (outgoing.ready, outgoing.refused, outgoing.complaint) = (false, true, Some("NodePorts".into()));
            }
            return;
        }
        let shown = self.pod.as_ref().filter(|pod| pod.declared.behaviour() != Behaviour::Invisible);
        self.mirror = shown.map(|pod| {
            let image = pod.declared.index().map(catalogue::image);
            Arc::new(Mirror {
                certificates: None,
                runs: None,
                door: None,
                node: self.name().into(),
                node_uid: Some(self.node.uid.clone()),
                hash: pod.declared.hash.clone(),
                digest: pod.declared.digest.clone(),
                marker: pod.declared.marker.clone(),
                nudge: None,
                ready: pod.ready,
                since: pod.since,
                restarts: pod.restarts,
                created: pod.created,
                started: pod.started,
                crashed: pod.crashed,
                refused: false,
                is_unreported: false,
                crash_looping: pod.restarts >= 3 && !pod.ready,
                crashes: if pod.ready { 0 } else { pod.restarts },
                shared_port: None,
                obstacle: (pod.declared.behaviour() == Behaviour::Unpullable).then_some(Obstacle::NoImage),
                complaint: (!pod.ready).then(|| "container web is not ready".into()),
                grace: GRACE,
                probing: PROBING,
                images: image
                    .filter(|image| *image != catalogue::MISSING_IMAGE)
                    .map(String::from)
                    .into_iter()
                    .collect(),
            })
        });
    }

    pub fn set_readiness(&mut self, ready: bool, now: Time) {
        if self.node.not_ready.is_none() != ready {
            let node = Arc::make_mut(&mut self.node);
            (node.not_ready, node.since) = ((!ready).then(|| "Kubelet stopped posting node status.".into()), now);
        }
    }
}
