//! Which replica writes: the one that is fit to take over, and holds its shard's Lease.

mod fitness;
mod vitals;

use std::sync::Arc;
use std::time::Duration;

use fitness::Unfit;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use vitals::Vitals;

use super::Options;
use crate::cluster::lease::LEASE;
use crate::cluster::tenure::{IDENTITY, Loss, Tenure};
use crate::cluster::{Client, Error, Mode, Resource, fence};
use crate::install::{NAME, PART_OF};
use crate::manifest::{Digest, LabelSelector, NamespacedName};

const LEASE_DURATION: Duration = Duration::from_secs(15);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(5);

#[derive(Clone, PartialEq)]
pub enum Role {
    /// It could not take over, for this reason.
    Unfit(String),
    Standby,
    Leader,
}

pub struct Replica {
    client: Client,
    home_namespace: String,
    /// `None` without leader election.
    lease: Option<NamespacedName>,
    role: Mutex<Role>,
}

/// Why a term of leadership ended.
enum End {
    Finished(anyhow::Result<()>),
    Lost(Loss),
    Unfit(Unfit),
}

impl Replica {
    pub fn new(client: &Client, options: &Options, home_namespace: &str) -> Arc<Self> {
        let name = lease_name(options.watch_label_selector.as_ref());
        Arc::new(Self {
            client: client.unfenced(),
            home_namespace: home_namespace.into(),
            lease: options.leader_elect.then(|| NamespacedName::new(home_namespace, &name)),
            role: Mutex::new(Role::Unfit("it is starting".into())),
        })
    }

    pub fn role(&self) -> Role {
        self.role.lock().clone()
    }

    pub fn lease_name(&self) -> &str {
        self.lease.as_ref().map_or("", |lease| &lease.name)
    }

    /// Runs `work` anew in each term, and drops it before anyone else can have the Lease.
    pub async fn serve(
        &self,
        stop: &CancellationToken,
        work: impl AsyncFn() -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let vitals = self.lease.as_ref().and_then(|_| Vitals::show(&IDENTITY).ok());
        while let Some(mut tenure) = stop.run_until_cancelled(self.stand_by(vitals.as_ref())).await
        {
            let end = tokio::select! {
                biased;
                () = stop.cancelled() => End::Finished(Ok(())),
                loss = keep(tenure.as_mut()) => End::Lost(loss),
                end = self.lead(&work) => end,
            };
            *self.role.lock() = Role::Standby;
            if let Some(tenure) = tenure {
                fence::close();
                if !matches!(end, End::Lost(_)) {
                    tenure.release().await;
                }
            }
            match end {
                End::Finished(result) => return result,
                End::Lost(why) => tracing::warn!(%why, "stopped writing: the Lease is lost"),
                End::Unfit(why) => {
                    self.withdraw(&why);
                    stop.run_until_cancelled(tokio::time::sleep(LONGEST_RETRY)).await;
                }
            }
        }
        Ok(())
    }

    /// Returns when it is this replica's turn.
    async fn stand_by(&self, vitals: Option<&Vitals>) -> Option<Tenure> {
        let mut delay = FIRST_RETRY;
        while let Err(why) = fitness::check(&self.client, &self.home_namespace).await {
            self.withdraw(&why);
            tokio::time::sleep(delay).await;
            delay = (delay * 2).min(LONGEST_RETRY);
        }
        *self.role.lock() = Role::Standby;
        let lease = self.lease.as_ref()?;
        tracing::info!(%lease, "waiting for the Lease");
        if let Err(error) = self.make_home().await {
            tracing::debug!(%error, "the Lease's namespace was not made");
        }
        Some(match self.succeed_the_dead(lease, vitals).await {
            Some(tenure) => tenure,
            None => Tenure::acquire(&self.client, lease, LEASE_DURATION).await,
        })
    }

    async fn lead(&self, work: impl AsyncFn() -> anyhow::Result<()>) -> End {
        // Another version may have led while this one waited.
        if let Err(why) = fitness::take_over(&self.client, &self.home_namespace).await {
            return End::Unfit(why);
        }
        *self.role.lock() = Role::Leader;
        tracing::info!(identity = *IDENTITY, "leading");
        End::Finished(work().await)
    }

    fn withdraw(&self, why: &Unfit) {
        let role = Role::Unfit(why.to_string());
        if std::mem::replace(&mut *self.role.lock(), role.clone()) != role {
            tracing::warn!(%why, "not ready");
        }
    }

    /// Outside a cluster the namespace may be missing. A Lease kept anywhere else would be
    /// overlooked by a holdfast that is installed later.
    async fn make_home(&self) -> Result<(), Error> {
        let home = Resource::NAMESPACE.at("", &self.home_namespace);
        let is_settled =
            |it: Option<&Value>| it.is_none_or(|it| it["metadata"]["deletionTimestamp"].is_null());
        self.client.poll(&home, is_settled).await?;
        if self.client.get_metadata(&home).await?.is_none() {
            let body = json!({"metadata": {"name": home.name, "labels": {PART_OF: NAME}}});
            self.client.create(&home.resource, "", &body, Mode::Write).await?;
        }
        Ok(())
    }

    /// Takes the Lease at once from a holder that is known to have died.
    async fn succeed_the_dead(
        &self,
        lease: &NamespacedName,
        vitals: Option<&Vitals>,
    ) -> Option<Tenure> {
        let seen = self.client.get(&LEASE.named(lease)).await.ok()??;
        vitals?.confirm_death(seen["spec"]["holderIdentity"].as_str()?).then_some(())?;
        Tenure::take(&self.client, lease, Some(&seen), LEASE_DURATION).await.ok()
    }
}

async fn keep(tenure: Option<&mut Tenure>) -> Loss {
    match tenure {
        Some(tenure) => tenure.keep_and_tell(fence::open_until).await,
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
