//! What would go along with a Namespace or a CRD.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::Value;

use super::concurrently;
use crate::changeset::{Contained, ContainedOwner, Contents, Markers};
use crate::cluster::{Catalog, Client, Error, Filter, Resource};
use crate::manifest::{Meta, ObjectId, split_api_version};

pub async fn contents(
    client: &Client,
    id: &ObjectId,
    catalog: &Catalog,
) -> Result<Contents, Error> {
    let mut contents = Contents::default();
    let (kinds, namespace): (Vec<&Resource>, &str) = if id.is_namespace() {
        contents
            .unlisted
            .extend(catalog.unavailable_groups().map(|group| format!("object of {group}")));
        (catalog.namespaced_kinds().collect(), &id.name)
    } else if id.is_crd() {
        let served = catalog
            .find_by_name(&id.name)
            .filter(|kind| id.name == format!("{}.{}", kind.plural, kind.group));
        contents.unlisted.extend(served.is_none().then(|| format!("object of {}", id.name)));
        (served.into_iter().collect(), "")
    } else {
        return Ok(contents);
    };
    let filter = &Filter::default().within(namespace).metadata();
    let list = |kind| async move { (kind, client.list(kind, filter).await) };
    let mut listed = Vec::new();
    for (kind, answer) in concurrently(kinds.into_iter().map(list).collect::<Vec<_>>()).await {
        match answer {
            Ok(objects) => listed.push((kind, objects)),
            // Its CRD went since discovery, and its objects with it.
            Err(error) if error.is_not_found() => {}
            Err(error) if error.is_transient() => return Err(error),
            Err(_) => contents.unlisted.push(kind.kind.to_string()),
        }
    }
    let known: HashSet<_> =
        listed.iter().map(|(kind, _)| (kind.group.as_str(), kind.kind.as_str())).collect();
    for (kind, objects) in &listed {
        for object in objects {
            contents.objects.push(contained(kind, object, &known)?);
        }
    }
    contents.objects.sort_by(|a, b| a.id.cmp(&b.id));
    contents.unlisted.sort();
    Ok(contents)
}

fn contained(
    kind: &Resource,
    object: &Value,
    listed: &HashSet<(&str, &str)>,
) -> Result<Contained, Error> {
    let meta = Meta::deserialize(&object["metadata"])?;
    let owners = meta.owner_references.iter().map(|owner| ContainedOwner {
        uid: owner.uid.clone(),
        listed: listed.contains(&(split_api_version(&owner.api_version).0, owner.kind.as_str())),
    });
    Ok(Contained {
        id: kind.named(&meta.key()).id(),
        owners: owners.collect(),
        protection: Markers::parse(&object["metadata"]).protection,
        terminating: meta.is_terminating(),
        uid: meta.uid,
    })
}
