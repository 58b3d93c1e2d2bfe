//! The engine, set up for a delivery.

use std::fmt::Display;
use std::sync::OnceLock;
use std::time::Duration;

use chrono::Utc;
use futures::FutureExt;
use futures::future::{BoxFuture, ready};

use super::peers::Handover;
use super::{Delivery, Environment, InventoryStore};
use crate::changeset::managers::MANAGER;
use crate::changeset::{Action, Build, Cause, Change, Desired, Policy, body};
use crate::cluster::{self, Error, Resource};
use crate::sync::{self, Connection, Engine, HookSettings, Preview, Report, State, StateStore};

pub fn engine<'a>(
    delivery: &'a Delivery,
    connection: &'a Connection,
    policy: Policy,
    store: &'a dyn StateStore,
    peers: &'a dyn sync::Peers,
) -> Engine<'a> {
    let status = delivery.object.as_ref().map(|object| object.status());
    Engine {
        connection,
        policy,
        ignored: &delivery.ignored,
        // The controller has none, and would not take over what it cannot place.
        default_namespace: status.is_none().then_some(delivery.owner.key.namespace.as_str()),
        build_was_applied: false,
        hook_settings: HookSettings {
            retry_after: delivery.retry_interval,
            asked_at: delivery.requested,
            health: &delivery.health.rules,
            has_history: status.is_none_or(|it| it.applied_revision.is_some()),
            occasion: None,
        },
        store,
        peers,
    }
}

/// The apply of a migration: part of a build, over the objects of a Helm release. The migration's
/// plan has settled what the peers would be asked, and has stored the intent.
pub struct Adoption<'a> {
    pub delivery: &'a Delivery,
    pub connection: Connection,
    pub build: Build,
}

impl Adoption<'_> {
    /// For the dry run, and for the apply, of all the objects of a release.
    const TIMEOUT: Duration = Duration::from_secs(600);

    pub async fn preview(&self) -> Preview {
        self.engine().preview(&self.build, State::default(), &[]).await
    }

    pub async fn apply(&self) -> Report {
        self.engine().adopt(&self.build).await
    }

    fn engine(&self) -> Engine<'_> {
        let policy = Policy {
            timeout: Self::TIMEOUT,
            ..Policy::new(self.delivery.owner.clone(), Utc::now())
        };
        engine(self.delivery, &self.connection, policy, &Handover, &Handover)
    }
}

impl StateStore for Handover {
    fn save<'a>(&'a self, _: &'a State) -> BoxFuture<'a, Result<(), Error>> {
        ready(Ok(())).boxed()
    }

    fn confirm(&self) -> BoxFuture<'_, Result<(), Error>> {
        ready(Err(Error::Invalid("a migration deletes nothing".into()))).boxed()
    }
}

/// The store as the engine uses it.
pub struct Intent<'a> {
    pub env: &'a dyn Environment,
    pub delivery: &'a Delivery,
    pub store: &'a InventoryStore<'a>,
    pub build: &'a Build,
    /// The record's Namespace, if it had to be created ahead of the sync.
    pub namespace: OnceLock<Change>,
}

impl Intent<'_> {
    /// The record goes ahead of everything, except for the Namespace that it is kept in.
    async fn create_namespace(&self) -> Result<(), Error> {
        let (client, owner) = (&self.env.home().client, &self.delivery.owner);
        let address = Resource::NAMESPACE.at("", &owner.key.namespace);
        let id = address.id();
        let Some(rendered) = self.build.find(&id).cloned() else { return Ok(()) };
        if client.get_metadata(&address).await?.is_none() {
            let mut body = body::labelled(&Desired { id: id.clone(), rendered }, owner);
            body::require(&mut body, None);
            client.apply(&address, &body, MANAGER, cluster::Mode::Write).await?;
            let created = || Change { id, action: Action::Create(Cause::Revision) };
            self.progress(self.namespace.get_or_init(created));
        }
        Ok(())
    }
}

impl StateStore for Intent<'_> {
    fn save<'a>(&'a self, state: &'a State) -> BoxFuture<'a, Result<(), Error>> {
        async move {
            match self.store.save(state).await {
                Err(_) if self.delivery.object.is_none() => self.create_namespace().await?,
                saved => return saved,
            }
            self.store.save(state).await
        }
        .boxed()
    }

    fn confirm(&self) -> BoxFuture<'_, Result<(), Error>> {
        async move {
            self.env.before_deleting().await?;
            self.store.confirm().await
        }
        .boxed()
    }

    fn progress(&self, news: &dyn Display) {
        self.env.progress(news);
    }
}
