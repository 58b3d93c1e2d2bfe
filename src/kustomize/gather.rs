//! Walks the kustomizations. In each: resources, configuration, generators, components,
//! transformers, in that order.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;

use super::config::Config;
use super::error::{Problem, invalid};
use super::files::Place;
use super::finish::Var;
use super::index::Indexed;
use super::kustomization::{Kind, Layer};
use super::origin::Origin;
use super::remote::{self, Base};
use super::resource::{self, Resource};
use super::{Error, Result, crds, de, generate, transform};
use crate::manifest::yaml::{Dialect, Node};

const MAX_DEPTH: usize = 64;
const MAX_INCLUDES: usize = 20_000;

#[derive(Default)]
pub struct Gathered {
    pub resources: Vec<Resource>,
    pub config: Option<Arc<Config>>,
    pub vars: BTreeMap<String, Var>,
}

impl Gathered {
    fn add_var(&mut self, var: Var) -> Result<()> {
        let earlier = self.vars.insert(var.name.clone(), var);
        earlier.map_or(Ok(()), |var| Err(invalid!("the var {} is defined twice", var.name)))
    }

    fn absorb(&mut self, base: Self) -> Result<()> {
        self.resources.extend(base.resources);
        base.config.map(|config| Config::extend(&mut self.config, config)).transpose()?;
        base.vars.into_values().try_for_each(|var| self.add_var(var))
    }
}

/// A kustomization at one point of the walk.
pub struct Visit<'a> {
    pub layer: &'a Layer<'a>,
    pub parent: Option<&'a Visit<'a>>,
    /// Of the layer's folder, when the root asks for `buildMetadata`.
    pub origin: Option<Origin>,
    pub includes: &'a Cell<usize>,
}

