//! The suffix that makes a generated object's name follow its content.

use serde_json::{Value, json};

use crate::kustomize::Result;
use crate::kustomize::error::invalid;
use crate::kustomize::files::Session;
use crate::kustomize::resource::Resource;
use crate::manifest::Digest;
use crate::manifest::yaml::go_json;

pub fn add_hashes(resources: &mut [Resource], session: &Session<'_>) -> Result<()> {
    for resource in resources.iter_mut().filter(|resource| resource.history.needs_hash) {
        let name = format!("{}-{}", resource.name(), hash(resource)?);
        resource.remember_id(session)?;
        resource.set_meta("name", &name);
    }
    Ok(())
}

fn hash(resource: &Resource) -> Result<String> {
    let (always, optional): (&[&str], _) = match resource.kind() {
        "ConfigMap" => (&["data"], "binaryData"),
        "Secret" => (&["data", "type"], "stringData"),
        _ => {
            return Err(resource
                .blame(invalid!("only a ConfigMap or a Secret can have a hash in its name")));
        }
    };
    let object = resource.clone().into_json()?;
    let mut content = json!({"kind": resource.kind(), "name": ""});
    for field in always {
        content[field] = match &object[field] {
            Value::Null => resource.node.get(field).map_or("", |null| null.text()).into(),
            value => value.clone(),
        };
    }
    if object[optional].is_object() {
        content[optional] = object[optional].clone();
    }
    Ok(content_hash(&content))
}

/// The ten characters that kustomize and kubectl derive from an object's content.
pub fn content_hash(content: &Value) -> String {
    // Without vowels and their look-alike digits, a hash spells no word.
    let letter =
        |digit| "013ae".find(digit).and_then(|at| "ghkmt".chars().nth(at)).unwrap_or(digit);
    Digest::of(go_json(&content.to_string())).hex().chars().take(10).map(letter).collect()
}
