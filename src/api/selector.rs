use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::manifest::LabelSelector;

/// Selects by labels. An empty selector selects everything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Selector {
    pub match_labels: BTreeMap<String, String>,
    pub match_expressions: Vec<Expression>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Expression {
    pub key: String,
    /// In, NotIn, Exists or DoesNotExist.
    pub operator: String,
    #[serde(default)]
    pub values: Vec<String>,
}

impl Selector {
    /// The error names the place below `field`.
    pub fn compile(&self, field: &str) -> Result<LabelSelector, String> {
        let mut selector = LabelSelector::equal_to(&self.match_labels);
        for (index, Expression { key, operator, values }) in
            self.match_expressions.iter().enumerate()
        {
            selector
                .require(key, operator, values)
                .map_err(|why| format!("{field}.matchExpressions[{index}]: {why}"))?;
        }
        Ok(selector)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn expressions_match_as_in_kubernetes_and_a_bad_one_is_named() {
        let wrong = |why: &str| Err(format!("s.matchExpressions[0]: {why}"));
        for (operator, values, expected) in [
            ("In", json!(["prod"]), Ok(true)),
            ("NotIn", json!(["prod"]), Ok(false)),
            ("Exists", json!([]), Ok(true)),
            ("DoesNotExist", json!([]), Ok(false)),
            ("In", json!([]), wrong("In needs values")),
            ("Exists", json!(["prod"]), wrong("Exists takes no values")),
            ("in", json!([]), wrong("\"in\" is not In, NotIn, Exists or DoesNotExist")),
        ] {
            let written = json!({"matchExpressions": [{"key": "env", "operator": operator, "values": values}]});
            let selector = Selector::deserialize(written).unwrap().compile("s");
            assert_eq!(selector.map(|it| it.matches(|_| Some("prod"))), expected);
        }
    }
}
