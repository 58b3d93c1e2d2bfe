//! Kubernetes label selectors, in the text form that `kubectl -l` takes.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

/// Matches when every requirement holds, so the empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LabelSelector(Vec<Requirement>);

#[derive(Clone, Debug, PartialEq)]
struct Requirement {
    key: String,
    test: Test,
}

#[derive(Clone, Debug, PartialEq)]
enum Test {
    Exists,
    Absent,
    In(Vec<String>),
    NotIn(Vec<String>),
    Above(i64),
    Below(i64),
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a selector such as key=value, key!=value, key in (a,b), key or !key")]
pub struct InvalidSelector(String);

impl LabelSelector {
    /// The `matchLabels` of an API object's selector.
    pub fn equal_to(labels: &BTreeMap<String, String>) -> Self {
        let equal = |(key, value): (&String, &String)| Requirement {
            key: key.clone(),
            test: Test::In(vec![value.clone()]),
        };
        Self(labels.iter().map(equal).collect())
    }

    /// Adds one of its `matchExpressions`.
    pub fn require(&mut self, key: &str, operator: &str, values: &[String]) -> Result<(), String> {
        let test = match (operator, values) {
            ("In" | "NotIn", []) => return Err(format!("{operator} needs values")),
            ("In", _) => Test::In(values.into()),
            ("NotIn", _) => Test::NotIn(values.into()),
            ("Exists", []) => Test::Exists,
            ("DoesNotExist", []) => Test::Absent,
            ("Exists" | "DoesNotExist", _) => return Err(format!("{operator} takes no values")),
            _ => return Err(format!("{operator:?} is not In, NotIn, Exists or DoesNotExist")),
        };
        self.0.push(Requirement { key: key.into(), test });
        Ok(())
    }

    /// `lookup` gives the value of a label or an annotation.
    pub fn matches<'a>(&self, lookup: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|Requirement { key, test }| {
            let value = lookup(key);
            let among = |values: &[String]| values.iter().any(|one| Some(one.as_str()) == value);
            let number = || value.and_then(|text| text.parse::<i64>().ok());
            match test {
                Test::Exists => value.is_some(),
                Test::Absent => value.is_none(),
                Test::In(values) => among(values),
                Test::NotIn(values) => !among(values),
                Test::Above(bound) => number().is_some_and(|number| number > *bound),
                Test::Below(bound) => number().is_some_and(|number| number < *bound),
            }
        })
    }

    /// Each key that must have one of some values.
    pub fn choices(&self) -> impl Iterator<Item = (&str, &[String])> {
        self.0.iter().filter_map(|Requirement { key, test }| match test {
            Test::In(values) => Some((key.as_str(), values.as_slice())),
            _ => None,
        })
    }

    /// One text for all the ways to write the same requirements. Lease names are made of it.
    pub fn canonical(&self) -> String {
        let sorted = |parts: BTreeSet<String>| Vec::from_iter(parts).join(",");
        let set = |values: &[String]| sorted(values.iter().cloned().collect());
        let terms = self.0.iter().map(|Requirement { key, test }| match test {
            Test::Exists => key.clone(),
            Test::Absent => format!("!{key}"),
            Test::In(values) => format!("{key} in ({})", set(values)),
            Test::NotIn(values) => format!("{key} notin ({})", set(values)),
            Test::Above(bound) => format!("{key}>{bound}"),
            Test::Below(bound) => format!("{key}<{bound}"),
        });
        sorted(terms.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromStr for LabelSelector {
    type Err = InvalidSelector;

    fn from_str(text: &str) -> Result<Self, InvalidSelector> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let terms = text.split(|character| {
            in_set = (in_set || character == '(') && character != ')';
            character == ',' && !in_set
        });
        let parsed =
            terms.map(|term| parse(term.trim()).ok_or_else(|| InvalidSelector(term.into())));
        parsed.collect::<Result<_, _>>().map(Self)
    }
}

fn is_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || "-_./".contains(character)
}

fn word(text: &str) -> Option<String> {
    let text = text.trim();
    text.chars().all(is_word).then(|| text.to_owned())
}

fn parse(term: &str) -> Option<Requirement> {
    let (key, test) = match term.strip_prefix('!') {
        Some(key) => (word(key)?, Test::Absent),
        None => {
            let (key, rest) = term.split_at(term.find(|c| !is_word(c)).unwrap_or(term.len()));
            (key.to_owned(), parse_test(rest.trim())?)
        }
    };
    (!key.is_empty()).then_some(Requirement { key, test })
}

fn parse_test(text: &str) -> Option<Test> {
    let set = |text: &str| -> Option<Vec<String>> {
        text.trim().strip_prefix('(')?.strip_suffix(')')?.split(',').map(word).collect()
    };
    let operators = ["!=", "==", "=", ">", "<", "notin", "in"];
    let Some((operator, rest)) =
        operators.iter().find_map(|op| Some((*op, text.strip_prefix(op)?)))
    else {
        return text.is_empty().then_some(Test::Exists);
    };
    Some(match operator {
        "!=" => Test::NotIn(vec![word(rest)?]),
        ">" => Test::Above(rest.trim().parse().ok()?),
        "<" => Test::Below(rest.trim().parse().ok()?),
        "notin" => Test::NotIn(set(rest)?),
        "in" => Test::In(set(rest)?),
        _ => Test::In(vec![word(rest)?]),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_match_as_kubectl_does() {
        let labels = [("tier", "prod"), ("size", "3")];
        let lookup = |key: &str| labels.iter().find(|label| label.0 == key).map(|label| label.1);
        for (text, expected) in [
            ("", true),
            ("tier=prod", true),
            ("tier == prod, size", true),
            ("tier!=prod", false),
            ("zone!=a", true),
            ("tier in (dev, prod),!zone", true),
            ("tier notin (dev,prod)", false),
            ("size>2,size<4", true),
            ("tier>2", false),
            ("!tier", false),
        ] {
            assert_eq!(text.parse::<LabelSelector>().unwrap().matches(lookup), expected, "{text}");
        }
    }

    #[test]
    fn malformed_selectors_are_refused() {
        for text in ["=a", "a=b,", "a in b", "a in (b", "!", "a b", "a=b=c", "a>x"] {
            assert!(text.parse::<LabelSelector>().is_err(), "{text}");
        }
    }
}
