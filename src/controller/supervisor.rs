//! Gives each set a task of its own while we lead, so that a stuck set delays no other.

use super::{
    Context,
    kubernetes::Kubernetes,
    reconcile::{Next, Reconciler},
};
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::{sync::Notify, task::JoinSet, time::sleep};
use tracing::Instrument;

const AFTER_A_PANIC: Duration = Duration::from_millis(200);

pub(super) async fn supervise(context: Arc<Context<Kubernetes>>) {
    let mut tasks = JoinSet::new();
    let mut running = BTreeMap::new();
    loop {
        let queue = context.shared.lock().take_queue();
        for name in queue {
            let (_, bell) = running.entry(name.clone()).or_insert_with(|| {
                let bell = Arc::new(Notify::new());
                let span = tracing::info_span!("set", name);
                (tasks.spawn(run_loop(context.clone(), name, bell.clone()).instrument(span)).id(), bell)
            });
            bell.notify_one();
        }
        tokio::select! {
            () = context.shared.changed.notified() => {}
            Some(ended) = tasks.join_next_with_id() => {
                let id = ended.as_ref().map_or_else(|error| error.id(), |(id, ())| *id);
                running.retain(|_, (task, _)| *task != id);
                // The set may have come back while its task was ending.
                context.shared.lock().enqueue_sets(|name| !running.contains_key(name));
                if ended.is_err() {
                    sleep(AFTER_A_PANIC).await;
                }
            }
        }
    }
}

async fn run_loop(context: Arc<Context<Kubernetes>>, name: String, bell: Arc<Notify>) {
    let mut reconciler = Reconciler::default();
    let mut wait: Option<Duration> = None;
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
        match reconciler.pass(&context, &name).await {
            Next::Wait(longest) => wait = longest,
            Next::Gone => return,
        }
    }
}
