//! Which fields each transformer works on. `configurations` and `crds` add to the defaults, and
//! a base hands its configuration up to the kustomizations that include it.

use std::sync::{Arc, LazyLock};

use serde::Deserialize;

use super::field_spec::{self, FieldSpec};
use super::finish::KindOrder;
use super::resource::Gvk;
use super::{Result, defaults};

static DEFAULT: LazyLock<Arc<Config>> = LazyLock::new(|| Arc::new(defaults::config().sorted()));

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    pub name_prefix: Vec<FieldSpec>,
    pub name_suffix: Vec<FieldSpec>,
    pub namespace: Vec<FieldSpec>,
    pub common_labels: Vec<FieldSpec>,
    pub labels: Vec<FieldSpec>,
    pub template_labels: Vec<FieldSpec>,
    pub common_annotations: Vec<FieldSpec>,
    pub var_reference: Vec<FieldSpec>,
    pub images: Vec<FieldSpec>,
    pub replicas: Vec<FieldSpec>,
    pub name_reference: Vec<Referrers>,
}

/// A kind, and the fields that hold the name of one of its objects.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Referrers {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub field_specs: Vec<FieldSpec>,
}

impl Referrers {
    pub fn gvk(&self) -> Gvk<'_> {
        Gvk { group: &self.group, version: &self.version, kind: &self.kind }
    }
}

impl Config {
    pub fn standard() -> Arc<Self> {
        DEFAULT.clone()
    }

    /// Adds to a shared configuration, which may not have begun.
    pub fn extend(shared: &mut Option<Arc<Self>>, more: Arc<Self>) -> Result<Arc<Self>> {
        let merged = match shared.take() {
            Some(own) if Arc::ptr_eq(&own, &more) => own,
            None if Arc::ptr_eq(&DEFAULT, &more) => more,
            own => Arc::new(
                Arc::unwrap_or_clone(own.unwrap_or_default()).merged(Arc::unwrap_or_clone(more))?,
            ),
        };
        Ok(shared.insert(merged).clone())
    }

    pub fn merged(mut self, mut more: Self) -> Result<Self> {
        for (own, more) in self.lists().into_iter().zip(more.lists()) {
            field_spec::merge(own, more)?;
        }
        for referrers in more.name_reference {
            match self.name_reference.iter_mut().find(|own| own.gvk() == referrers.gvk()) {
                Some(own) => field_spec::merge(&mut own.field_specs, &referrers.field_specs)?,
                None => self.name_reference.push(referrers),
            }
        }
        Ok(self.sorted())
    }

    /// The order decides which of two overlapping specs a later merge keeps.
    fn sorted(mut self) -> Self {
        let order = KindOrder::default();
        for list in self.lists() {
            list.sort_by_cached_key(|spec| order.key(spec.gvk()));
        }
        self.name_reference.sort_by_cached_key(|referrers| order.key(referrers.gvk()));
        self
    }

    fn lists(&mut self) -> [&mut Vec<FieldSpec>; 10] {
        [
            &mut self.name_prefix,
            &mut self.name_suffix,
            &mut self.namespace,
            &mut self.common_labels,
            &mut self.labels,
            &mut self.template_labels,
            &mut self.common_annotations,
            &mut self.var_reference,
            &mut self.images,
            &mut self.replicas,
        ]
    }
}
