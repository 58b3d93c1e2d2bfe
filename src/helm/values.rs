//! Files of values, merged as Helm merges them.

use serde_json::{Map, Value};

use crate::manifest::yaml::{self, Dialect};

/// Helm's limit for any file of a chart.
pub const MOST_MIB: u64 = 5;

#[derive(Default)]
pub struct Values(Map<String, Value>);

impl Values {
    /// Lays each document of a file over what is here. Maps merge, and all else replaces.
    pub fn add(&mut self, file: &[u8]) -> Result<(), String> {
        let documents = yaml::decode(file).and_then(|text| yaml::load(&text, Dialect::Config));
        for document in documents.map_err(|error| error.to_string())? {
            match document.into_json().map_err(|error| error.to_string())? {
                Value::Object(over) => merge(&mut self.0, over),
                Value::Null => {}
                _ => return Err("it is not a mapping of YAML".into()),
            }
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn into_yaml(self) -> String {
        yaml::print([&Value::Object(self.0)])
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
