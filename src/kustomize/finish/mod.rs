//! What happens once, at the root: hashes, name references, vars, local objects, order.

mod references;
mod sort;
mod vars;

use super::Result;
use super::config::Config;
use super::field_spec::FieldSpec;
use super::gather::Gathered;
use super::hash::add_hashes;
use super::kustomization::{Layer, Pairs};
use super::resource::{self, Resource};
use super::transform::set_pairs;
use crate::manifest::yaml::Node;

pub use sort::{KindOrder, SortOptions};
pub use vars::Var;

const LOCAL_CONFIG: &str = "config.kubernetes.io/local-config";
const ORIGIN: &str = "config.kubernetes.io/origin";
const TRANSFORMATIONS: &str = "alpha.config.kubernetes.io/transformations";
/// The release of kustomize that a build is equal to.
const MANAGER: &str = "kustomize-v5.8.1";

/// What kustomize and kpt use for their own bookkeeping, and take off whatever they print.
fn is_internal(annotation: &str) -> bool {
    let internal = "previousKinds previousNames previousNamespaces prefixes suffixes refBy \
        allowNameChange allowKindChange generatorBehavior needsHashSuffix path index seqindent id \
        annotations-migration-resource-id helm-generated";
    let others = [
        "config.kubernetes.io/path",
        "config.kubernetes.io/index",
        "config.k8s.io/id",
        ORIGIN,
        TRANSFORMATIONS,
    ];
    match annotation.strip_prefix("internal.config.kubernetes.io/") {
        Some(name) => internal.split(' ').any(|known| known == name),
        None => others.contains(&annotation),
    }
}

pub fn run(root: &Layer<'_>, gathered: Gathered) -> Result<Vec<Resource>> {
    let Gathered { mut resources, config, vars } = gathered;
    let (session, config) = (root.folder.session, config.unwrap_or_else(Config::standard));
    let schema = &session.schema.borrow();
    let wants = |option: &str| root.spec.build_metadata.iter().any(|given| given == option);

    add_hashes(&mut resources, session)?;
    references::follow(&mut resources, &config.name_reference, session)?;
    vars::expand(&mut resources, vars.values(), &config.var_reference, session)?;
    for resource in &mut resources {
        super::hook_name::begin(resource)
            .and_then(|()| resource.validate())
            .map_err(|error| resource.place(error))?;
    }
    let is_local = |it: &mut Resource| {
        it.meta("annotations", LOCAL_CONFIG).is_some_and(|local| local != "false")
    };
    // It is in no result, and still takes its id from every other object.
    if resources.extract_if(.., is_local).count() > 0 {
        session.note_transformed();
    }
    resource::require_unique(&resources, schema)?;
    sort::apply(&mut resources, root.spec.sort_options.as_ref())
        .map_err(|error| root.blame("sortOptions", 0, error))?;
    if wants("managedByLabel") {
        let label = Pairs::from([("app.kubernetes.io/managed-by".to_owned(), MANAGER.to_owned())]);
        set_pairs(&label, &[FieldSpec::creating("metadata/labels")], &mut resources, session)?;
    }
    let (origins, transformers) = (wants("originAnnotations"), wants("transformerAnnotations"));
    for resource in &mut resources {
        let history = &resource.history;
        let origin =
            history.origin.iter().filter(|_| origins).map(|origin| origin.to_yaml()).collect();
        let transformers = history
            .transformers
            .iter()
            .filter(|_| transformers)
            .map(|it| it.to_yaml_item())
            .collect();
        let added: [(_, String); 2] = [(ORIGIN, origin), (TRANSFORMATIONS, transformers)];
        session.budget.spend(added.iter().map(|(_, text)| text.len()).sum())?;
        annotate(resource, added);
    }
    Ok(resources)
}

fn annotate(resource: &mut Resource, added: [(&str, String); 2]) {
    resource.ensure_annotations();
    if let Some(annotations) =
        resource.metadata_mut().and_then(|metadata| metadata.get_mut("annotations")?.as_map_mut())
    {
        annotations.entries.retain(|(key, _)| !is_internal(&key.text));
        added
            .into_iter()
            .filter(|(_, text)| !text.is_empty())
            .for_each(|(key, text)| annotations.push(key, Node::string(text)));
    }
    resource.stringify("annotations");
}
