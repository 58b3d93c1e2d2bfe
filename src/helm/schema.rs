//! A reference in a chart's schema would make `helm` fetch a URL, or read a file of this machine.

use serde_json::Value;

use crate::manifest::text;

pub const FILE: &str = "values.schema.json";

/// Those that `helm` knows without a fetch, without their scheme and fragment.
const DRAFTS: [&str; 6] = [
    "json-schema.org/schema",
    "json-schema.org/draft-04/schema",
    "json-schema.org/draft-06/schema",
    "json-schema.org/draft-07/schema",
    "json-schema.org/draft/2019-09/schema",
    "json-schema.org/draft/2020-12/schema",
];

/// Fails for a schema that points outside itself. The error begins with the number of the line.
pub fn check(content: &[u8]) -> Result<(), String> {
    let content = String::from_utf8_lossy(content);
    let content = content.trim_start_matches('\u{feff}');
    if content.is_empty() {
        return Ok(());
    }
    let schema: Value = serde_json::from_str(content)
        .map_err(|error| format!("{}: it is not JSON", error.line()))?;
    let Some((key, target)) = first_outside(&schema) else { return Ok(()) };
    let line = content.lines().position(|line| line.contains(key) && line.contains(target));
    Err(format!(
        "{}: {key} points outside the schema, and nothing is fetched for a chart",
        line.map_or(1, |index| index + 1)
    ))
}

/// helm's complaints about values, without the values, which it quotes and rounds in its own way.
pub fn without_values(said: &str) -> String {
    let line = |line: &str| {
        let Some((place, complaint)) =
            line.split_once("': ").filter(|(it, _)| it.contains("- at '"))
        else {
            return line.to_owned();
        };
        let complaint =
            if let Some((_, pattern)) = complaint.rsplit_once(" does not match pattern ") {
                format!("it does not match pattern {pattern}")
            } else if let Some((_, format)) = complaint.split_once(" is not valid ") {
                format!("it is not valid {}", format.split(':').next().unwrap_or_default())
            } else if let Some(((rule, _), (_, wanted))) =
                complaint.split_once(": got ").zip(complaint.rsplit_once(", want "))
            {
                format!("{rule}: want {wanted}")
            } else {
                complaint.to_owned()
            };
        format!("{place}': {complaint}")
    };
    Vec::from_iter(said.lines().map(line)).join("\n")
}

/// The depth is bounded by that of the JSON parser.
fn first_outside(value: &Value) -> Option<(&str, &str)> {
    let is_outside = |key: &str, target: &str| match key {
        "$ref" | "$dynamicRef" | "$recursiveRef" => !target.is_empty() && !target.starts_with('#'),
        "$schema" => {
            let address = target.strip_prefix("http://").or(target.strip_prefix("https://"));
            !target.is_empty()
                && !address.is_some_and(|it| DRAFTS.contains(&it.trim_end_matches('#')))
        }
        _ => false,
    };
    match value {
        Value::Array(items) => items.iter().find_map(first_outside),
        Value::Object(fields) => {
            fields.iter().find_map(|(key, field)| match is_outside(key, text(field)) {
                true => Some((key.as_str(), text(field))),
                false => first_outside(field),
            })
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_schema_that_stays_within_itself_passes() {
        for (schema, expected) in [
            ("", None),
            ("\u{feff}{\"$ref\": \"#/$defs/a\"}", None),
            (r#"{"$schema": "http://json-schema.org/draft-07/schema#"}"#, None),
            (r#"{"properties": {"$ref": {"type": "string"}}}"#, None),
            ("{\"allOf\": [\r\n{\"$ref\": \"http://127.0.0.1:1/a\"}]}", Some("2: $ref")),
            (r#"{"$ref": "file:///a.json"}"#, Some("1: $ref")),
            (r#"{"$dynamicRef": "other.json#a"}"#, Some("1: $dynamicRef")),
            (r#"{"$schema": "http://127.0.0.1:1/schema"}"#, Some("1: $schema")),
            ("{\n\n]", Some("3: it is not JSON")),
        ] {
            let found = check(schema.as_bytes()).err();
            assert_eq!(
                found.as_deref().map(|it| it.split(" points").next().unwrap()),
                expected,
                "{schema}"
            );
        }
    }
}
