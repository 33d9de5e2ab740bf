//! Leader election. It only saves work: two leaders are safe, because every claim is a
//! compare-and-swap. Its requests also tell us whether we can reach the API.

use super::cache::Shared;
use crate::{
    api::{Time, names},
    cluster::{
        client::{Result, ask, post},
        views,
    },
};
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{Api, Client, api::ObjectMeta};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

const DURATION_SECONDS: u8 = 15;
const PERIOD: Duration = Duration::from_secs(2);

pub(super) struct Elector {
    api: Api<Lease>,
    identity: String,
}

/// The Lease's version, and since when by our own clock. The holder's clock may be wrong.
struct Unchanged {
    version: u64,
    since: Instant,
}

impl Elector {
    pub fn new(client: Client, namespace: &str, identity: String) -> Self {
        Self { api: Api::namespaced(client, namespace), identity }
    }

    pub async fn campaign(&self, shared: &Shared) {
        let mut unchanged = Unchanged { version: 0, since: Instant::now() };
        loop {
            let version_before = unchanged.version;
            match self.try_to_hold(&mut unchanged).await {
                Ok(leading) => shared.update(|cache| {
                    // A version that goes back means that etcd was restored.
                    if (cache.last_contact.is_some() && !cache.in_contact()) || unchanged.version < version_before {
                        shared.relist.notify_waiters();
                    }
                    if cache.leading != leading || !cache.in_contact() {
                        tracing::info!("{}", if leading { "leading" } else { "standing by" });
                        (cache.leading, cache.since) = (leading, Time::now());
                        cache.enqueue_all();
                    }
                    cache.last_contact = Some(Instant::now());
                }),
                Err(error) => tracing::warn!("cannot reach the Lease: {error}"),
            }
            sleep(PERIOD).await;
        }
    }

    async fn try_to_hold(&self, unchanged: &mut Unchanged) -> Result<bool> {
        let found = ask(self.api.get_opt(names::OPERATOR)).await?;
        let Lease { metadata, spec } = found.clone().unwrap_or_else(|| Lease {
            metadata: ObjectMeta { name: Some(names::OPERATOR.into()), ..Default::default() },
            spec: None,
        });
        if unchanged.version != views::version(&metadata) {
            *unchanged = Unchanged { version: views::version(&metadata), since: Instant::now() };
        }
        let spec = spec.unwrap_or_default();
        let ours = spec.holder_identity.as_ref() == Some(&self.identity);
        let free = spec.holder_identity.as_ref().is_none_or(String::is_empty)
            || unchanged.since.elapsed() > Duration::from_secs(DURATION_SECONDS.into());
        if !ours && !free {
            return Ok(false);
        }
        let now = Some(MicroTime(Timestamp::now()));
        let spec = LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(DURATION_SECONDS.into()),
            acquire_time: if ours { spec.acquire_time } else { now.clone() },
            renew_time: now,
            lease_transitions: Some(spec.lease_transitions.unwrap_or(0).saturating_add((!ours).into())),
            ..LeaseSpec::default()
        };
        // The metadata carries the resourceVersion, so of two candidates only one succeeds.
        let lease = Lease { metadata, spec: Some(spec) };
        let written = match found {
            Some(_) => ask(self.api.replace(names::OPERATOR, &post(), &lease)).await,
            None => ask(self.api.create(&post(), &lease)).await,
        };
        match written {
            Err(error) if error.has_code(409) => Ok(false),
            other => other.map(|_| true),
        }
    }

    /// Lets the other replica take over at once.
    pub async fn resign(&self) {
        let release = async {
            let mut lease = ask(self.api.get(names::OPERATOR)).await?;
            if lease
                .spec
                .as_mut()
                .and_then(|spec| spec.holder_identity.take_if(|holder| *holder == self.identity))
                .is_some()
            {
                ask(self.api.replace(names::OPERATOR, &post(), &lease)).await?;
            }
            Result::Ok(())
        };
        if !matches!(timeout(PERIOD, release).await, Ok(Ok(()))) {
            tracing::warn!("cannot give up the Lease, so it will have to expire");
        }
    }
}
