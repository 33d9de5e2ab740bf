//! The controller's loop around the real planner, with all that can interrupt it.

use super::{
    catalogue::{CATALOGUE, PAIRS},
    checks::{self, Launch, Verdict},
    world::{Job, World},
};
use crate::{
    api::{Cause, Input, Reason, StaticPodSet, Time},
    revision::Revision,
    rollout::{self, Action, Cluster, Observation, Plan, Worker, WorkerState},
};
use std::{
    collections::BTreeMap,
    rc::Rc,
    sync::{Arc, LazyLock},
};

static STORED: LazyLock<BTreeMap<String, Arc<Revision>>> = LazyLock::new(|| {
    CATALOGUE
        .iter()
        .map(|entry| &entry.revision)
        .chain(PAIRS.iter())
        .map(|stored| (stored.name.clone(), stored.clone()))
        .collect()
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    None,
    CrashBeforeWrite,
    /// The write succeeds, and the operator never learns it.
    LostReply,
    CrashAfterFirstAction,
    /// It stops between its write and its actions, until it is thawed.
    Freeze,
}

/// What stalled watches go on showing.
#[derive(Clone)]
pub struct Stale {
    pub set: Rc<StaticPodSet>,
    pub version: u64,
    pub cluster: Rc<Cluster>,
}

#[derive(Clone)]
pub struct Operator {
    pub stirred: bool,
    pub wake: Option<Time>,
    pub watching_since: Time,
    pub stale: Option<Stale>,
    pub frozen: Option<Vec<(Action, Launch)>>,
    pub denied: BTreeMap<String, String>,
}

impl Operator {
    pub fn new(now: Time) -> Self {
        Self { stirred: true, wake: None, watching_since: now, stale: None, frozen: None, denied: BTreeMap::new() }
    }

    pub fn is_due(&self, now: Time) -> bool {
        self.frozen.is_none() && (self.stirred || self.wake.is_some_and(|wake| wake <= now))
    }
}

impl World {
    pub fn plan(&self, operator: usize, set: &StaticPodSet, cluster: &Cluster) -> Plan {
        rollout::plan(&self.observation(operator, set, cluster), self.now)
    }

    pub fn observation<'a>(&'a self, operator: usize, set: &'a StaticPodSet, cluster: &'a Cluster) -> Observation<'a> {
        let refusal = || Cause::new(Reason::InputMissing, "ConfigMap www is missing");
        Observation {
            set,
            wanted: if self.spec_is_refused { Err(refusal()) } else { Ok(CATALOGUE[self.wanted].revision.clone()) },
            live: self.pair.map(|index| PAIRS[index].clone()),
            inputs: vec![Input {
                kind: "ConfigMap".into(),
                name: "www".into(),
                resource_version: Some(self.wanted.to_string()),
            }],
            warnings: Vec::new(),
            stored: &STORED,
            peers: &self.peers,
            cluster,
            denied: &self.operators[operator].denied,
            watching_since: self.operators[operator].watching_since,
            entropy: self.serial << 4,
        }
    }

    pub fn reconcile(&mut self, operator: usize, mishap: Mishap) -> Verdict {
        let stale = self.operators[operator].stale.clone();
        let (set, version) =
            stale.as_ref().map_or((self.set.clone(), self.version), |stale| (stale.set.clone(), stale.version));
        let from_cache =
            stale.map(|stale| self.plan(operator, &set, &stale.cluster)).filter(|plan| !plan.needs_live_view);
        let live = from_cache.is_none();
        let plan = from_cache.unwrap_or_else(|| self.plan(operator, &set, &self.cluster()));
        (self.operators[operator].stirred, self.operators[operator].wake) = (false, plan.wake);
        if plan.wake.is_some_and(|wake| wake <= self.now) {
            return Err("the planner asks to be woken in the past".into());
        }
        if mishap == Mishap::CrashBeforeWrite {
            self.operators[operator] = Operator::new(self.now);
            return Ok(());
        }

        let mut stored = set.clone();
        let (unchanged, conflict) = (set.status.as_ref() == Some(&plan.status), version != self.version);
        if !unchanged {
            // Its IDs are used up, whether or not the write succeeds.
            self.serial += u64::from(
                plan.status.last_attempt != set.status.as_ref().and_then(|status| status.last_attempt)
                    || plan.status.nodes.iter().any(|node| node.pull.is_some()),
            );
            if !conflict {
                self.change_set(|set| set.status = Some(plan.status.clone()));
                self.history.events.extend(plan.events.iter().filter(|_| self.trace.is_some()).cloned());
                plan.events.iter().for_each(|event| {
                    self.log(|_| format!("operator {operator}: {}: {}", event.reason, event.message))
                });
                checks::after_status(self, &set, live)?;
                stored = self.set.clone();
            }
            // As the controller does, it goes on from what it wrote, or reads everything after a conflict.
            let (current, cluster) = ((self.set.clone(), self.version), (live || conflict).then(|| self.cluster()));
            if let Some(stale) = &mut self.operators[operator].stale {
                (stale.set, stale.version) = current;
                stale.cluster = cluster.map_or(stale.cluster.clone(), Rc::new);
                self.operators[operator].stirred = true;
            }
        }
        if plan.released && !conflict {
            self.gone = true;
            self.history.events.extend(plan.events.iter().cloned());
        }

        let mut actions = Vec::new();
        let outdated = plan.needs_live_view && unchanged && conflict;
        for action in plan.actions_given(stored.status.as_ref().filter(|_| !outdated)) {
            actions.push((action.clone(), checks::before_action(self, action)?));
        }
        match mishap {
            Mishap::Freeze => self.operators[operator].frozen = Some(actions),
            Mishap::None => self.perform(operator, actions),
            _ => {
                actions.truncate(usize::from(mishap == Mishap::CrashAfterFirstAction));
                self.perform(operator, actions);
                self.operators[operator] = Operator::new(self.now);
            }
        }
        Ok(())
    }

    pub fn perform(&mut self, operator: usize, actions: Vec<(Action, Launch)>) {
        for (action, launch) in actions {
            match &action {
                Action::Install { pod, .. } | Action::Pull { pod, .. } if self.creation_is_denied => {
                    self.operators[operator]
                        .denied
                        .insert(pod.clone(), format!("pods \"{pod}\" is forbidden: exceeded quota"));
                    self.operators[operator].stirred = true;
                }
                Action::Install { pod, .. } | Action::Pull { pod, .. } => {
                    self.log(|_| format!("operator {operator} creates {pod}"));
                    let worker = Worker {
                        set_uid: launch.set_uid.clone(),
                        deleting: false,
                        state: WorkerState::Pending("Pending".into()),
                    };
                    self.workers
                        .entry(pod.clone())
                        .or_insert((Arc::new(worker), Rc::new(Job { pod: pod.clone(), action, launch })));
                    self.notify();
                }
                Action::DeleteWorker { pod } => {
                    if self.workers.remove(pod).is_some() {
                        self.notify();
                    }
                }
                Action::Nudge { node, value } => {
                    for machine in
                        self.machines.iter_mut().filter(|machine| machine.name() == node && machine.is_connected())
                    {
                        machine.mirror.iter_mut().for_each(|mirror| Arc::make_mut(mirror).nudge = Some(value.clone()));
                        machine.back_off = machine.back_off.map(|_| self.now);
                    }
                }
            }
        }
    }
}
