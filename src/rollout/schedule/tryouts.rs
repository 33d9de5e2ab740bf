//! Launches checks, rehearsals and surges, and looks after the pods that outlast them.

use super::Scheduler;
use crate::{
    api::{Cause, Check, Output, Rehearsal, Run, Tryout, When},
    rollout::{
        Action, Supply, WorkerState,
        effects::Finding,
        jobs,
        members::Member,
        scene::Scene,
        target::{Files, Target},
        tryouts::{self, Due},
    },
    tryout::{self, Draft, Serving},
};

/// The file stays on the node, so there is no need to fight whoever deletes the pod that prints it.
const MOST_PRINTERS: u32 = 5;

enum Hindrance {
    /// Its settings hold a value that the node lacks.
    Value(Cause),
    Unsafe(String),
}

impl<'a> Scheduler<'_, 'a> {
    /// `waiting` is what a proposal waits for, and its target. The checks of a change on trial come first.
    pub(super) fn run_the_tryouts(&mut self, member: &mut Member<'a>, waiting: Option<(Due<'a>, Target<'a>)>) {
        let has_begun = member.record.tryouts.as_ref().is_some_and(|progress| progress.when == When::After);
        let after = tryouts::after(self.scene, member).filter(|_| has_begun && !member.record.state.has_failed());
        let (Due { mut progress, next, revision, .. }, target) = match (after, waiting) {
            (Some(due), _) => (due, None),
            (None, Some((due, target))) => (due, Some(target)),
            (None, None) => return member.record.tryouts = None,
        };
        let (scene, role, node) = (self.scene, next.role(), member.name());
        let earlier = progress.run.take().filter(|run| run.tryout == next);
        let mut run = earlier.unwrap_or_else(|| Run { tryout: next, job: self.tickets.job(), since: None });
        let next_try = jobs::progress(scene, role, member.node, &run.job).next_try.filter(|_| member.node_is_ready());
        self.effects.alarms.extend(next_try);
        if next_try.is_some_and(|time| time <= scene.now) {
            let pod = revision.ok_or_else(|| Hindrance::Unsafe("its revision is not stored".into())).and_then(|it| {
                let values = it.content_for(&member.node.facts).map_err(Hindrance::Value)?.values;
                draft(
                    scene,
                    member,
                    next,
                    &it.blueprint.pod(progress.of.manifest.digest().unwrap_or_default(), &values),
                )
            });
            match pod {
                Ok(draft) => {
                    let pod = self.next_try(role, node, &mut run.job);
                    let files =
                        target.iter().flat_map(|target| [Some(&target.manifest), target.live.as_ref()]).flatten();
                    let files = files.filter_map(Files::stored).map(Supply::from).collect();
                    let (id, lifetime) = (run.job.id.clone(), lifetime(scene, member, next));
                    self.effects.actions.push(Action::Try { pod, node: node.into(), role, id, draft, files, lifetime });
                }
                Err(Hindrance::Value(cause)) => run.job.setback = Some(cause),
                Err(Hindrance::Unsafe(why)) => {
                    self.effects.findings.push(Finding::LeftOut { node: node.into(), tryout: next, why });
                    progress.past = Some(next);
                }
            }
        }
        progress.run = (progress.past != Some(next)).then_some(run);
        member.record.tryouts = Some(Box::new(progress));
    }

    /// It serves until the node's own pod has passed a trial, which may be that of a rollback.
    pub(super) fn end_a_surge_that_is_over(&self, member: &mut Member) {
        if !member.is_replaced_in_a_surge() || (member.record.is_left_failed() && !member.goes_back(self.scene.spec)) {
            member.record.surge = None;
        }
    }

    pub(super) fn keep_the_output(&mut self, member: &mut Member) {
        let (scene, node) = (self.scene, member.node);
        match member.record.output.as_deref_mut().filter(|_| node.not_ready.is_none()) {
            Some(Output::Tryout { tryout, job }) => {
                let worker = jobs::worker(scene, tryout.role(), &node.facts.name, job);
                if worker.is_some_and(|worker| !worker.deleting && worker.state != WorkerState::Stopped) {
                    let pod = jobs::pod_name(scene, tryout.role(), &node.facts.name, job);
                    self.effects.actions.push(Action::Stop { pod });
                }
            }
            Some(Output::Saved(job)) => {
                let job = job.get_or_insert_with(|| self.tickets.job());
                let next_try =
                    jobs::progress(scene, Output::ROLE, node, job).next_try.filter(|_| job.tries < MOST_PRINTERS);
                self.effects.alarms.extend(next_try);
                if next_try.is_some_and(|time| time <= scene.now) {
                    let pod = self.next_try(Output::ROLE, &node.facts.name, job);
                    self.effects.actions.push(Action::Print { pod, node: node.facts.name.clone() });
                }
            }
            Some(Output::StaticPod) | None => {}
        }
    }
}

fn draft(scene: &Scene, member: &Member, tryout: Tryout, pod: &serde_json::Value) -> Result<Draft, Hindrance> {
    let (strategy, fill_in) = (&scene.spec.strategy, |words: &[String]| member.node.facts.fill_in(words));
    let serving = member.mirror.map(|mirror| Serving { hash: &mirror.hash, shared_port: mirror.shared_port });
    let check = if let Tryout::Check(index) = tryout { scene.spec.checks.get(index) } else { None };
    let draft = match (check, serving) {
        (Some(check), _) => {
            tryout::check(pod, &Check { command: fill_in(&check.command).map_err(Hindrance::Value)?, ..check.clone() })
        }
        (None, None) => Err("no pod serves".into()),
        (None, Some(serving)) if tryout == Tryout::Surge => tryout::surge(pod, strategy.surge.is_some(), &serving),
        (None, Some(serving)) => {
            let filled = |settings: &Rehearsal| Ok(Rehearsal { args: fill_in(&settings.args)?, ..settings.clone() });
            let settings = strategy.rehearsal.as_ref().map(filled).transpose().map_err(Hindrance::Value)?;
            tryout::rehearsal(pod, settings.as_ref(), &serving)
        }
    };
    draft.map_err(Hindrance::Unsafe)
}

/// In seconds, after which the kubelet ends it. That is well past our own verdict, for when we are gone.
fn lifetime(scene: &Scene, member: &Member, tryout: Tryout) -> u32 {
    let trial = scene.fallback_seconds(member.mirror.map_or(0, |mirror| mirror.grace));
    match tryout {
        Tryout::Check(index) => trial.saturating_add(scene.spec.checks.get(index).map_or(0, |it| it.timeout_seconds)),
        Tryout::Rehearsal => trial,
        Tryout::Surge => trial.saturating_mul(4),
    }
}
