//! Which artifact of a repository is wanted.

use regex::Regex;

use crate::version::Range;

#[derive(Clone)]
pub enum Reference {
    Digest(String),
    Tag(String),
    Highest {
        text: String,
        range: Range,
        filter: Option<Regex>,
        /// Helm writes `_` for `+`, which no tag may have.
        is_of_helm: bool,
    },
}

impl Reference {
    /// The tag that [`Reference::Highest`] stands for.
    pub fn select<'t>(&self, tags: &'t [String]) -> Option<&'t str> {
        let Self::Highest { range, filter, is_of_helm, .. } = self else { return None };
        let tags = tags
            .iter()
            .filter(|tag| is_tag(tag) && filter.as_ref().is_none_or(|it| it.is_match(tag)));
        range.highest(
            tags.map(|tag| (if *is_of_helm { tag.replace('_', "+") } else { tag.clone() }, &**tag)),
        )
    }
}

pub fn is_tag(text: &str) -> bool {
    text.len() <= 128
        && text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

pub fn is_digest(text: &str) -> bool {
    let (algorithm, hex) = text.split_once(':').unwrap_or_default();
    matches!((algorithm, hex.len()), ("sha256", 64) | ("sha384", 96) | ("sha512", 128))
        && hex.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_filter_goes_first_and_only_a_chart_has_build_metadata() {
        let tags = ["latest", "1.9", "v1.2.0", "1.10.0-rc.1", "1.3.0_b1", "1.4.0+/..", "2.0.0"]
            .map(String::from);
        for (range, filter, is_of_helm, expected) in [
            ("1.x", None, false, Some("v1.2.0")),
            ("1.x", None, true, Some("1.3.0_b1")),
            (">=1.0.0-0", Some("-rc"), false, Some("1.10.0-rc.1")),
            ("3.x", None, false, None),
        ] {
            let (text, filter) = (range.into(), filter.map(|it| Regex::new(it).unwrap()));
            let reference = Reference::Highest {
                text,
                range: Range::parse(range).unwrap(),
                filter,
                is_of_helm,
            };
            assert_eq!(reference.select(&tags), expected, "{range}");
        }
    }
}
