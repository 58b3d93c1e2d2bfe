//! What would go along with a Namespace, a CRD, or a StatefulSet that deletes its claims.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::Value;

use super::concurrently;
use crate::changeset::Markers;
use crate::changeset::deletion::{Candidate, Contained, ContainedOwner, Contents};
use crate::cluster::{Catalog, Client, Error, Filter, Resource};
use crate::manifest::{Meta, split_api_version};

pub async fn contents(
    client: &Client,
    container: &Candidate,
    catalog: &Catalog,
) -> Result<Contents, Error> {
    let (id, mut contents) = (&container.id, Contents::default());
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
    } else if container.deletes_claims {
        (catalog.find("", "PersistentVolumeClaim", None).into_iter().collect(), &id.namespace)
    } else {
        return Ok(contents);
    };
    let filter = &Filter::default().within(namespace).metadata();
    let list = |kind| async move { (kind, client.list(kind, filter).await) };
    let mut listed = Vec::new();
    for (kind, answer) in concurrently(kinds.into_iter().map(list).collect::<Vec<_>>()).await {
        match answer {
            Ok(objects) => listed.push((kind, objects)),
            // Its CRD went since discovery, and its objects with it. This CRD is still there.
            Err(error) if error.is_not_found() && !id.is_crd() => {}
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
    if container.deletes_claims {
        contents.objects.retain(|claim| claim.owners.iter().any(|it| it.uid == container.uid()));
    }
    contents.objects.sort_by(|a, b| a.id.cmp(&b.id));
    contents.unlisted.sort();
    Ok(contents)
}

pub(super) fn contained(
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
