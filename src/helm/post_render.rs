//! What a HelmRelease does to the output of its chart, before that is stored.

use serde_json::Value;

use super::manifest::{self, Document};
use super::record::Record;
use crate::api::helm_release::{Kustomize, PostRenderStrategy, Spec};
use crate::changeset::hooks::is_helm_hook;
use crate::changeset::{Owner, body};
use crate::cluster::Catalog;
use crate::kustomize::{self, Budget, Outside, Recipe, Settings};
use crate::manifest::{Manifest, ObjectId, yaml};
use crate::tree::Memory;

/// Carries the path of an object's template through kustomize.
const TEMPLATE: &str = "holdfast.dev/template";

pub struct PostRender<'a> {
    pub spec: &'a Spec,
    pub owner: &'a Owner,
    /// Tells which kinds have no namespace, where there is a cluster.
    pub catalog: Option<&'a Catalog>,
    pub outside: &'a dyn Outside,
    pub budget: &'a Budget,
}

impl PostRender<'_> {
    /// Namespaces are written out: without them, a rollback by Helm would put the objects beside
    /// the records.
    pub fn run(&self, record: &mut Record) -> Result<(), String> {
        let mut documents = Vec::new();
        manifest::read_record(record, self.budget, |document| {
            documents.push(document);
            Ok(())
        })?;
        let strategy = self.spec.post_render_strategy.unwrap_or_default();
        let (hooks, objects): (Vec<_>, Vec<_>) = documents.into_iter().partition(|it| {
            strategy != PostRenderStrategy::Combined
                && is_helm_hook(&it.manifest.value()["metadata"])
        });
        let hooks =
            if strategy == PostRenderStrategy::NoHooks { hooks } else { self.change(hooks)? };
        let is_cluster_scoped = |id: &ObjectId| {
            self.catalog.is_some_and(|all| {
                all.find(&id.group, &id.kind, None).is_ok_and(|it| !it.namespaced)
            })
        };
        let placed = self.change(objects)?.into_iter().chain(hooks).map(
            |Document { template, manifest }| {
                document(
                    template,
                    manifest::in_namespace(manifest, &record.namespace, is_cluster_scoped),
                )
            },
        );
        let placed = placed.collect::<Result<_, _>>()?;
        manifest::write(record, placed);
        Ok(())
    }

    fn change(&self, mut documents: Vec<Document>) -> Result<Vec<Document>, String> {
        for (index, renderer) in self.spec.post_renderers.iter().enumerate() {
            if let Some(settings) = renderer.kustomize.as_ref().filter(|_| !documents.is_empty()) {
                documents = self
                    .kustomize(settings, documents)
                    .map_err(|why| format!("spec.postRenderers[{index}]: {why}"))?;
            }
        }
        let finish = |Document { template, manifest }| {
            let mut object = manifest.into_value();
            self.spec.common_metadata.iter().for_each(|common| common.add_to(&mut object));
            body::set_owner(&mut object, self.owner);
            document(template, object)
        };
        documents.into_iter().map(finish).collect()
    }

    fn kustomize(
        &self,
        Kustomize { patches, images }: &Kustomize,
        documents: Vec<Document>,
    ) -> Result<Vec<Document>, String> {
        let marked = documents.into_iter().map(|Document { template, manifest }| {
            let mut object = manifest.into_value();
            body::set(&mut object, &["metadata", "annotations", TEMPLATE], template.into());
            object
        });
        let files = [
            ("kustomization.yaml", "resources: [chart.yaml]".to_owned()),
            ("chart.yaml", yaml::print(&Vec::from_iter(marked))),
        ];
        let settings =
            Settings { patches: patches.clone(), images: images.clone(), ..Settings::default() };
        let recipe = Recipe { settings, ..Recipe::default() };
        let built = kustomize::build(&Memory::new(files), &recipe, self.outside, self.budget, Ok);
        let unmark = |manifest: Manifest| {
            let template = manifest.annotation(TEMPLATE).unwrap_or("a post-renderer").to_owned();
            let mut object = manifest.into_value();
            let is_alone = object["metadata"]["annotations"]
                .as_object()
                .is_some_and(|all| all.keys().all(|it| it == TEMPLATE));
            let path = ["metadata", "annotations", TEMPLATE].map(String::from);
            body::remove(&mut object, &path[..if is_alone { 2 } else { 3 }]);
            document(template, object)
        };
        built.result.map_err(|error| error.to_string())?.into_iter().map(unmark).collect()
    }
}

fn document(template: String, object: Value) -> Result<Document, String> {
    let manifest = Manifest::new(object).map_err(|error| format!("{template}: {error}"))?;
    Ok(Document { template, manifest })
}
