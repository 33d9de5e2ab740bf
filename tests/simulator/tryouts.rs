//! The pods of checks, rehearsals and surges, and the one that prints a saved log.

use super::{
    catalogue::{BAD_PAIR, BEHAVIOURS, Behaviour, KNOWN},
    world::{Job, Work, World},
};
use crate::{
    api::{Check, Output, Rehearsal, Spec, When},
    rollout::WorkerState,
};

/// A `Before` check fails a pod that would flap, and an `After` check one that would stop serving.
pub fn with_checks(spec: &mut Spec) {
    let check = |when: When| Check {
        name: format!("{when:?}").to_lowercase(),
        when,
        command: vec!["check".into()],
        container: None,
        image: None,
        timeout_seconds: 60,
    };
    spec.checks = vec![check(When::Before), check(When::After)];
}

pub fn with_a_rehearsal(spec: &mut Spec) {
    spec.strategy.rehearsal = Some(Rehearsal::default());
}

pub fn with_a_surge(spec: &mut Spec) {
    spec.strategy.surge = Some(true);
}

impl Job {
    pub fn role(&self) -> Option<&str> {
        if let Work::Try { role, .. } = &self.work { Some(role) } else { None }
    }
}

impl World {
    /// What becomes of a pod that is created now. It is of what status says is being tried out.
    pub fn fate_of(&self, role: &str, node: &str, has_live_files: bool) -> WorkerState {
        let progress = self.set.known().node(node).and_then(|record| record.tryouts.as_ref());
        let Some(progress) = progress.filter(|_| role != Output::ROLE) else { return WorkerState::Passed };
        let behaviour = BEHAVIOURS[KNOWN[progress.of.manifest.digest().unwrap()].index];
        let failed = || WorkerState::Failed("exited with code 1".into());
        match (role, progress.when, behaviour) {
            ("check", When::Before, _) if has_live_files && self.pair == Some(BAD_PAIR) => failed(),
            ("check", When::After, Behaviour::StopsServing) | (_, When::Before, Behaviour::Flapping) => failed(),
            ("rehearsal" | "surge", _, Behaviour::NeverReady) => WorkerState::Running,
            _ => WorkerState::Passed,
        }
    }

    /// A second pod sees its successor answer.
    pub fn update_the_surges(&mut self, index: usize) {
        let machine = &self.machines[index];
        let on_it = self.workers.values().filter(|(_, job)| job.node == machine.name() && job.role() == Some("surge"));
        let serving = on_it.filter(|(worker, _)| matches!(worker.state, WorkerState::Passed | WorkerState::Relieved));
        let next = |job: &Job| match (&job.work, &machine.pod) {
            (Work::Try { created, .. }, Some(pod)) if pod.ready && pod.started >= *created => WorkerState::Relieved,
            _ => WorkerState::Passed,
        };
        for (pod, state) in Vec::from_iter(serving.map(|(_, job)| (job.pod.clone(), next(job)))) {
            self.set_worker(&pod, state);
        }
    }

    /// Those that are only kept for their logs aside.
    pub fn has_workers(&self) -> bool {
        self.workers
            .values()
            .any(|(worker, job)| worker.state != WorkerState::Stopped && job.role() != Some(Output::ROLE))
    }
}
