//! Which replica writes: the one that is fit to take over, and holds its shard's Lease.

mod preflight;
mod process_lock;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use preflight::NotReady;
use process_lock::ProcessLock;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::Options;
use crate::cluster::leader_election::{HeldLease, IDENTITY, Loss};
use crate::cluster::lease::{LEASE, OtherController};
use crate::cluster::{Client, Error, Mode, Resource, fence};
use crate::install::{self, NAME, PART_OF};
use crate::manifest::{Digest, LabelSelector, NamespacedName};

const LEASE_DURATION: Duration = Duration::from_secs(15);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(5);

#[derive(Clone, PartialEq)]
pub enum Role {
    /// It could not take over, for this reason.
    NotReady(String),
    Standby,
    Leader,
}

pub struct Replica {
    client: Client,
    /// Without it, holdfast's namespace is looked up in the cluster.
    given_home: Option<String>,
    /// `None` without leader election.
    lease_name: Option<String>,
    role: Mutex<Role>,
}

/// What a replica has when it is its turn to lead.
struct Turn {
    home: String,
    held: Option<HeldLease>,
    /// For a shard: a holdfast without a selector, which has this shard's objects too.
    unsharded: Option<OtherController>,
}

/// Why a term of leadership ended.
enum End {
    Finished(anyhow::Result<()>),
    Lost(Loss),
    Displaced,
    NotReady(NotReady),
}

impl Replica {
    pub fn new(client: &Client, options: &Options, home: Option<&str>) -> Arc<Self> {
        let shard = options.watch_label_selector.as_ref().map(|shard| &shard.selector);
        Arc::new(Self {
            client: client.unfenced(),
            given_home: home.map(String::from),
            lease_name: options.leader_elect.then(|| lease_name(shard)),
            role: Mutex::new(Role::NotReady("it is starting".into())),
        })
    }

    pub fn role(&self) -> Role {
        self.role.lock().clone()
    }

    pub fn lease_name(&self) -> &str {
        self.lease_name.as_deref().unwrap_or_default()
    }

    /// Runs `work` anew in each term, and drops it before anyone else can have the Lease. `work`
    /// is told holdfast's namespace.
    pub async fn serve(
        &self,
        stop: &CancellationToken,
        work: impl AsyncFn(&str) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let process_lock = self.lease_name.as_ref().and_then(|_| ProcessLock::show(&IDENTITY).ok());
        while let Some(turn) =
            stop.run_until_cancelled(self.after_halt(process_lock.as_ref())).await
        {
            let Turn { home, mut held, unsharded } = turn;
            let end = tokio::select! {
                biased;
                () = stop.cancelled() => End::Finished(Ok(())),
                loss = keep(held.as_mut()) => End::Lost(loss),
                () = is_displaced(unsharded.as_ref()) => End::Displaced,
                end = self.lead(&home, &work) => end,
            };
            *self.role.lock() = Role::Standby;
            if let Some(held) = held {
                fence::close();
                if !matches!(end, End::Lost(_)) {
                    held.release().await;
                }
            }
            match end {
                End::Finished(result) => return result,
                End::Lost(why) => tracing::warn!(%why, "stopped writing: the Lease is lost"),
                End::Displaced => {}
                End::NotReady(why) => {
                    self.withdraw(&why);
                    stop.run_until_cancelled(tokio::time::sleep(LONGEST_RETRY)).await;
                }
            }
        }
        Ok(())
    }

    /// Returns when it is this replica's turn. While anything fails, the replica is not ready.
    async fn after_halt(&self, process_lock: Option<&ProcessLock>) -> Turn {
        let mut delay = FIRST_RETRY;
        loop {
            match self.await_turn(process_lock).await {
                Ok(turn) => return turn,
                Err(why) => self.withdraw(&why),
            }
            tokio::time::sleep(delay).await;
            delay = (delay * 2).min(LONGEST_RETRY);
        }
    }

