//! Turns a node's change into an installer's order, and launches that.

use super::{Scheduler, nudges};
use crate::{
    api::{
        Change, Confirmation, Contact, ExistingManifest, Fence, Goal, Job, LocalNudge, Manifest, Order, Permit,
        Replaced, Step, Task, seconds,
    },
    rollout::{
        Action, Loan,
        desired::Proposal,
        gates,
        jobs::{self, INSTALLER},
        members::Member,
        scene::Scene,
        target::{Files, Target},
    },
};

impl Scheduler<'_, '_> {
    pub(super) fn launch(&mut self, member: &mut Member, proposal: &Proposal) {
        let (scene, node, over) = (self.scene, member.name(), permit(self.scene, member, proposal));
        let is_known = member.record.manifest != Manifest::Unknown;
        let Some(change) = member.record.state.change_mut() else { return };
        let (task, target) = (proposal.task, proposal.target.as_ref());
        let (goal, patience) = (goal(task, target, change), scene.fallback_seconds(change.grace()));
        let is_on_trial = task != Task::Refresh || change.is_live();
        if let (Some(Confirmation::Fallback(time)), true) = (&mut change.confirmation, target.is_some() && is_on_trial)
        {
            *time = scene.now + seconds(patience);
        }
        let replaces = change.from.clone().filter(|_| is_on_trial).map(|from| Replaced { from, at: Some(scene.now) });
        let fallback = change.fallback().map(|_| patience);
        let nudge = (task.stops_the_pod() && nudges::are_local(scene, member.node, change)).then(|| LocalNudge {
            node: node.into(),
            patience: change.grace().saturating_add(5).min(scene.spec.node_timeout_seconds / 2),
        });
        let image = member.mirror.and_then(|mirror| mirror.images.last().cloned()).filter(|_| fallback.is_some());
        let loan = image.map(|image| Loan { image, is_likely_needed: member.node.checks_pull_rights });
        let Step::Install(installer) = &mut change.step else { return };

        let stored = |files: Option<&Files>| Some(files?.stored()?.0.name.clone());
        let live = target.and_then(|target| target.live.as_ref());
        let order = Box::new(Order {
            place: scene.seen.set.place(),
            fence: Fence { number: installer.number, id: installer.job.id.clone() },
            contact: if is_known { Contact::Known } else { Contact::First { adopts: scene.settings.adopts() } },
            goal,
            over,
            replaces,
            live: live.and_then(Files::stored).map(|(_, content)| content.clone()),
            fallback,
            nudge,
            failed_on: (task == Task::RollBack).then(|| node.into()),
        });
        self.effects.needs_a_fresh_read |= task.disrupts();
        let pod = self.next_try(INSTALLER, node, &mut installer.job);
        let (revision, live) = (stored(target.map(|target| &target.manifest)), stored(live));
        self.effects.actions.push(Action::Install { pod, node: node.into(), task, order, revision, live, loan });
    }

    /// Returns the name of its pod.
    pub(super) fn next_try(&mut self, role: &str, node: &str, job: &mut Job) -> String {
        if job.tries > 0 {
            // A lagging watch must not be taken for a lost pod.
            self.effects.needs_a_fresh_read = true;
            if jobs::may_be_uncreated(self.scene, role, node, job) {
                self.effects.alarms.push(self.scene.seen.watching_since + seconds(1));
                return jobs::pod_name(self.scene, role, node, job);
            }
            if role == INSTALLER && job.setback.is_none() {
                self.effects
                    .tell("InstallerRecreated", format!("{node}: the installer is gone, so it is created again"));
            }
        }
        (job.tries, job.launched) = (job.tries.saturating_add(1), Some(self.scene.now));
        jobs::pod_name(self.scene, role, node, job)
    }
}

fn goal(task: Task, target: Option<&Target>, change: &Change) -> Goal {
    let restart = task == Task::Restart;
    let install = |target: &Target| match target.manifest.stored() {
        Some((revision, content)) => Goal::Install {
            revision: revision.name.clone(),
            content: content.clone(),
            live: target.deployed().live,
            restart,
        },
        None => Goal::Restore { to: target.deployed(), restart },
    };
    let goal = match task {
        Task::Inspect | Task::Renew => None,
        Task::Create | Task::Replace | Task::Restart => target.map(install),
        Task::RollBack => change.from.clone().map(|to| Goal::Restore { to, restart }),
        Task::Revert => change.from.clone().and_then(|from| from.live).map(|live| Goal::Revert { live }),
        Task::Remove => Some(Goal::Remove),
        Task::Confirm => Some(Goal::Confirm),
        Task::Refresh => Some(Goal::Refresh),
    };
    goal.unwrap_or(Goal::Inspect)
}

fn permit(scene: &Scene, member: &Member, proposal: &Proposal) -> Permit {
    let absent = scene.settings.existing_manifest != ExistingManifest::Require;
    let deleted = gates::may_replace_drift(proposal, member, scene);
    let theirs = member.record.theirs.as_ref().and_then(|theirs| theirs.manifest.sum()).map(String::from);
    let nothing = Permit::default();
    match proposal.task {
        Task::Inspect | Task::Confirm | Task::Revert | Task::Renew => nothing,
        Task::Create => Permit { absent, deleted, ..nothing },
        Task::Replace if theirs.is_some() => Permit { theirs, ..nothing },
        Task::Replace | Task::Restart => Permit { ours: true, absent, deleted, ..nothing },
        Task::RollBack => Permit { ours: true, deleted, ..nothing },
        Task::Remove => Permit { ours: true, deleted: true, theirs, ..nothing },
        Task::Refresh => Permit { ours: true, ..nothing },
    }
}
