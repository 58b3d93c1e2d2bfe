//! The live objects of an owner, in whichever cluster they are.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::Value;

use super::View;
use super::chain::Entry;
use crate::changeset::Owner;
use crate::cluster::{Client, Error, Filter, Resource, Verification};
use crate::delivery::{self, Options, OwnerObject};
use crate::diagnosis::has_pods;
use crate::health::{Health, Rules};
use crate::manifest::{LabelSelector, NamespacedName, ObjectId, text};
use crate::sync::concurrently;
use crate::sync::record::{Note, NoteState};

/// Where an owner's objects are, and how they are judged.
pub struct Target {
    pub client: Client,
    /// The inventory, the health checks, and the hooks that run or have failed.
    pub ids: BTreeSet<ObjectId>,
    pub hooks: Vec<ObjectId>,
    owner: Owner,
    rules: Arc<Rules>,
}

pub struct Found {
    pub id: ObjectId,
    /// With its health. Only the metadata, where that is all there is to judge.
    pub object: Result<Option<(Value, Health)>, Error>,
}

impl View<'_> {
    /// What to watch in this cluster, to hear of a change to an owner's objects or their Pods.
    pub async fn watches_of(&self, object: &OwnerObject) -> Vec<(Resource, Filter)> {
        let inventory = object.inventory().ok().filter(|_| !object.is_remote()).unwrap_or_default();
        let place = |id: &ObjectId| {
            (!has_pods(id), id.namespace.clone(), id.group.clone(), id.kind.clone())
        };
        let mut watches = Vec::new();
        for (is_podless, namespace, group, kind) in BTreeSet::from_iter(inventory.ids().map(place))
        {
            let resource = self.client.resource(&group, &kind, None).await.ok();
            watches.extend(resource.map(|it| (it, Target::filter(&object.owner(), &namespace))));
            let pods = (Resource::POD, Filter::default().within(&namespace));
            if !is_podless && !watches.contains(&pods) {
                watches.push(pods);
            }
        }
        watches
    }
    /// Another cluster is reached with its kubeconfig, if the viewer may read that.
    pub(super) async fn target(&self, entry: &Entry, notes: &[Note]) -> Result<Target, String> {
        let (object, hidden) = (&entry.object, |why: &dyn ToString| {
            format!("its objects are not shown: {}", why.to_string())
        });
        let delivery =
            object.delivery(&Options::of_command(String::new())).map_err(|why| hidden(&why))?;
        let client = match &delivery.cluster.kubeconfig {
            None => self.client.clone(),
            Some(secret) => {
                let key = NamespacedName::new(&entry.readiness.namespace, &secret.name);
                let text = delivery::kubeconfig(self.client, &key, secret.key.as_deref())
                    .await
                    .map_err(|why| hidden(&why))?;
                Client::from_untrusted(&text, Verification::UnlessKubeconfigSkips)
                    .await
                    .map_err(|why| hidden(&why))?
            }
        };
        let hooks = notes
            .iter()
            .filter(|it| matches!(it.state, NoteState::HookRunning | NoteState::HookFailed));
        let mut hooks: Vec<_> = hooks.map(|note| note.object.clone()).collect();
        // The notes are in a Secret, which few viewers may read.
        if hooks.is_empty() && entry.readiness.message.contains(" hook ") {
            hooks.extend(entry.named().next().and_then(|(kind, name)| {
                let resource =
                    [Resource::JOB, Resource::POD].into_iter().find(|it| it.kind == kind)?;
                Some(resource.named(&name).id())
            }));
        }
        let mut ids: BTreeSet<_> = object.inventory().unwrap_or_default().ids().cloned().collect();
        ids.extend(hooks.iter().cloned().chain(delivery.health.named));
        Ok(Target { client, ids, hooks, owner: delivery.owner, rules: delivery.health.rules })
    }
}

impl Target {
    /// Selects the owner's objects in a namespace.
    fn filter(owner: &Owner, namespace: &str) -> Filter {
        let labels = owner.labels().map(|(key, value)| (key.to_owned(), value.to_owned()));
        Filter::labelled(LabelSelector::equal_to(&labels.into()).canonical()).within(namespace)
    }
    /// In order. Those of one kind and namespace take one list.
    pub async fn read(&self, is_wanted: impl Fn(&ObjectId) -> bool) -> Vec<Found> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for id in self.ids.iter().filter(|id| is_wanted(id)) {
            groups.entry((&id.group, &id.kind, &id.namespace)).or_default().push(id);
        }
        let reads: Vec<_> = groups.into_values().map(|ids| self.read_alike(ids)).collect();
        let mut found: Vec<_> = concurrently(reads).await.into_iter().flatten().collect();
        found.sort_by(|a, b| a.id.cmp(&b.id));
        found
    }

    async fn read_alike(&self, ids: Vec<&ObjectId>) -> Vec<Found> {
        let Some(first) = ids.first() else { return Vec::new() };
        let resource = self.client.resource(&first.group, &first.kind, None).await;
        let metadata_only = self.rules.existence_suffices(first);
        let mut listed = HashMap::new();
        if let Some(resource) = resource.as_ref().ok().filter(|_| ids.len() > 1) {
            let filter = Filter { metadata_only, ..Self::filter(&self.owner, &first.namespace) };
            for object in self.client.list(resource, &filter).await.unwrap_or_default() {
                listed.insert(text(&object["metadata"]["name"]).to_owned(), object);
            }
        }
        let mut found = Vec::new();
        for id in ids {
            let object = match (listed.remove(id.name.as_str()), &resource) {
                (Some(object), _) => Ok(Some(object)),
                (None, Err(error)) => Err(error.clone()),
                (None, Ok(it)) if metadata_only => {
                    self.client.get_metadata(&it.named(&id.namespaced_name())).await
                }
                (None, Ok(it)) => self.client.get(&it.named(&id.namespaced_name())).await,
            };
            let judged = |object: Value| {
                let health = tokio::task::block_in_place(|| self.rules.assess(&object));
                (object, health)
            };
            found.push(Found { id: id.clone(), object: object.map(|it| it.map(judged)) });
        }
        found
    }
}
