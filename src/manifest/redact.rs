//! Keeps secret values out of text that someone else wrote.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

const MASK: &str = "***";
/// A shorter value is masked only as a whole word, or it would eat into every other word.
const DISTINCTIVE_LENGTH: usize = 6;

/// The values to mask.
#[derive(Clone, Default)]
pub struct Redactor(Vec<Box<[u8]>>);

impl Redactor {
    pub fn add(&mut self, value: &[u8]) {
        self.0.push(value.into());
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
        let mut hidden = vec![false; text.len()];
        for form in self.0.iter().flat_map(|value| forms(value)) {
            for (start, _) in text.match_indices(&form) {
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
