//! An ArtifactGenerator, and the ExternalArtifacts that it makes of other sources' files.

mod copy;
mod plan;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use copy::Assembly;
use plan::in_source;
pub use plan::{Plan, Planned};

use super::cache::{Attempt, Made};
use super::inputs::Within;
use super::package::{Package, unusable};
use super::spec::invalid;
use super::{
    Cause, DEFAULT_TIMEOUT, Fault, Fetched, Fetcher, Inputs, SourceRef, StoredArtifact, Timing,
    Wanted,
};
use crate::api::artifact_generator::{Output, Spec};
use crate::api::source::{ORIGIN_REVISION, Observed};
use crate::api::{ArtifactGenerator, ArtifactStatus, Commit, Object, Source};
use crate::artifact::{Files, Store};
use crate::manifest::Digest;
use crate::net::{self, Deadline};
use crate::tree::{ignore, path};

/// A change of a source wakes the artifact, so the interval only bounds a wait after a fault.
pub const TIMING: Timing = Timing { interval: Duration::from_secs(3600), timeout: DEFAULT_TIMEOUT };

const LARGEST_SUMMED: u64 = 64 << 20;

/// A generator's spec, with the artifacts of its sources by their aliases.
pub struct Generation {
    spec: Spec,
    sources: BTreeMap<String, Arc<StoredArtifact>>,
    /// Changes whenever what it makes can.
    pub digest: Digest,
}

/// One ExternalArtifact of a generator.
pub struct Generated {
    generation: Generation,
    wanted: Wanted,
}

pub fn sources(generator: &Object<ArtifactGenerator>) -> Vec<SourceRef> {
    let all = generator.spec.iter().flat_map(|spec| &spec.sources);
    let own = &generator.meta.namespace;
    all.map(|it| SourceRef::new(it.kind, it.namespace.as_deref().unwrap_or(own), &it.name))
        .collect()
}

/// As far as its spec alone can tell.
pub fn may_make(generator: &Object<ArtifactGenerator>, name: &str) -> bool {
    generator.spec.as_ref().is_ok_and(|spec| {
        spec.path_pattern.is_some() || spec.artifacts.iter().any(|it| it.name == name)
    })
}

/// Fails where no source needs to be read to know that it cannot work.
pub fn check(generator: &Object<ArtifactGenerator>) -> Result<&Spec, Fault> {
    let spec = generator.spec.as_ref().map_err(invalid)?;
    plan::check(spec).map(|()| spec).map_err(invalid)
}

impl Generation {
    pub async fn read(
        generator: &Object<ArtifactGenerator>,
        inputs: &dyn Inputs,
    ) -> Result<Self, Fault> {
        let (spec, keys, namespace) =
            (check(generator)?.clone(), sources(generator), &generator.meta.namespace);
        if let Some(key) = keys
            .iter()
            .find(|key| key.name.namespace != *namespace && !inputs.allows_other_namespaces())
        {
            return Err(invalid(format!(
                "spec.sources: {key} is in another namespace, which --no-cross-namespace-refs forbids"
            )));
        }
        let (within, mut sources) = (Within { inputs, namespace }, BTreeMap::new());
        for (source, key) in spec.sources.iter().zip(&keys) {
            sources.insert(source.alias.clone(), within.upstream("spec.sources", key).await?);
        }
        let own = [generator.meta.uid.clone(), generator.meta.generation.to_string()];
        let of_sources =
            sources.values().flat_map(|it| [it.status.revision.clone(), it.status.digest.clone()]);
        Ok(Self { digest: Digest::of_parts(own.into_iter().chain(of_sources)), spec, sources })
    }

    pub fn plan(&self) -> Result<Plan, Fault> {
        plan::plan(&self.spec, |alias| self.files(alias)).map_err(|why| Cause::Content.because(why))
    }

    fn files(&self, alias: &str) -> Result<&Files, String> {
        let source =
            self.sources.get(alias).ok_or(format!("spec.sources has no alias {alias:?}"))?;
        source.files().map_err(|why| format!("@{alias}: {why}"))
    }

    fn status_of(&self, alias: Option<&String>) -> Option<&ArtifactStatus> {
        Some(&self.sources.get(in_source(alias?).0)?.status)
    }

