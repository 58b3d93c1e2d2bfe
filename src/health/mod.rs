//! Whether a live object has become what its spec asks for: by the rules of kstatus, or by a
//! Kustomization's own CEL expressions.

mod builtin;
pub mod cause;
mod expression;
mod meter;
#[cfg(test)]
mod tests;

use std::fmt;

pub use expression::Expression;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::manifest::{ObjectId, split_api_version};

/// Each text says why, and leaves the object's name to the caller.
#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    Current,
    InProgress(String),
    /// Its controller has given up, so waiting is of no use.
    Failed(String),
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Current => f.write_str("it is healthy"),
            Self::InProgress(why) | Self::Failed(why) => f.write_str(why),
        }
    }
}

/// The expressions are tried in the order inProgress, failed, current.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HealthCheckExpr {
    pub api_version: String,
    /// Without it, every kind of the group.
    pub kind: Option<String>,
    pub current: String,
    pub in_progress: Option<String>,
    pub failed: Option<String>,
}

/// How to judge each kind. The default is kstatus for all.
#[derive(Default)]
pub struct Rules(Vec<Rule>);

struct Rule {
    group: String,
    kind: Option<String>,
    in_progress: Option<Expression>,
    failed: Option<Expression>,
    current: Expression,
}

impl Rules {
    pub fn compile(checks: &[HealthCheckExpr]) -> Result<Self, String> {
        let mut rules = Vec::<Rule>::new();
        for (index, check) in checks.iter().enumerate() {
            let place = format!("spec.healthCheckExprs[{index}]");
            let rule = Rule::compile(check).map_err(|error| format!("{place}.{error}"))?;
            if rules.iter().any(|other| (&other.group, &other.kind) == (&rule.group, &rule.kind)) {
                return Err(format!("{place}: an earlier entry has the same group and kind"));
            }
            rules.push(rule);
        }
        Ok(Self(rules))
    }

    /// Judges a whole object, as a GET returns it.
    pub fn assess(&self, object: &Value) -> Health {
        let (group, _) = split_api_version(object["apiVersion"].as_str().unwrap_or_default());
        let kind = object["kind"].as_str().unwrap_or_default();
        builtin::unsettled(object).unwrap_or_else(|| match self.rule_for(group, kind) {
            Some(rule) => rule.assess(object).unwrap_or_else(|(field, error)| {
                // An error can quote a value that the expression used as a key.
                let detail = if kind == "Secret" { String::new() } else { format!(": {error}") };
                Health::InProgress(format!("the expression {field} cannot be evaluated{detail}"))
            }),
            None => builtin::assess(group, kind, object),
        })
    }

    /// Whether such an object is healthy as soon as it exists, so that it need not be read.
    pub fn existence_suffices(&self, id: &ObjectId) -> bool {
        self.rule_for(&id.group, &id.kind).is_none() && builtin::has_no_status(&id.group, &id.kind)
    }

    fn rule_for(&self, group: &str, kind: &str) -> Option<&Rule> {
        let find =
            |kind| self.0.iter().find(|rule| rule.group == group && rule.kind.as_deref() == kind);
        find(Some(kind)).or_else(|| find(None))
    }
}

impl Rule {
    fn compile(check: &HealthCheckExpr) -> Result<Self, String> {
        let compile =
            |field, text: &str| Expression::compile(text).map_err(|why| format!("{field}: {why}"));
        let given = |text: &Option<String>| text.clone().filter(|text| !text.trim().is_empty());
        let optional = |field, text| given(text).map(|text| compile(field, &text)).transpose();
        Ok(Self {
            group: split_api_version(&check.api_version).0.into(),
            kind: given(&check.kind),
            in_progress: optional("inProgress", &check.in_progress)?,
            failed: optional("failed", &check.failed)?,
            current: compile("current", &check.current)?,
        })
    }

    fn assess(&self, object: &Value) -> Result<Health, (&'static str, expression::Error)> {
        let holds = |field, expression: Option<&Expression>| {
            expression.map_or(Ok(false), |one| one.holds(object)).map_err(|error| (field, error))
        };
        Ok(if holds("inProgress", self.in_progress.as_ref())? {
            Health::InProgress("the expression inProgress is true".into())
        } else if holds("failed", self.failed.as_ref())? {
            Health::Failed("the expression failed is true".into())
        } else if holds("current", Some(&self.current))? {
            Health::Current
        } else {
            Health::InProgress("the expression current is false".into())
        })
    }
}