impl<'a> Visit<'a> {
    /// This visit, then those that led to it.
    pub fn chain(&self) -> impl Iterator<Item = &Visit<'a>> {
        std::iter::successors(Some(self), |visit| visit.parent)
    }

    pub fn origin_of(&self, location: &str) -> Option<Origin> {
        self.origin.as_ref().map(|origin| origin.join(location))
    }

    pub fn origin_of_builtin(&self, kind: &str) -> Option<Origin> {
        self.origin_of(self.layer.file_name).map(|origin| origin.builtin(kind))
    }

    pub fn gather(&self, into: &mut Gathered) -> Result<()> {
        let Layer { spec, folder, .. } = self.layer;
        if !self.layer.only_lists() {
            folder.session.note_transformed();
        }
        let schema = &folder.session.schema;
        schema
            .borrow_mut()
            .choose(&spec.openapi, folder)
            .map_err(|error| self.layer.blame("openapi", 0, error))?;
        for (field, locations) in [("resources", &spec.resources), ("bases", &spec.bases)] {
            self.add_resources(locations, into, &|index, error| {
                self.layer.blame(field, index, error)
            })?;
        }
        if spec.resources.len() + spec.bases.len() > 0 {
            resource::require_unique(&into.resources, &schema.borrow())
                .map_err(|error| self.layer.blame("resources", 0, error))?;
        }
        self.configure(into)?;
        generate::run(self, &mut into.resources)?;
        self.layer.each("components", &spec.components, |location| {
            self.include(location, &self.locate(location)?, Kind::Component, into)
        })?;
        transform::run(
            self,
            &into.config.clone().unwrap_or_else(Config::standard),
            &mut into.resources,
        )?;
        let mut resources = Indexed::new(&mut into.resources);
        self.layer.each("vars", &spec.vars, |var| var.bind(&mut resources, &schema.borrow()))?;
        self.layer.each("vars", &spec.vars, |var| into.add_var(var.clone()))
    }

    /// Adds the objects of each file, and of the kustomization in each folder. `blame` learns
    /// which location an error belongs to.
    pub fn add_resources(
        &self,
        locations: &[String],
        into: &mut Gathered,
        blame: &dyn Fn(usize, Error) -> Error,
    ) -> Result<()> {
        let (mut places, mut contents) = (Vec::new(), Vec::new());
        for (index, location) in locations.iter().enumerate() {
            let place = self.locate(location).map_err(|error| blame(index, error))?;
            contents.push(if place.is_folder() {
                Bytes::new()
            } else {
                place.read_objects().map_err(|error| blame(index, error))?
            });
            places.push(place);
        }
        let parsed = self.layer.folder.session.budget.parse_all(&contents);
        drop(contents);
        for (index, ((location, place), documents)) in
            locations.iter().zip(&places).zip(parsed).enumerate()
        {
            let added = match place.is_folder() {
                true => self.add_base(location, place, into),
                false => self.add_objects(location, &place.to_string(), documents, into),
            };
            added.map_err(|error| blame(index, error))?;
        }
        Ok(())
    }

    fn add_base(&self, location: &str, folder: &Place<'a>, into: &mut Gathered) -> Result<()> {
        let mut base = Gathered::default();
        self.include(location, folder, Kind::Kustomization, &mut base)?;
        into.absorb(base)
    }

    fn add_objects(
        &self,
        location: &str,
        file: &str,
        documents: Result<Vec<Node>>,
        into: &mut Gathered,
    ) -> Result<()> {
        let resources = documents.and_then(|documents| {
            Resource::all_in(documents, file, self.layer.folder.session.budget)
        });
        let origin = self.origin_of(location).map(Rc::new);
        for mut resource in resources.map_err(|error| error.in_file(file))? {
            if origin.is_some() {
                resource.history.origin = origin.clone();
                resource.ensure_annotations();
            }
            into.resources.push(resource);
        }
        Ok(())
    }

    fn locate(&self, location: &str) -> Result<Place<'a>> {
        let folder = &self.layer.folder;
        let checkout = |base: &Base| folder.session.fetch(base.remote())?.require(&base.folder);
        match Base::parse(location) {
            None if remote::is_http(location) => folder.file(location),
            None => folder.require(location),
            Some(base) if !remote::is_http(location) => {
                folder.find(location)?.map_or_else(|| checkout(&base), Ok)
            }
            Some(base) if base.certain => checkout(&base),
            Some(_) if remote::names_a_document(location) => folder.file(location),
            // A web page may answer where the address is a repository's.
            Some(base) if base.reference.is_empty() => {
                folder.session.either(|| web_document(folder, location), || checkout(&base))
            }
            Some(base) => {
                folder.session.either(|| checkout(&base), || web_document(folder, location))
            }
        }
    }

    fn include(
        &self,
        location: &str,
        folder: &Place<'a>,
        kind: Kind,
        into: &mut Gathered,
    ) -> Result<()> {
        self.includes.set(self.includes.get() + 1);
        if self.chain().any(|visit| visit.layer.folder == *folder) {
            return Err(invalid!("{folder} includes itself"));
        } else if self.chain().count() >= MAX_DEPTH {
            return Err(Problem::Limit(MAX_DEPTH, "nested kustomizations").into());
        } else if self.includes.get() > MAX_INCLUDES {
            return Err(Problem::Limit(MAX_INCLUDES, "kustomizations in one build").into());
        }
        let layer = Layer::load(folder, de::Rigor::Strict)?
            .ok_or_else(|| invalid!("{folder} is not a folder with a kustomization file"))?;
        layer.require_content()?;
        if layer.spec.kind != kind {
            return Err(invalid!(
                "{folder} holds a {:?}, where a {kind:?} must be",
                layer.spec.kind
            ));
        }
        Visit {
            layer: &layer,
            parent: Some(self),
            origin: self.origin_of(location),
            includes: self.includes,
        }
        .gather(into)
    }

    fn configure(&self, into: &mut Gathered) -> Result<()> {
        let Layer { spec, folder, .. } = self.layer;
        let blame = |error| self.layer.blame("configurations", 0, error);
        let mut own = Config::standard();
        if !spec.configurations.is_empty() {
            let mut added = Config::default();
            self.layer.each("configurations", &spec.configurations, |location| {
                added =
                    std::mem::take(&mut added).merged(folder.file(location)?.load(de::strict)?)?;
                Ok(())
            })?;
            own = Arc::new(Arc::unwrap_or_clone(own).merged(added).map_err(blame)?);
        }
        Config::extend(&mut into.config, own).map_err(blame)?;
        self.layer.each("crds", &spec.crds, |location| {
            Config::extend(&mut into.config, Arc::new(folder.file(location)?.load(crds::config)?))
                .map(drop)
        })
    }
}

fn web_document<'a>(folder: &Place<'a>, url: &str) -> Result<Place<'a>> {
    let file = folder.file(url)?;
    let documents = folder.session.budget.parse(&file.read()?, Dialect::Manifest);
    documents
        .and_then(|documents| Resource::all_in(documents, "", folder.session.budget))
        .map_err(|error| error.in_file(&file))?;
    Ok(file)
}
