//! How far a migration has come, and what undoes it: one Secret beside the release's own.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::operators::Operated;
use super::{Error, Plan};
use crate::changeset::handover::HelmManager;
use crate::cluster::secret::{pack, secret_data, unpack};
use crate::cluster::{self, Address, Client, Filter, Mode, Resource};
use crate::manifest::{NamespacedName, ObjectId};
use crate::sync::record::{Note, NoteState};

/// Every such Secret has this label, and its format's version as the value.
pub const LABEL: &str = "holdfast.dev/migration";
const FORMAT: &str = "1";
const PROGRESS: &str = "progress.json";
const BACKUP: &str = "backup.json.gz";
/// A Secret holds 1 MiB.
const LARGEST_BACKUP: usize = 1000 << 10;

/// A release, and the objects that have operators install it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    pub release: NamespacedName,
    pub app: Option<NamespacedName>,
    pub chart: Option<NamespacedName>,
}

/// Who takes the next step. The controller leaves a command's migration where it was stopped.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Driver {
    Command,
    Controller,
}

/// The last step that is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    Started,
    Guarded,
    Retired,
    Adopted,
    Finished,
    Purging,
    RollingBack,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    #[serde(flatten)]
    pub subject: Subject,
    pub to: NamespacedName,
    pub driver: Driver,
    pub step: Step,
    /// When the guard may go, from the adoption until it has gone.
    pub guard_until: Option<DateTime<Utc>>,
}

/// The release's own Secrets are no part of it: they stay where they are, under another label.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Backup {
    pub objects: Vec<Saved>,
    /// The App and the Chart, by their kind.
    pub operated: BTreeMap<String, Value>,
    pub leftovers: Vec<Value>,
    /// The removals of fields that the user has accepted.
    pub accepted: BTreeSet<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Saved {
    pub id: ObjectId,
    pub version: String,
    pub manager: Option<HelmManager>,
    /// The merge patch from the adopted object to the one that Helm had.
    pub undo: Value,
}

pub struct Stored {
    pub progress: Progress,
    pub(super) backup: Backup,
    /// The Secret's metadata, on which a write is conditional. Null before the first.
    metadata: Value,
}

impl Subject {
    /// The words after `holdfast migrate` that name it.
    pub fn arguments(&self) -> String {
        let (kind, key) = self.app.as_ref().map_or(("helm", &self.release), |app| ("app", app));
        format!("{kind}/{} -n {}", key.name, key.namespace)
    }
}

impl Step {
    /// Whether the objects are the Kustomization's.
    pub fn has_adopted(self) -> bool {
        matches!(self, Self::Adopted | Self::Finished | Self::Purging)
    }
}

impl Progress {
    pub fn decode(secret: &Value) -> Result<Self, Error> {
        if secret["metadata"]["labels"][LABEL] != FORMAT {
            let why = format!(
                "lacks the label {LABEL}={FORMAT}: a newer holdfast wrote it, or another program did"
            );
            return Err(unusable(secret, &why));
        }
        let json = secret_data(secret).remove(PROGRESS).unwrap_or_default();
        serde_json::from_slice(&json).map_err(|_| unusable(secret, "is damaged"))
    }

    /// Every migration of a cluster that can be read.
    pub async fn list(client: &Client) -> Result<Vec<Self>, cluster::Error> {
        let secrets = client.list(&Resource::SECRET, &Filter::labelled(LABEL)).await?;
        Ok(secrets.iter().filter_map(|secret| Self::decode(secret).ok()).collect())
    }

    /// The error for whoever asks for something that this step does not allow.
    pub fn refusal(&self) -> Error {
        Error::Refused(format!("{self}; {}", self.advice()))
    }

    pub fn advice(&self) -> String {
        let command = format!("holdfast migrate {} --to {}", self.subject.arguments(), self.to);
        match (self.step, self.driver) {
            (Step::RollingBack, _) => format!("run {command} --rollback again"),
            (Step::Purging, _) => format!("run {command} --purge again"),
            (Step::Finished, _) => format!("{command} --purge drops the backups"),
            (Step::Adopted, Driver::Controller) if self.subject.chart.is_some() => {
                format!("delete the paused App and Chart, or run {command} --yes")
            }
            _ => format!("{command} goes on with --yes, or goes back with --rollback"),
        }
    }

    /// What `holdfast get` shows of it until it is finished.
    pub fn note(&self) -> Option<Note> {
        (self.step != Step::Finished)
            .then(|| note(&self.subject.release, self.to_string(), self.advice()))
    }
}