    async fn await_turn(&self, process_lock: Option<&ProcessLock>) -> Result<Turn, NotReady> {
        let home = match &self.given_home {
            Some(home) => home.clone(),
            None => install::presumed_home(&self.client).await?,
        };
        let lease = self.lease_name.as_ref().map(|name| NamespacedName::new(&home, name));
        preflight::check(&self.client, &home, lease.as_ref()).await?;
        *self.role.lock() = Role::Standby;
        let Some(lease) = lease else { return Ok(Turn { home, held: None, unsharded: None }) };
        let unsharded = self.await_unsharded(&lease).await?;
        tracing::info!(%lease, "waiting for the Lease");
        if let Err(error) = self.make_home(&home).await {
            tracing::debug!(%error, "the Lease's namespace could not be created");
        }
        let held = match self.replace_dead_holder(&lease, process_lock).await {
            Some(held) => held,
            None => HeldLease::acquire(&self.client, &lease, LEASE_DURATION).await?,
        };
        Ok(Turn { home, held: Some(held), unsharded })
    }

    /// Rights that name only the shard's own Lease leave it to the admin to run one or the other.
    async fn await_unsharded(
        &self,
        own: &NamespacedName,
    ) -> Result<Option<OtherController>, Error> {
        let lease = NamespacedName::new(&own.namespace, NAME);
        let may = async |verb| self.client.may(verb, &LEASE.named(&lease)).await;
        if lease == *own || !may("list").await? || !may("watch").await? {
            return Ok(None);
        }
        let unsharded = OtherController::holder_of(&self.client, &lease).await;
        if unsharded.is_active() {
            tracing::warn!(%lease, "standing by while a holdfast without a shard leads");
            unsharded.wait_until_active_is(false).await;
        }
        Ok(Some(unsharded))
    }

    async fn lead(&self, home: &str, work: impl AsyncFn(&str) -> anyhow::Result<()>) -> End {
        // Another version may have led while this one waited.
        if let Err(why) = preflight::take_over(&self.client, home).await {
            return End::NotReady(why);
        }
        *self.role.lock() = Role::Leader;
        tracing::info!(identity = *IDENTITY, "leading");
        End::Finished(work(home).await)
    }

    fn withdraw(&self, why: &NotReady) {
        let role = Role::NotReady(why.to_string());
        if std::mem::replace(&mut *self.role.lock(), role.clone()) != role {
            tracing::warn!(%why, "not ready");
        }
    }

    /// Outside a cluster the namespace may be missing. A Lease kept anywhere else would be
    /// overlooked by a holdfast that is installed later.
    async fn make_home(&self, name: &str) -> Result<(), Error> {
        let home = Resource::NAMESPACE.at("", name);
        if self.client.get_settled(&home).await?.is_none() {
            let body = json!({"metadata": {"name": home.name, "labels": {PART_OF: NAME}}});
            self.client.create(&home.resource, "", &body, Mode::Write).await?;
        }
        Ok(())
    }

    /// Takes the Lease at once from a holder that is known to have died.
    async fn replace_dead_holder(
        &self,
        lease: &NamespacedName,
        process_lock: Option<&ProcessLock>,
    ) -> Option<HeldLease> {
        let seen = self.client.get(&LEASE.named(lease)).await.ok()??;
        process_lock?.holder_has_died(seen["spec"]["holderIdentity"].as_str()?).then_some(())?;
        HeldLease::take(&self.client, lease, Some(&seen), LEASE_DURATION).await.ok()
    }
}

async fn keep(held: Option<&mut HeldLease>) -> Loss {
    match held {
        Some(held) => held.keep_and_tell(fence::open_until).await,
        None => std::future::pending().await,
    }
}

async fn is_displaced(unsharded: Option<&OtherController>) {
    match unsharded {
        Some(other) => other.wait_until_active_is(true).await,
        None => std::future::pending().await,
    }
}

fn lease_name(shard: Option<&LabelSelector>) -> String {
    match shard.filter(|selector| !selector.is_empty()) {
        Some(selector) => format!("{NAME}-{}", Digest::of(selector.canonical()).short()),
        None => NAME.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shard_has_one_lease_however_its_selector_is_spelled() {
        let name = |selector: &str| lease_name(Some(&selector.parse().unwrap()));
        assert_eq!(name(" "), "holdfast");
        assert_eq!(name("a=1,b in (x,y)"), name("b in (y, x), a == 1"));
        // Two releases that disagreed on the name would both lead during an upgrade.
        assert_eq!(name("a=1,!b"), format!("holdfast-{}", Digest::of("!b,a in (1)").short()));
        let names = ["a", "!a", "a=1", "a!=1", "a>1", "a<1", "a=2", "b=1"].map(name);
        assert_eq!(std::collections::BTreeSet::from(names).len(), 8);
    }
}
