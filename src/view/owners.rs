//! Kustomizations and HelmReleases: their revision and readiness, and each object that is not simply in step.

use std::sync::Arc;

use serde::Serialize;

use super::View;
use super::causes::Causes;
use super::chain::{Entry, Known, RootCause};
use super::history::Attempt;
use super::migrations::Migrations;
use super::readiness::{Attention, Readiness};
use super::sources::{Source, Sources};
use crate::api::kustomization_set::{TARGET, set_of};
use crate::api::sync_policy::{APPROVAL_NEEDED, ROLLED_BACK, WAITING};
use crate::api::{Commit, ConditionStatus, Conditions};
use crate::changeset::{Live, Owner, OwnerKind};
use crate::cluster::{Client, Error};
use crate::delivery::OwnerObject;
use crate::delivery::reason::RETRIES_EXCEEDED;
use crate::rollout::Pin;
use crate::sync::Record;
use crate::sync::record::{Note, NoteState, Stored};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub kind: OwnerKind,
    #[serde(flatten)]
    pub readiness: Readiness,
    /// The KustomizationSet that made it, and for which cluster or target.
    pub set: Option<String>,
    pub target: Option<String>,
    pub stage: Option<String>,
    /// The last that was applied in full.
    pub revision: Option<String>,
    pub commit: Option<Commit>,
    pub attempted_revision: Option<String>,
    pub attempted_commit: Option<Commit>,
    pub source: Option<Source>,
    /// Of a HelmRelease that has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<Release>,
    /// Which revision waits for a window or an approval.
    pub waiting: Option<String>,
    pub awaits_approval: bool,
    pub pin: Option<Pinned>,
    /// Why an automatic rollback does not happen.
    pub not_rolled_back: Option<String>,
    /// Only where one owner was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_attempt: Option<Attempt>,
    /// The digest that approves the deletions which are held.
    pub approval: Option<String>,
    #[serde(skip)]
    pub awaits_migration: bool,
    pub root_cause: Option<RootCause>,
    /// Why the Kustomization that applies this one has stopped doing so.
    pub parent: Option<String>,
    pub objects: Vec<Remark>,
    #[serde(skip)]
    pub depends_on: Vec<Owner>,
    /// The Kustomization that applies this one.
    #[serde(skip)]
    pub applied_by: Option<Owner>,
    /// Only where one Kustomization was asked for. They are those of its root cause, if it has one.
    #[serde(flatten)]
    pub causes: Option<Causes>,
}

#[derive(Serialize)]
pub struct Pinned {
    pub revision: String,
    /// Why, and from what.
    pub message: String,
    /// A fix ends it, and not only `holdfast resume`.
    #[serde(rename = "endsWithAFix")]
    pub ends_with_a_fix: bool,
    /// The command that makes Git agree with it.
    pub revert: Option<String>,
}

impl From<Pin> for Pinned {
    fn from(pin: Pin) -> Self {
        Self {
            message: pin.to_string(),
            ends_with_a_fix: pin.may_end(),
            revert: pin.revert_command(),
            revision: pin.revision,
        }
    }
}

/// The latest revision of a Helm release.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    pub name: String,
    pub storage_namespace: String,
    pub revision: u64,
    pub status: String,
    pub chart: String,
    /// It has failed, and no retry is left.
    pub retries_exceeded: bool,
}

#[derive(Serialize)]
pub struct Remark {
    pub object: String,
    pub state: NoteState,
    pub reason: String,
    pub advice: String,
}

impl Release {
    fn of(object: &OwnerObject) -> Option<Self> {
        let OwnerObject::HelmRelease(object) = object else { return None };
        let (status, latest) = (&object.status, object.status.history.as_ref()?.first()?);
        Some(Self {
            name: latest.name.clone(),
            storage_namespace: status.storage_namespace.clone()?,
            revision: latest.version,
            status: latest.status.clone(),
            chart: format!("{}@{}", latest.chart_name, latest.chart_version),
            retries_exceeded: status
                .conditions
                .get(Conditions::STALLED)
                .is_some_and(|it| it.reason == RETRIES_EXCEEDED),
        })
    }
}

impl Summary {
    pub fn owner(&self) -> Owner {
        Owner { kind: self.kind, key: self.readiness.key() }
    }
    pub fn attention(&self) -> Attention {
        let source = self.source.as_ref().map(|source| source.readiness.attention());
        let needs_a_decision = |it: &Remark| {
            matches!(it.state, NoteState::Held | NoteState::Contested | NoteState::Drifted)
        };
        match (&self.root_cause, self.readiness.attention()) {
            (Some(root), _) if root.is_progressing => Attention::Progressing,
            (Some(_), _) => Attention::Blocked,
            _ if self.readiness.reason == APPROVAL_NEEDED => Attention::Held,
            (_, Attention::Failing) => Attention::Failing,
            _ if source == Some(Attention::Failing) => Attention::Blocked,
            _ if self.awaits_approval
                || self.pin.is_some()
                || self.objects.iter().any(needs_a_decision) =>
            {
                Attention::Held
            }
            (_, Attention::Ready) if source == Some(Attention::Paused) => Attention::Paused,
            (_, Attention::Ready) if self.paused_objects().next().is_some() => Attention::Paused,
            (_, own) => own,
        }
    }

    pub fn paused_objects(&self) -> impl Iterator<Item = &Remark> {
        self.objects.iter().filter(|remark| remark.state == NoteState::Paused)
    }
}

