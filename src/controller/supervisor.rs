//! Gives each set a task of its own while we lead, so that a stuck set delays no other.

use super::{
    Context,
    reconcile::{Next, Reconciler},
};
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::{
    sync::Notify,
    task::JoinSet,
    time::{Instant, sleep},
};
use tracing::Instrument;

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub(super) async fn supervise(context: Arc<Context>) {
    let mut tasks = JoinSet::new();
    let mut running = BTreeMap::new();
    loop {
        let stirred = context.shared.lock().take_stirred();
        for name in stirred {
            let (_, bell) = running.entry(name.clone()).or_insert_with(|| {
                let bell = Arc::new(Notify::new());
                let span = tracing::info_span!("set", name);
                (tasks.spawn(tend(context.clone(), name, bell.clone()).instrument(span)).id(), bell)
            });
            bell.notify_one();
        }
        tokio::select! {
            () = context.shared.changed.notified() => {}
            Some(ended) = tasks.join_next_with_id() => {
                let id = ended.as_ref().map_or_else(|error| error.id(), |(id, ())| *id);
                running.retain(|_, (task, _)| *task != id);
                // The set may have come back while its task was ending.
                context.shared.lock().stir_sets(|name| !running.contains_key(name));
                if ended.is_err() {
                    sleep(FIRST_PAUSE).await;
                }
            }
        }
    }
}

async fn tend(context: Arc<Context>, name: String, bell: Arc<Notify>) {
    let mut reconciler = Reconciler::default();
    let (mut wait, mut pause) = (None, FIRST_PAUSE);
    loop {
        let alarm = sleep(wait.unwrap_or_default());
        sleep(reconciler.rest).await;
        tokio::select! {
            () = bell.notified() => {}
            () = alarm, if wait.is_some() => {}
        }
        let may_act = {
            let cache = context.shared.lock();
            cache.leading && cache.is_current()
        };
        // Regaining either rings every bell.
        wait = None;
        if !may_act {
            continue;
        }
        let began = Instant::now();
        let next = reconciler.reconcile(&context, &name).await;
        let mut cache = context.shared.lock();
        cache.tallies.reconciles.observe(began.elapsed().as_secs_f64());
        match next {
            Ok(Next::Gone) => {
                cache.interests.remove(&name);
                cache.tallies.by_set.remove(&name);
                return;
            }
            Ok(Next::Wait(longest)) => (wait, pause) = (longest, FIRST_PAUSE),
            Err(error) => {
                cache.tallies.errors.inc();
                tracing::warn!("will try again: {error}");
                (wait, pause) = (Some(pause), LONGEST_PAUSE.min(pause * 2));
            }
        }
    }
}
