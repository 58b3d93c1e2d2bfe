//! What Flux does around kustomize: it edits the root kustomization, then decrypts, substitutes
//! and adds common metadata to each object.

use serde::Serialize;
use serde_json::Value;

use super::error::{Problem, invalid};
use super::files::Session;
use super::kustomization::Layer;
use super::remote::Base;
use super::resource::Resource;
use super::settings::BuildMetadata;
use super::transform::{Image, Patch};
use super::{Result, Settings, Substitution, root};
use crate::manifest::Manifest;

/// Several objects are in memory while they are applied. No API server takes one near this size.
const MAX_OBJECT_MIB: usize = 32;

/// Everything about a Kustomization that decides what it builds.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Recipe {
    pub path: String,
    pub settings: Settings,
    /// `None` when no substitution is to run.
    pub substitution: Option<Substitution>,
}

impl Recipe {
    pub(super) fn run<'a, T>(
        &self,
        session: &'a Session<'a>,
        pack: impl FnMut(Manifest) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.substitution.as_ref().map(Substitution::validate).transpose()?;
        let path = self.path.trim_start_matches('/');
        let mut layer = root::open(session, path)?;
        edit(&mut layer, &self.settings)?;
        let others = Settings { common_metadata: None, ..self.settings.clone() };
        if others != Settings::default() || !layer.spec.build_metadata.is_empty() {
            session.note_transformed();
        }
        self.run_layer(&layer, pack)
    }

    pub(super) fn run_layer<T>(
        &self,
        layer: &Layer<'_>,
        mut pack: impl FnMut(Manifest) -> Result<T>,
    ) -> Result<Vec<T>> {
        let session = layer.folder.session;
        let finish = |resource| {
            session.note_result(&resource);
            pack(self.post_build(session, resource)?)
        };
        root::run(layer)?.into_iter().map(finish).collect()
    }

    fn post_build(&self, session: &Session<'_>, mut resource: Resource) -> Result<Manifest> {
        let disabled = |step: &str| {
            let key = format!("kustomize.toolkit.fluxcd.io/{step}");
            ["labels", "annotations"].iter().any(|field| {
                resource
                    .meta(field, &key)
                    .is_some_and(|value| value.eq_ignore_ascii_case("disabled"))
            })
        };
        let decryptor = session.outside.decryptor().filter(|_| !disabled("decrypt"));
        let substitution = self.substitution.as_ref().filter(|_| !disabled("substitute"));
        let (subject, stays_encrypted) = (resource.to_string(), disabled("decrypt"));
        if resource.make_room(session.budget)?.bytes_as_json > MAX_OBJECT_MIB << 20 {
            return Err(resource
                .blame(Problem::Limit(MAX_OBJECT_MIB, "MiB of memory for one object").into()));
        }
        let mut object = resource.take_json()?;
        let finish = || {
            decryptor
                .map(|keys| keys.object(&mut object, session.budget))
                .transpose()
                .map_err(Problem::Outside)?;
            substitution.map(|variables| variables.apply(&mut object, session)).transpose()?;
            self.settings.common_metadata.iter().for_each(|common| common.add_to(&mut object));
            if !stays_encrypted {
                refuse_encrypted(&object)?;
            }
            super::hook_name::finish(&mut object);
            Manifest::new(object).map_err(|error| invalid!("{error}"))
        };
        finish().map_err(|error| resource.place(error.about(subject)))
    }
}

/// Applying it would put the ciphertext in the place of a working Secret.
fn refuse_encrypted(object: &Value) -> Result<()> {
    if object["kind"] == "Secret" && object["apiVersion"] == "v1" && !object["sops"].is_null() {
        return Err(invalid!("it is encrypted with SOPS, and no decryption is configured"));
    }
    Ok(())
}

fn edit(layer: &mut Layer<'_>, settings: &Settings) -> Result<()> {
    let Layer { spec, folder, .. } = layer;
    for (field, value) in [
        (&mut spec.namespace, &settings.target_namespace),
        (&mut spec.name_prefix, &settings.name_prefix),
        (&mut spec.name_suffix, &settings.name_suffix),
    ] {
        if let Some(value) = value.as_ref().filter(|value| !value.is_empty()) {
            field.clone_from(value);
        }
    }
    let patches = settings.patches.iter();
    spec.patches.extend(patches.map(|it| Patch {
        patch: it.patch.clone(),
        target: it.target.clone(),
        ..Patch::default()
    }));
    for component in &settings.components {
        if component.starts_with('/') || Base::parse(component).is_some() {
            return Err(invalid!(
                "the component {component} must be a relative path within the source"
            ));
        }
        if !settings.ignore_missing_components || folder.find(component)?.is_some() {
            spec.components.push(component.clone());
        }
    }
    for image in &settings.images {
        let [new_name, new_tag, digest] = [&image.new_name, &image.new_tag, &image.digest]
            .map(|part| part.clone().unwrap_or_default());
        let image = Image {
            name: image.name.clone(),
            new_name,
            new_tag,
            digest,
            tag_suffix: String::new(),
        };
        match spec.images.iter_mut().find(|own| own.name == image.name) {
            Some(own) => {
                if !image.new_name.is_empty() {
                    own.new_name = image.new_name;
                }
                if !image.new_tag.is_empty() || !image.digest.is_empty() {
                    (own.new_tag, own.digest) = (image.new_tag, image.digest);
                }
            }
            None => spec.images.push(image),
        }
    }
    // Flux sets this so that kustomize does not call the file empty, and it shows on the objects.
    if spec.resources.is_empty() {
        spec.build_metadata = vec!["originAnnotations".to_owned()];
    }
    if !settings.build_metadata.is_empty() {
        let name = |option: &BuildMetadata| match option {
            BuildMetadata::OriginAnnotations => "originAnnotations".to_owned(),
            BuildMetadata::TransformerAnnotations => "transformerAnnotations".to_owned(),
        };
        spec.build_metadata = settings.build_metadata.iter().map(name).collect();
    }
    Ok(())
}
