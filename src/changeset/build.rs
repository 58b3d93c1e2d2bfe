use std::sync::Arc;

use super::Rendered;
use crate::manifest::{Digest, Manifest, ObjectId, Redactor};

/// The output of a build, ready to be applied to any cluster.
pub struct Build {
    objects: Vec<Arc<Rendered>>,
    hooks: Vec<Arc<Rendered>>,
    /// Indexes into `objects`, sorted by name.
    by_name: Vec<usize>,
    digest: Digest,
    redactor: Redactor,
}

impl Build {
    /// `redactor` holds the secrets that went into the build; those that came out are added.
    pub fn new(manifests: Vec<Manifest>, mut redactor: Redactor) -> Self {
        manifests
            .iter()
            .filter(|one| one.id().is_secret())
            .for_each(|secret| redactor.add_secret(secret.value()));
        let objects: Vec<_> =
            manifests.into_iter().map(|manifest| Arc::new(Rendered::new(manifest))).collect();
        Self::of(objects, redactor)
    }

    /// The chosen objects, and no hook.
    pub fn only(&self, is_chosen: impl Fn(&Rendered) -> bool) -> Self {
        Self::of(
            self.objects.iter().filter(|one| is_chosen(one)).cloned().collect(),
            self.redactor.clone(),
        )
    }

    fn of(objects: Vec<Arc<Rendered>>, redactor: Redactor) -> Self {
        let digest = Digest::of_parts(
            objects.iter().flat_map(|one| [one.id.namespace.as_bytes(), one.digest.as_ref()]),
        );
        let (hooks, objects): (Vec<_>, Vec<_>) =
            objects.into_iter().partition(|one| one.markers.hook);
        let mut by_name: Vec<_> = (0..objects.len()).collect();
        by_name.sort_by_key(|index| &objects[*index].id.name);
        Self { objects, hooks, by_name, digest, redactor }
    }

    /// All but the hooks.
    pub fn objects(&self) -> &[Arc<Rendered>] {
        &self.objects
    }

    pub fn hooks(&self) -> &[Arc<Rendered>] {
        &self.hooks
    }

    /// Covers the hooks too.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    pub fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    /// The object with this id in a cluster, where a cluster-scoped one has lost its namespace.
    pub fn find(&self, id: &ObjectId) -> Option<&Arc<Rendered>> {
        let first = self.by_name.partition_point(|index| self.objects[*index].id.name < id.name);
        let namesakes = self.by_name[first..].iter().map(|index| &self.objects[*index]);
        namesakes.take_while(|one| one.id.name == id.name).find(|one| {
            one.id.is(&id.group, &id.kind)
                && (id.namespace.is_empty() || one.id.namespace == id.namespace)
        })
    }
}
