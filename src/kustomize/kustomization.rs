//! The kustomization file.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::de::Rigor;
use super::error::invalid;
use super::files::Place;
use super::finish::{SortOptions, Var};
use super::generate::{Chart, Data, DataOptions, HelmGlobals, LegacyChart};
use super::transform::{Image, Labels, Patch, Replacement, Replicas};
use super::{Error, Result, de};
use crate::manifest::yaml::Node;

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

pub type Pairs = BTreeMap<String, String>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Kustomization {
    api_version: String,
    pub kind: Kind,
    #[serde(rename = "metadata")]
    _metadata: Metadata,
    pub openapi: Pairs,
    pub resources: Vec<String>,
    pub bases: Vec<String>,
    pub components: Vec<String>,
    pub configurations: Vec<String>,
    pub crds: Vec<String>,
    pub config_map_generator: Vec<Data>,
    pub secret_generator: Vec<Data>,
    pub generator_options: DataOptions,
    pub helm_globals: HelmGlobals,
    pub helm_charts: Vec<Chart>,
    pub helm_chart_inflation_generator: Vec<LegacyChart>,
    pub generators: Vec<String>,
    pub patches_strategic_merge: Vec<String>,
    pub patches: Vec<Patch>,
    pub namespace: String,
    pub name_prefix: String,
    pub name_suffix: String,
    pub labels: Vec<Labels>,
    pub common_labels: Pairs,
    pub common_annotations: Pairs,
    pub patches_json6902: Vec<Patch>,
    pub replicas: Vec<Replicas>,
    pub images: Vec<Image>,
    pub image_tags: Vec<Image>,
    pub replacements: Vec<Replacement>,
    pub transformers: Vec<String>,
    pub validators: Vec<String>,
    pub vars: Vec<Var>,
    pub sort_options: Option<SortOptions>,
    pub build_metadata: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum Kind {
    #[default]
    #[serde(alias = "")]
    Kustomization,
    Component,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    #[serde(rename = "name")]
    _name: String,
    #[serde(rename = "namespace")]
    _namespace: String,
    #[serde(rename = "labels")]
    _labels: Pairs,
    #[serde(rename = "annotations")]
    _annotations: Pairs,
}

/// A kustomization, and where it stands.
pub struct Layer<'a> {
    pub folder: Place<'a>,
    pub spec: Kustomization,
    /// The file and what it holds, unless the kustomization was made up for a folder without one.
    written: Option<(Place<'a>, Node)>,
    pub file_name: &'static str,
}

impl<'a> Layer<'a> {
    pub fn made_up(folder: Place<'a>, resources: Vec<String>) -> Self {
        let spec = Kustomization { resources, ..Default::default() };
        Self { folder, spec, written: None, file_name: FILE_NAMES[0] }
    }

    pub fn file_in(folder: &Place<'a>) -> Result<Option<(&'static str, Place<'a>)>> {
        let mut found = None;
        for name in FILE_NAMES {
            let Some(file) = folder.find(name)?.filter(|file| !file.is_folder()) else { continue };
            if let Some((other, _)) = found.replace((name, file)) {
                return Err(invalid!("{folder} has both {other} and {name}"));
            }
        }
        Ok(found)
    }

    pub fn load(folder: &Place<'a>, rigor: Rigor) -> Result<Option<Box<Self>>> {
        let Some((file_name, file)) = Self::file_in(folder)? else { return Ok(None) };
        let (spec, node) =
            file.load(|node| Ok((Kustomization::read(node, rigor)?, node.clone())))?;
        Ok(Some(Box::new(Self {
            folder: folder.clone(),
            spec,
            written: Some((file, node)),
            file_name,
        })))
    }

    /// kustomize refuses a file that says no more than what kind of file it is.
    pub fn require_content(&self) -> Result<()> {
        let Some((file, node)) = &self.written else { return Ok(()) };
        let mut fields = node.entries().iter().filter(|(_, value)| !value.is_null());
        match fields.any(|(key, _)| !["apiVersion", "kind"].contains(&key.text.as_str())) {
            true => Ok(()),
            false => Err(invalid!("the kustomization is empty").in_file(file)),
        }
    }

    /// Whether its file does no more than name other files and folders.
    pub fn only_lists(&self) -> bool {
        let mut fields = self.written.iter().flat_map(|(_, node)| node.entries());
        fields.all(|(key, _)| {
            ["apiVersion", "kind", "metadata", "resources", "bases"].contains(&key.text.as_str())
        })
    }

    /// Runs `work` for each entry of a field, and points any error at that entry.
    pub fn each<'e, T>(
        &self,
        field: &str,
        entries: &'e [T],
        mut work: impl FnMut(&'e T) -> Result<()>,
    ) -> Result<()> {
        let mut entries = entries.iter().enumerate();
        entries.try_for_each(|(index, entry)| {
            let done = self.folder.session.budget.check().and_then(|()| work(entry));
            done.map_err(|error| self.blame(field, index, error))
        })
    }

    pub fn blame(&self, field: &str, index: usize, error: Error) -> Error {
        let written = self.written.as_ref().and_then(|(file, node)| {
            let (key, value) =
                node.entries().iter().find(|(key, _)| key.text.eq_ignore_ascii_case(field))?;
            let line =
                if let Node::List(list) = value { list.items.get(index)?.line() } else { key.line };
            Some((file, line))
        });
        match written {
            Some((file, line)) => error.on_line(line).in_file(file),
            None if field == "resources" => error,
            None => error.in_file(format_args!("the Kustomization's {field}")),
        }
    }
}

impl Kustomization {
    fn read(node: &Node, rigor: Rigor) -> Result<Self> {
        // A file cut short must not pass for the wish to have no objects.
        if node.is_empty() {
            return Err(invalid!("the kustomization is empty"));
        }
        let spec: Self = de::read(node, rigor)?;
        let expected = match spec.kind {
            Kind::Kustomization => "kustomize.config.k8s.io/v1beta1",
            Kind::Component => "kustomize.config.k8s.io/v1alpha1",
        };
        if !spec.api_version.is_empty() && spec.api_version != expected {
            let line = node.get("apiVersion").map_or(0, Node::line);
            return Err(
                invalid!("the apiVersion of a {:?} must be {expected}", spec.kind).on_line(line)
            );
        }
        Ok(spec)
    }
}
