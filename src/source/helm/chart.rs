//! A HelmChart: from a repository, or from the files of another source, to a package.

use std::sync::Arc;

use super::dependencies::{self, Logins, chart_at};
use super::repository::{Repository, chart_in};
use crate::api::SourceKind;
use crate::api::helm_chart::{Spec, Strategy};
use crate::api::source::{self, Observed};
use crate::artifact::{Blob, Files, Node, Store};
use crate::helm::chart::{Chart, MOST_MIB_PACKED, MOST_MIB_UNPACKED, with_metadata};
use crate::helm::values::{self, Values};
use crate::source::cache::{Attempt, Made};
use crate::source::inputs::Within;
use crate::source::package::{Package, unusable};
use crate::source::registry::Signers;
use crate::source::spec::given;
use crate::source::{Cause, Fault, Fetched, Fetcher, SourceRef, StoredArtifact, Timing, Wanted};
use crate::tree::path;

const FIELD: &str = "spec.sourceRef";
/// Of the source's revision, in the version of a chart whose strategy is `Revision`.
const DIGITS: usize = 12;

pub struct ChartFetcher {
    spec: Spec,
    /// The artifact of its source. A registry has none.
    upstream: Option<Arc<StoredArtifact>>,
    origin: Origin,
    wanted: Wanted,
}

enum Origin {
    Repository(Box<Repository>, Option<Signers>),
    Files(Logins),
}

/// A chart that is known by its name and version, and has yet to be made.
struct Plan {
    name: String,
    version: String,
    /// The digest of its manifest and who signed that, if it was checked.
    verified: Option<(String, String)>,
}

/// With the values files that went into it.
type Built = (Package, Vec<String>);

pub fn check(spec: &Spec) -> Result<Timing, Fault> {
    spec.verify.iter().try_for_each(Signers::check)?;
    Timing::parse(&spec.interval, None)
}

impl ChartFetcher {
    pub async fn new(spec: &Spec, within: Within<'_>, wanted: Wanted) -> Result<Self, Fault> {
        let key = SourceRef::new(spec.source_ref.kind, within.namespace, &spec.source_ref.name);
        if key.kind != SourceKind::HelmRepository {
            let upstream = Some(within.upstream(FIELD, &key).await?);
            return Ok(Self {
                spec: spec.clone(),
                upstream,
                origin: Origin::Files(Logins::read(within).await?),
                wanted,
            });
        }
        let unavailable = |why: &str| Cause::Upstream.because(format!("{FIELD}: {key} {why}"));
        let source = within
            .inputs
            .source(&key)
            .await
            .map_err(|it| unavailable(&format!("cannot be read: {it}")))?;
        let source = source.ok_or_else(|| unavailable("does not exist"))?;
        let Ok(source::Spec::HelmRepository(of_repository)) = &source.spec else {
            return Err(unavailable("has a spec that cannot be used"));
        };
        let repository =
            Repository::of(of_repository, within).await.map_err(|fault| match fault.cause {
                Cause::Spec | Cause::Url => Cause::Upstream.because(fault.message).within(&key),
                _ => fault.within(&key),
            })?;
        let upstream =
            if source.is_static() { None } else { Some(within.upstream(FIELD, &key).await?) };
        let origin = Origin::Repository(
            Box::new(repository),
            Signers::read(spec.verify.as_ref(), within).await?,
        );
        Ok(Self { spec: spec.clone(), upstream, origin, wanted })
    }

    fn fetch_from_repository(
        &self,
        repository: &Repository,
        signers: Option<&Signers>,
        attempt: &mut Attempt,
    ) -> Result<Fetched, Fault> {
        let wanted = match self.wanted.pinned() {
            Some(artifact) if self.spec.values_files.is_empty() => &artifact.revision,
            Some(artifact) => artifact.revision.split('+').next().unwrap_or_default(),
            None => given(&self.spec.version).unwrap_or("*"),
        };
        let index = self.upstream.as_ref().and_then(|it| it.index());
        let found = repository.find((&self.spec.chart, wanted), index, signers, attempt)?;
        let version = self.version(&found.version, attempt);
        let plan =
            Plan { name: self.spec.chart.clone(), version, verified: found.verified.clone() };
        self.provide(plan, attempt, |version, attempt| {
            let package = found.pull(attempt)?;
            if self.spec.values_files.is_empty() {
                return Ok((package, Vec::new()));
            }
            let chart = chart_in(&package)?;
            self.package(&chart.files.clone(), chart, version, attempt)
        })
    }

