//! A delivery from a working copy: what `diff` and `apply` have in common.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use chrono::Utc;
use serde_json::{Value, json};

use super::build::Folder;
use super::pause::parse_duration;
use super::{KubeFlags, git, terminal};
use crate::api::kustomization::Spec;
use crate::api::{Interval, Kustomization, Object};
use crate::changeset::{Owner, Policy};
use crate::cluster::Client;
use crate::delivery::{
    Delivery, Direct, InventoryStore, OwnerObject, Sources, WorkingCopy, Writer, source_of,
};
use crate::manifest::{NamespacedName, is_object_name};
use crate::source::{Artifact, SourceRef};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
/// That of a label's value.
const LONGEST_NAME: usize = 63;

#[derive(clap::Args, Clone)]
pub struct Options {
    #[command(flatten)]
    pub source: Folder,
    /// Who owns the objects: a Kustomization, or any name [default: that in --kustomization-file]
    #[arg(long, value_parser = parse_name)]
    pub name: Option<String>,
    /// Delete the objects that were applied under this name and have left the folder
    #[arg(long)]
    prune: bool,
    /// Delete and recreate an object when an immutable field has changed
    #[arg(long)]
    force: bool,
    /// How long the apply, each hook and each wait may take [default: the Kustomization's, or 5m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
}

/// One name at one cluster, and the files that it is to have.
pub struct Local<'a> {
    pub owner: Owner,
    pub store: InventoryStore<'a>,
    options: &'a Options,
    client: &'a Client,
    spec: Spec,
    /// The root of the Git working copy, if the folder is in one.
    root: Option<PathBuf>,
    artifact: Arc<Artifact>,
}

impl<'a> Local<'a> {
    pub async fn open(
        options: &'a Options,
        kube: &KubeFlags,
        client: &'a Client,
    ) -> anyhow::Result<Self> {
        let file = options.source.kustomization()?;
        let in_file = |field: &str| file.as_ref().and_then(|file| file["metadata"][field].as_str());
        let name = options.name.as_deref().or(in_file("name"));
        let name = name.context("say who owns the objects, with --name or --kustomization-file")?;
        let namespace = kube.namespace.as_deref().or(in_file("namespace"));
        let owner = Owner::kustomization(NamespacedName::new(
            namespace.unwrap_or(client.default_namespace()),
            name,
        ));
        let store = InventoryStore::open(client, &owner, Writer::Apply).await?;
        let spec = match (&file, store.object()) {
            (None, Some(OwnerObject::Kustomization(live))) => live.spec.clone(),
            _ => spec_with_defaults(file.as_ref())?,
        };
        let mut spec = spec.map_err(|why| anyhow!("{owner}: {why}"))?;
        let ((tree, path), root) = (options.source.files()?, options.source.repository());
        (spec.path, spec.prune, spec.force) =
            (Some(path), spec.prune || options.prune, spec.force || options.force);
        spec.timeout =
            options.timeout.map(Interval::from).or(spec.timeout).or(Some(DEFAULT_TIMEOUT.into()));
        // These mean something to a controller alone.
        (spec.interval, spec.retry_interval, spec.depends_on) =
            (DEFAULT_TIMEOUT.into(), None, Vec::new());
        spec.decryption.iter_mut().for_each(|it| it.service_account_name = None);
        if root.is_none() {
            spec.source_ref.name.clear();
        }
        let artifact = Arc::new(Artifact::new("the working copy".into(), tree));
        Ok(Self { owner, store, options, client, spec, root, artifact })
    }

    pub async fn delivery(&self) -> anyhow::Result<(Direct<'_>, Delivery)> {
        let (source, allowed) = (&self.options.source, self.options.source.allowed());
        let mut env =
            Direct::new(self.client, Sources::WorkingCopy(self), allowed, &terminal::warning)
                .await?;
        env.options.strict_substitutions = source.strict_substitutions;
        let (key, object) = (self.owner.key.clone(), self.store.object());
        let mut delivery = Delivery::of_kustomization(key, &self.spec, object, &env.options)?;
        // A hook that fails is tried again by the next command, and not by this one.
        delivery.retry_interval = Duration::MAX;
        // Without a policy, the built-in limits on deletions still hold.
        if let Err(problem) = delivery.look_up_policy(&env).await {
            terminal::warning(&format!("no SyncPolicy is taken into account: {problem}"));
        }
        Ok((env, delivery))
    }

    fn git(&self, arguments: &[&str]) -> Option<String> {
        git::run(self.root.as_ref()?, None, arguments).ok()
    }
}

impl WorkingCopy for Local<'_> {
    fn artifact(&self) -> Arc<Artifact> {
        self.artifact.clone()
    }

    fn namespace(&self) -> &str {
        &self.owner.key.namespace
    }

    fn is_copy_of(&self, source: &SourceRef) -> Option<bool> {
        let ours = source_of(&self.spec, self.namespace());
        (*source == ours || self.root.is_none() || !ours.name.name.is_empty())
            .then(|| *source == ours)
    }

    fn has_revision(&self, revision: &str) -> bool {
        git::commit_of(revision).and_then(|commit| self.git(&["cat-file", "-e", commit])).is_some()
    }

    fn is_unchanged(&self, folder: &str, revision: &str) -> bool {
        let folder = format!("./{folder}");
        let changed = git::commit_of(revision)
            .and_then(|it| self.git(&["diff", "--name-only", it, "--", &folder]));
        let new = self.git(&["ls-files", "--others", "--", &folder]);
        [changed, new].iter().all(|files| files.as_deref() == Some(""))
    }
}

/// Prune is on, and all else is as by default.
pub fn policy(owner: NamespacedName) -> Policy {
    Policy {
        home_namespace: crate::install::NAMESPACE.into(),
        ..Policy::new(Owner::kustomization(owner), Utc::now())
    }
}

/// A file may leave out what only a controller needs.
fn spec_with_defaults(file: Option<&Value>) -> anyhow::Result<Result<Spec, String>> {
    let source = json!({"kind": "GitRepository", "name": ""});
    let mut spec = json!({"interval": "1h", "prune": false, "sourceRef": source});
    file.iter()
        .map(|file| &file["spec"])
        .filter(|given| !given.is_null())
        .for_each(|given| json_patch::merge(&mut spec, given));
    Ok(Object::<Kustomization>::decode(&json!({"metadata": {}, "spec": spec}))?.spec)
}

fn parse_name(text: &str) -> Result<String, String> {
    let name = super::name::of_kustomization(text).map_err(|error| error.to_string())?;
    if name.len() <= LONGEST_NAME && is_object_name(&name) {
        return Ok(name);
    }
    Err(format!("a name has up to {LONGEST_NAME} lower-case letters, digits, hyphens and dots"))
}
