//! The charts that a folder depends on and does not hold.

use super::repository::{Repository, chart_in};
use crate::api::source::Spec;
use crate::artifact::{Files, Node, Store};
use crate::helm::chart::{Chart, Dependency, MOST_MIB_PACKED};
use crate::source::cache::Attempt;
use crate::source::inputs::Within;
use crate::source::{Cause, Fault};
use crate::tree::path;
use crate::version::{Range, chart_version_of};

const MOST_DEPENDENCIES: usize = 200;

/// The HelmRepositories of a namespace, by their URLs, each of which lends its login.
pub struct Logins(Vec<(String, Result<Repository, Fault>)>);

impl Logins {
    pub async fn read(within: Within<'_>) -> Result<Self, Fault> {
        let all = within.inputs.helm_repositories(within.namespace).await;
        let all = all.map_err(|error| {
            Cause::Upstream.because(format!("HelmRepositories cannot be listed: {error}"))
        })?;
        let mut logins = Vec::new();
        for source in &all {
            if let Ok(Spec::HelmRepository(spec)) = &source.spec {
                let named =
                    |fault: Fault| fault.within(format!("HelmRepository {}", source.meta.name));
                logins.push((spec.url.clone(), Repository::of(spec, within).await.map_err(named)));
            }
        }
        Ok(Self(logins))
    }

    fn repository(&self, url: &str) -> Result<Repository, Fault> {
        let known = self
            .0
            .iter()
            .find(|(known, _)| known.trim_end_matches('/') == url.trim_end_matches('/'));
        known.map_or_else(|| Repository::anonymous(url), |(_, repository)| repository.clone())
    }
}

/// `chart` is the folder at `place` in `source`.
pub fn complete(
    chart: &mut Chart,
    (source, place): (&Files, &str),
    logins: &Logins,
    store: &mut Store,
    attempt: &Attempt,
) -> Result<(), Fault> {
    let missing = chart.missing_dependencies(store, attempt.deadline);
    let missing = missing.map_err(|error| Cause::ChartDependency.of_reading(error))?;
    if missing.len() > MOST_DEPENDENCIES {
        return Err(Cause::ChartDependency
            .because(format!("it has more than {MOST_DEPENDENCIES} dependencies")));
    }
    for dependency in missing {
        let found = match dependency.repository.strip_prefix("file://") {
            Some(relative) => {
                local(&dependency, source, &path::join(place, relative), store, attempt)
            }
            None => remote(&dependency, logins, attempt),
        };
        let named = |Fault { cause, message }| {
            let cause = if cause == Cause::Postponed { cause } else { Cause::ChartDependency };
            cause.because(format!("the dependency {:?}: {message}", dependency.name))
        };
        chart.add_dependency(found.map_err(named)?);
    }
    Ok(())
}

/// The chart at a clean path, and whether it is a folder.
pub fn chart_at(
    source: &Files,
    place: &str,
    store: &mut Store,
    attempt: &Attempt,
) -> Result<(Chart, bool), Fault> {
    let chart = match source.get(place) {
        Some(Node::Folder(folder)) => Chart::of_folder(&folder).map(|chart| (chart, true)),
        Some(Node::File(file) | Node::Executable(file)) if file.size() > MOST_MIB_PACKED << 20 => {
            Err(crate::net::Error::too_large("the chart", MOST_MIB_PACKED))
        }
        Some(Node::File(file) | Node::Executable(file)) => {
            Chart::of_package(file.open(), store, attempt.deadline).map(|chart| (chart, false))
        }
        _ => return Err(Cause::ChartReference.because(format!("the source has no {place:?}"))),
    };
    chart.map_err(|error| Cause::ChartReference.of_reading(error).within(format!("{place:?}")))
}

fn local(
    dependency: &Dependency,
    source: &Files,
    place: &str,
    store: &mut Store,
    attempt: &Attempt,
) -> Result<Chart, Fault> {
    let ((chart, _), wanted) =
        (chart_at(source, place, store, attempt)?, wanted_version(dependency));
    let range = Range::parse(wanted).zip(chart_version_of(&chart.version));
    match wanted == chart.version || range.is_some_and(|(range, version)| range.contains(&version))
    {
        true => Ok(chart),
        false => Err(Cause::ChartDependency
            .because(format!("{place:?} has the version {}, not {wanted:?}", chart.version))),
    }
}

fn remote(dependency: &Dependency, logins: &Logins, attempt: &Attempt) -> Result<Chart, Fault> {
    let url = &dependency.repository;
    if url.is_empty() {
        return Err(Cause::ChartDependency
            .because("it names no repository, and is not in the folder charts"));
    }
    if url.starts_with('@') || url.starts_with("alias:") {
        return Err(Cause::ChartDependency
            .because("an alias of a repository is not supported: give its URL"));
    }
    let repository = logins.repository(url)?;
    let package = repository.index(attempt)?;
    let index = package.as_ref().and_then(|it| it.content.index());
    let found =
        repository.find((&dependency.name, wanted_version(dependency)), index, None, attempt)?;
    chart_in(&found.pull(attempt)?)
}

fn wanted_version(dependency: &Dependency) -> &str {
    Some(dependency.version.trim()).filter(|version| !version.is_empty()).unwrap_or("*")
}