impl View<'_> {
    /// An owner with its causes, or else a name that was given to `holdfast apply`.
    pub async fn owner(&self, owner: Owner) -> anyhow::Result<Option<Summary>> {
        let (key, mut known) = (&owner.key, Known::new(self.client, &[]));
        let (found, record, migrations) =
            tokio::join!(known.get(&owner), self.record(&owner), Migrations::read(self.client));
        let Some(entry) = found? else {
            let count = record.inventory.len();
            let message = format!("holdfast apply manages {count} objects under this name");
            let readiness = Readiness::stated(key, true, "Applied", &message);
            let summary = Summary {
                readiness,
                ..self.of_record(&owner, &record, record.notes.clone()).await
            };
            return Ok((count > 0).then_some(summary));
        };
        let mut sources = Sources::new();
        if let Some(source) = entry.object.source() {
            sources.extend(self.source(&source).await.map(|found| (source, found)));
        }
        let mut summary = self.summarize(&entry, &record, &migrations, &sources).await;
        link(&mut summary, &entry, &mut known).await;
        // Whoever may not read it has been warned of the record.
        let attempts = self.history(&entry.object).await.into_iter().flatten();
        summary.last_attempt = attempts.map(|it| Attempt { objects: None, ..it }).next();
        summary.causes =
            Some(match summary.root_cause.as_ref().and_then(|root| root.entry.as_ref()) {
                Some(root) => self.causes(root, &self.record(&root.owner()).await.notes).await,
                None if entry.readiness.ready
                    && entry.object.status().conditions.is_true(Conditions::HEALTHY) =>
                {
                    Causes::default()
                }
                None => self.causes(&entry, &record.notes).await,
            });
        Ok(Some(summary))
    }

    pub(super) async fn record(&self, owner: &Owner) -> Arc<Record> {
        let stored = Stored::read(self.client, owner).await;
        stored.inspect_err(|error| self.warn_of_unread(error)).unwrap_or_default().record
    }

    pub(super) fn warn_of_unread(&self, error: &Error) {
        (self.warn)(&unread_record(error));
    }

    pub(super) async fn summarize(
        &self,
        entry: &Entry,
        record: &Record,
        migrations: &Migrations,
        sources: &Sources,
    ) -> Summary {
        let (object, status) = (&entry.object, entry.object.status());
        let source = entry.object.source().and_then(|it| sources.get(&it)).cloned();
        let commit = |revision: Option<&str>| {
            let revision = &revision?.to_owned();
            let mut history = status.history.iter().filter_map(|it| it.metadata.as_ref());
            Commit::in_metadata(history.find(|it| it.get("revision") == Some(revision))).or_else(
                || {
                    source
                        .as_ref()
                        .filter(|it| it.revision.as_ref() == Some(revision))?
                        .commit
                        .clone()
                },
            )
        };
        let notes = match object {
            OwnerObject::Kustomization(object) => migrations.refresh(object, record.notes.clone()),
            OwnerObject::HelmRelease(_) => record.notes.clone(),
        };
        Summary {
            readiness: entry.readiness.clone(),
            set: set_of(object.meta()).map(|set| set.name.into()),
            target: object.meta().annotation(TARGET).map(String::from),
            revision: status.applied_revision.map(String::from),
            commit: commit(status.applied_revision),
            attempted_revision: status.attempted_revision.map(String::from),
            attempted_commit: commit(status.attempted_revision),
            release: Release::of(object),
            source,
            waiting: status.conditions.get(WAITING).map(|waiting| waiting.message.clone()),
            awaits_approval: status
                .conditions
                .get(WAITING)
                .is_some_and(|it| it.reason == APPROVAL_NEEDED),
            stage: object.stage().map(|it| it.name),
            depends_on: object.depends_on(),
            applied_by: Owner::parent_of(object.meta()),
            pin: Pin::of(object.meta()).map(Pinned::from),
            not_rolled_back: status
                .conditions
                .get(ROLLED_BACK)
                .filter(|it| it.status == ConditionStatus::False)
                .map(|it| it.message.clone()),
            ..self.of_record(&object.owner(), record, notes).await
        }
    }

    async fn of_record(&self, owner: &Owner, record: &Record, notes: Vec<Note>) -> Summary {
        let mut objects = Vec::new();
        for note in notes.into_iter().chain(record.waiting.clone()) {
            if record.target.is_some()
                || !note.is_unmanaged
                || is_still_there(self.client, &note, owner).await
            {
                let Note { object, state, reason, advice, .. } = note;
                objects.push(Remark { object: object.to_string(), state, reason, advice });
            }
        }
        Summary {
            kind: owner.kind,
            approval: record.approvals.pending.clone(),
            awaits_migration: record.migration_approval.is_some(),
            objects,
            ..Summary::default()
        }
    }
}

/// Adds what other Kustomizations have to do with this one.
pub(super) async fn link(summary: &mut Summary, entry: &Arc<Entry>, known: &mut Known<'_>) {
    summary.root_cause = known.root_cause(entry).await;
    let parent = known.stopped_parent(entry).await;
    summary.parent =
        parent.and_then(|it| Some(format!("{}: {}", it.readiness.key(), it.readiness.obstacle()?)));
}

/// An object that is no longer managed may since have been deleted, or taken over. In doubt it is shown.
async fn is_still_there(client: &Client, note: &Note, owner: &Owner) -> bool {
    let (id, Ok(catalog)) = (&note.object, client.catalog().await) else { return true };
    let Ok(resource) = catalog.find(&id.group, &id.kind, None) else { return false };
    let found = client.get_metadata(&resource.named(&id.namespaced_name())).await;
    let is_as_noted = |live: Live| {
        live.is_owned_by(owner) || (note.is_left_by_migration() && live.owner.is_none())
    };
    found.map_or(true, |found| {
        found.is_some_and(|object| is_as_noted(Live::parse_for(owner.kind, &object)))
    })
}

pub(super) fn unread_record(error: &Error) -> String {
    format!("single objects are not shown: {error}")
}
