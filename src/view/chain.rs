//! Following an owner that only waits, through dependencies, children and parents, to the
//! one that is at fault.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::readiness::Readiness;
use crate::changeset::{Owner, OwnerKind};
use crate::cluster::{Client, Error, Resource};
use crate::delivery::OwnerObject;
use crate::delivery::reason::{PROGRESSING, UNHEALTHY};
use crate::manifest::NamespacedName;

pub struct Entry {
    pub object: OwnerObject,
    pub readiness: Readiness,
}

/// The owners that have been read. Another is read when it is first asked for.
pub struct Known<'a> {
    client: &'a Client,
    entries: HashMap<Owner, Result<Option<Arc<Entry>>, Error>>,
}

#[derive(Serialize)]
pub struct RootCause {
    /// The owners on the way, as `namespace/name` or `HelmRelease/namespace/name`. The last is at fault.
    pub chain: Vec<String>,
    pub why: String,
    /// The same owners.
    #[serde(skip)]
    pub owners: Vec<Owner>,
    /// It is on its way, and may need nobody.
    #[serde(skip)]
    pub is_progressing: bool,
    #[serde(skip)]
    pub(super) entry: Option<Arc<Entry>>,
}

impl RootCause {
    fn new(owners: Vec<Owner>, why: String) -> Self {
        let name = |it: &Owner| {
            if it.is_helm_release() { it.id().to_string() } else { it.key.to_string() }
        };
        Self {
            chain: owners.iter().map(name).collect(),
            owners,
            why,
            is_progressing: false,
            entry: None,
        }
    }
}

impl Entry {
    pub fn decode(kind: OwnerKind, value: &Value) -> Result<Arc<Self>, Error> {
        Ok(Arc::new(Self {
            object: OwnerObject::decode_as(kind, value)?,
            readiness: Readiness::of(value),
        }))
    }

    pub fn owner(&self) -> Owner {
        self.object.owner()
    }

    /// The objects that its message names, such as `Job/shop/migrate`, by kind and name.
    pub fn named(&self) -> impl Iterator<Item = (&str, NamespacedName)> {
        let words = self.readiness.trouble().unwrap_or_default().split([' ', '\n', ',', ':']);
        words.filter_map(|word| {
            let (kind, name) = word.split_once('/').filter(|_| !word.contains('@'))?;
            let (namespace, name) = name.split_once('/').unwrap_or(("", name));
            Some((kind, NamespacedName::new(namespace, name)))
        })
    }

    /// The dependency that its status says it waits for, or else the owners among its
    /// objects, if it waits for nothing else.
    fn awaited(&self) -> Vec<Owner> {
        let (Readiness { reason, ready, paused, .. }, object) = (&self.readiness, &self.object);
        if let Some(dependency) = object.awaited_dependency().filter(|_| !paused) {
            return vec![dependency];
        }
        let awaits_health = *ready || [PROGRESSING, UNHEALTHY].contains(&reason.as_str());
        let owner = |(name, key): (&str, _)| {
            Some(Owner { kind: OwnerKind::ALL.into_iter().find(|it| it.name() == name)?, key })
        };
        let first = self.named().find_map(owner);
        let Some(first) = first.filter(|_| awaits_health && !paused && !object.is_remote()) else {
            return Vec::new();
        };
        // The message also quotes those of its children, and so names their objects.
        let (inventory, mut children) = (object.inventory().unwrap_or_default(), vec![first]);
        let by_name: HashMap<_, _> =
            inventory.ids().map(|id| ((&*id.kind, id.namespaced_name()), id)).collect();
        for (kind, name) in self.named() {
            match by_name.get(&(kind, name)) {
                Some(id) if let Some(child) = Owner::of(id) => children.push(child),
                Some(_) => return Vec::new(),
                None => {}
            }
        }
        children
    }
}

impl<'a> Known<'a> {
    pub fn new(client: &'a Client, entries: &[Arc<Entry>]) -> Self {
        let entries = entries.iter().map(|entry| (entry.owner(), Ok(Some(entry.clone()))));
        Self { client, entries: entries.collect() }
    }

    pub async fn get(&mut self, key: &Owner) -> Result<Option<Arc<Entry>>, Error> {
        if let Some(known) = self.entries.get(key) {
            return known.clone();
        }
        let found = self.client.get(&Resource::from(key.kind).named(&key.key)).await;
        let found = found.and_then(|it| it.map(|it| Entry::decode(key.kind, &it)).transpose());
        self.entries.insert(key.clone(), found.clone());
        found
    }

    /// The Kustomization that applies this one, if that has stopped doing so.
    pub async fn stopped_parent(&mut self, entry: &Entry) -> Option<Arc<Entry>> {
        let key = Owner::parent_of(entry.object.meta())?;
        let parent = self.get(&key).await.ok()??;
        let Readiness { paused, ready, is_progressing, reason, .. } = &parent.readiness;
        let has_stopped = *paused || !(*ready || *is_progressing || reason == UNHEALTHY);
        (has_stopped && key != entry.owner()).then_some(parent)
    }

    /// Of those that it waits for, the one that most needs attention.
    async fn awaited_by(&mut self, entry: &Entry) -> Option<Owner> {
        let mut awaited = Vec::new();
        for key in entry.awaited() {
            let found = self.get(&key).await.ok().flatten();
            awaited.push((found.map(|it| it.readiness.attention()), key));
        }
        awaited.into_iter().min_by_key(|(attention, _)| *attention).map(|(_, key)| key)
    }

    /// `None` if it waits for no other.
    pub async fn root_cause(&mut self, start: &Arc<Entry>) -> Option<RootCause> {
        let (mut at, mut chain) = (start.clone(), Vec::new());
        let (mut key, mut seen) = (self.awaited_by(start).await?, HashSet::from([start.owner()]));
        let end = |why: String, chain| Some(RootCause::new(chain, why));
        loop {
            chain.push(key.clone());
            if !seen.insert(key.clone()) {
                return end(
                    "they wait for each other, through dependsOn and health checks".into(),
                    chain,
                );
            }
            key = match self.get(&key).await {
                Err(error) if error.is_forbidden() => {
                    return end("you may not read it".into(), chain);
                }
                Err(error) => return end(error.to_string(), chain),
                // Whoever applies the one that waits is likely to have it too.
                Ok(None) => match self.stopped_parent(&at).await.map(|it| it.owner()) {
                    Some(parent) if !seen.contains(&parent) => parent,
                    _ => return end("it does not exist".into(), chain),
                },
                Ok(Some(entry)) => match self.awaited_by(&entry).await {
                    Some(next) => {
                        at = entry;
                        next
                    }
                    None => {
                        let obstacle = entry.readiness.obstacle();
                        let is_progressing = !entry.readiness.paused
                            && (entry.readiness.is_progressing || entry.readiness.ready);
                        let why =
                            obstacle.unwrap_or_else(|| "it is ready, but not as required".into());
                        return Some(RootCause {
                            is_progressing,
                            entry: Some(entry),
                            ..RootCause::new(chain, why)
                        });
                    }
                },
            };
        }
    }
}
