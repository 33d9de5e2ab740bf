//! Ends an installer's step. The node is fenced, and its survey says what it has.

use super::Machine;
use crate::api::{
    Change, Claim, Confirmation, Deployed, Fallback, Found, Installer, Looks, Manifest, Origin, Output, Replaced, Seen,
    State, Step, Survey, Task, Time, Trial, seconds,
};

/// The step that has ended.
struct Ended<'e> {
    installer: &'e Installer,
    change: Change,
    had_failed: bool,
    /// What the node was known to have before it.
    before: Manifest,
    /// The manifest is another file now.
    is_new: bool,
}

impl Machine<'_, '_> {
    pub(super) fn take_in(&mut self, installer: &Installer, survey: Survey) {
        if let Fallback::Undone { change, account, .. } = &survey.fallback {
            self.fell_back(change, account);
        }
        let (scene, record) = (self.scene, &mut self.member.record);
        let Some(mut change) = record.state.change().cloned() else { return };
        let has_no_pod = self.member.mirror.is_none() && survey.found.origin().is_some_and(|it| it.sum().is_some());
        let count = record.looks.map_or(0, |looks| looks.count).saturating_add(1);
        record.looks = (has_no_pod || survey.blocker.is_some()).then_some(Looks { count, last: scene.now });
        record.blocked.clone_from(&survey.blocker);
        let manifest = match &survey.found {
            Found::Ours { marker, .. } => Manifest::Ours(marker.clone()),
            Found::Absent => Manifest::Absent,
            Found::Deleted => Manifest::Deleted,
            Found::Foreign { .. } => Manifest::Foreign,
            Found::Edited { .. } => Manifest::Edited,
        };
        let is_another_file =
            record.theirs.as_ref().is_some_and(|it| Some(&it.manifest) != survey.found.origin().as_ref());
        let is_new = record.manifest != manifest || is_another_file;
        let before = std::mem::replace(&mut record.manifest, manifest);
        record.theirs = survey.deployed().filter(|has| has.manifest.sum().is_some());
        let has_what_it_had = change.from.as_ref().map(|from| &from.manifest) == survey.found.origin().as_ref();
        // With nothing written, there is no new pod for a second one to wait for.
        record.surge.take_if(|_| has_what_it_had && !is_new && installer.task != Task::Confirm);
        let has_gone_back = installer.task == Task::RollBack || matches!(survey.fallback, Fallback::Undone { .. });
        if let Some(output @ Output::StaticPod) = record.output.as_deref_mut().filter(|_| has_gone_back && is_new) {
            *output = Output::Saved(None);
        }
        change.confirmation = match survey.fallback {
            Fallback::Armed => {
                let next_look = scene.now + seconds(scene.fallback_seconds(change.grace()));
                Some(Confirmation::Fallback(change.fallback().unwrap_or(next_look)))
            }
            _ => change
                .confirmation
                .filter(|it| !matches!(it, Confirmation::Fallback(_)) && installer.task != Task::Confirm),
        };
        if installer.task == Task::Confirm && !is_new && survey.fallback == Fallback::Idle {
            return self.succeed();
        }

        let ended = Ended { installer, change, had_failed: record.state.has_failed(), before, is_new };
        self.member.record.state = match survey.deployed() {
            None => self.found_nothing(ended, &survey),
            Some(has @ Deployed { manifest: Origin::Saved(_), .. }) => self.found_theirs(ended, has),
            Some(has) => self.found_ours(ended, has, &survey),
        };
        let record = &mut self.member.record;
        record.target_revision.take_if(|_| record.state.change().is_none());
    }

    fn on_trial(&mut self, change: Change, to: Option<Deployed>, seen: Seen) -> Box<Change> {
        self.member.record.seen = seen;
        Box::new(Change { to, step: Step::Verify(Trial { since: self.scene.now, steady: None }), ..change })
    }

    fn found_nothing(&mut self, Ended { installer, change, before, is_new, .. }: Ended, survey: &Survey) -> State {
        let record = &mut self.member.record;
        record.overwrite &= survey.found == Found::Deleted && !is_new;
        if survey.found == Found::Deleted {
            // An edit may have been newer than anything that we could go back to.
            record.digest.take_if(|_| before == Manifest::Edited);
            return State::at_rest(change.probation);
        }
        (record.digest, record.live, record.current_revision, record.target_revision) = Default::default();
        if installer.task != Task::Remove {
            return State::Settled;
        }
        State::Changing(self.on_trial(Change { from: None, ..change }, None, Seen::Awaited))
    }

    fn found_theirs(&mut self, Ended { change, before, is_new, .. }: Ended, has: Deployed) -> State {
        let record = &mut self.member.record;
        let was_replaced = change.from.as_ref().is_some_and(|from| from.manifest == has.manifest);
        // A request is for the file that was there when it was made.
        record.overwrite &= record.manifest == Manifest::Edited && (was_replaced || !is_new);
        // After an edit the record keeps what last ran well. The node may have another revision's live files.
        if record.manifest == Manifest::Foreign {
            (record.digest, record.live, record.current_revision) =
                (Some(has.manifest.clone()), has.live.clone(), None);
        }
        let (Manifest::Ours(marker), true) = (before, was_replaced) else { return State::Settled };
        (record.digest, record.live, record.target_revision) = (Some(has.manifest.clone()), has.live.clone(), None);
        record.current_revision = None;
        let change = Change { from: Some(has.clone()), probation: None, ..change };
        State::Changing(self.on_trial(change, Some(has), Seen::After(marker)))
    }

