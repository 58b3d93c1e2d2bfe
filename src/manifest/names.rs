//! What Kubernetes takes for a label, and for the name of most kinds.

pub const LABEL_LIMIT: usize = 63;

pub fn is_label_value(text: &str) -> bool {
    text.len() <= LABEL_LIMIT && is_word(text)
}

pub fn is_label_key(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').unwrap_or(("", text));
    is_word(prefix) && !name.is_empty() && is_label_value(name)
}

fn is_word(text: &str) -> bool {
    const PUNCTUATION: [char; 3] = ['-', '_', '.'];
    text.trim_matches(PUNCTUATION) == text
        && text.chars().all(|it| it.is_ascii_alphanumeric() || PUNCTUATION.contains(&it))
}

pub fn is_object_name(text: &str) -> bool {
    let is_part = |part: &str| {
        !part.is_empty()
            && part.trim_matches('-') == part
            && part.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
    };
    text.len() <= 253 && text.split('.').all(is_part)
}
