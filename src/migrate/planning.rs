//! Making the plan: reads and dry runs, and no write.

use std::collections::BTreeMap;

use chrono::Utc;
use serde_json::Value;

use super::adopt::in_git;
use super::plan::{Adoption, Plan};
use super::progress::{Saved, Stored};
use super::{Destination, Error, Migration, difference, operators, retire};
use crate::changeset::handover::{HelmManager, strip_helm_metadata};
use crate::changeset::{Action, Live, Rendered, Skip, Strategy};
use crate::cluster::{self, Address};
use crate::helm::release::Release;
use crate::manifest::{NamespacedName, ObjectId, merge_patch};
use crate::sync::{Versions, concurrently};

/// An object of the release, or one that Git has and the Kustomization does not manage yet.
struct Candidate<'a> {
    address: Address,
    rendered: Option<&'a Rendered>,
    in_manifest: bool,
}

#[derive(Debug, PartialEq)]
enum Role {
    Adopted,
    Left(String),
    New,
    /// It is another's, or is gone and not wanted.
    Unrelated,
}

impl Migration<'_> {
    pub async fn plan(
        &self,
        destination: &Destination<'_>,
        stored: Option<&Stored>,
    ) -> Result<Plan, Error> {
        let release = retire::read(self.target, &self.subject.release, stored.is_some()).await?;
        let mut plan = Plan { revision: release.revision, ..Plan::default() };
        let candidates = self.candidates(destination, &release, &mut plan).await?;
        let reads = candidates.into_values().map(|candidate| async {
            (self.target.get_metadata(&candidate.address).await, candidate)
        });
        let mut found = concurrently(reads.collect::<Vec<_>>()).await;
        found.sort_by_key(|(_, candidate)| candidate.address.id());
        let named = NamespacedName::new(&release.namespace, &self.subject.release.name);
        for (object, candidate) in found {
            match object {
                Ok(object) => plan.enter(candidate, object.as_ref(), &named, &self.to),
                Err(error) if error.is_transient() => return Err(error.into()),
                Err(error) => plan.blockers.push(format!("{}: {error}", candidate.address.id())),
            }
        }
        self.dry_run(destination, &mut plan).await?;
        self.back_up_operators(&mut plan).await?;
        plan.blockers.extend(self.obstacles(&plan).await?);
        Ok(plan)
    }

    async fn candidates<'a>(
        &self,
        destination: &Destination<'a>,
        release: &Release,
        plan: &mut Plan,
    ) -> Result<BTreeMap<ObjectId, Candidate<'a>>, Error> {
        let catalog = self.target.fresh_catalog().await?;
        let mut candidates = BTreeMap::new();
        for id in &release.objects {
            let namespace =
                if id.namespace.is_empty() { &*release.namespace } else { &id.namespace };
            match catalog.find(&id.group, &id.kind, None) {
                Ok(resource) => {
                    let address = resource.at(namespace, &id.name);
                    candidates.insert(
                        address.id(),
                        Candidate { address, rendered: None, in_manifest: true },
                    );
                }
                Err(cluster::Error::UnknownKind(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        for rendered in destination.build.objects() {
            let Rendered { id, version, .. } = &**rendered;
            // The dry run tells whether a kind that is not served comes with the build.
            let Ok(resource) = catalog.find(&id.group, &id.kind, Some(version)) else {
                plan.new.push(id.clone());
                continue;
            };
            let address = resource.at(&id.namespace, &id.name);
            let (id, in_manifest) = (address.id(), candidates.contains_key(&address.id()));
            if resource.namespaced && id.namespace.is_empty() {
                plan.blockers.push(format!(
                    "{id} has no namespace in Git: set metadata.namespace, or targetNamespace"
                ));
            } else if in_manifest || !destination.state.inventory.contains(&id) {
                candidates.insert(id, Candidate { address, rendered: Some(rendered), in_manifest });
            }
        }
        Ok(candidates)
    }

    /// Has the engine try the adoption out, and notes what it would change.
    async fn dry_run(&self, destination: &Destination<'_>, plan: &mut Plan) -> Result<(), Error> {
        let selection = self.selection(destination, plan);
        let mut preview = selection.preview().await;
        if let Some(failure) = preview.report.failures.iter().find(|failure| failure.transient) {
            return Err(Error::Busy(failure.to_string()));
        }
        plan.blockers.extend(preview.report.failures.iter().map(ToString::to_string));
        let recreated = preview.report.changes.iter().filter(|it| it.action == Action::Recreate);
        plan.blockers.extend(recreated.map(|change| {
            format!(
                "{} would be recreated: have Git agree with its immutable fields first",
                change.id
            )
        }));
        plan.inventory = preview.report.state.inventory;
        for (adoption, saved) in plan.adopted.iter_mut().zip(&mut plan.backup.objects) {
            let in_git = in_git(&selection, &saved.id);
            if let Some(Versions { before: Some(before), after: Some(mut after) }) =
                preview.versions.remove(&saved.id)
            {
                strip_helm_metadata(&mut after, &in_git);
                adoption.differences = difference::between(&before, &after, &in_git);
                saved.undo = merge_patch(&after, before);
            }
        }
        Ok(())
    }

    async fn back_up_operators(&self, plan: &mut Plan) -> Result<(), Error> {
        for operated in self.operated() {
            let kind = operated.address.resource.kind.to_string();
            plan.backup.operated.extend(operated.read().await?.map(|object| (kind, object)));
        }
        let leftovers = operators::leftovers(self.target, &self.subject).await?;
        plan.backup.leftovers = leftovers.into_iter().map(|(_, object)| object).collect();
        Ok(())
    }
}

impl Plan {
    fn enter(
        &mut self,
        candidate: Candidate,
        object: Option<&Value>,
        release: &NamespacedName,
        to: &NamespacedName,
    ) {
        let (live, id) = (object.map(Live::parse), candidate.address.id());
        let role = role(&candidate, live.as_ref(), release, to);
        let address = candidate.address;
        // Helm deletes what its manifest lists, whoever has it by then.
        if candidate.in_manifest || role == Role::Adopted {
            self.guarded.push(address.clone());
        }
        match (role, live.zip(object)) {
            (Role::Adopted, Some((live, object))) => {
                let (version, manager) =
                    (address.resource.version.to_string(), HelmManager::of(object));
                self.backup.objects.push(Saved { id, version, manager, undo: Value::Null });
                self.adopted.push(Adoption {
                    address,
                    uid: live.uid.into(),
                    differences: Vec::new(),
                });
            }
            (Role::Left(why), _) => self.left.push((id, why)),
            (Role::New, _) => self.new.push(id),
            _ => {}
        }
    }
}

fn role(
    candidate: &Candidate,
    live: Option<&Live>,
    release: &NamespacedName,
    to: &NamespacedName,
) -> Role {
    let Some(live) = live else {
        return if candidate.rendered.is_some() { Role::New } else { Role::Unrelated };
    };
    if !live.helm_release.as_ref().map_or(candidate.in_manifest, |named| named == release) {
        return Role::Unrelated;
    }
    let Some(Rendered { markers, .. }) = candidate.rendered else {
        return Role::Left("Git does not have it, so it stays in place".into());
    };
    let protections = [&live.markers.protection, &markers.protection];
    let why = match (&live.owner, protections.iter().find_map(|it| it.pause_at(Utc::now()))) {
        (Some(owner), _) if owner.key != *to => format!("its labels name {owner}"),
        (_, Some(pause)) => Skip::Paused(pause.clone()).to_string(),
        _ if live.terminating => "it is being deleted".into(),
        _ if protections.iter().any(|it| it.ignore) => Skip::Ignored.to_string(),
        _ if markers.strategy == Strategy::IfNotPresent => Skip::Present.to_string(),
        _ if markers.strategy == Strategy::Merge => "Git only merges into it".into(),
        _ => return Role::Adopted,
    };
    Role::Left(why)
}
