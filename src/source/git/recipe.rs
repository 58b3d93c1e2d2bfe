//! How the files of a commit become the files of an artifact.

use std::sync::Arc;

use crate::api::git_repository::{Include, Spec};
use crate::api::source::Observed;
use crate::artifact::{Files, clean_path};
use crate::git::Submodules;
use crate::manifest::Digest;
use crate::source::{Cause, Fault, StoredArtifact};
use crate::tree::ignore;

#[derive(Clone, Debug, PartialEq)]
pub struct Recipe {
    pub submodules: Submodules,
    pub include: Vec<Include>,
    sparse: Vec<String>,
    ignore: Option<String>,
}

impl Recipe {
    pub fn wanted(spec: &Spec) -> Result<Self, String> {
        for folder in &spec.sparse_checkout {
            clean_path(folder).map_err(|error| format!("spec.sparseCheckout: {error}"))?;
        }
        for path in spec.include.iter().flat_map(|it| it.from_path.iter().chain(&it.to_path)) {
            clean_path(path).map_err(|error| format!("spec.include: {error}"))?;
        }
        Ok(Self {
            submodules: submodules(spec.recurse_submodules),
            include: spec.include.clone(),
            sparse: spec.sparse_checkout.clone(),
            ignore: spec.ignore.clone(),
        })
    }

    /// The one that made the artifact in the status.
    pub fn observed(status: &Observed) -> Self {
        Self {
            submodules: submodules(status.observed_recurse_submodules == Some(true)),
            include: status.observed_include.clone().unwrap_or_default(),
            sparse: status.observed_sparse_checkout.clone().unwrap_or_default(),
            ignore: status.observed_ignore.clone(),
        }
    }

    /// What the status says of an artifact that it made.
    pub fn record(&self, included: &[Arc<StoredArtifact>]) -> Observed {
        fn any<T>(all: Vec<T>) -> Option<Vec<T>> {
            Some(all).filter(|all| !all.is_empty())
        }
        Observed {
            included_artifacts: any(included.iter().map(|it| it.status.clone()).collect()),
            observed_recurse_submodules: (self.submodules == Submodules::Recurse).then_some(true),
            observed_include: any(self.include.clone()),
            observed_sparse_checkout: any(self.sparse.clone()),
            observed_ignore: self.ignore.clone(),
            ..Observed::default()
        }
    }

    /// Changes whenever the result of [`Recipe::apply`] can, and costs no read of a file.
    pub fn digest(&self, commit: &str, included: &[Arc<StoredArtifact>]) -> Digest {
        let recurses = self.submodules == Submodules::Recurse;
        let recipe =
            serde_json::json!([recurses, self.include, self.sparse, self.ignore]).to_string();
        Digest::of_parts(
            [commit, &recipe].into_iter().chain(included.iter().map(|it| &*it.status.digest)),
        )
    }

    /// `included` has an artifact for each entry of `include`.
    pub fn apply(&self, commit: Files, included: &[Arc<StoredArtifact>]) -> Result<Files, Fault> {
        let mut files = if self.sparse.is_empty() { commit.clone() } else { Files::default() };
        for folder in &self.sparse {
            let absent = || {
                Cause::Fetch.because(format!("spec.sparseCheckout: the commit has no {folder:?}"))
            };
            let path = clean_path(folder)?;
            files.insert(&path, commit.get(&path).ok_or_else(absent)?);
        }
        for (include, stored) in self.include.iter().zip(included) {
            let (name, from) =
                (&include.repository.name, include.from_path.as_deref().unwrap_or(""));
            let absent =
                || Cause::Upstream.because(format!("spec.include: {name} has no {from:?}"));
            let to = include.to_path.as_ref().filter(|path| !path.is_empty()).unwrap_or(name);
            let all = stored
                .files()
                .map_err(|why| Cause::Upstream.because(format!("spec.include: {name}: {why}")))?;
            files.insert(&clean_path(to)?, all.get(&clean_path(from)?).ok_or_else(absent)?);
        }
        files.check_size()?;
        let view = ignore::apply(Arc::new(files.clone()), self.ignore.as_deref());
        Ok(files.visible_in(&*view.map_err(|error| Cause::Fetch.because(error))?)?)
    }
}

fn submodules(recurse: bool) -> Submodules {
    if recurse { Submodules::Recurse } else { Submodules::Skip }
}
