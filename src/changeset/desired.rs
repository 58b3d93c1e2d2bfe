use std::sync::Arc;

use compact_str::CompactString;
use serde_json::Value;

use super::hooks::{self, Hook};
use super::normalize::normalize;
use super::unset::omit_unset;
use super::{Markers, OwnerKind};
use crate::manifest::{Digest, Manifest, ObjectId, split_api_version};

/// One built object, packed small: every cluster that gets the build shares it.
pub struct Rendered {
    /// As written, whatever the scope of its kind.
    pub id: ObjectId,
    pub version: CompactString,
    pub markers: Markers,
    /// `None` for a hook too, if its annotations are the flaw.
    pub hook: Option<Box<Hook>>,
    pub wave: Option<i64>,
    /// Covers all but the namespace, which is part of the id where it counts.
    pub digest: Digest,
    /// The cluster deletes it by itself when it has finished.
    pub expires: bool,
    /// Why it cannot be applied, where the server would not say, or would quote a secret.
    pub flaw: Option<String>,
    json: Box<str>,
}

/// A rendered object, with the id that it has in one cluster.
#[derive(Clone)]
pub struct Desired {
    pub id: ObjectId,
    pub rendered: Arc<Rendered>,
}

impl Rendered {
    #[cfg(test)]
    pub fn new(manifest: Manifest) -> Self {
        Self::read(manifest, OwnerKind::Kustomization)
    }

    /// A HelmRelease takes for a hook what Helm does, and has no waves.
    pub fn read(manifest: Manifest, by: OwnerKind) -> Self {
        let id = manifest.id();
        let version = split_api_version(manifest.api_version()).1.into();
        let mut value = manifest.into_value();
        let mut flaw = normalize(&id, &mut value).err();
        let mut json = value.to_string().into_boxed_str();
        // Stored digests are of the manifest with what it leaves unset. Others would run upgrade hooks.
        let digest = Digest::of(&*json);
        if omit_unset(&id, &mut value) {
            json = value.to_string().into();
        }
        let metadata = &value["metadata"];
        let mut markers = Markers::parse(metadata);
        let (hook, wave) = match by {
            OwnerKind::Kustomization => {
                (markers.hook.then(|| Hook::parse(metadata)).transpose(), hooks::wave(metadata))
            }
            OwnerKind::HelmRelease => {
                markers.hook = hooks::is_helm_hook(metadata);
                (Ok(markers.hook.then(|| Hook::parse_as_helm(metadata))), Ok(None))
            }
        };
        let hook = hook.map_err(|why| flaw = Some(why)).ok().flatten().map(Box::new);
        let wave = wave.map_err(|why| flaw = Some(why)).ok().flatten();
        let expires = !value["spec"]["ttlSecondsAfterFinished"].is_null();
        Self { id, version, markers, hook, wave, digest, expires, flaw, json }
    }

    /// About how much memory it takes. Its id and markers repeat parts of its text.
    pub fn bytes(&self) -> usize {
        2 * size_of::<Self>() + self.json.len() + self.id.name.len() + self.id.namespace.len()
    }

    /// The object, with no namespace. It is null if nested deeper than JSON is read.
    pub fn value(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }
}

impl Desired {
    /// The object as Git wants it in this cluster.
    pub fn value(&self) -> Value {
        let mut value = self.rendered.value();
        if !self.id.namespace.is_empty() {
            super::body::set(
                &mut value,
                &["metadata", "namespace"],
                self.id.namespace.as_str().into(),
            );
        }
        value
    }
}
