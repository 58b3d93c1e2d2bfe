//! `helmCharts`: finds a chart and its values, and has Helm render them.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::kustomize::error::{Problem, invalid};
use crate::kustomize::files::Place;
use crate::kustomize::resource::{self, Resource};
use crate::kustomize::transform::merge_values;
use crate::kustomize::{Remote, Render, Result};
use crate::manifest::yaml::{self, Dialect, Node};
use crate::tree::path;

const MAX_FILES: usize = 20_000;

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HelmGlobals {
    chart_home: String,
    config_home: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Chart {
    name: String,
    version: String,
    repo: String,
    release_name: String,
    namespace: String,
    values_file: String,
    additional_values_files: Vec<String>,
    values_inline: Map<String, Value>,
    values_merge: ValuesMerge,
    #[serde(rename = "includeCRDs")]
    include_crds: bool,
    skip_hooks: bool,
    skip_tests: bool,
    api_versions: Vec<String>,
    kube_version: String,
    name_template: String,
    devel: bool,
    /// Not passed on, since Helm would print the values.
    #[serde(rename = "debug")]
    _debug: bool,
}

/// What the inline values do to the values file.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
enum ValuesMerge {
    #[default]
    #[serde(alias = "")]
    Override,
    Merge,
    Replace,
}

/// An entry of `helmChartInflationGenerator`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LegacyChart {
    chart_name: String,
    chart_version: String,
    chart_repo_url: String,
    chart_home: String,
    values: String,
    values_local: Map<String, Value>,
    values_merge: ValuesMerge,
    release_name: String,
    // kustomize accepts the rest and does nothing with them.
    #[serde(rename = "releaseNamespace")]
    _release_namespace: String,
    #[serde(rename = "chartRepoName")]
    _chart_repo_name: String,
    #[serde(rename = "helmBin")]
    _helm_bin: String,
    #[serde(rename = "helmHome")]
    _helm_home: String,
    #[serde(rename = "extraArgs")]
    _extra_args: Vec<String>,
}

impl LegacyChart {
    pub fn modern(&self, globals: &HelmGlobals) -> (Chart, HelmGlobals) {
        let chart = Chart {
            name: self.chart_name.clone(),
            version: self.chart_version.clone(),
            repo: self.chart_repo_url.clone(),
            release_name: self.release_name.clone(),
            values_file: self.values.clone(),
            values_inline: self.values_local.clone(),
            values_merge: self.values_merge,
            ..Chart::default()
        };
        let chart_home =
            if globals.chart_home.is_empty() { &self.chart_home } else { &globals.chart_home };
        (chart, HelmGlobals { chart_home: chart_home.clone(), ..globals.clone() })
    }
}

impl Chart {
    /// `namespace` counts where the chart names none.
    pub fn render(
        &self,
        globals: &HelmGlobals,
        namespace: &str,
        folder: &Place<'_>,
    ) -> Result<Vec<Resource>> {
        let session = folder.session;
        let render = || {
            if !globals.config_home.is_empty() {
                return Err(invalid!(
                    "configHome is not supported: Helm runs with no configuration"
                ));
            }
            let chart = self.locate(globals, folder)?;
            let mut values = vec![self.values(&chart, folder)?];
            for path in &self.additional_values_files {
                values.push(folder.file(path)?.read()?);
            }
            let release_name = Some(self.release_name.clone()).filter(|name| !name.is_empty());
            let request = Render {
                files: files_of(&chart)?,
                values,
                release_name,
                flags: self.flags(namespace),
            };
            let output = session
                .outside
                .render(&request)
                .map_err(|message| session.outside_failed(message))?;
            session.budget.spend(output.len())?;
            let objects = session
                .budget
                .parse(&output, Dialect::Manifest)
                .and_then(|documents| Resource::all_in(documents, "", session.budget));
            let mut objects = objects.map_err(|error| error.in_embedded("Helm's output"))?;
            resource::require_unique(&objects, &session.schema.borrow())?;
            objects.iter_mut().for_each(|object| object.history.from_chart = true);
            Ok(objects)
        };
        render().map_err(|error| error.about(format_args!("the chart {:?}", self.name)))
    }

    /// A copy in the chart home comes before the repository.
    fn locate<'a>(&self, globals: &HelmGlobals, folder: &Place<'a>) -> Result<Place<'a>> {
        let Self { name, version, repo, .. } = self;
        if name.is_empty() {
            return Err(invalid!("a chart needs a name"));
        }
        let home = if globals.chart_home.is_empty() { "charts" } else { &globals.chart_home };
        let local = match version.is_empty() || repo.is_empty() {
            true => format!("{home}/{name}"),
            false => format!("{home}/{name}-{version}/{name}"),
        };
        match folder.find(&local)?.filter(Place::is_folder) {
            Some(chart) => Ok(chart),
            None if repo.is_empty() => {
                Err(invalid!("there is no folder {local}, and no repo to pull from"))
            }
            None => folder.session.fetch(Remote::Chart {
                repository: repo.clone(),
                name: name.clone(),
                version: version.clone(),
                prereleases: self.devel,
            }),
        }
    }

    fn values(&self, chart: &Place<'_>, folder: &Place<'_>) -> Result<Bytes> {
        let file = if self.values_file.is_empty() {
            chart.find("values.yaml")?
        } else {
            Some(folder.file(&self.values_file)?)
        };
        if self.values_inline.is_empty() {
            return file.map_or(Ok(Bytes::new()), |file| file.read());
        }
        let inline = Node::from(Value::Object(self.values_inline.clone()));
        let written = || match &file {
            None => Ok(Node::map()),
            Some(file) => file.load_as(Dialect::Patch, |node| Ok(node.clone())),
        };
        let merged = match self.values_merge {
            ValuesMerge::Replace => inline,
            ValuesMerge::Override => merge_values(written()?, &inline)?,
            ValuesMerge::Merge => merge_values(inline, &written()?)?,
        };
        Ok(yaml::print([&merged.into_json()?]).into())
    }

    fn flags(&self, namespace: &str) -> Vec<String> {
        let namespace = if self.namespace.is_empty() { namespace } else { &self.namespace };
        let valued = [
            ("namespace", namespace),
            ("name-template", &self.name_template),
            ("kube-version", &self.kube_version),
        ];
        let valued = valued
            .into_iter()
            .chain(self.api_versions.iter().map(|version| ("api-versions", version.as_str())));
        let switches = [
            ("include-crds", self.include_crds),
            ("skip-tests", self.skip_tests),
            ("no-hooks", self.skip_hooks),
        ];
        let valued = valued
            .filter(|(_, value)| !value.is_empty())
            .map(|(flag, value)| format!("--{flag}={value}"));
        valued
            .chain(switches.iter().filter(|(_, on)| *on).map(|(flag, _)| format!("--{flag}")))
            .collect()
    }
}

fn files_of(chart: &Place<'_>) -> Result<Vec<(String, Bytes)>> {
    let (mut files, mut left, mut seen) = (Vec::new(), vec![(String::new(), chart.clone())], 0);
    while let Some((prefix, folder)) = left.pop() {
        for (name, _) in folder.list()?.into_iter().filter(|(name, _)| name != ".git") {
            seen += 1;
            match folder.require(&name)? {
                _ if seen > MAX_FILES => {
                    return Err(Problem::Limit(MAX_FILES, "files in a chart").into());
                }
                entry if entry.is_folder() => left.push((path::child(&prefix, &name), entry)),
                entry => files.push((path::child(&prefix, &name), entry.read()?)),
            }
        }
    }
    Ok(files)
}
