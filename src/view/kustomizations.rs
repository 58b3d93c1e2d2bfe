//! Kustomizations: their revision and readiness, and each object that is not simply in step.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Context;
use chrono::Utc;
use serde::Serialize;

use super::migrations::Migrations;
use super::{View, sets};
use crate::api::kustomization_set::{TARGET, set_of};
use crate::api::sync_policy::WAITING;
use crate::api::{Conditions, Kustomization, Object};
use crate::changeset::{Live, Owner};
use crate::cluster::{Client, Error, Filter, Resource};
use crate::delivery::OwnerObject;
use crate::manifest::NamespacedName;
use crate::sync::Record;
use crate::sync::record::{self, Note, NoteState, Stored};

#[derive(Default, Serialize)]
pub struct Summary {
    pub name: String,
    pub namespace: String,
    /// The KustomizationSet that made it, and for which cluster or target.
    pub set: Option<String>,
    pub target: Option<String>,
    pub ready: bool,
    pub reason: String,
    pub message: String,
    pub revision: Option<String>,
    pub paused: bool,
    /// Until when and why.
    pub pause: Option<String>,
    /// Which revision waits for a window, and until when.
    pub waiting: Option<String>,
    /// The digest that approves the deletions which are held.
    pub approval: Option<String>,
    pub objects: Vec<Remark>,
}

#[derive(Serialize)]
pub struct Remark {
    pub object: String,
    pub state: NoteState,
    pub reason: String,
    pub advice: String,
}

/// What a name stands for.
pub enum Named {
    One(Box<Summary>),
    /// A KustomizationSet, with a row for each target.
    Set(Vec<Summary>),
}

impl View<'_> {
    /// A Kustomization, or else a set, or else a name that was given to `holdfast apply`.
    pub async fn named(&self, key: &NamespacedName) -> anyhow::Result<Named> {
        let owner = Owner::kustomization(key.clone());
        let found = OwnerObject::read(self.client, &owner).await;
        if !matches!(found, Ok(Some(_)))
            && !sets::list(self.client, &Filter::named(&key.name).within(&key.namespace))
                .await
                .is_empty()
        {
            let mut members = self.all(&key.namespace).await?;
            members.retain(|summary| sets::is_of(summary, key));
            return Ok(Named::Set(members));
        }
        let (found, stored) = (found?, Stored::read(self.client, &owner).await);
        let record =
            stored.inspect_err(|error| self.warn_of_unread(error)).unwrap_or_default().record;
        Ok(Named::One(Box::new(match found {
            Some(OwnerObject::Kustomization(object)) => {
                self.summarize(&object, &record, &Migrations::read(self.client).await).await
            }
            None if record.inventory.is_empty() => anyhow::bail!("there is no {owner}"),
            None => Summary {
                ready: true,
                reason: "Applied".into(),
                message: format!(
                    "holdfast apply manages {} objects under this name",
                    record.inventory.len()
                ),
                ..self.of_record(&owner, &record, record.notes.clone()).await
            },
        })))
    }

    /// Those of one namespace or, given `""`, of all.
    pub async fn all(&self, namespace: &str) -> anyhow::Result<Vec<Summary>> {
        let (client, filter) = (self.client, Filter::default().within(namespace));
        let objects = client.list(&Resource::of::<Kustomization>(), &filter).await;
        let objects = objects.context("Kustomizations cannot be listed; is holdfast installed?")?;
        let secrets = client
            .list(&Resource::SECRET, &Filter::labelled(record::LABEL).within(namespace))
            .await;
        let secrets = secrets.inspect_err(|error| self.warn_of_unread(error)).unwrap_or_default();
        let decode = |secret| {
            Stored::decode(secret)
                .inspect_err(|error| self.warn_of_unread(error))
                .ok()?
                .with_owner()
        };
        let records: HashMap<Owner, Arc<Record>> = secrets.iter().filter_map(decode).collect();
        let (migrations, mut summaries) = (Migrations::read(client).await, Vec::new());
        for object in &objects {
            let object = Object::decode(object)?;
            let record =
                records.get(&Owner::kustomization(object.meta.key())).cloned().unwrap_or_default();
            summaries.push(self.summarize(&object, &record, &migrations).await);
        }
        for set in sets::list(client, &filter).await {
            sets::complete(&mut summaries, &set);
        }
        Ok(summaries)
    }

    fn warn_of_unread(&self, error: &Error) {
        (self.warn)(&format!("single objects are not shown: {error}"));
    }

    async fn summarize(
        &self,
        object: &Object<Kustomization>,
        record: &Record,
        migrations: &Migrations,
    ) -> Summary {
        let (conditions, pause) = (&object.status.conditions, object.pause(Utc::now()));
        let (ready, notes) =
            (conditions.get(Conditions::READY), migrations.refresh(object, record.notes.clone()));
        Summary {
            set: set_of(&object.meta).map(|set| set.name.into()),
            target: object.meta.annotation(TARGET).map(String::from),
            ready: conditions.is_true(Conditions::READY),
            reason: ready.map_or("Pending", |ready| &ready.reason).into(),
            message: ready.map_or("not reconciled yet", |ready| &ready.message).into(),
            revision: object.status.last_applied_revision.clone(),
            paused: pause.is_some(),
            pause: pause.map(|pause| pause.to_string()),
            waiting: conditions.get(WAITING).map(|waiting| waiting.message.clone()),
            ..self.of_record(&Owner::kustomization(object.meta.key()), record, notes).await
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
            name: owner.key.name.to_string(),
            namespace: owner.key.namespace.to_string(),
            approval: record.approvals.pending.clone(),
            objects,
            ..Summary::default()
        }
    }
}

/// An object that is no longer managed may since have been deleted, or taken over. In doubt it is shown.
async fn is_still_there(client: &Client, note: &Note, owner: &Owner) -> bool {
    let (id, Ok(catalog)) = (&note.object, client.catalog().await) else { return true };
    let Ok(resource) = catalog.find(&id.group, &id.kind, None) else { return false };
    let found = client.get_metadata(&resource.named(&id.namespaced_name())).await;
    let is_as_noted = |live: Live| {
        live.is_owned_by(owner) || (note.is_left_by_migration() && live.owner.is_none())
    };
    found.map_or(true, |found| found.is_some_and(|object| is_as_noted(Live::parse(&object))))
}
