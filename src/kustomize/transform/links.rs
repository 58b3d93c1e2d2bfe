//! When kustomize adds one label or annotation to several fields of an object, the fields share
//! one value, and a later edit of any of them changes all: a patch to `metadata.labels` can move
//! a selector. Selectors are immutable, so objects made by kustomize need the same from us.

use crate::kustomize::resource::Resource;
use crate::manifest::yaml::{Node, Scalar};

/// A value to put in several fields of the object.
pub fn shared(resource: &mut Resource, text: &str) -> Node {
    resource.links.push(text.into());
    let link = resource.links.len().try_into().unwrap_or(0);
    Node::Scalar(Scalar { link, ..Scalar::text_value(text) })
}

/// Gives an edit of one shared value to the others.
pub fn settle(resource: &mut Resource) {
    if resource.links.is_empty() {
        return;
    }
    let mut edits: Vec<Scalar> = Vec::new();
    each_linked(&mut resource.node, &mut |scalar| {
        if resource.links.get(usize::from(scalar.link) - 1).is_some_and(|text| *text != scalar.text)
        {
            edits.push(scalar.clone());
        }
    });
    for edit in edits {
        each_linked(&mut resource.node, &mut |scalar| {
            if scalar.link == edit.link {
                scalar.clone_from(&edit);
            }
        });
        if let Some(text) = resource.links.get_mut(usize::from(edit.link) - 1) {
            *text = edit.text;
        }
    }
}

/// Makes a copied node independent of the object that it came from.
pub fn cut(node: &mut Node) {
    each_linked(node, &mut |scalar| scalar.link = 0);
}

fn each_linked(node: &mut Node, work: &mut dyn FnMut(&mut Scalar)) {
    match node {
        Node::Scalar(scalar) if scalar.link != 0 => work(scalar),
        _ => node.children_mut().for_each(|child| each_linked(child, work)),
    }
}
