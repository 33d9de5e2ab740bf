//! One set's loop: observe, plan, write the status by compare-and-swap, and only then act.

use super::{
    Context, guards,
    planning::{Outlook, Planner},
    publish, store, workers,
};
use crate::{
    api::{Reason, Removal, StaticPodSet, Status, Time, names, one_line},
    cluster::{
        client::{Result, ask, ask_unless, post},
        listing::{self, Horizon, sets},
        views::{self, SetView, key},
    },
    rollout::{self, Action, Plan},
};
use futures::StreamExt;
use kube::{Api, ResourceExt, api::Patch};
use serde_json::json;
use std::{sync::Arc, time::Duration};

/// A plan that is older than this was made before we were frozen or held up.
const PLAN_LIFETIME: Duration = Duration::from_secs(5);

/// Holds only what can be read again. It starts afresh with a new set or after a break in our view.
#[derive(Default)]
pub(super) struct Reconciler {
    uid: String,
    /// The set as we last wrote or read it, while the watch has not caught up.
    ahead: Option<Arc<StaticPodSet>>,
    planner: Planner,
    /// How long to leave the next change waiting.
    pub rest: Duration,
}

pub(super) enum Next {
    /// Wait for a change, or at most this long.
    Wait(Option<Duration>),
    Gone,
}