    fn fetch_from_files(
        &self,
        source: &Files,
        logins: &Logins,
        attempt: &mut Attempt,
    ) -> Result<Fetched, Fault> {
        let (place, mut store) =
            (path::join("", &self.spec.chart), Store::temporary(attempt.folder)?);
        let (mut chart, is_folder) = chart_at(source, &place, &mut store, attempt)?;
        let plan = Plan {
            name: chart.name.clone(),
            version: self.version(&chart.version, attempt),
            verified: None,
        };
        self.provide(plan, attempt, |version, attempt| {
            let Attempt { folder, deadline, .. } = attempt;
            if let Some(Node::File(file) | Node::Executable(file)) =
                source.get(&place).filter(|_| !self.spec.is_packaged())
            {
                let blob = Blob::copy(file.open(), "the chart", MOST_MIB_PACKED, folder)?;
                return Ok((
                    Package::of_tarball(blob, MOST_MIB_UNPACKED, folder, deadline)?,
                    Vec::new(),
                ));
            }
            if is_folder {
                dependencies::complete(&mut chart, (source, &place), logins, &mut store, attempt)?;
            }
            self.package(source, chart, version, attempt)
        })
    }

    /// As Flux gives it, so that a takeover upgrades no release.
    fn version(&self, own: &str, attempt: &Attempt) -> String {
        let by_revision = matches!(self.origin, Origin::Files(_))
            && self.spec.reconcile_strategy == Some(Strategy::Revision);
        let revision = self.upstream.as_ref().filter(|_| by_revision).map(|it| &it.status.revision);
        let digits =
            revision.and_then(|it| it.rsplit([':', '/']).next()?.get(..DIGITS)).map(String::from);
        let generation = (!self.spec.values_files.is_empty())
            .then(|| attempt.source.meta.generation.to_string());
        with_metadata(own, &Vec::from_iter(digits.into_iter().chain(generation)).join("."))
    }

    /// A chart that has changed and kept its version is not built again.
    fn provide(
        &self,
        Plan { name, version, verified }: Plan,
        attempt: &mut Attempt,
        build: impl FnOnce(&str, &Attempt) -> Result<Built, Fault>,
    ) -> Result<Fetched, Fault> {
        let is_same_chart =
            |observed: &Observed| observed.observed_chart_name.as_ref() == Some(&name);
        if let Some(artifact) = self.wanted.pinned() {
            let (package, _) = build(&artifact.revision, attempt)?;
            let is_as_before =
                version == artifact.revision && is_same_chart(&attempt.source.status.observed);
            self.wanted
                .require(|artifact| is_as_before || artifact.digest == package.blob.digest)?;
            return Ok(attempt.keep_stored(artifact, package));
        }
        let (origin, signers) = verified.unzip();
        let origin = origin.unwrap_or_default();
        let mut fetched = match attempt
            .current(&version, &origin)
            .filter(|it| is_same_chart(&it.observed))
        {
            Some(current) => current,
            None => {
                let (package, used) = build(&version, attempt)?;
                let observed = Observed {
                    observed_chart_name: Some(name),
                    observed_values_files: Some(used)
                        .filter(|it| self.spec.ignore_missing_values_files && !it.is_empty()),
                    ..Observed::default()
                };
                attempt.keep(Made { revision: version, origin, package, metadata: None, observed })
            }
        };
        fetched.observed.observed_source_artifact_revision =
            self.upstream.as_ref().map(|it| it.status.revision.clone());
        Ok(Fetched { signers, ..fetched })
    }

    /// The paths of the values files start at `root`.
    fn package(
        &self,
        root: &Files,
        mut chart: Chart,
        version: &str,
        attempt: &Attempt,
    ) -> Result<Built, Fault> {
        let Attempt { folder, deadline, .. } = attempt;
        let (mut values, mut used, mut store) =
            (Values::default(), Vec::new(), Store::temporary(folder)?);
        for name in &self.spec.values_files {
            let wrong = |why: String| {
                Cause::ChartValues.because(format!("spec.valuesFiles: {name:?}: {why}"))
            };
            match root
                .load(&path::join("", name), values::MOST_MIB)
                .map_err(|it| wrong(it.to_string()))?
            {
                Some(file) => values.add(&file).map_err(wrong)?,
                None if self.spec.ignore_missing_values_files => continue,
                None => return Err(wrong("there is no such file".into())),
            }
            used.push(name.clone());
        }
        if !values.is_empty() {
            chart
                .files
                .insert("values.yaml", store.write_file(values.into_yaml().as_bytes(), deadline)?);
        }
        chart.set_version(version, &mut store, deadline).map_err(unusable)?;
        Ok((Package::of_files(&chart.into_package(), folder, deadline)?, used))
    }
}

impl Fetcher for ChartFetcher {
    fn fetch(&self, attempt: &mut Attempt) -> Result<Fetched, Fault> {
        match &self.origin {
            Origin::Repository(repository, signers) => {
                self.fetch_from_repository(repository, signers.as_ref(), attempt)
            }
            Origin::Files(logins) => {
                let files = self
                    .upstream
                    .as_ref()
                    .map_or(Err("it has no artifact".into()), |it| it.files());
                self.fetch_from_files(
                    files.map_err(|why| Cause::Upstream.because(why).within(FIELD))?,
                    logins,
                    attempt,
                )
            }
        }
    }
}
