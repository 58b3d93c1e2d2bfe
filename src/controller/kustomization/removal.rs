//! The deletion of a Kustomization. No wait outlasts its timeout: what is left then stays in place.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::Utc;

use super::Controller;
use super::clusters::Connection;
use super::journal::Journal;
use super::peers::Neighbourhood;
use super::reconcile::baseline;
use super::session::Session;
use super::settings::Settings;
use super::status::{self, Problem};
use crate::api::kustomization::DeletionPolicy;
use crate::api::{Kustomization, Object};
use crate::changeset::prune::Trigger;
use crate::changeset::{Action, Brake, Hold, Policy, Release};
use crate::cluster::events::{Event, Severity};
use crate::cluster::{Error, Resource};
use crate::controller::source::Unavailable;
use crate::controller::store::has_finalizer;
use crate::sync::{Engine, Record, Report, State, release_hook};

/// How long a peer gets to take its objects over. After that it finds them without an owner.
const HANDOVER_PATIENCE: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(3);

/// How one pass over the inventory ended.
enum Pass {
    /// Nothing is deleted, for this reason.
    Orphaned(Severity, String),
    Pruned(Box<Report>),
}

impl Controller {
    pub(super) async fn remove(
        &self,
        object: &Arc<Object<Kustomization>>,
        session: &mut Session,
    ) -> Result<Option<Duration>, Error> {
        if !has_finalizer(object) {
            return Ok(None);
        }
        if session.removal_began.is_none() {
            session.reset_backoff();
        }
        let waited = session.removal_began.get_or_insert_with(Instant::now).elapsed();
        let journal = Journal::new(self, object.clone());
        let loaded = journal.load().await;
        let settings = Settings::read(object, &self.context);
        let time_left = settings
            .as_ref()
            .map_or(Duration::ZERO, |settings| settings.timeout.saturating_sub(waited));
        let pass = match (&settings, loaded) {
            (Ok(settings), Ok(state)) => self.prune_all(settings, state, &journal, session).await,
            (Err(problem), _) => Err(problem.clone()),
            (_, Err(error)) => Err(error.into()),
        };
        let retry = Some(session.back_off(LONGEST_RETRY).min(time_left));
        let event = match pass {
            Err(problem) if problem.is_transient() && !time_left.is_zero() => return Ok(retry),
            Err(problem) => Some(orphaned(object, Severity::Warning, &problem.message)),
            Ok(Pass::Orphaned(severity, why)) => Some(orphaned(object, severity, &why)),
            Ok(Pass::Pruned(_)) if journal.is_superseded() => return Ok(retry),
            Ok(Pass::Pruned(report))
                if !time_left.is_zero() && is_unfinished(&report, object, waited) =>
            {
                self.publish_all(object, status::deletion_event(&report, false)).await;
                journal.write_record(&noted(journal.record(), &report)).await?;
                journal.write_status(&status::while_deleting(object, &report)).await?;
                return Ok(retry);
            }
            Ok(Pass::Pruned(report)) => status::deletion_event(&report, true),
        };
        self.publish_all(object, event).await;
        self.leave_hook(object, &journal.record()).await;
        self.let_go(&journal).await.map(|()| None)
    }

    async fn prune_all(
        &self,
        settings: &Settings<'_>,
        state: State,
        journal: &Journal<'_>,
        session: &mut Session,
    ) -> Result<Pass, Problem> {
        let Settings { object, spec, .. } = *settings;
        let trigger = match spec.deletion_policy.unwrap_or(DeletionPolicy::MirrorPrune) {
            _ if object.pause(Utc::now()).is_some() => {
                return Ok(Pass::Orphaned(Severity::Normal, "it is paused".into()));
            }
            _ if state.inventory.0.is_empty() => {
                return Ok(Pass::Orphaned(Severity::Normal, "it manages nothing".into()));
            }
            DeletionPolicy::Orphan => {
                return Ok(Pass::Orphaned(Severity::Normal, "its deletionPolicy is Orphan".into()));
            }
            DeletionPolicy::MirrorPrune if !spec.prune => {
                return Ok(Pass::Orphaned(Severity::Normal, "prune is off".into()));
            }
            DeletionPolicy::MirrorPrune => Trigger::Removal,
            DeletionPolicy::Delete | DeletionPolicy::WaitForTermination => Trigger::OrderedRemoval,
        };
        let connection = self.connect(object, spec).await?;
        if let Some(why) = why_unreachable(&connection, journal, &state).await? {
            return Ok(Pass::Orphaned(Severity::Warning, why));
        }
        let snapshot = match self.sources.snapshot(&settings.source).await {
            Err(Unavailable::Pending) => {
                return Err(Error::conflict("its source has yet to be fetched".into()).into());
            }
            snapshot => snapshot.ok(),
        };
        let build = match &snapshot {
            Some(snapshot) => self.build(settings, snapshot, session).await.ok(),
            None => None,
        };
        let peers = Neighbourhood {
            controller: self,
            settings,
            connection: &connection,
            snapshot: snapshot.as_ref(),
            build: None,
            baseline: snapshot
                .as_ref()
                .and_then(|snapshot| baseline(object, &state.record, snapshot, session)),
            owners: Default::default(),
        };
        let engine = Engine {
            target: &connection.target,
            policy: Policy { prune: true, ..settings.policy(&self.context) },
            ignored: &settings.ignored,
            default_namespace: None,
            build_was_applied: false,
            timeout: settings.timeout,
            hook_settings: settings.hook_settings(),
            ledger: journal,
            peers: &peers,
        };
        let mut report = engine.remove(trigger, build.as_deref(), state).await;
        if let Some(build) = &build {
            report.redact(build.redactor());
        }
        Ok(Pass::Pruned(Box::new(report)))
    }