impl Reconciler {
    pub async fn reconcile(&mut self, context: &Context, name: &str) -> Result<Next> {
        let (view, since) = {
            let cache = context.shared.lock();
            (cache.sets.rows.get(&key("", name)).cloned(), cache.since)
        };
        let set = match view {
            None => return sweep(context, name).await.map(|()| Next::Gone),
            Some(SetView { set: Err(why), generation, .. }) => return refuse(context, name, generation, &why).await,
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

        match self.step(context, &set).await {
            // Someone wrote the set first, and our watch may be slow to say so.
            Err(error) if error.has_code(409) => {
                self.planner.contested = true;
                self.ahead =
                    ask(sets(&context.client).get_opt(name)).await?.and_then(|object| SetView::of(object).set.ok());
                Ok(Next::Wait(Some(Duration::from_millis(20))))
            }
            // The set is gone, as the watch will say.
            Err(error) if error.has_code(404) => Ok(Next::Wait(Some(Duration::from_secs(1)))),
            other => other.map(Next::Wait),
        }
    }

    async fn step(&mut self, context: &Context, set: &StaticPodSet) -> Result<Option<Duration>> {
        let deleting = set.metadata.deletion_timestamp.is_some();
        let (held, removes) = (
            set.finalizers().iter().any(|name| name == names::FINALIZER),
            set.spec.removal_policy.when_deleted == Removal::Remove,
        );
        if deleting && !held {
            return sweep(context, set.name()).await.map(|()| None);
        }
        if held != removes {
            return self.hold(context, set, removes).await.map(|()| Some(Duration::ZERO));
        }

        let (plan, seen_at, recheck) = match self.planner.plan(context, set).await? {
            Outlook::Ripe { plan, seen_at, recheck } => (*plan, seen_at, recheck),
            Outlook::Behind { wait } => return Ok(Some(wait)),
            Outlook::Early { plan, wait } => {
                // A drain must hear at once of a pod that is down. The pass that writes reports any refusal.
                _ = guards::sync(context, set, plan.guards.as_ref()).await;
                return self.act(context, set, &plan.nudges()).await.map(|_| Some(wait));
            }
        };
        if !deleting {
            self.planner.store.save(context, set, &plan.status).await?;
        }
        let mut written = None;
        if set.status.as_ref() != Some(&plan.status) {
            let next = StaticPodSet { status: Some(plan.status.clone()), ..set.clone() };
            written =
                Some(Arc::new(ask(Api::all(context.client.clone()).replace_status(set.name(), &post(), &next)).await?));
            self.ahead.clone_from(&written);
        }
        let (set, swapped) = (written.as_deref().unwrap_or(set), written.is_some());
        // With no write there was no compare-and-swap to show that the claims are current.
        let outdated = plan.needs_live_view && !swapped && !is_current(context, set).await?;
        let actions = plan.actions_given(set.status.as_ref().filter(|_| !outdated)).to_vec();
        let Plan { status, events, guards, wake, released, .. } = plan;
        if seen_at.elapsed() > PLAN_LIFETIME + Duration::from_millis(actions.len() as u64 * 10) {
            publish::events(context, set, events);
            return Ok(Some(Duration::ZERO));
        }
        // A claimed node's guard stops counting before its installer exists.
        let guarded = guards::sync(context, set, guards.as_ref()).await;
        let refusal = guarded.as_ref().err().and_then(|error| error.verdict());
        self.planner.unguarded =
            refusal.map(|why| one_line(&format!("spec.drainGuard: the API refuses a guard: {why}"), 600));
        let newly_denied = self.act(context, set, &actions).await;
        if swapped || released {
            publish::events(context, set, events);
        }
        if released {
            return self.hold(context, set, false).await.map(|()| None);
        }
        if !deleting {
            tidy(context, set, &status, swapped).await?;
        }
        guarded?;
        let waits = [wake.map(|wake| wake.since(Time::now())), recheck, newly_denied?.then_some(Duration::ZERO)];
        Ok(waits.into_iter().flatten().min())
    }

    /// Returns whether the API refused a worker, which the planner must hear of.
    async fn act(&mut self, context: &Context, set: &StaticPodSet, actions: &[Action]) -> Result<bool> {
        let performing: Vec<_> = actions.iter().map(|action| workers::perform(context, set, action)).collect();
        let results: Vec<_> = futures::stream::iter(performing).buffered(workers::AT_ONCE).collect().await;
        if let Some(pods) = results.iter().flatten().flatten().copied().max() {
            self.planner.await_watches(Horizon { nodes: 0, pods }, set.known());
        }
        let mut outcome = Ok(false);
        for (action, result) in actions.iter().zip(results) {
            let Err(error) = result else { continue };
            match (action, error.verdict()) {
                (Action::Install { pod, .. } | Action::Pull { pod, .. }, Some(why)) => {
                    self.planner.denied.insert(pod.clone(), why.into());
                    outcome = outcome.and(Ok(true));
                }
                // The kubelet gets there without it, only later.
                (Action::Nudge { .. }, _) => tracing::debug!("cannot nudge: {error}"),
                _ => outcome = Err(error),
            }
        }
        let errands = set.known().nodes.iter().flat_map(|node| node.errands());
        let current: Vec<_> = errands.map(|errand| format!("-{}-{}", errand.id, errand.tries)).collect();
        self.planner.denied.retain(|pod, _| current.iter().any(|suffix| pod.ends_with(suffix)));
        outcome
    }

    /// Only a set that removes its pods has a finalizer, so that by default nothing can get stuck.
    async fn hold(&mut self, context: &Context, set: &StaticPodSet, hold: bool) -> Result<()> {
        let others = set.finalizers().iter().map(String::as_str).filter(|name| *name != names::FINALIZER);
        let finalizers: Vec<_> = others.chain(hold.then_some(names::FINALIZER)).collect();
        let patch =
            Patch::Merge(json!({"metadata": {"resourceVersion": set.resource_version(), "finalizers": finalizers}}));
        let patched = ask_unless(404, sets(&context.client).patch(set.name(), &Default::default(), &patch)).await?;
        self.ahead = patched.and_then(|object| SetView::of(object).set.ok());
        Ok(())
    }
}

async fn is_current(context: &Context, set: &StaticPodSet) -> Result<bool> {
    Ok(ask(sets(&context.client).get_metadata(set.name())).await?.resource_version() == set.resource_version())
}

async fn tidy(context: &Context, set: &StaticPodSet, status: &Status, just_written: bool) -> Result<()> {
    let surplus = store::surplus(context, set, status);
    // A status that is out of date would make the newest revision look like a surplus one.
    if !surplus.is_empty() && (just_written || is_current(context, set).await?) {
        for secret in surplus {
            store::delete(context, &secret).await?;
        }
    }
    publish::cluster_operator(context, set, status).await
}

/// Deletes the workers and guards of a set that is gone, which orphaning would leave behind.
async fn sweep(context: &Context, name: &str) -> Result<()> {
    let workers = listing::workers_of(&context.namespace, name, &context.shared.lock().pods.rows);
    for (pod, _) in workers.iter().filter(|(_, worker)| !worker.deleting) {
        workers::delete(context, pod).await?;
    }
    guards::remove(context, name).await
}

/// For a spec that the CRD admits and we cannot read, as when the CRD is newer than we are.
async fn refuse(context: &Context, name: &str, generation: Option<i64>, why: &str) -> Result<Next> {
    if ask(sets(&context.client).get(name)).await?.data["status"]["observedGeneration"].as_i64() != generation {
        let message = format!("this release cannot read the spec: {why}; correct it, or upgrade the operator");
        let condition = |kind| json!({"type": kind, "status": "True", "reason": Reason::InvalidSpec, "message": message, "lastTransitionTime": Time::now().whole_seconds()});
        let status = json!({"status": {"observedGeneration": generation, "conditions": [condition("Degraded"), condition("Stalled")]}});
        ask(sets(&context.client).patch_status(name, &Default::default(), &Patch::Merge(status))).await?;
    }
    Ok(Next::Wait(None))
}
