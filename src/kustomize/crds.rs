//! The `crds` field: OpenAPI definitions whose extensions mark fields for the transformers.

use super::Result;
use super::config::{Config, Referrers};
use super::error::Problem;
use super::field_spec::FieldSpec;
use crate::manifest::yaml::Node;

const MAX_FIELDS: usize = 100_000;

/// The member of a Go struct, whose name matches in any letter case.
fn member<'a>(node: &'a Node, name: &str) -> Option<&'a Node> {
    node.entries()
        .iter()
        .find(|(key, _)| key.text.eq_ignore_ascii_case(name))
        .map(|(_, value)| value)
}

fn properties<'a>(definitions: &'a Node, name: &str) -> Option<&'a Node> {
    member(member(definitions.get(name)?, "schema")?, "properties")
}

pub fn config(definitions: &Node) -> Result<Config> {
    let is_object = |name: &&str| {
        properties(definitions, name).is_some_and(|all| {
            ["apiVersion", "kind", "metadata"].iter().all(|key| all.get(key).is_some())
        })
    };
    let objects =
        definitions.entries().iter().map(|(name, _)| name.text.as_str()).filter(is_object);
    // Each entry is the types on the way to one type, that one last, and the path that reaches it.
    let mut left: Vec<_> = objects.map(|name| (vec![name], String::new())).collect();
    let (mut config, mut fields) = (Config::default(), 0);
    while let Some((types, prefix)) = left.pop() {
        let (Some(object), Some(current)) = (types.first(), types.last()) else { continue };
        let kind = object.rsplit('.').next().unwrap_or_default();
        for (name, property) in properties(definitions, current).map_or(&[][..], Node::entries) {
            let path = format!("{prefix}{}", name.text);
            let reference = property.text_of("$ref");
            if !reference.is_empty() && !types.contains(&reference) {
                left.push(([&types[..], &[reference]].concat(), format!("{path}/")));
            }
            mark(
                &mut config,
                property,
                FieldSpec { kind: kind.to_owned(), path, ..Default::default() },
            );
            fields += types.len();
        }
        if fields > MAX_FIELDS {
            return Err(Problem::Limit(MAX_FIELDS, "fields in a crds file").into());
        }
    }
    Ok(config)
}

fn mark(config: &mut Config, property: &Node, spec: FieldSpec) {
    let extension = |name: &str| property.get(&format!("x-kubernetes-{name}")).map(Node::text);
    for (name, specs) in [
        ("annotation", &mut config.common_annotations),
        ("label-selector", &mut config.common_labels),
        ("identity", &mut config.name_prefix),
    ] {
        specs.extend(extension(name).map(|_| spec.clone()));
    }
    if let (Some(version), Some(kind)) =
        (extension("object-ref-api-version"), extension("object-ref-kind"))
    {
        let path = format!("{}/{}", spec.path, extension("object-ref-name-key").unwrap_or("name"));
        let field_specs = vec![FieldSpec { path, ..spec }];
        config.name_reference.push(Referrers {
            group: String::new(),
            version: version.to_owned(),
            kind: kind.to_owned(),
            field_specs,
        });
    }
}
