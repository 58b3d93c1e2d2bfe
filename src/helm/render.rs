//! Having `helm` render a chart for a release. It writes nothing to any cluster: holdfast applies
//! the result, and stores the record.

use std::fs::File;
use std::io::BufWriter;
use std::sync::Arc;

use serde_json::{Value, json};

use super::package::{Contents, Parts, Place};
use super::program::{Error, Helm};
use super::record::Record;
use crate::manifest::{NamespacedName, yaml};
use crate::tree::Tree;

/// A chart with its values, under the name and namespace of a release.
#[derive(Clone)]
pub struct Chart {
    pub tree: Arc<dyn Tree>,
    pub place: Place,
    /// In place of its own.
    pub version: String,
    pub release: NamespacedName,
    pub values: Value,
    /// Arguments of `--set`. From a file, a whole number would reach the templates as a float.
    pub integers: Vec<String>,
}

/// What the chart is told of its release.
#[derive(Clone)]
pub enum Past {
    None,
    Revision(u64),
    /// Its values are to be kept.
    Record(Box<Record>),
}

/// A chart in a scratch folder, ready to be rendered.
pub struct Packed {
    helm: Helm,
    chart: Chart,
    checks_schema: bool,
    pub contents: Contents,
}

impl Packed {
    pub fn new(helm: Helm, chart: Chart, checks_schema: bool) -> Result<Self, Error> {
        helm.write("values.yaml", yaml::print([&chart.values]).as_bytes())?;
        let mut packed = Self { helm, chart, checks_schema, contents: Contents::default() };
        packed.contents = packed.pack("chart.tgz", Parts::All)?;
        match packed.contents.schema_fault.take().filter(|_| checks_schema) {
            Some(fault) => Err(Error::Chart(format!(
                "{fault}: set disableSchemaValidation in spec.install and spec.upgrade"
            ))),
            None => Ok(packed),
        }
    }

    /// The record of the next revision. `server` answers `lookup` and `.Capabilities`.
    pub fn render(&self, past: &Past, server: Option<&str>) -> Result<Record, Error> {
        let NamespacedName { namespace, name } = &self.chart.release;
        let (mut last, arguments): (_, &[_]) = match past {
            Past::None => (Value::Null, &["install"]),
            Past::Revision(number) => (
                json!({"version": number, "chart": {"metadata": {}}}),
                &["upgrade", "--reset-values"],
            ),
            Past::Record(record) => (json!(record), &["upgrade", "--reuse-values"]),
        };
        if let Value::Object(fields) = &mut last {
            // Whatever its real status, helm is to go on from it.
            let own = [
                ("name", json!(name)),
                ("namespace", json!(namespace)),
                ("info", json!({"status": "deployed"})),
            ];
            fields.extend(own.map(|(key, value)| (key.into(), value)));
        }
        let dry_run = if server.is_some() { "--dry-run=server" } else { "--dry-run=client" };
        let arguments = [arguments, &[dry_run, "--output=json"]].concat();
        let output = self.run(&arguments, "chart.tgz", last, server, self.checks_schema)?;
        serde_json::from_slice(&output)
            .map_err(|_| Error::Chart("helm's output is not a release: use Helm 4".into()))
    }

    /// Whether it would render in a cluster that served these `GROUP/VERSION[/KIND]` too.
    pub fn renders_with(&self, kinds: &[String], server: Option<&str>) -> bool {
        let flags = Vec::from_iter(kinds.iter().map(|kind| format!("--api-versions={kind}")));
        let arguments =
            Vec::from_iter(["template"].into_iter().chain(flags.iter().map(String::as_str)));
        self.run(&arguments, "chart.tgz", Value::Null, server, self.checks_schema).is_ok()
    }

    /// The files in the `crds` folders of the chart and of its enabled subcharts.
    pub fn crds(&self) -> Result<String, Error> {
        self.pack("crds.tgz", Parts::WithoutTemplates)?;

        let output =
            self.run(&["template", "--include-crds"], "crds.tgz", Value::Null, None, false)?;
        Ok(String::from_utf8_lossy(&output).into_owned())
    }

    fn pack(&self, file: &str, parts: Parts) -> Result<Contents, Error> {
        let (Chart { tree, place, version, .. }, file) =
            (&self.chart, File::create(self.helm.path(file))?);
        place
            .pack(&**tree, version, parts, BufWriter::new(file))
            .map_err(|error| Error::Chart(error.to_string()))
    }

    fn run(
        &self,
        command: &[&str],
        file: &str,
        last: Value,
        server: Option<&str>,
        checks_schema: bool,
    ) -> Result<Vec<u8>, Error> {
        let Chart { release, integers, .. } = &self.chart;
        let mut arguments = Vec::from_iter(command.iter().map(|it| it.to_string()));
        arguments
            .extend([format!("--namespace={}", release.namespace), "--values=values.yaml".into()]);
        arguments.extend(integers.iter().map(|it| format!("--set={it}")));
        arguments.extend((!checks_schema).then(|| "--skip-schema-validation".into()));
        let releases = Value::from_iter(Some(last).filter(|it| !it.is_null()));
        self.helm.run_on_chart(arguments, [&release.name, file], &releases, server)
    }
}
