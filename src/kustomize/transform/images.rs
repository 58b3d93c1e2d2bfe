//! `images`.

use serde::Deserialize;

use crate::kustomize::error::invalid;
use crate::kustomize::field_spec::{Blank, Edit, FieldSpec, set_scalar};
use crate::kustomize::index::{Index, Indexed, in_order};
use crate::kustomize::pattern::Pattern;
use crate::kustomize::resource::Resource;
use crate::kustomize::{Budget, Result};
use crate::manifest::yaml::{Node, Tag};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Image {
    pub name: String,
    pub new_name: String,
    pub new_tag: String,
    pub tag_suffix: String,
    pub digest: String,
}

impl Image {
    pub fn apply(
        &self,
        specs: &[FieldSpec],
        resources: &mut Indexed<'_>,
        budget: &Budget,
    ) -> Result<()> {
        let name = Pattern::whole(&self.name)?;
        let (known_specs, mut index) = match resources.images.take() {
            Some((known, index)) if known == specs => (known, index),
            _ => (specs.to_vec(), index_of(resources.all(), specs, budget)?),
        };
        for at in in_order(index.matching(&name)) {
            resources.edit(at, |resource| {
                each_image(resource, specs, budget, &mut |node| {
                    if names(node.text()).any(|it| name.matches(it)) {
                        set_scalar(node, &self.rewrite(node.text()), Tag::Implied, budget)?;
                        names(node.text()).for_each(|it| index.enter(it, at));
                    }
                    Ok(())
                })
            })?;
        }
        resources.images = Some((known_specs, index));
        Ok(())
    }

    fn rewrite(&self, image: &str) -> String {
        let (name, old_tag, old_digest) = split(image);
        let name = if self.new_name.is_empty() { name } else { &self.new_name };
        let (tag, digest) = match (self.new_tag.as_str(), self.digest.as_str()) {
            ("", "") if self.tag_suffix.is_empty() => (old_tag.to_owned(), old_digest),
            ("", "") => (format!("{old_tag}{}", self.tag_suffix), ""),
            (tag, digest) => (tag.to_owned(), digest),
        };
        let marked = |mark: char, part: &str| {
            if part.is_empty() { String::new() } else { format!("{mark}{part}") }
        };
        format!("{name}{}{}", marked(':', &tag), marked('@', digest))
    }
}

fn index_of(resources: &mut [Resource], specs: &[FieldSpec], budget: &Budget) -> Result<Index> {
    let mut index = Index::default();
    for (at, resource) in resources.iter_mut().enumerate() {
        each_image(resource, specs, budget, &mut |node| {
            names(node.text()).for_each(|name| index.enter(name, at));
            Ok(())
        })?;
    }
    Ok(index)
}

fn each_image(
    resource: &mut Resource,
    specs: &[FieldSpec],
    budget: &Budget,
    edit: Edit<'_>,
) -> Result<()> {
    if resource.kind() == "CustomResourceDefinition" {
        return Ok(());
    }
    let mut edit = |node: &mut Node| match node {
        Node::Scalar(_) => edit(node),
        _ => Err(invalid!("an image must be a string")),
    };
    in_containers(&mut resource.node, &mut edit).map_err(|error| resource.blame(error))?;
    specs.iter().try_for_each(|spec| spec.edit(resource, Blank::Never, budget, &mut edit))
}

/// What an entry may call the image: with or without its tag and its digest.
fn names<'a>(image: &'a str) -> impl Iterator<Item = &'a str> {
    let without = |image: &'a str, mark: &str| {
        let is_word =
            |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "_.{}-".contains(c));
        image.rsplit_once(mark).filter(|(_, end)| is_word(end)).map(|(start, _)| start)
    };
    let with_tag = [Some(image), without(image, "@sha256:")].into_iter().flatten();
    with_tag.flat_map(move |image| [Some(image), without(image, ":")]).flatten()
}

/// The name, the tag and the digest. A colon before the first slash belongs to a port.
fn split(image: &str) -> (&str, &str, &str) {
    let path_start = image.find('/').unwrap_or(0);
    let cut = |text: &str, mark: char| text.get(path_start..)?.find(mark).map(|at| path_start + at);
    let (rest, digest) = cut(image, '@').map_or((image, ""), |at| (&image[..at], &image[at + 1..]));
    let (name, tag) = cut(rest, ':').map_or((rest, ""), |at| (&rest[..at], &rest[at + 1..]));
    (name, tag, digest)
}

/// Lists of containers count wherever they stand, so custom resources need no configuration.
fn in_containers(node: &mut Node, update: Edit<'_>) -> Result<()> {
    for field in ["containers", "initContainers"] {
        let containers = node.get_mut(field).into_iter().flat_map(Node::items_mut);
        containers.filter_map(|container| container.get_mut("image")).try_for_each(&mut *update)?;
    }
    node.children_mut().try_for_each(|child| in_containers(child, update))
}
