//! One set's loop: observe, plan, write the status by compare-and-swap, and only then act.

use super::{
    Context,
    api::{Api, Kind, Verb},
    guards,
    planning::{Outlook, Planner},
    publish::{self, Events},
    refusals::{Subject, TRY_AGAIN},
    store::{self, Saved},
    workers,
};
use crate::{
    api::{Cause, Reason, Removal, StaticPodSet, Status, names},
    cluster::{
        client::Result,
        listing::{self, Horizon},
        views::{self, SetView, key},
    },
    conditions,
    rollout::{self, Action, Plan, Stage},
};
use futures::StreamExt;
use kube::ResourceExt;
use serde_json::json;
use std::{sync::Arc, time::Duration};

/// A plan that is older than this was made before we were frozen or held up.
const PLAN_LIFETIME: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const AT_ONCE: Option<Duration> = Some(Duration::ZERO);

/// Holds only what can be read again. It starts afresh with a new set or after a break in our view.
#[derive(Clone, Default)]
pub struct Reconciler {
    uid: String,
    /// The set as we last wrote or read it, while the watch has not caught up.
    ahead: Option<Arc<StaticPodSet>>,
    /// Its resourceVersion and generation when we last wrote it or planned for it.
    last_known: Option<(u64, Option<i64>)>,
    planner: Planner,
    events: Events,
    /// The uptime at which its ClusterOperator was last written.
    published: Option<Duration>,
    /// How many passes in a row the API has cut short.
    errors: u32,
    /// How long to leave the next change waiting.
    pub rest: Duration,
}

pub enum Next {
    /// Wait for a change, or at most this long.
    Wait(Option<Duration>),
    Gone,
}

impl Reconciler {
    pub async fn pass(&mut self, context: &Context<impl Api>, name: &str) -> Next {
        let began = context.api.uptime();
        let next = self.reconcile(context, name).await;
        let mut cache = context.shared.lock();
        cache.tallies.reconciles.observe(context.api.uptime().saturating_sub(began).as_secs_f64());
        if matches!(next, Ok(Next::Gone)) {
            cache.interests.remove(name);
            cache.tallies.by_set.remove(name);
        }
        self.errors = if next.is_ok() { 0 } else { self.errors.saturating_add(1) };
        next.unwrap_or_else(|error| {
            cache.tallies.errors.inc();
            tracing::warn!("will try again: {error}");
            Next::Wait(Some(TRY_AGAIN.min(FIRST_PAUSE * 2u32.pow(self.errors.min(8) - 1))))
        })
    }

    async fn reconcile(&mut self, context: &Context<impl Api>, name: &str) -> Result<Next> {
        let (view, since) = {
            let cache = context.shared.lock();
            (cache.sets.rows.get(&key("", name)).cloned(), cache.since)
        };
        let set = match view {
            None => return sweep(context, name).await.map(|()| Next::Gone),
            Some(SetView { set: Err(why), generation, observed, .. }) => {
                return refuse(context, name, generation.filter(|_| generation != observed), &why).await;
            }
            Some(SetView { set: Ok(set), .. }) => set,
        };
        if self.uid != set.id() {
            *self = Self { uid: set.id().into(), ..Self::default() };
        }
        if self.planner.watching_since != since {
            self.ahead = None;
            self.planner.begin_again(since);
        }
        self.ahead.take_if(|ahead| views::version(&ahead.metadata) <= views::version(&set.metadata));
        let set = self.ahead.clone().unwrap_or(set);
        self.rest = rollout::rest(set.known());
        // A second leader may have written its status. If our watches differ, each would undo the other for ever.
        if self.take_note_of(&set) {
            self.planner.doubt_the_watches();
        }

        let refused_before = self.planner.refusals.clone();
        match self.step(context, &set).await {
            // Someone wrote the set first, and our watch may be slow to say so.
            Err(error) if error.has_code(409) => {
                self.planner.contested = true;
                // What we remember is of this set, and not of one that has taken its name.
                let stored = context.api.set(name).await?.and_then(|view| view.set.ok());
                self.ahead = stored.filter(|stored| stored.id() == self.uid);
                Ok(Next::Wait(Some(if self.ahead.is_some() { Duration::from_millis(20) } else { TRY_AGAIN })))
            }
            // The set is gone, as the watch will say.
            Err(error) if error.has_code(404) => Ok(Next::Wait(Some(Duration::from_secs(1)))),
            other => Ok(Next::Wait(other?.into_iter().chain(self.planner.refusals.next_pass(&refused_before)).min())),
        }
    }