pub fn note(release: &NamespacedName, reason: String, advice: String) -> Note {
    let object = super::release_id(release);
    Note::new(object, NoteState::Migrating, reason, advice)
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = match self.step {
            Step::Started => "is unfinished: it has begun",
            Step::Guarded => "is unfinished: the objects are guarded",
            Step::Retired => "is unfinished: the release is retired",
            Step::Adopted => "is unfinished: the objects are adopted",
            Step::Finished => "is finished",
            Step::Purging => "is being purged",
            Step::RollingBack => "is being rolled back",
        };
        write!(f, "the migration of Helm release {} to {} {state}", self.subject.release, self.to)
    }
}

impl Backup {
    /// The App or the Chart as it was before the migration.
    pub fn of(&self, operated: &Operated) -> Option<&Value> {
        self.operated.get(operated.address.resource.kind.as_str())
    }

    pub fn fits(&self) -> bool {
        pack(self).is_ok_and(|packed| packed.len() <= LARGEST_BACKUP)
    }
}

impl Stored {
    pub(super) fn new(subject: &Subject, to: &NamespacedName) -> Self {
        let progress = Progress {
            subject: subject.clone(),
            to: to.clone(),
            driver: Driver::Command,
            step: Step::Started,
            guard_until: None,
        };
        Self { progress, backup: Backup::default(), metadata: Value::Null }
    }

    pub(super) fn address(release: &NamespacedName) -> Address {
        Resource::SECRET.at(&release.namespace, &format!("holdfast-migration-{}", release.name))
    }

    pub async fn read(client: &Client, release: &NamespacedName) -> Result<Option<Self>, Error> {
        let Some(mut secret) = client.get(&Self::address(release)).await? else { return Ok(None) };
        let progress = Progress::decode(&secret)?;
        let backup = secret_data(&secret).get(BACKUP).and_then(|packed| unpack(packed));
        let backup = backup.filter(|_| progress.subject.release == *release);
        let backup = backup.ok_or_else(|| unusable(&secret, "is damaged"))?;
        Ok(Some(Self { progress, backup, metadata: secret["metadata"].take() }))
    }

    /// Once the release is retired an object may be adopted already, so its first backup stands.
    pub(super) fn back_up(&mut self, plan: &Plan) {
        let (backup, fresh) = (&mut self.backup, plan.backup.clone());
        if self.progress.step < Step::Retired {
            backup.objects.clear();
            backup.leftovers = fresh.leftovers;
        }
        let known: BTreeSet<_> = backup.objects.iter().map(|saved| saved.id.clone()).collect();
        backup.objects.extend(fresh.objects.into_iter().filter(|saved| !known.contains(&saved.id)));
        for (kind, object) in fresh.operated {
            backup.operated.entry(kind).or_insert(object);
        }
    }

    /// Records that `step` is done, and conflicts if someone else has recorded anything meanwhile.
    pub(super) async fn reach(
        &mut self,
        client: &Client,
        step: Step,
    ) -> Result<(), cluster::Error> {
        self.progress.step = self.progress.step.max(step);
        let release = &self.progress.subject.release;
        let address = Self::address(release);
        // Labelled as Helm labels a record, so that one listing tells the engine to keep off.
        let labels = json!({LABEL: FORMAT, "owner": "holdfast", "name": release.name, "status": self.progress.step});
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "type": LABEL,
            "metadata": {"name": address.name, "labels": labels, "resourceVersion": self.metadata["resourceVersion"]},
            "data": {
                PROGRESS: BASE64_STANDARD.encode(serde_json::to_vec(&self.progress)?),
                BACKUP: BASE64_STANDARD.encode(pack(&self.backup)?),
            },
        });
        let mut written = match self.metadata {
            Value::Null => {
                client.create(&address.resource, &address.namespace, &secret, Mode::Write).await
            }
            _ => client.replace(&address, &secret).await,
        }?;
        self.metadata = written["metadata"].take();
        Ok(())
    }

    pub(super) async fn delete(&self, client: &Client) -> Result<(), cluster::Error> {
        let address = Self::address(&self.progress.subject.release);
        super::operators::delete_seen(client, &address, &self.metadata).await
    }
}

fn unusable(secret: &Value, why: &str) -> Error {
    let text = |field: &str| secret["metadata"][field].as_str().unwrap_or_default();
    Error::Refused(format!("the migration's Secret {}/{} {why}", text("namespace"), text("name")))
}
