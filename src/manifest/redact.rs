//! Keeps secret values out of text that someone else wrote.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::Value;

const MASK: &str = "***";
/// A shorter value is masked only as a whole word, or it would eat into every other word.
const DISTINCTIVE_LENGTH: usize = 6;

/// Those of the values that are also looked for in the encodings that templates use.
const PASSWORD_LENGTHS: std::ops::RangeInclusive<usize> = 8..=256;
const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// The values to mask.
#[derive(Clone, Default)]
pub struct Redactor(BTreeSet<Box<[u8]>>);

impl Redactor {
    pub fn add(&mut self, value: &[u8]) {
        self.0.insert(value.into());
    }

    /// A value that stands in `text`. One too short to be told from other words takes that along.
    pub fn add_within(&mut self, value: &str, text: &str) {
        self.add(value.as_bytes());
        if (1..DISTINCTIVE_LENGTH).contains(&value.len()) {
            self.add(text.as_bytes());
        }
    }

    /// Each key, string and number.
    pub fn add_all(&mut self, value: &Value) {
        match value {
            Value::String(text) => self.add(text.as_bytes()),
            Value::Number(number) => self.add(number.to_string().as_bytes()),
            Value::Array(items) => items.iter().for_each(|item| self.add_all(item)),
            Value::Object(fields) => fields.iter().for_each(|(key, field)| {
                self.add(key.as_bytes());
                self.add_all(field);
            }),
            Value::Bool(_) | Value::Null => {}
        }
    }

    /// Each string of a file of values. Its keys and small numbers are in any message about it.
    pub fn add_leaves(&mut self, value: &Value) {
        match value {
            Value::String(text) => self.add(text.as_bytes()),
            Value::Number(number) if number.to_string().len() > 3 => {
                self.add(number.to_string().as_bytes())
            }
            Value::Array(items) => items.iter().for_each(|item| self.add_leaves(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.add_leaves(field)),
            _ => {}
        }
    }

    /// What only one of the two has, as a password that each render of a chart makes anew.
    pub fn add_unshared(&mut self, one: &Self, other: &Self) {
        self.0.extend(one.0.symmetric_difference(&other.0).cloned());
    }

    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.0.iter().map(|value| value.len() + 2 * size_of_val(value)).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add_secret(&mut self, secret: &Value) {
        for value in [&secret["data"], &secret["stringData"]]
            .into_iter()
            .filter_map(Value::as_object)
            .flat_map(|map| map.values())
        {
            let text = value.as_str().map_or_else(|| value.to_string(), String::from);
            self.0.extend(BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).map(Box::from));
            self.add(text.as_bytes());
        }
    }

    /// Masks each value, each of its lines, and their quoted and base64 forms.
    pub fn redact(&self, text: &str) -> String {
        mask(text, &self.forms())
    }

    /// The same in an object, ahead of printing it: quoting and folding would change the values.
    pub fn redact_object(&self, object: &mut Value) {
        mask_in(object, &self.forms());
    }

    fn forms(&self) -> Vec<String> {
        self.0.iter().flat_map(|value| forms(value)).collect()
    }
}

fn mask_in(value: &mut Value, forms: &[String]) {
    match value {
        Value::String(text) => *text = mask(text, forms),
        Value::Number(number) if mask(&number.to_string(), forms).contains(MASK) => {
            *value = MASK.into()
        }
        Value::Array(items) => items.iter_mut().for_each(|item| mask_in(item, forms)),
        Value::Object(fields) => {
            fields.values_mut().for_each(|field| mask_in(field, forms));
            *fields = std::mem::take(fields)
                .into_iter()
                .map(|(key, it)| (mask(&key, forms), it))
                .collect();
        }
        _ => {}
    }
}

fn mask(text: &str, forms: &[String]) -> String {
    let mut hidden = vec![false; text.len()];
    for form in forms {
        for (start, _) in text.match_indices(form) {
            let end = start + form.len();
            let inside_word = text[..start].ends_with(char::is_alphanumeric)
                || text[end..].starts_with(char::is_alphanumeric);
            if form.len() >= DISTINCTIVE_LENGTH || !inside_word {
                hidden[start..end].fill(true);
            }
        }
    }
    let mut shown = String::with_capacity(text.len());
    for (at, character) in text.char_indices() {
        if !hidden[at] {
            shown.push(character);
        } else if at == 0 || !hidden[at - 1] {
            shown.push_str(MASK);
        }
    }
    shown
}

fn forms(value: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(value);
    let quoted = Value::from(text.trim()).to_string();
    let quoted =
        quoted.strip_prefix('"').and_then(|inner| inner.strip_suffix('"')).unwrap_or_default();
    let go_quoted = quoted.replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026");
    let lines = text.lines().map(str::trim).filter(|line| line.len() >= DISTINCTIVE_LENGTH);
    let mut forms: Vec<_> =
        lines.chain([text.trim(), quoted, &go_quoted]).map(String::from).collect();
    forms.push(BASE64_STANDARD.encode(value));
    if PASSWORD_LENGTHS.contains(&value.len()) {
        let in_url = percent_encode(value, IN_QUERY).to_string();
        forms.extend([in_url.replace("%20", "+"), in_url]);
        // Within a longer text in base64, as after `user:`, it can begin at any of three places.
        for rest in [0, 1, 2].map(|skipped| &value[skipped..]) {
            forms.push(BASE64_STANDARD.encode(&rest[..rest.len() / 3 * 3]));
        }
    }
    forms.retain(|form| !form.is_empty());
    forms
}

/// Cuts off what an admission webhook or policy said about a Secret. It has seen the live values
/// as well as the new ones, and may have reworked them past recognition.
pub fn without_admission_verdict(message: &str) -> String {
    let marks = ["denied the request", "denied request", "failed calling webhook"];
    match marks.iter().filter_map(|mark| Some(message.find(mark)? + mark.len())).min() {
        Some(end) => {
            format!("{} (its reason is withheld, as it may quote the Secret)", &message[..end])
        }
        None => message.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_password_is_masked_in_a_url_and_within_base64() {
        let mut redactor = Redactor::default();
        redactor.add(b"s3cr3t/P@ss w");
        assert_eq!(redactor.redact("//u:s3cr3t%2FP%40ss+w@db"), "//u:***@db");
        for user in ["a", "ab", "abc"] {
            let shown = redactor.redact(&BASE64_STANDARD.encode(format!("{user}:s3cr3t/P@ss w")));
            assert!(shown.contains(MASK) && shown.len() <= 15, "{shown}");
        }
    }

    #[test]
    fn values_are_masked_in_every_form_that_a_server_quotes() {
        let mut redactor = Redactor::default();
        redactor.add_secret(&json!({"data": {"a": "aHVudGVyMg=="}, "stringData": {"b": 918273, "c": "x\"y<\nsecond line", "d": "in"}}));
        for (text, shown) in [
            ("got hunter2, or aHVudGVyMg==", "got ***, or ***"),
            ("Value:918273}", "Value:***}"),
            (r#"bad "x\"y\u003c\nsecond line" and second line"#, r#"bad "***" and ***"#),
            ("invalid: \"in\"", "invalid: \"***\""),
        ] {
            assert_eq!(redactor.redact(text), shown);
        }
    }
}
