//! What it takes to write to a custom resource, whether or not its kind is known beforehand.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::{Address, Resource};
use crate::api::{self, Inventory, Kind, Object, Source, SourceKind};
use crate::changeset::OwnerKind;
use crate::manifest::Meta;

pub trait CustomResource: Sized + Send + Sync + 'static {
    const FINALIZER: &str;
    type Status: Clone + PartialEq + Serialize + Send + Sync;

    fn decode(value: &Value) -> serde_json::Result<Self>;
    fn meta(&self) -> &Meta;
    fn status(&self) -> &Self::Status;
    fn resource(&self) -> Resource;

    /// See [`Kind::inventory`].
    fn inventory(_: &mut Self::Status) -> Option<&mut Option<Inventory>> {
        None
    }

    /// For an object that was decoded without its inventory. Whoever has [`Self::inventory`] needs it.
    fn set_inventory(&mut self, _: Inventory) {}

    /// The field manager to apply the status as, where a patch would shut Flux's controller out.
    fn status_applier(&self) -> Option<&'static str> {
        None
    }

    fn address(&self) -> Address {
        self.resource().named(&self.meta().key())
    }
}

impl<K: Kind> CustomResource for Object<K> {
    const FINALIZER: &str = K::FINALIZER;
    type Status = K::Status;

    fn decode(value: &Value) -> serde_json::Result<Self> {
        Self::decode(value)
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn status(&self) -> &K::Status {
        &self.status
    }

    fn resource(&self) -> Resource {
        Resource::of::<K>()
    }

    fn inventory(status: &mut K::Status) -> Option<&mut Option<Inventory>> {
        K::inventory(status)
    }

    fn set_inventory(&mut self, inventory: Inventory) {
        if let Some(listed) = K::inventory(&mut self.status) {
            *listed = Some(inventory);
        }
    }
}

impl CustomResource for Source {
    const FINALIZER: &str = api::FINALIZER;
    type Status = api::source::Status;

    fn decode(value: &Value) -> serde_json::Result<Self> {
        Self::decode(value)
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn status(&self) -> &Self::Status {
        &self.status
    }

    fn resource(&self) -> Resource {
        self.kind.into()
    }

    /// source-watcher applies a status without force, so it could never take one back.
    fn status_applier(&self) -> Option<&'static str> {
        (self.kind == SourceKind::ExternalArtifact).then_some(api::artifact_generator::MANAGER)
    }
}

impl<T: CustomResource> CustomResource for Arc<T> {
    const FINALIZER: &str = T::FINALIZER;
    type Status = T::Status;

    fn decode(value: &Value) -> serde_json::Result<Self> {
        T::decode(value).map(Self::new)
    }

    fn meta(&self) -> &Meta {
        T::meta(self)
    }

    fn status(&self) -> &T::Status {
        T::status(self)
    }

    fn resource(&self) -> Resource {
        T::resource(self)
    }

    fn status_applier(&self) -> Option<&'static str> {
        T::status_applier(self)
    }
}

impl From<OwnerKind> for Resource {
    fn from(kind: OwnerKind) -> Self {
        match kind {
            OwnerKind::Kustomization => Self::of::<api::Kustomization>(),
            OwnerKind::HelmRelease => Self::of::<api::HelmRelease>(),
        }
    }
}

impl From<SourceKind> for Resource {
    fn from(kind: SourceKind) -> Self {
        match kind {
            SourceKind::GitRepository => Self::of::<api::GitRepository>(),
            SourceKind::OciRepository => Self::of::<api::OciRepository>(),
            SourceKind::Bucket => Self::of::<api::Bucket>(),
            SourceKind::ExternalArtifact => Self::of::<api::ExternalArtifact>(),
            SourceKind::HelmRepository => Self::of::<api::HelmRepository>(),
            SourceKind::HelmChart => Self::of::<api::HelmChart>(),
        }
    }
}
