//! Gets one set a plan: from the cache where that will do, and from a live read where it will not.

use super::{Context, admission::Admission, entropy, observe, publish, store::Store, wanted::Resolver};
use crate::{
    api::{NodeStatus, Phase, StaticPodSet, Status, Time},
    cluster::{
        client::Result,
        listing::{self, Horizon},
    },
    rollout::{self, Cluster, Observation, Peer, Plan},
};
use std::{collections::BTreeMap, time::Duration};
use tokio::time::Instant;

/// The kubelet may complain of a pod a little before we hear that its manifest is in place.
const REMARK_LEAD_MILLISECONDS: i64 = 3000;
const CATCHING_UP: Duration = Duration::from_secs(1);
/// A watch that catches up with something that is nothing to us wakes nobody.
const LOOK_AGAIN: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Planner {
    pub watching_since: Time,
    /// Another leader may have written first. If our caches disagree, we would undo each other for ever.
    pub contested: bool,
    pub store: Store,
    pub denied: BTreeMap<String, String>,
    /// Why the API refuses the drain guards.
    pub unguarded: Option<String>,
    /// How far the watches have to get, and until when they are waited for.
    horizon: Option<(Horizon, Instant)>,
    /// Since when there has been news that is not stored.
    lingering: Option<Instant>,
    resolver: Resolver,
    admission: Admission,
}

pub(super) enum Outlook {
    /// `recheck` is when to plan again even if nothing changes.
    Ripe { plan: Box<Plan>, seen_at: Instant, recheck: Option<Duration> },
    /// More news may join this plan before it is stored.
    Early { plan: Box<Plan>, wait: Duration },
    /// The watches are behind what we have seen.
    Behind { wait: Duration },
}

impl Planner {
    /// After a break in our view.
    pub fn begin_again(&mut self, since: Time) {
        (self.watching_since, self.horizon, self.resolver) = (since, None, Resolver::default());
    }

    /// Gives the watches time to show what we have read or written. After it, each plan needs a live read until they do.
    pub fn await_watches(&mut self, Horizon { nodes, pods }: Horizon, status: &Status) -> Duration {
        let (known, _) = self.horizon.unzip();
        let (known, patience) = (known.unwrap_or_default(), CATCHING_UP + rollout::rest(status) * 10);
        self.horizon =
            Some((Horizon { nodes: nodes.max(known.nodes), pods: pods.max(known.pods) }, Instant::now() + patience));
        patience
    }

    pub async fn plan(&mut self, context: &Context, set: &StaticPodSet) -> Result<Outlook> {
        self.horizon.take_if(|(horizon, _)| context.shared.lock().has_reached(*horizon));
        if self.horizon.is_some_and(|(_, patience)| Instant::now() < patience) {
            return Ok(Outlook::Behind { wait: LOOK_AGAIN });
        }
        self.store.load_those_in_use(context, set).await?;
        let wanted = self.resolver.resolve(context, set, &mut self.store).await?;
        let verdict = match &wanted.revision {
            Ok(revision) => self.admission.judge(context, set, revision).await?,
            Err(_) => Default::default(),
        };
        let plan_on = |cluster: &Cluster, peers: &[Peer]| {
            let of_others = publish::conflict(context, set).into_iter().chain(self.unguarded.clone());
            let observation = Observation {
                set,
                wanted: verdict.refusal.clone().map_or_else(|| wanted.revision.clone(), Err),
                live: wanted.live.clone(),
                inputs: wanted.inputs.clone(),
                warnings: verdict.warnings.iter().cloned().chain(of_others).collect(),
                stored: &self.store.revisions,
                cluster,
                peers,
                denied: &self.denied,
                watching_since: self.watching_since,
                entropy: entropy(),
            };
            Box::new(rollout::plan(&observation, Time::now()))
        };
        let recheck = verdict.expires.map(|expiry| expiry.saturating_duration_since(Instant::now()));

        let lingering = self.lingering.take().unwrap_or_else(Instant::now);
        if !self.contested && self.horizon.is_none() {
            let plan = plan_on(&observe::cached(context, set), &observe::cached_peers(context, set));
            let left = rollout::linger(set.known(), &plan.status).saturating_sub(lingering.elapsed());
            if !left.is_zero() {
                self.lingering = Some(lingering);
                let wait = plan.wake.map_or(left, |wake| wake.since(Time::now()).min(left));
                return Ok(Outlook::Early { plan, wait });
            }
            if !plan.needs_live_view {
                return Ok(Outlook::Ripe { plan, seen_at: Instant::now(), recheck });
            }
        }
        let (mut cluster, peers, horizon) = listing::live(&context.client, &context.namespace, set).await?;
        let seen_at = Instant::now();
        if !listing::awaits_workers(set) {
            cluster.workers = listing::workers_of(&context.namespace, set.name(), &context.shared.lock().pods.rows);
        }
        let mut plan = plan_on(&cluster, &peers);
        for (node, since) in newly_failed(set.known(), &plan.status) {
            cluster.remarks.extend(observe::remark(context, set, &node, since).await.map(|remark| (node, remark)));
        }
        if !cluster.remarks.is_empty() {
            plan = plan_on(&cluster, &peers);
        }
        self.contested = false;
        let patience = self.await_watches(horizon, &plan.status);
        let behind = !context.shared.lock().has_reached(horizon);
        Ok(Outlook::Ripe { plan, seen_at, recheck: recheck.into_iter().chain(behind.then_some(patience)).min() })
    }
}

/// The first few nodes whose trial fails in this plan, and when each trial began.
fn newly_failed(before: &Status, after: &Status) -> Vec<(String, Time)> {
    let failing = after
        .nodes
        .iter()
        .filter(|node| node.failure.as_ref().is_some_and(|failure| !failure.cause.message.is_empty()));
    let began = |node: &NodeStatus| {
        let earlier = before.nodes.iter().find(|earlier| earlier.uid == node.uid && earlier.failure != node.failure)?;
        let since = match &earlier.attempt.as_ref()?.phase {
            Phase::Verifying { since, .. } => *since,
            Phase::Installing { errand, .. } => errand.launched,
        };
        Some((node.name.clone(), Time(since.0 - REMARK_LEAD_MILLISECONDS)))
    };
    failing.filter_map(began).collect()
}
