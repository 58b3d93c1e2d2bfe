//! All that a namespace or a cluster has, from one list of each kind.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Context;

use super::View;
use super::chain::{Entry, Known};
use super::migrations::Migrations;
use super::notifications::Notification;
use super::owners::{Summary, link};
use super::readiness::{Attention, Readiness};
use super::sets::Set;
use super::sources::{Source, Sources};
use crate::api::SourceKind;
use crate::changeset::{Owner, OwnerKind};
use crate::cluster::{Error, Filter, Resource};
use crate::manifest::LabelSelector;
use crate::sync::record::{self, Stored};
use crate::sync::{Record, concurrently};

pub struct Overview {
    pub kustomizations: Vec<Summary>,
    pub releases: Vec<Summary>,
    pub sources: Vec<Source>,
    pub sets: Vec<Set>,
    pub notifications: Vec<Notification>,
}

/// What an overview is made of, whether lists or watches have brought it.
pub(super) struct Parts {
    /// Kustomizations first.
    pub entries: Vec<Arc<Entry>>,
    pub records: HashMap<Owner, Arc<Record>>,
    pub migrations: Migrations,
    pub sources: Sources,
    pub sets: Vec<Set>,
    pub notifications: Vec<Notification>,
}

impl Overview {
    pub fn owners(&self) -> impl Iterator<Item = &Summary> {
        self.kustomizations.iter().filter(|it| !it.is_only_a_fault()).chain(&self.releases)
    }

    pub fn narrow_to(&mut self, kind: OwnerKind) {
        (self.sources, self.sets, self.notifications) = Default::default();
        self.kustomizations.retain(|it| it.kind == kind);
        self.releases.retain(|it| it.kind == kind);
    }
    /// Keeps what has those labels, and is not ready or needs at least that much attention.
    pub fn narrow(&mut self, selector: &LabelSelector, least: Attention) {
        let stays = |it: &Readiness, attention| {
            it.matches(selector) && (attention <= least || it.trouble().is_some())
        };
        self.kustomizations.retain(|it| stays(&it.readiness, it.attention()));
        self.releases.retain(|it| stays(&it.readiness, it.attention()));
        self.sources.retain(|it| stays(&it.readiness, it.readiness.attention()));
        self.sets.retain(|it| stays(&it.readiness, it.attention()));
        self.notifications.retain(|it| stays(&it.readiness, it.readiness.attention()));
    }
}

impl View<'_> {
    /// Of one namespace or, given `""`, of all.
    pub async fn overview(&self, namespace: &str) -> anyhow::Result<Overview> {
        let (client, filter) = (self.client, Filter::default().within(namespace));
        let [kustomization, release] = OwnerKind::ALL.map(Resource::from);
        let (objects, releases, records, migrations, sets, notifications) = tokio::join!(
            client.list_to_show(&kustomization, &filter),
            client.list_to_show(&release, &filter),
            self.records(namespace),
            Migrations::read(client),
            self.sets(namespace),
            self.notifications(namespace)
        );
        let objects = objects.context("Kustomizations cannot be listed; is holdfast installed?")?;
        let records = records.inspect_err(|error| self.warn_of_unread(error)).unwrap_or_default();
        let releases = self.or_warn("HelmReleases", namespace, releases);
        let all = OwnerKind::ALL.into_iter().zip([&objects, &releases]);
        let entries = all.flat_map(|(kind, all)| all.iter().map(move |it| Entry::decode(kind, it)));
        let entries = entries.collect::<Result<Vec<_>, _>>()?;

        let named = entries.iter().filter_map(|entry| entry.object.source());
        let place = |of: &str| if namespace.is_empty() { String::new() } else { of.to_owned() };
        let mut places: HashSet<_> = named.map(|it| (it.kind, place(&it.name.namespace))).collect();
        places.insert((SourceKind::GitRepository, namespace.into()));
        let sources = self.sources(namespace, &places).await;

        let parts = Parts { entries, records, migrations, sources, sets, notifications };
        Ok(self.assemble(namespace, parts).await)
    }

    pub(super) async fn assemble(&self, namespace: &str, parts: Parts) -> Overview {
        let Parts { entries, records, migrations, sources, sets, notifications } = parts;
        let none = Arc::default();
        let summarize = async |(index, entry): (usize, &Arc<Entry>)| {
            let record = records.get(&entry.owner()).unwrap_or(&none);
            (index, self.summarize(entry, record, &migrations, &sources).await)
        };
        let mut summaries =
            concurrently(entries.iter().enumerate().map(summarize).collect::<Vec<_>>()).await;
        summaries.sort_by_key(|(index, _)| *index);
        let (mut kustomizations, mut known) = (Vec::new(), Known::new(self.client, &entries));
        for ((_, mut summary), entry) in summaries.into_iter().zip(&entries) {
            link(&mut summary, entry, &mut known).await;
            kustomizations.push(summary);
        }
        let releases = kustomizations
            .split_off(entries.partition_point(|it| it.object.kind() == OwnerKind::Kustomization));
        sets.iter().for_each(|set| set.complete(&mut kustomizations));
        let is_used: HashSet<_> = kustomizations
            .iter()
            .chain(&releases)
            .filter_map(|it| Some(it.source.as_ref()?.reference()))
            .collect();
        let is_shown = |it: &Source| {
            namespace.is_empty()
                || it.readiness.namespace == namespace
                || is_used.contains(&it.reference())
        };
        let mut sources: Vec<_> = sources.into_values().filter(is_shown).collect();
        sources.sort_by_key(|source| (source.readiness.key(), source.kind));
        Overview { kustomizations, releases, sources, sets, notifications }
    }

    async fn records(&self, namespace: &str) -> Result<HashMap<Owner, Arc<Record>>, Error> {
        let secrets = self
            .client
            .list(&Resource::SECRET, &Filter::labelled(record::LABEL).within(namespace))
            .await?;
        let decode = |secret| {
            Stored::decode(secret)
                .inspect_err(|error| self.warn_of_unread(error))
                .ok()?
                .with_owner()
        };
        Ok(secrets.iter().filter_map(decode).collect())
    }
}
