//! Versions as releases, channels and kubelets write them.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Distribution {
    K3s,
    Rke2,
}

/// Ordered from older to newer.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    numbers: Vec<u64>,
    maturity: Maturity,
    /// The distribution whose release this is, and its revision.
    build: Option<(Distribution, u64)>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Maturity {
    /// Each part as its word and its number, so that rc10 follows rc9.
    Preview(Vec<(String, u64)>),
    Final,
}

/// An image's tag and a label's value may not hold a `+`.
pub fn as_tag(version: &str) -> String {
    version.replace('+', "-")
}

impl Version {
    /// Reads `v1.31.2+k3s1`, `v1.31.2-rc1-rke2r1`, `24.04` and the like.
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split(['-', '+']);
        // A bare number may be a commit, and commits have no order.
        let core = parts.next().filter(|core| core.starts_with('v') || core.contains('.'))?;
        let numbers = core.strip_prefix('v').unwrap_or(core).split('.');
        let numbers = numbers.map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let (mut preview, mut build) = (Vec::new(), None);
        for part in parts.flat_map(|part| part.split('.')) {
            let word = part.trim_end_matches(|character: char| character.is_ascii_digit());
            let number = part.strip_prefix(word)?.parse().unwrap_or_default();
            match word {
                "k3s" => build = Some((Distribution::K3s, number)),
                "rke2r" => build = Some((Distribution::Rke2, number)),
                _ => preview.push((word.to_owned(), number)),
            }
        }
        let maturity =
            if preview.is_empty() { Maturity::Final } else { Maturity::Preview(preview) };
        Some(Self { numbers, maturity, build })
    }

    /// Whether it names one release, where `v1.31` names a series.
    pub fn is_exact(&self) -> bool {
        self.numbers.len() >= 3
    }

    /// False where either text is no version.
    pub fn is_older(text: &str, than: &str) -> bool {
        Self::parse(text).zip(Self::parse(than)).is_some_and(|(one, other)| one < other)
    }
}

impl Distribution {
    pub fn of(version: &str) -> Option<Self> {
        Version::parse(version)?.build.map(|(distribution, _)| distribution)
    }
}

impl fmt::Display for Distribution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::K3s => "k3s",
            Self::Rke2 => "rke2",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_ordered_by_number_then_preview_then_revision() {
        let rising = [
            "v1.9.11+k3s1",
            "v1.30.2-rc9+k3s1",
            "v1.30.2-rc10-k3s1",
            "v1.30.2+k3s1",
            "v1.30.2-k3s2",
            "v1.30.2+k3s10",
            "v1.30.10+k3s1",
            "24.04",
        ];
        for (index, older) in rising.iter().enumerate() {
            for newer in &rising[index + 1..] {
                assert!(Version::is_older(older, newer), "{older} {newer}");
                assert!(!Version::is_older(newer, older), "{newer} {older}");
            }
        }
        assert_eq!(Version::parse("v1.30.2+rke2r1"), Version::parse("v1.30.2-rke2r1"));
    }

    #[test]
    fn names_and_commits_are_no_versions() {
        for text in ["", "v", "bionic", "1234567", "vintage", "1.x", "1.99999999999999999999"] {
            assert_eq!(Version::parse(text), None, "{text}");
        }
    }
}
