//! `status`: this file follows a set, `advice` and `view` say what its status means, and `screen` shows that.

mod advice;
mod remedy;
mod screen;
mod view;

#[cfg(test)]
pub use advice::{Advice, advice};
pub use remedy::Remedy;

use crate::{
    api::{ClusterOperator, ConditionType, Home, Input, STATUS_IS_REFUSED, StaticPodSet, Time},
    cli::{
        connection::duration,
        ending::{Ending, Result},
        output::{self, Format, Tone},
        remote::{self, Remote, set_name},
    },
    cluster::{
        client::{self, ask},
        listing, views,
    },
};
use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, WatchEvent, WatchParams},
};
use screen::Screen;
use std::{pin::pin, time::Duration};
use tokio::time::{Instant, sleep, timeout};
use view::{State, View};

/// The most seconds to wait for a change before the set is read again, which also finds a dead connection.
const LOOK_AGAIN: u32 = 3;
/// An API server that is starting refuses everyone for a while.
const REFUSALS_LAST: Duration = Duration::from_secs(60);
/// Status lists no inputs for a spec that it refuses, so nothing tells when a fix has been seen.
const TIME_TO_SEE_A_FIX: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Status {
    /// The set's name
    #[arg(value_parser = set_name)]
    set: Option<String>,
    /// With --watch=false, show the state once
    #[arg(short, long, default_value_t = true, action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true,
        default_missing_value = "true", value_name = "BOOL", hide_possible_values = true)]
    watch: bool,
    /// Stop following after this long, such as 90s or 20m; 0 is never
    #[arg(long, default_value = "0", value_parser = duration, value_name = "TIME")]
    timeout: Duration,
}

impl Status {
    pub async fn run(self, remote: &Remote, format: Option<Format>) -> Result {
        let Some(name) = &self.set else { return list(remote, format).await };
        let mut screen = Screen::new(format, self.watch);
        timeout(self.timeout, follow(remote, name, self.watch, &mut screen, |_| ())).await.unwrap_or_else(|_| {
            output::note(&format!("the rollout of {name} has not ended within --timeout; it goes on"));
            Ok(Ending::Unfinished)
        })
    }
}

/// As `status` does, for a command that has begun the rollouts of several sets. `undo` takes them all back.
pub(super) async fn follow_to_the_end(
    remote: &Remote,
    name: &str,
    undo: Option<&str>,
    format: Option<Format>,
) -> Result {
    let of_one_set = Remedy::Undo.command(name, &remote.flags);
    let amend = |view: &mut View| {
        for wait in &mut view.waits {
            let offered = wait.commands.extract_if(.., |command| *command == of_one_set).count();
            wait.commands.extend(undo.filter(|_| offered > 0).map(String::from));
        }
    };
    follow(remote, name, true, &mut Screen::new(format, true), amend).await
}

async fn follow(remote: &Remote, name: &str, watch: bool, screen: &mut Screen, amend: impl Fn(&mut View)) -> Result {
    let (mut set, began) = (remote.set(name).await?, Instant::now());
    loop {
        let mut view = View::of(&set, &remote.flags);
        amend(&mut view);
        let may_have_missed = set.known().refusal.is_none() || (watch && began.elapsed() < TIME_TO_SEE_A_FIX);
        if view.state != State::Underway && may_have_missed {
            view.await_inputs(unseen_inputs(remote, &set).await);
        }
        if view.state == State::Underway
            && let Some(why) = refused_status(remote, &set).await
        {
            view.status_is_refused(&why);
        }
        screen.show(&view)?;
        match view.state {
            State::Ready => return Ok(Ending::Fine),
            State::Degraded => return Ok(Ending::NotFine),
            State::Held => return Ok(Ending::Held),
            State::Underway if !watch => return Ok(Ending::Unfinished),
            State::Underway => {}
        }
        await_change(remote, &set, || screen.show(&view)).await?;
        let lost = Instant::now();
        set = loop {
            match ask(listing::sets(&remote.client).get(name)).await {
                Ok(object) => break remote::readable(object)?,
                Err(error) if remote::is_gone(&error, name) || is_refusal(&error) && lost.elapsed() > REFUSALS_LAST => {
                    return Err(remote.explain(error, name));
                }
                Err(_) => screen.show(&view.out_of_date())?,
            }
            sleep(Duration::from_secs(1)).await;
        };
    }
}