    async fn publish_all(&self, object: &Object<Kustomization>, event: Option<Event>) {
        if let Some(event) = event {
            self.context.events.publish(object, event).await;
        }
    }

    /// Nobody will read the result of a hook that still runs, so its finalizer must not stay.
    async fn leave_hook(&self, object: &Object<Kustomization>, record: &Record) {
        if let (Some(_), Ok(spec)) = (&record.hooks, &object.spec)
            && let Ok(connection) = self.connect(object, spec).await
            && let Err(error) = release_hook(&connection.target.client, record).await
        {
            tracing::warn!(object = %object.id(), %error, "a hook keeps its finalizer");
        }
    }

    /// The record goes before the finalizer, so that it is never left over, and after the
    /// inventory, so that no object outlasts what was remembered about it.
    async fn let_go(&self, journal: &Journal<'_>) -> Result<(), Error> {
        if journal.record() != Record::default() {
            let mut status = journal.object().status.clone();
            status.set_inventory(&Default::default());
            journal.write_status(&status).await?;
            journal.write_record(&Record::default()).await?;
        }
        self.store.remove_finalizer(&journal.object()).await
    }
}

/// Why the objects can no longer be reached with the identity that applied them.
async fn why_unreachable(
    connection: &Connection,
    journal: &Journal<'_>,
    state: &State,
) -> Result<Option<String>, Error> {
    if (connection.is_remote || state.record.target.is_some())
        && !journal.describes(state, connection.cluster_id().await?).await?
    {
        return Ok(Some("its target cluster has changed".into()));
    }
    let Some(account) = &connection.account else { return Ok(None) };
    match connection.own_client().get_metadata(&Resource::SERVICE_ACCOUNT.named(account)).await {
        Ok(None) => Ok(Some(format!("its ServiceAccount {account} is gone"))),
        Err(error) if error.is_transient() => Err(error),
        _ => Ok(None),
    }
}

/// The stored record, with what `holdfast get` is to say about the delete hooks.
fn noted(mut record: Record, report: &Report) -> Record {
    if record.hooks.is_some() {
        record.notes.clone_from(&report.state.record.notes);
    }
    record
}

fn is_unfinished(report: &Report, object: &Object<Kustomization>, waited: Duration) -> bool {
    let awaits_termination = object
        .spec
        .as_ref()
        .is_ok_and(|spec| spec.deletion_policy == Some(DeletionPolicy::WaitForTermination));
    !report.failures.is_empty()
        || report.waiting.is_some()
        || report.changes.iter().any(|change| match &change.action {
            Action::Hold(Hold::HandingOver(_)) => waited < HANDOVER_PATIENCE,
            Action::Hold(Hold::Braked(Brake::BrokenPeer(_))) => true,
            Action::Delete | Action::Release(Release::Terminating) => awaits_termination,
            _ => false,
        })
}

fn orphaned(object: &Object<Kustomization>, severity: Severity, why: &str) -> Event {
    let count = object.status.inventory.as_ref().map_or(0, |inventory| inventory.entries.len());
    let message =
        format!("the Kustomization is deleted and leaves {count} objects in place: {why}");
    Event { severity, reason: status::RELEASED, message, revision: None }
}
