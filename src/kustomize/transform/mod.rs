//! The builtin transformers, run from a kustomization's fields or from their own configurations.

mod affix;
mod embedded;
mod images;
mod items;
mod json_patch;
pub mod links;
mod merge;
mod metadata;
mod namespace;
mod patch;
mod replacements;
mod replicas;
mod value_add;

use std::rc::Rc;
use std::slice;

use serde::Deserialize;

use super::config::Config;
use super::error::invalid;
use super::field_spec::FieldSpec;
use super::files::Place;
use super::gather::Visit;
use super::index::Indexed;
use super::kustomization::{Layer, Pairs};
use super::origin::Origin;
use super::resource::Resource;
use super::{Budget, Result, hash, plugins};
use crate::manifest::Digest;
use affix::Affix;
use namespace::Namespace;

pub use images::Image;
pub use merge::merge_values;
pub use metadata::{Labels, set_pairs};
pub use patch::Patch;
pub use replacements::Replacement;
pub use replicas::Replicas;

/// The memory that the note of one transformer takes.
const ORIGIN: usize = 1024;

/// Runs the transformers of one kustomization over what it has gathered.
struct Runner<'a> {
    visit: &'a Visit<'a>,
    resources: Indexed<'a>,
}

pub fn run(visit: &Visit<'_>, config: &Config, resources: &mut Vec<Resource>) -> Result<()> {
    let Layer { spec, folder, .. } = visit.layer;
    let mut runner = Runner { visit, resources: Indexed::new(resources) };
    runner.patches_and_names(config)?;
    runner.labels_and_annotations(config)?;
    runner.values(config)?;
    let resources = &mut runner.resources;
    plugins::each(visit, "transformers", &spec.transformers, &mut |plugin| {
        run_plugin(plugin, folder, resources)?;
        record(Origin::of_plugin(plugin), resources, folder.session.budget)
    })?;
    let resources = resources.all();
    plugins::each(visit, "validators", &spec.validators, &mut |plugin| {
        validate(plugin, folder, resources)
    })
}

fn given(text: &String) -> &[String] {
    if text.is_empty() { &[] } else { slice::from_ref(text) }
}

impl Runner<'_> {
    /// Runs a transformer once for each entry of a field.
    fn each<T>(
        &mut self,
        field: &str,
        kind: &str,
        entries: &[T],
        transform: impl Fn(&T, &mut Indexed<'_>) -> Result<()>,
    ) -> Result<()> {
        self.visit.layer.each(field, entries, |entry| {
            transform(entry, &mut self.resources)?;
            record(
                self.visit.origin_of_builtin(kind),
                &mut self.resources,
                self.visit.layer.folder.session.budget,
            )
        })
    }

    /// Runs one transformer that takes all the entries of a field.
    fn all<T>(
        &mut self,
        field: &str,
        kind: &str,
        entries: &[T],
        transform: impl Fn(&T, &mut Indexed<'_>) -> Result<()>,
    ) -> Result<()> {
        self.visit.layer.each(field, entries, |entry| transform(entry, &mut self.resources))?;
        let transformer = self.visit.origin_of_builtin(kind).filter(|_| !entries.is_empty());
        record(transformer, &mut self.resources, self.visit.layer.folder.session.budget)
    }

    fn patches_and_names(&mut self, config: &Config) -> Result<()> {
        let Layer { spec, folder, .. } = self.visit.layer;

        self.all(
            "patchesStrategicMerge",
            "PatchStrategicMergeTransformer",
            &spec.patches_strategic_merge,
            |entry, all| patch::legacy_merge(entry, folder, all),
        )?;
        self.each("patches", "PatchTransformer", &spec.patches, |patch, all| {
            patch.apply(folder, all)
        })?;
        self.each("namespace", "NamespaceTransformer", given(&spec.namespace), |name, all| {
            Namespace::named(name).apply(&config.namespace, all.all(), folder.session)
        })?;
        self.each("namePrefix", "PrefixTransformer", given(&spec.name_prefix), |text, all| {
            Affix::Prefix.apply(text, &config.name_prefix, all.all(), folder.session)
        })?;
        self.each("nameSuffix", "SuffixTransformer", given(&spec.name_suffix), |text, all| {
            Affix::Suffix.apply(text, &config.name_suffix, all.all(), folder.session)
        })
    }

    fn labels_and_annotations(&mut self, config: &Config) -> Result<()> {
        let Layer { spec, folder, .. } = self.visit.layer;
        let set = |pairs: &Pairs, specs: &[FieldSpec], all: &mut Indexed<'_>| {
            set_pairs(pairs, specs, all.all(), folder.session)
        };
        self.each("labels", "LabelTransformer", &spec.labels, |labels, all| {
            set(&labels.pairs, &labels.field_specs(config)?, all)
        })?;
        if !spec.labels.is_empty() || !spec.common_labels.is_empty() {
            self.each("commonLabels", "LabelTransformer", &[&spec.common_labels], |pairs, all| {
                set(pairs, &config.common_labels, all)
            })?;
        }
        if !spec.common_annotations.is_empty() {
            self.each(
                "commonAnnotations",
                "AnnotationsTransformer",
                &[&spec.common_annotations],
                |pairs, all| set(pairs, &config.common_annotations, all),
            )?;
        }
        Ok(())
    }

    fn values(&mut self, config: &Config) -> Result<()> {
        let Layer { spec, folder, .. } = self.visit.layer;
        self.each(
            "patchesJson6902",
            "PatchJson6902Transformer",
            &spec.patches_json6902,
            |patch, all| patch.apply_legacy_json(folder, all),
        )?;
        self.each("replicas", "ReplicaCountTransformer", &spec.replicas, |replicas, all| {
            replicas.apply(&config.replicas, all, folder.session.budget)
        })?;
        for (field, images) in [("images", &spec.images), ("imageTags", &spec.image_tags)] {
            self.each(field, "ImageTagTransformer", images, |image, all| {
                image.apply(&config.images, all, folder.session.budget)
            })?;
        }
        self.all(
            "replacements",
            "ReplacementTransformer",
            &spec.replacements,
            |replacement, all| replacement.apply(folder, all),
        )
    }
}