/// A set whose status is refused cannot say so itself, but its ClusterOperator can.
async fn refused_status(remote: &Remote, set: &StaticPodSet) -> Option<String> {
    for home in Home::ALL {
        let api = Api::<DynamicObject>::all_with(remote.client.clone(), &home.resource());
        if let Ok(operator) = ask(api.get(set.name())).await {
            let conditions = operator.try_parse::<ClusterOperator>().ok()?.status?.conditions;
            return conditions.into_iter().map(|it| it.message).find(|message| message.starts_with(STATUS_IS_REFUSED));
        }
    }
    None
}

fn is_refusal(error: &client::Error) -> bool {
    [401, 403, 404].into_iter().any(|code| error.has_code(code))
}

/// Ends when the set changes, or after a few seconds. `tick` is called each second.
async fn await_change(remote: &Remote, set: &StaticPodSet, mut tick: impl FnMut() -> Result<()>) -> Result<()> {
    let (api, known) = (listing::sets(&remote.client), views::version(&set.metadata));
    let only_it = WatchParams::default().fields(&format!("metadata.name={}", set.name())).disable_bookmarks();
    let mut change = pin!(async {
        if let Ok(events) = api.watch(&only_it, "0").await {
            let mut events = pin!(events);
            while let Some(Ok(event)) = events.next().await {
                match event {
                    WatchEvent::Added(set) | WatchEvent::Modified(set) if views::version(&set.metadata) <= known => {}
                    WatchEvent::Error(_) => break,
                    _ => return,
                }
            }
        }
        // A watch that fails at once must not make a busy loop.
        sleep(Duration::from_secs(1)).await;
    });
    for _ in 0..LOOK_AGAIN {
        if timeout(Duration::from_secs(1), &mut change).await.is_ok() {
            break;
        }
        tick()?;
    }
    Ok(())
}

/// Those that differ from what status has. One that the user may not read is taken on trust.
async fn unseen_inputs(remote: &Remote, set: &StaticPodSet) -> Vec<String> {
    let mut unseen = Vec::new();
    for Input { kind, name, resource_version } in set.known().inputs.clone() {
        let (client, namespace) = (remote.client.clone(), set.pod_namespace());
        let now = match kind.as_str() {
            "Secret" => ask(Api::<Secret>::namespaced(client, namespace).get_metadata_opt(&name))
                .await
                .map(|found| found.map(|found| found.metadata)),
            _ => ask(Api::<ConfigMap>::namespaced(client, namespace).get_metadata_opt(&name))
                .await
                .map(|found| found.map(|found| found.metadata)),
        };
        match now {
            Ok(now) if now.as_ref().and_then(|now| now.resource_version.as_ref()) == resource_version.as_ref() => {}
            Err(error) if error.has_code(403) => {
                output::note(&format!("note: you may not read {kind} {name}, so a change to it is not waited for"))
            }
            _ => unseen.push(format!("{kind} {name}")),
        }
    }
    unseen
}

async fn list(remote: &Remote, format: Option<Format>) -> Result {
    let sets = remote.sets().await?;
    let views: Vec<_> = sets.iter().map(|set| View::of(set, &remote.flags)).collect();
    if let Some(format) = format {
        return format.print(&views).map(|()| Ending::Fine);
    }
    if sets.is_empty() {
        output::note("There are no StaticPodSets.");
        return Ok(Ending::Fine);
    }
    let rows = sets.iter().zip(&views).map(|(set, view)| {
        let (status, plain) = (set.known(), |text| (Tone::Plain, text));
        let reason = status
            .condition(ConditionType::Ready)
            .filter(|_| view.state != State::Ready)
            .map(|ready| ready.reason.to_string());
        [
            plain(view.set.clone()),
            (screen::tone(view.state), format!("{:?}", view.state)),
            plain(format!("{}/{}", view.current, view.nodes.len())),
            plain(view.latest_revision.map_or("-".into(), |number| number.to_string())),
            plain(status.version.clone().unwrap_or("-".into())),
            plain(set.creation_timestamp().map_or("-".into(), |time| output::span(Time::from(&time), Time::now()))),
            plain(reason.unwrap_or_default()),
        ]
    });
    output::print(output::table(["SET", "STATE", "NODES", "REVISION", "VERSION", "AGE", "REASON"], rows))
        .map(|()| Ending::Fine)
}
