//! Values, merged as Helm and helm-controller merge them.

use serde_json::{Map, Value};

use super::set::{self, Assignment, Step};
use crate::manifest::yaml::{self, Dialect};

/// Helm's limit for any file of a chart.
pub const MOST_MIB: u64 = 5;

/// An index fills its list up to there, so a short path could take any memory.
const MOST_ITEMS: usize = 100_000;

#[derive(Default)]
pub struct Values {
    merged: Map<String, Value>,
    /// What `targetPath` has set to a whole number.
    integers: Vec<Assignment>,
    /// The most items that `targetPath` may have added to lists.
    items: usize,
}

impl Values {
    /// Lays each document of a file over what is here. Maps merge, and all else replaces.
    pub fn add(&mut self, file: &[u8]) -> Result<(), String> {
        self.add_documents(file, usize::MAX)
    }

    /// helm-controller reads no more of a `valuesFrom`, and a takeover must not change the values.
    pub fn add_first(&mut self, file: &[u8]) -> Result<(), String> {
        self.add_documents(file, 1)
    }

    fn add_documents(&mut self, file: &[u8], most: usize) -> Result<(), String> {
        let documents = yaml::decode(file).and_then(|text| yaml::load(&text, Dialect::Config));
        for document in documents.map_err(|error| error.to_string())?.into_iter().take(most) {
            self.add_parsed(document.into_json().map_err(|error| error.to_string())?)?;
        }
        Ok(())
    }

    pub fn add_parsed(&mut self, values: Value) -> Result<(), String> {
        match values {
            Value::Object(over) => merge(&mut self.merged, over),
            Value::Null => {}
            _ => return Err("it is not a mapping of YAML".into()),
        }
        Ok(())
    }

    /// Sets a `targetPath`. `inline` is `spec.values`, which is to be added last.
    ///
    /// Which of the two wins is as in helm-controller, or a takeover would upgrade the release:
    /// `inline` does for a top-level key, and below maps that earlier references have made.
    pub fn set(
        &mut self,
        path: &str,
        text: &str,
        is_literal: bool,
        inline: &mut Value,
    ) -> Result<(), String> {
        let assignments = set::parse(path, text, is_literal).map_err(|error| error.to_string())?;
        let steps = assignments.iter().flat_map(|(path, _)| path);
        self.items += steps
            .map(|step| if let Step::Index(index) = step { index + 1 } else { 1 })
            .sum::<usize>();
        if self.items > MOST_ITEMS {
            return Err(format!(
                "the indexes of all paths add up to over {MOST_ITEMS}: use smaller ones"
            ));
        }
        let earlier = Value::Object(self.merged.clone());
        self.add_parsed(inline.clone())?;
        let mut all = Value::Object(std::mem::take(&mut self.merged));
        for (path, value) in assignments {
            let is_inline_alone = |length: usize| match set::get(inline, &path[..length]) {
                Some(Value::Object(_)) => {
                    !set::get(&earlier, &path[..length]).is_some_and(Value::is_object)
                }
                found => found.is_some_and(Value::is_array),
            };
            if (1..path.len()).any(is_inline_alone) {
                set::set(inline, &path, value.clone());
            }
            set::set(&mut all, &path, value.clone());
            self.note_integers(path, value);
        }
        self.add_parsed(all)
    }

    fn note_integers(&mut self, path: Vec<Step>, value: Value) {
        match value {
            Value::Number(_) => self.integers.push((path, value)),
            Value::Array(items) => items.into_iter().enumerate().for_each(|(index, item)| {
                self.note_integers([&path[..], &[Step::Index(index)]].concat(), item);
            }),
            _ => {}
        }
    }

    pub fn is_empty(&self) -> bool {
        self.merged.is_empty()
    }

    pub fn into_yaml(self) -> String {
        yaml::print([&Value::Object(self.merged)])
    }

    /// With an argument of `--set` for each whole number that a `targetPath` has left in them.
    pub fn into_json(self) -> (Value, Vec<String>) {
        let mut all = Value::Object(self.merged);
        shorten_numbers(&mut all);
        let left = self.integers.iter().filter(|(path, value)| set::get(&all, path) == Some(value));
        let arguments = left.map(|(path, value)| format!("{}={value}", set::print(path))).collect();
        (all, arguments)
    }
}

/// `1.0` is `1` in a record.
fn shorten_numbers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(shorten_numbers),
        Value::Object(fields) => fields.values_mut().for_each(shorten_numbers),
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().and_then(|it| it.to_string().parse::<i64>().ok());
            whole.into_iter().for_each(|whole| *number = whole.into());
        }
        _ => {}
    }
}

fn merge(base: &mut Map<String, Value>, over: Map<String, Value>) {
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(Value::Object(base)), Value::Object(over)) => merge(base, over),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_means_what_it_does_to_helm() {
        let mut values = Values::default();
        values.add(b"{n: 1, 'y': 2}").unwrap();
        assert_eq!(values.into_yaml(), "\"false\": 1\n\"y\": 2\n");
    }

    #[test]
    fn a_reference_gives_its_first_document_and_lists_of_a_bounded_length() {
        let mut values = Values::default();
        values.add_first(b"---\na: 1\n---\na: 2").unwrap();
        assert_eq!(values.merged["a"], 1);
        assert!(values.set("b[60000]", "x", false, &mut Value::Null).is_ok());
        assert!(values.set("c", "x,d[60000]=y", false, &mut Value::Null).is_err());
    }

    #[test]
    fn maps_merge_and_lists_and_nulls_replace() {
        let mut values = Values::default();
        for file in [
            "a: {b: 1, c: [1]}\nd: 1",
            "\u{feff}a: {c: [2], e: yes}\r\n---\r\nd: null\r\n",
            "# none",
        ] {
            values.add(file.as_bytes()).unwrap();
        }
        assert!(values.add(b"- a").is_err());
        assert_eq!(values.into_yaml(), "a:\n  b: 1\n  c:\n  - 2\n  e: true\nd: null\n");
    }
}
