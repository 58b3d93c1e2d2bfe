use std::sync::Arc;

use super::{OwnerKind, Rendered};
use crate::kustomize::{self, Budget, Kept};
use crate::manifest::{Digest, Manifest, ObjectId, Redactor};

/// The output of a build, ready to be applied to any cluster.
pub struct Build {
    objects: Vec<Arc<Rendered>>,
    hooks: Vec<Arc<Rendered>>,
    /// Indexes into `objects`, sorted by name.
    by_name: Vec<usize>,
    digest: Digest,
    redactor: Redactor,
    /// Its part of the memory for builds.
    kept: Option<Kept>,
}

impl Default for Build {
    fn default() -> Self {
        Self::new(Vec::new(), Redactor::default())
    }
}

impl Build {
    /// Packs one object of a build, and adds its values to `redactor` if it is a Secret.
    pub fn pack(manifest: Manifest, by: OwnerKind, redactor: &mut Redactor) -> Arc<Rendered> {
        if manifest.id().is_secret() {
            redactor.add_secret(manifest.value());
        }
        Arc::new(Rendered::read(manifest, by))
    }

    /// Counts the build against the budget's limit for as long as it lives.
    pub fn kept_in(mut self, budget: &Budget, namespace: &str) -> Result<Self, kustomize::Error> {
        let objects: usize = self.objects.iter().chain(&self.hooks).map(|one| one.bytes()).sum();
        self.kept = Some(budget.keep(namespace, objects + 2 * self.redactor.bytes())?);
        Ok(self)
    }

    /// With those objects of `other` that it lacks.
    pub fn beside(&self, other: &Self) -> Self {
        let more = other.objects.iter().filter(|it| self.find(&it.id).is_none());
        Self::new(
            more.chain(&self.objects).chain(&self.hooks).cloned().collect(),
            self.redactor.clone(),
        )
    }

    /// The chosen objects, and no hook.
    pub fn only(&self, is_chosen: impl Fn(&Rendered) -> bool) -> Self {
        Self::new(
            self.objects.iter().filter(|one| is_chosen(one)).cloned().collect(),
            self.redactor.clone(),
        )
    }

    /// `redactor` holds the secrets that went into the build and came out of it.
    pub fn new(mut objects: Vec<Arc<Rendered>>, redactor: Redactor) -> Self {
        // As in Flux: a kustomization file that was taken for a resource is nothing to apply.
        objects.retain(|one| !one.id.is("kustomize.config.k8s.io", "Kustomization"));
        let digest = digest_of(&objects);
        let (hooks, objects): (Vec<_>, Vec<_>) =
            objects.into_iter().partition(|one| one.markers.hook);
        let mut by_name: Vec<_> = (0..objects.len()).collect();
        by_name.sort_by_key(|index| &objects[*index].id.name);
        Self { objects, hooks, by_name, digest, redactor, kept: None }
    }

    /// With other manifests for the objects at some indexes. `None` unless the ids there are the
    /// same, and there is no hook: a hook's place among the objects is part of the digest.
    pub fn edited(&self, edits: Vec<(usize, Arc<Rendered>)>) -> Option<Self> {
        let mut objects = self.hooks.is_empty().then(|| self.objects.clone())?;
        for (index, new) in edits {
            let old = objects.get_mut(index).filter(|old| old.id == new.id && !new.markers.hook)?;
            *old = new;
        }
        let (by_name, redactor) = (self.by_name.clone(), self.redactor.clone());
        let digest = digest_of(&objects);
        Some(Self { objects, hooks: Vec::new(), by_name, digest, redactor, kept: None })
    }

    /// For a build that is known by the digest of what it was read from.
    pub fn known_as(self, digest: Digest) -> Self {
        Self { digest, ..self }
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

fn digest_of(objects: &[Arc<Rendered>]) -> Digest {
    Digest::of_parts(
        objects.iter().flat_map(|one| [one.id.namespace.as_bytes(), one.digest.as_ref()]),
    )
}
