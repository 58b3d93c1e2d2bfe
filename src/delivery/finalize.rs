//! The deletion of an owner: the same path, with nothing left in Git.

use std::sync::Arc;
use std::time::Duration;

use super::run::{Prepared, Run};
use super::{Delivered, Environment, Mode, OwnerObject, Problem, Session, connect};
use crate::api::kustomization::DeletionPolicy;
use crate::changeset::deletion::Trigger;
use crate::changeset::{Action, Build, Hold, Policy};
use crate::cluster::{Error, Resource};
use crate::source::Unavailable;
use crate::sync::{self, Connection, Record, Report, State};

/// How long a peer gets to take its objects over. After that it finds them without an owner.
const HANDOVER_PATIENCE: Duration = Duration::from_secs(5);

impl Run<'_> {
    /// [`Problem::unmanaged`] says why nothing is meant to be deleted.
    pub(super) async fn finalize(self, session: &mut Session) -> Result<Delivered, Problem> {
        let Self { env, delivery, .. } = self;
        let state = self.store.load().await?;
        if let Some(why) = self.why_nothing_goes(&state) {
            return Err(Problem::unmanaged(why.into()));
        }
        let connection = connect(env, &delivery.owner, &delivery.cluster).await?;
        self.ensure_reachable(&connection, &state).await?;
        let artifact = match env.artifact(&delivery.source).await {
            Err(why @ Unavailable::Pending) => {
                return Err(Error::NotReady(why.to_string()).into());
            }
            artifact => artifact.ok(),
        };
        // What the build keeps or pauses counts, applied or not.
        let mut build = Arc::new(Build::default());
        if let Some(artifact) = &artifact {
            self.restore_baseline(&state, artifact, session);
            build = self.render(artifact, session).await.map_or(build, |(build, _)| build);
        }
        let mut policy = Policy { prune: true, ..self.policy() };
        policy.awaits_termination |= delivery.deletion_policy == DeletionPolicy::WaitForTermination;
        let prepared = Prepared { connection, artifact, build, policy, release: None };
        let (report, diff) = self.sync(&prepared, state, session, Mode::Finalize).await;
        Ok(Delivered { diff, ..self.delivered(&prepared, report) })
    }

    pub(super) fn finalize_trigger(self) -> Trigger {
        match self.delivery.deletion_policy {
            DeletionPolicy::Delete | DeletionPolicy::WaitForTermination => {
                Trigger::FinalizeByPolicy
            }
            DeletionPolicy::MirrorPrune | DeletionPolicy::Orphan => Trigger::Finalize,
        }
    }

    fn why_nothing_goes(self, state: &State) -> Option<&'static str> {
        let pause = self.delivery.object.as_ref().and_then(|it| it.pause(chrono::Utc::now()));
        match self.delivery.deletion_policy {
            _ if pause.is_some() => Some("it is paused"),
            _ if state.inventory.is_empty() => Some("it manages nothing"),
            DeletionPolicy::Orphan => Some("its deletionPolicy is Orphan"),
            DeletionPolicy::MirrorPrune if !self.delivery.prune => Some("prune is off"),
            _ => None,
        }
    }

    /// Fails where the objects can no longer be reached with the identity that applied them.
    pub(super) async fn ensure_reachable(
        self,
        connection: &Connection,
        state: &State,
    ) -> Result<(), Problem> {
        if (connection.is_remote || state.record.target.is_some())
            && !self.describes(state, connection).await?
        {
            return Err(Problem::invalid("its target cluster has changed".into()));
        }
        let Some(account) = &connection.account else { return Ok(()) };
        match connection
            .cluster
            .client
            .get_metadata(&Resource::SERVICE_ACCOUNT.named(account))
            .await
        {
            Ok(None) => Err(Problem::invalid(format!("its ServiceAccount {account} is gone"))),
            Err(error) if error.is_transient() => Err(error.into()),
            _ => Ok(()),
        }
    }
}

/// Whether another pass may delete more, after the owner has `waited` so long.
pub fn is_unfinished(report: &Report, waited: Duration) -> bool {
    !report.failures.is_empty()
        || report.waiting.is_some()
        || report.changes.iter().any(|change| match &change.action {
            Action::Hold(hold) if hold.is_handover() => waited < HANDOVER_PATIENCE,
            Action::Hold(hold) => hold.delays_finalizer() || *hold == Hold::Terminating,
            // It has stayed in the inventory because something waits for it to go.
            Action::Delete => report.state.inventory.contains(&change.id),
            _ => false,
        })
}

/// Nobody will read the result of a hook that still runs, so its finalizer must not stay.
pub async fn release_hook(
    env: &dyn Environment,
    object: &OwnerObject,
    record: &Record,
) -> Result<(), Error> {
    if let (Some(_), Some(Ok(cluster))) = (&record.hooks, object.cluster(env.options()))
        && let Ok(connection) = connect(env, &object.owner(), &cluster).await
    {
        sync::release_hook(&connection.client, record).await?;
    }
    Ok(())
}