    /// Whether it has changed, other than in its spec.
    fn take_note_of(&mut self, set: &StaticPodSet) -> bool {
        let (version, generation) = (views::version(&set.metadata), set.metadata.generation);
        self.last_known.replace((version, generation)).is_some_and(|last| last.0 != version && last.1 == generation)
    }

    fn note(&mut self, context: &Context<impl Api>, subject: Subject, result: Result<()>) -> Result<()> {
        self.planner.refusals.note(subject, result, context.api.now())
    }

    async fn step(&mut self, context: &Context<impl Api>, set: &StaticPodSet) -> Result<Option<Duration>> {
        let is_deleting = set.metadata.deletion_timestamp.is_some();
        let has_finalizer = set.finalizers().iter().any(|name| name == names::FINALIZER);
        if is_deleting && !has_finalizer {
            return sweep(context, set.name()).await.map(|()| None);
        }
        // Only a set that removes its pods has a finalizer, so that by default nothing can get stuck.
        let removes = set.spec.removal_policy.when_deleted == Removal::Remove;
        if has_finalizer != removes && self.set_finalizer(context, set, removes).await? {
            return Ok(AT_ONCE);
        }
        if has_finalizer == removes && !is_deleting {
            self.note(context, Subject::Finalizer, Ok(()))?;
        }

        match self.planner.plan(context, set).await? {
            Outlook::Ripe { plan, seen_at, recheck } => {
                Ok(self.carry_out(context, set, *plan, seen_at).await?.into_iter().chain(recheck).min())
            }
            Outlook::NotYet { wait } => Ok(Some(wait)),
            Outlook::Early { plan, wait } => {
                // A drain must hear at once of a pod that is down. The pass that writes reports any refusal.
                _ = guards::sync(context, set, plan.guards.as_ref()).await;
                self.act(context, set, &plan.early_actions()).await.map(|_| Some(wait))
            }
        }
    }

    async fn carry_out(
        &mut self,
        context: &Context<impl Api>,
        set: &StaticPodSet,
        plan: Plan,
        seen_at: Duration,
    ) -> Result<Option<Duration>> {
        let is_deleting = set.metadata.deletion_timestamp.is_some();
        if !is_deleting {
            match self.planner.store.save(context, set, &plan.status).await? {
                Saved::AllThatIsNew { lost } => self.note(context, Subject::LostSecret, lost)?,
                Saved::NotAll => return Ok(AT_ONCE),
            }
        }
        let written = self.write_status(context, set, &plan.status).await?;
        let (set, swapped) = (written.as_deref().unwrap_or(set), written.is_some());
        // With no write there was no compare-and-swap to show that the claims are current.
        let outdated = plan.needs_a_fresh_read && !swapped && !is_current(context, set).await?;
        let actions = plan.actions_given(set.status.as_ref().filter(|_| !outdated)).to_vec();
        let Plan { status, events, guards, wake, released, .. } = plan;
        if swapped || released {
            self.events.add(context, set, events);
        }
        if context.api.uptime() > seen_at + PLAN_LIFETIME + Duration::from_millis(actions.len() as u64 * 10) {
            return Ok(AT_ONCE);
        }
        // A claimed node's guard stops counting before its installer exists.
        let guarded = guards::sync(context, set, guards.as_ref()).await;
        let newly_denied = self.act(context, set, &actions).await;
        let told = self.events.send(context, set).await;
        self.note(context, Subject::Event, told)?;
        if released {
            return self.set_finalizer(context, set, false).await.map(|_| None);
        }
        let mut put_off = None;
        if !is_deleting {
            let pruned = prune(context, set, &status, swapped).await;
            self.note(context, Subject::OldSecret, pruned)?;
            let published = publish::cluster_operator(context, set, &status, &mut self.published).await;
            self.note(context, Subject::ClusterOperator, published.map(|rest| put_off = rest))?;
        }
        self.note(context, Subject::Guard, guarded)?;
        let wait = wake.map(|wake| wake.since(context.api.now())).into_iter().chain(put_off).min();
        Ok(if newly_denied? { AT_ONCE } else { wait })
    }

    /// `None` if there was nothing to write.
    async fn write_status(
        &mut self,
        context: &Context<impl Api>,
        set: &StaticPodSet,
        status: &Status,
    ) -> Result<Option<Arc<StaticPodSet>>> {
        if set.status.as_ref() == Some(status) {
            return Ok(None);
        }
        match context.api.write_status(&StaticPodSet { status: Some(status.clone()), ..set.clone() }).await {
            Ok(written) => {
                self.take_note_of(&written);
                Ok(Some(self.ahead.insert(Arc::new(written)).clone()))
            }
            Err(error) => {
                if error.verdict().is_some() && !error.has_code(404) {
                    self.events.stall(context, set, Subject::Status.cause(&error)).await;
                }
                Err(error)
            }
        }
    }