    fn assemble(
        &self,
        output: &Output,
        store: &mut Store,
        deadline: &Deadline,
    ) -> Result<Files, Fault> {
        let mut assembly = Assembly::new(store, deadline);
        for operation in &output.copy {
            let source = self
                .files(in_source(&operation.from).0)
                .map_err(|why| Cause::Content.because(why))?;
            let copied = assembly.copy(operation, source).map_err(unusable);
            copied.map_err(|fault| {
                fault.within(format!("the copy of {:?} to {:?}", operation.from, operation.to))
            })?;
        }
        Ok(assembly.files)
    }
}

impl Generated {
    pub async fn new(source: &Source, within: Within<'_>, wanted: Wanted) -> Result<Self, Fault> {
        let key = source
            .generator()
            .ok_or_else(|| Cause::Fetch.because("no ArtifactGenerator makes it"))?;
        let unavailable =
            |why: String| Cause::Upstream.because(format!("ArtifactGenerator {key} {why}"));
        let found = within
            .inputs
            .generator(&key)
            .await
            .map_err(|it| unavailable(format!("cannot be read: {it}")))?;
        let generator = found.ok_or_else(|| unavailable("does not exist".into()))?;
        let generation = Generation::read(&generator, within.inputs).await;
        Ok(Self {
            generation: generation
                .map_err(|fault| fault.within(format!("ArtifactGenerator {key}")))?,
            wanted,
        })
    }
}

impl Fetcher for Generated {
    fn fetch(&self, attempt: &mut Attempt) -> Result<Fetched, Fault> {
        let (Attempt { source, folder, deadline, .. }, generation) = (&*attempt, &self.generation);
        let plan =
            attempt.sharing.lasting(generation.digest, || generation.plan().map(Arc::new))?;
        let absent = || Cause::Content.because("its generator no longer makes it");
        let output = &plan.get(source.meta.name.as_str()).ok_or_else(absent)?.output;
        let files = generation.assemble(output, &mut Store::temporary(folder)?, deadline)?;

        let given = generation.status_of(output.revision.as_ref()).map(|it| it.revision.clone());
        let metadata = generation.status_of(output.origin_revision.as_ref()).map(origin);
        let made_from = format!("{} {given:?} {metadata:?}", files.identity());
        if let Some(current) =
            attempt.made_from(&made_from).filter(|_| self.wanted.pinned().is_none())
        {
            return Ok(current);
        }

        let view = ignore::apply_defaults(Arc::new(files.clone())).map_err(net::Error::from)?;
        let package = Package::of_files(&files.visible_in(&*view)?, folder, deadline)?;
        let has_these_files = |it: &ArtifactStatus| {
            it.digest == package.blob.digest || is_source_watchers(it, &output.name, &files)
        };
        if let Some(artifact) = self.wanted.pinned() {
            self.wanted.require(has_these_files)?;
            return Ok(attempt.keep_stored(artifact, package));
        }
        let same = source
            .status
            .artifact
            .as_ref()
            .filter(|it| it.revision.starts_with("latest@") && has_these_files(it));
        let own = same
            .map_or_else(|| format!("latest@{}", package.blob.digest), |it| it.revision.clone());

        let (revision, observed) = (given.unwrap_or(own), Observed::default());
        Ok(attempt.keep(Made { revision, origin: made_from, package, metadata, observed }))
    }
}

/// The commit goes along, so that `get` can name it.
fn origin(source: &ArtifactStatus) -> BTreeMap<String, String> {
    let mut metadata = Commit::in_metadata(source.metadata.as_ref())
        .map(|it| it.as_metadata())
        .unwrap_or_default();
    metadata.insert(
        ORIGIN_REVISION.into(),
        source.origin_revision().unwrap_or(&source.revision).clone(),
    );
    metadata
}

/// Whether source-watcher made that artifact of these files. Its revision is the digest of a
/// tarball that only Go makes alike, but its file is named for a checksum of what is in it.
fn is_source_watchers(artifact: &ArtifactStatus, name: &str, files: &Files) -> bool {
    let stated =
        path::split(&artifact.path).1.strip_suffix(".tar.gz").and_then(|it| it.parse::<u32>().ok());
    stated.is_some() && stated == checksum(name, files)
}

fn checksum(name: &str, files: &Files) -> Option<u32> {
    let mut lines = BTreeMap::new();
    for (path, file) in files.all() {
        let sum = adler2::adler32_slice(&file.load(LARGEST_SUMMED).ok()?);
        lines.insert(path.clone(), format!("{sum:x}  {name}/{path}\n"));
    }
    Some(adler2::adler32_slice(lines.into_values().collect::<String>().as_bytes()))
}
