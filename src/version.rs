//! Ranges of versions as Flux and Helm write them. Cargo's, which the semver crate reads, differ:
//! they have no `||`, `!=` or `a - b`, and a bare `1.2.3` is not exact.

use std::cmp::Ordering;

use semver::{Prerelease, Version};

#[derive(Clone, Debug, PartialEq)]
pub struct Range {
    /// A version is in the range if it meets every bound of one alternative.
    alternatives: Vec<Vec<Bound>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operator {
    Equal,
    Unequal,
    Above,
    AtLeast,
    Below,
    AtMost,
    Tilde,
    Caret,
}

const OPERATORS: [(&str, Operator); 12] = [
    (">=", Operator::AtLeast),
    ("=>", Operator::AtLeast),
    ("<=", Operator::AtMost),
    ("=<", Operator::AtMost),
    ("!=", Operator::Unequal),
    ("~>", Operator::Tilde),
    (">", Operator::Above),
    ("<", Operator::Below),
    ("=", Operator::Equal),
    ("~", Operator::Tilde),
    ("^", Operator::Caret),
    ("", Operator::Equal),
];

#[derive(Clone, Debug, PartialEq)]
struct Bound {
    operator: Operator,
    /// Major, minor and patch, up to the first that is left out or a wildcard.
    numbers: Vec<u64>,
    pre: Prerelease,
}

impl Range {
    pub fn parse(text: &str) -> Option<Self> {
        Some(Self { alternatives: text.split("||").map(bounds).collect::<Option<_>>()? })
    }

    /// Of things with a tag each, the one with the highest version in the range.
    pub fn highest<T>(&self, tagged: impl Iterator<Item = (impl AsRef<str>, T)>) -> Option<T> {
        let versions = tagged.filter_map(|(tag, it)| Some((version_of(tag.as_ref())?, it)));
        let inside = versions.filter(|(version, _)| self.contains(version));
        inside.max_by(|(left, _), (right, _)| left.cmp(right)).map(|(_, it)| it)
    }

    /// A prerelease counts only for an alternative that itself names one.
    pub fn contains(&self, version: &Version) -> bool {
        self.alternatives.iter().any(|bounds| {
            (version.pre.is_empty() || bounds.iter().any(|bound| !bound.pre.is_empty()))
                && bounds.iter().all(|bound| bound.admits(version))
        })
    }
}

/// The version that a tag names. Its three numbers may have leading zeros, as in `v2026.01.05`.
pub fn version_of(tag: &str) -> Option<Version> {
    let text = tag.strip_prefix('v').unwrap_or(tag);
    let (core, rest) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let numbers = core.split('.').map(|number| Some(number.parse::<u64>().ok()?.to_string()));
    Version::parse(&(numbers.collect::<Option<Vec<_>>>()?.join(".") + rest)).ok()
}

/// The same for a chart, whose version may also lack its last numbers.
pub fn chart_version_of(text: &str) -> Option<Version> {
    let (core, rest) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    version_of(&format!(
        "{core}{}{rest}",
        ".0".repeat(2_usize.saturating_sub(core.matches('.').count()))
    ))
}

fn bounds(mut text: &str) -> Option<Vec<Bound>> {
    let mut bounds: Vec<Bound> = Vec::new();
    loop {
        text = text.trim_start_matches([' ', ',', '\t', '\n']);
        if text.is_empty() {
            return (!bounds.is_empty()).then_some(bounds);
        }
        let (operator, rest) = match text.strip_prefix("- ") {
            Some(rest) => {
                bounds.last_mut()?.operator = Operator::AtLeast;
                (Operator::AtMost, rest)
            }
            None => {
                OPERATORS.iter().find_map(|(sign, op)| Some((*op, text.strip_prefix(sign)?)))?
            }
        };
        let rest = rest.trim_start();
        let (version, rest) = rest.split_once([' ', ',', '\t', '\n']).unwrap_or((rest, ""));
        bounds.push(Bound::parse(operator, version)?);
        text = rest;
    }
}

impl Bound {
    fn parse(operator: Operator, version: &str) -> Option<Self> {
        let version = version.strip_prefix('v').unwrap_or(version).split('+').next()?;
        let (core, pre) = version.split_once('-').unwrap_or((version, ""));
        let given = core.split('.').take_while(|part| !matches!(*part, "x" | "X" | "*"));
        let numbers: Vec<u64> = given.map(|part| part.parse().ok()).collect::<Option<_>>()?;
        (numbers.len() <= 3).then_some(Self { operator, numbers, pre: Prerelease::new(pre).ok()? })
    }