    /// Returns whether the API refused a worker, which the planner must hear of.
    async fn act(&mut self, context: &Context<impl Api>, set: &StaticPodSet, actions: &[Action]) -> Result<bool> {
        let performing: Vec<_> =
            actions.iter().map(|action| workers::perform(context, set, &self.planner.store, action)).collect();
        let results: Vec<_> = futures::stream::iter(performing).buffered(workers::AT_ONCE).collect().await;
        if let Some(pods) = results.iter().flatten().flatten().copied().max() {
            self.planner.await_watches(context, Horizon { nodes: 0, pods }, set.known());
        }
        let (mut outcome, mut deleted) = (Ok(false), Ok(()));
        for (action, result) in actions.iter().zip(results) {
            let Err(error) = result else { continue };
            match (action, error.verdict()) {
                (
                    Action::Install { pod, .. }
                    | Action::Pull { pod, .. }
                    | Action::Ask { pod, .. }
                    | Action::Examine { pod, .. }
                    | Action::Try { pod, .. }
                    | Action::Print { pod, .. },
                    Some(why),
                ) => {
                    self.planner.denied.insert(pod.clone(), why.into());
                    outcome = outcome.and(Ok(true));
                }
                // The kubelet gets there without it, only later.
                (Action::Nudge { .. }, _) => tracing::debug!("cannot nudge: {error}"),
                (Action::DeleteWorker { .. } | Action::Stop { .. }, _) => deleted = Err(error),
                _ => outcome = Err(error),
            }
        }
        let jobs = set.known().nodes.iter().flat_map(|node| node.jobs());
        let current: Vec<_> = jobs.map(|job| format!("-{}-{}", job.id, job.tries)).collect();
        self.planner.denied.retain(|pod, _| current.iter().any(|suffix| pod.ends_with(suffix)));
        self.note(context, Subject::Worker, deleted).and(outcome)
    }

    /// Returns whether the API took it.
    async fn set_finalizer(&mut self, context: &Context<impl Api>, set: &StaticPodSet, wanted: bool) -> Result<bool> {
        let others = set.finalizers().iter().map(String::as_str).filter(|name| *name != names::FINALIZER);
        let finalizers: Vec<_> = others.chain(wanted.then_some(names::FINALIZER)).collect();
        let patch = json!({"metadata": {"resourceVersion": set.resource_version(), "finalizers": finalizers}});
        let patched = context.api.write(Kind::Set.named(set.name()), Verb::Patch(patch)).await;
        let patched = patched.map(|object| self.ahead = SetView::of(object).set.ok());
        self.note(context, Subject::Finalizer, patched)?;
        Ok(self.planner.refusals.of(Subject::Finalizer).is_none())
    }
}

async fn is_current(context: &Context<impl Api>, set: &StaticPodSet) -> Result<bool> {
    Ok(context.api.version_of_set(set.name()).await? == views::version(&set.metadata))
}

async fn prune(context: &Context<impl Api>, set: &StaticPodSet, status: &Status, just_written: bool) -> Result<()> {
    let surplus = store::surplus(context, set, status);
    // A status that is out of date would make the newest revision look like a surplus one.
    if !surplus.is_empty() && (just_written || is_current(context, set).await?) {
        for secret in surplus {
            store::delete(context, &secret).await?;
        }
    }
    Ok(())
}

/// Deletes the workers and guards of a set that is gone, which orphaning would leave behind.
async fn sweep(context: &Context<impl Api>, name: &str) -> Result<()> {
    let workers = listing::workers_of(&context.namespace, name, &context.shared.lock().pods.rows);
    for (pod, _) in workers.iter().filter(|(_, worker)| !worker.deleting) {
        workers::delete(context, pod, Stage::MayRun).await?;
    }
    guards::remove(context, name).await
}

/// For a spec that the CRD admits and we cannot read, as when the CRD is newer than we are.
async fn refuse(context: &Context<impl Api>, name: &str, unseen: Option<i64>, why: &str) -> Result<Next> {
    if let Some(generation) = unseen {
        let message = format!("this release cannot read the spec: {why}; correct it, or upgrade the operator");
        let conditions = conditions::stalled(&[], &Cause::new(Reason::InvalidSpec, message), context.api.now());
        let status = json!({"status": {"observedGeneration": generation, "conditions": conditions}});
        context.api.write(Kind::Set.named(name), Verb::PatchStatus(status)).await?;
    }
    Ok(Next::Wait(None))
}