    fn found_ours(&mut self, ended: Ended, has: Deployed, survey: &Survey) -> State {
        let Ended { installer, mut change, had_failed, before, is_new } = ended;
        let is = |deployed: &Option<Deployed>| deployed.as_ref().is_some_and(|it| it.manifest == has.manifest);
        let (was_there, was_wanted) = (is(&change.from), is(&change.to));
        let is_this_installers = self.member.record.manifest == Manifest::Ours(installer.job.id.clone());
        let is_first_contact = before == Manifest::Unknown && !is_this_installers;
        if is_first_contact || (is_new && !was_there && !was_wanted) {
            change = self.taken_over(change, &has, survey);
        } else if !was_there || (had_failed && !change.is_live() && change.probation.is_some() && !is_new) {
            change = self.with_the_recorded_way_back(change, installer.task, survey);
        } else if installer.task == Task::Revert && survey.blocker.is_none() && survey.refreshed.is_none() {
            change.from = Some(has.clone());
        }

        let record = &mut self.member.record;
        record.restart &= !is_new || is_first_contact;
        record.overwrite &= change.from.as_ref().is_some_and(|from| from.manifest.digest().is_none());
        let is_proven = record.digest.as_ref() == Some(&has.manifest);
        if is_proven && !is_new && !had_failed && change.claim.is_none() && change.fallback().is_none() {
            record.live = has.live;
            return State::at_rest(change.probation);
        }
        let named = has.manifest.digest().and_then(|digest| self.scene.number_of(survey.revisions.get(digest)?));
        record.target_revision = match record.target_revision.filter(|_| was_wanted && !installer.task.undoes()) {
            Some(attempted) => Some(attempted),
            None if is_proven => record.current_revision.or(named),
            None => named,
        };
        let stands_in = matches!(survey.fallback, Fallback::Undone { stand_in: true, .. });
        let is_reverted = change.is_live() && change.from.as_ref() == Some(&has);
        let change = self.on_trial(change, Some(has), Seen::Awaited);
        if let Some(from) = change.way_back() {
            self.ran_well(from, survey);
        }
        if stands_in || (had_failed && !is_new && !is_reverted) {
            State::Failed(change)
        } else {
            State::Changing(change)
        }
    }

    fn ran_well(&mut self, from: &Deployed, survey: &Survey) {
        let record = &mut self.member.record;
        if let Some(digest) = from.manifest.digest().filter(|_| record.digest.as_ref() != Some(&from.manifest)) {
            record.current_revision = survey.revisions.get(digest).and_then(|name| self.scene.number_of(name));
        }
        (record.digest, record.live) = (Some(from.manifest.clone()), from.live.clone());
    }

    /// The node knows best what its manifest replaced, and whether that is still whole.
    fn with_the_recorded_way_back(&mut self, change: Change, task: Task, survey: &Survey) -> Change {
        let is_the_probations = change.from.as_ref().map(|from| from.manifest.clone()) == survey.found.origin();
        let probation = change.probation.filter(|_| !is_the_probations);
        match &survey.replaced {
            Some(replaced) => Change { from: Some(replaced.from.clone()), probation, ..change },
            None if task == Task::RollBack && survey.blocker.is_none() => {
                (self.member.record.digest, self.member.record.current_revision) = (None, None);
                Change { from: None, probation: None, ..change }
            }
            None => Change { probation, ..change },
        }
    }

    /// A manifest that this status knows nothing of: an earlier set's, or one that a restored etcd has
    /// forgotten. If it may still have been on trial or on probation, that goes on with its way back.
    fn taken_over(&self, change: Change, has: &Deployed, survey: &Survey) -> Change {
        let (spec, mirror) = (self.scene.spec, self.member.current_mirror());
        let latest_start =
            |at: Time| at + seconds(spec.node_timeout_seconds) + seconds(mirror.map_or(0, |it| it.grace));
        // A pod that went down in time has failed, however long ago that was.
        let judged_at = mirror.filter(|mirror| !mirror.ready).map_or(self.scene.now, |mirror| mirror.since);
        let may_fail = |start: Time, seconds_after: u32| {
            judged_at < start + seconds(self.scene.settings.min_ready_seconds) + seconds(seconds_after)
        };
        let is_unconfirmed = matches!(survey.fallback, Fallback::Armed | Fallback::Undone { stand_in: true, .. });

        let ready_since = mirror.filter(|mirror| mirror.ready).map(|mirror| mirror.since);
        let start = |at| ready_since.map_or(latest_start(at), |since| since.min(latest_start(at)));
        let is_recent = |it: &Replaced| it.at.is_some_and(|at| may_fail(start(at), spec.probation_seconds));
        let from = |replaced: &Replaced| Some(replaced.from.clone());
        match (&survey.refreshed, &survey.replaced) {
            (Some(refreshed), replaced)
                if is_unconfirmed || refreshed.at.is_some_and(|at| may_fail(latest_start(at), 0)) =>
            {
                let probation = replaced.as_ref().filter(|it| is_recent(it)).map(|_| self.end_of_a_new_probation());
                Change { from: from(refreshed), claim: Some(Claim::Live {}), probation, ..change }
            }
            (_, Some(replaced)) if is_unconfirmed || is_recent(replaced) => {
                Change { from: from(replaced), probation: None, ..change }
            }
            _ => Change { from: Some(has.clone()), probation: None, ..change },
        }
    }
}