    fn admits(&self, version: &Version) -> bool {
        let actual = [version.major, version.minor, version.patch];
        let shares =
            |count: usize| actual.iter().zip(&self.numbers).take(count).all(|(a, b)| a == b);
        // Only the numbers that were given are compared, so 1.2 equals every 1.2.x.
        let mut order = actual.iter().take(self.numbers.len()).cmp(&self.numbers);
        if self.numbers.len() == actual.len() {
            order = order.then_with(|| version.pre.cmp(&self.pre));
        }
        match self.operator {
            Operator::Equal => order == Ordering::Equal,
            Operator::Unequal => order != Ordering::Equal,
            Operator::Above => order.is_gt(),
            Operator::AtLeast => order.is_ge(),
            Operator::Below => order.is_lt(),
            Operator::AtMost => order.is_le(),
            Operator::Tilde => order.is_ge() && shares(2),
            Operator::Caret => {
                order.is_ge() && shares(1 + self.numbers.iter().take_while(|n| **n == 0).count())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_holds_the_versions_that_it_does_for_flux() {
        for (range, inside, outside) in [
            ("1.2.3", "1.2.3 1.2.3+build", "1.2.4 1.2.3-rc.1"),
            ("v1.2.x", "1.2.0 1.2.9", "1.3.0 1.1.9"),
            ("*", "0.0.1 9.0.0", "1.0.0-rc.1"),
            (">=1.0.0 <2.0.0", "1.0.0 1.9.9", "0.9.9 2.0.0 1.5.0-rc.1"),
            (">= 1.2, < 3, != 2.1.x", "1.2.0 2.2.0", "1.1.9 2.1.5 3.0.0"),
            (">=1.0.0-0 <2.0.0", "1.0.0-alpha 1.5.0-rc.1 1.5.0", "0.9.0 2.0.0"),
            (">1.2", "1.3.0", "1.2.9"),
            ("<=1.2", "1.2.9", "1.3.0"),
            ("1.2 - 1.4.5", "1.2.0 1.4.5", "1.1.9 1.4.6"),
            ("~1.2.3", "1.2.3 1.2.9", "1.2.2 1.3.0"),
            ("~1", "1.9.0", "2.0.0"),
            ("^1.2.3", "1.2.3 1.9.0", "1.2.2 2.0.0"),
            ("^0.2.3", "0.2.9", "0.3.0"),
            ("^0.0.3", "0.0.3", "0.0.4"),
            ("1.x || >=3.1.0-rc.2", "1.4.0 3.1.0-rc.10", "2.0.0 3.1.0-rc.1 1.4.0-rc.1"),
        ] {
            let parsed = Range::parse(range).unwrap();
            for (versions, expected) in [(inside, true), (outside, false)] {
                for version in versions.split(' ') {
                    let contained = parsed.contains(&version.parse().unwrap());
                    assert_eq!(contained, expected, "{version} in {range}");
                }
            }
        }
    }

    #[test]
    fn nonsense_is_no_range() {
        for text in ["", "latest", ">=", "1.2.3.4", "1.x ||", "- 1", ">>1"] {
            assert_eq!(Range::parse(text), None, "{text:?}");
        }
    }

    #[test]
    fn a_tag_is_a_version_if_it_has_three_numbers() {
        for (tag, version) in [
            ("v2026.01.05", Some("2026.1.5")),
            ("1.02.00-rc.1+b", Some("1.2.0-rc.1+b")),
            ("v1.2", None),
            ("1.2.3.4", None),
            ("release-1.2.3", None),
        ] {
            assert_eq!(version_of(tag).map(|it| it.to_string()).as_deref(), version, "{tag}");
        }
        assert!(Range::parse(">=2025.01.0").unwrap().contains(&version_of("v2026.01.05").unwrap()));
    }
}
