//! Gets one set a plan: from the cache where that will do, and from a fresh read where it will not.

use super::{
    Context,
    admission::Admission,
    api::Api,
    observe, publish,
    refusals::{Refusals, Subject, TRY_AGAIN},
    store::Store,
    wanted::{Resolution, Resolver},
};
use crate::{
    api::{ConditionType, NodeStatus, Program, Release, StaticPodSet, Status, Time, names, seconds},
    cluster::{
        client::Result,
        landscape,
        listing::{self, Horizon},
    },
    programs,
    rollout::{self, Cluster, Landscape, Observation, Peer, Plan},
};
use std::{collections::BTreeMap, time::Duration};

/// The kubelet may complain of a pod a little before we hear that its manifest is in place.
const REMARK_LEAD: Duration = Duration::from_secs(3);
/// Less than a guard takes to show, so that a server which has been replaced holds nothing.
const VERSION_LASTS: Duration = Duration::from_secs(4);
const CATCHING_UP: Duration = Duration::from_secs(1);

/// Its durations are readings of the uptime.
#[derive(Clone, Default)]
pub(super) struct Planner {
    pub watching_since: Time,
    /// Another leader may have written first. If our caches disagree, we would undo each other for ever.
    pub contested: bool,
    pub store: Store,
    pub denied: BTreeMap<String, String>,
    pub refusals: Refusals,
    /// How far the watches have to get, and until when they are waited for.
    horizon: Option<(Horizon, Duration)>,
    /// Since when there has been news that is not stored.
    lingering: Option<Duration>,
    /// When the API server last told us its version, and what it said.
    answering: Option<(Duration, Option<Release>)>,
    resolver: Resolver,
    admission: Admission,
}

pub(super) enum Outlook {
    /// `recheck` is when to plan again even if nothing changes.
    Ripe { plan: Box<Plan>, seen_at: Duration, recheck: Option<Duration> },
    /// More news may join this plan before it is stored.
    Early { plan: Box<Plan>, wait: Duration },
    /// The watches are behind what we have seen, or the inputs are still changing.
    NotYet { wait: Duration },
}

impl Planner {
    /// After a break in our view.
    pub fn begin_again(&mut self, since: Time) {
        (self.watching_since, self.horizon, self.resolver) = (since, None, Resolver::default());
    }

    /// The next plan rests on nothing that they have said, of the nodes, the pods or the inputs.
    pub fn doubt_the_watches(&mut self) {
        self.contested = true;
        self.resolver.doubt();
    }

    /// Gives the watches time to show what we have read or written. After it, each plan needs a fresh read until they do.
    pub fn await_watches(&mut self, context: &Context<impl Api>, seen: Horizon, status: &Status) -> Duration {
        let (known, _) = self.horizon.unwrap_or_default();
        let horizon = Horizon { nodes: seen.nodes.max(known.nodes), pods: seen.pods.max(known.pods) };
        let patience = CATCHING_UP + rollout::rest(status) * 10;
        self.horizon = Some((horizon, context.api.uptime() + patience));
        patience
    }

    /// A set that is at rest asks the API nothing.
    async fn landscape(&mut self, context: &Context<impl Api>, set: &StaticPodSet) -> Result<Landscape> {
        if !programs::settings(&set.spec).program.is_some_and(Program::is_of_kubernetes) {
            return Ok(Landscape::default());
        }
        let (status, now) = (set.known(), context.api.uptime());
        let is_at_rest = set.metadata.generation == Some(status.observed_generation) && status.is(ConditionType::Ready);
        if self.answering.is_none_or(|(asked, _)| !is_at_rest && asked + VERSION_LASTS <= now) {
            self.answering = Some((now, context.api.server_version().await?));
        }
        let cache = context.shared.lock();
        Ok(landscape::of(cache.nodes.rows.values(), &cache.pods.rows, self.answering.and_then(|(_, release)| release)))
    }

