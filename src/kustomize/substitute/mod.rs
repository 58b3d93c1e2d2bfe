//! `postBuild`: variables in the built objects.

mod expand;

use std::collections::{BTreeMap, BTreeSet};

pub use expand::expand;
use serde::Serialize;
use serde_json::Value;

use super::Result;
use super::error::invalid;
use super::files::Session;
use crate::manifest::yaml::{self, Dialect};

#[derive(Clone, Default, Serialize)]
pub struct Substitution {
    pub variables: BTreeMap<String, String>,
    /// Whether a variable that is not set, and has no default, is an error rather than empty.
    pub strict: bool,
    /// The names of the variables that came from Secrets.
    pub secret: BTreeSet<String>,
}

/// Shows the names alone, because the values can be secrets.
impl std::fmt::Debug for Substitution {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.variables.keys()).finish()
    }
}

/// Whether Kubernetes takes nothing but a string at this path. List items have the step `[]`.
fn takes_only_text(kind: &str, path: &[String]) -> bool {
    let ending = |back: usize| path.iter().rev().nth(back).map_or("", String::as_str);
    let in_containers = |back: usize| {
        ["containers", "initContainers", "ephemeralContainers"].contains(&ending(back))
    };
    let is_data = matches!(kind, "ConfigMap" | "Secret") && path.len() == 2;
    match [ending(2), ending(1), ending(0)] {
        [_, "data" | "stringData" | "binaryData", _] => is_data,
        ["metadata", "labels" | "annotations", _] | [_, "matchLabels" | "nodeSelector", _] => true,
        ["spec", "selector", _] => kind == "Service",
        ["env", "[]", "value"] => true,
        ["exec", "command", "[]"] => true,
        [_, "command" | "args", "[]"] => in_containers(3),
        _ => false,
    }
}

impl Substitution {
    pub(super) fn validate(&self) -> Result<()> {
        let is_valid = |name: &str| {
            name.starts_with(|first: char| !first.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        match self.variables.keys().find(|name| !is_valid(name)) {
            Some(name) => Err(invalid!(
                "{name:?} is not a variable name: use letters, digits and _, and no digit first"
            )),
            None => Ok(()),
        }
    }

    pub(super) fn apply(&self, object: &mut Value, session: &Session<'_>) -> Result<()> {
        let kind = object["kind"].as_str().unwrap_or_default().to_owned();
        let mut walk = Walk { substitution: self, session, kind, path: Vec::new() };
        walk.visit(object).map_err(|error| error.about(walk.path.join(".").replace(".[]", "[]")))
    }
}

struct Walk<'a> {
    substitution: &'a Substitution,
    session: &'a Session<'a>,
    kind: String,
    /// After an error, the path to the field at fault.
    path: Vec<String>,
}

impl Walk<'_> {
    fn visit(&mut self, value: &mut Value) -> Result<()> {
        match value {
            Value::String(text) if text.contains('$') => *value = self.scalar(text)?,
            Value::Array(items) => {
                self.path.push("[]".to_owned());
                items.iter_mut().try_for_each(|item| self.visit(item))?;
                self.path.pop();
            }
            Value::Object(object) => {
                for (key, child) in object.iter_mut() {
                    self.path.push(key.clone());
                    self.visit(child)?;
                    self.path.pop();
                }
                if object.keys().any(|key| key.contains('$')) {
                    let entries = std::mem::take(object).into_iter();
                    *object = entries
                        .map(|(key, child)| Ok((self.expand(&key)?.0, child)))
                        .collect::<Result<_>>()?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// With the text, whether a secret value is in it.
    fn expand(&self, template: &str) -> Result<(String, bool)> {
        let (text, secrets) = expand::with_secrets(template, self.substitution)?;
        self.session.budget.spend(text.len())?;
        self.session.budget.spend(secrets.iter().map(String::len).sum())?;
        secrets.iter().for_each(|value| self.session.secrets.borrow_mut().add_within(value, &text));
        Ok((text, !secrets.is_empty()))
    }

    fn scalar(&self, template: &str) -> Result<Value> {
        let (text, has_secret) = self.expand(template)?;
        if text == template || !yaml::prints_plain(template) {
            return Ok(text.into());
        }
        let value = self.reread(&text)?;
        if has_secret && value != text {
            self.session.secrets.borrow_mut().add_all(&value);
        }
        Ok(value)
    }

    /// Flux substitutes in the printed YAML and reads that again, so what needed no quotes can
    /// become a number, a boolean or a whole collection.
    fn reread(&self, text: &str) -> Result<Value> {
        let budget = self.session.budget;
        let documents = budget.parse(format!("value: {text}").as_bytes(), Dialect::Config);
        let reread = documents.ok().and_then(|mut documents| {
            let mut root = documents.pop().filter(|_| documents.is_empty())?;
            root.as_map_mut().filter(|map| map.entries.len() == 1)?.remove("value")
        });
        if let Some(node) = &reread {
            budget.admit(self.path.len(), node)?;
            // It joins an object that is JSON already.
            budget.spend(node.size().bytes_as_json)?;
        }
        match reread.and_then(|node| node.into_json().ok()) {
            Some(value @ Value::String(_)) => Ok(value),
            _ if takes_only_text(&self.kind, &self.path) => Ok(text.into()),
            Some(value) => Ok(value),
            None => Err(invalid!("the value is not valid YAML once its variables are substituted")),
        }
    }
}
