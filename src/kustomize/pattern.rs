//! Go's regular expressions. Most that users write are plain names, which need no compiling.

use regex::{Captures, Regex};

use super::Result;
use super::error::invalid;

#[derive(Clone, Debug)]
pub enum Pattern {
    /// Text whose only special character is the dot.
    Simple {
        text: String,
        anchored: bool,
    },
    Compiled {
        regex: Regex,
        start: String,
    },
}

impl Pattern {
    /// Matches a whole text.
    pub fn whole(pattern: &str) -> Result<Self> {
        Self::new(pattern, true)
    }

    /// Matches anywhere in a text.
    pub fn part(pattern: &str) -> Result<Self> {
        Self::new(pattern, false)
    }

    fn new(pattern: &str, anchored: bool) -> Result<Self> {
        if !pattern.contains(is_special) {
            return Ok(Self::Simple { text: pattern.to_owned(), anchored });
        }
        let source = escape_stray_braces(pattern);
        let source = if anchored { format!("^(?:{source})$") } else { source };
        let start = if anchored { literal_start(pattern) } else { "" };
        Regex::new(&source)
            .map(|regex| Self::Compiled { regex, start: start.into() })
            .map_err(|_| invalid!("{pattern:?} is not a regular expression"))
    }

    /// What every text that matches begins with.
    pub fn literal_start(&self) -> &str {
        match self {
            Self::Compiled { start, .. } => start,
            Self::Simple { .. } => "",
        }
    }

    pub fn matches(&self, candidate: &str) -> bool {
        let (text, anchored) = match self {
            Self::Compiled { regex, .. } => return regex.is_match(candidate),
            Self::Simple { text, anchored } => (text, *anchored),
        };
        let matches_at = |start: usize| {
            let mut rest = candidate[start..].chars();
            let mut same =
                |wanted| rest.next().is_some_and(|found| found == wanted || wanted == '.');
            text.chars().all(&mut same) && (!anchored || rest.next().is_none())
        };
        matches_at(0) || (!anchored && candidate.char_indices().any(|(start, _)| matches_at(start)))
    }
}

fn is_special(character: char) -> bool {
    r"\+*?()|[]{}^$".contains(character)
}

fn literal_start(pattern: &str) -> &str {
    let end = pattern.find(|c| c == '.' || is_special(c)).unwrap_or(pattern.len());
    let (mut start, rest) = (pattern[..end].chars(), &pattern[end..]);
    if rest.starts_with(['*', '?', '{', '+']) {
        start.next_back();
    }
    if rest.contains(['|', ')']) && !is_grouped(rest) { "" } else { start.as_str() }
}

/// Whether every `|` is inside parentheses, as far as that is plain to see.
fn is_grouped(pattern: &str) -> bool {
    let depth = pattern.chars().try_fold(0_usize, |depth, character| match character {
        '(' => Some(depth + 1),
        ')' => depth.checked_sub(1),
        '|' => (depth > 0).then_some(depth),
        '\\' | '[' => None,
        _ => Some(depth),
    });
    depth.is_some()
}

/// In Go a brace that is no repetition, as in `${NAME}`, stands for itself.
fn escape_stray_braces(pattern: &str) -> String {
    let tokens = pattern
        .contains('{')
        .then(|| Regex::new(r"\\[pPx]\{[^}]*\}|\\.|\{[0-9]+(,[0-9]*)?\}|(\{)").ok())
        .flatten();
    let escape =
        |token: &Captures<'_>| format!("{}{}", token.get(2).map_or("", |_| "\\"), &token[0]);
    tokens.map_or_else(
        || pattern.to_owned(),
        |tokens| tokens.replace_all(pattern, escape).into_owned(),
    )
}
