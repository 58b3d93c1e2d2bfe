//! Holding a Lease, in the way of client-go's leader election.

use std::sync::LazyLock;
use std::time::Duration;

use chrono::{SecondsFormat, Utc};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::lease::{HOLDER_PREFIX, LEASE, LeaseSpec};
use super::{Cache, Client, Error, Filter, Mode};
use crate::manifest::NamespacedName;

const RETRY: Duration = Duration::from_secs(1);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

/// Names this process, and no other even on the same host.
pub static IDENTITY: LazyLock<String> = LazyLock::new(|| {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "local".into());
    let started = Utc::now().timestamp_nanos_opt().unwrap_or_default();
    format!("{HOLDER_PREFIX}{host}_{:x}{started:x}", std::process::id())
});

/// A Lease that this process holds. Dropped without [`HeldLease::release`], it runs out.
pub struct HeldLease {
    client: Client,
    key: NamespacedName,
    duration: Duration,
    /// When the last successful write was sent. Nobody else counts from an earlier time.
    renewed: Instant,
}

#[derive(Debug, thiserror::Error)]
pub enum Loss {
    #[error("someone else has taken it")]
    Taken,
    #[error("it could not be renewed in time: {0}")]
    Lapsing(Error),
}

impl HeldLease {
    /// Waits until the Lease is absent, released or run out, and takes it.
    ///
    /// Clocks can differ, so a Lease has run out when it was seen unchanged for its duration.
    pub async fn acquire(
        client: &Client,
        key: &NamespacedName,
        duration: Duration,
    ) -> Result<Self, Error> {
        let filter = Filter::named(&key.name).within(&key.namespace);
        let leases = Cache::start(client, &LEASE, filter, |lease| Some(lease.clone()));
        let (sender, mut sightings) = watch::channel((None, Instant::now()));
        leases.on_change(move |_, _, lease| {
            sender.send_modify(|(seen, free_at)| {
                // A deletion frees nothing: the holder notices it only at its next renewal.
                *free_at = lease.map_or(*free_at, |lease| Instant::now() + protected_for(lease));
                *seen = lease.cloned();
            });
        });
        loop {
            leases.health().await?;
            let (seen, free_at) = sightings.borrow_and_update().clone();
            if timeout_at(free_at, sightings.changed()).await.is_ok() {
                continue;
            }
            match Self::take(client, key, seen.as_ref(), duration).await {
                Err(error) if error.is_conflict() => sleep(RETRY).await,
                taken => return taken,
            }
        }
    }

    /// Takes the Lease, whoever has it, on condition that it is still as `seen`.
    pub async fn take(
        client: &Client,
        key: &NamespacedName,
        seen: Option<&Value>,
        duration: Duration,
    ) -> Result<Self, Error> {
        let (renewed, now) = (Instant::now(), now());
        let transitions = seen.and_then(|lease| lease["spec"]["leaseTransitions"].as_i64());
        let version = seen.map(|lease| &lease["metadata"]["resourceVersion"]);
        let body = json!({
            "metadata": {"name": key.name, "resourceVersion": version},
            "spec": {
                "holderIdentity": *IDENTITY, "leaseDurationSeconds": duration.as_secs(),
                "acquireTime": now, "renewTime": now,
                "leaseTransitions": transitions.map_or(0, |count| (count + 1).min(i32::MAX.into())),
            },
        });
        match seen {
            Some(_) => client.patch(&LEASE.named(key), &body).await?,
            None => client.create(&LEASE, &key.namespace, &body, Mode::Write).await?,
        };
        Ok(Self { client: client.clone(), key: key.clone(), duration, renewed })
    }

    /// Renews the Lease for as long as this is polled. If that fails, it returns while a third
    /// of the duration is left to stop in.
    pub async fn keep(&mut self) -> Loss {
        self.keep_and_tell(|_| ()).await
    }

    /// The same, and tells after each renewal until when it is safe to work.
    pub async fn keep_and_tell(&mut self, safe_until: impl Fn(Instant)) -> Loss {
        let mut due = self.renewed + self.duration / 4;
        let mut failure = Error::Timeout(self.duration * 2 / 3);
        loop {
            let deadline = self.renewed + self.duration * 2 / 3;
            safe_until(deadline);
            sleep_until(due.min(deadline)).await;
            let sent = Instant::now();
            if sent >= deadline {
                return Loss::Lapsing(failure);
            }
            match timeout_at(deadline, self.write("renewTime", now().into())).await {
                Ok(Ok(())) => (self.renewed, due) = (sent, sent + self.duration / 4),
                Ok(Err(error)) if matches!(error.code(), Some(404 | 422)) => return Loss::Taken,
                Ok(Err(error)) => (failure, due) = (error, Instant::now() + RETRY),
                Err(_) => return Loss::Lapsing(failure),
            }
        }
    }

    /// Lets the next holder begin at once. Whatever the Lease guards must have stopped.
    pub async fn release(self) {
        // Where this fails, the Lease runs out instead.
        let _ = timeout(RELEASE_TIMEOUT, self.write("holderIdentity", "".into())).await;
    }

    /// Fails with a 422 if the Lease is no longer ours.
    async fn write(&self, field: &str, value: Value) -> Result<(), Error> {
        let patch = json!([
            {"op": "test", "path": "/spec/holderIdentity", "value": *IDENTITY},
            {"op": "add", "path": format!("/spec/{field}"), "value": value},
        ]);
        self.client.patch(&LEASE.named(&self.key), &patch).await.map(drop)
    }
}

/// How long the Lease stays someone else's if it is not renewed.
fn protected_for(lease: &Value) -> Duration {
    let spec = LeaseSpec::deserialize(&lease["spec"]).unwrap_or_default();
    if spec.holder_identity.is_empty() || spec.holder_identity == *IDENTITY {
        return Duration::ZERO;
    }
    Duration::from_secs(spec.lease_duration_seconds.try_into().unwrap_or_default())
}

fn now() -> String {
    Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true)
}