fn record(transformer: Option<Origin>, resources: &mut Indexed<'_>, budget: &Budget) -> Result<()> {
    let Some(transformer) = transformer.map(Rc::new) else { return Ok(()) };
    let resources = resources.all();
    budget.spend(ORIGIN + resources.len() * 4 * size_of::<Rc<Origin>>())?;
    for resource in resources {
        // kustomize notes the transformer by writing all the annotations anew.
        resource.stringify("annotations");
        resource.ensure_annotations();
        let history = &mut resource.history;
        match history.origin {
            None => history.origin = Some(transformer.clone()),
            Some(_) => history.transformers.push(transformer.clone()),
        }
    }
    Ok(())
}

/// The settings of the plugins that have no type of their own.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    field_specs: Option<Vec<FieldSpec>>,
    annotations: Pairs,
    labels: Pairs,
    prefix: String,
    suffix: String,
    image_tag: Image,
    replica: Replicas,
    replacements: Vec<Replacement>,
    paths: Vec<String>,
    patches: String,
    json_op: String,
}

fn run_plugin(plugin: &Resource, folder: &Place<'_>, all: &mut Indexed<'_>) -> Result<()> {
    let settings: Settings = plugins::settings(plugin)?;
    let specs = settings.field_specs.as_deref().unwrap_or_default();
    let affix = |affix: Affix, text, all: &mut Indexed<'_>| match settings.field_specs {
        None => Err(invalid!("fieldSpecs is required")),
        Some(_) => affix.apply(text, specs, all.all(), folder.session),
    };
    match plugin.kind() {
        "AnnotationsTransformer" => {
            set_pairs(&settings.annotations, specs, all.all(), folder.session)
        }
        "LabelTransformer" => set_pairs(&settings.labels, specs, all.all(), folder.session),
        "HashTransformer" => hash::add_hashes(all.all(), folder.session),
        "ImageTagTransformer" => settings.image_tag.apply(specs, all, folder.session.budget),
        "NamespaceTransformer" => {
            Namespace { name: plugin.namespace().to_owned(), ..plugins::settings(plugin)? }.apply(
                specs,
                all.all(),
                folder.session,
            )
        }
        "PatchTransformer" => plugins::settings::<Patch>(plugin)?.apply(folder, all),
        "PatchJson6902Transformer" => {
            Patch { patch: settings.json_op, ..plugins::settings(plugin)? }
                .apply_legacy_json(folder, all)
        }
        "PatchStrategicMergeTransformer"
            if settings.paths.is_empty() && settings.patches.is_empty() =>
        {
            Err(invalid!("paths or patches is required"))
        }
        "PatchStrategicMergeTransformer" => settings
            .paths
            .iter()
            .chain(given(&settings.patches))
            .try_for_each(|entry| patch::legacy_merge(entry, folder, all)),
        "PrefixTransformer" => affix(Affix::Prefix, &settings.prefix, all),
        "SuffixTransformer" => affix(Affix::Suffix, &settings.suffix, all),
        "PrefixSuffixTransformer" => affix(Affix::Prefix, &settings.prefix, all)
            .and_then(|()| affix(Affix::Suffix, &settings.suffix, all)),
        "ReplacementTransformer" => {
            settings.replacements.iter().try_for_each(|it| it.apply(folder, all))
        }
        "ReplicaCountTransformer" => settings.replica.apply(specs, all, folder.session.budget),
        "ValueAddTransformer" => {
            plugins::settings::<value_add::ValueAdd>(plugin)?.apply(folder, all.all())
        }
        kind => Err(invalid!("there is no builtin transformer {kind}")),
    }
}

/// A validator is a transformer that may add the label `validated-by`, and change nothing else.
fn validate(plugin: &Resource, folder: &Place<'_>, resources: &mut Vec<Resource>) -> Result<()> {
    let content = |resource: &Resource| {
        let mut copy = resource.clone();
        copy.metadata_mut()
            .and_then(|metadata| metadata.get_mut("labels")?.as_map_mut()?.remove("validated-by"));
        copy.stringify("labels");
        resource.make_room(folder.session.budget)?;
        Ok(Digest::of(copy.into_json()?.to_string()))
    };
    let before = resources.iter().map(content).collect::<Result<Vec<_>>>()?;
    let mut resources = Indexed::new(resources);
    run_plugin(plugin, folder, &mut resources)?;
    let after = resources.all().iter().map(content).collect::<Result<Vec<_>>>()?;
    if before == after { Ok(()) } else { Err(invalid!("a validator must not change the objects")) }
}