    pub async fn plan(&mut self, context: &Context<impl Api>, set: &StaticPodSet) -> Result<Outlook> {
        let api = &context.api;
        self.horizon.take_if(|(horizon, _)| context.shared.lock().has_reached(*horizon));
        if let Some((horizon, until)) = self.horizon.filter(|(_, until)| api.uptime() < *until) {
            context.shared.lock().awaited.insert(set.name().into(), horizon);
            return Ok(Outlook::NotYet { wait: until.saturating_sub(api.uptime()) });
        }
        self.store.load_those_in_use(context, set).await?;
        let mut wanted = match self.resolver.resolve(context, set, &mut self.store).await? {
            Resolution::Found(wanted) => wanted,
            Resolution::Settling(wait) => return Ok(Outlook::NotYet { wait }),
        };
        let verdict = match &wanted.revision {
            Ok(revision) => self.admission.judge(context, set, revision).await?,
            Err(_) => Default::default(),
        };
        let unstored = self.store.hold_back_the_refused(context, set, &mut wanted).await;
        let recheck = verdict.expires.map(|expiry| expiry.saturating_sub(api.uptime()));
        let recheck = recheck.into_iter().chain(unstored.is_some().then_some(TRY_AGAIN)).min();
        let wanted_revision =
            wanted.revision.and_then(|revision| verdict.refusal.or(unstored).map_or(Ok(revision), Err));
        let sets = observe::cached_sets(context);
        let landscape = self.landscape(context, set).await?;
        let plan_on = |cluster: &Cluster, peers: &[Peer]| {
            let unguarded = self.refusals.of(Subject::Guard).map(|problem| problem.cause.message.clone());
            let observation = Observation {
                set,
                wanted: wanted_revision.clone(),
                live: wanted.live.clone(),
                inputs: wanted.inputs.clone(),
                warnings: verdict
                    .warnings
                    .iter()
                    .chain(&wanted.warnings)
                    .cloned()
                    .chain(publish::conflict(context, set))
                    .chain(unguarded)
                    .collect(),
                stored: &self.store.revisions,
                cluster,
                peers,
                sets: &sets,
                landscape: &landscape,
                denied: &self.denied,
                refused_writes: self.refusals.problems(),
                watching_since: self.watching_since,
                entropy: api.entropy(),
            };
            Box::new(rollout::plan(&observation, api.now()))
        };

        let lingering = self.lingering.take().unwrap_or_else(|| api.uptime());
        if !self.contested && self.horizon.is_none() {
            let plan = plan_on(&observe::cached(context, set), &observe::cached_peers(context, set, &sets));
            let left = (lingering + rollout::linger(set.known(), &plan.status)).saturating_sub(api.uptime());
            if !left.is_zero() {
                self.lingering = Some(lingering);
                let wait = plan.wake.map_or(left, |wake| wake.since(api.now()).min(left));
                return Ok(Outlook::Early { plan, wait });
            }
            if !plan.needs_a_fresh_read {
                return Ok(Outlook::Ripe { plan, seen_at: api.uptime(), recheck });
            }
        }
        let (mut cluster, peers, horizon) = api.fresh_read(&context.namespace, set).await?;
        let seen_at = api.uptime();
        {
            let pods = &context.shared.lock().pods.rows;
            cluster.neighbours = listing::neighbours_of(set, pods);
            if !listing::awaits_workers(set) {
                cluster.workers = listing::workers_of(&context.namespace, set.name(), pods);
            }
        }
        cluster.remarks.extend(observe::remarks_on_tryouts(context, set, &cluster).await);
        let mut plan = plan_on(&cluster, &peers);
        let known = cluster.remarks.len();
        for (node, since) in newly_failed(set, &plan.status) {
            let pod = names::mirror_pod(set.name(), &node);
            let remark = observe::remark(context, set.pod_namespace(), &pod, since).await;
            cluster.remarks.extend(remark.map(|remark| (node, remark)));
        }
        if cluster.remarks.len() > known {
            plan = plan_on(&cluster, &peers);
        }
        self.contested = false;
        let patience = self.await_watches(context, horizon, &plan.status);
        let behind = !context.shared.lock().has_reached(horizon);
        Ok(Outlook::Ripe { plan, seen_at, recheck: recheck.into_iter().chain(behind.then_some(patience)).min() })
    }
}

/// The first few nodes that fail in this plan, and from when the kubelet's words may be about that.
fn newly_failed(set: &StaticPodSet, after: &Status) -> Vec<(String, Time)> {
    let is_explained = |node: &&NodeStatus| node.failure.as_ref().is_some_and(|it| !it.cause.message.is_empty());
    let began = |node: &NodeStatus| {
        let earlier = set.known().nodes.iter().find(|it| it.uid == node.uid && it.failure != node.failure)?;
        let state = &earlier.state;
        let probation = || Some(Time::from(state.probation()?) - seconds(set.spec.probation_seconds));
        let since = state.trial().map(|trial| trial.since).or(state.installer().and_then(|it| it.job.launched));
        Some((node.name.clone(), since.or_else(probation)? - REMARK_LEAD))
    };
    after.nodes.iter().filter(is_explained).filter_map(began).collect()
}
