//! What to follow, and the commit that it names now.

use std::fmt;

use super::protocol::{Refs, Tip};
use super::{Error, Id, Session};
use crate::version::Range;

const BRANCHES: &str = "refs/heads/";
const TAGS: &str = "refs/tags/";
const LONGEST_NAME: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
pub enum Reference {
    /// The first of the full names `candidates` that exists. A revision calls it `label`.
    Named {
        what: &'static str,
        label: String,
        candidates: Vec<String>,
    },
    /// The highest tag in a range.
    Highest {
        text: String,
        range: Range,
    },
    Commit {
        id: Id,
        branch: Option<String>,
    },
}

/// A commit, and how it was reached.
#[derive(Clone, Debug, PartialEq)]
pub struct ResolvedRef {
    pub label: Option<String>,
    pub commit: Id,
    /// The annotated tag that leads to the commit, and its name.
    pub tag: Option<(Id, String)>,
}

impl Reference {
    pub fn branch(name: &str) -> Result<Self, Error> {
        Self::named("branch", name, &[BRANCHES])
    }

    pub fn tag(name: &str) -> Result<Self, Error> {
        Self::named("tag", name, &[TAGS])
    }

    /// A full name, such as `refs/pull/7/head`.
    pub fn name(name: &str) -> Result<Self, Error> {
        // A tag is peeled whether or not that is asked for.
        Self::named("reference", name.strip_suffix("^{}").unwrap_or(name), &[""])
    }

    pub fn semver(text: &str) -> Result<Self, Error> {
        let range = Range::parse(text).ok_or_else(|| {
            Error::Invalid(format!(
                "{text:?} is not a range of versions such as \">=1.2.0 <2.0.0\""
            ))
        })?;
        Ok(Self::Highest { text: text.into(), range })
    }

    pub fn commit(hex: &str, branch: Option<&str>) -> Result<Self, Error> {
        let id = Id::from_hex(hex.as_bytes())
            .map_err(|_| Error::Invalid(format!("{hex:?} is not a commit id of 40 hex digits")))?;
        Ok(Self::Commit { id, branch: branch.map(String::from) })
    }

    /// Whatever `git fetch` would take `text` for.
    pub(super) fn guess(text: &str) -> Result<Self, Error> {
        Self::commit(text, None)
            .or_else(|_| Self::named("branch or tag", text, &["", "refs/", TAGS, BRANCHES]))
    }

    fn named(what: &'static str, name: &str, prefixes: &[&str]) -> Result<Self, Error> {
        if name.len() > LONGEST_NAME || gix_validate::reference::name_partial(name.into()).is_err()
        {
            return Err(Error::Invalid(format!("{name:?} is not a valid name for a {what}")));
        }
        let candidates = prefixes.iter().map(|prefix| format!("{prefix}{name}")).collect();
        Ok(Self::Named { what, label: name.into(), candidates })
    }

    pub fn is_tag(&self) -> bool {
        match self {
            Self::Named { candidates, .. } => candidates.iter().all(|name| name.starts_with(TAGS)),
            Self::Highest { .. } => true,
            Self::Commit { .. } => false,
        }
    }

    /// Asks the server, even for a fixed commit, so that a poll always proves the way to it.
    pub fn resolve(&self, session: &mut Session) -> Result<ResolvedRef, Error> {
        let refs = match self {
            Self::Named { candidates, .. } => session.refs(candidates)?,
            Self::Highest { .. } => session.refs(&[TAGS.into()])?,
            Self::Commit { .. } => session.refs(&[])?,
        };
        self.select(&refs)
    }

    fn select(&self, refs: &Refs) -> Result<ResolvedRef, Error> {
        match self {
            Self::Named { what, label, candidates } => candidates
                .iter()
                .find_map(|name| Some(ResolvedRef::at(label, name, refs.get(name)?)))
                .ok_or_else(|| Error::Server(format!("there is no {what} {label:?}"))),
            Self::Highest { text, range } => range
                .highest(refs.iter().filter_map(|(name, tip)| {
                    let tag = name.strip_prefix(TAGS)?;
                    Some((tag, (tag, name, tip)))
                }))
                .map(|(tag, name, tip)| ResolvedRef::at(tag, name, tip))
                .ok_or_else(|| Error::Server(format!("there is no tag in the range {text:?}"))),
            Self::Commit { id, branch } => {
                Ok(ResolvedRef { label: branch.clone(), commit: *id, tag: None })
            }
        }
    }
}

impl ResolvedRef {
    fn at(label: &str, full_name: &str, tip: &Tip) -> Self {
        let name = full_name.strip_prefix(TAGS).unwrap_or(full_name);
        Self {
            label: Some(label.into()),
            commit: tip.peeled.unwrap_or(tip.id),
            tag: tip.peeled.map(|_| (tip.id, name.into())),
        }
    }

    pub(super) fn of(commit: Id) -> Self {
        Self { label: None, commit, tag: None }
    }

    /// Reads what [`ResolvedRef`] prints.
    pub fn from_revision(revision: &str) -> Option<Self> {
        let (label, hex) = revision.rsplit_once("sha1:")?;
        let commit = Id::from_hex(hex.as_bytes()).ok()?;
        Some(Self { label: label.strip_suffix('@').map(String::from), commit, tag: None })
    }

    /// The object from which all the others are reached.
    pub fn root(&self) -> Id {
        self.tag.as_ref().map_or(self.commit, |(id, _)| *id)
    }
}

/// The revision as Flux writes it: `main@sha1:<commit>`.
impl fmt::Display for ResolvedRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.label {
            Some(label) => write!(f, "{label}@sha1:{}", self.commit),
            None => write!(f, "sha1:{}", self.commit),
        }
    }
}
